//! Keeps the table in step with the ledger, and prints each row that it writes.

use std::io::Write;
use std::time::Duration;

use anyhow::{anyhow, bail};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use super::ledger::Ledger;
use super::{Millis, now, statements};
use crate::config::{ConfigError, Object};
use crate::observe::warn_sparingly;
use crate::snowflake::{Client, Error, Remedy};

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
    client: &'a Client,
    table: &'a Object,
    ledger: &'a Mutex<Ledger>,
    has_found_table: bool,
    has_written: bool,
    retry_pause: Duration,
    last_problem: Option<String>,
}

impl<'a> Writer<'a> {
    pub fn new(client: &'a Client, table: &'a Object, ledger: &'a Mutex<Ledger>) -> Self {
        let (has_found_table, has_written, last_problem) = Default::default();
        let retry_pause = IDLE_PAUSE;
        Self { client, table, ledger, has_found_table, has_written, retry_pause, last_problem }
    }

    /// Returns only what waiting won't mend.
    pub async fn keep_writing(&mut self) -> anyhow::Error {
        loop {
            match self.step_with_retries(None).await {
                Ok(true) => {}
                Ok(false) => sleep(IDLE_PAUSE).await,
                Err(error) => return error,
            }
        }
    }

    /// Writes all that was read by the time `ended`, giving up once nothing has succeeded for `patience`.
    pub async fn drain(&mut self, ended: Millis, patience: Duration) -> anyhow::Result<()> {
        loop {
            match timeout_at(Instant::now() + patience, self.step_with_retries(Some(ended))).await {
                Ok(Ok(true)) => {}
                Ok(Ok(false)) if self.ledger.lock().has_waiting_lines() => {}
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
                    (self.retry_pause, self.last_problem) = (IDLE_PAUSE, None);
                    return Ok(did_work);
                }
                Err(failure) => failure,
            };
            let (error, will_pass) = self.explain(failure);
            // Once it has worked, the windows in memory are worth waiting for a person.
            if !will_pass && !self.has_written {
                return Err(error);
            }
            warn_sparingly("write", &format!("retrying: {error}"));
            self.last_problem = Some(error.to_string());
            sleep(self.retry_pause).await;
            self.retry_pause = RETRY_PAUSE_MAX.min(self.retry_pause * 2);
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
            // So that a mistake shows before a run's nodes are paid for.
            self.client.execute(&statements::trial_upsert(self.table)).await?;
            self.has_found_table = true;
        }
        self.ledger.lock().make_room();
        let unopened = self.ledger.lock().run_to_open();
        if let Some(id) = &unopened {
            let found = self.client.execute(&statements::select_stored(self.table, id)).await?;
            self.ledger.lock().open_run(id.clone(), statements::read_stored(&found.data), now());
        }
        // The next monitor takes a row to hold the lines up to its time, so that stops with the reading.
        let time = ended.unwrap_or_else(now);
        let rows = self.ledger.lock().rows_due(time, ended.is_some(), ROWS_PER_STATEMENT);
        if !rows.is_empty() {
            self.client.execute(&statements::upsert(self.table, &rows)).await?;
            self.has_written = true;
            self.ledger.lock().mark_written(&rows);
            let lines: String = rows.iter().map(|row| row.to_json() + "\n").collect();
            if let Err(error) = std::io::stdout().write_all(lines.as_bytes()) {
                warn_sparingly("stdout", &format!("cannot print the windows: {error}"));
            }
        }
        Ok(unopened.is_some() || !rows.is_empty())
    }
}
