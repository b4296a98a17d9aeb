//! Makes partitions with a backlog take turns.
//!
//! A fetch is filled from the first partitions in the request, and librdkafka starts its rotation
//! again whenever its queue has been full. A task that is behind would never read the others. So
//! after each turn, if some are still waiting, those that were served rest until all have been.
//!
//! Each fetch also costs the client and the broker time for every partition that it names. So when
//! very many are waiting, they queue, and are fetched a window at a time.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Assigned, Ends, Id, Pause, Task};

/// Pausing discards one prefetch queue, so a turn lasts this many queues' worth of bytes.
const QUEUES_PER_TURN: usize = 24;

const WINDOW: usize = 256;

/// A partition with fewer records waiting is quicker fetched than queued.
const WORTH_QUEUEING: i64 = 200;

/// Longer than a slow broker takes over a fetch, which can be many ticks.
const STUCK_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Rotation {
    length: usize,
    /// Bytes of the records read in this turn.
    pub bytes: usize,
    bytes_at_last_tick: usize,
    /// Time since the last tick in which more partitions could have been read.
    pub spare: Duration,
    /// Spare time since a record was read or the window was widened.
    idle_for: Duration,
    /// Partitions that are paused until their turn in this round.
    queued: VecDeque<Id>,
    /// Partitions that have had their turn, and are paused until the round is over.
    served: Vec<Id>,
}

impl Rotation {
    pub fn new(prefetch: usize) -> Self {
        Self {
            length: prefetch * QUEUES_PER_TURN,
            bytes: 0,
            bytes_at_last_tick: 0,
            spare: Duration::ZERO,
            idle_for: Duration::ZERO,
            queued: VecDeque::new(),
            served: Vec::new(),
        }
    }

    /// Counts a tick's `spare` time. True once for each [`STUCK_AFTER`] of it without a record.
    fn is_stuck(&mut self, spare: Duration) -> bool {
        let has_read = self.bytes > self.bytes_at_last_tick;
        self.idle_for = if has_read { Duration::ZERO } else { self.idle_for + spare };
        let is_stuck = self.idle_for >= STUCK_AFTER;
        if is_stuck {
            self.idle_for = Duration::ZERO;
        }
        is_stuck
    }
}

impl<D> Task<D> {
    /// Called on every tick.
    pub(super) fn take_turns(&mut self, ends: Ends) {
        let spare = std::mem::take(&mut self.rotation.spare);
        let is_stuck = self.rotation.is_stuck(spare);
        if self.rotation.bytes >= self.rotation.length {
            self.end_turn(ends);
        } else if self.rotation.queued.is_empty() && spare > self.tick_interval() / 2 {
            self.end_round();
        }
        if !self.rotation.queued.is_empty() {
            self.move_window(is_stuck);
        }
        self.rotation.bytes_at_last_tick = self.rotation.bytes;
    }

    /// Queues the partitions that are starting with a backlog, if the window has no room for them.
    pub(super) fn queue_newcomers(&mut self, starting: &[Id]) {
        if self.partitions.iter().len() <= WINDOW {
            return;
        }
        let is_deep =
            |assigned: &Assigned<D>| assigned.partition.backlog_at_start() >= WORTH_QUEUEING;
        let active = self.partitions.iter().filter(|it| it.partition.is_fetching() && is_deep(it));
        let room = WINDOW.saturating_sub(active.count());
        let is_new = |it: &Assigned<D>| {
            !it.has_been_queued && it.partition.fetch_from().is_some() && is_deep(it)
        };
        let new = starting.iter().filter(|&&id| self.partitions.get(id).is_some_and(is_new));
        for &id in Vec::from_iter(new.skip(room)) {
            self.queue(id);
        }
    }

    fn queue(&mut self, id: Id) {
        self.set_pause(id, Pause::Turn, true);
        self.rotation.queued.push_back(id);
        self.partitions.get_mut(id).into_iter().for_each(|it| it.has_been_queued = true);
    }

    fn end_turn(&mut self, ends: Ends) {
        let was_served = |assigned: &Assigned<D>| assigned.read() != assigned.read_before_turn;
        let waiting = self
            .partitions
            .ids_where(|assigned| !was_served(assigned) && assigned.backlog(ends) > 0);
        if waiting.is_empty() && self.rotation.queued.is_empty() {
            self.end_round();
        } else {
            let deep = self.partitions.ids_where(|assigned| {
                !was_served(assigned) && assigned.backlog(ends) >= WORTH_QUEUEING
            });
            self.retire(
                self.partitions
                    .ids_where(|assigned| was_served(assigned) && assigned.backlog(ends) > 0),
            );
            for id in deep.into_iter().skip(WINDOW) {
                self.queue(id);
            }
        }
        self.rotation.bytes = 0;
        for assigned in self.partitions.iter_mut() {
            assigned.read_before_turn = assigned.read();
        }
    }

    /// Replaces partitions that have caught up. If the window `is_stuck`, as when its partitions'
    /// broker is away, a whole new one is added.
    fn move_window(&mut self, is_stuck: bool) {
        self.retire(
            self.partitions
                .ids_where(|assigned| assigned.at_end && assigned.partition.is_fetching()),
        );
        // Count only fetching partitions: one that is held, or paused for a stalled table, would
        // never give up its place.
        let active =
            self.partitions.iter().filter(|assigned| assigned.partition.is_fetching()).count();
        let room = if is_stuck { WINDOW } else { WINDOW.saturating_sub(active) };
        for id in
            self.rotation.queued.drain(..room.min(self.rotation.queued.len())).collect::<Vec<_>>()
        {
            self.set_pause(id, Pause::Turn, false);
        }
    }

    fn retire(&mut self, ids: Vec<Id>) {
        for id in ids {
            self.set_pause(id, Pause::Turn, true);
            self.rotation.served.push(id);
        }
    }

    fn end_round(&mut self) {
        for id in std::mem::take(&mut self.rotation.served) {
            self.set_pause(id, Pause::Turn, false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_is_stuck_after_a_second_without_records_however_short_the_ticks() {
        let mut rotation = Rotation::new(1 << 20);
        let mut stuck_at = Vec::new();
        for tick in 1..=400 {
            rotation.bytes += usize::from(tick == 90 || tick == 180);
            if rotation.is_stuck(Duration::from_millis(10)) {
                stuck_at.push(tick);
            }
            rotation.bytes_at_last_tick = rotation.bytes;
        }
        assert_eq!(stuck_at, [280, 380]);
    }
}
