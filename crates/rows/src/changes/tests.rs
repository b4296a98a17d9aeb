use serde_json::{Value, json};
use sinkd_config::testing::route_with;
use sinkd_core::record::{Record, Timestamp};

use crate::testing;

fn change(
    settings: &str,
    key: &Value,
    value: &Value,
    old_key: Option<&str>,
) -> Result<Value, String> {
    let metadata = if settings.contains("metadata") { "" } else { "metadata = []" };
    let route = route_with(&format!("current_table = 'T'\n{metadata}\n{settings}"));
    let bytes = |json: &Value| match json {
        Value::Null => None,
        Value::String(text) => Some(text.clone().into_bytes()),
        other => Some(other.to_string().into_bytes()),
    };
    let (key, value) = (bytes(key), bytes(value));
    let headers = Vec::from_iter(old_key.map(|it| ("__debezium.oldkey", Some(it))));
    let (key, value, timestamp) = (key.as_deref(), value.as_deref(), Some(Timestamp::Created(5)));
    let record =
        Record { offset: 7, leader_epoch: Some(2), timestamp, key, value, headers: &headers };
    let row = testing::encode(&route, "t", 1, &record, 0, &[])?;
    Ok(row.map_or(Value::Null, |row| serde_json::from_str(&row).unwrap()))
}

/// The row's own fields, its operation and its key.
#[track_caller]
fn brief(settings: &str, key: Value, value: Value) -> Value {
    let mut row = change(settings, &key, &value, None).unwrap();
    let (op, key) = (row["_SINKD_OP"].clone(), row["_SINKD_KEY"].clone());
    row.as_object_mut()
        .unwrap()
        .retain(|name, _| !name.starts_with("_SINKD_") || name.contains("UNCHANGED"));
    json!([row, op, key])
}

fn event(op: &str, before: Value, after: Value) -> Value {
    json!({"before": before, "after": after, "source": {"connector": "postgresql", "name": "shop", "db": "d", "schema": "public", "table": "t", "ts_ms": 4, "lsn": 99}, "op": op})
}

#[test]
fn a_change_is_stored_in_version_1() {
    let created = event("c", Value::Null, json!({"id": 2, "n": "x"}));
    let expected = json!({
        "id": 2, "n": "x", "_SINKD_OP": "c", "_SINKD_KEY": "id=2", "_SINKD_LOG": "d1bdf0d7-1", "_SINKD_EPOCH": 2,
        "_SINKD_OFFSET": 7, "_SINKD_TIME": 5, "_SINKD_POSITION": "00000000000000000099", "_SINKD_SOURCE_TIME": 4,
        "_SINKD_OLD_KEY": "id=1", "_SINKD_KEY_FIELDS": "id", "_SINKD_SOURCE_TABLE": "shop.public.t",
    });
    for header in [r#"{"id":1}"#, r#"{"schema":{"type":"struct"},"payload":{"id":1}}"#] {
        assert_eq!(change("", &json!({"id": 2}), &created, Some(header)).unwrap(), expected);
    }
    assert!(
        change("", &json!({"id": 2}), &created, Some("Struct{id=1}")).unwrap()["_SINKD_OLD_KEY"]
            .is_null()
    );
}

#[test]
fn an_old_key_may_have_a_bare_line_break_as_connect_writes_it() {
    let created = event("c", Value::Null, json!({}));
    let row = change("", &json!({"id": "a\nc"}), &created, Some("{\"id\":\"a\nb\"}")).unwrap();
    assert_eq!([&row["_SINKD_KEY"], &row["_SINKD_OLD_KEY"]], ["id=a%0Ac", "id=a%0Ab"]);
}

#[test]
fn each_databases_positions_sort() {
    for sources in [
        [json!({"lsn": 9}), json!({"lsn": 10})],
        [json!({"scn": "9"}), json!({"scn": "10"})],
        [
            json!({"file": "bin.000009", "pos": 900, "row": 1}),
            json!({"file": "bin.000010", "pos": 4, "row": 0}),
        ],
        [json!({"file": "b.1", "pos": 4, "row": 9}), json!({"file": "b.1", "pos": 4, "row": 10})],
        [
            json!({"change_lsn": "00000027:00000758:0009"}),
            json!({"change_lsn": "00000027:00000758:000a"}),
        ],
    ] {
        let [a, b] = sources.map(|source| {
            let row =
                change("", &Value::Null, &json!({"source": source, "op": "t"}), None).unwrap();
            row["_SINKD_POSITION"].as_str().unwrap().to_owned()
        });
        assert!(a < b, "{a} {b}");
    }
    let unplaced = change("", &Value::Null, &json!({"source": {"lsn": null}, "op": "t"}), None);
    assert!(unplaced.unwrap_err().contains("no position"));
}

#[test]
fn a_key_is_the_same_however_it_is_written_and_differs_otherwise() {
    let key = |text: &str| brief("", text.into(), json!({"a": 1}))[2].take();
    for same in [r#"{"a":1.50,"b":"x","c":null}"#, r#"{ "B": "\u0078", "A": "1.5" }"#] {
        assert_eq!(key(same), "a=1.5;b=x");
    }
    assert_eq!(key(r#"{"a":"1.5;b=x'%"}"#), "a=1.5%3Bb%3Dx%27%25");
    assert_eq!((key(r#"{"a":100}"#), key(r#"{"a":""}"#)), ("a=100".into(), "a=".into()));
    for none in [Value::Null, json!({"a": null})] {
        assert!(
            change("", &none, &json!({"a": 1}), None).unwrap_err().contains("belongs to no row")
        );
    }
}

#[test]
fn what_a_key_is_made_of_differs_whenever_every_row_would_get_another_key() {
    let fields = |settings: &str, key: &str| {
        let row = change(settings, &key.into(), &json!({"n": 1}), None).unwrap();
        row["_SINKD_KEY_FIELDS"].as_str().unwrap().to_owned()
    };
    let (both, upsert) = (r#"{"Shop":null,"id":1}"#, "changes = 'upsert'");
    let hash =
        |secret| format!("transform = [{{ type = 'Hash$Key', fields = 'id', key = '{secret}' }}]");
    for (settings, key, expected) in [
        ("", both, "id;shop"),
        ("", "7", "%value"),
        ("primary_key = 'ID'", both, "id"),
        (upsert, both, "%value"),
        (&format!("{upsert}\nprimary_key = 'n'"), both, "n"),
        (&format!("{upsert}\nkey_format = 'json'"), both, "%structure"),
        (&hash("a"), both, "id;shop hashed 3acd"),
        (&hash("b"), both, "id;shop hashed 62b0"),
    ] {
        assert_eq!(fields(settings, key), expected, "{settings}");
    }
}

#[test]
fn a_source_table_is_named_as_debezium_names_its_topic() {
    for (source, expected) in [
        (json!({"name": "a", "db": "b", "table": "c\"d"}), json!("a.b.c\"d")),
        (json!({"name": "a", "db": "b", "schema": "s", "table": "c"}), json!("a.s.c")),
        (json!({"name": "a", "db": "b", "table": null}), Value::Null),
    ] {
        let created = json!({"after": {}, "source": source, "op": "c"});
        assert_eq!(
            change("", &json!({"id": 1}), &created, None).unwrap()["_SINKD_SOURCE_TABLE"],
            expected
        );
    }
}

#[test]
fn every_form_of_the_placeholder_becomes_a_flag_even_through_a_hash() {
    let text = "__debezium_unavailable_value";
    let forms = [
        json!(text),
        json!("X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="),
        json!([text]),
        json!(text.as_bytes()),
        json!(["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]),
        json!({text: text}),
        json!(json!({text: text}).to_string()),
    ];
    for form in forms {
        let updated = event("u", Value::Null, json!({"big": form, "near": format!("{text}!")}));
        let row = json!({"_SINKD_UNCHANGED_big": true, "near": format!("{text}!")});
        for settings in [
            "",
            "transform = [{ type = 'Hash$Value', fields = 'big' }]",
            "transform = [{ type = 'ReplaceField$Value', include = 'big.a,near' }]",
        ] {
            assert_eq!(brief(settings, json!({"id": 1}), updated.clone())[0], row);
        }
    }
}

#[test]
fn unwrapped_events_upserts_and_documents_are_changes_too() {
    let (id, upsert) = (|| json!({"id": 1}), "changes = 'upsert'");
    let gone = json!({"id": 1, "__deleted": "true"});
    assert_eq!(brief("", id(), gone.clone()), json!([gone, "d", "id=1"]));
    assert_eq!(
        brief("transform = [{ type = 'MaskField$Value', fields = 'a' }]", id(), Value::Null),
        json!([{}, "d", "id=1"])
    );
    assert_eq!(
        brief(upsert, "k".into(), json!({"a": 2})),
        json!([{"a": 2, "RECORD_KEY": "k"}, "u", "k"])
    );
    assert_eq!(
        brief(&format!("{upsert}\nkey_format = 'json'"), id(), json!({"a": 2})),
        json!([{"id": 1, "a": 2}, "u", "id=1"])
    );
    assert_eq!(
        brief(&format!("{upsert}\nprimary_key = 'A'"), "k".into(), json!({"a": 2})),
        json!([{"a": 2}, "u", "a=2"])
    );

    let document = json!({"after": "{\"n\": 1}", "source": {"connector": "mongodb"}, "op": "c"});
    let row = brief("", json!({"id": "{\"$oid\": \"ab\"}"}), document);
    assert_eq!(row[0], json!({"_id": "ab", "document": "{\"n\": 1}"}));
    let unknown = json!({"after": null, "source": {"connector": "mongodb"}, "op": "u"});
    assert_eq!(
        brief("", json!({"id": "1"}), unknown)[0],
        json!({"_id": "1", "_SINKD_UNCHANGED_document": true})
    );
}

#[test]
fn what_changes_no_row_is_skipped_and_what_would_leave_a_wrong_one_is_bad() {
    for (key, value) in [
        (json!({"serverName": "db"}), json!({"ts_ms": 1})),
        (
            json!({"id": "5:9"}),
            json!({"status": "END", "id": "5:9", "event_count": 2, "data_collections": [], "ts_ms": 1}),
        ),
        (json!({"databaseName": "d"}), json!({"source": {}, "ddl": "DROP TABLE t"})),
        (json!({"prefix": "p"}), json!({"source": {}, "op": "m", "message": {}})),
        (Value::Null, Value::Null),
    ] {
        assert_eq!(change("", &key, &value, None), Ok(Value::Null), "{value}");
    }
    for row in
        [json!({"id": 1, "status": "END"}), json!({"id": "a", "status": "BEGIN", "ts_ms": 3})]
    {
        assert_eq!(brief("", json!({"id": 1}), row.clone())[0], row);
    }
    let by_a = "primary_key = 'a'";
    for (settings, value, problem) in [
        ("", event("u", Value::Null, Value::Null), "no `after`"),
        ("", event("x", Value::Null, json!({})), "an op"),
        ("", json!({"_Sinkd_key": 1}), "starts with _SINKD_"),
        (
            "format = 'json'",
            json!({"schema": {"type": "struct", "fields": []}, "payload": {}}),
            "connect-json",
        ),
        ("", json!([1]), "no row"),
        (by_a, event("u", json!({"a": 1}), json!({"a": 2})), "changes primary_key"),
        (by_a, event("d", json!({"id": 1, "a": ""}), Value::Null), "belongs to no row"),
        (by_a, Value::Null, "belongs to no row"),
    ] {
        let found = change(settings, &json!({"id": 1}), &value, None).unwrap_err();
        assert!(found.contains(problem), "{value}: {found}");
    }
}

#[test]
fn a_hashed_key_is_not_stored_in_the_clear_as_the_old_key() {
    let (settings, created) = (
        "transform = [{ type = 'Hash$Key', fields = 'id' }]\nmetadata = ['key', 'headers']",
        event("c", Value::Null, json!({"n": 1})),
    );
    let row = change(settings, &json!({"id": "second"}), &created, Some(r#"{"id":"first"}"#))
        .unwrap()
        .to_string();
    assert!(!row.contains("first") && !row.contains("second"), "{row}");
}

#[test]
fn envelopes_and_keys_are_read_in_every_format_of_a_registry() {
    let avro = [
        r#"{"type":"record","name":"Key","fields":[{"name":"id","type":"int"}]}"#,
        r#"{"type":"record","name":"Envelope","fields":[
            {"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"id","type":"int"},{"name":"n","type":"string"}]}]},
            {"name":"after","type":["null","Value"]},
            {"name":"source","type":{"type":"record","name":"Source","fields":[{"name":"lsn","type":["null","long"]}]}},
            {"name":"op","type":"string"}]}"#,
    ];
    let protobuf = [
        r#"syntax = "proto3"; message Key { int32 id = 1; }"#,
        r#"syntax = "proto3"; message Envelope { Value before = 1; Value after = 2; Source source = 3; string op = 4;
            message Value { int32 id = 1; string n = 2; } message Source { int64 lsn = 1; } }"#,
    ];
    let json = br#"{"after":{"id":7,"n":"x"},"source":{"lsn":9},"op":"c"}"#;
    for (name, [of_key, of_value], key, value) in [
        ("avro", avro, &b"\x0e"[..], &b"\x00\x02\x0e\x02x\x02\x12\x02c"[..]),
        (
            "protobuf",
            protobuf,
            b"\x00\x08\x07",
            b"\x00\x12\x05\x08\x07\x12\x01x\x1a\x02\x08\x09\x22\x01c",
        ),
        ("json-schema", [r#"{"type":"object"}"#; 2], br#"{"id":7}"#, json),
    ] {
        let route = route_with(&format!(
            "current_table = 'T'\nmetadata = []\nformat = '{name}'\n[registry]\nurl = 'http://localhost'"
        ));
        let [key, value] =
            [(1, key), (2, value)].map(|(id, bytes)| [&[0, 0, 0, 0, id], bytes].concat());
        let headers: Vec<(&str, Option<&str>)> = Vec::new();
        let record = Record {
            offset: 0,
            leader_epoch: None,
            timestamp: None,
            key: Some(&key),
            value: Some(&value),
            headers: &headers,
        };
        let row = testing::encode(
            &route,
            "t",
            0,
            &record,
            0,
            &[(1, route.format, of_key), (2, route.format, of_value)],
        );
        let row: Value = serde_json::from_str(&row.unwrap().unwrap()).unwrap();
        let found = ["id", "n", "_SINKD_OP", "_SINKD_KEY", "_SINKD_POSITION"].map(|it| &row[it]);
        assert_eq!(json!(found), json!([7, "x", "c", "id=7", "00000000000000000009"]), "{name}");
    }
}
