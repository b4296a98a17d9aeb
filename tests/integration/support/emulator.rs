//! Runs `sinkd emulator` as a child process and drives its control API.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::{Certificate, Method};
use serde_json::Value;
use tempfile::TempDir;

const LOG_FILE: &str = "stderr.log";
/// Queries over millions of rows take a while on a busy machine.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);
const RESTART_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Emulator {
    child: Child,
    url: String,
    args: Vec<String>,
    http: Client,
    dir: TempDir,
}

impl Emulator {
    /// Starts on a free port, with a temporary data directory.
    pub fn start(args: &[&str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let args: Vec<_> = args.iter().map(|arg| arg.to_string()).collect();
        let (child, url) = spawn(dir.path(), "127.0.0.1:0", &args)
            .unwrap_or_else(|| panic!("the emulator did not start:\n{}", read_log(dir.path())));
        let ca = fs::read(dir.path().join("ca.pem"))
            .ok()
            .map(|pem| Certificate::from_pem(&pem).unwrap());
        // Without a pool, no connection outlives a restart.
        let http = Client::builder()
            .no_proxy()
            .tls_certs_only(ca)
            .timeout(REQUEST_TIMEOUT)
            .pool_max_idle_per_host(0);
        Self { child, url, args, http: http.build().unwrap(), dir }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The data directory.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn key_file(&self) -> PathBuf {
        self.dir().join("rsa_key.p8")
    }

    /// What the emulator has written to standard error, such as why it refused a request.
    pub fn log(&self) -> String {
        read_log(self.dir())
    }

    /// A request to any path, trusting the emulator's certificate.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    pub fn fault(&self, rule: Value) {
        expect_success(self.request(Method::POST, "/_emulator/faults").json(&rule));
    }

    pub fn clear_faults(&self) {
        expect_success(self.request(Method::DELETE, "/_emulator/faults"));
    }

    pub fn release(&self) {
        expect_success(self.request(Method::POST, "/_emulator/release"));
    }

    pub fn expire_tokens(&self) {
        expect_success(self.request(Method::POST, "/_emulator/expire-tokens"));
    }

    pub fn drop_channel(&self, name: &str) {
        let name = percent_encoding::utf8_percent_encode(name, percent_encoding::NON_ALPHANUMERIC);
        expect_success(self.request(Method::DELETE, &format!("/_emulator/channels/{name}")));
    }

    pub fn channels(&self) -> Vec<Value> {
        serde_json::from_value(expect_success(self.request(Method::GET, "/_emulator/channels")))
            .unwrap()
    }

    pub fn stats(&self) -> Value {
        expect_success(self.request(Method::GET, "/_emulator/stats"))
    }

    #[track_caller]
    pub fn sql(&self, statement: &str) -> Vec<Vec<Value>> {
        match self.try_sql(statement) {
            Ok(rows) => rows,
            Err(message) => panic!("{statement}: {message}"),
        }
    }

    pub fn try_sql(&self, statement: &str) -> Result<Vec<Vec<Value>>, String> {
        #[derive(serde::Deserialize)]
        struct Reply {
            rows: Option<Vec<Vec<Value>>>,
            #[serde(default)]
            message: String,
        }
        let request = self.request(Method::POST, "/_emulator/sql").body(statement.to_owned());
        let reply: Reply = request
            .send()
            .and_then(|response| response.json())
            .map_err(|error| format!("{error:?}"))?;
        reply.rows.ok_or(reply.message)
    }

    /// Changes rows as a person might, with a statement of SQLite's in which `$T` is the table.
    #[track_caller]
    pub fn edit(&self, table: &str, statement: &str) {
        let database = rusqlite::Connection::open(self.dir().join("emulator.db")).unwrap();
        let statement = statement.replace("$T", &format!(r#""SC_DB.SC_SCHEMA.{table}""#));
        assert!(database.execute(&statement, []).unwrap() > 0, "{statement} changed no row");
    }

    /// Sends SIGKILL, and waits for the process to end.
    pub fn kill(&mut self) {
        // Both fail only if it has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Kills the process if it is alive, and starts another on the same port and data.
    pub fn restart(&mut self) {
        self.kill();
        let (_, address) = self.url.split_once("://").unwrap();
        let deadline = Instant::now() + RESTART_TIMEOUT;
        // While the port was free, another test's outgoing connection may have borrowed it.
        self.child = loop {
            if let Some((child, _)) = spawn(self.dir(), address, &self.args) {
                break child;
            }
            assert!(Instant::now() < deadline, "the emulator did not restart");
            std::thread::sleep(Duration::from_millis(500));
        };
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "the emulator's log ends:\n{}",
                lines[lines.len().saturating_sub(20)..].join("\n")
            );
        }
    }
}

/// Returns the child and its URL, or `None` if it exited without listening.
fn spawn(dir: &Path, address: &str, args: &[String]) -> Option<(Child, String)> {
    let log = File::options().create(true).append(true).open(dir.join(LOG_FILE)).unwrap();
    let mut child = Command::new(env!("CARGO_BIN_EXE_sinkd"))
        .args(["emulator", "--listen", address, "--data"])
        .arg(dir)
        .args(args)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log)
        .spawn()
        .unwrap();
    let Some(Ok(url)) = BufReader::new(child.stdout.take().unwrap()).lines().next() else {
        child.wait().unwrap();
        return None;
    };
    Some((child, url))
}

fn read_log(dir: &Path) -> String {
    fs::read_to_string(dir.join(LOG_FILE)).unwrap_or_default()
}

fn expect_success(request: RequestBuilder) -> Value {
    let response = request.send().unwrap();
    let (status, body) = (response.status(), response.text().unwrap());
    assert!(status.is_success(), "the emulator answered {status}: {body}");
    serde_json::from_str(&body).unwrap()
}
