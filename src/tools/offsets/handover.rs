//! Passes what a destination stores to another writer: named channels to Snowflake's connector, and
//! a lake's files to a pipeline with a new name.

use anyhow::{Context, bail, ensure};
use sinkd_config::ConfigError;
use sinkd_util::words::many;

use super::commit::require_proof_of_empty_group;
use super::{PipelineView, Standing, say};

/// The connector reads only a plain offset as a token.
pub(crate) async fn hand_back(pipeline: &PipelineView, dry_run: bool) -> anyhow::Result<()> {
    let is_split =
        |it: &Standing| it.profile().has_channel_per_partition && it.route.table_by.is_some();
    if let Some(split) = pipeline.standings_without_channels()?.into_iter().find(is_split) {
        bail!(ConfigError(format!(
            "topic {} has table_by, and the connector cannot go on with its tables; choose the other topics with --topic",
            split.name.topic
        )));
    }
    require_proof_of_empty_group(pipeline, dry_run)?;
    let mut standings = pipeline.standings().await?;
    standings.retain(|standing| standing.profile().has_channel_per_partition);
    let refusal = "none of these topics has a named route, so there is nothing to hand back";
    ensure!(!standings.is_empty(), ConfigError(refusal.into()));
    // The connector would not notice a truncated or re-created log.
    if let Some((name, objection)) =
        standings.iter().find_map(|it| Some((&it.name, it.channel_objection()?)))
    {
        bail!("{name}: {objection}. Nothing was changed");
    }
    standings.retain(|it| it.channel.resume_at.is_some_and(|at| at.leader_epoch.is_some()));
    for (standing, token) in standings.iter().filter_map(|it| Some((it, it.token()?))) {
        say(format_args!("{}: the token becomes {token}.", standing.name));
        if !dry_run {
            let destination = pipeline.destinations.of(&standing.route)?;
            let rewritten = destination.hand_back(&standing.source()).await;
            rewritten.context("cannot rewrite that token; run this again")?;
        }
    }
    conclude(standings.len(), "Every token is one that the connector reads", dry_run);
    Ok(())
}

pub(crate) async fn take_over(pipeline: &PipelineView, dry_run: bool) -> anyhow::Result<()> {
    let mut standings = pipeline.standings_without_channels()?;
    standings.retain(|standing| standing.profile().writes_files);
    let refusal = "none of these topics has a lake route, so there is nothing to take over";
    ensure!(!standings.is_empty(), ConfigError(refusal.into()));
    let (name, mut changed) = (&pipeline.config.name, 0);
    for standing in &standings {
        let (partition, destination) = (&standing.name, pipeline.destinations.of(&standing.route)?);
        let taken = destination.take_over(&standing.source(), dry_run).await;
        let failed = || format!("cannot take over {partition}; run this again");
        if let Some(owner) = taken.with_context(failed)? {
            say(format_args!("{partition}: the files pass from pipeline {owner:?} to {name:?}."));
            changed += 1;
        }
    }
    conclude(changed, "The files are this pipeline's", dry_run);
    Ok(())
}

fn conclude(changed: usize, outcome: &str, dry_run: bool) {
    if dry_run {
        say("Dry run: nothing was changed.");
    } else {
        say(format_args!("{outcome}; {} changed.", many(changed, "partition")));
    }
}
