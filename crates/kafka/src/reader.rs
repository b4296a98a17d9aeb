//! Reads given ranges of offsets from outside the group. It never joins and never commits.

use std::collections::{HashMap, VecDeque};
use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use sinkd_config::{Config, ConfigError};
use sinkd_core::partition::TopicPartition;
use sinkd_core::record::Record;

use super::admin::list_at;
use super::context::Context;
use super::intake::Intake;
use super::native::WithTokens;
use super::{Polled, Received, Unreadable, settings, unreadable};

/// About the memory that the records of one poll take.
const POLL_BYTES: usize = 256 * 1024;

pub struct Reader {
    // Declared first, so that it is dropped first.
    intake: Intake,
    consumer: WithTokens<BaseConsumer<Context>>,
    patience: Duration,
    batch_limit: usize,
}

impl Reader {
    /// `prefetch` is in bytes. A read fails once Kafka has sent nothing for `patience`.
    pub fn new(
        config: &Config,
        context: &Context,
        prefetch: usize,
        patience: Duration,
    ) -> Result<Self, ConfigError> {
        let consumer = settings::create::<BaseConsumer<Context>>(&settings::reader(
            config, context, prefetch,
        ))?;
        let intake = Intake::of(consumer.client())?;
        Ok(Self { intake, consumer, patience, batch_limit: unreadable::limit(config) })
    }

    /// Gives `each` the records that the sink would see, with the index of their range, and blocks
    /// until every range is done. `Break` ends that one range. No partition is listed twice.
    /// A batch that can't be read ends them all, with [`Unreadable`].
    pub fn read(
        &mut self,
        ranges: &[(TopicPartition, Range<i64>)],
        each: impl FnMut(usize, &Record) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        self.intake.queue.wake(Some(std::thread::current()));
        let (mut starts, mut names) = (TopicPartitionList::new(), Vec::new());
        for (name, range) in ranges.iter().filter(|(_, range)| !range.is_empty()) {
            let start = Offset::Offset(range.start);
            starts.add_partition(&name.topic, name.partition).set_offset(start)?;
            names.push(name);
        }
        self.intake.sought(self.consumer.client().native_client(), names.iter().copied());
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
        let mut polled = VecDeque::new();
        while !open.is_empty() {
            if polled.is_empty() {
                let backlog =
                    |&index: &usize| (&ranges[index].0, ranges[index].1.end - next[index]);
                self.intake
                    .resize(self.consumer.client().native_client(), open.values().map(backlog));
                self.intake.poll(POLL_BYTES, &mut polled);
            }
            let done = match polled.pop_front() {
                Some(Polled::Records(run)) => {
                    quiet_since = None;
                    let found = open.get(&(run[0].topic(), run[0].partition())).copied();
                    let Some(index) = found else { continue };
                    let (end, mut is_done) = (ranges[index].1.end, false);
                    for record in run.iter().map(Received::record) {
                        // The client may repeat records after a pause or a change of leader.
                        if !is_done && record.offset >= next[index] {
                            next[index] = record.offset + 1;
                            is_done = record.offset >= end
                                || each(index, &record)?.is_break()
                                || record.offset == end - 1;
                        }
                    }
                    is_done.then_some(index)
                }
                Some(Polled::End { partition, .. }) => {
                    quiet_since = None;
                    open.get(&(partition.topic.as_bytes(), partition.partition)).copied()
                }
                Some(Polled::Fault(fault)) => {
                    let name = fault.partition.as_ref();
                    let found = name.and_then(|name| {
                        open.get(&(name.topic.as_bytes(), name.partition)).copied()
                    });
                    // The client gives up on such a partition, or goes on past what it can't read.
                    match (found, Unreadable::under(&fault, self.batch_limit)) {
                        (None, _) => {
                            last_fault = format!(" ({})", fault.description);
                            None
                        }
                        (Some(index), Some(batch)) if batch.offset >= ranges[index].1.end => {
                            Some(index)
                        }
                        (Some(_), Some(batch)) => bail!(batch),
                        (Some(index), None) => {
                            bail!("cannot read {}: {}", ranges[index].0, fault.description)
                        }
                    }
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
