//! Makes partitions with a backlog take turns.
//!
//! A fetch is filled from the first partitions in the request, and librdkafka starts its rotation
//! again whenever its queue has been full. A task that is behind would never read the others.
//! So after each turn, if some are still waiting, those that were served rest until all have been.

use std::time::Duration;

use super::Task;
use super::owned::Owned;
use crate::memory::Shares;

/// Resting discards one prefetch queue, so a turn is this many of them.
const QUEUES_PER_TURN: usize = 24;

pub(super) struct Turns {
    length: usize,
    /// Of records read in this turn.
    pub bytes: usize,
    /// Time since the last tick in which more partitions could have been read.
    pub spare: Duration,
}

impl Turns {
    pub fn new(shares: Shares) -> Self {
        Self { length: shares.prefetch * QUEUES_PER_TURN, bytes: 0, spare: Duration::ZERO }
    }
}

impl Task<'_> {
    /// On every tick.
    pub(super) fn take_turns(&mut self) {
        let has_time_to_spare = std::mem::take(&mut self.turns.spare) > self.tick / 2;
        let turn_is_over = self.turns.bytes >= self.turns.length;
        let was_served =
            |owned: &Owned| owned.partition.positions().map(|at| at.read) != owned.read_before_turn;
        let is_waiting = |owned: &Owned| !was_served(owned) && self.has_backlog(owned);

        if has_time_to_spare || (turn_is_over && !self.partitions.iter().any(is_waiting)) {
            for id in self.partitions.ids_where(|owned| owned.resting) {
                self.set_resting(id, false);
            }
        } else if turn_is_over {
            for id in
                self.partitions.ids_where(|owned| was_served(owned) && self.has_backlog(owned))
            {
                self.set_resting(id, true);
            }
        }
        if turn_is_over {
            self.turns.bytes = 0;
            for owned in self.partitions.iter_mut() {
                owned.read_before_turn = owned.partition.positions().map(|at| at.read);
            }
        }
    }

    /// Whether it is being fetched, and Kafka has more for it.
    pub(super) fn has_backlog(&self, owned: &Owned) -> bool {
        owned.partition.is_fetching()
            && owned
                .partition
                .positions()
                .is_some_and(|at| self.member.known_end(&owned.name) > at.read)
    }

    fn set_resting(&mut self, id: super::owned::Id, resting: bool) {
        if let Some(owned) = self.partitions.get_mut(id) {
            owned.resting = resting;
        }
        self.update(id, |partition| partition.set_paused(resting));
    }
}
