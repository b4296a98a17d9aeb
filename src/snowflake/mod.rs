//! Snowflake on the wire: logging in, streaming calls and SQL. Each call is one attempt.

mod credential;
mod error;
mod key;
mod session;
mod sql;
mod streaming;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use reqwest::header::{ACCEPT, RETRY_AFTER};
use reqwest::{Certificate, Method, Request, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use url::Url;

use crate::config::{self, ConfigError};
use crate::observe::metrics::{self, Answer};
use credential::Credential;
use error::Refusal;
pub(crate) use error::{Error, Remedy};
pub(crate) use sql::{TableProperties, create_table_statement};
pub(crate) use streaming::{Append, Body, ChannelStatus, ELASTIC, Opened};

/// No reply that sinkd asks for comes near this.
const MAX_REPLY_BYTES: usize = 16 * config::MIB;

pub(crate) struct Client {
    http: reqwest::Client,
    settings: config::Snowflake,
    credential: Credential,
    sessions: session::Sessions,
}

impl Client {
    pub fn new(settings: &config::Snowflake) -> Result<Self, ConfigError> {
        let credential = Credential::load(settings).map_err(ConfigError)?;
        let mut http = reqwest::Client::builder()
            .user_agent(concat!("sinkd/", env!("CARGO_PKG_VERSION")))
            // Following one would turn an append into a GET, whose 200 is no receipt.
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .timeout(settings.request_timeout)
            .pool_idle_timeout(Duration::from_secs(30));
        if settings.is_local() {
            http = http.no_proxy();
        }
        if let Some(path) = &settings.ca_file {
            let problem = |problem| ConfigError(format!("snowflake.ca_file: {problem}"));
            let pem = config::read_text(path).map_err(problem)?;
            let roots =
                Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|roots| !roots.is_empty());
            http = http.tls_certs_merge(
                roots.ok_or_else(|| problem("it holds no PEM certificate".into()))?,
            );
        } else if settings.url.scheme() == "http" {
            // So that the demo runs on a machine with no CA certificates.
            http = http.tls_certs_only([]);
        }
        let http = http.build().map_err(|error| {
            ConfigError(format!(
                "cannot set up TLS ({error:?}); install CA certificates or set snowflake.ca_file"
            ))
        })?;
        Ok(Self { http, settings: settings.clone(), credential, sessions: Default::default() })
    }

    /// Who logs in, and with what. Holds no secret.
    pub fn describe_login(&self) -> String {
        self.credential.describe()
    }

    fn account_url(&self, path: &[&str]) -> Url {
        with_path(&self.settings.url, path)
    }
}

/// Percent-encodes each segment, so that a name stays one name.
fn with_path(base: &Url, path: &[&str]) -> Url {
    let mut url = base.clone();
    url.path_segments_mut().expect("the config allows only http and https").clear().extend(path);
    url
}

fn authorise(request: RequestBuilder, token: &SecretString, kind: &str) -> RequestBuilder {
    request
        .bearer_auth(token.expose_secret())
        .header("X-Snowflake-Authorization-Token-Type", kind)
        .header(ACCEPT, "application/json")
}

/// A 2xx.
struct Reply {
    status: u16,
    body: Vec<u8>,
}

impl Reply {
    fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let unexpected =
            |_| Error::NoReply(format!("Snowflake: a {} with an unexpected body", self.status));
        serde_json::from_slice(&self.body).map_err(unexpected)
    }
}

async fn send(request: RequestBuilder) -> Result<Reply, Error> {
    let (http, request) = request.build_split();
    let request = request.map_err(Error::from_transport)?;
    let call = name_of_call(&request);
    let bytes = request.body().and_then(reqwest::Body::as_bytes).map_or(0, <[u8]>::len);
    let started = Instant::now();
    let result = exchange(&http, request).await;
    let took = started.elapsed();
    metrics::called(call, took);
    if call == "append" {
        let answer = match &result {
            Ok(_) => Answer::Accepted { bytes },
            Err(error) if error.status() == Some(429) => Answer::Throttled,
            Err(error) if error.remedy() == Remedy::Retry => Answer::Failed,
            // These hold a partition or reopen a channel, and are reported that way.
            Err(_) => return result,
        };
        metrics::appended(answer, took);
    }
    result
}

fn name_of_call(request: &Request) -> &'static str {
    match request.url().path() {
        path if path.starts_with("/v2/streaming/data/") => "append",
        path if path.starts_with("/api/v2/statements") => "sql",
        path if !path.starts_with("/v2/streaming/databases/") => "login",
        _ if request.method() == Method::PUT => "open",
        _ => "status",
    }
}

async fn exchange(http: &reqwest::Client, request: Request) -> Result<Reply, Error> {
    let mut response = http.execute(request).await.map_err(Error::from_transport)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(Error::from_transport)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY_BYTES {
            return Err(Error::NoReply("Snowflake: a body of more than 16 MiB".into()));
        }
    }
    let status = response.status().as_u16();
    if response.status().is_success() {
        return Ok(Reply { status, body });
    }
    let seconds =
        response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Err(Error::Refused(Refusal::read(status, seconds.map(Duration::from_secs), &body)))
}
