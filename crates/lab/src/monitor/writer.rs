//! Keeps the table in step with `Runs`, and prints each row that it writes.

use std::io::Write;
use std::time::Duration;

use anyhow::{anyhow, bail};
use parking_lot::Mutex;
use sinkd_config::{ConfigError, Object};
use sinkd_snowflake::{Client, Error, Remedy};
use sinkd_telemetry::LogLimiter;
use sinkd_util::backoff::{Backoff, backoff};
use tokio::time::{Instant, sleep, timeout_at};

use super::runs::Runs;
use super::{Millis, now, statements};

/// At up to 2.5 kB each, a statement stays under Snowflake's 1 MB.
const ROWS_PER_STATEMENT: usize = 200;
const IDLE_PAUSE: Duration = Duration::from_millis(250);
const RETRY_PAUSE_MAX: Duration = Duration::from_secs(4);
const NO_SUCH_OBJECT: &str = "002003";

enum Failure {
    NoTable,
    Snowflake(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match &error {
            Error::Refused(refusal) if refusal.code.as_deref() == Some(NO_SUCH_OBJECT) => {
                Self::NoTable
            }
            _ => Self::Snowflake(error),
        }
    }
}

pub(super) struct Writer<'a> {
    log: LogLimiter,
    client: &'a Client,
    table: &'a Object,
    runs: &'a Mutex<Runs>,
    has_found_table: bool,
    has_written: bool,
    retry_pauses: Backoff,
    last_problem: Option<String>,
}

impl<'a> Writer<'a> {
    pub fn new(client: &'a Client, table: &'a Object, runs: &'a Mutex<Runs>) -> Self {
        let (log, has_found_table, has_written, last_problem) = Default::default();
        let retry_pauses = backoff(IDLE_PAUSE, RETRY_PAUSE_MAX);
        Self { log, client, table, runs, has_found_table, has_written, retry_pauses, last_problem }
    }

    /// Writes until it meets an error that retrying won't fix, and returns that.
    pub async fn keep_writing(&mut self) -> anyhow::Error {
        loop {
            match self.step_with_retries(None).await {
                Ok(true) => {}
                Ok(false) => sleep(IDLE_PAUSE).await,
                Err(error) => return error,
            }
        }
    }

    /// Writes all that was read by the time `ended`, giving up once nothing has
    /// succeeded for `patience`.
    pub async fn drain(&mut self, ended: Millis, patience: Duration) -> anyhow::Result<()> {
        loop {
            match timeout_at(Instant::now() + patience, self.step_with_retries(Some(ended))).await {
                Ok(Ok(true)) => {}
                Ok(Ok(false)) if self.runs.lock().has_waiting_lines() => {}
                Ok(outcome) => return outcome.map(drop),
                Err(_) => bail!(
                    "gave up after {} s with windows unwritten: {}. Run the monitor on the same \
                     logs again; nothing is counted twice",
                    patience.as_secs(),
                    self.last_problem.as_deref().unwrap_or("Snowflake does not answer"),
                ),
            }
        }
    }

    async fn step_with_retries(&mut self, ended: Option<Millis>) -> anyhow::Result<bool> {
        loop {
            let failure = match self.step(ended).await {
                Ok(did_work) => {
                    self.retry_pauses = backoff(IDLE_PAUSE, RETRY_PAUSE_MAX);
                    self.last_problem = None;
                    return Ok(did_work);
                }
                Err(failure) => failure,
            };
            let (error, will_pass) = self.explain(failure);
            // After one successful write, wait for a person to fix it rather than lose the windows.
            if !will_pass && !self.has_written {
                return Err(error);
            }
            self.log.warn("write", &format!("retrying: {error}"));
            self.last_problem = Some(error.to_string());
            sleep(self.retry_pauses.next_delay()).await;
        }
    }

    fn explain(&self, failure: Failure) -> (anyhow::Error, bool) {
        let table = self.table;
        match failure {
            Failure::NoTable => {
                let advice = format!(
                    "table {table} does not exist, or the role can't see it; run `sinkd setup`"
                );
                (ConfigError(advice).into(), false)
            }
            Failure::Snowflake(error) if error.remedy() == Remedy::Retry => {
                (anyhow!("cannot write {table}: {error}"), true)
            }
            Failure::Snowflake(error) => {
                let advice = "It needs the columns that `sinkd setup` gives it, and the role needs \
                              SELECT, INSERT, UPDATE and a warehouse (snowflake.warehouse)";
                (anyhow!("cannot write {table}: {error}. {advice}"), false)
            }
        }
    }

    /// Returns whether there was anything to do.
    async fn step(&mut self, ended: Option<Millis>) -> Result<bool, Failure> {
        if !self.has_found_table {
            self.client.find_table(self.table).await?.ok_or(Failure::NoTable)?;
            // Try the upsert now, so that a mistake shows before a run's nodes are paid for.
            self.client.execute(&statements::trial_upsert(self.table)).await?;
            self.has_found_table = true;
        }
        self.runs.lock().make_room();
        let unopened = self.runs.lock().run_to_open();
        if let Some(id) = &unopened {
            let found = self.client.execute(&statements::select_stored(self.table, id)).await?;
            self.runs.lock().open_run(id.clone(), statements::read_stored(&found.data), now());
        }
        // The next monitor assumes that a row includes all lines up to its `inserted_at`, so that
        // time must not advance once reading has ended.
        let time = ended.unwrap_or_else(now);
        let rows = self.runs.lock().rows_due(time, ended.is_some(), ROWS_PER_STATEMENT);
        if !rows.is_empty() {
            self.client.execute(&statements::upsert(self.table, &rows)).await?;
            self.has_written = true;
            self.runs.lock().mark_written(&rows);
            let lines: String = rows.iter().map(|row| row.to_json() + "\n").collect();
            if let Err(error) = std::io::stdout().write_all(lines.as_bytes()) {
                self.log.warn("stdout", &format!("cannot print the windows: {error}"));
            }
        }
        Ok(unopened.is_some() || !rows.is_empty())
    }
}
