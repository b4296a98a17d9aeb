//! Rows that Snowflake refused although the token moved past them.
//!
//! Under `tolerance = "none"` the group's offset never passes such a row. A rejection at or past
//! that offset is therefore one that nobody has accepted, and the hold outlasts a restart.

use std::collections::HashMap;

use sinkd_config::{Target, Tolerance};
use sinkd_core::partition::HoldCause;
use sinkd_snowflake::{ChannelStatus, find_rejected, report_rejected};

use super::Named;
use crate::{SourcePartition, Stop};

#[derive(Default)]
pub(super) struct Seen(parking_lot::Mutex<HashMap<(Target, String), Count>>);

#[derive(Clone, Copy)]
struct Count {
    rows: u64,
    /// The token when the count last grew, for a status that does not say where the rows were.
    grew_at: Option<i64>,
}

impl Named {
    /// `position` is the offset before which everything is accounted for.
    pub(super) fn check_rejections(
        &self,
        source: &SourcePartition,
        channel: &str,
        status: &ChannelStatus,
        position: Option<i64>,
    ) -> Result<(), Stop> {
        let rows = status.rows_rejected();
        let mut seen = self.rejections.0.lock();
        let key = (source.route.target.clone(), channel.to_owned());
        let before = seen.get(&key).copied().filter(|before| before.rows <= rows);
        let more = before.map_or(0, |before| rows - before.rows);
        let token = status.token().and_then(super::token::after).map(|next| next.offset - 1);
        let grew_at = if more > 0 { token } else { before.and_then(|before| before.grew_at) };
        if more > 0 || before.is_none() {
            seen.insert(key, Count { rows, grew_at });
        }
        drop(seen);

        let through = status.rejected_through().or(grew_at);
        let Some(through) = through.filter(|&through| rows > 0 && Some(through) >= position) else {
            return Ok(());
        };
        let (target, message) = (&source.route.target, status.rejection_message());
        let range = format!("offsets {} to {through}", position.unwrap_or(0));
        let whereabouts =
            format!(" from {} partition {}, among {range},", source.topic, source.partition);
        if more > 0 {
            report_rejected(
                &self.snowflake.telemetry.metrics,
                target,
                more,
                &whereabouts,
                &message,
            );
        } else if before.is_none() {
            tracing::warn!(
                "Snowflake had rejected rows for {target}{whereabouts} before this start: {message}"
            );
        }
        if source.route.tolerance == Tolerance::All {
            return Ok(());
        }
        Err(Stop::Hold(
            HoldCause::RejectedRows,
            format!(
                "Snowflake rejected rows among {range}: {message}. {}. Once they are dealt with, or if they were before the group's \
             offsets expired, set errors.tolerance = \"all\", or stop sinkd and run `sinkd offsets skip --topic {} --partition {}`",
                find_rejected(target),
                source.topic,
                source.partition
            ),
        ))
    }
}
