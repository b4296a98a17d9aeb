//! What is known about one channel.

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Batch;
use super::rate::Allowance;
use crate::names::ChannelName;
use crate::now_ms;
use crate::refusal::MUST_BE_REOPENED;
use crate::stats::AppendSize;

pub(crate) struct Append {
    pub batch: Batch,
    pub size: AppendSize,
    pub offsets: Offsets,
}

/// The client's offset tokens for an append: opaque text, stored and never compared.
#[derive(Default)]
pub(crate) struct Offsets {
    pub start: Option<String>,
    pub end: Option<String>,
}

/// A continuation token: which opening of a channel, and which append within it.
#[derive(Clone, Copy)]
pub(crate) struct Continuation {
    /// Random, so that it is not repeated after a drop or a restart.
    pub(super) opening: u64,
    pub(super) sequence: u64,
}

impl Continuation {
    pub(super) fn first() -> Self {
        Self { opening: fastrand::u64(..1 << 53), sequence: 0 }
    }

    pub(super) fn following(self) -> Self {
        Self { sequence: self.sequence + 1, ..self }
    }

    pub fn parse(token: &str) -> Option<Self> {
        let (opening, sequence) = token.split_once('_')?;
        Some(Self { opening: opening.parse().ok()?, sequence: sequence.parse().ok()? })
    }
}

impl fmt::Display for Continuation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.opening, self.sequence)
    }
}

/// The part of a channel that survives a restart.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ChannelState {
    pub(super) created_on_ms: i64,
    /// The status code, if it is not `SUCCESS`.
    pub(super) failure: Option<String>,
    pub(super) committed_token: Option<String>,
    /// Saved before an append is answered, so that a restart knows it has lost rows.
    pub(super) has_uncommitted_rows: bool,
    pub(super) rows_parsed: u64,
    pub(super) rows_rejected: u64,
    pub(super) last_error: Option<LastError>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct LastError {
    pub(super) message: String,
    pub(super) offset_upper_bound: Option<String>,
    pub(super) at_ms: i64,
}

impl ChannelState {
    pub(super) fn new() -> Self {
        Self { created_on_ms: now_ms(), ..Self::default() }
    }

    pub(super) fn failed(code: &str) -> Self {
        Self { failure: Some(code.to_owned()), ..Self::new() }
    }

    pub(super) fn fail(&mut self, message: Option<&str>) {
        self.failure = Some(MUST_BE_REOPENED.to_owned());
        if let Some(message) = message.map(str::to_owned) {
            let offset_upper_bound = self.last_error.take().and_then(|it| it.offset_upper_bound);
            self.last_error = Some(LastError { message, offset_upper_bound, at_ms: now_ms() });
        }
    }

    /// Whether the channel's table or pipe went away, after which its name starts afresh.
    pub(super) fn is_orphan(&self) -> bool {
        self.failure.as_ref().is_some_and(|code| code != MUST_BE_REOPENED)
    }

    pub(super) fn to_status(&self, name: &ChannelName) -> Value {
        let error = self.last_error.as_ref();
        json!({
            "database_name": name.pipe.database,
            "schema_name": name.pipe.schema,
            "pipe_name": name.pipe.name,
            "channel_name": name.name,
            "channel_status_code": self.failure.as_deref().unwrap_or("SUCCESS"),
            "last_committed_offset_token": self.committed_token,
            "created_on_ms": self.created_on_ms,
            "rows_inserted": self.rows_parsed - self.rows_rejected,
            "rows_parsed": self.rows_parsed,
            "rows_error_count": self.rows_rejected,
            "last_error_offset_upper_bound": error.map(|error| &error.offset_upper_bound),
            "last_error_message": error.map(|error| &error.message),
            // The documentation has the first name, and clients read the second.
            "last_error_timestamp": error.map(|error| error.at_ms),
            "last_error_timestamp_ms": error.map(|error| error.at_ms),
        })
    }
}

pub(super) struct Channel {
    pub(super) state: ChannelState,
    /// What the next append must carry. `None` until the channel is opened in this process.
    pub(super) expected: Option<Continuation>,
    /// Accepted but not committed, oldest first, with the time that each arrived.
    pub(super) pending: VecDeque<(Instant, Append)>,
    /// Whether a fault rule is holding its commits.
    pub(super) is_held: bool,
    pub(super) allowance: Allowance,
}

impl Channel {
    pub(super) fn new(state: ChannelState) -> Self {
        Self {
            state,
            expected: None,
            pending: VecDeque::new(),
            is_held: false,
            allowance: Allowance::new(Instant::now()),
        }
    }

    pub(super) fn restored(state: ChannelState) -> Self {
        let mut channel = Self::new(state);
        if channel.state.has_uncommitted_rows {
            channel.invalidate();
        }
        channel
    }

    /// How many of the uncommitted appends have waited for `delay`.
    pub(super) fn due(&self, now: Instant, delay: Duration) -> usize {
        self.pending.partition_point(|(arrived, _)| now.duration_since(*arrived) >= delay)
    }

    /// Discards the uncommitted rows. Nothing needs saving: the saved `has_uncommitted_rows`
    /// leads to this same state after a restart.
    pub(super) fn invalidate(&mut self) {
        self.state.fail(None);
        self.pending.clear();
    }
}
