//! Error replies.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

pub(super) const MUST_BE_REOPENED: &str = "ERR_CHANNEL_MUST_BE_REOPENED";
pub(super) const NO_SUCH_PIPE: &str = "ERR_PIPE_DOES_NOT_EXIST_OR_NOT_AUTHORIZED";
/// Snowflake spells this one without the `OR`.
pub(super) const NO_SUCH_TABLE: &str = "ERR_TABLE_DOES_NOT_EXIST_NOT_AUTHORIZED";

/// Why a request was not carried out. The message never quotes rows or credentials.
#[derive(Clone, Debug)]
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) code: Option<String>,
    pub(super) message: String,
    /// Whether the client broke the protocol, which a correct client never does.
    pub(super) is_breach: bool,
}

impl Refusal {
    /// Something that a correct client can meet too, such as an expired token or a dropped table.
    pub(super) fn routine(status: StatusCode, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: Some(code.to_owned()), message: message.into(), is_breach: false }
    }

    pub(super) fn breach(status: StatusCode, code: &str, message: impl Into<String>) -> Self {
        Self { is_breach: true, ..Self::routine(status, code, message) }
    }

    pub(super) fn bad_request(message: impl Into<String>) -> Self {
        Self::breach(StatusCode::BAD_REQUEST, "INVALID_REQUEST", message)
    }

    pub(super) fn not_found(code: &str, message: impl Into<String>) -> Self {
        Self::routine(StatusCode::NOT_FOUND, code, message)
    }

    /// The emulator's own failure, such as a full disk.
    pub(super) fn internal(cause: impl Display) -> Self {
        tracing::error!(%cause, "the emulator failed");
        Self::routine(
            StatusCode::INTERNAL_SERVER_ERROR,
            "ERR_GENERAL_EXCEPTION_RETRY_REQUEST",
            format!("the emulator failed: {cause}"),
        )
    }
}

impl From<rusqlite::Error> for Refusal {
    fn from(error: rusqlite::Error) -> Self {
        Self::internal(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut body = json!({ "message": self.message });
        if let Some(code) = &self.code {
            body["code"] = code.as_str().into();
        }
        let mut response = (self.status, Json(body)).into_response();
        // For the layer that counts and logs breaches.
        response.extensions_mut().insert(self);
        response
    }
}
