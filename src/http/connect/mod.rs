//! Kafka Connect's REST API, read-only. The process appears as one worker that runs one sink
//! connector, named after the pipeline.

mod connector;
mod offsets;
mod plugin;
mod refusal;
mod worker;

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use sinkd_pipeline::Handle;

use connector::Connector;
use offsets::Offsets;
use refusal::Refusal;

struct Api {
    connector: Connector,
    offsets: Offsets,
}

/// Routes whole subtrees, so that every path under them fails in Connect's error format, and a
/// trailing slash makes no difference: kcctl sends one.
pub(crate) fn routes(pipeline: Handle) -> Router {
    let roots = ["/connectors", "/connector-plugins", "/admin/loggers", "/health"];
    let paths =
        roots.iter().flat_map(|root| ["", "/", "/{*rest}"].map(|end| format!("{root}{end}")));
    let router = paths.fold(Router::new(), |router, path| router.route(&path, any(answer)));
    let api = Api { connector: Connector::new(pipeline), offsets: Offsets::default() };
    router.route("/", any(answer)).with_state(Arc::new(api))
}

async fn answer(
    State(api): State<Arc<Api>>,
    method: Method,
    uri: Uri,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Refusal> {
    let segments = uri.path().split('/').filter(|segment| !segment.is_empty());
    let segments: Result<Vec<_>, _> =
        segments.map(|segment| percent_decode_str(segment).decode_utf8()).collect();
    let segments = segments
        .map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "The path is not UTF-8 once decoded"))?;
    let path: Vec<&str> = segments.iter().map(|segment| &**segment).collect();
    let reply = match (method, path.as_slice()) {
        (Method::GET | Method::HEAD, ["health"]) => {
            return Ok(worker::health(&api.connector.pipeline));
        }
        (Method::GET | Method::HEAD, path) if !refusal::is_action(path) => {
            api.read(path, uri.query().unwrap_or_default()).await?
        }
        // The one PUT that changes nothing. Consoles make it to draw a connector's settings.
        (Method::PUT, ["connector-plugins", class, "config", "validate"]) => {
            let body = body.map_err(|large| Refusal::new(large.status(), large.body_text()))?;
            plugin::validate(class, &api.connector.config, &body)?
        }
        (_, path) => return Err(refusal::read_only(path)),
    };
    Ok(Json(reply).into_response())
}

impl Api {
    /// The errors are worded as Connect's are.
    async fn read(&self, path: &[&str], query: &str) -> Result<Value, Refusal> {
        let (connector, pipeline) = (&self.connector, &self.connector.pipeline);
        let is_ours = |name: &str| name == connector.name();
        let unknown_path = || Refusal::not_found("HTTP 404 Not Found");
        Ok(match *path {
            [] => worker::describe(pipeline),
            ["admin", "loggers"] => json!({"root": worker::log_level()}),
            ["admin", "loggers", "root"] => worker::log_level(),
            ["admin", "loggers", name] => {
                return Err(Refusal::not_found(format!("Logger {name} not found.")));
            }
            ["connector-plugins"] => plugin::list(),
            ["connector-plugins", class, "config"] => {
                plugin::definitions(class, &connector.config)?
            }
            ["connectors"] => connector.list(query),
            ["connectors", name] if is_ours(name) => connector.info(),
            ["connectors", name, "config"] if is_ours(name) => json!(connector.config),
            ["connectors", name, "tasks"] if is_ours(name) => connector.tasks(),
            ["connectors", name, "offsets"] if is_ours(name) => self.offsets.read(pipeline).await?,
            ["connectors", name] | ["connectors", name, "config" | "tasks" | "offsets"] => {
                return Err(Refusal::not_found(format!("Connector {name} not found")));
            }
            ["connectors", name, "status"] if is_ours(name) => connector.status(),
            ["connectors", name, "status"] => {
                return Err(Refusal::not_found(format!("No status found for connector {name}")));
            }
            ["connectors", name, "tasks", id, "status"] => {
                let id: i32 = id.parse().map_err(|_| unknown_path())?;
                let task = usize::try_from(id).ok().filter(|_| is_ours(name));
                task.and_then(|id| connector.task_statuses().into_iter().nth(id)).ok_or_else(
                    || Refusal::not_found(format!("No status found for task {name}-{id}")),
                )?
            }
            ["connectors", name, "topics"] => {
                let topics = if is_ours(name) { connector.topics() } else { Vec::new() };
                json!({name: {"topics": topics}})
            }
            _ => return Err(unknown_path()),
        })
    }
}
