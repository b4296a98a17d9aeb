//! An OAuth authorization server with one client, for the refresh-token and client-credentials
//! grants. It forgets what it issued when it stops.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};
use uuid::Uuid;

use super::Options;

pub(super) struct Grants {
    /// The whole `Authorization` header.
    client: Option<String>,
    single_use: bool,
    lifetime: Duration,
    state: Mutex<State>,
}

struct State {
    refresh_token: Option<String>,
    /// With when each was issued.
    access_tokens: HashMap<String, Instant>,
}

impl Grants {
    pub(super) fn new(options: &Options) -> Self {
        let header = |client| format!("Basic {}", BASE64_STANDARD.encode(client));
        let refresh_token = options.refresh_token.clone();
        Self {
            client: options.oauth_client.as_ref().map(header),
            single_use: options.single_use_refresh_tokens,
            lifetime: options.token_lifetime,
            state: Mutex::new(State { refresh_token, access_tokens: HashMap::new() }),
        }
    }

    /// The reply's body, or an error code of RFC 6749.
    pub(super) fn redeem(
        &self,
        authorization: Option<&str>,
        form: &HashMap<String, String>,
    ) -> Result<Value, &'static str> {
        if self.client.is_none() || self.client.as_deref() != authorization {
            return Err("invalid_client");
        }
        let is_known = |scope: &str| scope == "refresh_token" || scope.starts_with("session:role");
        if form.get("scope").is_some_and(|scopes| !scopes.split(' ').all(is_known)) {
            return Err("invalid_scope");
        }
        let mut state = self.state.lock();
        let mut reply = json!({"token_type": "Bearer", "expires_in": self.lifetime.as_secs()});
        match (form.get("grant_type").map(String::as_str), form.get("refresh_token")) {
            (Some("client_credentials"), None) => {}
            (Some("refresh_token"), Some(sent)) if state.refresh_token.as_ref() != Some(sent) => {
                return Err("invalid_grant");
            }
            (Some("refresh_token"), Some(_)) if self.single_use => {
                // As in Snowflake, all that was issued before becomes void.
                state.access_tokens.clear();
                reply["refresh_token"] = state.refresh_token.insert(made_up()).as_str().into();
            }
            (Some("refresh_token"), Some(_)) => {}
            _ => return Err("unsupported_grant_type"),
        }
        let token = made_up();
        reply["access_token"] = token.as_str().into();
        state.access_tokens.retain(|_, issued| issued.elapsed() < self.lifetime);
        state.access_tokens.insert(token, Instant::now());
        Ok(reply)
    }

    /// `None` unless it has the form of a token from here.
    pub(super) fn is_live(&self, token: &str) -> Option<bool> {
        let issued = self.state.lock().access_tokens.get(token).copied();
        token.starts_with(PREFIX).then(|| issued.is_some_and(|at| at.elapsed() < self.lifetime))
    }

    pub(super) fn expire_access_tokens(&self) {
        self.state.lock().access_tokens.clear();
    }
}

/// Has the characters of Snowflake's own tokens, which a form has to escape.
const PREFIX: &str = "emulated:+/=";

fn made_up() -> String {
    format!("{PREFIX}{}", Uuid::new_v4().simple())
}
