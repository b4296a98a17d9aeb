//! Who may write, what a config from the API may use, and what the state topic has to be.

use serde_json::{Value, json};

use super::{add, connector, run};
use crate::support::api::{Api, TOKEN};
use crate::support::kafka::Kafka;
use crate::support::{Rig, wait_eq, wait_until};

#[test]
fn a_write_needs_the_token_and_may_not_come_from_another_sites_page() {
    let mut rig = Rig::new(Kafka::any());
    rig.topic(1);
    let sink = rig.writable().start();
    let (api, bearer) = (Api::writing(&sink, &rig.name), format!("Bearer {TOKEN}"));
    let http = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let token = ("authorization", &*bearer);
    for (headers, expected) in [
        (&[][..], 401),
        (&[("authorization", "Bearer open-sesamE")], 401),
        (&[("authorization", "Basic b3Blbi1zZXNhbWU6")], 401),
        (&[token, ("sec-fetch-site", "cross-site")], 403),
        (&[token, ("sec-fetch-site", "same-site")], 403),
        (&[token, ("origin", "http://127.0.0.1:1")], 403),
        (&[token, ("origin", "null")], 403),
        (&[token, ("content-type", "text/plain")], 415),
        (&[token, ("origin", sink.url())], 202),
    ] {
        assert_eq!(sink.status()["control"]["state"], "running");
        let request = http.put(format!("{}/connectors/{}/pause", sink.url(), rig.name)).body("{}");
        let response = headers
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, *value))
            .send()
            .unwrap();
        assert_eq!(response.status(), expected, "{headers:?}");
    }
    assert_eq!(api.get("/connectors/NAME/config")["http.token"], "[hidden]");
    api.expect(
        400,
        "POST /connectors",
        json!({"name": "a", "config": {"connector.class": "sinkd"}}),
    );
    assert_eq!(
        api.expect(200, "PUT /admin/loggers/root", json!({"level": "error"})),
        json!(["root"])
    );
    api.expect(202, "PUT /connectors/NAME/resume", Value::Null);
    sink.wait_for_log("set the pipeline's state to Running audit=true");

    let (code, output) = rig.set("http.listen = '0.0.0.0:0'").check();
    assert!(code == Some(2) && output.contains("unencrypted"), "{output}");
}

#[test]
fn a_connector_refers_only_to_what_the_worker_allows_and_never_reads_the_state_topic() {
    let mut rig = Rig::new(Kafka::any());
    let (topic, secrets) = (rig.topic(1), rig.emulator.dir().join("secrets"));
    std::fs::create_dir(&secrets).unwrap();
    std::fs::copy(rig.emulator.key_file(), secrets.join("key")).unwrap();
    rig.set("worker.allow.files = 'secrets'\nworker.allow.hosts = '127.0.0.1'").worker();
    let sink = rig.start();
    let (api, mut config) = (Api::writing(&sink, &topic), connector(&rig, &topic));
    let validate = "PUT /connector-plugins/SnowflakeStreamingSink/config/validate";
    for (key, value, expected) in [
        (
            "snowflake.private.key",
            format!("${{dir:{}:rsa_key.p8}}", rig.emulator.dir().display()),
            "worker.allow.files",
        ),
        ("snowflake.role.name", "${env:CARGO_PKG_NAME}".into(), "worker.allow.env"),
        (
            "sinkd.kafka.client.plugin.library.paths",
            "absent".into(),
            "worker.allow.client_properties",
        ),
        ("topics", format!("_sinkd-{}", rig.name), "state topic"),
    ] {
        let mut config = config.clone();
        config[key] = value.into();
        let refusal = api.expect(400, "PUT /connectors/NAME/config", config.clone());
        let verdict = api.expect(200, validate, config);
        assert!([refusal, verdict].iter().all(|it| it.to_string().contains(expected)), "{key}");
    }
    Api::of(&sink, "").expect(401, validate, config.clone());
    assert_eq!(api.get("/connectors"), json!([]));

    config["snowflake.private.key"] = format!("${{dir:{}:key}}", secrets.display()).into();
    (config["topics"], config["topics.regex"]) = (Value::Null, format!(".*{}.*", rig.name).into());
    assert_eq!(api.expect(200, validate, config.clone())["error_count"], 0);
    api.expect(201, "PUT /connectors/NAME/config", config);
    rig.kafka.produce(&topic, 0..1, 0..5);
    rig.expect_rows(&topic, 0..5);
    assert_eq!(api.get("/connectors/NAME/topics")[&topic]["topics"], json!([topic]));
}

#[test]
#[ignore = "needs Apache Kafka"]
fn a_state_topic_of_the_wrong_shape_is_refused_and_a_deleted_one_stops_nothing() {
    let mut rig = Rig::new(Kafka::real());
    let (topic, folder, state) = (rig.topic(1), rig.worker(), format!("_sinkd-{}", rig.name));
    add(&folder, &topic, "");
    for (partitions, policy, expected) in
        [(2, "compact", "2 partitions"), (1, "compact,delete", "would delete")]
    {
        rig.kafka.create_topic(&state, partitions, &[("cleanup.policy", policy)]);
        let sink = rig.start();
        wait_until("the cause", || run(&["status", "--url", sink.url()]).1.contains(expected));
        assert_eq!([sink.get("/readyz").0, sink.get("/connectors").0], [503, 503]);
        drop(sink);
        rig.kafka.delete_topic(&state);
    }

    std::fs::remove_file(folder.join(format!("{topic}.toml"))).unwrap();
    let sink = rig.start();
    let api = Api::writing(&sink, &topic);
    api.create(json!({"topics": topic}));
    rig.kafka.delete_topic(&state);
    wait_eq(Some(1), || sink.metric("sinkd_process_trouble", &["state_topic"]));
    rig.kafka.produce(&topic, 0..1, 0..5);
    rig.expect_rows(&topic, 0..5);
    api.expect(500, "PUT /connectors/NAME/pause", Value::Null);

    let _newcomer = rig.start();
    sink.wait_for_log("deleted and created again");
    assert_eq!(api.get("/connectors"), json!([topic]));
}
