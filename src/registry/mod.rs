//! A Confluent-compatible schema registry on the wire. Each call is one attempt at each server.

mod references;
mod server;
#[cfg(test)]
mod tests;
mod tls;

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::config::{self, ConfigError, Format};
use references::Reference;
use server::{Refusal, Server};

/// The registry's `error_code` for an id or a GUID that it never gave out.
const SCHEMA_NOT_FOUND: u32 = 40403;

/// How a record names its schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SchemaId {
    Number(u32),
    Guid(uuid::Uuid),
}

impl SchemaId {
    pub fn describe(self) -> String {
        match self {
            Self::Number(number) => format!("schema id {number}"),
            Self::Guid(guid) => format!("schema GUID {guid}"),
        }
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(to),
            Self::Guid(guid) => guid.fmt(to),
        }
    }
}

pub(crate) struct Schema {
    /// Avro, Protobuf or JSON Schema.
    pub format: Format,
    pub text: String,
    /// Every schema that it refers to, at any remove, as (the name it is known by, its text).
    /// Each comes after those that it refers to itself.
    pub references: Vec<(String, String)>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Failure {
    /// The registry itself said that it has no such schema.
    Unknown,
    /// Anything else: asking again may help. Names the cause and the fix, and no secret.
    Unavailable(String),
}

/// The reply for an id, a GUID or a version of a subject.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    schema: String,
    /// Left out for Avro.
    schema_type: Option<String>,
    subject: Option<String>,
    references: Option<Vec<Reference>>,
}

pub(crate) struct Registry {
    servers: Vec<Server>,
    /// The last to have answered, so that one that is down costs its timeout only once.
    preferred: AtomicUsize,
}

impl Registry {
    pub fn new(settings: &config::Registry) -> Result<Self, ConfigError> {
        let servers = settings.servers.iter().map(|server| Server::new(server, settings));
        let servers = servers.collect::<Result<_, _>>().map_err(ConfigError)?;
        Ok(Self { servers, preferred: AtomicUsize::new(0) })
    }

    pub async fn fetch(&self, id: SchemaId) -> Result<Schema, Failure> {
        let (first, count) = (self.preferred.load(Ordering::Relaxed), self.servers.len());
        let (mut causes, mut is_unknown) = (Vec::new(), false);
        for index in (first..count).chain(0..first) {
            let server = &self.servers[index];
            match fetch_from(server, id).await {
                Ok(schema) => {
                    self.preferred.store(index, Ordering::Relaxed);
                    return Ok(schema);
                }
                // The others are still asked, as a follower hears late of a new schema.
                Err(Failure::Unknown) => is_unknown = true,
                Err(Failure::Unavailable(cause)) => causes.push(server.blame(&cause)),
            }
        }
        // A server that is down may be the only one that has it.
        if is_unknown && causes.is_empty() {
            return Err(Failure::Unknown);
        } else if is_unknown {
            causes.push(format!(
                "Another does not know schema {id}, which counts once all in registry.url agree"
            ));
        }
        Err(Failure::Unavailable(causes.join(". ")))
    }

    /// For `sinkd check`: describes the registry if it answers and takes the credentials.
    pub async fn probe(&self) -> Result<String, String> {
        let (mut findings, mut is_usable) = (Vec::new(), false);
        for server in &self.servers {
            let finding = match server.get::<Vec<IgnoredAny>>(&["subjects"], None).await {
                Ok(subjects) => Ok(format!("answers; subjects: {}", subjects.len())),
                // Reading a schema takes another right than listing them does.
                Err(Refusal { code: Some(403 | 40300..40400), .. }) => {
                    Ok("answers, though it will not list its subjects to this login".into())
                }
                Err(refusal) => Err(refusal.cause),
            };
            is_usable |= finding.is_ok();
            findings.push(server.blame(&finding.unwrap_or_else(|cause| cause)));
        }
        if is_usable { Ok(findings.join(". ")) } else { Err(findings.join(". ")) }
    }
}

async fn fetch_from(server: &Server, id: SchemaId) -> Result<Schema, Failure> {
    let (kind, name) = match id {
        // The registry's ids are signed, and a larger number would get the 404 of a wrong path.
        SchemaId::Number(number) => ("ids", number.cast_signed().to_string()),
        SchemaId::Guid(guid) => ("guids", guid.to_string()),
    };
    let reply = server.get::<Entry>(&["schemas", kind, &name], None).await;
    let mut entry = reply.map_err(|Refusal { status, code, cause }| match (status, code, id) {
        (Some(404), Some(SCHEMA_NOT_FOUND), _) => Failure::Unknown,
        (Some(404), _, SchemaId::Guid(_)) => {
            Failure::Unavailable(format!("{cause}, and that it is new enough to have GUIDs"))
        }
        _ => Failure::Unavailable(cause),
    })?;
    let format = match entry.schema_type.as_deref().map(str::to_ascii_uppercase).as_deref() {
        None | Some("" | "AVRO") => Format::Avro,
        Some("PROTOBUF") => Format::Protobuf,
        Some("JSON") => Format::JsonSchema,
        Some(other) => {
            return Err(Failure::Unavailable(format!(
                "gives schema {id} the type {:?}; sinkd reads AVRO, PROTOBUF and JSON",
                String::from_iter(other.chars().take(40))
            )));
        }
    };
    let references = references::gather(server, &mut entry).await.map_err(Failure::Unavailable)?;
    Ok(Schema { format, text: entry.schema, references })
}
