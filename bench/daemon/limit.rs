//! The least that a sink on librdkafka has to do: take each record, and compress a row for it.
//! The rows were made beforehand, and nothing is sent or committed.

use std::ptr::null_mut;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Offset, bindings as sys};

use crate::figures::{cpu_seconds, resident_mib};
use crate::support::kafka::list;

const RECORDS_PER_CALL: usize = 512;
const BATCH_BYTES: usize = 1 << 20;

/// Runs in a process of its own, and reports as `peers::watch` expects.
pub fn run(job: &[&str]) {
    let [broker, topic, partitions, rows, rows_file] = job else { panic!("not a job: {job:?}") };
    let (partitions, rows): (i32, usize) = (partitions.parse().unwrap(), rows.parse().unwrap());
    let text = std::fs::read(rows_file).unwrap();
    let ends: Vec<usize> = memchr::memchr_iter(b'\n', &text).map(|at| at + 1).collect();
    let rows_per_batch = BATCH_BYTES.div_ceil(text.len() / ends.len());
    let cuts: Vec<_> = ends.into_iter().step_by(rows_per_batch).collect();
    let mut batches = cuts.windows(2).map(|cut| &text[cut[0]..cut[1]]).cycle();
    let mut compressor = zstd::bulk::Compressor::new(1).unwrap();
    // As sinkd has it.
    compressor.set_parameter(zstd::zstd_safe::CParameter::HashLog(12)).unwrap();
    let mut compressed = Vec::with_capacity(2 * BATCH_BYTES);

    let before = cpu_seconds(std::process::id());
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", *broker)
        .set("group.id", "limit")
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("check.crcs", "true")
        // A small queue stays in the processor's cache.
        .set("fetch.max.bytes", "2097152")
        .set("queued.max.messages.kbytes", "8192")
        .set("queued.min.messages", "16384")
        .set("fetch.queue.backoff.ms", "5")
        .set("fetch.wait.max.ms", "100")
        .create()
        .unwrap();
    consumer.assign(&list(topic, 0..partitions, Offset::Offset(0))).unwrap();
    // SAFETY: the client is live until the process ends.
    let queue = unsafe { sys::rd_kafka_queue_get_consumer(consumer.client().native_ptr()) };
    let (mut next, mut taken, mut owed) = (vec![0; partitions as usize], 0, 0);
    let mut messages = [null_mut(); RECORDS_PER_CALL];
    while taken < rows {
        let wanted = RECORDS_PER_CALL.min(rows_per_batch).min(rows - taken);
        // SAFETY: the array has room for `wanted`.
        let count =
            unsafe { sys::rd_kafka_consume_batch_queue(queue, 100, messages.as_mut_ptr(), wanted) };
        let count = usize::try_from(count).unwrap();
        for &message in &messages[..count] {
            // SAFETY: each message is ours, and is destroyed once.
            unsafe {
                let next = &mut next[(*message).partition as usize];
                assert_eq!(((*message).err as i32, (*message).offset), (0, *next));
                *next += 1;
                sys::rd_kafka_message_destroy(message);
            }
        }
        if taken == 0 && count > 0 {
            println!("first row");
        }
        (taken, owed) = (taken + count, owed + count);
        if owed >= rows_per_batch {
            owed -= rows_per_batch;
            compressor.compress_to_buffer(batches.next().unwrap(), &mut compressed).unwrap();
        }
    }
    let own = std::process::id();
    println!("done {} {}", cpu_seconds(own) - before, resident_mib(own, "VmHWM"));
    std::process::exit(0);
}
