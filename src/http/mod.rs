//! The HTTP server. Everything on it is read-only.

mod connect;
mod connections;

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use sinkd_pipeline::Handle;
use sinkd_pipeline::observe::{Observer, render_metrics};
use tokio::net::TcpListener;

use crate::logging::lines_dropped;

type Observed = State<Arc<Observer>>;

const PAGE: &str = concat!(
    include_str!("page/index.html"),
    "<style>",
    include_str!("page/page.css"),
    "</style><script>",
    include_str!("page/format.js"),
    include_str!("page/chart.js"),
    include_str!("page/page.js"),
    "</script>",
);

/// The page needs nothing but this server.
const PAGE_POLICY: &str = "default-src 'none'; connect-src 'self'; img-src data:; \
                           style-src 'unsafe-inline'; script-src 'unsafe-inline'";

fn verdict(result: Result<(), String>) -> (StatusCode, String) {
    match result {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"),
    }
}

pub(crate) async fn serve(listener: TcpListener, pipeline: Handle) -> Infallible {
    let prometheus = [(header::CONTENT_TYPE, "text/plain; version=0.0.4")];
    let metrics =
        async move |State(it): Observed| (prometheus, render_metrics(&it, lines_dropped()));
    let routes = Router::new()
        .route("/healthz", get(async |State(it): Observed| verdict(it.status.health())))
        .route("/readyz", get(async |State(it): Observed| verdict(it.status.readiness())))
        .route("/status", get(async |State(it): Observed| Json(it.report())))
        .route("/history", get(async |State(it): Observed| Json(it.history())))
        .route("/metrics", get(metrics))
        .with_state(pipeline.observer.clone())
        .merge(connect::routes(pipeline))
        .fallback(async || {
            (StatusCode::NOT_FOUND, "try /, /status, /metrics, /healthz, /readyz or /connectors\n")
        });
    connections::serve(listener, routes.layer(from_fn(page_for_browsers))).await
}

/// Connect's API has `/` too, and its clients never ask for HTML first.
async fn page_for_browsers(request: Request, others: Next) -> Response {
    if request.uri().path() != "/" {
        return others.run(request).await;
    }
    let accepted = request.headers().get(header::ACCEPT).and_then(|types| types.to_str().ok());
    // Java's HttpURLConnection sends "text/html, image/gif, image/jpeg, */*" unless told otherwise.
    let wants_page = accepted
        .is_some_and(|types| types.starts_with("text/html") && !types.contains("image/gif"));
    let mut response = match wants_page && [Method::GET, Method::HEAD].contains(request.method()) {
        true => ([(header::CONTENT_SECURITY_POLICY, PAGE_POLICY)], Html(PAGE)).into_response(),
        false => others.run(request).await,
    };
    response.headers_mut().insert(header::VARY, HeaderValue::from_static("accept"));
    response
}
