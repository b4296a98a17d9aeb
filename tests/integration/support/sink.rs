//! Runs the daemon as a child process, and looks at it from outside.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use serde_json::Value;

use super::{wait_for, wait_until};

pub fn sinkd() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sinkd"));
    command.stdin(Stdio::null());
    command
}

pub fn print_end_of(what: &str, log: &Path) {
    let log = std::fs::read_to_string(log).unwrap_or_default();
    let lines: Vec<_> = log.lines().collect();
    eprintln!("{what} ends:\n{}", lines[lines.len().saturating_sub(30)..].join("\n"));
}

pub struct Sink {
    child: Child,
    log: PathBuf,
    url: String,
    http: reqwest::blocking::Client,
}

impl Sink {
    pub fn start(config: &Path) -> Self {
        Self::start_as(sinkd(), config)
    }

    /// `command` is [`sinkd`] with some environment.
    pub fn start_as(mut command: Command, config: &Path) -> Self {
        let log = config.with_extension("log");
        command
            .args(["--log-level", "debug", "--config"])
            .arg(config)
            .stderr(File::create(&log).unwrap());
        let http =
            reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let mut sink = Self { child: command.spawn().unwrap(), log, url: String::new(), http };
        sink.url = wait_for("the sink to listen", || {
            let exited = sink.child.try_wait().unwrap().is_some();
            let url = sink
                .log()
                .split_once("metrics are at ")
                .and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
            assert!(url.is_some() || !exited, "the sink did not start");
            url
        });
        sink
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("{text:?} in the log"), || self.log().contains(text));
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        let response = self.http.get(format!("{}{path}", self.url)).send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.get("/status").1).unwrap()
    }

    /// The partitions of each task.
    pub fn tasks(&self) -> Vec<Vec<Value>> {
        let status = self.status();
        status["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|task| task["partitions"].as_array().unwrap().clone())
            .collect()
    }

    pub fn count_in_state(&self, state: &str) -> usize {
        self.tasks().concat().iter().filter(|partition| partition["state"] == state).count()
    }

    /// Null if this process does not own it.
    pub fn partition(&self, topic: &str, number: i32) -> Value {
        let is_it =
            |partition: &Value| partition["topic"] == topic && partition["partition"] == number;
        self.tasks().concat().into_iter().find(is_it).unwrap_or_default()
    }

    /// Waits until partition 0 is held, and returns the reason.
    #[track_caller]
    pub fn wait_for_hold(&self, topic: &str) -> String {
        wait_for("a hold", || {
            let partition = self.partition(topic, 0);
            (partition["state"] == "held").then(|| partition["reason"].as_str().unwrap().to_owned())
        })
    }

    /// The sum of the series of `name` that have every one of `labels` in them.
    pub fn metric(&self, name: &str, labels: &[&str]) -> Option<i64> {
        let text = self.get("/metrics").1;
        let is_it = |line: &&str| {
            line.split(['{', ' ']).next() == Some(name)
                && labels.iter().all(|label| line.contains(label))
        };
        let values = text
            .lines()
            .filter(is_it)
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as i64);
        values.reduce(|sum, value| sum + value)
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: the child has not been waited for, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.id() as i32, signal) }, 0);
    }

    pub fn has_exited(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> Option<i32> {
        wait_for("the sink to exit", || self.has_exited()).code()
    }

    /// Sends SIGTERM, and expects a clean stop.
    #[track_caller]
    pub fn stop(mut self) {
        self.signal(libc::SIGTERM);
        assert_eq!(self.wait_for_exit(), Some(0));
    }

    /// Linux only.
    pub fn peak_resident_mib(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }
}

/// Dropping it is `kill -9`.
impl Drop for Sink {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            print_end_of("the sink's log", &self.log);
        }
    }
}
