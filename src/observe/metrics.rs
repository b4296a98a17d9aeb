//! Every metric. Counters are updated for each batch, never for each record. Gauges are made from
//! the status at each scrape, so a partition's series go when it does.

use std::sync::{Arc, OnceLock};

use metrics::{counter, describe_counter, describe_gauge, gauge};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use super::{PartitionStatus, Status};
use crate::config::Target;
use crate::memory::Budget;
use crate::partition::{Flush, State, Tally};

/// Starts counting. Until then, and in commands that serve no metrics, updates are dropped.
pub(crate) fn install() -> &'static PrometheusHandle {
    static COUNTERS: OnceLock<PrometheusHandle> = OnceLock::new();
    COUNTERS.get_or_init(|| {
        let counters =
            PrometheusBuilder::new().install_recorder().expect("nothing else installs a recorder");
        describe_counter!("sinkd_records_total", "Records whose fate is settled.");
        describe_counter!(
            "sinkd_records_expired_total",
            "Offsets that Kafka deleted before they were delivered."
        );
        describe_counter!(
            "sinkd_rows_rejected_total",
            "Rows that Snowflake acknowledged and then refused."
        );
        describe_counter!(
            "sinkd_possible_duplicates_total",
            "Rows resent to an elastic channel that may have stored them."
        );
        describe_counter!("sinkd_flushes_total", "Batches sealed, by what ended them.");
        describe_counter!(
            "sinkd_retries_total",
            "Calls to Snowflake that failed and were repeated."
        );
        describe_counter!("sinkd_commits_total", "Offset commits sent to Kafka.");
        describe_counter!("sinkd_rebalances_total", "Changes to a task's assignment.");
        describe_counter!(
            "sinkd_rewinds_total",
            "Restarts of a partition from its last confirmed offset."
        );
        describe_counter!("sinkd_channel_opens_total", "Attempts to open a named channel.");
        describe_counter!(
            "sinkd_channel_stalls_total",
            "Named channels reopened because their token stood still."
        );
        describe_counter!(
            "sinkd_channel_limited_total",
            "Full requests that had to wait for a named channel's limits."
        );
        describe_counter!(
            "sinkd_pauses_total",
            "Partitions paused for want of memory, which discards their prefetch."
        );
        counter!("sinkd_pauses_total").increment(0);
        for reason in Flush::ALL {
            counter!("sinkd_flushes_total", "reason" => reason.label()).increment(0);
        }
        counter!("sinkd_channel_stalls_total").increment(0);
        counters
    })
}

pub(crate) fn settled(topic: &Arc<str>, tally: Tally) {
    for (outcome, records) in [
        ("delivered", tally.delivered),
        ("dead_lettered", tally.dead_lettered),
        ("skipped", tally.skipped),
    ] {
        counter!("sinkd_records_total", "topic" => topic.clone(), "outcome" => outcome)
            .increment(records);
    }
}

pub(crate) fn expired(topic: &Arc<str>, offsets: u64) {
    counter!("sinkd_records_expired_total", "topic" => topic.clone()).increment(offsets);
}

pub(crate) fn rows_rejected(target: &Target, rows: u64) {
    counter!("sinkd_rows_rejected_total", "table" => target.to_string()).increment(rows);
}

pub(crate) fn possibly_duplicated(target: &Target, rows: usize) {
    counter!("sinkd_possible_duplicates_total", "table" => target.to_string())
        .increment(rows as u64);
}

pub(crate) fn flushed(reason: Flush) {
    counter!("sinkd_flushes_total", "reason" => reason.label()).increment(1);
}

pub(crate) fn paused() {
    counter!("sinkd_pauses_total").increment(1);
}

pub(crate) fn retried(cause: &'static str) {
    counter!("sinkd_retries_total", "cause" => cause).increment(1);
}

pub(crate) fn committed(succeeded: bool) {
    counter!("sinkd_commits_total", "result" => if succeeded { "ok" } else { "failed" })
        .increment(1);
}

pub(crate) fn rebalanced(change: &'static str) {
    counter!("sinkd_rebalances_total", "change" => change).increment(1);
}

pub(crate) fn rewound(topic: &Arc<str>) {
    counter!("sinkd_rewinds_total", "topic" => topic.clone()).increment(1);
}

pub(crate) fn channel_opened() {
    counter!("sinkd_channel_opens_total").increment(1);
}

pub(crate) fn channel_stalled() {
    counter!("sinkd_channel_stalls_total").increment(1);
}

pub(crate) fn channel_limited() {
    counter!("sinkd_channel_limited_total").increment(1);
}

/// Prometheus's text format.
pub(super) fn render(status: &Status, budget: &Budget) -> String {
    let gauges = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&gauges, || {
        describe_gauge!("sinkd_task_partitions", "Partitions that a task owns.");
        describe_gauge!("sinkd_partitions_held", "Partitions that are waiting for a person.");
        describe_gauge!(
            "sinkd_buffered_bytes",
            "Memory in rows that are buffered or unacknowledged."
        );
        describe_gauge!("sinkd_lag_records", "Offsets not yet durable, by where they are.");
        describe_gauge!(
            "sinkd_retention_margin_records",
            "Offsets between the log's start and the first not yet durable; negative once some are lost."
        );
        gauge!("sinkd_buffered_bytes").set(budget.used() as f64);
        let held = gauge!("sinkd_partitions_held");
        for (task, partitions) in status.tasks().iter().enumerate() {
            gauge!("sinkd_task_partitions", "task" => task.to_string())
                .set(partitions.len() as f64);
            for partition in partitions {
                held.increment(u8::from(partition.state == State::Held));
                partition_gauges(status, partition);
            }
        }
    });
    install().render() + &gauges.handle().render()
}

fn partition_gauges(status: &Status, partition: &PartitionStatus) {
    let log = status.log_of(&partition.name);
    let (topic, number) = (&partition.name.topic, partition.name.partition.to_string());
    // One that is held before its first commit has everything still to read.
    let at = partition.offsets.map(|at| (at.read, at.sent, at.durable));
    let Some((read, sent, durable)) =
        at.or(log.as_ref().map(|log| (log.start, log.start, log.start)))
    else {
        return;
    };
    let unread = log.as_ref().map_or(0, |log| (log.end - read).max(0));
    for (stage, records) in
        [("unread", unread), ("buffered", read - sent), ("unconfirmed", sent - durable)]
    {
        gauge!("sinkd_lag_records", "topic" => topic.clone(), "partition" => number.clone(), "stage" => stage).set(records as f64);
    }
    if let Some(log) = log {
        gauge!("sinkd_retention_margin_records", "topic" => topic.clone(), "partition" => number)
            .set((durable - log.start) as f64);
    }
}
