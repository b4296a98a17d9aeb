//! References to AWS Secrets Manager.

use serde_json::json;

use super::aws::StandIn;
use super::{Attempt, assert_discreet};
use crate::support::Rig;
use crate::support::kafka::{Kafka, free_port};
use crate::support::sink::Sink;

fn rig_and_secrets() -> (Rig, String, StandIn) {
    let (mut rig, aws) = (Rig::new(Kafka::any()), StandIn::start());
    let (topic, key) = (rig.topic(1), std::fs::read_to_string(rig.emulator.key_file()).unwrap());
    aws.put_secret("prod/snowflake", &json!({"user": "sinkd", "key": key, "tasks": 2}).to_string());
    aws.put_secret("plain", "hunter2\n");
    rig.set("snowflake.private_key_file =\nsnowflake.private_key = '${secretsmanager:prod/snowflake#key}'");
    (rig, topic, aws)
}

#[test]
fn each_secret_is_fetched_once_and_never_shown() {
    let (mut rig, topic, aws) = rig_and_secrets();
    rig.set(
        "snowflake.user = '${secretsmanager:prod/snowflake#user}'
         kafka.tasks = '${secretsmanager: prod/snowflake # tasks }'
         snowflake.private_key_passphrase = '${secretsmanager:plain}'",
    );
    rig.kafka.produce(&topic, 0..1, 0..3);
    aws.throttle(2);
    let sink = Sink::start_as(aws.sinkd(), &rig.write_config());
    rig.wait_for_commit(&topic, 3);
    assert_eq!((rig.landed(&topic), sink.tasks().len()), (vec![0, 1, 2], 2));
    assert_eq!(aws.take_fetched(), ["prod/snowflake", "plain"]);
    let shown = sink.get(&format!("/connectors/{}/config", rig.name)).1;
    assert!(shown.contains("${secretsmanager:plain}") && !shown.contains("PRIVATE KEY"), "{shown}");
    assert_discreet(&(shown + &sink.log()));

    // This one loads its settings outside a runtime, and does not look at the key.
    Attempt::start(aws.sinkd(), &rig, "setup --print").expect(0, "SINKD");
    assert_eq!(aws.take_fetched(), ["prod/snowflake"]);
}

#[test]
fn the_region_and_the_endpoint_can_be_given_apart() {
    let (mut rig, _, aws) = rig_and_secrets();
    for id in ["eu-west-1/", "arn:aws:secretsmanager:eu-west-1:111122223333:secret:"] {
        rig.set(&format!("snowflake.private_key = '${{secretsmanager:{id}prod/snowflake#key}}'"));
        let mut sinkd = aws.sinkd();
        sinkd.env("AWS_REGION", "us-east-2").env("AWS_ENDPOINT_URL_SECRETS_MANAGER", &aws.url);
        sinkd.env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", free_port()));
        Attempt::start(sinkd, &rig, "check").expect(0, "with key SHA256:");
    }
}

#[test]
fn each_failure_names_the_setting_and_the_fix() {
    let (mut rig, _, aws) = rig_and_secrets();
    let with = |name: &str, value: &str| {
        let mut sinkd = aws.sinkd();
        sinkd.env(name, value);
        sinkd
    };
    let closed = format!("http://127.0.0.1:{}", free_port());
    let failures = [
        (
            "absent",
            aws.sinkd(),
            "snowflake.private_key: cannot get the secret absent: Secrets Manager in eu-west-1 answered ResourceNotFoundException (no); check the name",
        ),
        ("prod/snowflake#kee", aws.sinkd(), "the secret prod/snowflake has no key \"kee\""),
        ("plain#key", aws.sinkd(), "the secret plain is not a JSON object"),
        ("", aws.sinkd(), "write it as ${secretsmanager:ID}"),
        ("plain", aws.sinkd_without_keys(), "no AWS credentials"),
        ("plain", with("AWS_SECRET_ACCESS_KEY", "hunter2"), "check the AWS credentials"),
        ("plain", with("AWS_REGION", ""), "set AWS_REGION"),
        ("plain", with("AWS_ENDPOINT_URL", &closed), "no reply from 127.0.0.1"),
    ];
    let attempts = failures.map(|(id, sinkd, text)| {
        rig.set(&format!("snowflake.private_key = '${{secretsmanager:{id}}}'"));
        (Attempt::start(sinkd, &rig, "check"), text)
    });
    attempts.into_iter().for_each(|(attempt, text)| attempt.expect(2, text));
}
