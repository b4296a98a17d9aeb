//! The life of rows in a channel: open, append, commit, report, drop.

use std::cmp::Ordering;
use std::slice;
use std::time::Instant;

use axum::http::StatusCode;
use serde_json::{Map, Value};

use super::channel::{Channel, ChannelState, LastError};
use super::load::Loader;
use super::{Append, Continuation, Saved, Store, commit_time};
use crate::faults::{Action, Event, Faults, Point, Quirk, Quirks};
use crate::names::{ChannelName, ObjectName};
use crate::now_ms;
use crate::refusal::{MUST_BE_REOPENED, NO_SUCH_PIPE, Refusal};

/// Uncommitted rows wait in memory, so a channel pushes back once it holds this much.
const UNCOMMITTED_BYTES_MAX: u64 = 256_000_000;

/// Snowflake's default for one pipe.
const NAMED_CHANNELS_MAX: usize = 2000;

impl Store {
    /// A default pipe is made by its first use, and its elastic channel with it.
    pub(crate) fn make_pipe(&mut self, pipe: &ObjectName) -> Result<(), Refusal> {
        self.require_pipe(pipe)?;
        let name = ChannelName::elastic(pipe.clone());
        if !self.channels.contains_key(&name) {
            self.save_state(&name, ChannelState::new())?;
        }
        Ok(())
    }

    pub(super) fn is_made(&self, pipe: &ObjectName) -> bool {
        self.has_custom_pipe(pipe) || self.channels_of(pipe).next().is_some()
    }

    pub(crate) fn require_made(&self, pipe: &ObjectName) -> Result<(), Refusal> {
        self.require_pipe(pipe)?;
        if self.is_made(pipe) {
            return Ok(());
        }
        let message = "the default pipe is not made yet; open a channel, or append to the table";
        Err(Refusal::not_found(NO_SUCH_PIPE, message))
    }

    /// A pipe's channels, except those left over from a table or pipe that was replaced.
    fn channels_of(&self, pipe: &ObjectName) -> impl Iterator<Item = &ChannelName> {
        self.channels
            .range(ChannelName { pipe: pipe.clone(), name: String::new() }..)
            .take_while(move |(name, _)| name.pipe == *pipe)
            .filter_map(|(name, channel)| (!channel.state.is_orphan()).then_some(name))
    }

    /// Returns once the rows are committed.
    pub(crate) fn append_elastic(
        &mut self,
        name: &ChannelName,
        append: &Append,
        quirks: Quirks,
    ) -> Result<(), Refusal> {
        let state = ChannelState { failure: None, ..self.elastic_state(name) };
        if let Err(reason) = self.commit(name, state, slice::from_ref(append), quirks)? {
            self.fail_elastic(name, reason)?;
        }
        self.stats.count_accepted(append.size);
        Ok(())
    }

    /// The status shows the failure until an append is stored. Snowflake may clear it sooner.
    pub(crate) fn fail_elastic(
        &mut self,
        name: &ChannelName,
        message: &str,
    ) -> Result<(), Refusal> {
        self.require_pipe(&name.pipe)?;
        let mut state = self.elastic_state(name);
        state.fail(Some(message));
        self.save_state(name, state)?;
        Ok(())
    }

    fn elastic_state(&self, name: &ChannelName) -> ChannelState {
        self.channels.get(name).map_or_else(ChannelState::new, |channel| channel.state.clone())
    }

    /// Queues the rows for a later commit, and returns the token for the next append.
    pub(crate) fn append_named(
        &mut self,
        name: &ChannelName,
        sent: Continuation,
        append: Append,
        quirks: Quirks,
    ) -> Result<Continuation, Refusal> {
        self.require_pipe(&name.pipe)?;
        let channel = self.channels.get_mut(name).ok_or_else(|| no_such_channel(&name.name))?;
        let expected = expected_continuation(channel, sent)?;

        let now = Instant::now();
        let uncommitted: u64 =
            channel.pending.iter().map(|(_, append)| append.size.raw_bytes).sum();
        if (uncommitted > UNCOMMITTED_BYTES_MAX && !self.discard)
            || !channel.allowance.admit(self.limits, append.size.raw_bytes, now)
        {
            self.stats.rate_limited.add(1);
            let message = "the channel is over its limit on requests or bytes; slow down";
            return Err(Refusal::routine(
                StatusCode::TOO_MANY_REQUESTS,
                "TOO_MANY_REQUESTS",
                message,
            ));
        }

        match sent.sequence.cmp(&expected.sequence) {
            Ordering::Less if quirks.has(Quirk::StoresResends) => {
                channel.pending.push_back((now, append))
            }
            // An old continuation token counts as a resend, whatever rows the append holds.
            Ordering::Less => self.stats.repeated_appends.add(1),
            Ordering::Greater => {
                return Err(Refusal::bad_request("the continuation token has not been issued yet"));
            }
            Ordering::Equal => {
                if !channel.state.has_uncommitted_rows {
                    let state =
                        ChannelState { has_uncommitted_rows: true, ..channel.state.clone() };
                    Saved::CHANNEL.write(&self.connection, name, &state)?;
                    channel.state = state;
                }
                self.stats.count_accepted(append.size);
                channel.pending.push_back((now, append));
                channel.expected = Some(sent.following());
            }
        }
        Ok(sent.following())
    }

    /// The channels whose oldest uncommitted rows have waited long enough.
    pub(crate) fn channels_due(&self, now: Instant) -> Vec<ChannelName> {
        let due = self.channels.iter().filter(|(_, it)| it.due(now, self.commit_delay) > 0);
        due.map(|(name, _)| name.clone()).collect()
    }

    pub(crate) fn commit_due(&mut self, name: &ChannelName, now: Instant, faults: &Faults) {
        let table = self.table_of(&name.pipe);
        let Some(channel) = self.channels.get_mut(name) else { return };
        let due = channel.due(now, self.commit_delay);
        let channels = slice::from_ref(&name.name);
        let event = Event { table: table.as_ref(), channels, ..Event::at(Point::Commit) };
        if due == 0 || (channel.is_held && faults.is_holding(&event)) {
            return;
        }
        let action = faults.fire(&event).map(|fault| fault.rule.action);
        channel.is_held = action == Some(Action::Hold);
        match action {
            Some(Action::Hold) => return,
            Some(_) => return channel.invalidate(),
            None => {}
        }

        let appends: Vec<_> = channel.pending.drain(..due).map(|(_, append)| append).collect();
        let state = ChannelState {
            has_uncommitted_rows: !channel.pending.is_empty(),
            ..channel.state.clone()
        };
        let failure = match self.commit(name, state, &appends, faults.quirks()) {
            Ok(Ok(())) => return,
            Ok(Err(reason)) => Some(reason),
            Err(_) => None,
        };
        if let Some(channel) = self.channels.get_mut(name) {
            channel.invalidate();
            channel.state.fail(failure);
        }
    }

    /// Writes rows, new columns, the offset token and the counters in one transaction. If schema
    /// evolution fails it writes nothing, and says why.
    fn commit(
        &mut self,
        name: &ChannelName,
        mut state: ChannelState,
        appends: &[Append],
        quirks: Quirks,
    ) -> Result<Result<(), &'static str>, Refusal> {
        let mut table = self.require_pipe(&name.pipe)?.clone();
        let rejected_before = state.rows_rejected;
        let transaction = self.connection.transaction()?;
        let last_row = commit_time::last_row(&transaction, &table)?;
        let pipe = self.pipes.get(&name.pipe);
        let mut loader = Loader {
            connection: &transaction,
            table: &mut table,
            channel: name,
            case_sensitive: pipe.is_some_and(|pipe| pipe.case_sensitive)
                || quirks.has(Quirk::CaseSensitive),
            transformation: pipe.and_then(|pipe| pipe.transformation.as_ref()),
            quirks,
            discard: self.discard,
        };
        for append in appends {
            let rejected = loader.load(append)?;
            if let Some(reason) = rejected.failed_evolution {
                return Ok(Err(reason));
            }
            state.rows_parsed += append.size.rows;
            state.rows_rejected += rejected.count;
            let end = &append.offsets.end;
            if let Some(message) = rejected.last_message {
                state.last_error =
                    Some(LastError { message, offset_upper_bound: end.clone(), at_ms: now_ms() });
            }
            if end.is_some() {
                state.committed_token.clone_from(end);
            }
        }
        commit_time::record(&transaction, &table, last_row)?;
        Saved::CHANNEL.write(&transaction, name, &state)?;
        transaction.commit()?;

        self.stats.rows_rejected.add(state.rows_rejected - rejected_before);
        self.tables.insert(table.name.clone(), table);
        self.put_state(name, state);
        Ok(Ok(()))
    }

    pub(super) fn save_state(
        &mut self,
        name: &ChannelName,
        state: ChannelState,
    ) -> rusqlite::Result<&mut Channel> {
        Saved::CHANNEL.write(&self.connection, name, &state)?;
        Ok(self.put_state(name, state))
    }

    fn put_state(&mut self, name: &ChannelName, state: ChannelState) -> &mut Channel {
        let channel =
            self.channels.entry(name.clone()).or_insert_with(|| Channel::new(ChannelState::new()));
        channel.state = state;
        channel
    }

    pub(crate) fn require_all_committed(&self, name: &ChannelName) -> Result<(), Refusal> {
        if self.channels.get(name).is_none_or(|channel| channel.pending.is_empty()) {
            return Ok(());
        }
        let message = "the channel has rows that are not committed yet; try again shortly";
        Err(Refusal::routine(StatusCode::CONFLICT, "ERR_CHANNEL_HAS_UNCOMMITTED_DATA", message))
    }

    /// Fences earlier writers and discards their uncommitted rows.
    pub(crate) fn open_channel(
        &mut self,
        name: &ChannelName,
        offset_token: Option<String>,
    ) -> Result<(Continuation, Value), Refusal> {
        self.make_pipe(&name.pipe)?;
        let others = self.channels_of(&name.pipe).filter(|it| !it.is_elastic() && *it != name);
        if others.count() >= NAMED_CHANNELS_MAX {
            let (status, code) = (StatusCode::BAD_REQUEST, "ERR_CHANNEL_LIMIT_EXCEEDED_FOR_PIPE");
            return Err(Refusal::routine(status, code, "the pipe has too many channels"));
        }
        let earlier = self.channels.get(name).filter(|channel| !channel.state.is_orphan());
        let mut state = earlier.map_or_else(ChannelState::new, |channel| channel.state.clone());
        state.failure = None;
        state.has_uncommitted_rows = false;
        state.committed_token = offset_token.or(state.committed_token);
        let (channel, first) = (self.save_state(name, state)?, Continuation::first());
        channel.pending.clear();
        channel.expected = Some(first);
        let status = channel.state.to_status(name);
        self.stats.opens.add(1);
        Ok((first, status))
    }

    /// Returns the offset token that went with the channel.
    pub(crate) fn drop_channel(&mut self, name: &ChannelName) -> Result<Option<String>, Refusal> {
        self.require_pipe(&name.pipe)?;
        Saved::CHANNEL.delete(&self.connection, name)?;
        let channel = self.channels.remove(name).ok_or_else(|| no_such_channel(&name.name))?;
        Ok(channel.state.committed_token)
    }

    /// Forgets a named channel in every pipe that has one, as 30 idle days would.
    pub(crate) fn forget_channels_called(&mut self, wanted: &str) -> Result<(), Refusal> {
        let upper = wanted.to_uppercase();
        let is_wanted =
            |name: &&ChannelName| !name.is_elastic() && (name.name == wanted || name.name == upper);
        let names: Vec<_> = self.channels.keys().filter(is_wanted).cloned().collect();
        if names.is_empty() {
            return Err(no_such_channel(wanted));
        }
        for name in names {
            Saved::CHANNEL.delete(&self.connection, &name)?;
            self.channels.remove(&name);
        }
        Ok(())
    }

    /// Names must match exactly, and unknown ones are left out.
    pub(crate) fn channel_statuses(
        &mut self,
        pipe: &ObjectName,
        names: Vec<String>,
    ) -> Result<Map<String, Value>, Refusal> {
        // Every pipe has an elastic channel, used or not.
        let found = self.require_made(pipe).and_then(|()| self.make_pipe(pipe));
        let mut statuses = Map::new();
        for name in names {
            let name = ChannelName { pipe: pipe.clone(), name };
            if let Some(channel) = self.channels.get(&name) {
                statuses.insert(name.name.clone(), channel.state.to_status(&name));
            }
        }
        if statuses.is_empty() {
            found?;
        }
        Ok(statuses)
    }

    pub(crate) fn all_channel_statuses(&self) -> Vec<Value> {
        let is_used = |(name, channel): &(&ChannelName, &Channel)| {
            !name.is_elastic() || channel.state.rows_parsed > 0 || channel.state.failure.is_some()
        };
        let used = self.channels.iter().filter(is_used);
        used.map(|(name, channel)| channel.state.to_status(name)).collect()
    }
}

/// Checks that `sent` belongs to the channel's current opening, and that the opening is sound.
fn expected_continuation(channel: &Channel, sent: Continuation) -> Result<Continuation, Refusal> {
    match (&channel.state.failure, channel.expected) {
        (Some(code), _) if channel.state.is_orphan() => Err(Refusal::not_found(
            code,
            "the channel's table or pipe was replaced; open the channel again",
        )),
        (_, Some(expected)) if expected.opening != sent.opening => Err(Refusal::routine(
            StatusCode::BAD_REQUEST,
            "STALE_CONTINUATION_TOKEN_SEQUENCER",
            "the channel has been opened again since this continuation token was issued",
        )),
        (None, Some(expected)) => Ok(expected),
        _ => Err(Refusal::routine(
            StatusCode::CONFLICT,
            MUST_BE_REOPENED,
            "open the channel again, and resume after its committed offset token",
        )),
    }
}

fn no_such_channel(name: &str) -> Refusal {
    let message = format!("there is no channel {name}; open it first");
    Refusal::not_found("ERR_CHANNEL_DOES_NOT_EXIST_OR_IS_NOT_AUTHORIZED", message)
}
