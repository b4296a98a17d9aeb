//! The names in `[snowflake]`, for a command that may never connect. The account and the key are
//! not looked at, so they may be left out, or refer to secrets that are absent.

use std::path::Path;

use config::ValueKind;
use serde::Deserialize;

use super::{ConfigError, Name, document, require, snowflake};

const LOGIN_KEYS: [&str; 15] = [
    "account",
    "url",
    "private_key",
    "private_key_file",
    "private_key_passphrase",
    "oauth_token_file",
    "token",
    "token_file",
    "oauth",
    "ca_file",
    "ingest_url",
    "proxy",
    "proxy_user",
    "proxy_password",
    "no_proxy",
];

pub(crate) struct SnowflakeNames {
    pub database: Name,
    pub schema: Name,
    pub user: String,
    pub role: Option<Name>,
    pub warehouse: Option<Name>,
}

#[derive(Deserialize)]
struct File {
    snowflake: snowflake::Section,
}

impl SnowflakeNames {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let text = document::read_text(path).map_err(ConfigError)?;
        Self::parse(&text, path.parent().unwrap_or(Path::new("")))
            .map_err(|error| ConfigError(format!("{}: {error}", path.display())))
    }

    fn parse(text: &str, folder: &Path) -> Result<Self, ConfigError> {
        let environment = document::environment();
        let mut written = document::merge(text, &environment)?;
        if let ValueKind::Table(sections) = &mut written.kind {
            sections.retain(|key, _| key == "snowflake");
            if let Some(ValueKind::Table(keys)) = sections.values_mut().next().map(|s| &mut s.kind)
            {
                keys.retain(|key, _| !LOGIN_KEYS.contains(&key.as_str()));
            }
        }
        let mut unknown_keys = Vec::new();
        let parsed = document::interpret(written, folder, &environment, &mut unknown_keys);
        require!(unknown_keys.is_empty(), "{}", unknown_keys.join("\n"));
        let File { snowflake: section } = parsed?;
        let user = section.user()?;
        let (database, schema) = section.database.zip(section.schema).ok_or(ConfigError(
            "set snowflake.database and snowflake.schema, such as SC_DB and SC_SCHEMA".into(),
        ))?;
        Ok(Self { database, schema, user, role: section.role, warehouse: section.warehouse })
    }
}
