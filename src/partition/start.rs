//! Where a partition starts: the furthest of the group's offset, the destination's own position
//! and what this assignment has seen confirmed, provided that Kafka still has it.

use std::time::Instant;

use super::{Action, Ledger, Located, Origin, Partition, Phase, Report, Stage};
use crate::config::Caution;

impl Partition {
    pub(super) fn located(&mut self, located: Located) {
        if self.identity.conflicts_with(&located.identity) {
            (self.stage, self.void, self.rewound_from) = (None, None, 0);
        }
        self.committed = located.committed.filter(|commit| !commit.predates(&located.identity));
        self.identity = located.identity;
        self.log = located.log;
        if let Some(committed) = &self.committed {
            self.void = self.void.or(committed.void);
            self.move_up_to(committed.offset, committed.stage);
        }
        self.phase = Phase::Preparing;
        self.actions.push_back(Action::Prepare(Origin {
            position: self.stage.map(|_| self.ledger.position()),
            has_delivered_rows: self.stage == Some(Stage::Rows),
            identity: self.identity.clone(),
            table_is_new: located.table_is_new && self.stage <= Some(Stage::Start),
        }));
    }

    pub(super) fn prepared(&mut self, now: Instant, resume_at: Option<i64>) {
        let known = self.stage.map(|_| self.ledger.position());
        let mut position = known.max(resume_at).unwrap_or(self.log.start);
        if self.hold_if_past_the_end(now, position) {
            return;
        }
        self.void = None;
        if position < self.log.start {
            let lost = position..self.log.start;
            if self.rules.on_expired == Caution::Hold {
                let reason = format!(
                    "offsets {} to {} were deleted from Kafka before they were delivered. To go on \
                     without them, set kafka.on_expired = \"continue\" and restart",
                    lost.start,
                    lost.end - 1
                );
                return self.hold(now, reason);
            }
            position = lost.end;
            self.report(Report::Expired(lost));
        }
        self.move_up_to(position, if resume_at.is_some() { Stage::Rows } else { Stage::Ready });
        self.phase = Phase::Claiming;
    }

    pub(super) fn ready(&mut self, now: Instant, resume_at: Option<i64>) {
        if let Some(position) = resume_at {
            if self.hold_if_past_the_end(now, position) {
                return;
            }
            self.move_up_to(position, Stage::Rows);
        }
        self.phase = Phase::Running;
        self.actions.push_back(Action::Fetch);
    }

    fn move_up_to(&mut self, position: i64, stage: Stage) {
        self.next = self.stage.map_or(position, |_| position.max(self.ledger.position()));
        self.ledger = Ledger::starting_at(self.next);
        self.stage = self.stage.max(Some(stage));
    }

    /// Reading on from there would take the records still to come for ones already sent.
    fn hold_if_past_the_end(&mut self, now: Instant, position: i64) -> bool {
        let past = position > self.log.end;
        // Another writer may have moved a token since the end was read, so it takes two looks.
        let suspect = std::mem::replace(&mut self.suspect, past.then_some(position));
        if let Some(confirmed) = suspect.filter(|&suspect| suspect > self.log.end) {
            let committed = self.stage.map(|_| self.ledger.position());
            self.void = committed.filter(|&committed| committed > self.log.end).or(Some(confirmed));
            self.move_up_to(committed.unwrap_or(self.log.start), Stage::Ready);
        }
        if !past && self.void.is_none_or(|void| position < void) {
            return false;
        }
        let reason = format!(
            "the stored position {position} was past the end of the log, so the topic was \
             re-created or truncated, or this is another cluster. Stop sinkd and run `sinkd \
             offsets reset`; for a named channel or a lake first raise `generation` in a [[route]] for this topic"
        );
        self.hold(now, reason);
        true
    }
}
