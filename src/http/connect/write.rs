//! One call that changes something, by a caller that may.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::refusal::{self, Refusal};
use crate::http::auth::Writer;
use crate::logging::{AUDIT, parse_level, set_level};
use crate::worker::{Change, Entry, Item, Key, Slot, Store, Target, Worker};

pub(super) type Reply = Result<Response, Refusal>;

pub(super) struct Write<'a> {
    pub worker: &'a Arc<Worker>,
    pub store: Arc<Store>,
    pub writer: Writer,
    pub query: &'a str,
    pub body: Bytes,
}

impl Write<'_> {
    pub async fn carry_out(&self, method: &Method, path: &[&str]) -> Reply {
        let partition =
            |text: &str| text.parse().ok().filter(|it| *it >= 0).ok_or_else(refusal::unknown_path);
        match (method.as_str(), path) {
            ("POST", ["connectors"]) => self.create().await,
            ("PUT", ["connectors", name, "config"]) => self.replace(name).await,
            ("PATCH", ["connectors", name, "config"]) => self.patch(name).await,
            ("DELETE", ["connectors", name]) => self.delete(name).await,
            ("PUT", ["connector-plugins", class, "config", "validate"]) => {
                self.validate(class).await
            }
            ("PUT", ["connectors", name, "pause"]) => self.set_state(name, Target::Paused).await,
            ("PUT", ["connectors", name, "resume"]) => self.set_state(name, Target::Running).await,
            ("PUT", ["connectors", name, "stop"]) => self.set_state(name, Target::Stopped).await,
            ("POST", ["connectors", name, "restart"]) => self.restart(name).await,
            ("POST", ["connectors", name, "tasks", id, "restart"]) => {
                self.restart_task(name, id).await
            }
            // The list of topics follows the subscription, so there is nothing to forget.
            ("PUT", ["connectors", _, "topics", "reset"]) => {
                Ok(StatusCode::ACCEPTED.into_response())
            }
            ("PUT", ["connectors", name, "topics", topic, verb @ ("pause" | "resume")]) => {
                self.set_pause(name, topic, None, *verb == "pause").await
            }
            (
                "PUT",
                [
                    "connectors",
                    name,
                    "topics",
                    topic,
                    "partitions",
                    number,
                    verb @ ("pause" | "resume"),
                ],
            ) => self.set_pause(name, topic, Some(partition(number)?), *verb == "pause").await,
            ("POST", ["connectors", name, "topics", topic, "partitions", number, "skip"]) => {
                self.skip(name, topic, partition(number)?).await
            }
            ("PATCH", ["connectors", name, "offsets"]) => self.alter_offsets(name).await,
            ("DELETE", ["connectors", name, "offsets"]) => self.reset_offsets(name).await,
            ("PUT", ["admin", "loggers", name]) => self.set_logger(name).await,
            (_, path) if refusal::is_action(path) || path.len() <= 3 => {
                Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "HTTP 405 Method Not Allowed"))
            }
            _ => Err(refusal::unknown_path()),
        }
    }

    /// The body. The error quotes nothing of it, as it may hold secrets.
    pub fn json<T: DeserializeOwned>(&self, expected: &str) -> Result<T, Refusal> {
        let body = self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.body);
        serde_json::from_slice(body).map_err(|error| {
            Refusal::bad(format!(
                "The body must be {expected}; see line {}, column {}",
                error.line(),
                error.column()
            ))
        })
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut all = url::form_urlencoded::parse(self.query.as_bytes());
        all.find(|(found, _)| found == name).map(|(_, value)| value.trim().to_lowercase())
    }

    /// The pipeline as the whole fleet knows it now. A balancer may have sent the last call elsewhere.
    pub async fn find(&self, name: &str) -> Result<Option<Arc<Slot>>, Refusal> {
        self.store.catch_up().await.map_err(Refusal::failed)?;
        Ok(self.worker.slot(name))
    }

    /// Stores a change to a pipeline. With `None`, the item is removed.
    pub async fn store(
        &self,
        slot: &Slot,
        item: Item,
        change: Option<Change>,
    ) -> Result<(), Refusal> {
        let entry = change.map(|change| Entry::new(slot.wanted().definition.id(), change));
        self.store
            .write(&Key { name: slot.name.clone(), item }, entry)
            .await
            .map_err(Refusal::failed)
    }

    pub fn audit(&self, name: &str, what: impl std::fmt::Display) {
        tracing::info!(target: AUDIT, audit = true, pipeline = name, "{} {what}", self.writer);
    }

    async fn set_logger(&self, name: &str) -> Reply {
        let body: Value = self.json("a JSON object with a level")?;
        let level = body["level"].as_str().ok_or_else(|| {
            Refusal::bad("Desired 'level' parameter was not specified in request.")
        })?;
        parse_level(level)
            .ok_or_else(|| Refusal::not_found(format!("invalid log level '{level}'.")))?;
        tracing::info!(target: AUDIT, audit = true, "{} set the logger {name:?} to {}", self.writer, level.trim());
        if self.parameter("scope").as_deref() != Some("cluster") {
            return Ok(Json(set_level(name, level).unwrap_or_default()).into_response());
        }
        let (key, change) =
            (Key { name: name.into(), item: Item::Logger }, Change::Logger { level: level.into() });
        self.store.catch_up().await.map_err(Refusal::failed)?;
        self.store.write(&key, Some(Entry::new("", change))).await.map_err(Refusal::failed)?;
        Ok(StatusCode::NO_CONTENT.into_response())
    }
}
