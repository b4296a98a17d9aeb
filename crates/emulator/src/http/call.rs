//! One request, read in full: the checks that routes share, and the faults that can strike it.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRequest, Request};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;

use super::connection::Connection;
use super::payload::{self, REQUEST_BYTES_MAX};
use crate::faults::{Action, Event, Fault};
use crate::refusal::Refusal;
use crate::{Service, auth};

const TOKEN_TYPE: &str = "x-snowflake-authorization-token-type";

pub(super) type Reply = Result<Response, Refusal>;

pub(super) struct Call {
    pub(super) service: Arc<Service>,
    pub(super) body: Bytes,
    head: Parts,
    connection: Connection,
}

impl FromRequest<Arc<Service>> for Call {
    type Rejection = Refusal;

    async fn from_request(request: Request, service: &Arc<Service>) -> Result<Self, Refusal> {
        let (mut head, body) = request.into_parts();
        let ConnectInfo(connection) = head
            .extensions
            .remove()
            .ok_or_else(|| Refusal::internal("a request has no connection"))?;

        // Read to the end even when over the limit. A client that is still sending would see a
        // reset instead of the refusal.
        let (mut chunks, mut kept, mut length) = (body.into_data_stream(), Vec::new(), 0);
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| {
                Refusal::routine(
                    StatusCode::BAD_REQUEST,
                    "INVALID_REQUEST",
                    "the body was cut short",
                )
            })?;
            length += chunk.len();
            if length <= REQUEST_BYTES_MAX {
                kept.extend_from_slice(&chunk);
            }
        }
        if length > REQUEST_BYTES_MAX {
            return Err(payload::too_large(REQUEST_BYTES_MAX, "on the wire"));
        }
        if head.headers.contains_key(header::TRANSFER_ENCODING) {
            return Err(Refusal::breach(
                StatusCode::LENGTH_REQUIRED,
                "INVALID_REQUEST",
                "send a Content-Length instead of a chunked body",
            ));
        }
        Ok(Self { service: service.clone(), body: kept.into(), head, connection })
    }
}

impl Call {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name).map(|value| value.to_str().unwrap_or_default())
    }

    /// The host that the client addressed, without its port.
    pub(super) fn host(&self) -> Result<String, Refusal> {
        self.header("host")
            .and_then(|host| host.parse::<Authority>().ok())
            .map(|authority| authority.host().to_owned())
            .ok_or_else(|| Refusal::bad_request("the Host header is missing or malformed"))
    }

    /// The bearer token. The header that names its type is optional, but must be right.
    pub(super) fn bearer(&self, token_type: &str) -> Result<&str, Refusal> {
        if self.header(TOKEN_TYPE).is_some_and(|sent| sent != token_type) {
            return Err(auth::invalid(format!(
                "X-Snowflake-Authorization-Token-Type must be {token_type} on this call"
            )));
        }
        self.header("authorization")
            .and_then(|value| value.strip_prefix("Bearer "))
            .ok_or_else(|| auth::invalid("send the header `Authorization: Bearer <token>`"))
    }

    /// What kind of credential the client says that it is showing.
    pub(super) fn token_type(&self) -> &str {
        self.header(TOKEN_TYPE).unwrap_or(auth::KEY_PAIR)
    }

    /// Returns whose credential it is.
    pub(super) fn require_login(&self) -> Result<String, Refusal> {
        self.service.authority.check_login(self.token_type(), self.bearer(self.token_type())?)
    }

    pub(super) fn require_accept_json(&self) -> Result<(), Refusal> {
        let mut accepted = self.header("accept").unwrap_or_default().split(',').map(media_type);
        if accepted.any(|kind| ["application/json", "application/*", "*/*"].contains(&kind)) {
            return Ok(());
        }
        Err(Refusal::bad_request("send the header `Accept: application/json`"))
    }

    pub(super) fn require_content_type(&self, wanted: &str) -> Result<(), Refusal> {
        if self
            .header("content-type")
            .is_some_and(|sent| media_type(sent).eq_ignore_ascii_case(wanted))
        {
            return Ok(());
        }
        Err(Refusal::bad_request(format!("send the header `Content-Type: {wanted}`")))
    }

    /// The query, which may hold `requestId`, `retryCount` and the names in `allowed`.
    pub(super) fn query(&self, allowed: &[&str]) -> Result<HashMap<String, String>, Refusal> {
        let mut query = HashMap::new();
        let text = self.head.uri.query().unwrap_or_default();
        for (name, value) in url::form_urlencoded::parse(text.as_bytes()) {
            let mistake = match &*name {
                name if query.contains_key(name) => Some("is given twice"),
                "requestId" => uuid::Uuid::parse_str(&value).err().map(|_| "must be a UUID"),
                "retryCount" => value.parse::<u64>().err().map(|_| "must be a whole number"),
                name => (!allowed.contains(&name)).then_some("is not allowed on this call"),
            };
            if let Some(mistake) = mistake {
                return Err(Refusal::bad_request(format!(
                    "the query parameter {name:?} {mistake}"
                )));
            }
            query.insert(name.into_owned(), value.into_owned());
        }
        Ok(query)
    }

    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        self.require_content_type("application/json")?;
        let body = payload::decompress(self.body.clone(), self.header("content-encoding"))?;
        serde_json::from_slice(&body)
            .map_err(|error| Refusal::bad_request(format!("the JSON body is wrong: {error}")))
    }

    /// Runs `work`, unless a fault rule says otherwise. Routes check the request first, so a
    /// fault never hides a breach of the protocol.
    pub(super) async fn answer(
        &self,
        event: Event<'_>,
        work: impl Future<Output = Reply>,
    ) -> Reply {
        self.answer_under(self.service.faults.fire(&event), work).await
    }

    pub(super) async fn answer_under(
        &self,
        fault: Option<Fault>,
        work: impl Future<Output = Reply>,
    ) -> Reply {
        let Some(Fault { rule, released }) = fault else {
            return work.await;
        };
        let wait = async {
            if let Some(delay) = rule.delay {
                tokio::time::sleep(delay).await;
            }
            if rule.action == Action::Hold {
                let _held = self.service.stats.held.enter();
                released.cancelled().await;
            }
        };
        if self.service.stopping.run_until_cancelled(wait).await.is_none() {
            return self.hang_up();
        }
        match rule.action {
            Action::Status => {
                let refusal = Refusal {
                    status: rule.status(),
                    code: rule.code,
                    message: "a fault rule of the emulator refused this request".to_owned(),
                    is_breach: false,
                };
                let mut response = refusal.into_response();
                if let Some(seconds) = rule.retry_after {
                    response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
                }
                Ok(response)
            }
            Action::FalseReceipt => Ok(axum::Json(rule.false_receipt()).into_response()),
            Action::Drop => self.hang_up(),
            Action::LoseReply => {
                let reply = work.await;
                self.connection.hang_up();
                reply
            }
            Action::Delay | Action::Hold | Action::RejectRows | Action::Invalidate => work.await,
        }
    }

    fn hang_up(&self) -> Reply {
        self.connection.hang_up();
        Ok(StatusCode::SERVICE_UNAVAILABLE.into_response())
    }
}

fn media_type(value: &str) -> &str {
    value.split(';').next().unwrap_or_default().trim()
}
