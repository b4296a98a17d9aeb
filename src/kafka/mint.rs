//! Makes the tokens of SASL OAUTHBEARER, on one thread for all of a process's clients.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};

use super::native::{Holders, Token};
use crate::aws::{Aws, region_of_broker};
use crate::config::kafka::{MskIam, TokenSource, Tokens};
use crate::config::{ConfigError, document};
use crate::https;
use crate::oauth::{ASSUMED_LIFETIME, Grant, jwt_time_left, read_token_file};
use crate::observe::warn_sparingly;

const TOKEN_FILE: &str = "kafka.oauth.token_file";

/// For one token, however many requests it takes.
const DEADLINE: Duration = Duration::from_secs(30);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// After a failure, and between looks at a file.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Starts minting on the first call for these settings, and goes on until the process ends.
pub(super) fn holders_of(tokens: &Arc<Tokens>, brokers: &str) -> Result<Arc<Holders>, ConfigError> {
    static RUNNING: Mutex<Vec<(Arc<Tokens>, Arc<Holders>)>> = Mutex::new(Vec::new());
    let mut running = RUNNING.lock();
    if let Some((_, holders)) = running.iter().find(|(known, _)| Arc::ptr_eq(known, tokens)) {
        return Ok(holders.clone());
    }
    let mint = Mint::new(&tokens.source, brokers).map_err(ConfigError)?;
    let holders = Arc::new(Holders::default());
    let work = mint.supply(tokens.clone(), holders.clone());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let thread = std::thread::Builder::new().name("kafka-tokens".into());
    runtime.and_then(|runtime| thread.spawn(move || runtime.block_on(work))).map_err(|error| {
        ConfigError(format!("cannot start the thread for Kafka's tokens: {error}"))
    })?;
    running.push((tokens.clone(), holders.clone()));
    Ok(holders)
}

enum Mint {
    Endpoint(Box<Grant>, reqwest::Client),
    File(PathBuf),
    MskIam { aws: Aws, region: String, role_arn: Option<String> },
}

impl Mint {
    fn new(source: &TokenSource, brokers: &str) -> Result<Self, String> {
        Ok(match source {
            TokenSource::Endpoint { grant, ca_file } => {
                let mut http = https::builder(REQUEST_TIMEOUT).pool_max_idle_per_host(0);
                if https::is_loopback(&grant.token_url) {
                    http = http.no_proxy();
                }
                let needs_tls = grant.token_url.scheme() == "https";
                let http =
                    https::build(http, needs_tls, "kafka.oauth.ca_file", ca_file.as_deref())?;
                Self::Endpoint(grant.clone(), http)
            }
            TokenSource::File(path) => {
                read_token_file(TOKEN_FILE, path)?;
                Self::File(path.clone())
            }
            TokenSource::MskIam(MskIam { region, role_arn, profile }) => {
                let aws = Aws::new(&document::environment(), profile.clone());
                let region =
                    region.clone().or_else(|| brokers.split(',').find_map(region_of_broker));
                let region = region.or_else(|| aws.default_region()).ok_or(
                    "set kafka.msk_iam.region; neither the brokers' names nor AWS_REGION give it",
                )?;
                Self::MskIam { aws, region, role_arn: role_arn.clone() }
            }
        })
    }

    async fn supply(mut self, tokens: Arc<Tokens>, holders: Arc<Holders>) {
        let mut after_failure = SHORTEST_PAUSE;
        loop {
            let minted = tokio::time::timeout(DEADLINE, self.mint()).await;
            let pause = match minted.unwrap_or(Err(format!("none came within {DEADLINE:?}"))) {
                Ok((token, expires)) => {
                    holders.hand_out(Token::new(
                        token.expose_secret(),
                        &tokens.extensions,
                        expires,
                    ));
                    after_failure = SHORTEST_PAUSE;
                    let left = expires.duration_since(SystemTime::now()).unwrap_or_default();
                    tracing::debug!("Kafka's clients have a token for {}s", left.as_secs());
                    // Connections re-authenticate at nine tenths, and need the next one by then.
                    if let Self::File(_) = self { (left / 2).min(LONGEST_PAUSE) } else { left / 2 }
                }
                Err(problem) => {
                    warn_sparingly(
                        "kafka token",
                        &format!("cannot get a token for Kafka: {problem}"),
                    );
                    holders.report(&problem);
                    after_failure = (after_failure * 2).min(LONGEST_PAUSE);
                    after_failure / 2
                }
            };
            tokio::time::sleep(pause.max(SHORTEST_PAUSE)).await;
        }
    }

    /// A token and its expiry.
    async fn mint(&mut self) -> Result<(SecretString, SystemTime), String> {
        let asked = SystemTime::now();
        let (token, expires) = match self {
            Self::Endpoint(grant, http) => {
                let token = grant.redeem(http).await?;
                (token.value, asked + token.lifetime)
            }
            Self::File(path) => {
                let token = read_token_file(TOKEN_FILE, path)?;
                let left = jwt_time_left(token.expose_secret()).unwrap_or(ASSUMED_LIFETIME);
                if left.is_zero() {
                    return Err(format!(
                        "{TOKEN_FILE}: it has expired; check what renews the file"
                    ));
                }
                (token, asked + left)
            }
            Self::MskIam { aws, region, role_arn } => {
                aws.msk_token(region, role_arn.as_deref()).await?
            }
        };
        if expires <= SystemTime::now() {
            return Err("it had expired when it came".into());
        }
        Ok((token, expires))
    }
}
