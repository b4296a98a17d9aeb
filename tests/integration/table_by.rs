//! One topic's records in several tables.

use serde_json::json;

use crate::offsets::{deliver, run};
use crate::support::kafka::Kafka;
use crate::support::{Rig, wait_eq};

const KINDS: [&str; 3] = ["click", "page-view", "click"];

fn splitting(kafka: Kafka, destination: &str) -> (Rig, String) {
    let mut rig = Rig::new(kafka);
    let topic = rig.topic(1);
    rig.set(&format!("defaults = {{ destination = '{destination}', table_by = 'value.kind', table = 'E_{{}}', max_tables = 2 }}"));
    (rig, topic)
}

fn produce(rig: &Rig, topic: &str, offsets: std::ops::Range<i64>) {
    let value = |n: i64| {
        json!({"kind": KINDS[n as usize % 3], "N": n, KINDS[n as usize % 3]: true}).to_string()
    };
    rig.kafka.produce_with(topic, 0..1, offsets, value);
}

#[track_caller]
fn expect_split(rig: &Rig, end: i64) {
    let (views, clicks): (Vec<_>, Vec<_>) = (0..end).partition(|n| n % 3 == 1);
    assert_eq!((rig.landed("E_CLICK"), rig.landed("E_PAGE_VIEW")), (clicks, views));
}

#[test]
fn each_value_gets_a_table_with_its_own_columns_and_verify_finds_them_all() {
    for destination in ["elastic", "named"] {
        let (rig, topic) = splitting(Kafka::any(), destination);
        produce(&rig, &topic, 0..30);
        let sink = rig.start();
        rig.wait_for_commit(&topic, 30);
        expect_split(&rig, 30);
        assert!(!sink.log().contains(" WARN "), "{}", sink.log());
        if destination == "named" {
            run(&rig, "offsets hand-back").expect(2, "has table_by");
        }
        assert!(rig.emulator.try_sql("SELECT CLICK FROM E_PAGE_VIEW").is_err());
        wait_eq(Some(2), || sink.status()["topics"][0]["tables"].as_array().map(Vec::len));
        run(&rig, "verify --content --settle 0s").expect(0, "None of the 30 records");
        run(&rig, "check").expect(0, "the table for each value.kind");

        rig.emulator.edit("E_PAGE_VIEW", "DELETE FROM $T WHERE N < 10");
        assert_eq!(
            run(&rig, "verify --json --settle 0s").partitions(1)[0]["missing"]["records"],
            3
        );
        run(&rig, "offsets replay --from 0 --only-missing --settle 0s").expect(0, "sent 3 rows");
        wait_eq(10, || rig.landed("E_PAGE_VIEW").len());
        expect_split(&rig, 30);
    }
}

#[test]
fn a_table_that_was_behind_at_a_crash_gets_its_rows_and_the_other_none_twice() {
    let (rig, topic) = splitting(Kafka::any(), "named");
    produce(&rig, &topic, 0..3);
    let sink = rig.start();
    rig.wait_for_commit(&topic, 3);
    rig.emulator
        .fault(json!({"do": "status", "status": 503, "on": "rows", "table": "E_PAGE_VIEW"}));
    produce(&rig, &topic, 3..30);
    wait_eq(20, || rig.landed("E_CLICK").len());
    assert_eq!(rig.commits(&topic), [3]);
    drop(sink);
    rig.emulator.clear_faults();
    deliver(&rig, &topic, 30);
    expect_split(&rig, 30);
    run(&rig, "offsets reset --to 0").expect(1, "override a rewind");
}

#[test]
fn a_record_that_names_no_table_or_one_too_many_is_bad() {
    let (mut rig, topic) = splitting(Kafka::any(), "named");
    let letters = rig.with_dead_letters();
    rig.kafka.create_topic(&letters, 1, &[]);
    produce(&rig, &topic, 0..3);
    let long = json!({"kind": "x".repeat(300)}).to_string();
    let values = [
        Some(r#"{"kind":"third"}"#),
        Some(r#"{"kind":""}"#),
        Some(r#"{"kind":[1]}"#),
        Some("{}"),
        Some(&long),
        None,
    ];
    rig.kafka.produce_values(&topic, &values);
    deliver(&rig, &topic, 9);
    expect_split(&rig, 3);
    let listed = run(&rig, "dead-letters list");
    listed.expect(0, "6 dead letters").expect(0, "max_tables").expect(0, "tombstones = \"skip\"");
    rig.set("defaults = { table_by = 'value.kind', table = 'E_{}' }");
    run(&rig, "dead-letters redrive").expect(0, "Sent 1 row");
    wait_eq(vec![3], || rig.landed("E_THIRD"));
}

#[test]
fn a_value_that_does_not_fit_holds_until_its_table_is_mended() {
    let (rig, topic) = splitting(Kafka::any(), "elastic");
    rig.emulator.sql("CREATE TABLE E_CLICK (RECORD_METADATA VARIANT, KIND VARCHAR, N NUMBER) ERROR_LOGGING = TRUE");
    produce(&rig, &topic, 0..6);
    let sink = rig.start();
    assert!(sink.wait_for_hold(&topic).contains("\"CLICK\""));
    rig.emulator.sql("ALTER TABLE E_CLICK ADD COLUMN CLICK BOOLEAN");
    rig.wait_for_commit(&topic, 6);
    expect_split(&rig, 6);
}

#[test]
fn rows_sent_to_a_table_that_was_replaced_are_sent_again() {
    let (rig, topic) = splitting(Kafka::any(), "elastic");
    produce(&rig, &topic, 0..3);
    let _sink = rig.start();
    rig.wait_for_commit(&topic, 3);
    rig.emulator.sql("CREATE OR REPLACE TABLE E_PAGE_VIEW (RECORD_METADATA VARIANT) ENABLE_SCHEMA_EVOLUTION = TRUE ERROR_LOGGING = TRUE");
    produce(&rig, &topic, 3..9);
    wait_eq(true, || [4, 7].iter().all(|offset| rig.landed("E_PAGE_VIEW").contains(offset)));
}
