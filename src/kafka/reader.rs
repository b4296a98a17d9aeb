//! Reads given ranges of offsets from outside the group. It never joins and never commits.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::admin::list_at;
use super::context::Context;
use super::native::{Queue, Supplied};
use super::{ErrorCode, Fault, Polled, TopicPartition, settings};
use crate::config::{Config, ConfigError};
use crate::record::Record;

/// A read ended at a batch that can't be decompressed or parsed.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("cannot read a batch of {name}: {description}")]
pub(crate) struct Unreadable {
    name: TopicPartition,
    /// Has the batch's first offset in it, so it tells one batch from another.
    description: String,
}

pub(crate) struct Reader {
    // Declared first, so that it is dropped first.
    queue: Queue,
    consumer: Supplied<BaseConsumer<Context>>,
    patience: Duration,
}

impl Reader {
    /// `prefetch` is in bytes. A read fails once Kafka has sent nothing for `patience`.
    pub fn new(config: &Config, prefetch: usize, patience: Duration) -> Result<Self, ConfigError> {
        let consumer =
            settings::create::<BaseConsumer<Context>>(&settings::reader(config, prefetch))?;
        let queue = Queue::of(consumer.client().native_client());
        let queue = queue.ok_or(ConfigError("kafka.group is empty".into()))?;
        Ok(Self { queue, consumer, patience })
    }

    /// Gives `each` the records that the sink would see, with the index of their range, and blocks
    /// until every range is done. `Break` ends that one range. No partition is listed twice.
    pub fn read(
        &mut self,
        ranges: &[(TopicPartition, Range<i64>)],
        each: impl FnMut(usize, &Record) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        self.consumer.wake_this_thread();
        let (mut starts, mut names) = (TopicPartitionList::new(), Vec::new());
        for (name, range) in ranges.iter().filter(|(_, range)| !range.is_empty()) {
            let start = Offset::Offset(range.start);
            starts.add_partition(&name.topic, name.partition).set_offset(start)?;
            names.push(name);
        }
        self.consumer.assign(&starts)?;
        // An earlier read leaves its partitions paused.
        self.consumer.resume(&list_at(names, Offset::Invalid))?;
        let result = self.poll_until_done(ranges, each);
        self.consumer.unassign()?;
        result
    }

    fn poll_until_done(
        &self,
        ranges: &[(TopicPartition, Range<i64>)],
        mut each: impl FnMut(usize, &Record) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        let wanted = ranges.iter().enumerate().filter(|(_, (_, range))| !range.is_empty());
        let mut open: HashMap<(&[u8], i32), usize> = wanted
            .map(|(index, (name, _))| ((name.topic.as_bytes(), name.partition), index))
            .collect();
        let mut next: Vec<_> = ranges.iter().map(|(_, range)| range.start).collect();
        let (mut quiet_since, mut last_fault) = (None, String::new());
        while !open.is_empty() {
            let done = match self.queue.poll() {
                Some(Polled::Record(received)) => {
                    quiet_since = None;
                    let found = open.get(&(received.topic(), received.partition())).copied();
                    let Some(index) = found else { continue };
                    let (record, end) = (received.record(), ranges[index].1.end);
                    // The client may repeat records after a pause or a change of leader.
                    if record.offset < next[index] {
                        continue;
                    }
                    next[index] = record.offset + 1;
                    let is_done = record.offset >= end
                        || each(index, &record)?.is_break()
                        || record.offset == end - 1;
                    is_done.then_some(index)
                }
                Some(Polled::End { partition, .. }) => {
                    quiet_since = None;
                    open.get(&(partition.topic.as_bytes(), partition.partition)).copied()
                }
                Some(Polled::Fault(Fault { code, description, partition, .. })) => {
                    let is_open = |name: &TopicPartition| {
                        open.contains_key(&(name.topic.as_bytes(), name.partition))
                    };
                    // The client gives up on such a partition, or goes on past what it can't read.
                    match (partition.filter(is_open), code) {
                        (None, _) => last_fault = format!(" ({description})"),
                        (
                            Some(name),
                            ErrorCode::BadCompression
                            | ErrorCode::BadMessage
                            | ErrorCode::NotImplemented,
                        ) => bail!(Unreadable { name, description }),
                        (Some(name), _) => bail!("cannot read {name}: {description}"),
                    }
                    None
                }
                Some(Polled::Assign(_) | Polled::Revoke(_) | Polled::Committed(_)) => None,
                None => {
                    let waited = quiet_since.get_or_insert_with(Instant::now).elapsed();
                    let left = self.patience.checked_sub(waited).with_context(|| {
                        format!("Kafka sent nothing for {:?}{last_fault}", self.patience)
                    })?;
                    std::thread::park_timeout(left.min(Duration::from_millis(100)));
                    None
                }
            };
            if let Some((name, _)) = done.map(|index| &ranges[index]) {
                open.remove(&(name.topic.as_bytes(), name.partition));
                self.consumer.pause(&list_at([name], Offset::Invalid))?;
            }
        }
        Ok(())
    }
}
