//! Current tables, from Kafka to the view.

mod cases;
mod engine;
mod histories;

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};
use sinkd_config::change_columns;

use crate::offsets::run;
use crate::support::kafka::Kafka;
use crate::support::sink::Sink;
use crate::support::{Rig, wait_eq, wait_for, wait_until};
use engine::{Event, UNCHANGED, event};

fn mirroring(kafka: Kafka, partitions: i32) -> (Rig, String) {
    let mut rig = Rig::new(kafka);
    let topic = rig.topic(partitions);
    rig.set("defaults.current_table = 'T'\ndefaults.merge_interval = '200ms'");
    (rig, topic)
}

fn produce(rig: &Rig, topic: &str, partition: i32, events: &[Event]) {
    for event in events {
        let [key, value, old_key] = event.texts();
        let mut record = BaseRecord::<str, [u8]>::to(topic).partition(partition);
        (record.key, record.payload) = (key.as_deref(), value.as_deref().map(str::as_bytes));
        record.headers = old_key.map(|it| {
            OwnedHeaders::new().insert(Header { key: "__debezium.oldkey", value: Some(&it) })
        });
        rig.kafka.produce_record(record);
    }
}

fn row(op: &str, id: i64, lsn: i64, note: &str) -> Event {
    event(op, json!({"id": id, "note": note}), lsn)
}

#[track_caller]
fn expect_rows(rig: &Rig, expected: Value) {
    wait_eq(Ok(expected), || rig.emulator.try_sql("SELECT * FROM T ORDER BY 1").map(Value::from));
}

fn merges(sink: &Sink) -> Value {
    sink.status()["topics"][0]["current"].clone()
}

/// Waits until a whole round has begun and ended without an error.
fn wait_for_round(sink: &Sink) {
    // Until the first round, the lag counts from when this copy took the table over.
    wait_until("the merging to start", || merges(sink).is_object());
    let began = std::time::Instant::now();
    wait_until("a round of merging", || {
        let passed = began.elapsed().as_secs_f64();
        merges(sink)["lag_seconds"].as_f64().is_some_and(|lag| lag + 0.2 < passed)
    });
}

fn fail(rig: &Rig, statement: &str) {
    rig.emulator.fault(json!({"do": "status", "status": 422, "on": "sql", "statement": statement}));
}

#[test]
fn the_current_table_follows_the_source_through_restarts_on_both_channels() {
    for destination in ["elastic", "named"] {
        let (mut rig, topic) = mirroring(Kafka::any(), 2);
        rig.set(&format!("defaults.destination = '{destination}'"));
        produce(
            &rig,
            &topic,
            0,
            &[row("r", 0, 1, "gone"), row("c", 2, 4, "long"), row("u", 2, 5, UNCHANGED)],
        );
        produce(
            &rig,
            &topic,
            1,
            &[row("r", 1, 1, "gone"), event("t", Value::Null, 3), row("c", 3, 6, "short")],
        );
        let sink = rig.start();
        expect_rows(&rig, json!([[2, "long"], [3, "short"]]));
        drop(sink);

        let deleted = event("d", json!({"id": 2}), 7);
        produce(&rig, &topic, 0, &[deleted.clone(), deleted.tombstone()]);
        let widened = event("u", json!({"id": 3, "note": UNCHANGED, "paid": 1.5}), 8);
        produce(&rig, &topic, 1, &[row("c", 5, 7, UNCHANGED).moved_from(2), widened]);
        let sink = rig.start();
        expect_rows(&rig, json!([[3, "short", 1.5], [5, "long", null]]));
        wait_for_round(&sink);
        assert_eq!(merges(&sink)["values_missing"], 0);
        run(&rig, "verify --content --settle 0s").expect(0, "of 5 keys, as the topic has them: 5;");
        sink.stop();

        let _sink = rig.set("defaults.deletes = 'mark'").start();
        let marked =
            || rig.emulator.try_sql("SELECT ID, NOTE FROM T WHERE _SINKD_DELETED ORDER BY 1");
        wait_eq(Ok(json!([[0, "gone"], [1, "gone"], [2, "long"]])), || marked().map(Value::from));
    }
}

#[test]
fn a_keyed_topic_is_merged_by_its_key_and_a_tombstone_deletes() {
    let (mut rig, topic) = mirroring(Kafka::any(), 1);
    rig.set("defaults.changes = 'upsert'");
    for (key, value) in [
        ("a", Some(r#"{"n":1}"#)),
        ("b", Some(r#"{"n":2}"#)),
        ("A", Some(r#"{"n":3}"#)),
        ("b", None),
        ("a", Some(r#"{"n":4}"#)),
    ] {
        let mut record = BaseRecord::to(&topic).key(key);
        record.payload = value.map(str::as_bytes);
        rig.kafka.produce_record(record);
    }
    let _sink = rig.start();
    expect_rows(&rig, json!([[3, "A"], [4, "a"]]));
}

#[test]
fn a_schemas_defaults_and_required_fields_and_infinite_times_do_not_alter_or_stop_a_row() {
    let (mut rig, topic) = mirroring(Kafka::any(), 1);
    rig.set("defaults.format = 'connect-json'");
    let field = |name: &str, kind: &str| json!({"field": name, "type": kind, "optional": false});
    let columns = json!([
        field("id", "int64"),
        field("text", "string"),
        {"field": "state", "type": "string", "optional": true, "default": "new"},
        {"field": "due", "type": "int64", "name": "io.debezium.time.MicroTimestamp", "optional": true},
    ]);
    let image =
        |name: &str| json!({"field": name, "type": "struct", "optional": true, "fields": columns});
    let source = json!({"field": "source", "type": "struct", "fields": [field("connector", "string"), field("lsn", "int64")]});
    let with_schemas = |event: Event| Event {
        key: json!({"schema": {"type": "struct", "fields": [field("id", "int64")]}, "payload": event.key}),
        value: json!({"schema": {"type": "struct", "fields": [image("before"), image("after"), source, field("op", "string")]}, "payload": event.value}),
        old_key: None,
    };
    let events = [
        event(
            "c",
            json!({"id": 1, "text": "a", "state": null, "due": 9_223_372_036_825_200_000_i64}),
            1,
        ),
        event("c", json!({"id": 2, "text": "b", "state": "x", "due": 0}), 2),
        event("d", json!({"id": 2, "text": null, "state": null, "due": null}), 3),
    ];
    produce(&rig, &topic, 0, &events.map(with_schemas));
    let _sink = rig.start();
    let rows =
        || rig.emulator.try_sql("SELECT ID, STATE, SUBSTR(DUE, 1, 10) FROM T").map(Value::from);
    wait_eq(Ok(json!([[1, null, "9999-12-31"]])), rows);
    assert!(
        Value::from(rig.emulator.sql("DESCRIBE TABLE T_SINKD_STATE"))
            .to_string()
            .contains("TIMESTAMP_NTZ")
    );
}

#[test]
fn commits_go_on_while_merges_fail_and_the_failure_is_shown() {
    let (rig, topic) = mirroring(Kafka::any(), 1);
    fail(&rig, "MERGE");
    produce(&rig, &topic, 0, &[row("c", 1, 1, "a")]);
    let sink = rig.start();
    wait_for("the error", || merges(&sink)["error"].as_str().map(drop));
    produce(&rig, &topic, 0, &[row("u", 1, 2, "b")]);
    rig.wait_for_commit(&topic, 2);
    wait_until("the diagnosis", || {
        sink.status()["diagnosis"].to_string().contains("not being merged in time")
    });
    assert_eq!(sink.metric("sinkd_merge_failing", &[]), Some(1));
    assert!(sink.get("/metrics").1.contains("sinkd_merge_lag_seconds{"));
    wait_eq(json!([[2]]), || rig.emulator.sql("SELECT COUNT(*) FROM T_CHANGES").into());
    run(&rig, "verify --settle 0s").expect(1, "a merge is running or failing");
    run(&rig, "verify --settle 0s --json").expect(1, r#""ok":false"#);

    rig.emulator.clear_faults();
    run(&rig, "verify").expect(0, "of 1 key, as the topic has them: 1;");
    expect_rows(&rig, json!([[1, "b"]]));
    wait_eq(Some(0), || sink.metric("sinkd_merge_failing", &[]));
}

#[test]
fn status_says_that_a_table_with_no_row_yet_does_not_exist() {
    let (rig, topic) = mirroring(Kafka::any(), 1);
    let sink = rig.start();
    wait_eq(json!(true), || merges(&sink)["awaits_rows"].take());
    run(&rig, "verify").expect(0, "no row has landed yet");
    produce(&rig, &topic, 0, &[row("c", 1, 1, "a")]);
    expect_rows(&rig, json!([[1, "a"]]));
    wait_eq(json!(false), || merges(&sink)["awaits_rows"].take());
}

#[test]
fn an_idle_table_is_not_merged_even_after_a_restart() {
    let (rig, topic) = mirroring(Kafka::any(), 1);
    produce(&rig, &topic, 0, &[row("c", 1, 1, "a"), row("u", 1, 2, UNCHANGED)]);
    let sink = rig.start();
    rig.wait_for_commit(&topic, 2);
    wait_for_round(&sink);
    sink.stop();
    ["MERGE", "SELECT COUNT", "CREATE OR REPLACE"].iter().for_each(|it| fail(&rig, it));
    let sink = rig.start();
    wait_for_round(&sink);
    wait_for_round(&sink);
    assert_eq!(rig.emulator.stats()["faults"], json!({}));
    expect_rows(&rig, json!([[1, "a"]]));
}

#[test]
fn a_lost_reply_a_dropped_object_and_pruned_changes_lose_no_row() {
    let (rig, topic) = mirroring(Kafka::any(), 1);
    rig.emulator.fault(json!({"do": "lose_reply", "on": "sql", "statement": "MERGE", "times": 2}));
    produce(&rig, &topic, 0, &[row("c", 1, 1, "a"), row("c", 2, 2, "b")]);
    let sink = rig.start();
    expect_rows(&rig, json!([[1, "a"], [2, "b"]]));
    sink.stop();

    rig.emulator.sql("DROP TABLE T_SINKD_STATE");
    let sink = rig.start();
    expect_rows(&rig, json!([[1, "a"], [2, "b"]]));
    sink.stop();

    for statement in [
        "DELETE FROM T_CHANGES WHERE _SINKD_OFFSET < 2",
        "DROP STREAM T_SINKD_STREAM",
        "DROP VIEW T",
    ] {
        rig.emulator.sql(statement);
    }
    produce(&rig, &topic, 0, &[row("u", 2, 3, UNCHANGED), row("c", 3, 4, "c")]);
    let _sink = rig.start();
    expect_rows(&rig, json!([[1, "a"], [2, "b"], [3, "c"]]));
}

#[test]
fn a_replaced_table_of_changes_gets_a_new_stream() {
    let (rig, topic) = mirroring(Kafka::any(), 1);
    produce(&rig, &topic, 0, &[row("c", 1, 1, "a")]);
    let sink = rig.start();
    expect_rows(&rig, json!([[1, "a"]]));
    sink.stop();
    let columns = change_columns::ALL.map(|(name, kind)| format!("{name} {kind}")).join(", ");
    rig.emulator.sql(&format!("CREATE OR REPLACE TABLE T_CHANGES (RECORD_METADATA VARIANT, {columns}) ENABLE_SCHEMA_EVOLUTION = TRUE ERROR_LOGGING = TRUE"));
    produce(&rig, &topic, 0, &[row("c", 2, 2, "b")]);
    let _sink = rig.start();
    expect_rows(&rig, json!([[1, "a"], [2, "b"]]));
}

#[test]
fn two_merges_that_overlap_give_a_new_key_one_row() {
    let (mut rig, topic) = mirroring(Kafka::any(), 1);
    rig.emulator.fault(json!({"do": "hold", "on": "sql", "statement": "MERGE"}));
    produce(&rig, &topic, 0, &[row("c", 1, 1, "a")]);
    // A second group stands for a copy that has not yet learnt that it lost the partition.
    let sinks = [rig.start(), rig.set("kafka.group = 'other'\nname = 'other'").start()];
    wait_eq(json!(2), || rig.emulator.stats()["held"].take());
    rig.emulator.clear_faults();
    sinks.iter().for_each(wait_for_round);
    expect_rows(&rig, json!([[1, "a"]]));
}

#[test]
fn verify_names_each_way_in_which_the_current_table_differs() {
    let (rig, topic) = mirroring(Kafka::any(), 1);
    let events = Vec::from_iter((1..=4).map(|id| row("c", id, id, "a")).chain([event(
        "d",
        json!({"id": 4}),
        5,
    )]));
    produce(&rig, &topic, 0, &events);
    let sink = rig.start();
    rig.wait_for_commit(&topic, 5);
    wait_for_round(&sink);
    sink.stop();
    for edit in [
        "DELETE FROM $T WHERE ID = 1",
        "UPDATE $T SET NOTE = 'x' WHERE ID = 2",
        "UPDATE $T SET _SINKD_OP = 'c' WHERE ID = 4",
    ] {
        rig.emulator.edit("T_SINKD_STATE", edit);
    }
    let verified = run(&rig, "verify --settle 0s");
    for text in [
        "1 key: no row",
        "1 key: another value in \"NOTE\"",
        "1 key: a row, although it was deleted",
        "drop its stream",
    ] {
        verified.expect(1, text);
    }
    rig.emulator.sql("DROP VIEW T");
    run(&rig, "verify --settle 0s").expect(1, "T was not compared");
    rig.emulator.sql("DROP STREAM T_SINKD_STREAM");
    let sink = rig.start();
    expect_rows(&rig, json!([[1, "a"], [2, "a"], [3, "a"]]));
    wait_for_round(&sink);
    run(&rig, "verify --settle 0s").expect(0, "as the topic has them: 4;");
}

#[test]
fn a_changed_key_stops_the_table_where_it_was_until_it_is_rebuilt() {
    let (rig, topic) = mirroring(Kafka::any(), 1);
    let by_note =
        |op, id, lsn, note| Event { key: json!({"note": note}), ..row(op, id, lsn, note) };
    produce(
        &rig,
        &topic,
        0,
        &[
            row("c", 1, 1, "a"),
            row("c", 2, 2, "b"),
            by_note("u", 7, 3, "a"),
            by_note("d", 2, 4, "b"),
        ],
    );
    for is_first in [true, false] {
        // A copy that starts later finds no new change, and has to say so without a warehouse.
        if !is_first {
            fail(&rig, "MERGE");
        }
        let sink = rig.start();
        wait_until("the error", || {
            merges(&sink)["error"].to_string().contains("from (id) to (note)")
        });
        rig.wait_for_commit(&topic, 4);
        wait_eq(json!([[0]]), || rig.emulator.sql("SELECT COUNT(*) FROM T_SINKD_STREAM").into());
        expect_rows(&rig, json!([[1, "a"], [2, "b"]]));
        run(&rig, "verify --settle 0s").expect(1, "the fields of its key have changed");
        sink.stop();
    }

    rig.emulator.clear_faults();
    let sink = rig.start();
    produce(&rig, &topic, 0, &[by_note("r", 7, 5, "a")]);
    rig.wait_for_commit(&topic, 5);
    rig.emulator.sql("DELETE FROM T_CHANGES WHERE _SINKD_OFFSET < 4");
    rig.emulator.sql("DROP TABLE T_SINKD_STATE");
    expect_rows(&rig, json!([[7, "a"]]));
    wait_eq(Some(0), || sink.metric("sinkd_merge_failing", &[]));
}

#[test]
fn verify_knows_that_a_truncate_clears_one_table_of_a_shared_topic() {
    let (rig, topic) = mirroring(Kafka::any(), 1);
    let events = [
        ("a", row("r", 3, 0, "a")),
        ("parent", row("r", 3, 0, "a")),
        ("a", row("c", 1, 1, "a")),
        ("b", row("c", 2, 2, "b")),
        ("a", event("t", Value::Null, 3)),
    ];
    produce(&rig, &topic, 0, &events.map(|(table, event)| event.of_table(table)));
    let sink = rig.start();
    expect_rows(&rig, json!([[2, "b"]]));
    wait_for_round(&sink);
    run(&rig, "verify --settle 0s").expect(0, "of 3 keys, as the topic has them: 3;");
}

#[test]
fn a_truncate_with_no_position_holds_even_where_bad_records_are_tolerated() {
    let (mut rig, topic) = mirroring(Kafka::any(), 1);
    let letters = rig.with_dead_letters();
    rig.kafka.create_topic(&letters, 1, &[]);
    let truncate =
        Event { value: json!({"source": {"connector": "other"}, "op": "t"}), ..Event::default() };
    produce(&rig, &topic, 0, &[row("c", 1, 1, "a"), truncate, row("c", 2, 3, "b")]);
    let sink = rig.start();
    assert!(sink.wait_for_hold(&topic).contains("no position"));
    expect_rows(&rig, json!([[1, "a"]]));
    assert_eq!(rig.kafka.end(&letters, 0), 0);
}

#[test]
fn tables_that_are_not_sinkds_are_left_alone() {
    let (rig, topic) = mirroring(Kafka::any(), 1);
    rig.emulator.sql("CREATE TABLE T (ID NUMBER)");
    rig.emulator.sql("INSERT INTO T VALUES (7)");
    run(&rig, "check").expect(1, "is not sinkd's view");
    produce(&rig, &topic, 0, &[row("c", 1, 1, "a")]);
    let sink = rig.start();
    wait_until("the error", || merges(&sink)["error"].to_string().contains("left alone"));
    expect_rows(&rig, json!([[7]]));
    sink.stop();

    rig.emulator.sql("CREATE OR REPLACE TABLE T_CHANGES (RECORD_METADATA VARIANT) ENABLE_SCHEMA_EVOLUTION = TRUE ERROR_LOGGING = TRUE");
    produce(&rig, &topic, 0, &[row("c", 2, 2, "b")]);
    assert!(rig.start().wait_for_hold(&topic).contains("not made for a route with current_table"));
}

#[test]
fn check_names_a_missing_warehouse_or_grant_and_plan_gives_the_cost() {
    let (mut rig, topic) = mirroring(Kafka::any(), 1);
    produce(&rig, &topic, 0, &[row("c", 1, 1, "a")]);
    run(&rig, "check").expect(0, "on the warehouse");
    run(&rig, "check --grants").expect(0, "CREATE STREAM").expect(0, "CREATE VIEW");
    for (quirk, text) in [
        ("no_default_warehouse", "Set snowflake.warehouse"),
        ("lacks_create_stream", "GRANT CREATE STREAM ON SCHEMA"),
    ] {
        rig.emulator.fault(json!({"quirk": quirk}));
        run(&rig, "check").expect(1, text);
        rig.emulator.clear_faults();
    }
    rig.set("defaults.merge_interval = '15m'");
    rig.set("defaults.format = 'connect-json'");
    let planned = run(&rig, "plan --partitions 1 --rate 10 --record-size 100").text();
    assert!(
        Vec::from_iter(planned.split_whitespace()).join(" ").contains("65 to 130 credits"),
        "{planned}"
    );
}

#[test]
#[ignore = "needs Apache Kafka"]
fn a_key_follows_its_changes_to_an_added_partition_and_to_a_re_created_topic() {
    let (mut rig, topic) = mirroring(Kafka::real(), 1);
    produce(
        &rig,
        &topic,
        0,
        &[row("c", 2, 1, "kept"), row("c", 3, 2, "old"), row("c", 1, 3, "old")],
    );
    let sink = rig.named().start();
    rig.kafka.add_partitions(&topic, 2);
    produce(&rig, &topic, 1, &[row("u", 1, 4, "moved")]);
    expect_rows(&rig, json!([[1, "moved"], [2, "kept"], [3, "old"]]));
    sink.stop();

    rig.kafka.delete_topic(&topic);
    rig.kafka = Kafka::real();
    rig.kafka.create_topic(&topic, 1, &[]);
    produce(&rig, &topic, 0, &[row("u", 3, 5, "new")]);
    let _sink = rig.set("defaults.generation = 1").start();
    expect_rows(&rig, json!([[1, "moved"], [2, "kept"], [3, "new"]]));
}
