//! The way to the schema registry, from the settings of Confluent's converters.

use percent_encoding::percent_decode_str;

use super::document::Section::Registry;
use super::document::Value;
use super::draft::{Draft, items};
use super::keys::Keys;
use super::providers::split_around_references;
use super::tls;

pub(super) fn is_for_access(key: &str) -> bool {
    ["schema.registry.", "basic.auth.", "bearer.auth.", "proxy."]
        .iter()
        .any(|it| key.starts_with(it))
}

/// Takes the settings of each converter that uses a registry.
pub(super) fn translate(converters: Vec<Keys>, draft: &mut Draft) {
    let mut converters = converters.into_iter().map(|mut keys| {
        // The client takes each of its settings with or without this prefix.
        let prefixed = keys.take_under("schema.registry.");
        draft.ignore_all(keys.overlay(prefixed), "it is also set with schema.registry. in front");
        keys
    });
    let (Some(mut keys), for_keys) = (converters.next(), converters.next()) else { return };
    for (key, setting) in for_keys.unwrap_or_default().into_entries() {
        if keys.get(&key).map_or("", |values| &values.text) != setting.text {
            let why = "it differs from the value converter's, and sinkd has one registry and login";
            draft.refuse(&setting.label, why);
        }
    }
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
        // One reference that holds both.
        Some((both, None)) => draft.set_secret(Registry, "user", both.into()),
        None => {}
    }
    draft.choice(keys.take("bearer.auth.credentials.source"), &["STATIC_TOKEN"]);
    draft.copy_secret(keys.take("bearer.auth.token"), Registry, "token");
    tls::for_registry(keys.take_under("ssl."), draft);
    for key in ["proxy.host", "bearer.auth.logical.cluster", "bearer.auth.identity.pool.id"] {
        if let Some(setting) = keys.take(key) {
            draft.refuse(&setting.label, "[registry] has no such setting");
        }
    }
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
