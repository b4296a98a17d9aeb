//! The login to Kafka, from Java's `sasl.*` properties and its JAAS line.

use std::collections::BTreeMap;

use super::document::Section::{self, KafkaClient, KafkaOauth, MskIam};
use super::document::Value;
use super::draft::{Draft, short_class};
use super::jaas;
use super::keys::Keys;
use super::providers::is_one_reference;

const MECHANISMS: [&str; 5] =
    ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"];

/// Callback handlers whose work sinkd does itself.
const HANDLERS: [&str; 5] = [
    "IAMClientCallbackHandler",
    "IAMOAuthBearerLoginCallbackHandler",
    "OAuthBearerLoginCallbackHandler",
    "JaasClientOauthLoginCallbackHandler",
    "SaslClientCallbackHandler",
];

/// Options that change neither who logs in nor how.
const HARMLESS: [&str; 7] = [
    "serviceName",
    "awsDebugCreds",
    "awsStsRegion",
    "awsRoleSessionName",
    "awsMaxRetries",
    "awsMaxBackOffTimeMs",
    "awsAddDefaultProviders",
];

/// The JAAS options that are yet to be dealt with.
#[derive(Default)]
struct Options {
    label: String,
    values: BTreeMap<String, String>,
}

impl Options {
    fn take(&mut self, names: &[&str]) -> Option<String> {
        names.iter().filter_map(|name| self.values.remove(*name)).last()
    }
}

/// `keys` have had their `sasl.` prefix removed.
pub(super) fn translate(mut keys: Keys, draft: &mut Draft) {
    if keys.get("mechanism").is_none() {
        let why = "it is missing, and sinkd cannot honour Java's default of GSSAPI (Kerberos)";
        draft.refuse("sasl.mechanism", why);
    }
    let Some(mechanism) = draft.choice(keys.take("mechanism"), &MECHANISMS) else { return };
    let mut uses_iam = mechanism == "AWS_MSK_IAM";
    for key in ["login.callback.handler.class", "client.callback.handler.class", "login.class"] {
        let Some(handler) = draft.known(keys.take(key)) else { continue };
        uses_iam |= short_class(&handler.text).starts_with("IAM");
        if !HANDLERS.contains(&short_class(&handler.text)) {
            let why = "sinkd runs no Java. For OAUTHBEARER, another program can keep a token in \
                       the file of kafka.oauth.token_file";
            draft.refuse(&handler.label, why);
        }
    }
    let mut options = read_options(&mut keys, draft);
    if uses_iam {
        msk_iam(&mut options, draft);
    } else if mechanism == "OAUTHBEARER" {
        oauth(&mut keys, &mut options, draft);
    } else {
        draft.set(KafkaClient, "sasl.mechanism", mechanism);
        let login = [options.take(&["username"]), options.take(&["password"])];
        let keys = [("sasl.username", "KAFKA_USERNAME"), ("sasl.password", "KAFKA_PASSWORD")];
        credentials(KafkaClient, keys, login, draft);
    }
    for name in options.values.into_keys() {
        if HARMLESS.contains(&name.as_str()) {
            draft.ignored.push(format!("{}: sinkd has no use for its {name}", options.label));
        } else {
            let is_name = |c: char| c.is_ascii_alphabetic() || "._".contains(c);
            let name = if name.chars().all(is_name) { &name } else { "of an unknown name" };
            draft.refuse(&options.label, format!("sinkd cannot honour its option {name}"));
        }
    }
    draft.ignore_all(keys, "it tunes Java's login");
}

/// The JAAS line's options. There are none if the line is missing, or is a single reference.
fn read_options(keys: &mut Keys, draft: &mut Draft) -> Options {
    let Some(line) = keys.take("jaas.config") else { return Options::default() };
    let values = if is_one_reference(&line.text) {
        draft.ignore(&line, "the whole line is one reference, and sinkd needs its options apart");
        BTreeMap::new()
    } else {
        jaas::options(&draft.text(&line)).unwrap_or_else(|| {
            draft.refuse(&line.label, "it is not of the form Module required name=\"value\" ...;");
            BTreeMap::new()
        })
    };
    Options { label: line.label, values }
}

/// Sets the login name and the secret. One that is missing refers to an environment variable.
fn credentials(
    section: Section,
    [(who_key, who_variable), (secret_key, secret_variable)]: [(&str, &str); 2],
    [who, secret]: [Option<String>; 2],
    draft: &mut Draft,
) {
    let what = |key| format!("the {key} for Kafka, which the configs do not give by itself");
    match who {
        Some(who) => _ = draft.set(section, who_key, who),
        None => draft.ask(section, who_key, who_variable, &what(who_key)),
    }
    match secret {
        Some(secret) => draft.set_secret(section, secret_key, secret),
        None => draft.ask(section, secret_key, secret_variable, &what(secret_key)),
    }
}

fn msk_iam(options: &mut Options, draft: &mut Draft) {
    draft.document.open(MskIam);
    for (option, key) in [("awsRoleArn", "role_arn"), ("awsProfileName", "profile")] {
        if let Some(value) = options.take(&[option]) {
            draft.set(MskIam, key, value);
        }
    }
}

/// Takes the options of Apache Kafka's handler, and of Strimzi's.
fn oauth(keys: &mut Keys, options: &mut Options, draft: &mut Draft) {
    let mut either = |property: &str, names: &[&str]| {
        let own = keys.take(&format!("oauthbearer.{property}"));
        own.map(|setting| draft.text(&setting)).or(options.take(names))
    };
    let url = either("token.endpoint.url", &["oauth.token.endpoint.uri"]);
    let id = either("client.credentials.client.id", &["clientId", "oauth.client.id"]);
    let secret =
        either("client.credentials.client.secret", &["clientSecret", "oauth.client.secret"]);
    let scope = either("scope", &["scope", "oauth.scope"]);
    let Some(url) = url else {
        let why = "it is missing, and sinkd does not make OAUTHBEARER's unsigned tokens";
        return draft.refuse("sasl.oauthbearer.token.endpoint.url", why);
    };
    if let Some(path) = url.strip_prefix("file:") {
        draft.set(KafkaOauth, "token_file", path.strip_prefix("//").unwrap_or(path));
    } else {
        draft.set(KafkaOauth, "token_url", url);
        let keys = [("client_id", "KAFKA_CLIENT_ID"), ("client_secret", "KAFKA_CLIENT_SECRET")];
        credentials(KafkaOauth, keys, [id, secret], draft);
        if let Some(scope) = scope {
            draft.set(KafkaOauth, "scope", scope);
        }
    }
    let extensions = options.values.extract_if(.., |name, _| name.starts_with("extension_"));
    let extensions =
        extensions.map(|(name, value)| format!("{}={value}", &name["extension_".len()..]));
    let extensions = Vec::from_iter(extensions);
    if !extensions.is_empty() {
        draft.set(KafkaOauth, "extensions", Value::List(extensions));
    }
    let other_grant = keys.take_if(|key| {
        key.starts_with("oauthbearer.assertion.") || key == "oauthbearer.jwt.retriever.class"
    });
    for (_, setting) in other_grant.into_entries() {
        if short_class(&setting.text) != "ClientCredentialsJwtRetriever" {
            let why = "sinkd has only the client-credentials grant, or a token file";
            draft.refuse(&setting.label, why);
        }
    }
}
