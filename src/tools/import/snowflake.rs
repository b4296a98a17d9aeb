//! The account, the login to it, and the proxy on the way.

use sinkd_config::Name;
use url::Url;

use super::document::Section::{Snowflake, SnowflakeOauth};
use super::document::Value;
use super::draft::{Draft, items};
use super::keys::{Keys, Setting};
use super::providers::has_reference;

const OVERRIDES: &str = "snowflake.streaming.client.provider.override.map";

pub(super) fn translate(keys: &mut Keys, draft: &mut Draft) {
    if let Some(url) = draft.require(keys, "snowflake.url.name") {
        address(&url, keys.take(OVERRIDES), draft);
    }
    let user = draft.require(keys, "snowflake.user.name");
    draft.copy(user, Snowflake, "user");
    let role = keys.take("snowflake.role.name");
    let database = draft.require(keys, "snowflake.database.name");
    let schema = draft.require(keys, "snowflake.schema.name");
    for (key, name) in [("role", role.clone()), ("database", database), ("schema", schema)] {
        if let Some(Setting { label, text }) = &name
            && !has_reference(text)
            && Name::parse(text).is_err()
        {
            draft.refuse(label, "it is not one SQL name; put an unusual one in double quotes");
        }
        draft.copy(name, Snowflake, key);
    }
    match draft.choice(keys.take("snowflake.authenticator"), &["snowflake_jwt", "oauth"]) {
        Some("oauth") => oauth(keys, role, draft),
        _ => {
            let key = draft.require(keys, "snowflake.private.key");
            draft.copy_secret(key, Snowflake, "private_key");
            let passphrase = keys.take("snowflake.private.key.passphrase");
            draft.copy_secret(passphrase, Snowflake, "private_key_passphrase");
        }
    }
    proxy(keys, draft);
}

fn address(written: &Setting, overrides: Option<Setting>, draft: &mut Draft) {
    let (mut parts, mut others) = ([None, None, None], 0);
    let overrides = draft.known(overrides);
    for entry in overrides.iter().flat_map(|map| items(&map.text)) {
        let (key, value) = entry.split_once(':').unwrap_or((entry, ""));
        let is_key = |part| key.trim().eq_ignore_ascii_case(part);
        match ["scheme", "host", "port"].into_iter().position(is_key) {
            Some(part) => parts[part] = Some(value.trim().to_lowercase()),
            None => others += 1,
        }
    }
    if let Some(overrides) = overrides.as_ref().filter(|_| others > 0) {
        draft.ignore(overrides, "all but its scheme, host and port tune Snowflake's SDK");
    }
    if has_reference(&written.text) {
        if parts.iter().any(Option::is_some) {
            draft.refuse(OVERRIDES, "it changes a URL that is a reference; write the URL itself");
        }
        draft.copy(Some(written.clone()), Snowflake, "url");
        return;
    }
    let Some(url) = parse_url(&written.text) else {
        return draft.refuse(&written.label, "it is not of the form [https://]host[:port]");
    };
    let host = url.host_str().unwrap_or_default();
    draft.set(Snowflake, "account", host.split('.').next().unwrap_or(host));
    let [scheme, other_host, port] = parts;
    let port = port.or(url.port().map(|port| port.to_string()));
    let url = format!(
        "{}://{}{}",
        scheme.as_deref().unwrap_or(url.scheme()),
        other_host.as_deref().unwrap_or(host),
        port.map_or(String::new(), |port| format!(":{port}"))
    );
    let Some(url) = parse_url(&url) else {
        return draft.refuse(OVERRIDES, "its scheme, host and port do not make a URL");
    };
    draft.set(Snowflake, "url", url.origin().ascii_serialization());
    if url.scheme() == "http" {
        draft
            .set(Snowflake, "allow_plaintext", true)
            .because("The connector did not use TLS either.");
    }
}

fn parse_url(written: &str) -> Option<Url> {
    let scheme = if written.contains("://") { "" } else { "https://" };
    let url = Url::parse(&format!("{scheme}{written}")).ok()?;
    // Anything more than an origin has a login, a path or a query.
    (url.as_str() == url.origin().ascii_serialization() + "/" && url.scheme().starts_with("http"))
        .then_some(url)
}

fn oauth(keys: &mut Keys, role: Option<Setting>, draft: &mut Draft) {
    let id = draft.require(keys, "snowflake.oauth.client.id");
    draft.copy(id, SnowflakeOauth, "client_id");
    let secret = draft.require(keys, "snowflake.oauth.client.secret");
    draft.copy_secret(secret, SnowflakeOauth, "client_secret");
    draft.copy_secret(keys.take("snowflake.oauth.refresh.token"), SnowflakeOauth, "refresh_token");
    draft.copy(keys.take("snowflake.oauth.token.endpoint"), SnowflakeOauth, "token_url");
    let has_scope = draft.flag(keys.take("snowflake.oauth.include.scope")) == Some(true);
    match keys.take("snowflake.oauth.scope") {
        Some(scope) if !has_scope => {
            draft.refuse(&scope.label, "it needs snowflake.oauth.include.scope=true");
        }
        scope if has_scope => {
            let for_role =
                |role: Setting| Setting { text: format!("session:role:{}", role.text), ..role };
            draft.copy(scope.or(role.map(for_role)), SnowflakeOauth, "scope");
        }
        _ => {}
    }
}

/// Takes two settings that are only meaningful together.
fn pair(keys: &mut Keys, names: [&str; 2], draft: &mut Draft) -> Option<(Setting, Setting)> {
    let [first, second] = names.map(|name| keys.take(name));
    if first.is_some() != second.is_some() {
        draft.refuse(names[0], format!("set both it and {}, or neither", names[1]));
    }
    first.zip(second)
}

fn proxy(keys: &mut Keys, draft: &mut Draft) {
    let Some((host, port)) = pair(keys, ["jvm.proxy.host", "jvm.proxy.port"], draft) else {
        return;
    };
    let url = format!("http://{}:{}", draft.text(&host), draft.text(&port));
    draft.set(Snowflake, "proxy", url);
    if let Some((user, password)) = pair(keys, ["jvm.proxy.username", "jvm.proxy.password"], draft)
    {
        draft.copy(Some(user), Snowflake, "proxy_user");
        draft.copy_secret(Some(password), Snowflake, "proxy_password");
    }
    if let Some(hosts) = draft.known(keys.take("jvm.nonProxy.hosts")) {
        let patterns = hosts.text.split('|').map(str::trim).filter(|host| !host.is_empty());
        match patterns.map(exception).collect() {
            Some(list) => _ = draft.set(Snowflake, "no_proxy", Value::List(list)),
            None => draft.refuse(
                &hosts.label,
                "sinkd takes a * only as in *.example.com or 10.1.*; list the other hosts in full",
            ),
        }
    }
}

/// Translates one of Java's non-proxy host patterns into sinkd's syntax.
fn exception(pattern: &str) -> Option<String> {
    if pattern == "*" || !pattern.strip_prefix("*.").unwrap_or(pattern).contains('*') {
        return Some(pattern.into());
    }
    let network = pattern.trim_end_matches(".*").split('.').map(|octet| octet.parse::<u8>().ok());
    let network: Vec<u8> = network.collect::<Option<_>>()?;
    let mut address = [0; 4];
    address.get_mut(..network.len())?.copy_from_slice(&network);
    Some(format!("{}/{}", std::net::Ipv4Addr::from(address), 8 * network.len()))
}
