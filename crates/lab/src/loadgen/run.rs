//! One worker's run: wait for the target, send at the pace, flush, and sum up.

use std::io::{ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::ensure;
use jiff::Timestamp;
use sinkd_telemetry::LogLimiter;

use super::Rows;
use super::pace::Pace;
use super::report::{Addressee, Limit, Line, Report, SLACK};
use super::target::{Tally, Target};

/// Rows sent between checks of the clock and the stop signal.
const ROWS_PER_TURN: usize = 500;
const PAUSE: Duration = Duration::from_millis(5);
const PREPARE_PAUSE: Duration = Duration::from_millis(250);

/// One worker's part in a run.
pub struct Load {
    pub run_id: String,
    pub worker_id: u32,
    pub workers: u32,
    /// This worker's share of the rate. `None` means as fast as possible.
    pub bytes_per_second: Option<f64>,
    pub duration: Option<Duration>,
    pub interval: Duration,
    pub flush_timeout: Duration,
}

/// Blocks until the duration has passed or `stop` is set. The clock starts once the
/// target is ready.
pub fn run<T: Target>(
    load: &Load,
    rows: Rows,
    mut target: T,
    stop: &AtomicBool,
) -> anyhow::Result<()> {
    let log = LogLimiter::default();
    while !stop.load(Relaxed)
        && let Err(missing) = target.prepare()?
    {
        log.warn(&missing, &format!("waiting: {missing}"));
        sleep(PREPARE_PAUSE);
    }
    let mut worker = Worker {
        load,
        stop,
        rows,
        pace: load.bytes_per_second.map(Pace::new),
        report: Report::new(load, Addressee::of(&target), Timestamp::now()),
        target,
        began: Instant::now(),
        tally: Tally::default(),
        rows_sent: 0,
        bytes_sent: 0,
        was_refused: false,
        log,
    };
    let sent = worker.send();
    sent.and(worker.finish())
}

struct Worker<'a, T> {
    log: LogLimiter,
    load: &'a Load,
    stop: &'a AtomicBool,
    rows: Rows,
    pace: Option<Pace>,
    report: Report<'a>,
    target: T,
    began: Instant,
    /// Counts for the current interval.
    tally: Tally,
    rows_sent: u64,
    bytes_sent: u64,
    /// Whether the target has had no room for a row in this interval.
    was_refused: bool,
}

impl<T: Target> Worker<'_, T> {
    fn send(&mut self) -> anyhow::Result<()> {
        let mut interval_ends = self.load.interval;
        loop {
            let now = self.began.elapsed();
            self.target.collect(&mut self.tally)?;
            if self.stop.load(Relaxed) || self.load.duration.is_some_and(|end| now >= end) {
                return Ok(());
            }
            if now >= interval_ends {
                self.end_interval(now);
                while interval_ends <= now {
                    interval_ends += self.load.interval;
                }
            }
            if !self.take_turn(now)? {
                sleep(PAUSE);
            }
        }
    }

    /// Returns whether there is more to send at once.
    fn take_turn(&mut self, now: Duration) -> anyhow::Result<bool> {
        let time = Timestamp::now();
        for _ in 0..ROWS_PER_TURN {
            if self.pace.as_ref().is_some_and(|pace| !pace.is_due(now)) {
                return Ok(false);
            }
            let row = self.rows.current(time);
            if !self.target.offer(&row)? {
                self.was_refused = true;
                return Ok(false);
            }
            if let Some(pace) = &mut self.pace {
                pace.sent(row.json.len(), now);
            }
            self.rows_sent += 1;
            self.bytes_sent += row.json.len() as u64;
            self.rows.advance();
        }
        Ok(true)
    }

    /// The last interval takes in the flush, so that the intervals add up to the summary.
    fn finish(&mut self) -> anyhow::Result<()> {
        let (stopped, mut outcome) = (self.began.elapsed(), Ok(()));
        let limit = self.limit(stopped);
        self.target.flush();
        while self.unanswered() > 0 && self.began.elapsed() < stopped + self.load.flush_timeout {
            sleep(PAUSE);
            outcome = outcome.and(self.target.collect(&mut self.tally));
        }
        let ended = self.began.elapsed();
        self.target.settle();
        outcome = outcome.and(self.target.collect(&mut self.tally));
        self.tally.errors += self.unanswered();
        let limit = (self.tally.errors > 0).then_some(Limit::Errors).or(limit);
        print(&self.report.end_interval(self.tally, ended, limit), self.stop, &self.log);
        print(&self.report.summary(ended - stopped), self.stop, &self.log);
        outcome?;

        let Tally { rows, errors, rejected, .. } = *self.report.total();
        ensure!(
            rows > 0 || errors == 0,
            "none of the {errors} rows sent was acknowledged. The warnings above have the answers; \
             if those are 401 or 403, check the key and the role's grants"
        );
        ensure!(
            rejected == 0 || rejected < rows * u64::from(self.load.workers),
            "Snowflake rejected every row after acknowledging it; the warning above says why"
        );
        if errors > 0 {
            tracing::warn!("{errors} rows were not acknowledged; some of them may have arrived");
        }
        Ok(())
    }

    fn end_interval(&mut self, now: Duration) {
        let limit = self.limit(now);
        let line = self.report.end_interval(std::mem::take(&mut self.tally), now, limit);
        print(&line, self.stop, &self.log);
        self.was_refused = false;
    }

    fn unanswered(&self) -> u64 {
        let answered = |tally: &Tally| tally.rows + tally.errors;
        self.rows_sent - answered(self.report.total()) - answered(&self.tally)
    }

    fn limit(&self, now: Duration) -> Option<Limit> {
        let (rate, pace) = self.load.bytes_per_second.zip(self.pace.as_ref())?;
        let row_seconds = self.bytes_sent as f64 / self.rows_sent.max(1) as f64 / rate;
        // At a low rate the one row just sent is many seconds' worth.
        let backlog_seconds = self.unanswered().saturating_sub(1) as f64 * row_seconds;
        if self.tally.errors > 0 {
            Some(Limit::Errors)
        } else if self.was_refused || backlog_seconds > SLACK.as_secs_f64() {
            Some(Limit::Target)
        } else {
            (pace.overdue(now) > Some(SLACK)).then_some(Limit::Worker)
        }
    }
}

/// A reader that has gone away ends the run, as in `sinkd loadgen ... | head`.
fn print(line: &Line, stop: &AtomicBool, log: &LogLimiter) {
    let written = serde_json::to_string(line)
        .map_err(Into::into)
        .and_then(|json| writeln!(std::io::stdout(), "{json}"));
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => stop.store(true, Relaxed),
        Err(error) => log.warn("stdout", &format!("cannot print the figures: {error}")),
        Ok(()) => {}
    }
}
