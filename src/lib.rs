//! sinkd moves Kafka topics into Snowflake tables.

use clap::Parser;

mod commands;
mod emulator;

#[derive(Parser)]
enum Cli {
    Emulator(commands::emulator::Args),
}

/// Runs the command that the process was started with.
pub fn main() -> std::process::ExitCode {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let Cli::Emulator(args) = Cli::parse();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    match runtime.block_on(commands::emulator::run(args)) {
        Ok(()) => 0.into(),
        Err(error) => {
            eprintln!("error: {error:#}");
            1.into()
        }
    }
}
