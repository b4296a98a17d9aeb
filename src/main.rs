//! The `sinkd` binary.

use std::process::ExitCode;

// Also replaces C's malloc, which librdkafka calls for every record.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> ExitCode {
    sinkd::main()
}
