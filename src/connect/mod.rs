//! Kafka Connect's REST API, read-only.

use std::sync::Arc;

use crate::task::Shared;

pub(crate) fn routes(_: Arc<Shared>) -> axum::Router {
    axum::Router::new()
}
