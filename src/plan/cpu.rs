//! CPU clocks, which stand still while other programs have the core.

pub(super) fn thread_seconds() -> f64 {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

pub(super) fn process_seconds() -> f64 {
    read(libc::CLOCK_PROCESS_CPUTIME_ID)
}

fn read(clock: libc::clockid_t) -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `time`.
    let status = unsafe { libc::clock_gettime(clock, &mut time) };
    assert_eq!(status, 0, "every supported system has CPU clocks");
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// `passes` is not empty.
pub(super) fn median(passes: impl Iterator<Item = f64>) -> f64 {
    let mut passes: Vec<f64> = passes.collect();
    passes.sort_by(f64::total_cmp);
    passes[(passes.len() - 1) / 2]
}
