//! What the operating system says of this process. Only Linux answers it all.

use std::time::Duration;

/// How long its living threads have been ready to run with no core to run on, as under a CPU
/// limit or beside a busy neighbour. Reads a file for each thread.
pub(super) fn time_waiting_for_a_core() -> Option<Duration> {
    let waits = std::fs::read_dir("/proc/self/task").ok()?.filter_map(|thread| {
        let figures = std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
        figures.split(' ').nth(1)?.parse::<u64>().ok()
    });
    waits.reduce(u64::saturating_add).map(Duration::from_nanos)
}

pub(super) fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(kib.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

pub(super) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
