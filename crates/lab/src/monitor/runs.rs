//! Keeps every run in memory, within a size limit. Callers pass in the time.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use sinkd_util::MIB;

use super::Millis;
use super::line::{Kind, Line};
use super::row::{Latency, Row};
use super::run::{Run, Stored, WINDOW_BYTES};

/// A window of 455 workers has about 1,400 lines of 16 bytes, so three quarters of this hold
/// six hours of them.
const BYTES_MAX: usize = 64 * MIB;

#[derive(Default)]
pub(super) struct Runs {
    length: Millis,
    bytes_max: usize,
    runs: BTreeMap<String, Run>,
    bytes: usize,
    /// Lines by run id, which can't be summed until the run's stored rows have been read.
    waiting: HashMap<String, Vec<Line>>,
    waiting_bytes: usize,
}

impl Runs {
    pub fn new(length: Millis) -> Self {
        Self { length, bytes_max: BYTES_MAX, ..Self::default() }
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

    /// Estimates a waiting line's memory. It includes the windows that the line may open, so that
    /// memory stays bounded when the waiting lines are summed.
    fn cost_of(&self, line: &Line) -> usize {
        let length = if line.kind == Kind::Interval { line.end - line.start } else { 0 };
        (1 + (length / self.length) as usize) * WINDOW_BYTES + 2 * line.run_id.len()
    }

    /// A run whose stored rows are needed.
    pub fn run_to_open(&self) -> Option<String> {
        self.waiting.keys().next().filter(|_| self.bytes < self.bytes_max).cloned()
    }

    pub fn unfinished_workers(&self) -> usize {
        self.runs.values().map(Run::unfinished_workers).sum()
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

    /// Up to `limit` rows to write. With `is_last`, this includes windows that are still filling.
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

#[cfg(test)]
mod tests {
    use super::*;

    fn line(worker_id: u32, seconds: Range<Millis>, rows: u64) -> Line {
        Line {
            kind: Kind::Interval,
            run_id: "r".into(),
            worker_id,
            workers: 2,
            start: seconds.start * 1000,
            end: seconds.end * 1000,
            rows,
            bytes: 0,
            compressed_bytes: 0,
            batches: None,
            ack_ms_mean: None,
            ack_ms_max: None,
            errors: 1,
            retries: 0,
        }
    }

    fn opened(rows: Vec<Row>) -> Runs {
        let mut runs = Runs::new(10_000);
        runs.open_run("r".into(), Stored { rows, is_cut_short: false }, 0);
        runs
    }

    fn write(runs: &mut Runs, second: Millis) -> Vec<(u64, u64)> {
        let rows = runs.rows_due(second * 1000, false, usize::MAX);
        runs.mark_written(&rows);
        runs.make_room();
        rows.iter().map(|row| (row.figures.rows, row.figures.errors_total)).collect()
    }

    #[test]
    fn a_window_waits_for_every_worker_but_not_for_ever() {
        let mut runs = opened(Vec::new());
        runs.add(line(0, 0..10, 5), 10_000);
        assert_eq!(write(&mut runs, 11), []);
        runs.add(line(1, 0..10, 7), 11_000);
        assert_eq!(write(&mut runs, 11), [(12, 2)]);
        runs.add(line(0, 10..20, 5), 20_000);
        assert_eq!(write(&mut runs, 34), []);
        assert_eq!(write(&mut runs, 35), [(5, 3)]);
        assert_eq!(write(&mut runs, 99), []);
    }

    #[test]
    fn a_stored_row_gains_only_the_lines_that_ended_after_it() {
        let mut first = opened(Vec::new());
        first.add(line(0, 0..3, 100), 3000);
        first.add(line(1, 0..5, 10), 5000);
        let mut second = opened(first.rows_due(6000, true, 9));
        second.add(line(1, 0..5, 10), 12_000);
        second.add(line(1, 5..10, 1), 12_000);
        assert_eq!(write(&mut second, 30), [(111, 3)]);
    }

    #[test]
    fn memory_is_bounded_by_forgetting_only_what_is_written() {
        let mut runs = Runs { bytes_max: 20 * WINDOW_BYTES, ..opened(Vec::new()) };
        let mut count = 0;
        while !runs.is_full() {
            runs.add(line(0, count * 10..count * 10 + 10, 5), 0);
            runs.make_room();
            count += 1;
        }
        assert_eq!(write(&mut runs, 9999).len() as Millis, count);
        assert!(!runs.is_full());
        runs.add(line(0, 0..10, 5), 0);
        runs.add(line(0, 1000..1010, 8), 0);
        assert_eq!(write(&mut runs, 9999), [(8, count as u64 + 1)]);
    }
}
