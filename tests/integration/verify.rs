//! `sinkd verify`, on tables that a sink filled and a person then damaged.

use rdkafka::producer::{BaseRecord, Producer};
use serde_json::{Value, json};

use crate::offsets::{BAD, GOOD, HOUR_MS, delete_rows, deliver, produce_hourly, run};
use crate::support::kafka::{Kafka, produce_through, producer};
use crate::support::{PATIENCE, Rig, wait_until};

#[track_caller]
fn verify(rig: &Rig, options: &str, code: i32) -> Vec<Value> {
    run(rig, format!("verify --json --settle 0s {options}").trim_end()).partitions(code)
}

fn copy_rows(rig: &Rig, table: &str, condition: &str) {
    rig.emulator.edit(table, &format!("INSERT INTO $T SELECT * FROM $T WHERE {condition}"));
}

fn of_each(partitions: &[Value], pointer: &str) -> Value {
    partitions.iter().map(|partition| partition.pointer(pointer).unwrap().clone()).collect()
}

#[test]
fn missing_and_duplicated_offsets_are_listed_and_undelivered_ones_are_pending() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.topic(2);
    rig.kafka.produce(&topic, 0..2, 0..100);
    deliver(&rig, &topic, 100);
    rig.kafka.produce(&topic, 1..2, 100..130);
    copy_rows(&rig, &topic, "RECORD_METADATA->>'partition' = 0 AND N BETWEEN 40 AND 49");
    copy_rows(&rig, &topic, "RECORD_METADATA->>'partition' = 0 AND N = 45");
    run(&rig, "verify").expect(0, "0: duplicated 40-49\n").expect(0, "None of the 200 records");

    delete_rows(&rig, &topic, "RECORD_METADATA->>'partition' = 1 AND (N IN (0, 99) OR N / 10 = 2)");
    let found = verify(&rig, "", 1);
    assert_eq!(of_each(&found, "/missing/ranges"), json!([[], [[0, 0], [20, 29], [99, 99]]]));
    assert_eq!(of_each(&found, "/duplicated/ranges"), json!([[[40, 49]], []]));
    assert_eq!(of_each(&found, "/extra_rows"), json!([12, 0]));
    assert_eq!(of_each(&found, "/pending"), json!([0, 30]));
    assert_eq!(of_each(&found, "/ok"), json!([true, false]));
    run(&rig, "verify --settle 0s --max-ranges 2")
        .expect(1, "1: missing 0, 20-29, and 1 ranges beyond")
        .expect(1, "there is no row for 12 records");

    assert_eq!(of_each(&verify(&rig, "--partition 0", 0), "/partition"), json!([0]));
    assert_eq!(of_each(&verify(&rig, "--from 1 --to 19", 0), "/records"), json!([19, 19]));
    assert_eq!(verify(&rig, "--from 25 --to 98", 1)[1]["missing"]["ranges"], json!([[25, 29]]));
    assert_eq!(rig.stat("refused"), 0);
}

#[test]
fn topics_that_share_a_table_are_told_apart_and_a_named_one_may_not_repeat() {
    let mut rig = Rig::new(Kafka::any());
    let (elastic, named) = (rig.topic(1), rig.topic(1));
    let table = r#""it's ""all""""#;
    rig.set(&format!(
        "defaults.layout = 'variant'\ndefaults.table = {table:?}\n\
         route = [{{topics = ['{named}'], destination = 'named'}}]"
    ));
    rig.kafka.produce(&elastic, 0..1, 0..10);
    rig.kafka.produce(&named, 0..1, 0..10);
    let sink = rig.start();
    rig.wait_for_commit(&elastic, 10);
    rig.wait_for_commit(&named, 10);
    let opens = rig.stat("opens");
    assert_eq!(of_each(&verify(&rig, "", 0), "/in_table"), json!([10, 10]));

    let stored = table.trim_start_matches('"').strip_suffix('"').unwrap();
    let of_named = format!("RECORD_METADATA->>'topic' = '{named}' AND RECORD_CONTENT->>'N'");
    copy_rows(&rig, stored, &format!("{of_named} = 7"));
    run(&rig, "verify").expect(1, "there is more than one row for 1 record");
    delete_rows(&rig, stored, &format!("{of_named} = 3"));
    assert_eq!(of_each(&verify(&rig, "", 1), "/missing/ranges"), json!([[], [[3, 3]]]));
    verify(&rig, &format!("--topic {elastic}"), 0);
    assert_eq!(rig.stat("opens"), opens);
    assert_eq!(sink.metric("sinkd_rebalances_total", &["assigned"]), Some(1));
}

#[test]
fn skips_and_dead_letters_are_accounted_for_and_a_letter_that_is_nowhere_is_missing() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.set("defaults.tombstones = 'skip'").topic(1);
    let dead_letters = rig.with_dead_letters();
    rig.kafka.create_topic(&dead_letters, 1, &[]);
    rig.kafka.produce_values(&topic, &[GOOD, None, BAD, Some("[1]"), None, GOOD]);
    deliver(&rig, &topic, 6);
    let counts = |found: Vec<Value>| {
        ["/in_table", "/tombstones", "/dead_lettered", "/bad/ranges", "/missing/ranges"]
            .map(|pointer| found[0].pointer(pointer).unwrap().to_string())
    };
    assert_eq!(counts(verify(&rig, "", 0)), ["2", "2", "2", "[]", "[]"]);
    // The array would be a row now, but its letter accounts for it.
    rig.set("defaults.layout = 'variant'").check();
    assert_eq!(counts(verify(&rig, "", 0)), ["2", "2", "2", "[]", "[]"]);
    // A letter accounts for nothing in another pipeline's table.
    rig.set(&format!("name = 'other'\nkafka.group = '{}'", rig.group()));
    assert_eq!(counts(verify(&rig, "", 1)), ["2", "2", "0", "[]", "[[2,3]]"]);
    rig.set(&format!("name = '{}'", rig.name));

    rig.set("defaults.layout =\nerrors.dead_letter_topic =").check();
    assert_eq!(counts(verify(&rig, "", 0)), ["2", "2", "0", "[[2,3]]", "[]"]);
    let empty = format!("{dead_letters}2");
    rig.kafka.create_topic(&empty, 1, &[]);
    rig.set(&format!("errors.dead_letter_topic = '{empty}'")).check();
    assert_eq!(counts(verify(&rig, "", 1)), ["2", "2", "0", "[]", "[[2,3]]"]);
    run(&rig, "offsets replay --from 0 --only-missing --settle 0s").expect(0, "dead-lettered 2");
    assert_eq!(counts(verify(&rig, "", 0)), ["2", "2", "2", "[]", "[]"]);
}

#[test]
fn a_row_that_shows_late_is_waited_for_and_a_failed_query_is_repeated() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.topic(1);
    rig.kafka.produce(&topic, 0..1, 0..10);
    deliver(&rig, &topic, 10);
    let shift = |by: &str| {
        let offset = format!("RECORD_METADATA->>'offset' {by}");
        let set = format!("RECORD_METADATA = json_set(RECORD_METADATA, '$.offset', {offset})");
        rig.emulator.edit(&topic, &format!("UPDATE $T SET {set} WHERE N = 4"));
    };
    shift("+ 100");
    rig.emulator.fault(json!({"on": "sql", "do": "status", "status": 503, "times": 1}));
    rig.emulator.fault(json!({"on": "sql", "do": "delay", "delay": "1ms", "times": 1}));
    rig.emulator.fault(json!({"on": "sql", "do": "hold"}));
    let emulator = &rig.emulator;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_until("a second look", || emulator.stats()["held"] == 1);
            shift("- 100");
            emulator.clear_faults();
        });
        run(&rig, "verify").expect(0, "giving them until --settle").expect(0, "None of the 10");
    });
}

/// The least memory gives each of 100 partitions a window of 10,485 offsets.
#[test]
fn a_range_is_followed_across_windows_and_a_result_across_queries() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.set("buffer.memory = '16MiB'").topic(100);
    rig.kafka.produce(&topic, 0..10, 0..12_000);
    rig.kafka.produce(&topic, 10..100, 0..1);
    let sink = rig.start();
    let ends = [vec![12_000; 10], vec![1; 90]].concat();
    wait_until("the commits", || rig.commits(&topic) == ends);
    sink.stop();
    // Each offset is then a run of its own, and the first windows have more than one query returns.
    copy_rows(&rig, &topic, "N % 2 = 1");
    delete_rows(&rig, &topic, "RECORD_METADATA->>'partition' = 9 AND N BETWEEN 10400 AND 10599");

    let found = verify(&rig, "--max-ranges 1", 1);
    let mut missing = vec![json!([]); 100];
    missing[9] = json!([[10_400, 10_599]]);
    assert_eq!(of_each(&found, "/missing/ranges"), json!(missing));
    assert_eq!(of_each(&found, "/records"), json!(ends));
    assert_eq!(of_each(&found[7..11], "/extra_rows"), json!([6000, 6000, 5900, 0]));
    assert_eq!(
        found[9]["duplicated"],
        json!({"records": 5900, "ranges": [[1, 1]], "unlisted_ranges": 5899})
    );
}

#[test]
#[ignore = "needs Apache Kafka"]
fn aborted_records_and_markers_are_not_missing() {
    let mut rig = Rig::new(Kafka::real());
    let topic = rig.topic(1);
    let writer = producer(&rig.kafka.address, &[("transactional.id", &rig.name)]);
    writer.init_transactions(PATIENCE).unwrap();
    for (offsets, commits) in
        [(0..3, Some(true)), (4..7, Some(false)), (8..10, Some(true)), (11..13, None)]
    {
        writer.begin_transaction().unwrap();
        produce_through(&writer, &topic, 0..1, offsets, |offset| format!(r#"{{"N":{offset}}}"#));
        match commits {
            Some(true) => writer.commit_transaction(PATIENCE).unwrap(),
            Some(false) => writer.abort_transaction(PATIENCE).unwrap(),
            None => {}
        }
    }
    deliver(&rig, &topic, 11);
    let found = verify(&rig, "", 0).remove(0);
    assert_eq!((&found["records"], &found["pending"]), (&json!(5), &json!(0)));
    assert_eq!(verify(&rig, "--from 3 --to 7", 0)[0]["records"], 0);

    delete_rows(&rig, &topic, "N IN (2, 8)");
    let missing = verify(&rig, "", 1)[0]["missing"].take();
    assert_eq!((&missing["records"], &missing["ranges"]), (&json!(2), &json!([[2, 8]])));
    run(&rig, "offsets replay --from 2 --to 8").expect(0, "sent 2 rows");
    assert_eq!(rig.landed(&topic), [0, 1, 2, 8, 9]);
}

#[test]
#[ignore = "needs Apache Kafka"]
fn records_that_compaction_removed_are_no_fault_whether_or_not_they_have_rows() {
    let mut rig = Rig::new(Kafka::real());
    let settings = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "60000"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    let topic = rig.topic_with(1, &settings);
    let now = jiff::Timestamp::now().as_millisecond();
    let produce = |key: &str, ms| {
        let record = BaseRecord::to(&topic).partition(0).key(key).timestamp(ms);
        rig.kafka.produce_record(record.payload(GOOD.unwrap().as_bytes()));
    };
    ["a", "b", "a", "a", "c"].into_iter().for_each(|key| produce(key, now - HOUR_MS));
    deliver(&rig, &topic, 5);
    delete_rows(&rig, &topic, "RECORD_METADATA->>'offset' = 2");
    verify(&rig, "", 1);

    // A later timestamp starts a new segment, which lets the cleaner at the first.
    produce("d", now);
    wait_until("compaction", || rdkafka::Message::offset(&rig.kafka.read(&topic, 1)[0]) == 1);
    let found = verify(&rig, "", 0).remove(0);
    assert_eq!([&found["records"], &found["in_table"], &found["pending"]], [3, 3, 1]);
}

#[test]
#[ignore = "needs Apache Kafka"]
fn times_narrow_it_and_rows_of_deleted_records_or_of_an_earlier_topic_count_for_nothing() {
    let mut rig = Rig::new(Kafka::real());
    let topic = rig.topic(1);
    let time_of = produce_hourly(&rig, &topic);
    deliver(&rig, &topic, 30);
    delete_rows(&rig, &topic, "N IN (2, 20)");
    rig.kafka.delete_records(&topic, 5);
    let found = verify(&rig, "--from 0", 1).remove(0);
    assert_eq!(
        (&found["compared"], &found["missing"]["ranges"]),
        (&json!([5, 29]), &json!([[20, 20]]))
    );
    let between = format!("--from {} --to {}", time_of(10), time_of(20));
    assert_eq!(verify(&rig, &between, 0)[0]["compared"], json!([10, 19]));

    rig.kafka.delete_topic(&topic);
    rig.kafka.create_topic(&topic, 1, &[]);
    rig.kafka.produce_with(&topic, 0..1, 0..10, |offset| format!(r#"{{"NEW":{offset}}}"#));
    run(&rig, "verify").expect(1, &format!("not compared, as group {} has no", rig.group()));
    run(&rig, "offsets reset --to latest").expect(2, "Add --discard");
    deliver(&rig, &topic, 10);
    delete_rows(&rig, &topic, "NEW = 7");
    let found = verify(&rig, "", 1).remove(0);
    assert_eq!((&found["missing"]["ranges"], &found["extra_rows"]), (&json!([[7, 7]]), &json!(0)));
}
