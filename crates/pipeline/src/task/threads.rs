//! Decides how many threads encode a task's records. The group shares out partitions by their
//! number, so one task can have all the busy ones while other cores are idle.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sinkd_util::cpu;

/// A task that has had this share of a core is limited by its one thread. With less, it is waiting
/// for something else or the other cores are busy too.
const SATURATED: f64 = 0.8;

/// A task that waits for this share of its time can do with one thread again.
const SPARE: f64 = 0.2;

/// The cores that a pipeline's tasks share. Each task that is using several holds a clone.
pub struct Cores(Arc<usize>);

impl Cores {
    pub fn of_this_process() -> Self {
        Self(std::thread::available_parallelism().map_or(1, usize::from).into())
    }
}

pub(super) struct Threads {
    cores: Option<Arc<usize>>,
    since: Instant,
    cpu_seconds: f64,
    /// Time spent waiting for records or for memory, since the last review.
    pub waited: Duration,
}

impl Threads {
    pub fn new(now: Instant) -> Self {
        Self { cores: None, since: now, cpu_seconds: cpu::thread_seconds(), waited: Duration::ZERO }
    }

    /// Includes the task's own.
    pub fn count(&self) -> usize {
        self.cores.as_ref().map_or(1, |cores| cores.div_ceil(Arc::strong_count(cores) - 1))
    }

    /// Call it on the task's thread, several times a second.
    pub fn review(&mut self, now: Instant, cores: &Cores) {
        let last = std::mem::replace(self, Self::new(now));
        let seconds = (now - last.since).as_secs_f64();
        let is_saturated = self.cpu_seconds - last.cpu_seconds > SATURATED * seconds;
        if last.waited.as_secs_f64() < SPARE * seconds {
            self.cores = last.cores.or_else(|| is_saturated.then(|| cores.0.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saturated_tasks_share_the_cores_until_they_have_time_to_spare() {
        let (cores, mut now) = (Cores(8.into()), Instant::now());
        let [mut first, mut second] = [(); 2].map(|()| Threads::new(now));
        let mut review = |threads: &mut Threads, cpu_seconds, waited_ms| {
            threads.since = now;
            now += Duration::from_secs(100);
            threads.cpu_seconds -= cpu_seconds;
            threads.waited = Duration::from_millis(waited_ms);
            threads.review(now, &cores);
            threads.count()
        };
        assert_eq!(review(&mut first, 50.0, 0), 1);
        assert_eq!(review(&mut first, 95.0, 0), 8);
        assert_eq!(review(&mut first, 50.0, 0), 8);
        assert_eq!(review(&mut second, 95.0, 0), 4);
        assert_eq!(review(&mut first, 50.0, 30_000), 1);
        assert_eq!(second.count(), 8);
    }
}
