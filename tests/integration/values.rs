//! What lands is what was sent: the columns of schemaless JSON, and rows that do not fit a table.

use rdkafka::Message;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

use crate::offsets::{deliver, run};
use crate::support::kafka::Kafka;
use crate::support::{Rig, wait_eq};
use crate::tables::columns;

fn produce(rig: &Rig, topic: &str, values: &[&str]) {
    rig.kafka.produce_values(topic, &Vec::from_iter(values.iter().map(|value| Some(*value))));
}

fn select(rig: &Rig, table: &str, what: &str) -> Value {
    json!(
        rig.emulator
            .sql(&format!("SELECT {what} FROM {table} ORDER BY RECORD_METADATA->>'offset'"))
    )
}

/// A table whose PRICE has no places.
fn rounding() -> (Rig, String) {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.topic(1);
    rig.emulator.sql(&format!(
        "CREATE TABLE {topic} (RECORD_METADATA VARIANT, PRICE NUMBER(38,0))
         ENABLE_SCHEMA_EVOLUTION = TRUE ERROR_LOGGING = TRUE"
    ));
    produce(&rig, &topic, &[r#"{"price":10}"#, r#"{"price":10.75}"#, r#"{"price":12}"#]);
    (rig, topic)
}

#[test]
fn schemaless_values_land_exactly_when_each_comes_after_its_column_is_made() {
    for destination in ["elastic", "named"] {
        let mut rig = Rig::new(Kafka::any());
        let topic = rig.set(&format!("defaults.destination = '{destination}'")).topic(1);
        let sink = rig.start();
        for (offset, value) in (1..).zip([
            r#"{"price":10,"code":"2024-01-05","id":1,"ratio":0.5,"late":null}"#,
            r#"{"price":10.75,"code":"A-7","id":9223372036854775807,"ratio":1.2345678901234566e-7,"late":3}"#,
            r#"{"price":0.001,"id":-9007199254740993,"ratio":6.02e23,"RECORD_METADATA":{"own":null}}"#,
        ]) {
            produce(&rig, &topic, &[value]);
            rig.expect_offsets(&topic, 0..offset);
        }
        let (decimal, text) = ("NUMBER(38,18)", "VARCHAR(16777216)");
        assert_eq!(
            columns(&rig, &topic).join(", "),
            format!(
                "PRICE {decimal}, CODE {text}, ID {decimal}, RATIO FLOAT, LATE {decimal}, _RECORD_METADATA VARIANT"
            )
        );
        let expected = json!([
            [10, "2024-01-05", 1, 0.5, null, null],
            [10.75, "A-7", i64::MAX, 1.2345678901234566e-7, 3, null],
            [0.001, null, -9_007_199_254_740_993_i64, 6.02e23, null, r#"{"own":null}"#],
        ]);
        assert_eq!(
            select(&rig, &topic, "PRICE, CODE, ID, RATIO, LATE, _RECORD_METADATA"),
            expected
        );
        assert_eq!(sink.metric("sinkd_rewinds_total", &[]), Some(0));
        run(&rig, "verify --content")
            .expect(0, "None of the 3 records compared is missing or altered");
    }
}

#[test]
fn a_role_that_may_not_add_columns_goes_on_through_schema_evolution() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.topic(1);
    rig.emulator.fault(json!({"on": "sql", "statement": "ALTER", "do": "status", "status": 422}));
    produce(&rig, &topic, &[r#"{"price":10,"day":"2024-01-05"}"#]);
    let sink = rig.start();
    rig.expect_offsets(&topic, 0..1);
    sink.wait_for_log("GRANT OWNERSHIP");
    assert_eq!(columns(&rig, &topic), ["PRICE NUMBER(38,0)", "DAY DATE"]);
    sink.stop();

    produce(&rig, &topic, &[r#"{"price":10.75}"#]);
    assert!(rig.start().wait_for_hold(&topic).contains("would round"));
}

#[test]
fn a_role_that_may_not_describe_its_table_goes_on_unchecked() {
    let (rig, topic) = rounding();
    rig.emulator
        .fault(json!({"on": "sql", "statement": "DESCRIBE", "do": "status", "status": 422}));
    let sink = rig.start();
    rig.expect_offsets(&topic, 0..3);
    sink.wait_for_log("rows are sent unchecked");
}

#[test]
fn a_value_that_would_be_rounded_holds_until_its_column_is_replaced() {
    let (rig, topic) = rounding();
    run(&rig, "check")
        .expect(1, "of 3 recent records, 1 cannot become rows. At partition 0, offset 1");
    let sink = rig.start();
    let reason = sink.wait_for_hold(&topic);
    assert!(
        reason.contains("offset 1: the row has a value that column PRICE NUMBER(38,0)"),
        "{reason}"
    );
    rig.expect_offsets(&topic, 0..1);

    rig.emulator.sql(&format!(
        "CREATE OR REPLACE TABLE {topic} (RECORD_METADATA VARIANT, PRICE NUMBER(9,2)) ERROR_LOGGING = TRUE"
    ));
    rig.wait_for_commit(&topic, 3);
    // The first row is sent again too, unless the old table was seen after it.
    let newer = format!("SELECT DISTINCT PRICE FROM {topic} WHERE PRICE > 10 ORDER BY 1");
    assert_eq!(rig.emulator.sql(&newer), [[json!(10.75)], [json!(12)]]);
}

#[test]
#[ignore = "needs Apache Kafka"]
fn skip_steps_over_a_record_that_does_not_fit() {
    let (rig, topic) = rounding();
    deliver(&rig, &topic, 1);
    run(&rig, &format!("offsets skip --topic {topic} --partition 0")).expect(0, "would round");
    deliver(&rig, &topic, 3);
    assert_eq!(select(&rig, &topic, "PRICE"), json!([[10], [12]]));
    run(&rig, "offsets replay --from 1 --to 1").expect(0, "skipped 1").expect(0, "would round");
}

#[test]
#[ignore = "needs Apache Kafka"]
fn a_skip_does_not_forget_rows_that_went_to_a_table_since_replaced() {
    let (mut rig, topic) = rounding();
    deliver(rig.set("kafka.discovery_interval = '1m'"), &topic, 1);
    run(&rig, &format!("offsets skip --topic {topic} --partition 0")).expect(0, "would round");
    rig.emulator.sql(&format!(
        "CREATE OR REPLACE TABLE {topic} (RECORD_METADATA VARIANT, PRICE NUMBER(9,2)) ERROR_LOGGING = TRUE"
    ));
    deliver(&rig, &topic, 3);
    assert_eq!(select(&rig, &topic, "PRICE"), json!([[10], [10.75], [12]]));
}

#[test]
fn a_mismatch_is_a_dead_letter_or_else_is_sent_and_counted() {
    let (mut rig, topic) = rounding();
    let letters = rig.with_dead_letters();
    rig.kafka.create_topic(&letters, 1, &[]);
    deliver(&rig, &topic, 3);
    assert_eq!(select(&rig, &topic, "PRICE"), json!([[10], [12]]));
    assert_eq!(rig.kafka.read(&letters, 1)[0].payload().unwrap(), br#"{"price":10.75}"#);

    for (settings, counted) in [
        ("errors.tolerance = 'all'", 1),
        ("defaults.on_mismatch = 'send'", 0),
        ("defaults.columns = { Price = 'NUMBER' }", 0),
    ] {
        let (mut rig, topic) = rounding();
        let sink = rig.set(settings).start();
        rig.expect_offsets(&topic, 0..3);
        assert_eq!(select(&rig, &topic, "PRICE"), json!([[10], [11], [12]]));
        assert_eq!(sink.metric("sinkd_rows_mismatched_total", &[]), Some(counted));
        run(&rig, "verify").expect(0, "");
        run(&rig, "verify --content")
            .expect(1, "altered 1\n")
            .expect(1, "first differ in \"PRICE\"");
    }
}

/// As when another process, or Snowflake's evolution, is the first to add the column.
#[test]
fn rows_are_checked_again_when_their_column_turns_out_to_have_another_type() {
    let mut rig = Rig::new(Kafka::any());
    let (topic, letters) = (rig.topic(1), rig.with_dead_letters());
    rig.kafka.create_topic(&letters, 1, &[]);
    let sink = rig.set("buffer.count = 2\nbuffer.flush_time = '1h'").start();
    wait_eq(1, || sink.count_in_state("running"));
    rig.emulator.sql(&format!("ALTER TABLE {topic} ADD COLUMN PRICE INT"));
    rig.emulator.fault(json!({"do": "delay", "delay": "1s", "times": 1}));
    produce(&rig, &topic, &["{}", "{}", r#"{"price":10.75}"#, r#"{"price":12}"#]);
    rig.wait_for_commit(&topic, 4);
    assert_eq!(rig.landed(&topic), [0, 1, 3]);
    assert_eq!(rig.kafka.read(&letters, 1)[0].payload().unwrap(), br#"{"price":10.75}"#);
}

#[test]
fn a_schemas_field_gets_its_type_when_evolution_is_turned_on_under_a_running_sink() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.set("defaults.format = 'connect-json'\nerrors.tolerance = 'all'").topic(1);
    rig.emulator.sql(&format!("CREATE TABLE {topic} (RECORD_METADATA VARIANT)"));
    let day = r#"{"field":"day","type":"int32","name":"org.apache.kafka.connect.data.Date"}"#;
    let record =
        format!(r#"{{"schema":{{"type":"struct","fields":[{day}]}},"payload":{{"day":1}}}}"#);
    produce(&rig, &topic, &[&record]);
    let _sink = rig.start();
    rig.wait_for_commit(&topic, 1);
    rig.emulator.sql(&format!("ALTER TABLE {topic} SET ENABLE_SCHEMA_EVOLUTION = TRUE"));
    // Until sinkd looks again, its rows would leave the column to the emulator's inference.
    rig.emulator.fault(json!({"do": "hold"}));
    wait_eq(vec!["DAY DATE".to_owned()], || {
        produce(&rig, &topic, &[&record]);
        columns(&rig, &topic)
    });
}

#[test]
fn declared_types_win_and_a_variant_keeps_jsons_null() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig
        .set("defaults.columns = { price = 'NUMBER(12,2)', at = 'timestamp_tz', doc = 'VARIANT' }")
        .topic(1);
    produce(&rig, &topic, &[r#"{"price":0.125,"at":"2024-01-05T10:00:00+02:00","doc":1}"#]);
    deliver(&rig, &topic, 1);
    produce(&rig, &topic, &[r#"{"doc":null}"#, "{}"]);
    deliver(&rig, &topic, 3);
    assert_eq!(columns(&rig, &topic), ["PRICE NUMBER(12,2)", "AT TIMESTAMP_TZ(9)", "DOC VARIANT"]);
    assert_eq!(
        select(&rig, &topic, "PRICE, DOC IS NULL"),
        json!([[0.13, 0], [null, 0], [null, 1]])
    );
}

#[test]
fn a_table_stored_in_upper_case_names_the_parameter() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.set("defaults.table_names = 'verbatim'").topic(1);
    rig.emulator.fault(json!({"quirk": "ignores_quoted_case"}));
    assert!(rig.start().wait_for_hold(&topic).contains("QUOTED_IDENTIFIERS_IGNORE_CASE"));
}

#[test]
fn a_mask_that_misses_fails_the_check_and_shows_in_the_status() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.topic(1);
    rig.set(
        "defaults.transform = [{ type = 'MaskField$Value', fields = 'emial, user.ssn, phone' }]",
    );
    produce(&rig, &topic, &[r#"{"email":"a","User":{"ssn":"123-45-6789"}}"#]);
    run(&rig, "check")
        .expect(1, "FAIL  MaskField$Value (step 1) names \"emial\"")
        .expect(1, "They have \"email\"")
        .expect(1, "warn  MaskField$Value (step 1) names \"phone\"");
    let sink = rig.start();
    rig.expect_offsets(&topic, 0..1);
    assert_eq!(columns(&rig, &topic), ["EMAIL VARCHAR(16777216)", "USER VARIANT"]);
    assert_eq!(select(&rig, &topic, "\"USER\""), json!([[r#"{"ssn":""}"#]]));
    let masks = sink.status()["unmatched_masks"].take();
    assert_eq!(
        json!([masks[0]["field"], masks[0]["near"], masks[1]["field"], masks[2]]),
        json!(["emial", "email", "phone", null])
    );
}

#[test]
fn connects_envelope_holds_whatever_the_tolerance() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.set("errors.tolerance = 'all'").topic(1);
    let envelope =
        r#"{"schema":{"type":"struct","fields":[{"field":"n","type":"int8"}]},"payload":{"n":1}}"#;
    produce(&rig, &topic, &[r#"{"n":0}"#, envelope]);
    run(&rig, "check").expect(1, "format = \"connect-json\"");
    let sink = rig.start();
    assert!(sink.wait_for_hold(&topic).contains("format = \"connect-json\""));
    rig.expect_offsets(&topic, 0..1);
}

#[test]
#[ignore = "needs Apache Kafka"]
fn a_record_with_more_headers_than_the_client_reads_is_bad() {
    let mut rig = Rig::new(Kafka::real());
    let topic = rig.topic(1);
    let header = || Header { key: "h", value: Some("") };
    let headers = (0..100_001).fold(OwnedHeaders::new(), |all, _| all.insert(header()));
    rig.kafka.produce_record(BaseRecord::to(&topic).key("k").payload(&b"{}"[..]).headers(headers));
    let sink = rig.start();
    assert!(sink.wait_for_hold(&topic).contains("would lack the record's headers"));
    sink.stop();

    let sink = rig.set("errors.tolerance = 'all'").start();
    rig.expect_offsets(&topic, 0..1);
    assert_eq!(sink.metric("sinkd_rows_mismatched_total", &[]), Some(1));
}

#[test]
fn verify_compares_a_lakes_values_with_what_the_settings_give() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.topic(1);
    rig.lake();
    produce(&rig, &topic, &[r#"{"n":1,"ssn":""}"#, r#"{"n":2,"ssn":"1"}"#]);
    deliver(&rig, &topic, 2);
    run(&rig, "verify --content").expect(0, "missing or altered");
    rig.set("defaults.transform = [{ type = 'MaskField$Value', fields = 'ssn' }]");
    let altered = run(&rig, "verify --content --json").partitions(1)[0]["altered"].take();
    assert_eq!((&altered["ranges"], &altered["columns"]), (&json!([[1, 1]]), &json!({"ssn": 1})));
}

#[test]
fn excluded_topics_are_not_read() {
    let mut rig = Rig::new(Kafka::any());
    let (read, excluded) = (rig.topic(1), rig.topic(1));
    rig.set(&format!(
        "kafka.topics =\nkafka.topics_regex = '{}_.*'\nkafka.topics_exclude = '.*_t1'",
        rig.name
    ));
    let output = run(&rig, "check").expect(0, &format!("topic {read} ")).text();
    assert!(!output.contains(&excluded), "{output}");
    rig.set("kafka.client.\"topic.blacklist\" = '.*_t1'");
    run(&rig, "check").expect(2, "use kafka.topics_exclude");
}
