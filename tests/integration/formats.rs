//! Schemas from a registry that is sometimes away, and does not know every id.

use rdkafka::Message;
use rdkafka::producer::BaseRecord;
use serde_json::json;

use crate::offsets::run;
use crate::support::kafka::{Kafka, producer, send};
use crate::support::registry::Registry;
use crate::support::{PATIENCE, Rig, wait_eq};

const NUMBERED: &str = r#"{"type":"record","name":"R","fields":[{"name":"N","type":"int"}]}"#;

fn avro_rig() -> (Rig, Registry, String) {
    let (mut rig, registry) = (Rig::new(Kafka::any()), Registry::start());
    rig.set(&format!("defaults.format = 'avro'\nregistry.url = '{}'", registry.url()));
    let dead_letters = rig.with_dead_letters();
    rig.kafka.create_topic(&dead_letters, 1, &[]);
    (rig, registry, dead_letters)
}

fn produce(
    rig: &Rig,
    topic: &str,
    partition: i32,
    records: impl IntoIterator<Item = (u32, Vec<u8>)>,
) {
    let producer = producer(&rig.kafka.address, &[]);
    for (id, body) in records {
        let value = [&[0][..], &id.to_be_bytes(), &body].concat();
        send::<[u8]>(&producer, BaseRecord::to(topic).partition(partition).payload(&value));
    }
    rdkafka::producer::Producer::flush(&producer, PATIENCE).unwrap();
}

#[test]
fn an_outage_parks_only_the_partition_with_a_new_schema_and_makes_no_dead_letter() {
    let (mut rig, registry, dead_letters) = avro_rig();
    let topic = rig.topic(2);
    (1..=2).for_each(|id| registry.add(id, "AVRO", NUMBERED));
    produce(&rig, &topic, 0, [(1, vec![0])]);
    let sink = rig.start();
    wait_eq(vec![1, 0], || rig.commits(&topic));

    registry.fail_with(Some(503));
    produce(&rig, &topic, 0, [(1, vec![2]), (2, vec![4]), (1, vec![6])]);
    let reason = sink.wait_for_hold(&topic);
    assert!(reason.contains("schema id 2") && reason.contains("503"), "{reason}");
    produce(&rig, &topic, 1, [(1, vec![20])]);
    wait_eq(vec![2, 1], || rig.commits(&topic));

    registry.fail_with(None);
    wait_eq(vec![4, 1], || rig.commits(&topic));
    let rows = rig.emulator.sql(&format!("SELECT N FROM {topic} ORDER BY 1"));
    assert_eq!(json!(rows), json!([[0], [1], [2], [3], [10]]));
    assert_eq!(rig.kafka.end(&dead_letters, 0), 0);
    wait_eq(2, || sink.count_in_state("running"));
}

#[test]
fn an_unknown_id_makes_dead_letters_without_a_look_up_for_each() {
    let (mut rig, registry, dead_letters) = avro_rig();
    let topic = rig.topic(1);
    registry.add(1, "AVRO", NUMBERED);
    let id = |offset: u32| if offset.is_multiple_of(100) { 1 } else { 77 };
    produce(&rig, &topic, 0, (0..=500).map(|offset| (id(offset), vec![0])));
    let sink = rig.start();
    rig.wait_for_commit(&topic, 501);
    assert_eq!(rig.landed(&topic), [0, 100, 200, 300, 400, 500]);
    assert_eq!(rig.kafka.end(&dead_letters, 0), 495);
    assert_eq!(rig.kafka.read(&dead_letters, 1)[0].payload(), Some(&[0, 0, 0, 0, 77, 0][..]));
    assert!(registry.requests() < 10, "{} requests", registry.requests());
    sink.wait_for_log("schema id 77, which the registry does not know");
}

#[test]
#[ignore = "needs Apache Kafka"]
fn the_commands_that_read_records_use_the_registry_too() {
    let (mut rig, registry, _) = avro_rig();
    let topic = rig.set("errors.tolerance =\nerrors.dead_letter_topic =").topic(1);
    let fields = r#"{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":12,"scale":2}},
        {"name":"day","type":{"type":"int","logicalType":"date"}},{"name":"raw","type":"bytes"}"#;
    registry.add(1, "AVRO", &format!(r#"{{"type":"record","name":"R","fields":[{fields}]}}"#));
    produce(&rig, &topic, 0, [(1, vec![4, 0xCF, 0xC7, 2, 2, 0xFF]), (5, vec![])]);
    let sink = rig.start();
    assert!(sink.wait_for_hold(&topic).contains("schema id 5"));
    rig.wait_for_commit(&topic, 1);
    sink.stop();
    let rows = rig.emulator.sql(&format!("SELECT CAST(PRICE AS TEXT), DAY FROM {topic}"));
    assert_eq!(json!(rows), json!([["-123.45", "1970-01-02"]]));

    for command in
        ["verify", "plan", "offsets skip -t TOPIC -p 0", "offsets replay --from 0 --to 1"]
    {
        run(&rig, &command.replace("TOPIC", &topic)).expect(0, &topic);
    }
    assert_eq!((rig.landed(&topic), rig.commits(&topic)), (vec![0, 0], vec![2]));
}
