//! What sinkd shows the account host: a key-pair JWT, or an OAuth token.

use std::time::{SystemTime, UNIX_EPOCH};

use jsonwebtoken::{Algorithm, Header};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::key::Key;
use crate::config::{self, Login, read_text};

/// Snowflake's limit is an hour.
const JWT_SECONDS: u64 = 59 * 60;

pub(super) struct Bearer {
    pub token: SecretString,
    /// For `X-Snowflake-Authorization-Token-Type`.
    pub kind: &'static str,
}

#[derive(Clone)]
enum Secret {
    Key(Key),
    OauthToken(SecretString),
}

pub(super) struct Credential {
    login: Login,
    /// `ACCOUNT.USER`
    subject: String,
    last_good: Mutex<Secret>,
}

pub(super) fn unix_seconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

impl Credential {
    pub fn load(settings: &config::Snowflake) -> Result<Self, String> {
        Ok(Self {
            login: settings.login.clone(),
            subject: format!("{}.{}", settings.account, settings.user),
            last_good: Mutex::new(read(&settings.login)?),
        })
    }

    /// Who logs in, and with what.
    pub fn describe(&self) -> String {
        match &*self.last_good.lock() {
            Secret::Key(key) => format!("{} with key {}", self.subject, key.fingerprint),
            Secret::OauthToken(_) => format!("{} with an OAuth token", self.subject),
        }
    }

    /// Reads the file again, so that a swapped secret needs no restart.
    pub fn bearer(&self) -> Result<Bearer, String> {
        let mut secret = self.last_good.lock();
        match (read(&self.login), &*secret) {
            (Ok(Secret::Key(new)), Secret::Key(old)) if new.fingerprint != old.fingerprint => {
                tracing::info!("the private key changed, to {}", new.fingerprint);
                *secret = Secret::Key(new);
            }
            (Ok(new), _) => *secret = new,
            (Err(problem), _) => tracing::warn!("keeping the credential in use: {problem}"),
        }
        match &*secret {
            Secret::OauthToken(token) => Ok(Bearer { token: token.clone(), kind: "OAUTH" }),
            Secret::Key(key) => {
                let now = unix_seconds();
                let issuer = format!("{}.{}", self.subject, key.fingerprint);
                let claims = json!({"iss": issuer, "sub": self.subject, "iat": now, "exp": now + JWT_SECONDS});
                let jwt =
                    jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key.signer);
                let jwt = jwt.map_err(|error| format!("cannot sign with the key: {error}"))?;
                Ok(Bearer { token: jwt.into(), kind: "KEYPAIR_JWT" })
            }
        }
    }
}

fn read(login: &Login) -> Result<Secret, String> {
    let key = |text: &str, passphrase: &Option<SecretString>| {
        Key::parse(text, passphrase.as_ref().map(ExposeSecret::expose_secret)).map(Secret::Key)
    };
    match login {
        Login::Key { text, passphrase } => key(text.expose_secret(), passphrase)
            .map_err(|problem| format!("snowflake.private_key: {problem}")),
        Login::KeyFile { path, passphrase } => read_text(path)
            .map_err(|problem| {
                problem.replace("save it as UTF-8", "convert DER with `openssl pkey -inform DER`")
            })
            .and_then(|text| key(&text, passphrase))
            .map_err(|problem| format!("snowflake.private_key_file: {problem}")),
        // The path is not quoted, in case it is the token itself.
        Login::OauthTokenFile(path) if !path.exists() => {
            Err("snowflake.oauth_token_file: there is no such file; it takes a path, not the token"
                .into())
        }
        Login::OauthTokenFile(path) => read_text(path)
            .and_then(|text| match text.trim() {
                token if is_token(token) => Ok(Secret::OauthToken(token.into())),
                _ => Err("the file must hold one access token and nothing else".into()),
            })
            .map_err(|problem| format!("snowflake.oauth_token_file: {problem}")),
    }
}

/// Whether it can stand in an `Authorization` header.
pub(super) fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}
