//! The `[snowflake]` section.

use std::path::{Path, PathBuf};
use std::time::Duration;

use secrecy::SecretString;
use serde::Deserialize;
use url::{Host, Url};

use super::{ConfigError, Name, document, require, values};

/// Snowflake's "4 MB", read as the smaller of its two meanings.
const MAX_REQUEST_BYTES: usize = 4_000_000;

const DOMAINS: [&str; 2] = [".snowflakecomputing.com", ".snowflakecomputing.cn"];

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Section {
    account: Option<String>,
    url: Option<String>,
    user: Option<String>,
    pub role: Option<Name>,
    pub warehouse: Option<Name>,
    pub database: Option<Name>,
    pub schema: Option<Name>,
    private_key: Option<SecretString>,
    private_key_file: Option<String>,
    private_key_passphrase: Option<SecretString>,
    oauth_token_file: Option<String>,
    ca_file: Option<String>,
    #[serde(deserialize_with = "values::flag")]
    create_tables: bool,
    #[serde(deserialize_with = "values::flag")]
    allow_plaintext: bool,
    #[serde(deserialize_with = "values::size")]
    max_request_size: usize,
    #[serde(deserialize_with = "values::duration")]
    request_timeout: Duration,
}

impl Default for Section {
    fn default() -> Self {
        Self {
            account: None,
            url: None,
            user: None,
            role: None,
            warehouse: None,
            database: None,
            schema: None,
            private_key: None,
            private_key_file: None,
            private_key_passphrase: None,
            oauth_token_file: None,
            ca_file: None,
            create_tables: true,
            allow_plaintext: false,
            max_request_size: MAX_REQUEST_BYTES,
            request_timeout: Duration::from_secs(60),
        }
    }
}

impl Section {
    /// As a JWT spells it.
    pub fn user(&self) -> Result<String, ConfigError> {
        let user = self.user.as_deref().unwrap_or_default().trim().trim_matches('"');
        require!(!user.is_empty(), "snowflake.user is required");
        Ok(user.to_uppercase())
    }
}

/// Where the credential comes from. Files are read again at each login.
#[derive(Clone)]
pub(crate) enum Login {
    Key { text: SecretString, passphrase: Option<SecretString> },
    KeyFile { path: PathBuf, passphrase: Option<SecretString> },
    OauthTokenFile(PathBuf),
}

#[derive(Clone)]
pub(crate) struct Snowflake {
    /// As a JWT spells it.
    pub account: String,
    pub url: Url,
    pub user: String,
    pub role: Option<Name>,
    pub warehouse: Option<Name>,
    pub login: Login,
    pub ca_file: Option<PathBuf>,
    pub create_tables: bool,
    allow_plaintext: bool,
    pub max_request_size: usize,
    pub request_timeout: Duration,
}

impl Snowflake {
    pub(super) fn new(section: Section, folder: &Path) -> Result<Self, ConfigError> {
        let url = section.url.as_deref().map(parse_url).transpose()?;
        let in_url = url
            .as_ref()
            .and_then(Url::domain)
            .filter(|host| DOMAINS.iter().any(|d| host.ends_with(d)));
        let account = section.account.as_deref().or(in_url).ok_or_else(|| {
            ConfigError("snowflake.account is required, such as \"myorg-myaccount\"".into())
        })?;
        let (account, host) = parse_account(account)?;
        let user = section.user()?;
        require!(
            (1000..=MAX_REQUEST_BYTES).contains(&section.max_request_size),
            "snowflake.max_request_size must be from \"1KB\" to Snowflake's limit of \"4MB\""
        );
        require!(
            section.ca_file.as_deref().is_none_or(is_path),
            "snowflake.ca_file holds PEM text; save it in a file, and give the path"
        );
        let snowflake = Self {
            account,
            url: url.map_or_else(|| parse_url(&host), Ok)?,
            user,
            login: login(&section, folder)?,
            role: section.role,
            warehouse: section.warehouse,
            ca_file: section.ca_file.map(|path| document::locate(folder, &path)),
            create_tables: section.create_tables,
            allow_plaintext: section.allow_plaintext,
            max_request_size: section.max_request_size,
            request_timeout: section.request_timeout,
        };
        snowflake.check_transport(&snowflake.url)?;
        Ok(snowflake)
    }

    /// Refuses to send credentials in the clear across a network.
    pub fn check_transport(&self, url: &Url) -> Result<(), ConfigError> {
        require!(
            url.scheme() == "https" || is_loopback(url) || self.allow_plaintext,
            "{url} would carry credentials unencrypted; use https://, or set \
             snowflake.allow_plaintext = true"
        );
        Ok(())
    }

    pub fn is_local(&self) -> bool {
        is_loopback(&self.url)
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

fn parse_url(written: &str) -> Result<Url, ConfigError> {
    let written = written.trim();
    let scheme = if written.contains("://") { "" } else { "https://" };
    let url = Url::parse(&format!("{scheme}{written}")).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password()) == ("", None)
            && (url.path(), url.query(), url.fragment()) == ("/", None, None)
    });
    url.ok_or_else(|| {
        ConfigError(
            "snowflake.url must be a host with no path or login, such as \
             \"https://myorg-myaccount.snowflakecomputing.com\""
                .into(),
        )
    })
}

/// Returns the account as a JWT spells it, and its host.
fn parse_account(written: &str) -> Result<(String, String), ConfigError> {
    let lower = written.trim().to_lowercase();
    let bare = lower.trim_start_matches("https://").trim_end_matches('/').trim_end_matches(":443");
    let (bare, domain) = DOMAINS
        .iter()
        .find_map(|domain| Some((bare.strip_suffix(domain)?, *domain)))
        .unwrap_or((bare, DOMAINS[0]));
    let mut labels: Vec<String> = bare.split('.').map(str::to_owned).collect();
    let legal = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    require!(
        labels.iter().all(|label| !label.is_empty() && label.chars().all(legal)),
        "snowflake.account {written:?} is not an account identifier; write it like \
         \"myorg-myaccount\" or \"ab12345.eu-west-1\""
    );
    // An account's name has no dash, and nearly every region's has: `myorg.myaccount` is the
    // form that SQL uses, while `ab12345.eu-west-1` is a locator.
    let is_place = |label: &str| label.contains('-') || ["privatelink", "global"].contains(&label);
    let names_cloud =
        labels.iter().skip(2).any(|label| ["aws", "azure", "gcp"].contains(&label.as_str()));
    if labels.len() > 1 && !is_place(&labels[1]) && !names_cloud {
        let name = labels.remove(1);
        labels[0] = format!("{}-{name}", labels[0]);
    }
    Ok((labels[0].to_uppercase(), labels.join(".").replace('_', "-") + domain))
}

/// Errors quote a path, so a key must not be taken for one.
fn is_path(text: &str) -> bool {
    !text.contains("-----") && text.len() < 1000
}

fn login(section: &Section, folder: &Path) -> Result<Login, ConfigError> {
    let passphrase = section.private_key_passphrase.clone();
    match (&section.private_key, &section.private_key_file, &section.oauth_token_file) {
        (Some(text), None, None) => Ok(Login::Key { text: text.clone(), passphrase }),
        (None, Some(path), None) => {
            require!(
                is_path(path),
                "snowflake.private_key_file holds a key, not a path; put it in snowflake.private_key"
            );
            Ok(Login::KeyFile { path: document::locate(folder, path), passphrase })
        }
        (None, None, Some(path)) => Ok(Login::OauthTokenFile(document::locate(folder, path))),
        _ => Err(ConfigError(
            "set exactly one of snowflake.private_key_file, private_key and oauth_token_file"
                .into(),
        )),
    }
}
