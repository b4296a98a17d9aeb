//! Where the brokers are, and which of Connect's several logins to them becomes sinkd's one.

use super::document::{Section, Value};
use super::draft::{Draft, items};
use super::keys::Keys;
use super::{sasl, tls};

const BROKERS: &str = "bootstrap.servers";
const PROTOCOL: &str = "security.protocol";

fn is_security(key: &str) -> bool {
    ["security.", "sasl.", "ssl."].iter().any(|prefix| key.starts_with(prefix))
}

/// Takes the brokers and the security settings that the connector's consumers used.
pub(super) fn connection(consumer: &mut Keys, worker: &mut Keys, draft: &mut Draft) -> Keys {
    let own = consumer.take_if(|key| key == BROKERS || is_security(key));
    // Connect does not pass the worker's login to consumers, but the same listener would need one.
    let borrows =
        worker.get(PROTOCOL).is_some() && own.get(PROTOCOL).or(own.get(BROKERS)).is_none();
    if borrows {
        draft.warn("there is no consumer.security.protocol, so the worker's own login is used");
    }
    let mut connection = worker.take_if(|key| key == BROKERS || (borrows && is_security(key)));
    draft.ignore_all(connection.overlay(own), "the consumer has its own");
    connection
}

/// Checks that another of Connect's clients has the consumer's brokers and security settings. A
/// difference is refused if that client `is_needed`, and otherwise ignored.
pub(super) fn compare(consumer: &Keys, other: Keys, is_needed: bool, draft: &mut Draft) {
    for (key, setting) in other.into_entries() {
        let consumers = consumer.get(&key).map_or("", |setting| &setting.text);
        if key != BROKERS && !is_security(&key) {
            draft.ignore(&setting, "sinkd sets up its own clients for dead letters");
        } else if setting.text == consumers {
            continue;
        } else if is_needed {
            let why = "it differs from the consumer's, and sinkd writes dead letters with the same \
                       login to the same cluster. Let that login write to their topic, and remove this";
            draft.refuse(&setting.label, why);
        } else {
            draft.ignore(&setting, "sinkd connects only as the consumer did");
        }
    }
}

pub(super) fn translate(mut keys: Keys, draft: &mut Draft) {
    match keys.take(BROKERS) {
        Some(brokers) => {
            let brokers = draft.text(&brokers);
            let address = |broker: &str| broker.rsplit("://").next().unwrap_or(broker).to_owned();
            let addresses = Value::List(items(&brokers).map(address).collect());
            draft.set(Section::Kafka, "brokers", addresses);
        }
        None => draft.ask(
            Section::Kafka,
            "brokers",
            "KAFKA_BROKERS",
            "the brokers, which neither config names. If they need TLS or a login that the worker \
             supplied, as on MSK Connect, add it to [kafka.client] or [kafka.msk_iam]",
        ),
    }
    let protocols = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];
    let protocol = draft.choice(keys.take(PROTOCOL), &protocols);
    if let Some(protocol) = protocol {
        draft.set(Section::KafkaClient, PROTOCOL, protocol);
    }
    let protocol = protocol.unwrap_or_default();
    let (sasl, ssl) = (keys.take_under("sasl."), keys.take_under("ssl."));
    if protocol.starts_with("SASL") {
        sasl::translate(sasl, draft);
    } else {
        draft.ignore_all(sasl, "the security protocol has no SASL");
    }
    if protocol.ends_with("SSL") {
        tls::for_kafka(ssl, draft);
    } else {
        draft.ignore_all(ssl, "the security protocol has no TLS");
    }
    for (_, setting) in keys.into_entries() {
        draft.refuse(&setting.label, "sinkd has no such security setting");
    }
}
