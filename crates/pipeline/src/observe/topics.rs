//! The figures of each topic and its tables, over the partitions that this process owns.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sinkd_telemetry::NewColumn;

use super::history::Recent;
use super::report::Lag;
use super::{Observer, PartitionStatus};

#[derive(Clone)]
pub struct WaitingLetters {
    pub by_topic: BTreeMap<Arc<str>, u64>,
    /// Whether older letters went uncounted.
    pub may_be_more: bool,
}

#[derive(Serialize, Deserialize)]
pub struct TopicReport {
    pub topic: String,
    /// Offsets per second.
    pub delivered: f64,
    pub lag: Lag,
    pub newest_record_seconds: Option<f64>,
    /// The longest, among its partitions' last batches, from a record's timestamp to its receipt.
    pub delay_seconds: Option<f64>,
    /// Whether nothing has arrived for the route's `silent_after`.
    pub silent: bool,
    /// Since the pipeline started.
    pub dead_lettered: u64,
    pub letters_waiting: Option<u64>,
    pub tables: Vec<TableReport>,
    /// Set only in the process that merges.
    #[serde(default)]
    pub current: Option<MergeReport>,
}

#[derive(Clone)]
pub(crate) struct MergeStatus {
    /// When the last round began that left nothing to merge.
    pub complete_at: std::time::Instant,
    pub error: Option<String>,
    pub values_missing: u64,
    pub awaits_rows: bool,
}

#[derive(Serialize, Deserialize)]
pub struct MergeReport {
    pub table: String,
    pub lag_seconds: f64,
    pub interval_seconds: f64,
    /// Whether a whole merge has been missed.
    pub stale: bool,
    pub error: Option<String>,
    pub values_missing: u64,
    /// The table has not been created, as its topic has had no row.
    pub awaits_rows: bool,
}

impl MergeReport {
    fn new(current: &sinkd_config::Current, status: &MergeStatus) -> Self {
        let (lag_seconds, interval_seconds) =
            (status.complete_at.elapsed().as_secs_f64(), current.merge_interval.as_secs_f64());
        Self {
            table: current.table.to_string(),
            lag_seconds,
            interval_seconds,
            stale: lag_seconds > 2.0 * interval_seconds + 60.0,
            error: status.error.clone(),
            values_missing: status.values_missing,
            awaits_rows: status.awaits_rows,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct TableReport {
    pub table: String,
    pub rows_rejected: u64,
    pub new_columns: Vec<NewColumn>,
}

/// A partition's delay counts if it is no older than this before the topic's latest.
const DELAY_WINDOW: std::time::Duration = std::time::Duration::from_secs(10);

impl Observer {
    pub(super) fn topics(&self, recent: &Recent) -> Vec<TopicReport> {
        let mut partitions = Vec::from_iter(
            self.status.task_statuses().into_iter().flat_map(|task| task.partitions),
        );
        partitions.sort_by(|a, b| a.name.cmp(&b.name));
        partitions
            .chunk_by(|a, b| a.name.topic == b.name.topic)
            .map(|all| self.topic(all, recent))
            .collect()
    }

    fn topic(&self, partitions: &[PartitionStatus], recent: &Recent) -> TopicReport {
        let (PartitionStatus { name, route, .. }, metrics) =
            (&partitions[0], &self.status.telemetry.metrics);
        let (topic, ends, now_ms) =
            (&*name.topic, self.status.ends.lock(), jiff::Timestamp::now().as_millisecond());
        let logs = partitions.iter().map(|it| (it, ends.log(&it.name)));
        let known = logs.clone().filter_map(|(it, log)| Some((it, log?)));
        let age = |ms: i64| now_ms.saturating_sub(ms).max(0) as f64 / 1000.0;
        let newest_ms = known.clone().filter_map(|(it, log)| it.newest_ms(log)).max();
        // A producer may be writing old timestamps, so the log's growth counts too.
        let heard_ms = newest_ms.max(known.clone().filter_map(|(_, log)| log.grew_ms).max());
        let heard_ms = heard_ms.or(known.map(|(_, log)| log.first_look_ms).max());
        let lag = logs.filter_map(|(it, log)| it.lag(log, now_ms)).fold(Lag::default(), Lag::plus);
        let limit =
            route.as_ref().and_then(|route| route.silent_after).filter(|_| lag.records() == 0);
        let delays = partitions.iter().filter_map(|it| it.waits.delay);
        let latest = delays.clone().map(|(at, _)| at).max();
        let targets = match route {
            Some(route) if route.table_by.is_none() => vec![route.clone()],
            _ => self.tables.branches.of(topic).iter().map(|branch| branch.route.clone()).collect(),
        };
        let tables =
            targets.iter().map(|route| route.target.to_string()).map(|table| TableReport {
                rows_rejected: metrics.rows_rejected.get([&table]),
                new_columns: metrics.new_columns.of(&table),
                table,
            });
        TopicReport {
            topic: topic.into(),
            delivered: recent.delivered_by_topic.get(topic).copied().unwrap_or(0.0),
            lag,
            newest_record_seconds: newest_ms.map(age),
            delay_seconds: delays
                .filter(|(at, _)| Some(*at + DELAY_WINDOW) >= latest)
                .map(|it| it.1)
                .reduce(f64::max),
            silent: heard_ms.zip(limit).is_some_and(|(ms, limit)| age(ms) >= limit.as_secs_f64()),
            dead_lettered: metrics.records.get([topic, "dead_lettered"]),
            letters_waiting: self
                .status
                .letters
                .lock()
                .as_ref()
                .map(|it| it.by_topic.get(topic).copied().unwrap_or(0)),
            tables: tables.collect(),
            current: route.as_ref().and_then(|it| {
                Some(MergeReport::new(it.current.as_ref()?, self.status.merges.lock().get(topic)?))
            }),
        }
    }
}
