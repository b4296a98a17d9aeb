//! `buffer.memory`. The sizes at which it is hardest are in `scripts/bench memory`.

use serde_json::json;

use crate::support::emulator::Emulator;
use crate::support::kafka::{Kafka, produce_through, producer};
use crate::support::{Rig, wait_eq, wait_until};

fn padded(offset: i64) -> String {
    format!(r#"{{"N":{offset},"PAD":"{:300}"}}"#, "")
}

#[test]
#[ignore = "needs Apache Kafka"]
fn a_compressed_backlog_and_a_stalled_destination_stay_within_the_budget() {
    let mut rig = Rig::with(Kafka::real(), Emulator::start(&["--discard"]));
    let topic = rig.set("kafka.tasks = 4").topic(200);
    // A gigabyte of rows, which zstd packs more than twentyfold.
    let producer =
        producer(&rig.kafka.address, &[("compression.type", "zstd"), ("linger.ms", "100")]);
    produce_through(&producer, &topic, 0..200, 0..10_000, padded);
    rig.emulator.fault(json!({"do": "hold"}));
    let sink = rig.start();
    wait_eq(200, || sink.count_in_state("paused"));
    rig.emulator.clear_faults();
    rig.wait_for_commit(&topic, 10_000);
    assert!(sink.peak_resident_mib() < 1.25 * 256.0, "{} MiB", sink.peak_resident_mib());
    rig.kafka.delete_topic(&topic);
}

#[test]
fn buffers_that_never_reach_a_threshold_are_flushed_for_memory() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig
        .set("buffer.size = '16MiB'\nbuffer.flush_time = '1h'\nbuffer.memory = '32MiB'")
        .topic(600);
    rig.kafka.produce_with(&topic, 0..600, 0..100, padded);
    let sink = rig.start();
    wait_until("everything to be read", || {
        sink.tasks().concat().iter().filter(|at| at["offsets"]["read"] == 100).count() == 600
    });
    assert!(sink.metric("sinkd_flushes_total", &["memory"]) > Some(0));
    assert_eq!(
        sink.metric("sinkd_flushes_total", &["memory"]),
        sink.metric("sinkd_flushes_total", &[])
    );
    sink.stop();
    rig.expect_exactly(&topic, 0..100);
}

#[test]
fn a_stalled_table_does_not_starve_another() {
    let mut rig = Rig::new(Kafka::any());
    let (stalled, other) = (rig.set("buffer.memory = '16MiB'").topic(4), rig.topic(1));
    rig.emulator.fault(json!({"do": "hold", "table": stalled.to_uppercase()}));
    rig.kafka.produce_with(&stalled, 0..4, 0..10_000, padded);
    let sink = rig.start();
    wait_until("a pause", || sink.count_in_state("paused") > 0);
    rig.kafka.produce_with(&other, 0..1, 0..10_000, padded);
    rig.expect_exactly(&other, 0..10_000);
    assert_eq!(rig.commits(&stalled), [0; 4]);
    rig.emulator.clear_faults();
    rig.expect_exactly(&stalled, 0..10_000);
}

#[test]
#[ignore = "needs Apache Kafka"]
fn a_slow_destination_does_not_cause_records_to_be_fetched_twice() {
    let mut rig = Rig::new(Kafka::real());
    let topic = rig.set("buffer.memory = '48MiB'").topic(6);
    rig.kafka.produce_with(&topic, 0..6, 0..40_000, padded);
    rig.emulator.fault(json!({"do": "delay", "delay": "300ms"}));
    let sink = rig.start();
    rig.expect_exactly(&topic, 0..40_000);
    assert_eq!(sink.metric("sinkd_pauses_total", &[]), Some(0));
}
