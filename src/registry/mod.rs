//! A Confluent-compatible schema registry on the wire. Each call is one attempt.

use crate::config::{self, ConfigError, Format};

/// How a record names its schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SchemaId {
    Number(u32),
    Guid(uuid::Uuid),
}

pub(crate) struct Schema {
    /// Avro, Protobuf or JSON Schema.
    pub format: Format,
    pub text: String,
    /// Every schema that it refers to, at any remove, as (the name it is known by, its text).
    /// Each comes after those that it refers to itself.
    pub references: Vec<(String, String)>,
}

pub(crate) enum Failure {
    /// The registry itself said that it has no such schema.
    Unknown,
    /// Anything else: asking again may help. Names the cause and the fix, and no secret.
    Unavailable(String),
}

pub(crate) struct Registry {}

impl Registry {
    pub fn new(_: &config::Registry) -> Result<Self, ConfigError> {
        unimplemented!()
    }

    pub async fn fetch(&self, _: SchemaId) -> Result<Schema, Failure> {
        unimplemented!()
    }

    /// For `sinkd check`: describes the registry if it answers and takes the credentials.
    pub async fn probe(&self) -> Result<String, String> {
        unimplemented!()
    }
}
