//! Sets where the sink resumes.

use std::cmp::Ordering;
use std::ops::Range;

use anyhow::bail;

use super::commit::{commit, require_empty_group};
use super::print::or_dash;
use super::{Pipeline, Place, Standing, print_grid, spell};
use crate::config::{ConfigError, Start};

enum Effect {
    None,
    /// There was no position. These offsets lie before the new one.
    FirstPosition(Range<i64>),
    /// The old position was not one of this log's.
    Replaces,
    PassesRejectedRows,
    Repeats(Range<i64>),
    Discards(Range<i64>),
    /// The channel's token is further on, so the sink would resume there all the same.
    Overridden {
        token: i64,
    },
}

impl Effect {
    fn of(standing: &Standing, target: i64) -> Self {
        if let Some(token) = standing.token().filter(|&token| token >= target) {
            return Self::Overridden { token };
        }
        let position = match standing.position() {
            Ok(Some(position)) => position.max(standing.log.start),
            Ok(None) => return Self::FirstPosition(standing.log.start..target),
            Err(_) => return Self::Replaces,
        };
        match target.cmp(&position) {
            Ordering::Less => Self::Repeats(target..position),
            Ordering::Equal if standing.unaccepted_rejection().is_some() => {
                Self::PassesRejectedRows
            }
            Ordering::Equal => Self::None,
            Ordering::Greater => Self::Discards(position..target),
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::None => "repeats nothing and discards nothing".into(),
            Self::FirstPosition(passed) if passed.is_empty() => "starts there".into(),
            Self::FirstPosition(passed) => format!("starts there, past {}", spell(passed)),
            Self::Replaces => "replaces an offset that was past the end".into(),
            Self::PassesRejectedRows => "goes on past rows that Snowflake rejected".into(),
            Self::Repeats(offsets) => format!("sends {} again", spell(offsets)),
            Self::Discards(offsets) => format!("never delivers {}", spell(offsets)),
            Self::Overridden { token } => format!("none: the token is {token}"),
        }
    }
}

/// Moves all of the chosen partitions, or none of them.
pub(crate) async fn reset(
    pipeline: &Pipeline,
    to: Place,
    may_discard: bool,
    dry_run: bool,
) -> anyhow::Result<()> {
    require_empty_group(pipeline, dry_run)?;
    let standings = pipeline.standings().await?;
    let targets = to.offsets(pipeline, &standings)?;
    to.refuse_beyond_end(&standings)?;
    to.refuse_before_start(&standings)?;
    for standing in &standings {
        if let Some(objection) = standing.channel_objection() {
            bail!("{}: {objection}. Until then, a reset has no effect", standing.name);
        }
    }
    let moves: Vec<_> = standings.iter().zip(targets).collect();
    let rows = moves.iter().map(|&(standing, target)| {
        [
            standing.name.topic.to_string(),
            standing.name.partition.to_string(),
            or_dash(standing.commit()),
            target.to_string(),
            Effect::of(standing, target).describe(),
        ]
    });
    print_grid(["TOPIC", "PARTITION", "COMMITTED", "NEW", "EFFECT"], rows);
    for &(standing, target) in &moves {
        approve(standing, target, may_discard)?;
    }
    let is_first_start = standings.iter().all(|standing| standing.committed.is_none());
    if is_first_start && pipeline.config.kafka.start == Start::Latest {
        tracing::warn!(
            "once the group has an offset, kafka.start = \"latest\" no longer applies: any \
             partition without one starts at its beginning"
        );
    }
    commit(pipeline, &moves, dry_run)
}

fn approve(standing: &Standing, target: i64, may_discard: bool) -> anyhow::Result<()> {
    let name = &standing.name;
    match Effect::of(standing, target) {
        Effect::Overridden { token } => bail!(
            "the named channel's token overrides this rewind: {name} would resume after {token}, \
             so nothing was changed. To load those records again, run `sinkd offsets replay {} \
             --from {target} --to {token}`. To make the rewind count, first set generation = {} \
             in a [[route]] for this topic",
            standing.options(),
            standing.route.generation.saturating_add(1)
        ),
        Effect::Discards(offsets) if !may_discard => bail!(ConfigError(format!(
            "offsets {} of {name} are not delivered yet and never would be, so nothing was \
             changed. Add --discard to give them up, or use `sinkd offsets skip` for a held record",
            spell(&offsets)
        ))),
        _ => Ok(()),
    }
}
