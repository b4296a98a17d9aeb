//! Sends the partitions' positions to the group. One request at a time, so none can overtake
//! another.

use std::time::{Duration, Instant};

use super::{Action, Id, Refusal, Task};
use crate::partition::{Commit, Partition, TopicPartition};

/// How often to check for a commit that a start or a drain is waiting for.
const URGENT_INTERVAL: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_millis(100);

/// A broker stores a commit as one Kafka batch, of at most 1 MB by default. This leaves 2 KB for
/// each partition's names and metadata.
const MOST_PARTITIONS: usize = 500;

pub(super) struct Commits {
    /// The index of the partition to go on from, if the last commit had no room for all.
    rest_from: usize,
    in_flight: Option<Vec<(Id, TopicPartition, Commit)>>,
    sent_at: Instant,
    next_regular: Instant,
    next_look: Instant,
}

impl Commits {
    pub fn new(now: Instant) -> Self {
        Self { rest_from: 0, in_flight: None, sent_at: now, next_regular: now, next_look: now }
    }
}

impl<D> Task<D> {
    pub(super) fn commit(&mut self, now: Instant) {
        if self.commits.in_flight.is_some() || now < self.commits.next_look {
            return;
        }
        self.commits.next_look = now + URGENT_INTERVAL;
        let urgent = self.drains.is_active()
            || self.partitions.iter().any(|assigned| assigned.partition.is_claiming());
        if !urgent && now < self.commits.next_regular {
            return;
        }
        self.commits.next_regular = now + self.settings.commit_interval;
        let all =
            self.partitions.iter().enumerate().skip(std::mem::take(&mut self.commits.rest_from));
        let mut all_due = all.filter_map(|(index, assigned)| {
            Some((index, (assigned.id(), assigned.name.clone(), assigned.partition.commit_due()?)))
        });
        let due = Vec::from_iter(all_due.by_ref().take(MOST_PARTITIONS).map(|(_, due)| due));
        if let Some((index, _)) = all_due.next() {
            let commits = &mut self.commits;
            (commits.rest_from, commits.next_look, commits.next_regular) = (index, now, now);
        }
        if due.is_empty() {
            return;
        }
        let checkpoints =
            due.iter().map(|(_, name, commit)| (name.clone(), commit.checkpoint().clone()));
        self.actions.push_back(Action::Commit(checkpoints.collect()));
        (self.commits.in_flight, self.commits.sent_at) = (Some(due), now);
    }

    /// Answers [`Action::Commit`].
    pub fn committed(
        &mut self,
        now: Instant,
        refusal: impl Fn(&TopicPartition) -> Option<Refusal>,
    ) {
        let sent_at = self.commits.sent_at;
        for (id, name, commit) in self.commits.in_flight.take().unwrap_or_default() {
            let Some(refusal) = refusal(&name) else {
                self.update(id, |partition| partition.committed(commit, sent_at));
                continue;
            };
            match refusal {
                Refusal::Evicted => self.drains.give_up_on(id),
                // Its last rows must still be waited for.
                Refusal::TopicDeleted => self.update(id, Partition::forgo_commits),
                Refusal::Other => {}
            }
            (self.commits.next_look, self.commits.next_regular) = (now + RETRY, now);
        }
    }
}
