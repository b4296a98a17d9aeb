//! The ingest host and its scoped token: found once, shared by all calls, renewed early.

use std::sync::Arc;
use std::time::{Duration, Instant};

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use sinkd_net::https::is_token;
use sinkd_net::oauth::{ASSUMED_LIFETIME, jwt_lifetime};
use url::Url;

use super::credential::{Bearer, KEY_PAIR, PROGRAMMATIC};
use super::{Client, Error};

/// However many calls are failing, the account host is asked no more often than this.
const LOGIN_SPACING: Duration = Duration::from_millis(500);

pub(super) struct Session {
    pub ingest: Url,
    pub token: SecretString,
    obtained: Instant,
    lifetime: Duration,
}

#[derive(Default)]
pub(super) struct Sessions {
    current: parking_lot::Mutex<Option<Arc<Session>>>,
    /// Held while logging in. Keeps the last failure, for the callers who were waiting.
    login: tokio::sync::Mutex<Option<(Instant, Error)>>,
}

impl Sessions {
    fn younger_than(&self, share_of_lifetime: f64) -> Option<Arc<Session>> {
        let young = |session: &Arc<Session>| {
            session.obtained.elapsed() < session.lifetime.mul_f64(share_of_lifetime)
        };
        self.current.lock().clone().filter(young)
    }

    /// Discards a token that Snowflake has refused, unless it is brand new.
    pub fn discard(&self, refused: &Arc<Session>) {
        let stale = |current: &mut Arc<Session>| {
            Arc::ptr_eq(current, refused) && current.obtained.elapsed() > LOGIN_SPACING
        };
        self.current.lock().take_if(stale);
    }
}

impl Client {
    /// Finds the ingest host and gets a token for it.
    pub async fn log_in(&self) -> Result<Url, Error> {
        Ok(self.session().await?.ingest.clone())
    }

    pub(super) async fn session(&self) -> Result<Arc<Session>, Error> {
        let sessions = &self.sessions;
        if let Some(fresh) = sessions.younger_than(0.5) {
            return Ok(fresh);
        }
        // Past half its life, one caller renews the token while the others go on using it.
        let mut last_failure = match (sessions.login.try_lock(), sessions.younger_than(0.9)) {
            (Ok(guard), _) => guard,
            (Err(_), Some(usable)) => return Ok(usable),
            (Err(_), None) => sessions.login.lock().await,
        };
        if let Some(fresh) = sessions.younger_than(0.5) {
            return Ok(fresh);
        }
        let error = match &*last_failure {
            Some((at, error)) if at.elapsed() < LOGIN_SPACING => error.clone(),
            _ => match self.new_session().await {
                Ok(session) => {
                    return Ok(sessions.current.lock().insert(Arc::new(session)).clone());
                }
                Err(cause) => last_failure.insert((Instant::now(), Error::Login(cause))).1.clone(),
            },
        };
        sessions.younger_than(0.9).ok_or(error)
    }

    async fn new_session(&self) -> Result<Session, String> {
        let bearer = self.credential.bearer().await?;
        let (host, ingest) = self.find_ingest(&bearer).await?;
        let scope = match &self.settings.role {
            Some(role) => format!("{host} session:role:{role}"),
            None => host,
        };
        let mut form = vec![("scope", scope.as_str())];
        if bearer.kind == KEY_PAIR {
            form.push(("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"));
        } else {
            let token_type = match bearer.kind {
                PROGRAMMATIC => "programmatic_access_token",
                _ => "urn:ietf:params:oauth:token-type:access_token",
            };
            form.push(("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"));
            form.push(("subject_token_type", token_type));
            form.push(("subject_token", bearer.token.expose_secret()));
        }
        let obtained = Instant::now();
        let request = self.http.post(self.account_url(&["oauth", "token"])).form(&form);
        let token = self.ask(request, &bearer, "token").await?;
        Ok(Session { ingest, lifetime: lifetime(&token), token: token.into(), obtained })
    }

    /// The host that a token has to be scoped to, and the address that rows go to.
    async fn find_ingest(&self, bearer: &Bearer) -> Result<(String, Url), String> {
        let host = match self.settings.known_ingest_host() {
            Some(host) => host.to_owned(),
            None => {
                let request = self.http.get(self.account_url(&["v2", "streaming", "hostname"]));
                self.ask(request, bearer, "hostname").await?.replace('_', "-")
            }
        };
        let mut named = self.settings.url.clone();
        if host.contains(':') || named.set_host(Some(&host)).is_err() {
            return Err(format!(
                "{} did not answer with a host name; check snowflake.url",
                self.settings.url
            ));
        }
        let ingest = self.settings.ingest_url.clone().unwrap_or(named);
        self.settings.check_transport(&ingest).map_err(|error| error.0)?;
        Ok((host, ingest))
    }

    /// Reads a one-value reply. The service answers in plain text, but its reference shows JSON.
    async fn ask(
        &self,
        request: reqwest::RequestBuilder,
        bearer: &Bearer,
        field: &str,
    ) -> Result<String, String> {
        let reply = self.send_as(bearer, request).await;
        let reply = reply.map_err(|error| self.with_advice(&error))?;
        let text = String::from_utf8_lossy(&reply.body);
        let json = serde_json::from_str(&text).unwrap_or(Value::Null);
        let answer = json[field].as_str().or(json.as_str()).unwrap_or(&text).trim();
        if is_token(answer) && !answer.starts_with(['{', '<']) {
            return Ok(answer.to_owned());
        }
        Err(format!("{} did not answer with a {field}; check snowflake.url", self.settings.url))
    }

    fn with_advice(&self, error: &Error) -> String {
        match (error, error.status(), &self.settings.proxy) {
            (_, Some(401 | 403), _) => format!(
                "{error}. Tried {}; compare with DESC USER, and check the role and any network policy",
                self.credential.describe()
            ),
            (Error::Unreachable(cause), ..) if cause.contains("UnknownIssuer") => {
                format!("{error}. If a private CA signed it, put that in snowflake.ca_file")
            }
            (Error::Unreachable(_), _, Some(proxy)) | (_, Some(407), Some(proxy)) => format!(
                "{error}. The proxy is {}; check snowflake.proxy, proxy_user, proxy_password and \
                 no_proxy",
                proxy.url.authority()
            ),
            _ => error.to_string(),
        }
    }
}

fn lifetime(token: &str) -> Duration {
    let stated = jwt_lifetime(token).unwrap_or(ASSUMED_LIFETIME);
    stated.clamp(Duration::from_secs(1), Duration::from_secs(3600))
}
