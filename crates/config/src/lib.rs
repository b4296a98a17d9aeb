//! Typed settings, read from `sink.toml` and the environment. Nothing here runs anything.

mod column;
pub mod document;
pub mod kafka;
pub mod lake;
mod name;
mod partial;
mod properties;
mod redact;
pub mod registry;
mod route;
mod row;
mod rules;
mod shares;
pub mod snowflake;
pub mod takeover;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod transform;
mod values;

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use sinkd_util::MIB;

pub use column::{CONTENT_COLUMN, Column, ColumnType, METADATA_COLUMN};
pub use kafka::{Assignor, Kafka, MAX_TASKS, Start, check_topic_name};
pub use lake::Lake;
pub use name::{Name, Object};
pub use partial::{Access, KafkaOnly, SnowflakeNames, SnowflakeOnly};
pub use properties::parse_properties;
pub use registry::Registry;
pub use route::{DestinationKind, Reach, Route, Routes, Target};
pub use row::{
    ColumnNames, Format, HeaderFormat, Layout, MetadataField, MetadataFields, OnMismatch,
    TableNames, TableType, Tombstones, Types,
};
pub use shares::Shares;
pub use snowflake::{Login, Snowflake};
pub use takeover::Takeover;
pub use transform::Transform;
use values::choices;

/// A mistake in the settings. The process exits with 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

impl From<&str> for ConfigError {
    fn from(message: &str) -> Self {
        Self(message.into())
    }
}

/// Returns a [`ConfigError`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::ConfigError(format!($($message)+)));
        }
    };
}
use require;

/// Has no `Debug`, because it holds secrets.
pub struct Config {
    pub name: String,
    pub kafka: Kafka,
    pub buffer: Buffer,
    /// `snowflake` and `lake` are each set if some route may write there.
    pub snowflake: Option<Snowflake>,
    pub lake: Option<Lake>,
    pub routes: Routes,
    pub registry: Option<Registry>,
    pub named: Named,
    pub takeover: Takeover,
    pub errors: Errors,
    pub listen: SocketAddr,
    /// The settings as written, by dotted key, with secrets hidden.
    pub redacted: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: String,
    #[serde(default)]
    kafka: Kafka,
    #[serde(default)]
    buffer: Buffer,
    snowflake: Option<snowflake::Section>,
    #[serde(default)]
    lake: lake::Section,
    #[serde(default)]
    defaults: route::Rule,
    #[serde(default)]
    route: Vec<route::Rule>,
    registry: Option<registry::Section>,
    #[serde(default)]
    named: Named,
    #[serde(default)]
    takeover: Takeover,
    #[serde(default)]
    errors: Errors,
    #[serde(default)]
    http: Http,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let (config, unknown_keys) = Self::load_leniently(path)?;
        require!(unknown_keys.is_empty(), "{}: {}", path.display(), unknown_keys.join("\n"));
        Ok(config)
    }

    /// Returns the settings and messages about any unknown keys, if the rest is usable.
    pub fn load_leniently(path: &Path) -> Result<(Self, Vec<String>), ConfigError> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let environment = document::environment();
        let text = sinkd_util::files::read_text(path).map_err(ConfigError)?;
        let mut problems = Vec::new();
        match Self::parse(&text, folder, &environment, &mut problems) {
            Ok(config) => Ok((config, problems)),
            Err(error) => {
                problems.push(error.0);
                problems.extend(document::overrides_in_force(&environment));
                Err(ConfigError(format!("{}: {}", path.display(), problems.join("\n"))))
            }
        }
    }

    /// `folder` is where relative paths start.
    pub fn parse(
        text: &str,
        folder: &Path,
        environment: &document::Environment,
        unknown_keys: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let written = document::merge(text, environment)?;
        let redacted = redact::redact(&written);
        let mut file: File = document::interpret(written, folder, environment, unknown_keys)?;
        let name = pipeline_name(&file.name)?;
        file.kafka.finish(&name, folder)?;
        require!(
            file.buffer.memory >= 16 * MIB,
            "buffer.memory is {} bytes, but it covers the whole process; give it at least \"16MiB\"",
            file.buffer.memory
        );
        require!(file.named.parallel_opens <= 1000, "named.parallel_opens can be at most 1000");
        file.errors.validate(&file.kafka)?;
        let mut routes = Routes::new(file.defaults, file.route, file.snowflake.as_ref())?;
        let used = routes.destinations(&file.kafka);
        let has_lake = used.contains(&DestinationKind::Lake);
        require!(
            has_lake || file.snowflake.is_some(),
            "the [snowflake] section is missing; add it, or give every topic destination = \"lake\", in \
             [defaults] and in any [[route]] that has a destination"
        );
        let lake = has_lake.then(|| Lake::new(file.lake, folder)).transpose()?;
        routes.lake_url = lake.as_ref().map(|lake| lake.url.clone());
        let streams = used.iter().any(|kind| *kind != DestinationKind::Lake);
        let snowflake = file.snowflake.filter(|_| streams);
        for topic in &file.kafka.topics {
            routes.resolve(topic)?;
        }
        let registry = file.registry.map(|section| Registry::new(section, folder)).transpose()?;
        if let Some(format) = routes.formats().find(|format| format.needs_registry()) {
            require!(
                registry.is_some(),
                "format \"{format}\" takes its schemas from a registry; set registry.url, or registry.glue.region"
            );
        }
        Ok(Self {
            name,
            registry,
            takeover: file.takeover,
            kafka: file.kafka,
            buffer: file.buffer,
            snowflake: snowflake.map(|section| Snowflake::new(section, folder)).transpose()?,
            lake,
            routes,
            named: file.named,
            errors: file.errors,
            listen: file.http.address()?,
            redacted,
        })
    }

    /// The limit on a request, before compression. It also limits a row, whatever its destination.
    pub fn max_request_size(&self) -> usize {
        self.snowflake.as_ref().map_or(snowflake::MAX_REQUEST_BYTES, |it| it.max_request_size)
    }

    /// Whether sinkd may run SQL on the routes' tables.
    pub fn creates_tables(&self) -> bool {
        self.snowflake.as_ref().is_some_and(|snowflake| snowflake.create_tables)
    }

    /// The longest that a record can be buffered before it is sent, under these settings.
    pub fn longest_wait(&self) -> Duration {
        self.buffer.flush_time + self.lake.as_ref().map_or(Duration::ZERO, |lake| lake.file_time)
    }

    /// Whether the sink reads `topic`.
    pub fn reads(&self, topic: &str) -> bool {
        match &self.kafka.topics_regex {
            None => self.kafka.topics.iter().any(|listed| listed == topic),
            Some(pattern) => {
                let internal = matches!(
                    topic,
                    "__consumer_offsets" | "__transaction_state" | "__share_group_state"
                );
                let dead_letters = self.errors.dead_letter_topic.as_deref() == Some(topic);
                let excluded =
                    self.kafka.topics_exclude.as_ref().is_some_and(|it| it.is_match(topic));
                pattern.is_match(topic) && !internal && !dead_letters && !excluded
            }
        }
    }
}

fn pipeline_name(written: &str) -> Result<String, ConfigError> {
    let name = written.trim();
    require!(
        !name.is_empty() && name.len() <= 200 && !name.contains(char::is_control),
        "name must be 1 to 200 printable characters, such as \"sales\""
    );
    Ok(name.to_owned())
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Buffer {
    #[serde(deserialize_with = "values::duration")]
    pub flush_time: Duration,
    /// Encoded bytes, before compression.
    #[serde(deserialize_with = "values::size")]
    pub size: usize,
    #[serde(deserialize_with = "values::count")]
    pub count: usize,
    /// The memory budget of the whole process.
    #[serde(deserialize_with = "values::size")]
    pub memory: usize,
}

impl Default for Buffer {
    fn default() -> Self {
        Self { flush_time: Duration::from_secs(1), size: MIB, count: 100_000, memory: 256 * MIB }
    }
}

choices! {
    /// What to do about a risk that only a person can accept.
    enum Caution { Hold, Continue }
}

/// Settings of `destination = "named"`.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Named {
    #[serde(deserialize_with = "values::count")]
    pub requests_per_second: usize,
    #[serde(deserialize_with = "values::size")]
    pub bytes_per_second: usize,
    #[serde(deserialize_with = "values::count")]
    pub parallel_opens: usize,
    #[serde(deserialize_with = "values::duration")]
    pub stall_timeout: Duration,
    pub on_missing_token: Caution,
}

impl Default for Named {
    fn default() -> Self {
        Self {
            requests_per_second: 10,
            bytes_per_second: 20_000_000,
            parallel_opens: 50,
            stall_timeout: Duration::from_secs(120),
            on_missing_token: Caution::Continue,
        }
    }
}

choices! {
    #[derive(Default)]
    enum Tolerance { #[default] None, All }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Errors {
    pub tolerance: Tolerance,
    pub dead_letter_topic: Option<String>,
    /// Write through an elastic channel to a table that keeps no log of rejected rows.
    #[serde(deserialize_with = "values::flag")]
    pub allow_unlogged_rejections: bool,
}

impl Errors {
    fn validate(&self, kafka: &Kafka) -> Result<(), ConfigError> {
        if let Some(topic) = &self.dead_letter_topic {
            check_topic_name("errors.dead_letter_topic", topic)?;
            require!(
                !kafka.topics.contains(topic),
                "errors.dead_letter_topic {topic:?} is also in kafka.topics, so its records would \
                 circle for ever; use another topic"
            );
        }
        Ok(())
    }

    /// The dead-letter topic. It is used only if `tolerance` is `all`.
    pub fn dead_letters(&self) -> Option<&str> {
        self.dead_letter_topic.as_deref().filter(|_| self.tolerance == Tolerance::All)
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Http {
    listen: Option<String>,
}

impl Http {
    fn address(&self) -> Result<SocketAddr, ConfigError> {
        let text = self.listen.as_deref().unwrap_or("127.0.0.1:8083").trim();
        text.to_socket_addrs().ok().and_then(|mut found| found.next()).ok_or_else(|| {
            ConfigError(format!(
                "http.listen {text:?} is not an address and port; write it like \"0.0.0.0:8083\""
            ))
        })
    }
}
