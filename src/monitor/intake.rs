//! Where every source hands in its lines, and learns when to hold back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use super::ledger::Ledger;
use super::line::Line;
use super::now;
use super::splitter::TooLong;
use crate::observe::warn_sparingly;

/// Between looks at a full ledger.
pub(super) const FULL_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Intake {
    ledger: Arc<Mutex<Ledger>>,
    taken: AtomicU64,
    garbled: AtomicU64,
    is_closed: AtomicBool,
}

impl Intake {
    pub fn new(ledger: Arc<Mutex<Ledger>>) -> Self {
        let (taken, garbled, is_closed) = Default::default();
        Self { ledger, taken, garbled, is_closed }
    }

    /// While this holds a source reads nothing, and its lines wait where they are.
    pub fn is_full(&self) -> bool {
        if self.is_closed.load(Relaxed) {
            return true;
        }
        let is_full = self.ledger.lock().is_full();
        if is_full {
            warn_sparingly("full", "reading waits until Snowflake has caught up");
        }
        is_full
    }

    pub fn take(&self, origin: &str, text: Result<&[u8], TooLong>) {
        match text.map_err(|TooLong| "it is over 16 KiB").and_then(Line::parse) {
            Ok(Some(line)) => {
                self.taken.fetch_add(1, Relaxed);
                self.ledger.lock().add(line, now());
            }
            Ok(None) => {}
            Err(why) => {
                self.garbled.fetch_add(1, Relaxed);
                warn_sparingly(why, &format!("skipped a line of {origin}: {why}"));
            }
        }
    }

    /// Gives the last writes an end, even if a source has none.
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
    }

    pub fn sum_up(&self) {
        let (taken, garbled) = (self.taken.load(Relaxed), self.garbled.load(Relaxed));
        if garbled > 0 {
            tracing::warn!("garbled lines skipped: {garbled}");
        }
        if taken == 0 {
            tracing::warn!("no figures were read; give the output of `sinkd loadgen`, in UTF-8");
        }
    }
}
