//! The schema registry's settings, from those of Confluent's, Apicurio's and Glue's converters.

use percent_encoding::percent_decode_str;

use super::document::Section::{Glue, Registry};
use super::document::Value;
use super::draft::{Draft, items, short_class};
use super::keys::{Keys, Setting};
use super::providers::split_around_references;
use super::tls;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Vendor {
    Confluent,
    Apicurio,
    Glue,
}

impl Vendor {
    pub fn is_for_access(self, key: &str) -> bool {
        let starts: &[&str] = match self {
            Self::Confluent => &["schema.registry.", "basic.auth.", "bearer.auth.", "proxy."],
            Self::Apicurio => &["apicurio."],
            Self::Glue => {
                &["region", "endpoint", "assumeRoleArn", "proxyUrl", "secondaryDeserializer"]
            }
        };
        starts.iter().any(|start| key.starts_with(start))
    }
}

/// Takes the settings of each converter that uses a registry.
pub(super) fn translate(converters: Vec<(Vendor, Keys)>, draft: &mut Draft) {
    let mut converters = Vec::from_iter(converters.into_iter().map(|(vendor, mut keys)| {
        // The clients take each of their settings with or without a prefix.
        for prefix in ["schema.registry.", "apicurio.", "registry."] {
            let prefixed = keys.take_under(prefix);
            let replaced = keys.overlay(prefixed);
            draft.ignore_all(replaced, &format!("it is also set with {prefix} in front"));
        }
        (vendor, keys)
    }));
    if let [(vendor, keys), (other, others)] = &converters[..]
        && (*vendor == Vendor::Glue) == (*other == Vendor::Glue)
    {
        for (key, setting) in others.clone().into_entries() {
            if keys.get(&key).map_or("", |values| &values.text) != setting.text {
                let why =
                    "it differs from the value converter's, and sinkd has one registry and login";
                draft.refuse(&setting.label, why);
            }
        }
        converters.pop();
    }
    for (vendor, keys) in converters {
        match vendor {
            Vendor::Confluent => confluent(keys, draft),
            Vendor::Apicurio => apicurio(keys, draft),
            Vendor::Glue => glue(keys, draft),
        }
    }
}

fn apicurio(mut keys: Keys, draft: &mut Draft) {
    addresses(&mut keys, draft);
    draft.copy(keys.take("auth.username"), Registry, "user");
    draft.copy_secret(keys.take("auth.password"), Registry, "password");
    let chosen = draft.choice(keys.take("use-id"), &["globalId", "contentId"]);
    let is_legacy = |handler: Setting| short_class(&handler.text) == "Legacy4ByteIdHandler";
    // Serializers that write four-byte ids wrote global ids by default until Apicurio 3.
    let is_short = draft.flag(keys.take("as-confluent")) == Some(true)
        || keys.take("id-handler").is_some_and(is_legacy);
    match chosen {
        Some("contentId") => _ = draft.set(Registry, "apicurio_id", "content"),
        _ if chosen.is_some() || is_short => _ = draft.set(Registry, "apicurio_id", "global"),
        _ => {}
    }
    let login = keys.take_if(|key| key.starts_with("auth.") || key.contains("ssl."));
    for (_, setting) in login.into_entries() {
        draft.refuse(&setting.label, "give the login and certificates in [registry] instead; OAuth needs registry.token_file");
    }
    if let Some(encoding) =
        keys.take("avro.encoding").filter(|it| it.text.eq_ignore_ascii_case("json"))
    {
        draft.refuse(&encoding.label, "sinkd reads only Avro's binary encoding");
    }
    draft.ignore_all(keys, "sinkd finds each schema by the id in its record");
}

fn glue(mut keys: Keys, draft: &mut Draft) {
    if !draft.copy(keys.take("region"), Glue, "region") {
        draft.ask(Glue, "region", "AWS_REGION", "the region of the Glue Schema Registry");
    }
    draft.copy(keys.take("assumeRoleArn"), Glue, "role_arn");
    if let Some(endpoint) = keys.take("endpoint") {
        draft.ignore(&endpoint, "set AWS_ENDPOINT_URL_GLUE to it, unless it is the region's own");
    }
    draft.ignore_all(
        keys,
        "sinkd goes by HTTPS_PROXY, and reads other registries' records once registry.url is set",
    );
}

fn confluent(mut keys: Keys, draft: &mut Draft) {
    let login_in_url = addresses(&mut keys, draft);
    let source = draft.choice(keys.take("basic.auth.credentials.source"), &["URL", "USER_INFO"]);
    let login = match source {
        Some("USER_INFO") => keys.take("basic.auth.user.info").map(|info| draft.text(&info)),
        _ => login_in_url,
    };
    match login.as_deref().map(|login| (login, split_around_references(login, ':'))) {
        Some((_, Some((user, password)))) => {
            draft.set(Registry, "user", user);
            draft.set_secret(Registry, "password", password.into());
        }
        // One reference holds both the user and the password.
        Some((both, None)) => draft.set_secret(Registry, "user", both.into()),
        None => {}
    }
    draft.choice(keys.take("bearer.auth.credentials.source"), &["STATIC_TOKEN"]);
    draft.copy_secret(keys.take("bearer.auth.token"), Registry, "token");
    tls::for_registry(keys.take_under("ssl."), draft);
    draft.copy(keys.take("bearer.auth.logical.cluster"), Registry, "logical_cluster");
    draft.copy(keys.take("bearer.auth.identity.pool.id"), Registry, "identity_pool_id");
    draft.forbid(&mut keys, "proxy.host", "[registry] has no such setting");
    draft.ignore_all(keys, "the login to the registry does not use it");
}

/// Sets the URLs, and returns the `user:password` that they had.
fn addresses(keys: &mut Keys, draft: &mut Draft) -> Option<String> {
    let Some(urls) = keys.take("url") else {
        let what = "the schema registry's URL, which the converter's settings lack";
        draft.ask(Registry, "url", "SCHEMA_REGISTRY_URL", what);
        return None;
    };
    let (urls, mut login) = (draft.text(&urls), None);
    let without_login = items(&urls).map(|url| {
        let (scheme, rest) = url.split_once("://").unwrap_or((url, ""));
        let Some((user_info, host)) = split_around_references(rest, '@') else { return url.into() };
        login = Some(percent_decode_str(user_info).decode_utf8_lossy().into_owned());
        format!("{scheme}://{host}")
    });
    draft.set(Registry, "url", Value::List(without_login.collect()));
    login
}
