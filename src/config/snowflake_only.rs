//! The settings of a command that talks to Snowflake alone. The other sections are not looked at,
//! so they may be left out.

use std::path::Path;

use config::ValueKind;
use serde::Deserialize;

use super::{ConfigError, Name, Object, Snowflake, document, require, snowflake};

pub(crate) struct SnowflakeOnly {
    pub snowflake: Snowflake,
    pub database: Name,
    pub schema: Name,
}

#[derive(Deserialize)]
struct File {
    snowflake: snowflake::Section,
}

impl SnowflakeOnly {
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
        }
        let mut unknown_keys = Vec::new();
        let parsed = document::interpret(written, folder, &environment, &mut unknown_keys);
        require!(unknown_keys.is_empty(), "{}", unknown_keys.join("\n"));
        let File { snowflake: section } = parsed?;
        let (database, schema) =
            section.database.clone().zip(section.schema.clone()).ok_or(ConfigError(
                "set snowflake.database and snowflake.schema, such as SC_DB and SC_SCHEMA".into(),
            ))?;
        Ok(Self { snowflake: Snowflake::new(section, folder)?, database, schema })
    }

    /// In the settings' database and schema.
    pub fn object(&self, name: Name) -> Object {
        Object { database: self.database.clone(), schema: self.schema.clone(), name }
    }
}
