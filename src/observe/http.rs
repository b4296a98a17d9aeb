//! The HTTP server. Everything on it is read-only.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::routing::get;
use axum::{Json, Router};
use tokio::net::TcpListener;

use super::{Status, metrics};
use crate::memory::Budget;

type Observed = State<(Arc<Status>, Arc<Budget>)>;

fn verdict(result: Result<(), String>) -> (StatusCode, String) {
    match result {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"),
    }
}

pub(crate) async fn serve(
    listener: TcpListener,
    status: Arc<Status>,
    budget: Arc<Budget>,
    others: Router,
) -> std::io::Result<()> {
    let prometheus = [(header::CONTENT_TYPE, "text/plain; version=0.0.4")];
    let routes = Router::new()
        .route("/healthz", get(async |State((status, _)): Observed| verdict(status.health())))
        .route("/readyz", get(async |State((status, _)): Observed| verdict(status.readiness())))
        .route("/status", get(async |State((status, _)): Observed| Json(status.to_json())))
        .route(
            "/metrics",
            get(async move |State((status, budget)): Observed| {
                (prometheus, metrics::render(&status, &budget))
            }),
        )
        .fallback(async || (StatusCode::NOT_FOUND, "try /status, /metrics, /healthz or /readyz\n"));
    axum::serve(listener, routes.with_state((status, budget)).merge(others)).await
}
