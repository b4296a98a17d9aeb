//! One consumer in the group. It reads nothing until told where, one partition at a time.

use std::collections::VecDeque;
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, RebalanceProtocol};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use sinkd_config::{Config, ConfigError};
use sinkd_core::partition::{Checkpoint, Position, TopicPartition};

use super::admin::list_at;
use super::context::Context;
use super::intake::Intake;
use super::native::{BrokerWaker, WithTokens, cached_end, leader_epochs, live, set_leader_epochs};
use super::settings::{self, Settings};
use super::{ErrorCode, Polled};

/// A seek is local work for the client's main thread.
const SEEK_TIMEOUT: Duration = Duration::from_secs(5);

const FETCH_WAIT: &std::ffi::CStr = c"fetch.wait.max.ms";
const QUIET_FETCH_WAIT_MS: usize = 1000;

/// An error from the consumer.
pub struct Fault {
    pub code: ErrorCode,
    pub description: String,
    /// The consumer is of no more use.
    pub fatal: bool,
    pub partition: Option<TopicPartition>,
    /// The offset at which the error occurred, or a negative number.
    pub offset: i64,
}

const NEW_TOPIC_ID: &str = " changed id from ";

impl Fault {
    /// Makes a fault from the debug message "Topic orders changed id from A to B", which is polled
    /// before any record of B.
    pub(super) fn of_new_topic_id(description: String) -> Option<Self> {
        let code = ErrorCode::UnknownTopicId;
        description.contains(NEW_TOPIC_ID).then_some(Self {
            code,
            description,
            fatal: false,
            partition: None,
            offset: -1,
        })
    }

    /// The topic, its old id and its new, if that is what it reports. Ids are spelt as by Kafka's
    /// tools. A client that has only now heard of the topic gives zero as the old one.
    pub fn topic_ids(&self) -> Option<(&str, [String; 2])> {
        let (before, ids) = self.description.split_once(NEW_TOPIC_ID)?;
        let ids = <[&str; 2]>::from(ids.split_once(" to ")?);
        Some((before.rsplit(' ').next()?, ids.map(|id| id.replace('+', "-").replace('/', "_"))))
    }
}

/// Dropping it leaves the group, which can block for as long as the brokers are away.
pub struct Member {
    // Declared first, so that it is dropped first.
    intake: Intake,
    consumer: WithTokens<BaseConsumer<Context>>,
    waker: BrokerWaker,
    /// The setting `fetch.wait.max.ms`.
    fetch_wait_ms: usize,
    /// It has a `group.instance.id`, and so keeps its place in the group through a restart.
    is_static: bool,
}

impl Drop for Member {
    /// Under a cooperative assignor, librdkafka's close leaves the group only once it has revoked a partition.
    /// A member with none would stay, and stall the next rebalance until its session timed out.
    fn drop(&mut self) {
        let is_idle = || self.consumer.assignment().is_ok_and(|it| it.count() == 0);
        if !self.is_static && self.is_cooperative() && is_idle() {
            self.consumer.unsubscribe();
        }
    }
}

impl Member {
    pub fn new(config: &Config, context: &Context, task: usize) -> Result<Self, ConfigError> {
        Self::noticing_new_topics(settings::member(config, context, task))
    }

    /// Makes a consumer that only fetches the partitions it is given, and never subscribes.
    pub fn outside_group(
        config: &Config,
        context: &Context,
        task: usize,
    ) -> Result<Self, ConfigError> {
        Self::noticing_new_topics(settings::outside_group(config, context, task))
    }

    fn noticing_new_topics(mut settings: Settings) -> Result<Self, ConfigError> {
        // The client follows a re-created topic at the old offsets, and says so only in this log.
        let asked = settings.get("debug").map(str::to_owned);
        settings
            .set("debug", asked.as_ref().map_or("metadata".into(), |it| format!("{it},metadata")));
        settings.set_log_level(RDKafkaLogLevel::Debug);
        let mut member = Self::with(&settings)?;
        member.intake.queue.logs_debug = asked.is_some();
        Ok(member)
    }

    pub(super) fn with(settings: &Settings) -> Result<Self, ConfigError> {
        let consumer = settings::create::<BaseConsumer<Context>>(settings)?;
        let fetch_wait_ms = live::number(consumer.client().native_client(), FETCH_WAIT);
        let is_static = settings.get("group.instance.id").is_some();
        let (intake, waker) = (Intake::of(consumer.client())?, BrokerWaker::new(settings));
        Ok(Self { intake, consumer, waker, fetch_wait_ms, is_static })
    }

    /// Unparks the calling thread whenever there is something to poll.
    pub fn wake_this_thread(&mut self) {
        self.intake.queue.wake(Some(std::thread::current()));
    }

    /// Appends records that take about `bytes` in memory, and the events among them. Never waits.
    pub fn poll<'a>(&'a self, bytes: usize, polled: &mut VecDeque<Polled<'a>>) {
        self.intake.poll(bytes, polled);
    }

    pub fn subscribe(&self, topics: &[&str]) -> KafkaResult<()> {
        if topics.is_empty() {
            self.consumer.unsubscribe();
            return Ok(());
        }
        self.consumer.subscribe(topics)
    }

    /// Answers [`Polled::Assign`]. The partitions stay paused until [`Self::fetch`].
    ///
    /// They are paused first and given a plain offset that is never read from. Left to look up a
    /// stored or logical offset, the client could apply its answer after a later seek.
    pub fn assign(&self, partitions: &[TopicPartition]) -> KafkaResult<()> {
        // A pause is lost on a partition that the client has not yet heard of.
        for name in partitions {
            self.known_end(name);
        }
        self.pause(partitions)?;
        let list = list_at(partitions, Offset::Offset(0));
        if self.is_cooperative() {
            self.consumer.incremental_assign(&list)
        } else {
            self.consumer.assign(&list)
        }
    }

    /// Answers [`Polled::Revoke`].
    pub fn unassign(&self, partitions: &[TopicPartition]) -> KafkaResult<()> {
        if self.is_cooperative() {
            self.consumer.incremental_unassign(&list_at(partitions, Offset::Invalid))
        } else {
            self.consumer.unassign()
        }
    }

    /// Whether the coordinator lists this consumer in `group`.
    pub fn is_in(&self, group: &super::Group) -> bool {
        let id = super::native::member_id(self.consumer.client().native_client());
        group.members.iter().any(|member| member.id == id)
    }

    /// Whether the partitions being revoked may already belong to someone else.
    pub fn assignment_lost(&self) -> bool {
        self.consumer.assignment_lost()
    }

    fn is_cooperative(&self) -> bool {
        matches!(self.consumer.rebalance_protocol(), RebalanceProtocol::Cooperative)
    }

    /// Discards what was prefetched for them.
    pub fn pause(&self, partitions: &[TopicPartition]) -> KafkaResult<()> {
        self.consumer.pause(&list_at(partitions, Offset::Invalid))
    }

    /// Seeks and resumes. Says for each whether it worked: if so, no earlier fetch's records will
    /// be polled. A seek fails for a moment after an assignment. If the log has been truncated
    /// before a start, a fault comes in place of records.
    pub fn fetch(&self, starts: &[(TopicPartition, Position)]) -> KafkaResult<Vec<bool>> {
        let mut list = TopicPartitionList::with_capacity(starts.len());
        for (name, start) in starts {
            list.add_partition(&name.topic, name.partition)
                .set_offset(Offset::Offset(start.offset))?;
        }
        set_leader_epochs(&mut list, starts.iter().map(|(_, start)| start.leader_epoch));
        let client = self.consumer.client().native_client();
        self.intake.sought(client, starts.iter().map(|start| &start.0));
        let sought = self.consumer.seek_partitions(list, SEEK_TIMEOUT)?;
        let worked: Vec<bool> =
            sought.elements().iter().map(|element| element.error().is_ok()).collect();
        let resumable =
            starts.iter().zip(&worked).filter(|(_, worked)| **worked).map(|((name, _), _)| name);
        resumable.clone().for_each(|name| self.intake.queue.take_in_batches(client, name));
        self.consumer.resume(&list_at(resumable, Offset::Invalid))?;
        self.waker.wake(client);
        Ok(worked)
    }

    /// Leader epoch of the last record or transaction marker polled, if it is just before `end`.
    pub fn epoch_before(&self, name: &TopicPartition, end: i64) -> Option<i32> {
        let mut list = list_at([name], Offset::Invalid);
        super::native::fill_positions(self.consumer.client().native_client(), &mut list);
        let is_at_end = list.elements().first()?.offset() == Offset::Offset(end);
        leader_epochs(&list).pop()?.filter(|_| is_at_end)
    }

    /// Call it several times a second, with each partition being fetched and its unread records.
    /// The client's memory is divided by `divisor`.
    pub fn size_fetches<'a>(
        &self,
        divisor: usize,
        backlogs: impl Iterator<Item = (&'a TopicPartition, i64)>,
    ) {
        self.intake.divide(divisor);
        self.intake.resize(self.consumer.client().native_client(), backlogs);
    }

    /// While all is quiet, each fetch waits longer at the broker. A record still ends it at once.
    pub fn set_quiet(&self, is_quiet: bool) {
        let ms = self.fetch_wait_ms.max(if is_quiet { QUIET_FETCH_WAIT_MS } else { 0 });
        live::set(self.consumer.client().native_client(), FETCH_WAIT, ms);
    }

    /// The end of the log as of the last fetch.
    pub fn known_end(&self, name: &TopicPartition) -> i64 {
        cached_end(self.consumer.client().native_client(), &name.topic, name.partition)
    }

    /// The result arrives as [`Polled::Committed`].
    pub fn commit<'a>(
        &self,
        checkpoints: impl Iterator<Item = (&'a TopicPartition, &'a Checkpoint)>,
    ) -> Result<(), ErrorCode> {
        self.intake
            .queue
            .commit(self.consumer.client().native_client(), &super::admin::commit_list(checkpoints))
    }
}
