//! Snowflake on the wire: logging in, streaming calls and SQL. Each call is one attempt.

mod call_limit;
mod channels;
mod credential;
mod error;
mod key;
mod oauth;
mod rejected;
pub mod request_queue;
pub mod retry;
mod session;
pub mod sql;
mod streaming;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{ACCEPT, HeaderValue, RETRY_AFTER};
use reqwest::{Method, NoProxy, Proxy, Request, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use sinkd_config::{self as config, ConfigError};
use sinkd_net::https;
use sinkd_telemetry::{AppendResult, Metrics};
use url::Url;

pub use call_limit::without_call_limit;
pub use channels::Channels;
use credential::{Bearer, Credential};
pub use error::{Error, Refusal, Remedy, pipe_advice};
pub use rejected::{find_rejected, report_rejected};
pub use sql::{TableProperties, create_table_statement};
pub use streaming::{Append, Body, ChannelStatus, ELASTIC, Opened};

/// No reply that sinkd asks for comes near this.
const MAX_REPLY_BYTES: usize = 16 * sinkd_util::MIB;

pub struct Client {
    http: reqwest::Client,
    settings: config::Snowflake,
    credential: Credential,
    sessions: session::Sessions,
    call_limit: call_limit::CallLimit,
    metrics: Arc<Metrics>,
}

impl Client {
    /// Returns `None` if the pipeline writes only to a lake.
    pub fn of(
        config: &config::Config,
        metrics: &Arc<Metrics>,
    ) -> Result<Option<Arc<Self>>, ConfigError> {
        let client = config.snowflake.as_ref().map(Self::new).transpose()?;
        Ok(client.map(|client| Self { metrics: metrics.clone(), ..client }.into()))
    }

    /// Its calls are counted in metrics that nobody reads.
    pub fn new(settings: &config::Snowflake) -> Result<Self, ConfigError> {
        let http = http_client(settings).map_err(ConfigError)?;
        Ok(Self {
            credential: Credential::load(settings, &http).map_err(ConfigError)?,
            http,
            settings: settings.clone(),
            sessions: Default::default(),
            call_limit: call_limit::CallLimit::new(),
            metrics: Metrics::new(false),
        })
    }

    /// Who logs in, and with what. Holds no secret.
    pub fn describe_login(&self) -> String {
        self.credential.describe()
    }

    /// The credential for a call to the account host.
    async fn bearer(&self) -> Result<Bearer, Error> {
        self.credential.bearer().await.map_err(Error::Login)
    }

    fn account_url(&self, path: &[&str]) -> Url {
        with_path(&self.settings.url, path)
    }
}

fn http_client(settings: &config::Snowflake) -> Result<reqwest::Client, String> {
    let mut http = https::builder(settings.request_timeout)
        .pool_idle_timeout(Duration::from_secs(30))
        .pool_max_idle_per_host(call_limit::calls_at_once());
    // Either of these turns off the proxy that the environment names.
    if let Some(wanted) = &settings.proxy {
        let mut proxy = Proxy::all(wanted.url.clone())
            .map_err(|error| format!("snowflake.proxy: {}", https::root_cause(&error)))?;
        if let Some((user, password)) = &wanted.login {
            let pair = BASE64_STANDARD.encode(format!("{user}:{}", password.expose_secret()));
            // reqwest's `basic_auth` goes through a URL, which turns `%41` in a password into `A`.
            let mut login =
                HeaderValue::try_from(format!("Basic {pair}")).expect("base64 is ASCII");
            login.set_sensitive(true);
            proxy = proxy.custom_http_auth(login);
        }
        http = http.proxy(proxy.no_proxy(NoProxy::from_string(&wanted.bypass)));
    } else if settings.addresses().all(https::is_loopback) {
        http = http.no_proxy();
    }
    let proxy = settings.proxy.as_ref().map(|proxy| &proxy.url);
    let needs_tls = settings.addresses().chain(proxy).any(|url| url.scheme() == "https");
    https::build(http, needs_tls, "snowflake.ca_file", settings.ca_file.as_deref())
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

impl Client {
    /// Sends a request to the account host, and discards a credential that it refuses.
    async fn send_as(&self, bearer: &Bearer, request: RequestBuilder) -> Result<Reply, Error> {
        let reply = self.send(authorise(request, &bearer.token, bearer.kind)).await;
        if reply.as_ref().is_err_and(|error| error.status() == Some(401)) {
            self.credential.doubt().await;
        }
        reply
    }

    async fn send(&self, request: RequestBuilder) -> Result<Reply, Error> {
        let (http, request) = request.build_split();
        let request = request.map_err(Error::from_transport)?;
        let call = name_of_call(&request);
        let bytes = request.body().and_then(reqwest::Body::as_bytes).map_or(0, <[u8]>::len);
        // An open must follow its claim promptly and may need a login, so neither waits here.
        let _permit =
            if matches!(call, "open" | "login") { None } else { self.call_limit.acquire().await };
        let _open = (call == "append").then(|| self.metrics.open_appends.begin());
        let started = Instant::now();
        let result = exchange(&http, request).await;
        let took = started.elapsed();
        self.metrics.time_call(call, took);
        if call == "append" {
            let answer = match &result {
                Ok(_) => AppendResult::Accepted { bytes },
                Err(error) if error.status() == Some(429) => AppendResult::Throttled,
                Err(error) if error.remedy() == Remedy::Retry => AppendResult::Failed,
                // These hold a partition or reopen a channel, and are reported that way.
                Err(_) => return result,
            };
            self.metrics.count_append(answer, took);
        }
        result
    }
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
