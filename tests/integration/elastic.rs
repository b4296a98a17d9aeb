//! Buffers, elastic channels and the commit rule.

mod faults;
mod oversize;

use serde_json::json;

use crate::support::kafka::Kafka;
use crate::support::{Rig, wait_eq, wait_until};

#[test]
fn nothing_is_committed_while_the_first_batch_is_unacknowledged() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.topic(1);
    rig.set("buffer.count = 100\nbuffer.flush_time = '1h'");
    rig.emulator.fault(json!({"do": "hold", "times": 1}));
    rig.kafka.produce(&topic, 0..1, 0..100);
    let sink = rig.start();
    wait_eq(1, || rig.stat("held"));
    rig.kafka.produce(&topic, 0..1, 100..2000);
    wait_eq(Vec::from_iter(100..2000), || rig.landed(&topic));
    wait_eq(Some(2000), || sink.metric("sinkd_lag_records", &["unconfirmed"]));
    assert_eq!(rig.commits(&topic), [0]);

    rig.emulator.release();
    rig.expect_exactly(&topic, 0..2000);
}

#[test]
fn a_crash_with_the_first_batch_open_loses_nothing() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.topic(1);
    rig.set("buffer.count = 100\nbuffer.flush_time = '1h'");
    rig.emulator.fault(json!({"do": "hold", "times": 1}));
    rig.kafka.produce(&topic, 0..1, 0..100);
    let sink = rig.start();
    wait_eq(1, || rig.stat("held"));
    rig.kafka.produce(&topic, 0..1, 100..200);
    wait_eq(Vec::from_iter(100..200), || rig.landed(&topic));
    drop(sink);
    assert_eq!(rig.commits(&topic), [0]);

    let _sink = rig.start();
    rig.wait_for_commit(&topic, 200);
    let faults = rig.faults(&topic, 0..200);
    assert_eq!((faults.missing, faults.duplicated), (0, 100));
}

#[test]
fn each_threshold_flushes_alone() {
    // Each row takes a little over 1,000 bytes, so five of them pass 5,000.
    for (reason, setting, flushed) in
        [("time", "flush_time = '200ms'", 7), ("size", "size = 5000", 5), ("count", "count = 3", 6)]
    {
        let mut rig = Rig::new(Kafka::any());
        let topic = rig.topic(1);
        rig.set("buffer.flush_time = '1h'\nbuffer.size = '1GiB'\nbuffer.count = 1000000")
            .set(&format!("buffer.{setting}"));
        rig.kafka.produce_with(&topic, 0..1, 0..7, |offset| {
            format!(r#"{{"N":{offset},"PAD":"{:900}"}}"#, "")
        });
        let sink = rig.start();
        rig.expect_exactly(&topic, 0..flushed);
        wait_eq(Some(7 - flushed), || sink.metric("sinkd_lag_records", &[]));
        assert_eq!(
            sink.metric("sinkd_flushes_total", &[reason]),
            sink.metric("sinkd_flushes_total", &[]),
            "{reason}"
        );
    }
}

#[test]
fn a_lost_reply_is_retried_and_its_duplicates_are_counted() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.topic(1);
    rig.set("buffer.count = 100\nbuffer.flush_time = '1h'");
    rig.emulator.fault(json!({"do": "lose_reply", "times": 1}));
    rig.kafka.produce(&topic, 0..1, 0..100);
    let sink = rig.start();
    rig.wait_for_commit(&topic, 100);
    assert_eq!(rig.landed(&topic), Vec::from_iter((0..100).flat_map(|offset| [offset; 2])));
    assert_eq!(sink.metric("sinkd_possible_duplicates_total", &[]), Some(100));
}

#[test]
fn only_snowflakes_own_reply_is_a_receipt() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.topic(1);
    let bodies = [
        json!({}),
        json!({"error": "blocked"}),
        json!({"code": "390303", "success": false}),
        json!({"message": "OK", "success": false}),
        json!({"message": "Denied"}),
        json!(["OK"]),
    ];
    let sink = rig.set("buffer.count = 10\nbuffer.flush_time = '1h'").start();
    for (body, start) in bodies.iter().zip((0..).step_by(10)) {
        rig.emulator.fault(json!({"do": "false_receipt", "body": body, "times": 1}));
        rig.kafka.produce(&topic, 0..1, start..start + 10);
        rig.expect_exactly(&topic, 0..start + 10);
    }
    assert_eq!(rig.stat("faults/false_receipt"), 6);
    sink.wait_for_log("not with a receipt");
}

#[test]
fn an_outage_shows_its_cause_and_makes_no_dead_letters() {
    for destination in ["elastic", "named"] {
        let mut rig = Rig::new(Kafka::any());
        let (topic, dead_letters) = (rig.topic(1), rig.with_dead_letters());
        rig.kafka.create_topic(&dead_letters, 1, &[]);
        rig.kafka.produce(&topic, 0..1, 0..50);
        rig.emulator.fault(json!({"do": "status", "status": 403}));
        let sink = rig.set(&format!("defaults.destination = '{destination}'")).start();
        for status in [403, 429, 503] {
            wait_until("the cause", || {
                sink.status()["troubles"].to_string().contains(&format!("answered {status}"))
            });
            assert_eq!((rig.commits(&topic), sink.get("/healthz").0), (vec![0], 200));
            if status != 503 {
                sink.signal(libc::SIGSTOP);
                rig.emulator.clear_faults();
                rig.emulator.fault(
                    json!({"do": "status", "status": if status == 403 { 429 } else { 503 }}),
                );
                sink.signal(libc::SIGCONT);
            }
        }
        rig.emulator.clear_faults();
        rig.expect_exactly(&topic, 0..50);
        assert_eq!(rig.kafka.end(&dead_letters, 0), 0);
        wait_eq(json!([]), || sink.status()["troubles"].take());
    }
}

#[test]
fn a_dropped_table_holds_only_itself_and_is_not_recreated() {
    for destination in ["elastic", "named"] {
        let mut rig = Rig::new(Kafka::any());
        let (dropped, other) = (rig.topic(1), rig.topic(1));
        rig.kafka.produce(&dropped, 0..1, 0..10);
        rig.set("kafka.discovery_interval = '1m'");
        let sink = rig.set(&format!("defaults.destination = '{destination}'")).start();
        rig.expect_exactly(&dropped, 0..10);

        rig.emulator.sql(&format!("DROP TABLE {dropped}"));
        rig.kafka.produce(&dropped, 0..1, 10..20);
        assert!(sink.wait_for_hold(&dropped).contains("is missing"));
        rig.kafka.produce(&other, 0..1, 0..10);
        rig.expect_exactly(&other, 0..10);
        sink.stop();

        let sink = rig.start();
        let reason = sink.wait_for_hold(&dropped);
        assert_eq!(rig.commits(&dropped), [10]);
        rig.emulator.sql(reason.split_once("start an empty one with: ").unwrap().1);
        // No look had shown that the old table was still there after an elastic channel's receipts.
        let first = if destination == "elastic" { 0 } else { 10 };
        rig.expect_exactly(&dropped, first..20);
        sink.wait_for_log(&format!("no longer held; resumed at offset {first}"));
    }
}

#[test]
fn rows_rejected_after_the_acknowledgement_are_counted_and_never_gate_the_commit() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.set("defaults.on_mismatch = 'send'").topic(1);
    rig.emulator.sql(&format!("CREATE TABLE {topic} (N NUMBER NOT NULL, RECORD_METADATA VARIANT)"));
    rig.kafka
        .produce_values(&topic, &[Some(r#"{"N":0}"#), Some(r#"{"N":null}"#), Some(r#"{"N":2}"#)]);
    let sink = rig.start();
    let reason = sink.wait_for_hold(&topic);
    assert!(reason.contains("errors.allow_unlogged_rejections"), "{reason}");
    assert_eq!(rig.stat("requests"), 0);

    rig.emulator.sql(reason.split_once("Run ").unwrap().1.split_once(',').unwrap().0);
    rig.wait_for_commit(&topic, 3);
    assert_eq!(rig.landed(&topic), [0, 2]);
    wait_eq(Some(1), || sink.metric("sinkd_rows_rejected_total", &[]));
    sink.wait_for_log("Snowflake rejected 1 rows");
}

#[test]
fn without_sql_a_missing_table_holds_until_someone_creates_it() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.topic(1);
    rig.emulator.fault(json!({"on": "sql", "do": "status", "status": 403}));
    rig.kafka.produce(&topic, 0..1, 0..5);
    let sink = rig.set("snowflake.create_tables = false").start();
    assert!(sink.wait_for_hold(&topic).contains("is missing"));
    rig.emulator.sql(&format!("CREATE TABLE {topic} (N NUMBER, RECORD_METADATA VARIANT)"));
    rig.expect_exactly(&topic, 0..5);
    sink.wait_for_log("cannot tell whether");
    assert_eq!(rig.stat("faults/403"), 0);
}

#[test]
fn small_batches_are_merged_and_a_413_splits_a_request() {
    for destination in ["elastic", "named"] {
        let mut rig = Rig::new(Kafka::any());
        let topic = rig.topic(1);
        rig.emulator.fault(json!({"do": "delay", "delay": "200ms", "times": 4}));
        rig.kafka.produce(&topic, 0..1, 0..1000);
        let _sink =
            rig.set(&format!("buffer.count = 1\ndefaults.destination = '{destination}'")).start();
        rig.expect_exactly(&topic, 0..1000);
        assert!(rig.stat("requests") < 100, "{}", rig.stat("requests"));

        let mut rig = Rig::new(Kafka::any());
        let topic = rig.topic(1);
        rig.emulator.fault(json!({"do": "status", "status": 413, "times": 2}));
        rig.kafka.produce(&topic, 0..1, 0..100);
        let _sink = rig.set(&format!("buffer.count = 100\nbuffer.flush_time = '1h'\ndefaults.destination = '{destination}'")).start();
        rig.expect_exactly(&topic, 0..100);
        assert!(rig.stat("requests") >= 3);
    }
}

/// `SINKD_TEST_RECORDS` sets the size.
#[test]
#[ignore = "needs Apache Kafka"]
fn five_million_records_land_through_every_kind_of_fault() {
    let records =
        std::env::var("SINKD_TEST_RECORDS").map_or(5_000_000, |text| text.parse().unwrap());
    let each = records / 20;
    let mut rig = Rig::new(Kafka::real());
    let topics: Vec<_> = (0..5).map(|_| rig.topic(4)).collect();
    let faults = ["401", "429", "500", "503", "lose_reply", "drop"];
    for fault in faults {
        let mut rule = fault
            .parse()
            .map_or(json!({"do": fault}), |status: u16| json!({"do": "status", "status": status}));
        rule["probability"] = 0.03.into();
        rig.emulator.fault(rule);
    }
    let sink = rig.set("kafka.tasks = 3").start();
    for topic in &topics {
        rig.kafka.produce(topic, 0..4, 0..each);
    }
    let mut duplicated = 0;
    for topic in &topics {
        rig.wait_for_commit(topic, each);
        assert_eq!(rig.kafka.end(topic, 3), each);
        let found = rig.faults(topic, 0..each);
        assert_eq!((found.missing, found.unexpected), (0, 0));
        duplicated += found.duplicated as i64;
    }
    println!(
        "{records} records, 0 missing, {duplicated} duplicated; faults: {}",
        rig.emulator.stats()["faults"]
    );
    assert!(faults.iter().all(|fault| rig.stat(&format!("faults/{fault}")) > 0));
    assert!(Some(duplicated) <= sink.metric("sinkd_possible_duplicates_total", &[]));
    assert_eq!(
        (rig.stat("refused"), sink.metric("sinkd_records_total", &["delivered"])),
        (0, Some(each * 20))
    );
    sink.stop();
}
