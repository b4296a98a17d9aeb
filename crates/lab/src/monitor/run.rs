//! One run's windows, and which are due to be written or sampled. Callers pass in the time.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use sinkd_telemetry::LogLimiter;

use super::Millis;
use super::line::{Kind, Line};
use super::row::{Figures, Latency, Row};
use super::window::Window;

/// How long after its end a window waits for silent workers: three of loadgen's intervals.
const GRACE: Millis = 15_000;
/// An old window is written once its lines pause, so that a backlog is not written line by line.
const QUIET: Millis = 1_000;
const BACKLOG_WAIT_MAX: Millis = 10_000;
/// Delay from a window's end to its first sample, doubled after each sample that finds nothing.
/// Sampling sooner would see only the rows that committed quickly.
const SAMPLE_DELAY: Millis = 15_000;
const SAMPLES_MAX: u32 = 4;

/// Estimated memory per window, including the map's own nodes.
pub(super) const WINDOW_BYTES: usize = size_of::<Slot>() * 3 / 2;
const WORKER_BYTES: usize = 48;

/// What the table holds of a run.
#[derive(Default)]
pub(super) struct Stored {
    /// In order.
    pub rows: Vec<Row>,
    /// Whether there are earlier rows than these.
    pub is_cut_short: bool,
}

#[derive(Default)]
struct Slot {
    window: Window,
    written: Option<Figures>,
    changed_at: Millis,
    unwritten_since: Option<Millis>,
    samples: u32,
    sampled_at: Millis,
}

#[derive(Default)]
struct Progress {
    until: Millis,
    has_finished: bool,
}

#[derive(Default)]
pub(super) struct Run {
    log: LogLimiter,
    id: String,
    length: Millis,
    slots: BTreeMap<Millis, Slot>,
    workers: HashMap<u32, Progress>,
    workers_expected: u32,
    /// Windows before `floor` have been dropped. `before` has the figures of the last of them.
    floor: Millis,
    before: Figures,
    lines: usize,
    may_differ_from_table: bool,
}

impl Run {
    pub fn new(id: String, wanted_length: Millis, stored: Stored, now: Millis) -> Self {
        // Windows of another length would overlap the stored ones.
        let length = stored.rows.last().map_or(wanted_length, |row| row.end - row.start);
        if length != wanted_length {
            tracing::warn!("a run keeps the {}-second windows that it has already", length / 1000);
        }
        let mut run = Self { id, length, may_differ_from_table: true, ..Self::default() };
        let mut before = Figures::default();
        for row in &stored.rows {
            let is_old = now - row.end > SAMPLE_DELAY << SAMPLES_MAX;
            let slot = Slot {
                window: Window::inherit(row, &before),
                written: Some(row.figures),
                samples: if is_old { SAMPLES_MAX } else { 0 },
                ..Slot::default()
            };
            run.slots.insert(row.start, slot);
            before = row.figures;
        }
        if stored.is_cut_short {
            run.forget_oldest();
        }
        run
    }

    pub fn bytes(&self) -> usize {
        let own = size_of::<Self>() + 2 * self.id.len() + self.workers.len() * WORKER_BYTES;
        own + self.slots.len() * WINDOW_BYTES + self.lines * Window::LINE_BYTES
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn add(&mut self, line: &Line, now: Millis) {
        self.may_differ_from_table = true;
        self.workers_expected = self.workers_expected.max(line.workers);
        let progress = self.workers.entry(line.worker_id).or_default();
        let has_finished = line.kind == Kind::Summary;
        if (line.end, has_finished) > (progress.until, progress.has_finished) {
            *progress = Progress { until: line.end, has_finished };
        }
        if has_finished {
            return;
        }
        let first = line.start - line.start % self.length;
        for start in (first..line.end.max(line.start + 1)).step_by(self.length as usize) {
            if start < self.floor {
                self.log.warn("old", "skipped a line whose window is no longer in memory");
                continue;
            }
            let slot = self.slots.entry(start).or_default();
            if slot.window.add(line, &(start..start + self.length)) {
                self.lines += 1;
                slot.changed_at = now;
                slot.unwritten_since.get_or_insert(now);
            }
        }
    }

    pub fn unfinished_workers(&self) -> usize {
        let finished = self.workers.values().filter(|progress| progress.has_finished).count();
        (self.workers_expected as usize).saturating_sub(finished)
    }

    /// How far every worker has reported.
    fn complete_until(&self) -> Millis {
        if self.workers.len() < self.workers_expected as usize {
            return 0;
        }
        let running = self.workers.values().filter(|progress| !progress.has_finished);
        running.map(|progress| progress.until).min().unwrap_or(Millis::MAX)
    }

    /// Up to `limit` rows that differ from the table. They go in order, with none left out, as
    /// the running totals of one row are read against those of the row before.
    pub fn rows_due(&mut self, now: Millis, is_last: bool, limit: usize) -> Vec<Row> {
        if !self.may_differ_from_table {
            return Vec::new();
        }
        let complete_until = self.complete_until();
        let (mut rows, mut due, mut figures) = (Vec::new(), 0, self.before);
        for (&start, slot) in &mut self.slots {
            figures = slot.window.figures(&figures);
            if slot.written == Some(figures) {
                slot.unwritten_since = None;
                continue;
            }
            let (end, quiet) = (start + self.length, now - slot.changed_at);
            // The second condition is for workers whose clocks are ahead.
            let is_overdue = now >= end + GRACE || quiet >= self.length + GRACE;
            let has_waited = quiet >= QUIET
                || slot.unwritten_since.is_none_or(|since| now - since >= BACKLOG_WAIT_MAX);
            if rows.len() < limit {
                let inserted_at = now.max(slot.window.newest);
                rows.push(Row { run_id: self.id.clone(), start, end, figures, inserted_at });
            }
            if is_last || end <= complete_until || (is_overdue && has_waited) {
                due = rows.len();
            }
        }
        self.may_differ_from_table = !rows.is_empty();
        rows.truncate(due);
        rows
    }

    pub fn mark_written(&mut self, row: &Row) {
        self.may_differ_from_table = true;
        if let Some(slot) = self.slots.get_mut(&row.start) {
            (slot.written, slot.unwritten_since) = (Some(row.figures), None);
        }
    }

    /// The windows that are due a latency sample, newest first, as people are watching those.
    pub fn samples_due(&self, now: Millis, is_last: bool) -> impl Iterator<Item = Range<Millis>> {
        self.slots.iter().rev().filter_map(move |(&start, slot)| {
            let end = start + self.length;
            let wait = if is_last { 1 } else { SAMPLE_DELAY << slot.samples };
            let is_due = slot.written.is_some_and(|figures| figures.rows > 0)
                && slot.window.latency.is_none()
                && slot.samples < SAMPLES_MAX
                && now >= slot.sampled_at + wait
                && (is_last || now >= end + wait);
            is_due.then_some(start..end)
        })
    }

    pub fn mark_sampled(&mut self, start: Millis, latency: Option<Latency>, now: Millis) {
        if let Some(slot) = self.slots.get_mut(&start) {
            (slot.window.latency, slot.sampled_at) = (latency, now);
            slot.samples += 1;
            self.may_differ_from_table |= latency.is_some();
        }
    }

    /// The start of the oldest window, if the table has it as it stands.
    pub fn oldest_written(&self) -> Option<Millis> {
        let (start, slot) = self.slots.first_key_value()?;
        (slot.written == Some(slot.window.figures(&self.before))).then_some(*start)
    }

    pub fn forget_oldest(&mut self) {
        if let Some((start, slot)) = self.slots.pop_first() {
            (self.floor, self.before) = (start + self.length, slot.window.figures(&self.before));
            self.lines -= slot.window.line_count();
        }
    }
}
