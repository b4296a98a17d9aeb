//! Java's `ssl.*` properties, for Kafka and for the registry. Keys here are without the `ssl.`.

use std::sync::LazyLock;

use regex::Regex;

use super::document::Section::{KafkaClient, Registry};
use super::draft::Draft;
use super::keys::{Keys, Setting};
use super::providers::has_reference;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Pem,
    Pkcs12,
    Jks,
}

/// Takes a store's location and type. Java opens a PKCS#12 file even as its default of JKS.
fn store(name: &str, keys: &mut Keys, draft: &mut Draft) -> Option<(Setting, Kind)> {
    let kind = draft.choice(keys.take(&format!("{name}.type")), &["JKS", "PKCS12", "PEM"]);
    let location = keys.take(&format!("{name}.location"))?;
    let is_pkcs12 = [".p12", ".pfx"].iter().any(|end| location.text.to_lowercase().ends_with(end));
    let kind = match kind {
        Some("PEM") => Kind::Pem,
        _ if is_pkcs12 || kind == Some("PKCS12") => Kind::Pkcs12,
        _ => Kind::Jks,
    };
    Some((location, kind))
}

fn for_shell(location: &Setting) -> String {
    if has_reference(&location.text) || location.text.contains(char::is_control) {
        return "STORE".into();
    }
    format!("'{}'", location.text.replace('\'', r"'\''"))
}

/// The file of trusted certificates, if there is one that sinkd can read.
fn trusted(keys: &mut Keys, draft: &mut Draft) -> Option<Setting> {
    let (location, kind) = store("truststore", keys, draft)?;
    if kind != Kind::Pem {
        let why = format!(
            "sinkd reads certificates as PEM. Run `keytool -list -rfc -keystore {} > ca.pem`, and \
             name that file, with ssl.truststore.type=PEM. For a public CA, just remove this key",
            for_shell(&location)
        );
        draft.refuse(&location.label, why);
        return None;
    }
    Some(location)
}

fn to_pkcs12(location: &Setting) -> String {
    let store = for_shell(location);
    format!(
        "`keytool -importkeystore -srckeystore {store} -destkeystore client.p12 -deststoretype PKCS12`"
    )
}

pub(super) fn for_kafka(mut keys: Keys, draft: &mut Draft) {
    let roots = trusted(&mut keys, draft);
    draft.copy(roots, KafkaClient, "ssl.ca.location");
    match store("keystore", &mut keys, draft) {
        None => {}
        Some((location, Kind::Pem)) => {
            draft.copy(Some(location.clone()), KafkaClient, "ssl.certificate.location");
            draft.copy(Some(location), KafkaClient, "ssl.key.location");
        }
        Some((location, Kind::Pkcs12)) => {
            draft.copy(Some(location), KafkaClient, "ssl.keystore.location");
            draft.copy_secret(keys.take("keystore.password"), KafkaClient, "ssl.keystore.password");
        }
        Some((location, Kind::Jks)) => {
            let why = format!(
                "sinkd cannot read a JKS store. Run {}, and name that file, with \
                 ssl.keystore.type=PKCS12",
                to_pkcs12(&location)
            );
            draft.refuse(&location.label, why);
        }
    }
    let mut pem = |key| keys.take(key).map(|found| Setting { text: refold(&found.text), ..found });
    draft.copy(pem("truststore.certificates"), KafkaClient, "ssl.ca.pem");
    draft.copy(pem("keystore.certificate.chain"), KafkaClient, "ssl.certificate.pem");
    draft.copy_secret(pem("keystore.key"), KafkaClient, "ssl.key.pem");
    draft.copy_secret(keys.take("key.password"), KafkaClient, "ssl.key.password");
    if skips_host_check(&mut keys, draft).is_some() {
        draft
            .set(KafkaClient, "ssl.endpoint.identification.algorithm", "none")
            .because("As in Connect, a broker's name is not compared with its certificate.");
    }
    leave(keys, draft);
}

pub(super) fn for_registry(mut keys: Keys, draft: &mut Draft) {
    let roots = trusted(&mut keys, draft);
    draft.copy(roots, Registry, "ca_file");
    match store("keystore", &mut keys, draft) {
        None => {}
        Some((location, Kind::Pem)) => {
            draft.copy(Some(location.clone()), Registry, "cert_file");
            draft.copy(Some(location), Registry, "key_file");
            draft.copy_secret(keys.take("key.password"), Registry, "key_passphrase");
        }
        Some((location, kind)) => {
            let (first, store) = match kind {
                Kind::Jks => (format!("{}, then ", to_pkcs12(&location)), "client.p12".into()),
                _ => (String::new(), for_shell(&location)),
            };
            let why = format!(
                "sinkd reads a key for the registry as PEM. Run {first}`openssl pkcs12 -in {store} \
                 -out client.pem`, and name that file, with ssl.keystore.type=PEM"
            );
            draft.refuse(&location.label, why);
        }
    }
    for key in ["truststore.certificates", "keystore.certificate.chain", "keystore.key"] {
        draft.forbid(&mut keys, key, "save it in a file, and name that as a store of type PEM");
    }
    if let Some(setting) = skips_host_check(&mut keys, draft) {
        let why = "sinkd always compares the registry's name with its certificate";
        draft.refuse(&setting.label, why);
    }
    leave(keys, draft);
}

/// The setting that turns host name verification off, which it does by being empty.
fn skips_host_check(keys: &mut Keys, draft: &mut Draft) -> Option<Setting> {
    let algorithm = draft.known(keys.take_even_empty("endpoint.identification.algorithm"));
    algorithm.filter(|algorithm| !algorithm.text.eq_ignore_ascii_case("https"))
}

fn leave(mut keys: Keys, draft: &mut Draft) {
    let why = "sinkd runs no Java; give its certificates and key as PEM";
    draft.forbid(&mut keys, "engine.factory.class", why);
    let passwords = keys.take_if(|key| key.ends_with("password"));
    draft.ignore_all(passwords, "there is nothing that it opens");
    draft.ignore_all(keys, "sinkd negotiates TLS with its own defaults");
}

/// Java takes PEM on one line, as `.properties` leaves it, but OpenSSL does not.
fn refold(pem: &str) -> String {
    static BLOCK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\s*(-----BEGIN [A-Z ]+-----)([A-Za-z0-9+/=\s]+)(-----END [A-Z ]+-----)\s*")
            .expect("a valid pattern")
    });
    let refolded = BLOCK.replace_all(pem, |block: &regex::Captures| {
        let body = Vec::from_iter(block[2].chars().filter(|c| !c.is_whitespace()));
        let lines = body.chunks(64).map(|line| String::from_iter(line) + "\n");
        format!("{}\n{}{}\n", &block[1], String::from_iter(lines), &block[3])
    });
    refolded.into_owned()
}
