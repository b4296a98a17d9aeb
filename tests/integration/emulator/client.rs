//! Just enough of a client to follow the protocol, or to break it in one chosen way.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::KeyPair;
use aws_lc_rs::{digest, rsa};
use base64::prelude::{BASE64_STANDARD, Engine};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::support::emulator::Emulator;

pub const SCHEMA: &str = "databases/SC_DB/schemas/SC_SCHEMA";
pub const GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";

pub struct Key {
    der: Vec<u8>,
    pub public_der: Vec<u8>,
}

impl Key {
    pub fn read(path: &Path) -> Self {
        let (_, der) = pkcs8::der::pem::decode_vec(&fs::read(path).unwrap()).unwrap();
        Self::from_pair(&rsa::KeyPair::from_pkcs8(&der).unwrap())
    }

    pub fn generate() -> Self {
        Self::from_pair(&rsa::KeyPair::generate(rsa::KeySize::Rsa2048).unwrap())
    }

    fn from_pair(pair: &rsa::KeyPair) -> Self {
        let pkcs8 = pair.as_der().unwrap();
        let info = pkcs8::PrivateKeyInfoRef::try_from(pkcs8.as_ref()).unwrap();
        Self {
            der: info.private_key.as_bytes().to_vec(),
            public_der: pair.public_key().as_der().unwrap().as_ref().to_vec(),
        }
    }

    pub fn claims(&self, subject: &str) -> Value {
        let fingerprint = BASE64_STANDARD.encode(digest::digest(&digest::SHA256, &self.public_der));
        let now = jiff::Timestamp::now().as_second();
        json!({"sub": subject, "iss": format!("{subject}.SHA256:{fingerprint}"), "iat": now, "exp": now + 3600})
    }

    pub fn sign(&self, claims: &Value) -> String {
        jsonwebtoken::encode(
            &Header::new(Algorithm::RS256),
            claims,
            &EncodingKey::from_rsa_der(&self.der),
        )
        .unwrap()
    }

    pub fn jwt(&self) -> String {
        self.sign(&self.claims("ORG-ACCOUNT.USER"))
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// A plain-text body becomes a JSON string.
    pub body: Value,
}

pub fn send(request: RequestBuilder) -> Reply {
    let response = request.send().unwrap();
    let (status, text) = (response.status().as_u16(), response.text().unwrap());
    Reply { status, body: serde_json::from_str(&text).unwrap_or(text.into()) }
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        self.body
    }

    #[track_caller]
    pub fn next_token(self) -> String {
        self.ok()["next_continuation_token"].as_str().unwrap().to_owned()
    }

    /// Asserts the status, and that the code or the message holds `text`.
    #[track_caller]
    pub fn refused(self, status: u16, text: &str) {
        assert!(
            self.status == status && self.body.to_string().contains(text),
            "wanted {status} {text}: {self:?}"
        );
    }
}

/// An emulator with the evolving table `T`, and a client signed in to it.
pub struct Rig {
    pub emulator: Emulator,
    pub key: Key,
    pub token: String,
}

impl Rig {
    pub fn start(args: &[&str]) -> Self {
        let emulator = Emulator::start(&[&["--table", "T"], args].concat());
        let mut rig = Self { key: Key::read(&emulator.key_file()), emulator, token: String::new() };
        rig.sign_in();
        rig
    }

    pub fn sign_in(&mut self) {
        self.token = send(self.token_request("127.0.0.1")).ok().as_str().unwrap().to_owned();
    }

    pub fn token_request(&self, scope: &str) -> RequestBuilder {
        let request =
            self.emulator.request(Method::POST, "/oauth/token").bearer_auth(self.key.jwt());
        request.form(&[("grant_type", GRANT), ("scope", scope)])
    }

    pub fn hostname_request(&self, jwt: &str) -> RequestBuilder {
        self.emulator.request(Method::GET, "/v2/streaming/hostname").bearer_auth(jwt)
    }

    pub fn ingest(&self, method: Method, path: &str) -> RequestBuilder {
        self.emulator.request(method, &format!("/v2/streaming/{path}")).bearer_auth(&self.token)
    }

    /// An append to `tables/T` or `pipes/P/channels/C`.
    pub fn rows_request(&self, target: &str, body: impl Into<Vec<u8>>) -> RequestBuilder {
        let request = self.ingest(Method::POST, &format!("data/{SCHEMA}/{target}/rows"));
        request.header("content-type", "application/x-ndjson").body(body.into())
    }

    /// Appends lines to a table's elastic channel.
    pub fn insert(&self, table: &str, lines: &[&str]) -> Reply {
        send(self.rows_request(&format!("tables/{table}"), lines.join("\n") + "\n"))
    }

    pub fn channel_request(&self, method: Method, channel: &str) -> RequestBuilder {
        self.ingest(method, &format!("{SCHEMA}/pipes/T-STREAMING/channels/{channel}"))
    }

    pub fn open(&self, channel: &str) -> Reply {
        send(self.channel_request(Method::PUT, channel).json(&json!({})))
    }

    /// An append of one row to a named channel of `T`, with the row's id as its offset token.
    pub fn append_request(&self, channel: &str, token: &str, id: u64) -> RequestBuilder {
        let request = self.rows_request(&format!("pipes/T-STREAMING/channels/{channel}"), row(id));
        request.query(&[("continuationToken", token), ("endOffsetToken", &id.to_string())])
    }

    pub fn append(&self, channel: &str, token: &str, id: u64) -> Reply {
        send(self.append_request(channel, token, id))
    }

    pub fn bulk_status(&self, pipe: &str, channels: &[&str]) -> Reply {
        let request =
            self.ingest(Method::POST, &format!("{SCHEMA}/pipes/{pipe}:bulk-channel-status"));
        send(request.json(&json!({"channel_names": channels})))
    }

    /// The status of a channel of `T`, or null.
    pub fn status(&self, channel: &str) -> Value {
        self.bulk_status("T-STREAMING", &[channel]).ok()["channel_statuses"][channel].take()
    }

    #[track_caller]
    pub fn wait_for_commit(&self, channel: &str, id: u64) {
        wait_until(|| {
            self.status(channel)["last_committed_offset_token"] == id.to_string().as_str()
        });
    }

    pub fn statement_request(&self, body: Value) -> RequestBuilder {
        let request =
            self.emulator.request(Method::POST, "/api/v2/statements").bearer_auth(self.key.jwt());
        request.header("user-agent", "tests").json(&body)
    }

    #[track_caller]
    pub fn query(&self, statement: &str) -> Value {
        json!(self.emulator.sql(statement))
    }

    /// The ids in `T`, in order.
    pub fn ids(&self) -> Vec<u64> {
        // The column arrives with the first row.
        if self.query("SELECT COUNT(*) FROM T") == json!([[0]]) {
            return Vec::new();
        }
        self.emulator
            .sql("SELECT ID FROM T ORDER BY ID")
            .iter()
            .map(|row| row[0].as_u64().unwrap())
            .collect()
    }

    pub fn stat(&self, name: &str) -> Value {
        self.emulator.stats()[name].take()
    }
}

pub fn row(id: u64) -> String {
    format!("{{\"id\":{id}}}\n")
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(Duration::from_millis(10));
    }
}
