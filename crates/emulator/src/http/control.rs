//! The emulator's own API, under `/_emulator`. It asks for no credentials.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use bytes::Bytes;
use serde_json::{Value, json};

use super::call::Reply;
use crate::refusal::Refusal;
use crate::{Service, sql};

type Shared = State<Arc<Service>>;

pub(super) fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/faults", post(add_fault).delete(clear_faults))
        .route("/release", post(release))
        .route("/expire-tokens", post(expire_tokens))
        .route("/stats", get(stats))
        .route("/sql", post(run_sql))
        .route("/channels", get(channels))
        .route("/channels/{name}", delete(forget_channel))
        .fallback(async || super::no_such_route())
}

fn done() -> Json<Value> {
    Json(json!({}))
}

async fn add_fault(State(service): Shared, body: Bytes) -> Result<Json<Value>, Refusal> {
    service.faults.add(&body).map_err(|why| Refusal::bad_request(why.to_string()))?;
    Ok(done())
}

async fn clear_faults(State(service): Shared) -> Json<Value> {
    service.faults.clear();
    done()
}

async fn release(State(service): Shared) -> Json<Value> {
    service.faults.release();
    done()
}

async fn expire_tokens(State(service): Shared) -> Json<Value> {
    service.authority.expire_scoped_tokens();
    done()
}

async fn stats(State(service): Shared) -> Json<Value> {
    let mut stats = service.stats.to_json();
    service.ages.iter().for_each(|ages| stats["row_age_ms"] = ages.to_json());
    Json(stats)
}

async fn run_sql(State(service): Shared, script: String) -> Reply {
    let abandoned = service.stopping.child_token();
    let _abandon_on_hang_up = abandoned.clone().drop_guard();
    let run = service.blocking(move |service| {
        let result = sql::run_script(&service.store, &script, &abandoned).map_err(|error| {
            Refusal::routine(StatusCode::UNPROCESSABLE_ENTITY, error.code, error.message)
        })?;
        Ok(Json(result).into_response())
    });
    run.await
}

async fn channels(State(service): Shared) -> Result<Json<Vec<Value>>, Refusal> {
    service.blocking(|service| Ok(Json(service.store.lock().all_channel_statuses()))).await
}

async fn forget_channel(
    State(service): Shared,
    Path(name): Path<String>,
) -> Result<Json<Value>, Refusal> {
    service.blocking(move |service| service.store.lock().forget_channels_called(&name)).await?;
    Ok(done())
}
