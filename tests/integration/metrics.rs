//! Lag stays true whatever a partition is doing, and the other metrics add up.

use rdkafka::producer::BaseRecord;
use serde_json::json;

use crate::support::kafka::{Kafka, noisy_record};
use crate::support::sink::Sink;
use crate::support::{Rig, wait_eq, wait_until};

const HOUR: i64 = 3600;

fn produce_aged(rig: &Rig, topic: &str, value: &str, age_seconds: i64) {
    let written = jiff::Timestamp::now().as_millisecond() - age_seconds * 1000;
    let record = BaseRecord::<[u8], _>::to(topic).partition(0).payload(value.as_bytes());
    rig.kafka.produce_record(record.timestamp(written));
}

fn lag(sink: &Sink, labels: &[&str]) -> (Option<i64>, Option<i64>) {
    let hours = sink.metric("sinkd_lag_seconds", labels).map(|seconds| seconds / HOUR);
    (sink.metric("sinkd_lag_records", labels), hours)
}

#[test]
fn the_age_of_the_lag_follows_the_oldest_record_that_is_not_durable() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.set("buffer.count = 2\nbuffer.flush_time = '1h'").topic(2);
    rig.emulator.fault(json!({"do": "hold"}));
    for hours in [5, 4, 3] {
        produce_aged(&rig, &topic, "{}", hours * HOUR);
    }
    let (sink, first) = (rig.start(), [r#"partition="0""#]);
    wait_eq((Some(3), Some(5)), || lag(&sink, &first));
    rig.emulator.clear_faults();
    wait_eq((Some(1), Some(3)), || lag(&sink, &first));
    // From a producer whose clock is ahead.
    produce_aged(&rig, &topic, "{}", -HOUR);
    wait_eq(Some(0), || sink.metric("sinkd_lag_seconds", &first));
    assert_eq!(lag(&sink, &[r#"partition="1""#]), (Some(0), Some(0)));
}

#[test]
fn a_held_partition_s_lag_keeps_rising_from_the_bad_record_s_age() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.topic(1);
    produce_aged(&rig, &topic, "{}", 9 * HOUR);
    produce_aged(&rig, &topic, "{broken", 2 * HOUR);
    let sink = rig.start();
    sink.wait_for_hold(&topic);
    rig.kafka.produce(&topic, 0..1, 2..50);
    wait_eq((Some(49), Some(2)), || lag(&sink, &[]));
}

#[test]
fn records_that_were_never_read_have_an_age_too() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.set("snowflake.create_tables = false").topic(1);
    produce_aged(&rig, &topic, "{}", 7 * HOUR);
    let sink = rig.start();
    sink.wait_for_hold(&topic);
    wait_eq((Some(1), Some(7)), || lag(&sink, &[]));
    assert_eq!(sink.metric("sinkd_bytes_total", &["read"]), Some(0));
}

#[test]
#[ignore = "needs Apache Kafka"]
fn a_paused_partition_s_lag_keeps_rising() {
    let mut rig = Rig::new(Kafka::real());
    let topic = rig.set("buffer.memory = '32MiB'").topic(1);
    rig.emulator.fault(json!({"do": "hold"}));
    rig.kafka.produce_with(&topic, 0..1, 0..400, |_| noisy_record());
    let sink = rig.start();
    wait_until("a pause", || sink.metric("sinkd_pauses_total", &[]) > Some(0));
    rig.kafka.produce(&topic, 0..1, 400..900);
    wait_eq(Some(900), || sink.metric("sinkd_lag_records", &[]));
    assert!(sink.metric("sinkd_lag_records", &["unread"]) > Some(500));
    assert!(sink.metric("sinkd_lag_seconds", &[]) >= Some(1));
}

#[test]
#[ignore = "needs Apache Kafka"]
fn a_partition_s_series_move_with_it() {
    let mut rig = Rig::new(Kafka::real());
    let topic = rig.topic(2);
    rig.kafka.produce(&topic, 0..2, 0..10);
    let partitions_in = |sink: &Sink| {
        let text = sink.get("/metrics").1;
        [0, 1].map(|number| text.contains(&format!(r#"partition="{number}""#)))
    };
    let first = rig.start();
    wait_eq([true, true], || partitions_in(&first));
    let second = rig.start();
    wait_until("one partition each", || {
        let (kept, moved) = (partitions_in(&first), partitions_in(&second));
        kept[0] != kept[1] && moved == [kept[1], kept[0]]
    });
}

#[test]
fn offsets_bytes_and_requests_agree_with_what_was_sent() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.named().topic(1);
    rig.kafka.produce(&topic, 0..1, 0..10);
    let sink = rig.start();
    rig.expect_exactly(&topic, 0..10);
    wait_eq([0, 10, 10, 10, 10, 10].map(Some), || {
        let stages = ["start", "end", "read", "sent", "durable", "committed"];
        stages.map(|stage| sink.metric("sinkd_offset", &[&format!("stage=\"{stage}\"")]))
    });
    // Each value is like {"N":1}.
    assert_eq!(sink.metric("sinkd_bytes_total", &["read"]), Some(70));
    assert_eq!(sink.metric("sinkd_task_bytes_total", &[]), Some(70));
    assert_eq!(sink.metric("sinkd_bytes_total", &["encoded"]), Some(rig.stat("raw_bytes")));
    assert_eq!(sink.metric("sinkd_bytes_total", &["sent"]), Some(rig.stat("wire_bytes")));

    let calls = |call| sink.metric("sinkd_request_duration_seconds_count", &[call]);
    assert_eq!(calls("append"), Some(rig.stat("requests")));
    for call in ["open", "status", "sql", "login"] {
        assert!(calls(call) > Some(0), "{call}");
    }
    assert_eq!(sink.metric("sinkd_retries_total", &["throttled"]), Some(0));
    assert!(sink.metric("process_resident_memory_bytes", &[]) > Some(1 << 20));
}
