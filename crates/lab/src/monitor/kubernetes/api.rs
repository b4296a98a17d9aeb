//! Requests to the Kubernetes API server about the pods of one namespace.

use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::{Certificate, Response};
use serde_json::Value;
use sinkd_config::ConfigError;
use sinkd_net::https::{USER_AGENT, is_loopback, is_token, root_cause};
use sinkd_util::MIB;
use sinkd_util::files::read_text;
use url::Url;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// A stream that is silent for this long may have lost its connection, so it is opened again.
pub(super) const SILENCE_MAX: Duration = Duration::from_secs(60);
const BODY_BYTES_MAX: usize = 16 * MIB;

#[derive(clap::Args)]
#[command(next_help_heading = "Kubernetes")]
pub struct ClusterOptions {
    /// Where the workers run [default: this pod's namespace, or with --api-server, default]
    #[arg(long, short, value_name = "NS", requires = "kubernetes")]
    namespace: Option<String>,

    /// Which pods are workers. Their container is called loadgen
    #[arg(
        long,
        value_name = "LABELS",
        default_value = "app.kubernetes.io/component=loadgen",
        requires = "kubernetes"
    )]
    pub(super) selector: String,

    /// The API server [default: this pod's cluster, with its service account's token and CA]
    #[arg(long, value_name = "URL", requires = "kubernetes")]
    api_server: Option<String>,

    /// A bearer token. It is read for each request, so it may be rotated
    #[arg(long, value_name = "FILE", requires = "kubernetes")]
    token_file: Option<PathBuf>,

    /// The certificates, in PEM, that vouch for the API server
    #[arg(long, value_name = "FILE", requires = "kubernetes")]
    ca_file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("the API server answered {status} ({message})")]
    Refused { status: u16, message: String },
    #[error("no usable reply from the API server: {0}")]
    NoReply(String),
}

impl Error {
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            Self::NoReply(_) => None,
        }
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        Self::NoReply(root_cause(&error.without_url()))
    }
}

pub(super) struct Api {
    http: reqwest::Client,
    server: Url,
    pub namespace: String,
    token_file: Option<PathBuf>,
}

impl Api {
    pub fn new(options: &ClusterOptions) -> Result<Self, ConfigError> {
        let server = server(options.api_server.as_deref())?;
        // The service account's token goes to its own cluster only.
        let own =
            |file| options.api_server.is_none().then(|| Path::new(SERVICE_ACCOUNT).join(file));
        let token_file = options.token_file.clone().or_else(|| own("token"));
        token_file.as_deref().map(read_token).transpose().map_err(ConfigError)?;
        let namespace = match (&options.namespace, own("namespace")) {
            (Some(given), _) => given.clone(),
            (None, Some(file)) => read_text(&file)
                .map(|text| text.trim().to_owned())
                .map_err(|problem| ConfigError(format!("{problem}; give --namespace")))?,
            (None, None) => "default".to_owned(),
        };
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if namespace.is_empty() || !namespace.chars().all(is_allowed) {
            let advice = "give lower-case letters, digits and dashes";
            return Err(ConfigError(format!("--namespace: {namespace:?} is no name; {advice}")));
        }

        let mut http = reqwest::Client::builder()
            .user_agent(USER_AGENT)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .read_timeout(SILENCE_MAX)
            .pool_max_idle_per_host(4);
        // A proxy set in the environment is meant for Snowflake, not for a local API server.
        if options.api_server.is_none() || is_loopback(&server) {
            http = http.no_proxy();
        }
        if let Some(path) = options.ca_file.clone().or_else(|| own("ca.crt")) {
            let problem = |problem| ConfigError(format!("--ca-file: {problem}"));
            let pem = read_text(&path).map_err(problem)?;
            let roots = Certificate::from_pem_bundle(pem.as_bytes()).unwrap_or_default();
            if roots.is_empty() {
                return Err(problem(format!("{} holds no PEM certificate", path.display())));
            }
            http = http.tls_certs_only(roots);
        } else if server.scheme() == "http" {
            http = http.tls_certs_only([]);
        }
        let http = http.build().map_err(|error| {
            ConfigError(format!("cannot set up TLS ({error:?}); give --ca-file"))
        })?;
        Ok(Self { http, server, namespace, token_file })
    }

    /// `path` follows `pods`. The reply is a 2xx, with its body still to be read.
    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Response, Error> {
        let mut url = self.server.clone();
        url.path_segments_mut()
            .expect("only http and https are allowed")
            .pop_if_empty()
            .extend(["api", "v1", "namespaces", &self.namespace, "pods"])
            .extend(path);
        let mut request = self.http.get(url).query(query);
        if let Some(file) = &self.token_file {
            request = request.bearer_auth(read_token(file).map_err(Error::NoReply)?);
        }
        let response = request.send().await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body: Value = serde_json::from_slice(&body(response).await?).unwrap_or_default();
        let message = body["message"].as_str().or(status.canonical_reason()).unwrap_or_default();
        let message = message.chars().filter(|c| !c.is_control()).take(500).collect();
        Err(Error::Refused { status: status.as_u16(), message })
    }
}

pub(super) async fn body(mut response: Response) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > BODY_BYTES_MAX {
            return Err(Error::NoReply("a body of more than 16 MiB".into()));
        }
    }
    Ok(body)
}

fn read_token(file: &Path) -> Result<String, String> {
    let text = read_text(file).map_err(|problem| format!("--token-file: {problem}"))?;
    let token = text.trim();
    if !is_token(token) {
        return Err(format!("--token-file: {} should hold one token alone", file.display()));
    }
    Ok(token.to_owned())
}

fn server(given: Option<&str>) -> Result<Url, ConfigError> {
    let own = || {
        let host = std::env::var("KUBERNETES_SERVICE_HOST").ok()?;
        let port = std::env::var("KUBERNETES_SERVICE_PORT").unwrap_or("443".into());
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        Some(format!("https://{host}:{port}"))
    };
    let text = given.map(str::to_owned).or_else(own).ok_or(ConfigError(
        "this is not a pod, as KUBERNETES_SERVICE_HOST is not set; give --api-server, such as \
         http://127.0.0.1:8001 with `kubectl proxy` running"
            .into(),
    ))?;
    let is_safe =
        |url: &Url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url));
    Url::parse(&text).ok().filter(is_safe).ok_or(ConfigError(
        "--api-server: give an https:// URL, or an http:// one on this machine".into(),
    ))
}
