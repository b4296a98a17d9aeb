//! Apache Kafka with a listener for each way to log in.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr::null;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rdkafka::bindings::{self as sys, rd_kafka_ScramMechanism_t as Scram};
use rdkafka::producer::Producer;
use tempfile::TempDir;

use crate::support::PATIENCE;
use crate::support::kafka::{Kafka, free_port, producer};

const LISTENERS: [(&str, &str); 5] = [
    ("TLS", "SSL"),
    ("MUTUAL", "SSL"),
    ("PASSWORD", "SASL_SSL"),
    ("OAUTH", "SASL_SSL"),
    ("IAM", "SASL_SSL"),
];

const SETTINGS: &str = r#"
ssl.keystore.type=PEM
ssl.truststore.type=PEM
listener.name.mutual.ssl.client.auth=required
connections.max.reauth.ms=3600000
sasl.enabled.mechanisms=OAUTHBEARER
listener.name.password.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.password.plain.sasl.jaas.config=$.plain.PlainLoginModule required user_PLAIN="hunter2";
listener.name.password.scram-sha-256.sasl.jaas.config=$.scram.ScramLoginModule required;
listener.name.password.scram-sha-512.sasl.jaas.config=$.scram.ScramLoginModule required;
listener.name.oauth.oauthbearer.sasl.jaas.config=$.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";
listener.name.iam.oauthbearer.sasl.jaas.config=$.oauthbearer.OAuthBearerLoginModule required;
listener.name.iam.oauthbearer.sasl.server.callback.handler.class=MskIamValidator
"#;

/// Each mechanism with a password has one user, of its own name.
pub struct Listeners {
    ports: BTreeMap<&'static str, u16>,
    dir: TempDir,
}

impl Listeners {
    pub fn start() -> (Kafka, Self) {
        let ports = LISTENERS.map(|(name, _)| (name, free_port())).into();
        let listeners = Self { ports, dir: tempfile::tempdir().unwrap() };
        let dir = listeners.dir.path();
        issue_certificates(dir);
        compile_validator(dir);
        let kafka = Kafka::private(|port, controller| {
            let addresses =
                listeners.ports.keys().map(|name| format!(",{name}://{}", listeners.address(name)));
            let protocols =
                LISTENERS.map(|(name, protocol)| format!(",{name}:{protocol}")).concat();
            vec![
                format!(
                    "listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}{}",
                    String::from_iter(addresses)
                ),
                format!(
                    "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT{protocols}"
                ),
                format!("ssl.keystore.location={}", listeners.file("broker.pem").display()),
                format!("ssl.truststore.location={}", listeners.file("ca.pem").display()),
                format!("classpath={}", dir.display()),
                SETTINGS.replace('$', "org.apache.kafka.common.security"),
            ]
        });
        add_scram_user(&kafka, c"SCRAM-SHA-256", Scram::RD_KAFKA_SCRAM_MECHANISM_SHA_256);
        add_scram_user(&kafka, c"SCRAM-SHA-512", Scram::RD_KAFKA_SCRAM_MECHANISM_SHA_512);
        (kafka, listeners)
    }

    pub fn address(&self, listener: &str) -> String {
        format!("127.0.0.1:{}", self.ports[listener])
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn issue_certificates(dir: &Path) {
    let named = |name: &str| {
        let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params
    };
    let mut ca = named("a private CA");
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    std::fs::write(dir.join("ca.pem"), ca.pem()).unwrap();
    for name in ["broker", "client"] {
        let key = KeyPair::generate().unwrap();
        let pem = key.serialize_pem() + &named(name).signed_by(&key, &ca).unwrap().pem();
        std::fs::write(dir.join(format!("{name}.pem")), pem).unwrap();
    }
    for form in ["pkcs8 -topk8 -v2 aes-256-cbc -out client.key", "pkcs12 -export -out client.p12"] {
        let arguments = format!("{form} -in client.pem -passout pass:hunter2");
        run(Command::new("openssl").args(arguments.split(' ')).current_dir(dir));
    }
}

fn compile_validator(dir: &Path) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let jars = run(&mut Command::new(root.join("scripts/fetch-kafka")));
    let mut jars = std::fs::read_dir(jars.trim()).unwrap().map(|entry| entry.unwrap().path());
    let clients = jars.find(|jar| jar.to_string_lossy().contains("/kafka-clients-")).unwrap();
    // Debian's Java runtime has the compiler's module, but no javac command.
    run(Command::new("java")
        .args(["-XX:TieredStopAtLevel=1", "--module", "jdk.compiler/com.sun.tools.javac.Main"])
        .args([Path::new("-cp"), &clients, Path::new("-d"), dir])
        .arg(root.join("tests/kafka/MskIamValidator.java")));
}

/// The crate has no wrapper for this call.
fn add_scram_user(kafka: &Kafka, name: &CStr, mechanism: Scram) {
    let (owner, password) = (producer(&kafka.address, &[]), "hunter2");
    let client = owner.client().native_ptr();
    // SAFETY: the client outlives all that is made here, and each object is destroyed once.
    let code = unsafe {
        let mut user = sys::rd_kafka_UserScramCredentialUpsertion_new(
            name.as_ptr(),
            mechanism,
            4096,
            password.as_ptr(),
            password.len(),
            b"salt".as_ptr(),
            4,
        );
        let queue = sys::rd_kafka_queue_new(client);
        sys::rd_kafka_AlterUserScramCredentials(client, &mut user, 1, null(), queue);
        let event = sys::rd_kafka_queue_poll(queue, PATIENCE.as_millis() as i32);
        assert!(!event.is_null(), "Kafka did not answer");
        let code = sys::rd_kafka_event_error(event);
        sys::rd_kafka_event_destroy(event);
        sys::rd_kafka_queue_destroy(queue);
        sys::rd_kafka_UserScramCredentialAlteration_destroy(user);
        code
    };
    assert_eq!(code as i32, 0);
}
