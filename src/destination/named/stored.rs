//! Reads what the channels have stored, from outside the sink. Opens none of them.

use std::collections::HashMap;
use std::sync::Arc;

use super::poller::NAMES_PER_CALL;
use super::{find, has_no_pipe, marker, names, resume_at, spellings};
use crate::destination::{Source, Stop};
use crate::partition::Identity;
use crate::snowflake::{Client, Error};

#[derive(Clone, Default)]
pub(crate) struct Stored {
    /// The offset after the token.
    pub resume_at: Option<i64>,
    /// The end of the last append that had a row rejected.
    pub rejected_through: Option<i64>,
    /// Why the sink would not resume from this channel.
    pub objection: Option<String>,
}

/// One for each of `sources`, which are partitions of one topic. One attempt.
pub(crate) async fn stored_positions(
    client: &Client,
    pipeline: &str,
    sources: &[Source],
    identity: &Identity,
) -> Result<Vec<Stored>, Error> {
    let Some(first) = sources.first() else { return Ok(Vec::new()) };
    let marker = names::marker(pipeline, first);
    let channels: Vec<_> = sources.iter().map(|source| names::channel(pipeline, source)).collect();
    let mut asked: Vec<_> =
        channels.iter().chain([&marker]).flat_map(|name| spellings(name)).collect();
    asked.dedup();
    let mut statuses = HashMap::new();
    for names in asked.chunks(NAMES_PER_CALL) {
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        match client.channel_statuses(&first.route.target, &names).await {
            Err(error) if has_no_pipe(&error) => break,
            found => statuses.extend(found?),
        }
    }
    let statuses = Arc::new(statuses);
    let same_log = marker::verify(find(&statuses, &marker).as_ref(), first, identity);
    let stored = channels.iter().map(|name| {
        let status = find(&statuses, name).unwrap_or_default();
        let position = resume_at(name, &status);
        let objection = same_log.clone().and(position.clone()).err();
        Stored {
            resume_at: position.unwrap_or_default(),
            rejected_through: status.rejected_through().filter(|_| status.rows_rejected() > 0),
            objection: objection.map(|(Stop::Hold(reason) | Stop::Rewind(reason))| reason),
        }
    });
    Ok(stored.collect())
}
