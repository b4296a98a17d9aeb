//! Looks up partitions' commits and ends in batches, off the task's thread.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Task;
use super::mailbox::Letter;
use crate::kafka::{KafkaError, TopicPartition};
use crate::observe::warn_sparingly;
use crate::partition::{Epoch, Event, Located};

const RETRY: Duration = Duration::from_millis(500);

pub(super) struct Locator {
    wanted: Vec<Epoch>,
    /// One look-up at a time.
    asked: Vec<(Epoch, TopicPartition)>,
    not_before: Instant,
}

impl Locator {
    pub fn new(now: Instant) -> Self {
        Self { wanted: Vec::new(), asked: Vec::new(), not_before: now }
    }

    pub fn want(&mut self, epoch: Epoch) {
        self.wanted.push(epoch);
    }
}

impl Task<'_> {
    pub(super) fn locate(&mut self, now: Instant) {
        let locator = &mut self.locator;
        if locator.wanted.is_empty() || !locator.asked.is_empty() || now < locator.not_before {
            return;
        }
        let current = locator.wanted.drain(..).filter_map(|epoch| {
            let owned = self
                .partitions
                .get(epoch.assignment)
                .filter(|owned| owned.partition.epoch() == epoch)?;
            Some((epoch, owned.name.clone()))
        });
        locator.asked = current.collect();
        let names: Vec<_> = locator.asked.iter().map(|(_, name)| name.clone()).collect();
        if !names.is_empty() {
            let (shared, catalog, address) =
                (self.shared.clone(), self.catalog.clone(), self.inbox.address.clone());
            self.shared.runtime.spawn_blocking(move || {
                address.send(Letter::Located(shared.admin.locate(&names, &catalog)))
            });
        }
    }

    pub(super) fn located(
        &mut self,
        now: Instant,
        found: Result<HashMap<TopicPartition, Located>, KafkaError>,
    ) {
        let mut found = found.unwrap_or_else(|error| {
            warn_sparingly(
                "locate",
                &format!("cannot look up the group's offsets; retrying: {error}"),
            );
            HashMap::new()
        });
        for (epoch, name) in std::mem::take(&mut self.locator.asked) {
            match found.remove(&name) {
                Some(located) => self.update(epoch.assignment, |partition| {
                    partition.handle(now, epoch, Event::Located(located))
                }),
                None => {
                    self.locator.want(epoch);
                    self.locator.not_before = now + RETRY;
                }
            }
        }
    }
}
