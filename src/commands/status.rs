//! `sinkd status`

use std::collections::BTreeMap;
use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use sinkd_config::Config;
use sinkd_pipeline::observe::Report;
use url::Url;

use crate::tools::imbalance::{self, Pod};

const DEFAULT_URL: &str = "http://127.0.0.1:8083";
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A running sink; repeat it for several copies [default: http://127.0.0.1:8083]
    #[arg(long, value_name = "URL", value_parser = parse_url)]
    url: Vec<Url>,

    /// Ask the sink at these settings' http.listen
    #[arg(long, short, value_name = "FILE", conflicts_with = "url")]
    config: Option<PathBuf>,

    /// Print each sink's whole status as one line of JSON
    #[arg(long)]
    json: bool,
}

/// Takes a bare host and port too, and the address of the page or of the status itself.
fn parse_url(text: &str) -> Result<Url, String> {
    let text = text.trim().trim_end_matches('/').trim_end_matches("/status");
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{text}/status")).ok();
    url.filter(|url| ["http", "https"].contains(&url.scheme()) && url.query().is_none())
        .ok_or(format!("expected an address such as {DEFAULT_URL}"))
}

fn url_of(mut listen: SocketAddr) -> Result<Url, String> {
    if listen.ip().is_unspecified() {
        let loopback = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        listen.set_ip(loopback[usize::from(listen.is_ipv6())]);
    }
    parse_url(&listen.to_string())
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    let urls = match (&args.config, args.url) {
        (Some(path), _) => url_of(Config::load(path)?.listen).map(|url| vec![url]),
        (None, urls) if urls.is_empty() => parse_url(DEFAULT_URL).map(|url| vec![url]),
        (None, urls) => Ok(urls),
    };
    let urls = urls.map_err(anyhow::Error::msg)?;
    super::block_on(1, async {
        let (mut failures, mut groups) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (index, url) in urls.iter().enumerate() {
            // Leaves out a password in the URL.
            let origin = url.origin().ascii_serialization();
            match fetch(url).await {
                Ok((json, _)) if args.json => print(&format!("{json}\n")),
                Ok((_, report)) => {
                    print(&format!("{}{origin}: {report}", if index > 0 { "\n" } else { "" }));
                    groups.entry(report.pipeline.group.clone()).or_default().push((origin, report));
                }
                Err(error) => failures.push(format!("{origin}: {error:#}")),
            }
        }
        for (group, copies) in &groups {
            let pods = Vec::from_iter(copies.iter().map(|(origin, report)| pod(origin, report)));
            if let Some(text) = imbalance::describe(&pods, None) {
                print(&format!("\nGroup {group}: {text}\n"));
            }
        }
        ensure!(failures.is_empty(), failures.join("\n"));
        Ok(())
    })
}

fn print(text: &str) {
    let printable = text.replace(|it: char| it.is_control() && it != '\n', " ");
    // A reader that has gone away does not change the exit code.
    let _ = std::io::stdout().write_all(printable.as_bytes());
}

/// Shares each task's current rate among its partitions, by what they have sent so far.
fn pod<'a>(origin: &str, report: &'a Report) -> Pod<'a> {
    let partitions = report.figures.tasks.iter().flat_map(|task| {
        let sent: f64 = task.partitions.iter().map(|it| it.bytes as f64).sum();
        let rate = move |bytes: u64| task.bytes_per_second * bytes as f64 / sent.max(1.0);
        task.partitions.iter().map(move |it| (&*it.topic, it.partition, rate(it.bytes)))
    });
    Pod { name: origin.into(), partitions: partitions.collect() }
}

async fn fetch(url: &Url) -> anyhow::Result<(serde_json::Value, Report)> {
    let mut client = reqwest::Client::builder().no_proxy().timeout(TIMEOUT);
    if url.scheme() == "http" {
        // So that it runs on a machine with no CA certificates.
        client = client.tls_certs_only([]);
    }
    let advice = "Is sinkd running there? Give its http.listen with --url or --config";
    let unanswered = |error: reqwest::Error| {
        let cause = anyhow::Error::new(error.without_url());
        anyhow::anyhow!("no answer ({}). {advice}", cause.root_cause())
    };
    let mut response = client.build()?.get(url.clone()).send().await.map_err(unanswered)?;
    ensure!(response.status().is_success(), "it answered {}. {advice}", response.status());
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unanswered)? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= MAX_REPLY_BYTES, "its answer is over 64 MiB. {advice}");
    }
    let read = || Some((serde_json::from_slice(&body).ok()?, serde_json::from_slice(&body).ok()?));
    read().with_context(|| format!("its answer is not a status that this version reads. {advice}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_form_of_an_address_leads_to_the_status() {
        for text in ["pod:8083", " http://pod:8083/ ", "HTTP://pod:8083/status"] {
            assert_eq!(parse_url(text).unwrap().as_str(), "http://pod:8083/status");
        }
        assert!(parse_url("ftp://pod").is_err());
        assert_eq!(url_of("[::]:1".parse().unwrap()).unwrap().as_str(), "http://[::1]:1/status");
    }
}
