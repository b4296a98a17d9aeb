//! The account host's part in streaming: where to send rows, and a token to send them with.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::response::IntoResponse;
use axum::routing::{get, post};

use super::call::{Call, Reply};
use crate::emulator::Service;
use crate::emulator::faults::{Event, Point};
use crate::emulator::refusal::Refusal;

const JWT_BEARER_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const TOKEN_EXCHANGE_GRANT: &str = "urn:ietf:params:oauth:grant-type:token-exchange";

pub(super) fn routes() -> Router<Arc<Service>> {
    Router::new().route("/v2/streaming/hostname", get(hostname)).route("/oauth/token", post(token))
}

/// Plain text and no port, as clients add the port of the account's URL themselves.
async fn hostname(call: Call) -> Reply {
    call.require_login()?;
    call.query(&[])?;
    let host = call.host()?;
    call.answer(Event::at(Point::Hostname), async { Ok(host.into_response()) }).await
}

async fn token(call: Call) -> Reply {
    call.require_content_type("application/x-www-form-urlencoded")?;
    call.query(&[])?;
    let form: HashMap<_, _> = url::form_urlencoded::parse(&call.body).into_owned().collect();
    let field = |name: &str| form.get(name).map(String::as_str);
    let grant = if call.uses_oauth() { TOKEN_EXCHANGE_GRANT } else { JWT_BEARER_GRANT };
    if field("grant_type") != Some(grant) {
        return Err(Refusal::bad_request(format!(
            "grant_type must be {grant} for this credential"
        )));
    }
    let authority = &call.service.authority;
    let subject = match field("assertion") {
        Some(jwt) => authority.check_key_pair_jwt(jwt)?,
        None => call.require_login()?,
    };

    // Snowflake has clients replace underscores before any use of the ingest host.
    let host = call.host()?.replace('_', "-");
    let is_role =
        |scope: &str| scope.strip_prefix("session:role:").is_some_and(|role| !role.is_empty());
    let is_in_scope = match field("scope").unwrap_or_default().split_once(' ') {
        Some((scope, role)) => scope.eq_ignore_ascii_case(&host) && is_role(role),
        None => field("scope").is_some_and(|scope| scope.eq_ignore_ascii_case(&host)),
    };
    if !is_in_scope {
        return Err(Refusal::bad_request(format!(
            "scope must be `{host}` or `{host} session:role:<ROLE>`"
        )));
    }
    let issue = async {
        call.service.stats.tokens_issued.add(1);
        Ok(authority.issue_scoped_token(&subject, &host).into_response())
    };
    call.answer(Event::at(Point::Token), issue).await
}
