//! Logging in to Snowflake with a key or a token file. `security` has the other credentials.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::support::emulator::Emulator;
use crate::support::kafka::Kafka;
use crate::support::{Rig, wait_eq, wait_until};

#[test]
fn a_token_is_renewed_before_it_expires() {
    let mut rig = Rig::with(Kafka::any(), Emulator::start(&["--token-lifetime", "10s"]));
    let topic = rig.topic(1);
    let (started, sink, mut end) = (std::time::Instant::now(), rig.start(), 0);
    wait_until("two renewals", || {
        rig.kafka.produce(&topic, 0..1, end..end + 1);
        end += 1;
        rig.stat("tokens_issued") >= 3
    });
    assert!(started.elapsed().as_secs() >= 5, "tokens were renewed long before their time");
    rig.expect_exactly(&topic, 0..end);
    assert_eq!(sink.metric("sinkd_retries_total", &["unauthorised"]), Some(0));
}

#[test]
fn one_token_serves_every_channel_and_one_replaces_it() {
    let mut rig = Rig::with(Kafka::any(), Emulator::start(&["--tls"]));
    let topic = rig.named().set("kafka.client.session.timeout.ms = 60000").topic(300);
    rig.kafka.produce(&topic, 0..300, 0..1);
    let sink = rig.start();
    rig.expect_exactly(&topic, 0..1);
    assert_eq!(rig.stat("tokens_issued"), 1);

    rig.emulator.expire_tokens();
    rig.kafka.produce(&topic, 0..300, 1..2);
    rig.expect_exactly(&topic, 0..2);
    assert_eq!(rig.stat("tokens_issued"), 2);
    assert_eq!(sink.metric("sinkd_channel_opens_total", &[]), Some(300));
}

#[test]
fn a_swapped_key_file_is_picked_up_without_a_restart() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.topic(1);
    let stranger = Emulator::start(&[]);
    let mounted = rig.emulator.dir().join("mounted.p8");
    std::fs::copy(stranger.key_file(), &mounted).unwrap();
    rig.kafka.produce(&topic, 0..1, 0..5);
    let sink = rig.set(&format!("snowflake.private_key_file = {mounted:?}")).start();
    sink.wait_for_log("Tried ORG-ACCOUNT.SINKD with key SHA256:");
    assert_eq!((sink.get("/readyz").0, sink.get("/healthz").0), (503, 200));
    wait_until("the cause", || sink.status()["troubles"].to_string().contains("SHA256:"));

    std::fs::copy(rig.emulator.key_file(), &mounted).unwrap();
    rig.wait_for_commit(&topic, 5);
    wait_eq(200, || sink.get("/readyz").0);

    // A file caught half written does not cost the key that works.
    std::fs::write(&mounted, "-----BEGIN").unwrap();
    rig.emulator.expire_tokens();
    rig.kafka.produce(&topic, 0..1, 5..10);
    rig.wait_for_commit(&topic, 10);
    assert_eq!(
        (rig.landed(&topic), sink.metric("sinkd_rebalances_total", &[])),
        (Vec::from_iter(0..10), Some(1))
    );
}

#[test]
fn an_oauth_token_can_stand_in_for_a_key() {
    let mut rig = Rig::with(Kafka::any(), Emulator::start(&["--oauth-token", "second-token"]));
    let topic = rig.topic(1);
    let mounted = rig.emulator.dir().join("token");
    std::fs::write(&mounted, "first-token\n").unwrap();
    rig.kafka.produce(&topic, 0..1, 0..5);
    let sink = rig
        .set(&format!("snowflake.private_key_file =\nsnowflake.oauth_token_file = {mounted:?}"))
        .start();
    sink.wait_for_log("with an OAuth token; compare");
    std::fs::write(&mounted, "second-token\n").unwrap();
    rig.wait_for_commit(&topic, 5);
    assert_eq!(rig.landed(&topic), Vec::from_iter(0..5));
    assert!(!sink.log().contains("first-token") && !sink.log().contains("second-token"));
}

#[test]
fn failures_of_the_login_and_of_sql_are_waited_out() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.topic(1);
    for call in ["hostname", "token", "sql", "status"] {
        rig.emulator.fault(json!({"on": call, "do": "status", "status": 503, "times": 1}));
        rig.emulator.fault(json!({"on": call, "do": "lose_reply", "times": 1}));
    }
    rig.kafka.produce(&topic, 0..1, 0..5);
    let _sink = rig.named().start();
    rig.expect_exactly(&topic, 0..5);
    assert_eq!((rig.stat("faults/503"), rig.stat("faults/lose_reply")), (4, 4));
}

fn openssl(dir: &Path, arguments: &str) -> Vec<u8> {
    let output = Command::new("openssl")
        .args(arguments.split(' '))
        .current_dir(dir)
        .output()
        .expect("openssl");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[test]
#[ignore = "needs openssl"]
fn keys_that_openssl_writes_load_with_its_fingerprint() {
    let mut rig = Rig::new(Kafka::any());
    rig.topic(1);
    let dir = rig.emulator.dir().to_owned();
    openssl(&dir, "rsa -in rsa_key.p8 -pubout -outform DER -out public.der");
    openssl(&dir, "dgst -sha256 -binary -out digest public.der");
    let fingerprint = String::from_utf8(openssl(&dir, "base64 -in digest")).unwrap();
    std::fs::write(dir.join("passphrase"), "secret\n").unwrap();
    rig.set("snowflake.private_key_file = 'key.pem'\nsnowflake.private_key_passphrase = '${file:passphrase}'");
    for (form, code, expected) in [
        ("rsa -traditional", 0, fingerprint.as_str()),
        ("pkcs8 -topk8 -v2 des3 -passout pass:secret", 0, &fingerprint),
        ("pkcs8 -topk8 -v2 des3 -v2prf hmacWithSHA1 -passout pass:secret", 0, &fingerprint),
        ("pkcs8 -topk8 -v2 aes-256-cbc -passout pass:secret", 0, &fingerprint),
        ("pkcs8 -topk8 -v2 des3 -passout pass:other", 2, "wrong passphrase"),
        ("pkcs8 -topk8 -v1 PBE-SHA1-3DES -passout pass:secret", 2, "convert it with"),
        ("rsa -pubout", 2, "this is a public key"),
    ] {
        openssl(&dir, &format!("{form} -in rsa_key.p8 -out key.pem"));
        let (found, output) = rig.check();
        assert!(found == Some(code) && output.contains(expected), "{form}: {output}");
    }
}
