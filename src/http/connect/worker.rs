//! The process, as a Connect worker.

use std::net::SocketAddr;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use sinkd_pipeline::Handle;
use tracing::level_filters::LevelFilter;

/// Starts with the version of Connect that the tests compare with, because clients decide by it
/// which calls to make: kcctl reads no offsets below 3.5.
const VERSION: &str = concat!("4.4.0-sinkd-", env!("CARGO_PKG_VERSION"));

pub(super) fn describe(pipeline: &Handle) -> Value {
    let catalog = pipeline.catalog();
    let cluster = catalog.topics.values().next().map(|entry| &*entry.topic.identity.cluster);
    json!({"version": VERSION, "commit": "unknown", "kafka_cluster_id": cluster})
}

pub(super) fn health(pipeline: &Handle) -> Response {
    let observed = &pipeline.observer.status;
    let (code, status, message) = if observed.all_joined() && observed.health().is_ok() {
        (StatusCode::OK, "healthy", "Every task is in the consumer group.")
    } else {
        let message = "Not every task is in the group; see /status.";
        (StatusCode::SERVICE_UNAVAILABLE, "starting", message)
    };
    (code, Json(json!({"status": status, "message": message}))).into_response()
}

pub(super) fn log_level() -> Value {
    json!({"level": LevelFilter::current().to_string().to_uppercase(), "last_modified": null})
}

/// The worker's id. Every container listens on 0.0.0.0, so there the host name tells copies apart.
pub(super) fn id(listen: SocketAddr) -> String {
    match std::env::var("HOSTNAME") {
        Ok(host) if listen.ip().is_unspecified() => format!("{host}:{}", listen.port()),
        _ => listen.to_string(),
    }
}
