//! The proxy between sinkd and Snowflake.

use std::net::IpAddr;

use secrecy::SecretString;
use url::Url;

use super::Section;
use crate::{ConfigError, require};

#[derive(Clone)]
pub struct Proxy {
    /// Has no login in it, so it may be shown.
    pub url: Url,
    pub login: Option<(String, SecretString)>,
    /// Hosts that bypass the proxy, in the syntax of `NO_PROXY`.
    pub bypass: String,
}

impl Proxy {
    pub(super) fn new(section: &Section) -> Result<Option<Self>, ConfigError> {
        let Some(written) = section.proxy.as_deref().map(str::trim) else {
            require!(
                section.proxy_user.is_none()
                    && section.proxy_password.is_none()
                    && section.no_proxy.is_empty(),
                "snowflake.proxy_user, proxy_password and no_proxy need snowflake.proxy"
            );
            return Ok(None);
        };
        let scheme = if written.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{written}")).ok().filter(super::is_bare_host);
        let url = url.ok_or(
            "snowflake.proxy must be a host and port, such as \"http://proxy.example.com:3128\"; a \
             login goes in proxy_user and proxy_password",
        )?;
        require!(
            section.proxy_user.is_some() == section.proxy_password.is_some(),
            "set both of snowflake.proxy_user and proxy_password, or neither"
        );
        let bypass: Result<Vec<_>, _> = section.no_proxy.iter().map(|it| exception(it)).collect();
        let login = section.proxy_user.clone().zip(section.proxy_password.clone());
        Ok(Some(Self { url, login, bypass: bypass?.join(",") }))
    }
}

/// Checks one bypass entry. Refuses one that could never match, as traffic would then go through
/// the proxy unnoticed.
fn exception(written: &str) -> Result<&str, ConfigError> {
    if written == "*" {
        return Ok("*,0.0.0.0/0,::/0");
    }
    let entry = written.strip_prefix("*.").unwrap_or(written).trim_matches(['[', ']']);
    let (address, bits) = entry.split_once('/').unwrap_or((entry, "0"));
    let is_network = address.parse().ok().zip(bits.parse::<u8>().ok()).is_some_and(
        |(address, bits): (IpAddr, u8)| bits <= if address.is_ipv4() { 32 } else { 128 },
    );
    let is_name = entry.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_'));
    require!(
        is_network || is_name,
        "snowflake.no_proxy: {written:?} is not a host, a domain such as \"*.example.com\" or a \
         network such as \"10.0.0.0/8\""
    );
    Ok(entry)
}
