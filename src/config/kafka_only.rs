//! The settings of a command that talks to Kafka alone. The other sections are not looked at, so
//! Snowflake's secrets need not be at hand.

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{ConfigError, Kafka, document, pipeline_name, require};

#[derive(Deserialize)]
pub(crate) struct KafkaOnly {
    pub name: String,
    #[serde(default)]
    pub kafka: Kafka,
    /// In the order written, which `kafka.topics` does not keep.
    #[serde(skip)]
    pub first_topic: Option<String>,
}

impl KafkaOnly {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        load_sections(path, &["name", "kafka"], |mut config: Self, folder| {
            config.name = pipeline_name(&config.name)?;
            config.first_topic = config.kafka.topics.first().cloned();
            config.kafka.finish(&config.name, folder)?;
            Ok(config)
        })
    }
}

/// Reads these top-level keys alone. `finish` is given the folder where relative paths start.
pub(super) fn load_sections<Written: DeserializeOwned, T>(
    path: &Path,
    keys: &[&str],
    finish: impl FnOnce(Written, &Path) -> Result<T, ConfigError>,
) -> Result<T, ConfigError> {
    let text = document::read_text(path).map_err(ConfigError)?;
    let (folder, environment) = (path.parent().unwrap_or(Path::new("")), document::environment());
    let parse = || {
        let mut written = document::merge(&text, &environment)?;
        if let config::ValueKind::Table(sections) = &mut written.kind {
            sections.retain(|key, _| keys.contains(&key.as_str()));
        }
        let mut unknown_keys = Vec::new();
        let parsed = document::interpret(written, folder, &environment, &mut unknown_keys);
        require!(unknown_keys.is_empty(), "{}", unknown_keys.join("\n"));
        finish(parsed?, folder)
    };
    parse().map_err(|error| ConfigError(format!("{}: {error}", path.display())))
}
