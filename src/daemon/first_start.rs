//! `kafka.start = "latest"`.
//!
//! A partition without a commit always starts at its beginning. So at a pipeline's first start,
//! the end of every partition is committed before any task joins. The brokers refuse that once
//! the group has a member, so copies that start together can't undo each other's progress.

use std::sync::Arc;

use anyhow::Context;
use tokio::task::spawn_blocking;

use crate::config::Start;
use crate::destination::Source;
use crate::kafka::{Catalog, TopicPartition};
use crate::partition::{Checkpoint, Stage};
use crate::task::Shared;

pub(super) async fn choose_position(
    shared: &Arc<Shared>,
    catalog: &Arc<Catalog>,
) -> anyhow::Result<()> {
    let partitions = catalog.partitions();
    if shared.config.kafka.start == Start::Earliest || partitions.is_empty() {
        return Ok(());
    }
    let (looker, asked) = (shared.clone(), partitions.clone());
    if !spawn_blocking(move || looker.admin.committed(&asked)).await??.is_empty() {
        return Ok(());
    }
    // The group's offsets expire after a week unused, and channels' tokens last longer.
    let sources = partitions.iter().cloned().filter_map(|TopicPartition { topic, partition }| {
        let route = catalog.topics.get(&topic)?.route.clone().ok()?;
        Some(Source { topic, partition, task: 0, route })
    });
    if shared.destinations.any_position(sources.collect()).await? {
        return Ok(());
    }
    let (shared, catalog) = (shared.clone(), catalog.clone());
    spawn_blocking(move || {
        let logs = shared.admin.logs(&partitions)?;
        let ends = partitions.iter().map(|name| {
            let offset = logs.get(name).with_context(|| format!("{name} has no leader"))?.end;
            let identity = catalog.topics[&name.topic].topic.identity.clone();
            Ok((name.clone(), Checkpoint { offset, stage: Stage::Start, identity }))
        });
        let ends: Vec<_> = ends.collect::<anyhow::Result<_>>()?;
        if shared.admin.committed(&partitions)?.is_empty() {
            shared
                .admin
                .commit_from_outside(&ends)
                .context("the group has members, or may not be written to")?;
            tracing::info!(
                "first start: committed the end of {} partitions, as kafka.start is \"latest\"",
                ends.len()
            );
        }
        Ok(())
    })
    .await?
}
