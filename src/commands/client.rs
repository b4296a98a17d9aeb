//! Calls a running sink, for the commands that go through its HTTP port.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use reqwest::{Certificate, Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use sinkd_config::{Http, Process, Written};
use sinkd_util::files::read_text;
use sinkd_util::watched::Watched;
use url::Url;

use crate::http::Status;

const DEFAULT_URL: &str = "http://127.0.0.1:8083";
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(40);
const MAX_REPLY_BYTES: usize = 64 << 20;
const ADVICE: &str = "Is sinkd running there? Give its http.listen with --url or --config, and a private CA with --ca-file";

#[derive(clap::Args)]
pub(super) struct Remote {
    /// A running sink; `status` takes several [default: http://127.0.0.1:8083]
    #[arg(long, value_name = "URL", value_parser = parse_url)]
    url: Vec<Url>,

    /// Take the address and the token from these settings' [http]
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,

    /// Which of a worker's pipelines
    #[arg(long, value_name = "NAME")]
    pub pipeline: Option<String>,
}

pub(super) struct Client {
    url: Url,
    http: reqwest::Client,
    token: Option<SecretString>,
}

/// Takes a bare host and port too, and the address of the page or of the status itself.
fn parse_url(text: &str) -> Result<Url, String> {
    let text = text.trim().trim_end_matches('/').trim_end_matches("/status");
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{text}/")).ok();
    url.filter(|url| ["http", "https"].contains(&url.scheme()) && url.query().is_none())
        .ok_or(format!("expected an address such as {DEFAULT_URL}"))
}

fn url_of(http: &Http) -> Result<Url, String> {
    let mut listen = http.listen;
    if listen.ip().is_unspecified() {
        let loopback = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        listen.set_ip(loopback[usize::from(listen.is_ipv6())]);
    }
    parse_url(&format!("{}://{listen}", if http.tls.is_some() { "https" } else { "http" }))
}

impl Remote {
    /// One for each address, and at least one. Without `--config`, the token is `SINKD_TOKEN`.
    pub fn clients(&self) -> anyhow::Result<Vec<Client>> {
        let read = |path: &Path| Process::of(Written::read(path)?, &mut Watched::default());
        let http = self.config.as_deref().map(read).transpose()?.map(|process| process.http);
        let from_environment = std::env::var("SINKD_TOKEN").ok().map(|token| token.trim().into());
        let token = http.as_ref().and_then(|http| http.token.clone()).or(from_environment);
        let mut urls = self.url.clone();
        if urls.is_empty() {
            urls.push(
                http.as_ref()
                    .map_or_else(|| parse_url(DEFAULT_URL), url_of)
                    .map_err(anyhow::Error::msg)?,
            );
        }
        let mut roots = Vec::new();
        for path in
            self.ca_file.iter().chain(http.iter().flat_map(|it| &it.tls).map(|it| &it.cert_file))
        {
            let pem = read_text(path).map_err(anyhow::Error::msg)?;
            roots.extend(
                Certificate::from_pem_bundle(pem.as_bytes())
                    .with_context(|| format!("{} is not PEM", path.display()))?,
            );
        }
        let client = |url: Url| {
            let http =
                reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
            // Plain HTTP has to work on a machine with no CA certificates.
            let http = if url.scheme() == "http" {
                http.tls_certs_only([])
            } else {
                http.tls_certs_merge(roots.clone())
            };
            Ok(Client { url, http: http.build()?, token: token.clone() })
        };
        urls.into_iter().map(client).collect()
    }
}

impl Client {
    /// Leaves out a password in the URL.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Returns the status as it came, and as this version reads it.
    pub async fn status(
        &self,
        pipeline: Option<&str>,
    ) -> anyhow::Result<(serde_json::Value, Status)> {
        let query = Vec::from_iter(pipeline.map(|name| ("pipeline", name.trim().to_owned())));
        let (code, body) = self.call(Method::GET, &["status"], &query).await?;
        ensure!(
            code != StatusCode::NOT_FOUND || pipeline.is_none(),
            "it has no pipeline {:?}",
            pipeline.unwrap_or_default()
        );
        ensure!(code.is_success(), "it answered {code}. {ADVICE}");
        let read =
            || Some((serde_json::from_slice(&body).ok()?, serde_json::from_slice(&body).ok()?));
        read().with_context(|| {
            format!("its answer is not a status that this version reads. {ADVICE}")
        })
    }

    /// Makes a change through Connect's API, and returns the reply's JSON, if it has any.
    pub async fn change(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, String)],
    ) -> anyhow::Result<serde_json::Value> {
        let (code, body) = self.call(method, path, query).await?;
        let reply: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        ensure!(
            code != StatusCode::UNAUTHORIZED,
            "the token is missing or wrong; put http.token in SINKD_TOKEN, or give --config"
        );
        ensure!(
            code.is_success(),
            "it answered {code}: {}",
            sinkd_util::words::tidy(reply["message"].as_str().unwrap_or(ADVICE))
        );
        Ok(reply)
    }

    async fn call(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, String)],
    ) -> anyhow::Result<(StatusCode, Vec<u8>)> {
        let mut url = self.url.clone();
        url.path_segments_mut()
            .map_err(|()| anyhow!("the address has no path"))?
            .pop_if_empty()
            .extend(path);
        let is_write = method != Method::GET;
        let mut request = self.http.request(method, url).query(query);
        if let Some(token) = self.token.as_ref().filter(|_| is_write) {
            // The name is for the sink's log of who changed what.
            let user = std::env::var("USER").unwrap_or("sinkd".into()).replace(':', "_");
            request = request.basic_auth(user, Some(token.expose_secret()));
        }
        let unanswered = |error: reqwest::Error| {
            let cause = anyhow::Error::new(error.without_url()).root_cause().to_string();
            match cause.contains("CaUsedAsEndEntity") {
                true => anyhow!("{cause}; {}", sinkd_util::words::CA_CERTIFICATE_ADVICE),
                false => anyhow!("no answer ({cause}). {ADVICE}"),
            }
        };
        let request = request.timeout(if is_write { WRITE_TIMEOUT } else { READ_TIMEOUT });
        let (mut response, mut body) = (request.send().await.map_err(unanswered)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(unanswered)? {
            body.extend_from_slice(&chunk);
            ensure!(body.len() <= MAX_REPLY_BYTES, "its answer is over 64 MiB. {ADVICE}");
        }
        Ok((response.status(), body))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_form_of_an_address_leads_to_the_sink() {
        for text in ["pod:8083", " http://pod:8083/ ", "HTTP://pod:8083/status"] {
            assert_eq!(parse_url(text).unwrap().as_str(), "http://pod:8083/");
        }
        assert!(parse_url("ftp://pod").is_err());
        let http = Http { listen: "[::]:1".parse().unwrap(), token: None, tls: None };
        assert_eq!(url_of(&http).unwrap().as_str(), "http://[::1]:1/");
    }
}
