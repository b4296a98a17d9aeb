//! Where every source hands in its lines, and learns when to hold back.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use sinkd_telemetry::LogLimiter;

use super::line::Line;
use super::now;
use super::runs::Runs;
use super::splitter::TooLong;

/// How long a source waits before checking again whether `Runs` is full.
pub(super) const FULL_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Intake {
    pub log: LogLimiter,
    pub runs: Mutex<Runs>,
    taken: AtomicU64,
    garbled: AtomicU64,
    is_closed: AtomicBool,
}

impl Intake {
    pub fn new(runs: Runs) -> Self {
        let (log, taken, garbled, is_closed) = Default::default();
        Self { runs: Mutex::new(runs), log, taken, garbled, is_closed }
    }

    /// Whether sources must stop reading for now, leaving their lines unread.
    pub fn is_full(&self) -> bool {
        if self.is_closed.load(Relaxed) {
            return true;
        }
        let is_full = self.runs.lock().is_full();
        if is_full {
            self.log.warn("full", "reading waits until Snowflake has caught up");
        }
        is_full
    }

    pub fn take(&self, origin: &str, text: Result<&[u8], TooLong>) {
        match text.map_err(|TooLong| "it is over 16 KiB").and_then(Line::parse) {
            Ok(Some(line)) => {
                self.taken.fetch_add(1, Relaxed);
                self.runs.lock().add(line, now());
            }
            Ok(None) => {}
            Err(why) => {
                self.garbled.fetch_add(1, Relaxed);
                self.log.warn(why, &format!("skipped a line of {origin}: {why}"));
            }
        }
    }

    /// Stops all reading, so that the final writes can finish even if a source never ends.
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
