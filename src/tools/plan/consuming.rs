//! The CPU that Kafka's client takes for each record.

use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde::Serialize;
use sinkd_config::Config;
use sinkd_core::partition::TopicPartition;
use sinkd_kafka::{Admin, EmbeddedBroker, Reader};
use sinkd_util::{MIB, cpu};

use super::profile::median;

pub(super) const PATIENCE: Duration = Duration::from_secs(20);

/// A task's default prefetch size.
pub(super) const PREFETCH: usize = 8 * MIB;

const PASSES: usize = 3;

/// The embedded broker keeps 5 MiB of a partition, and takes records of up to 1 MB.
const EMBEDDED_PARTITIONS: usize = 8;
const EMBEDDED_PARTITION_BYTES: usize = 3 * MIB;
const EMBEDDED_RECORD_BYTES: usize = MIB / 2;
const EMBEDDED_PARTITION_RECORDS: usize = 6000;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum MeasuredOn {
    /// The real brokers, with their TLS, batches and compression.
    Brokers,
    /// A broker in this process, with neither TLS nor compression.
    EmbeddedBroker,
}

/// The Kafka client's CPU cost per record.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Consuming {
    pub measured_on: MeasuredOn,
    /// CPU time on the client's own threads.
    pub fetch_cpu_seconds: f64,
    /// CPU time on the task's thread.
    pub poll_cpu_seconds: f64,
}

impl Consuming {
    /// Measures by reading `ranges`, which must hold records. The process must be otherwise idle.
    pub fn of_ranges(
        reader: &mut Reader,
        ranges: &[(TopicPartition, Range<i64>)],
    ) -> anyhow::Result<Self> {
        let mut passes = Vec::new();
        for _ in 0..PASSES {
            let (mut records, process, thread) =
                (0u32, cpu::process_seconds(), cpu::thread_seconds());
            reader.read(ranges, |_, _| {
                records += 1;
                Ok(ControlFlow::Continue(()))
            })?;
            let polling = cpu::thread_seconds() - thread;
            let fetching = (cpu::process_seconds() - process - polling).max(0.0);
            passes.push([fetching, polling].map(|seconds| seconds / f64::from(records.max(1))));
        }
        let [fetch_cpu_seconds, poll_cpu_seconds] =
            [0, 1].map(|part| median(passes.iter().map(|pass| pass[part])));
        Ok(Self { measured_on: MeasuredOn::Brokers, fetch_cpu_seconds, poll_cpu_seconds })
    }

    /// Measures against a broker inside this process, whose small CPU cost is included. Without
    /// compression, only a record's size matters. `config` is left as it was.
    pub fn of_size(config: &mut Config, record_bytes: usize) -> anyhow::Result<Self> {
        let size = record_bytes.clamp(1, EMBEDDED_RECORD_BYTES);
        let broker = EmbeddedBroker::start("sample", EMBEDDED_PARTITIONS as i32)?;
        let (admin, mut reader) = clients_of(&broker, config)?;
        let ranges = fill(&broker, &admin, size)?;
        drop(admin);
        let mut measured = Self::of_ranges(&mut reader, &ranges)
            .context("cannot read from the embedded broker")?;
        measured.fetch_cpu_seconds *= (record_bytes as f64 / size as f64).max(1.0);
        Ok(Self { measured_on: MeasuredOn::EmbeddedBroker, ..measured })
    }
}

fn clients_of(broker: &EmbeddedBroker, config: &mut Config) -> anyhow::Result<(Admin, Reader)> {
    let brokers = std::mem::replace(&mut config.kafka.brokers, vec![broker.address.clone()]);
    let properties = std::mem::take(&mut config.kafka.client);
    let clients = Admin::new(config).and_then(|admin| {
        Reader::new(config, admin.context(), PREFETCH, PATIENCE).map(|reader| (admin, reader))
    });
    (config.kafka.brokers, config.kafka.client) = (brokers, properties);
    Ok(clients?)
}

fn fill(
    broker: &EmbeddedBroker,
    admin: &Admin,
    size: usize,
) -> anyhow::Result<Vec<(TopicPartition, Range<i64>)>> {
    let each = (EMBEDDED_PARTITION_BYTES / size).min(EMBEDDED_PARTITION_RECORDS) as i64;
    let names: Vec<_> = (0..EMBEDDED_PARTITIONS as i32)
        .map(|partition| TopicPartition { topic: "sample".into(), partition })
        .collect();
    let value = vec![b'x'; size];
    for name in &names {
        (0..each).try_for_each(|_| broker.produce(&name.topic, name.partition, &[], &value))?;
    }
    let deadline = Instant::now() + PATIENCE;
    while admin.logs(&names)?.values().filter(|log| log.end == each).count() < names.len() {
        ensure!(Instant::now() < deadline, "the embedded broker did not store the sample");
        broker.collect_confirmations();
    }
    Ok(names.into_iter().map(|name| (name, 0..each)).collect())
}
