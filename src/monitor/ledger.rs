//! Every run in memory, within a limit. It is told the time.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::Millis;
use super::line::{Kind, Line};
use super::row::{Latency, Row};
use super::run::{Run, Stored, WINDOW_BYTES};
use crate::config::MIB;

/// A window of 455 workers has about 1,400 lines of 16 bytes, so three quarters of this hold
/// six hours of them.
const BYTES_MAX: usize = 64 * MIB;

pub(super) struct Ledger {
    length: Millis,
    bytes_max: usize,
    runs: BTreeMap<String, Run>,
    bytes: usize,
    /// Lines can't be summed until the table has said what it holds of their run.
    waiting: HashMap<String, Vec<Line>>,
    waiting_bytes: usize,
}

impl Ledger {
    pub fn new(length: Millis) -> Self {
        let (runs, bytes, waiting, waiting_bytes) = Default::default();
        Self { length, bytes_max: BYTES_MAX, runs, bytes, waiting, waiting_bytes }
    }

    pub fn is_full(&self) -> bool {
        self.bytes.max(self.waiting_bytes) >= self.bytes_max
    }

    pub fn add(&mut self, line: Line, now: Millis) {
        if let Some(run) = self.runs.get_mut(&line.run_id) {
            self.bytes -= run.bytes();
            run.add(&line, now);
            self.bytes += run.bytes();
        } else {
            self.waiting_bytes += self.cost_of(&line);
            self.waiting.entry(line.run_id.clone()).or_default().push(line);
        }
    }

    /// Counts the windows that it may open, so that summing what has waited stays bounded too.
    fn cost_of(&self, line: &Line) -> usize {
        let length = if line.kind == Kind::Interval { line.end - line.start } else { 0 };
        (1 + (length / self.length) as usize) * WINDOW_BYTES + 2 * line.run_id.len()
    }

    /// A run whose stored rows are needed.
    pub fn run_to_open(&self) -> Option<String> {
        self.waiting.keys().next().filter(|_| self.bytes < self.bytes_max).cloned()
    }

    pub fn has_waiting_lines(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn open_run(&mut self, id: String, stored: Stored, now: Millis) {
        let mut run = Run::new(id.clone(), self.length, stored, now);
        for line in self.waiting.remove(&id).unwrap_or_default() {
            self.waiting_bytes -= self.cost_of(&line);
            run.add(&line, now);
        }
        self.bytes += run.bytes();
        self.runs.insert(id, run);
    }

    /// With `is_last`, also the windows that are still filling.
    pub fn rows_due(&mut self, now: Millis, is_last: bool, limit: usize) -> Vec<Row> {
        let mut rows = Vec::new();
        for run in self.runs.values_mut() {
            if rows.len() < limit {
                rows.extend(run.rows_due(now, is_last, limit - rows.len()));
            }
        }
        rows
    }

    pub fn mark_written(&mut self, rows: &[Row]) {
        for row in rows {
            if let Some(run) = self.runs.get_mut(&row.run_id) {
                run.mark_written(row);
            }
        }
    }

    pub fn samples_due(&self, now: Millis, is_last: bool, limit: usize) -> Vec<Sample> {
        let due = self.runs.iter().flat_map(|(id, run)| {
            run.samples_due(now, is_last).map(|span| Sample { run_id: id.clone(), span })
        });
        due.take(limit).collect()
    }

    pub fn mark_sampled(&mut self, sample: &Sample, latency: Option<Latency>, now: Millis) {
        if let Some(run) = self.runs.get_mut(&sample.run_id) {
            run.mark_sampled(sample.span.start, latency, now);
        }
    }

    /// Forgets the oldest windows that the table has, well before reading would have to wait.
    pub fn make_room(&mut self) {
        while self.bytes > self.bytes_max / 4 * 3 {
            let age = |run: &Run| if run.is_empty() { Some(0) } else { run.oldest_written() };
            let written = self.runs.iter_mut().filter_map(|(id, run)| Some((age(run)?, id, run)));
            let Some((_, id, run)) = written.min_by_key(|(start, ..)| *start) else { return };
            self.bytes -= run.bytes();
            run.forget_oldest();
            if run.is_empty() {
                let id = id.clone();
                self.runs.remove(&id);
            } else {
                self.bytes += run.bytes();
            }
        }
    }
}

/// A window whose commit latency is wanted.
pub(super) struct Sample {
    pub run_id: String,
    pub span: Range<Millis>,
}
