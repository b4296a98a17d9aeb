//! Each kind of schema, from a registry that wants a login and a client certificate.

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde_json::json;

use crate::support::Rig;
use crate::support::kafka::Kafka;
use crate::support::registry::Registry;

fn guarded_rig() -> (Rig, Registry) {
    let (mut rig, registry) = (Rig::new(Kafka::any()), Registry::start_with_mutual_tls());
    registry.demand_basic("sinkd", "pass:word");
    let [ca, cert, key] = ["ca.pem", "client.pem", "client.key"].map(|name| registry.file(name));
    rig.set(&format!(
        "registry.url = '{}'\nregistry.user = 'sinkd:pass:word'\nregistry.ca_file = {ca:?}
         registry.cert_file = {cert:?}\nregistry.key_file = {key:?}",
        registry.url()
    ));
    (rig, registry)
}

#[test]
fn protobuf_follows_references_and_ids_in_front_or_in_headers() {
    let (mut rig, registry) = guarded_rig();
    let topic = rig.set("defaults.format = 'protobuf'\ndefaults.key_format = 'avro'").topic(1);
    registry.add_subject("line", "PROTOBUF", "message Line { optional string sku = 1; }", &[]);
    let order = "syntax = 'proto3'; import 'line.proto';
        message Unused {} message Order { uint64 n = 1; Line line = 2; }";
    registry.add_referring(7, "PROTOBUF", order, &[("line.proto", "line", 1)]);
    registry.add(8, "AVRO", r#""long""#);
    let guid = uuid::Uuid::new_v4();
    registry.add_guid(guid, 7);

    let (key, second_message) = ([0, 0, 0, 0, 8, 84], [2, 2]);
    let record = || BaseRecord::to(&topic).partition(0).key(&key[..]);
    let framed = [&[0, 0, 0, 0, 7], &second_message[..], b"\x08\x01\x12\x03\x0A\x01a"].concat();
    rig.kafka.produce_record(record().payload(&framed[..]));
    let frame = [&[1], &guid.as_bytes()[..], &second_message].concat();
    let headers =
        OwnedHeaders::new().insert(Header { key: "__value_schema_id", value: Some(&frame) });
    rig.kafka.produce_record(record().headers(headers).payload(&b"\x08\x02"[..]));

    let _sink = rig.start();
    rig.wait_for_commit(&topic, 2);
    let query = format!("SELECT N, LINE, RECORD_METADATA->>'key' FROM {topic} ORDER BY 1");
    assert_eq!(json!(rig.emulator.sql(&query)), json!([[1, r#"{"sku":"a"}"#, 42], [2, null, 42]]));
}

#[test]
fn json_schema_types_its_columns_and_a_record_of_another_kind_names_its_format() {
    let (mut rig, registry) = guarded_rig();
    let topic = rig.set("defaults.format = 'json-schema'").topic(1);
    let day = json!({"type": "integer", "title": "org.apache.kafka.connect.data.Date"});
    registry.add(1, "JSON", &json!({"properties": {"day": day}}).to_string());
    registry.add(2, "AVRO", r#""string""#);
    rig.kafka.produce_values(&topic, &[Some("\0\0\0\0\x01{\"day\":1}"), Some("\0\0\0\0\x02\0")]);

    let sink = rig.start();
    assert!(sink.wait_for_hold(&topic).contains("it needs format = \"avro\""));
    rig.wait_for_commit(&topic, 1);
    assert_eq!(rig.emulator.sql(&format!("SELECT DAY FROM {topic}")), [["1970-01-02"]]);
    let columns = rig.emulator.sql(&format!("DESCRIBE TABLE {topic}"));
    assert!(columns.iter().any(|column| column[0] == "DAY" && column[1] == "DATE"), "{columns:?}");
}

#[test]
fn check_tries_the_registrys_login() {
    let (mut rig, registry) = guarded_rig();
    rig.set("defaults.format = 'avro'").topic(1);
    let (code, output) = rig.check();
    assert!(code == Some(0) && output.contains(registry.url()), "{output}");

    registry.demand_bearer("token");
    let (code, output) = rig.check();
    assert!(code == Some(1) && output.contains("401") && !output.contains("pass:"), "{output}");
}
