//! Tests against a model of the client's queue, and of brokers that fill a fetch from its first
//! partitions.

use std::collections::VecDeque;

use sinkd_util::MIB;

use super::*;

const LIMITS: Limits = Limits { prefetch: 8 * MIB, fetch: 2 * MIB, partition_fetch: 256 * 1024 };
const ROOM: usize = 40 * MIB;

#[derive(Clone, Copy)]
struct Batch {
    on_wire: usize,
    records: usize,
    record_bytes: usize,
}

const PLAIN: Batch = Batch { on_wire: 64_000, records: 200, record_bytes: 313 };
const ZEROS: Batch = Batch { on_wire: 1000, records: 50, record_bytes: 20_000 };

struct Log {
    name: TopicPartition,
    broker: i32,
    batch: Batch,
    unfetched_batches: usize,
    unread: usize,
}

struct Model {
    size: FetchSize,
    logs: Vec<Log>,
    queue: VecDeque<usize>,
    queued_bytes: usize,
    peak: usize,
    fetches: usize,
    /// Whether the reader empties the queue between one partition's part of a fetch and the next.
    keeps_pace: bool,
}

impl Model {
    fn new() -> Self {
        let (logs, queue, queued_bytes, peak, fetches, keeps_pace) = Default::default();
        Self { size: FetchSize::new(LIMITS), logs, queue, queued_bytes, peak, fetches, keeps_pace }
    }

    fn add(&mut self, topic: &str, partitions: i32, brokers: i32, batch: Batch, batches: usize) {
        for partition in 0..partitions {
            let name = TopicPartition { topic: topic.into(), partition };
            self.size.sought(&name);
            if batches == 0 {
                self.size.reached_end(&name);
            }
            let (broker, unread) = (partition % brokers, batches * batch.records);
            self.logs.push(Log { name, broker, batch, unfetched_batches: batches, unread });
        }
    }

    fn produce(&mut self, topic: &str, batches: usize) {
        for log in self.logs.iter_mut().filter(|log| &*log.name.topic == topic) {
            log.unfetched_batches += batches;
            log.unread += batches * log.batch.records;
        }
    }

    /// One fetch from every broker. `peak` counts as if none of it were read meanwhile.
    fn fetch(&mut self) {
        let (mut left, mut held) = (HashMap::new(), self.queued_bytes);
        for index in 0..self.logs.len() {
            let log = &mut self.logs[index];
            if log.unfetched_batches == 0 {
                continue;
            }
            let is_first = !left.contains_key(&log.broker);
            let left = left.entry(log.broker).or_insert(self.size.bytes());
            let asked = LIMITS.partition_fetch.min(*left);
            *left -= asked.min(log.unfetched_batches * log.batch.on_wire);
            let batches = (asked / log.batch.on_wire).max(is_first.into());
            let batches = batches.min(log.unfetched_batches);
            log.unfetched_batches -= batches;
            let records = batches * log.batch.records;
            let bytes = records * (log.batch.record_bytes + BYTES_PER_QUEUED_RECORD);
            self.queue.extend(std::iter::repeat_n(index, records));
            self.queued_bytes += bytes;
            held += bytes;
            if self.keeps_pace {
                self.read_down_to(0);
            }
        }
        self.peak = self.peak.max(held);
        self.fetches += 1;
    }

    fn read_down_to(&mut self, bytes: usize) {
        while self.queued_bytes > bytes {
            let index = self.queue.pop_front().unwrap();
            let log = &mut self.logs[index];
            log.unread -= 1;
            self.queued_bytes -= log.batch.record_bytes + BYTES_PER_QUEUED_RECORD;
            self.size.polled(1, || self.queue.len());
            let source = || (log.name.topic.as_bytes(), log.broker);
            self.size.records((index, log.name.partition), 1, log.batch.record_bytes, source);
        }
        if self.queue.is_empty() {
            self.size.ran_dry();
        }
    }

    fn resize(&mut self) {
        self.size.resize(self.logs.iter().map(|log| (&log.name, log.unread as i64)));
    }

    /// Returns the largest size that was asked for.
    fn drain(&mut self) -> usize {
        let mut largest = 0;
        while self.logs.iter().any(|log| log.unfetched_batches > 0) {
            self.resize();
            largest = largest.max(self.size.bytes());
            self.fetch();
            self.read_down_to(LIMITS.prefetch);
        }
        self.read_down_to(0);
        largest
    }

    /// A fetch holds whole batches, so the measure of a small one can be out by one in two.
    #[track_caller]
    fn expect_bounded(&self) {
        assert!(self.peak <= 2 * ROOM, "{} MiB", self.peak / MIB);
    }
}

#[test]
fn a_dense_topic_stays_in_its_room_on_any_number_of_brokers_and_at_any_pace() {
    for (brokers, keeps_pace) in [(1, false), (1, true), (6, false), (6, true)] {
        let mut model = Model { keeps_pace, ..Model::new() };
        model.add("zeros", 12, brokers, ZEROS, 300);
        model.drain();
        model.expect_bounded();
        assert!(model.fetches < 3600 / 10, "{} fetches", model.fetches);
    }
}

#[test]
fn shallow_partitions_of_a_dense_topic_are_counted_together() {
    let mut model = Model::new();
    model.add("zeros", 1000, 1, ZEROS, 2);
    model.drain();
    model.expect_bounded();
}

#[test]
fn a_plain_topic_soon_gets_whole_fetches_beside_idle_topics() {
    let mut model = Model { keeps_pace: true, ..Model::new() };
    model.add("zeros", 12, 1, ZEROS, 50);
    model.add("empty", 1, 1, PLAIN, 0);
    model.drain();
    model.add("plain", 12, 1, PLAIN, 200);
    model.fetches = 0;
    assert_eq!(model.drain(), LIMITS.fetch);
    assert!(model.fetches < 2400 / 32 + 50, "{} fetches", model.fetches);
}

#[test]
fn a_dense_topic_is_not_judged_by_the_plain_one_that_is_read_before_it() {
    let mut model = Model::new();
    model.add("plain", 12, 1, PLAIN, 100);
    model.add("zeros", 12, 1, ZEROS, 300);
    model.drain();
    model.expect_bounded();
}

#[test]
fn a_trickle_earns_a_topic_no_large_fetches() {
    let mut model = Model::new();
    model.add("zeros", 2, 1, ZEROS, 0);
    for _ in 0..100 {
        model.produce("zeros", 1);
        model.drain();
    }
    model.produce("zeros", 1000);
    model.drain();
    model.expect_bounded();
}

#[test]
fn a_topic_that_turns_dense_has_its_fetches_cut() {
    let mut model = Model::new();
    model.add("topic", 12, 1, PLAIN, 100);
    model.drain();
    model.logs.iter_mut().for_each(|log| log.batch = ZEROS);
    model.produce("topic", 1500);
    model.drain();
    model.produce("topic", 300);
    model.peak = 0;
    model.drain();
    model.expect_bounded();
}

#[test]
fn the_ends_of_some_partitions_earn_no_large_fetches_for_those_that_wait() {
    let mut model = Model::new();
    model.add("zeros", 12, 1, ZEROS, 300);
    model.drain();
    for _ in 0..3 {
        model.logs[0].unread += 100_000;
        for _ in 0..8 {
            model.logs[1].unfetched_batches += 1;
            model.logs[1].unread += ZEROS.records;
            model.fetch();
            model.read_down_to(0);
        }
        model.resize();
        model.logs[0].unread = 0;
    }
    model.produce("zeros", 300);
    model.drain();
    model.expect_bounded();
}
