//! Ways to break the commit rule on purpose, to show that the simulation notices. Tests only.

use std::cell::Cell;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sabotage {
    CommitWhatWasSent,
    CommitHighestReceipt,
    ResumeAfterWhatWasSent,
}

thread_local! {
    pub(super) static ACTIVE: Cell<Option<Sabotage>> = const { Cell::new(None) };
}

pub(super) fn sabotaged(way: Sabotage) -> bool {
    ACTIVE.get() == Some(way)
}
