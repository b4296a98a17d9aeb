//! Sends rows again when their table was replaced before anyone had seen them in it.
//!
//! An elastic channel may never say that its table was replaced, and looking the table up is too
//! slow to do before each commit. So each commit also says how far the rows are known to have gone
//! to which table, and whoever next starts the partition compares that with the table it finds.

use super::{Checkpoint, Ledger, Partition, Position, Report};

/// The table was still there after every row before `position` had its receipt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sighting {
    /// Differs once the table has been replaced.
    pub creation: u64,
    pub position: Position,
}

impl Partition {
    pub(super) fn recall_sighting(&mut self, committed: &Checkpoint) {
        // Offsets of another cluster, or rows sent elsewhere, say nothing of this table.
        let applies =
            committed.binding == self.binding && !committed.identity.conflicts_with(&self.identity);
        let stored = committed.sighting.filter(|_| applies);
        // One of the same table is newer than the commit's. One of another was never committed.
        if self.sighting.map(|it| it.creation) != stored.map(|it| it.creation) {
            self.sighting = stored;
        }
    }

    /// Goes back to the last sighting, if that was of another table. The next commit stores the new
    /// position and the new table together.
    pub(super) fn found_table(&mut self, creation: Option<u64>) {
        let earlier = self.sighting.take_if(|it| Some(it.creation) != creation);
        let Some(creation) = creation else { return };
        if let Some(Sighting { position, .. }) = earlier {
            // What retention has deleted can't be resent, and must not be reported as a gap.
            let start = self.log.position(self.log.offsets.start);
            let from = if position.offset < start.offset { start } else { position };
            // The rows that landed beside a refused one went to the old table too.
            self.refused = None;
            if from.offset < self.ledger.position() {
                self.report(Report::Resending(from.offset..self.ledger.position()));
                self.ledger = Ledger::starting_at(from);
                (self.next, self.leader_epoch) = (from.offset, from.leader_epoch);
            }
        }
        self.sighting.get_or_insert(Sighting { creation, position: self.ledger.durable() });
    }

    pub(super) fn saw_table(&mut self, unseen_from: Option<Position>) {
        if let Some(sighting) = &mut self.sighting {
            sighting.position = unseen_from.unwrap_or(self.ledger.durable());
        }
    }
}
