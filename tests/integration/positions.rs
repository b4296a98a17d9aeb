//! Where reading starts, and what happens when Kafka no longer has that place.

mod collisions;
mod expiry;
mod log_changes;

use serde_json::json;

use crate::support::kafka::Kafka;
use crate::support::{Rig, wait_eq};

#[test]
fn latest_applies_to_the_first_start_only() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.set("kafka.start = 'latest'").topic(2);
    rig.kafka.produce(&topic, 0..2, 0..10);
    let sink = rig.start();
    wait_eq(2, || sink.count_in_state("running"));
    assert_eq!(rig.commits(&topic), [10, 10]);
    drop(sink);

    rig.kafka.produce(&topic, 0..2, 10..20);
    let _sink = rig.start();
    rig.expect_exactly(&topic, 10..20);
}

#[test]
#[ignore = "needs Apache Kafka"]
fn records_lost_to_retention_are_reported_and_never_jumped_over() {
    let mut rig = Rig::new(Kafka::real());
    let topic = rig.topic(1);
    rig.kafka.produce(&topic, 0..1, 0..1000);
    let sink = rig.start();
    rig.wait_for_commit(&topic, 1000);
    sink.stop();
    rig.kafka.produce(&topic, 0..1, 1000..7000);
    rig.kafka.delete_records(&topic, 6000);

    let sink = rig.start();
    assert!(sink.wait_for_hold(&topic).starts_with("offsets 1000 to 5999 were deleted"));
    wait_eq(Some(-5000), || sink.metric("sinkd_retention_margin_records", &[]));
    sink.stop();
    assert_eq!(rig.commits(&topic), [1000]);

    let sink = rig.set("kafka.on_expired = 'continue'").start();
    rig.wait_for_commit(&topic, 7000);
    assert_eq!(rig.landed(&topic), Vec::from_iter((0..1000).chain(6000..7000)));
    assert_eq!(sink.metric("sinkd_records_expired_total", &[]), Some(5000));
    sink.wait_for_log("offsets 1000 to 5999 were deleted");
}

#[test]
#[ignore = "needs Apache Kafka"]
fn retention_that_overtakes_a_paused_partition_is_noticed() {
    let mut rig = Rig::new(Kafka::real());
    let topic = rig.set("buffer.memory = '16MiB'\nkafka.on_expired = 'continue'").topic(1);
    rig.kafka.produce(&topic, 0..1, 0..100_000);
    rig.emulator.fault(json!({"do": "hold"}));
    let sink = rig.start();
    wait_eq(1, || sink.count_in_state("paused"));
    let read = sink.partition(&topic, 0)["offsets"]["read"].as_i64().unwrap();
    rig.kafka.delete_records(&topic, 90_000);
    rig.emulator.clear_faults();
    rig.wait_for_commit(&topic, 100_000);
    assert_eq!(rig.landed(&topic), Vec::from_iter((0..read).chain(90_000..100_000)));
    assert_eq!(sink.metric("sinkd_records_expired_total", &[]), Some(90_000 - read));
}

#[test]
#[ignore = "needs Apache Kafka"]
fn an_elastic_route_reads_a_recreated_topic_from_its_beginning() {
    let mut rig = Rig::new(Kafka::real());
    let topic = rig.topic(1);
    rig.kafka.produce(&topic, 0..1, 0..50);
    let sink = rig.start();
    rig.wait_for_commit(&topic, 50);
    // Frozen, it never sees the topic missing, and its old offset is valid in the new log.
    sink.signal(libc::SIGSTOP);
    rig.kafka.delete_topic(&topic);
    rig.kafka.create_topic(&topic, 1, &[]);
    rig.kafka.produce_with(&topic, 0..1, 0..80, |offset| format!(r#"{{"NEW":{offset}}}"#));
    sink.signal(libc::SIGCONT);
    let query = format!("SELECT DISTINCT NEW FROM {topic} WHERE NEW IS NOT NULL ORDER BY 1");
    wait_eq(Vec::from_iter((0..80).map(|offset| json!(offset))), || {
        rig.emulator.try_sql(&query).unwrap_or_default().concat()
    });
}

#[test]
#[ignore = "needs Apache Kafka"]
fn latest_does_not_apply_again_when_the_topics_change() {
    let mut rig = Rig::new(Kafka::real());
    let first = rig.set("kafka.start = 'latest'").topic(1);
    let sink = rig.start();
    rig.wait_for_commit(&first, 0);
    sink.stop();
    let second = rig.topic(1);
    rig.kafka.produce(&second, 0..1, 0..10);
    let _sink = rig.set(&format!("kafka.topics = '{second}'")).start();
    rig.expect_exactly(&second, 0..10);
}

#[test]
#[ignore = "needs Apache Kafka"]
fn more_partitions_than_fit_in_one_commit_are_all_committed() {
    let mut rig = Rig::new(Kafka::private(|_, _| vec!["message.max.bytes=200000".into()]));
    let topic = rig.topic(1100);
    rig.kafka.produce(&topic, 0..1100, 0..2);
    let sink = rig.start();
    rig.expect_exactly(&topic, 0..2);
    sink.stop();
}
