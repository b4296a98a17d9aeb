//! Turns what happens in a task into logs, metrics and status.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use sinkd_config::Config;
use sinkd_core::partition::{Report, TopicPartition};
use sinkd_core::task::{Notice, Seen};
use sinkd_telemetry::Telemetry;

use super::Runner;
use crate::observe::{PartitionStatus, Waits};

pub(super) const INTERVAL: Duration = Duration::from_millis(200);

pub(super) fn publish(
    name: &TopicPartition,
    report: Report,
    config: &Config,
    telemetry: &Telemetry,
) {
    let Telemetry { metrics, log, .. } = telemetry;
    let (topic, partition) = (&*name.topic, name.partition);
    match report {
        Report::Flushed(reason) => {
            metrics.flushes.with([reason.label()]).inc();
        }
        Report::Settled(tally) => {
            metrics.records.with([topic, "delivered"]).inc_by(tally.delivered);
            metrics.records.with([topic, "dead_lettered"]).inc_by(tally.dead_lettered);
            metrics.records.with([topic, "skipped"]).inc_by(tally.skipped);
            metrics.records_delivered.inc_by(tally.delivered);
            metrics.records_bad.inc_by(tally.bad);
        }
        Report::BadRecords { count, offsets, first } => {
            let route = config.routes.resolve(topic).ok();
            let fate = route
                .and_then(|route| config.dead_letters_of(&route))
                .map_or("skipping them".into(), |to| format!("sending them to {to}"));
            let last = offsets.end - 1;
            tracing::warn!(
                topic,
                partition,
                "{} among offsets {} to {last}; {fate}. The first is at {first}",
                sinkd_util::words::many(count, "bad record"),
                offsets.start
            );
        }
        Report::Expired(lost) => {
            metrics.records_expired.with([topic]).inc_by(lost.end.abs_diff(lost.start));
            let last = lost.end - 1;
            tracing::error!(
                topic,
                partition,
                "offsets {} to {last} were deleted from Kafka before they were delivered; going on at {}",
                lost.start,
                lost.end
            );
        }
        Report::Lost(lost) => {
            metrics.records_expired.with([topic]).inc_by(lost.end.abs_diff(lost.start));
            tracing::error!(
                topic,
                partition,
                "offsets {} to {} of the deleted topic may be lost: their delivery failed, and they cannot be read again",
                lost.start,
                lost.end - 1
            );
        }
        Report::Resending(offsets) => {
            if let Ok(route) = config.routes.resolve(topic) {
                metrics.count_duplicates(&route.target, (offsets.end - offsets.start) as usize);
            }
            tracing::warn!(
                topic,
                partition,
                "the table was replaced, so offsets {} to {}, which were delivered since it was last seen, are sent again",
                offsets.start,
                offsets.end - 1
            );
        }
        Report::Rewound { reason } => {
            metrics.rewinds.with([topic]).inc();
            if log.allows(&format!("rewind {topic}")) {
                tracing::warn!(
                    topic,
                    partition,
                    "starting again from the last confirmed offset: {reason}"
                );
            }
        }
        Report::Held { reason } => tracing::error!(topic, partition, "held: {reason}"),
        Report::Recovered { resumed_at } => {
            tracing::info!(topic, partition, "no longer held; resumed at offset {resumed_at}")
        }
    }
}

impl Runner<'_> {
    pub(super) fn publish_notice(&self, notice: Notice) {
        let (task, status) = (self.id, &self.shared.status);
        match notice {
            Notice::Gained { partitions, has } => {
                tracing::info!(task, "gained {partitions} partitions; has {has}")
            }
            Notice::GaveUp { partitions, has } => {
                tracing::info!(task, "gave up {partitions} partitions; has {has}")
            }
            Notice::Replay(name, offsets) => {
                tracing::warn!(
                    topic = &*name.topic,
                    partition = name.partition,
                    "offsets {} to {} were read but not committed, and will be replayed",
                    offsets.start,
                    offsets.end - 1
                );
                if self.shared.stopping.load(Relaxed) {
                    status.note_replay();
                }
            }
            Notice::Deleted(name) => {
                tracing::warn!("{name} was deleted; delivering the rows already read from it")
            }
            Notice::PausedForMemory => _ = status.telemetry.metrics.pauses.inc(),
        }
    }

    pub(super) fn publish_load(&mut self, now: Instant) {
        let mut load = std::mem::take(&mut self.load);
        load.elapsed = now - std::mem::replace(&mut self.last_beat, now);

        self.shared.status.beat(self.id, load);
    }

    pub(super) fn publish_status(&mut self) {
        let (now, fetcher, metrics) =
            (Instant::now(), self.fetcher, &self.shared.status.telemetry.metrics);
        let partitions = self.task.drivers().map(|(seen, feed)| {
            let Seen { name, partition, at_end, is_paused_by_user } = seen;
            if feed.bytes_read > 0 {
                metrics
                    .bytes
                    .with(["read", &name.topic])
                    .inc_by(std::mem::take(&mut feed.bytes_read));
            }
            let offsets = partition.positions();
            // At its end, a partition is short of the high watermark only if a transaction is open.
            let withheld = offsets.filter(|_| at_end && partition.is_fetching());
            let withheld = withheld.map(|at| at.read..fetcher.known_end(name));
            PartitionStatus {
                behind_transaction: feed.ages.behind_transaction(now, withheld),
                name: name.clone(),
                state: partition.state(),
                reason: partition.reason().map(str::to_owned),
                hold_cause: partition.hold_cause(),
                bad_record: partition.bad_record(),
                is_paused_by_user,
                offsets,
                bytes: partition.bytes_sealed(),
                waits: Waits {
                    gathered_since: partition.gathered_from().and_then(|at| feed.ages.read_at(at)),
                    processing: partition.processing_time(),
                    ..feed.ages.waits(offsets.map_or(0, |at| at.durable))
                },
                destination: feed.driver.as_ref().ok().map(|driver| driver.source.profile()),
                route: feed.driver.as_ref().ok().map(|driver| driver.source.route.clone()),
            }
        });
        self.shared.status.publish(self.id, self.membership, partitions.collect());
    }
}
