//! Asks Kafka the task's questions. The calls block, so they are made off the task's thread.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use sinkd_core::partition::{Event, Identity, Question, TopicPartition};
use sinkd_core::task::Id;
use sinkd_kafka::{Admin, Catalog, ErrorCode, KafkaError};

use super::Shared;

/// Partitions that can't be answered for just now are left out.
pub(super) fn look_up(
    shared: &Shared,
    catalog: &Catalog,
    asked: Vec<(TopicPartition, Question)>,
) -> HashMap<TopicPartition, Event> {
    let (mut to_locate, mut to_check) = (Vec::new(), Vec::new());
    for (name, question) in asked {
        match question {
            Question::Locate => to_locate.push(name),
            Question::Check(leader_epoch) => to_check.push((name, leader_epoch)),
        }
    }
    let ask = || {
        let checked = shared.admin.epoch_ends(&to_check)?.into_iter();
        let located = shared.admin.locate(&to_locate, catalog)?.into_iter();
        let checked = checked.map(|(name, epoch_end)| (name, Event::Checked { epoch_end }));
        Ok(checked
            .chain(located.map(|(name, found)| (name, Event::Located(Box::new(found)))))
            .collect())
    };
    ask().unwrap_or_else(|error: KafkaError| {
        let warning = format!("cannot look up the group's offsets; retrying: {error}");
        shared.status.telemetry.log.warn("locate", &warning);
        HashMap::new()
    })
}

/// Says whether each log is gone. None is, unless a broker answers and says so.
pub(super) fn find_logs(admin: &Admin, logs: &[(Id, Arc<str>, Identity)]) -> Vec<(Id, bool)> {
    let names = BTreeSet::from_iter(logs.iter().map(|(_, topic, _)| &**topic));
    let topics = admin.describe(&Vec::from_iter(names)).unwrap_or_default();
    let fates = logs.iter().map(|(id, topic, read)| match topics.get(topic) {
        Some(Ok(topic)) => (*id, topic.identity.conflicts_with(read)),
        other => (*id, matches!(other, Some(Err(ErrorCode::UnknownTopicOrPartition)))),
    });
    fates.collect()
}
