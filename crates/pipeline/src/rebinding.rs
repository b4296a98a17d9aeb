//! Tells a deliberate change of a topic's table from a second pipeline with the same `name`.
//!
//! The group's commits say where their rows went. A copy that disagrees rewrites them before it
//! joins, which the brokers allow only while the group is empty. Until then it stays out, and so
//! takes no partition from the copies that are running.

use std::time::{Duration, Instant};

use anyhow::bail;
use sinkd_config::Config;
use sinkd_core::partition::Checkpoint;
use sinkd_kafka::{Admin, Catalog, ErrorCode};

/// Kafka's own, under both protocols.
const DEFAULT_SESSION_TIMEOUT: Duration = Duration::from_secs(45);
const MARGIN: Duration = Duration::from_secs(5);

/// Until when an empty group is taken for consent. Members that were killed have expired by then.
/// Any that are left are running, and must not lose their topics when they happen to restart.
pub(super) fn deadline(config: &Config) -> Instant {
    let set = config.kafka.client.get("session.timeout.ms").and_then(|ms| ms.parse::<u32>().ok());
    Instant::now()
        + set.map_or(DEFAULT_SESSION_TIMEOUT, |ms| Duration::from_millis(ms.into()))
        + MARGIN
}

/// Fails, with the reason, while this copy must not join. It blocks.
pub(super) fn rebind(admin: &Admin, catalog: &Catalog, deadline: Instant) -> anyhow::Result<()> {
    let (mut rebound, mut first) = (Vec::new(), None);
    for (name, commit) in admin.committed(&catalog.partitions())? {
        let entry = &catalog.topics[&name.topic];
        let Some(objection) = entry.objection(&commit) else { continue };
        first.get_or_insert(format!("topic {} is held: {objection}", name.topic));
        let binding = entry.binding.clone();
        rebound.push((name, Checkpoint { binding, sighting: None, ..commit }));
    }
    let Some(objection) = first else { return Ok(()) };
    if Instant::now() > deadline {
        bail!(objection);
    }
    if let Err(error) = admin.commit_from_outside(&rebound) {
        use ErrorCode::{IllegalGeneration, RebalanceInProgress, UnknownMemberId};
        match error.rdkafka_error_code() {
            Some(UnknownMemberId | IllegalGeneration | RebalanceInProgress) => bail!(objection),
            _ => bail!(error),
        }
    }
    let moved =
        rebound.iter().filter_map(|(name, it)| Some((&name.topic, &it.binding.as_ref()?.to)));
    for (topic, to) in std::collections::BTreeMap::from_iter(moved) {
        tracing::warn!(
            "topic {topic} went elsewhere before; from the group's offsets on, it goes to {to}"
        );
    }
    Ok(())
}
