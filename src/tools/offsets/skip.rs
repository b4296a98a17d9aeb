//! Steps over whatever holds a partition, and over nothing that could be delivered.

use std::ops::{ControlFlow, Range};

use anyhow::{anyhow, bail, ensure};
use sinkd_config::ConfigError;
use sinkd_kafka::Unreadable;
use sinkd_rows::{DryRun, Verdict};

use super::commit::{commit, require_empty_group};
use super::{PipelineView, Standing, say, spell};

struct Obstacle {
    description: String,
    /// The first offset after it.
    end: i64,
}

pub(crate) async fn skip(pipeline: &PipelineView, dry_run: bool) -> anyhow::Result<()> {
    let standings = pipeline.standings().await?;
    let [standing] = standings.as_slice() else {
        let advice = "skip acts on one partition; choose it with --topic and --partition";
        bail!(ConfigError(advice.into()));
    };
    require_empty_group(pipeline, dry_run)?;
    // A record can be bad because it does not fit its table, so read the table's columns.
    if let Some(table) = standing.route.checked_table().filter(|_| pipeline.config.creates_tables())
        && let Err(error) = pipeline.look_at(table).await
    {
        tracing::warn!("{error:#}; records are judged without it");
    }
    let Obstacle { description, end } = find_obstacle(pipeline, standing)?;
    say(format_args!("{}: stepping over {description}.", standing.name));
    say(format_args!("The group's offset becomes {end}."));
    commit(pipeline, &[(standing, standing.checkpoint_after_skip(end))], dry_run).await
}

/// Finds what holds the partition, checking the causes in the order in which the sink meets them.
fn find_obstacle(pipeline: &PipelineView, standing: &Standing) -> anyhow::Result<Obstacle> {
    let Standing { name, log, .. } = standing;
    let position = standing.position().map_err(|problem| anyhow!("{name}: {problem}"))?;
    let position = position.unwrap_or(log.start);
    if let Some(among) = standing.rejected_among() {
        let description =
            format!("the rows that Snowflake rejected among offsets {}", spell(&among));
        return Ok(Obstacle { description, end: among.end });
    }
    if position < log.start {
        let description = format!("offsets {}, which Kafka deleted", spell(&(position..log.start)));
        return Ok(Obstacle { description, end: log.start });
    }

    let mut dry_run = DryRun::new(&pipeline.encoders, &standing.route, &name.topic, name.partition);
    let (mut next, mut verdict, mut row) = (position, Verdict::Skip, Vec::new());
    let read = pipeline.reader()?.read(&[(name.clone(), position..log.end)], |_, record| {
        (next, verdict) = (record.offset + 1, dry_run.encode(record, &mut row)?);
        Ok(match verdict {
            Verdict::Skip => ControlFlow::Continue(()),
            Verdict::Row | Verdict::Bad(_) | Verdict::Blocked(_) => ControlFlow::Break(()),
        })
    });
    if let Err(error) = read {
        let batch: Unreadable = error.downcast()?;
        ensure!(batch.can_be_skipped(), "nothing was changed, because {batch}");
        let end = end_of_batch(pipeline, standing, &batch, next..log.end)?;
        let description = format!("offsets {}, because {batch}", spell(&(next..end)));
        return Ok(Obstacle { description, end });
    }
    let at = next - 1;
    let description = match verdict {
        Verdict::Bad(problem) => format!("the bad record at offset {at}: {problem}"),
        Verdict::Blocked(why) => format!("the record at offset {at}, which cannot be read: {why}"),
        Verdict::Row => bail!(
            "the next record of {name}, at offset {at}, is good and not delivered yet, so \
             nothing was changed. Start sinkd: it delivers the records before a bad one, and then \
             holds. To give good records up, use `sinkd offsets reset --discard`"
        ),
        Verdict::Skip => {
            bail!("{name} has no record left to deliver, so there is nothing to step over")
        }
    };
    Ok(Obstacle { description, end: next })
}

/// Finds an unreadable batch's end by binary search. The client does not say where a batch ends,
/// but gives the same error from every offset within it.
fn end_of_batch(
    pipeline: &PipelineView,
    standing: &Standing,
    batch: &Unreadable,
    offsets: Range<i64>,
) -> anyhow::Result<i64> {
    let (mut inside, mut beyond) = (offsets.start, offsets.end);
    while beyond - inside > 1 {
        let middle = inside.midpoint(beyond);
        let rest = [(standing.name.clone(), middle..offsets.end)];
        // A client that has met damage goes on at a wrong offset, and may report that much later.
        let failure = pipeline.reader()?.read(&rest, |_, _| Ok(ControlFlow::Break(()))).err();
        match failure.map(anyhow::Error::downcast::<Unreadable>).transpose()? {
            Some(found) if found == *batch => inside = middle,
            _ => beyond = middle,
        }
    }
    Ok(beyond)
}
