//! The settings of a command that talks to Kafka alone. The other sections are not looked at, so
//! Snowflake's secrets need not be at hand.

use std::path::Path;

use config::ValueKind;
use serde::Deserialize;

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
        let text = document::read_text(path).map_err(ConfigError)?;
        Self::parse(&text, path.parent().unwrap_or(Path::new("")))
            .map_err(|error| ConfigError(format!("{}: {error}", path.display())))
    }

    fn parse(text: &str, folder: &Path) -> Result<Self, ConfigError> {
        let environment = document::environment();
        let mut written = document::merge(text, &environment)?;
        if let ValueKind::Table(sections) = &mut written.kind {
            sections.retain(|key, _| key == "name" || key == "kafka");
        }
        let mut unknown_keys = Vec::new();
        let parsed = document::interpret(written, folder, &environment, &mut unknown_keys);
        require!(unknown_keys.is_empty(), "{}", unknown_keys.join("\n"));
        let mut config: Self = parsed?;
        config.name = pipeline_name(&config.name)?;
        config.first_topic = config.kafka.topics.first().cloned();
        config.kafka.finish(&config.name)?;
        Ok(config)
    }
}
