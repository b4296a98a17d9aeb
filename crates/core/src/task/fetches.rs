//! Gathers pauses and seeks, because each call to Kafka's client costs a trip to its main thread.

use std::time::{Duration, Instant};

use super::{Action, Id, LONGEST_TICK, Task};
use crate::partition::TopicPartition;

const SEEK_RETRY: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Fetches {
    pub to_pause: Vec<TopicPartition>,
    pub to_seek: Vec<Id>,
    seeking: Vec<Id>,
    not_before: Option<Instant>,
}

impl<D> Task<D> {
    pub(super) fn pause_and_seek(&mut self, now: Instant) {
        let fetches = &mut self.fetches;
        if !fetches.to_pause.is_empty() {
            self.actions.push_back(Action::Pause(std::mem::take(&mut fetches.to_pause)));
        }
        if fetches.to_seek.is_empty() || fetches.not_before > Some(now) {
            return;
        }
        let mut ids = std::mem::take(&mut fetches.to_seek);
        ids.sort_unstable();
        ids.dedup();
        self.queue_newcomers(&ids);
        let wanted = ids.into_iter().filter_map(|id| {
            let assigned = self.partitions.get(id)?;
            Some((id, (assigned.name.clone(), assigned.partition.fetch_from()?)))
        });
        let starts: Vec<_>;
        (self.fetches.seeking, starts) = wanted.unzip();
        if !starts.is_empty() {
            self.actions.push_back(Action::Seek(starts));
        }
    }

    /// Answers [`Action::Seek`], with whether each of the seeks worked.
    pub fn sought(&mut self, now: Instant, worked: &[bool]) {
        for (id, worked) in std::mem::take(&mut self.fetches.seeking).into_iter().zip(worked) {
            if !worked {
                self.fetches.to_seek.push(id);
                self.fetches.not_before = Some(now + SEEK_RETRY);
            } else if let Some(assigned) = self.partitions.get_mut(id) {
                assigned.read_before_turn = assigned.partition.fetch_from().map(|from| from.offset);
                assigned.at_end = false;
                assigned.partition.fetch_started();
            }
        }
    }

    /// The longest to wait when there is nothing to poll.
    pub fn idle_wait(&self) -> Duration {
        if self.fetches.to_seek.is_empty() { LONGEST_TICK } else { SEEK_RETRY }
    }

    /// Makes every fetching partition seek on another client. Each ignores records until that works.
    pub(super) fn seek_again(&mut self) {
        self.update_all(|partition| {
            if partition.is_fetching() {
                partition.set_paused(true);
                partition.set_paused(false);
            }
        });
    }
}
