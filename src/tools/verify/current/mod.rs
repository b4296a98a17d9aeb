//! Compares a current table with its topic's last value for each key.
//!
//! The changes are first shared out by key among temporary files, so that memory holds one file's keys at a time.

mod fold;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde::Serialize;
use sinkd_config::{OnMismatch, Route};
use sinkd_destinations::current::{Merger, Reading, StoredRow, Truncates};
use sinkd_kafka::Reader;
use sinkd_rows::table::first_altered_column;
use sinkd_rows::{DryRun, Verdict};
use sinkd_util::MIB;
use sinkd_util::words::{count, many};

use super::findings::Findings;
use crate::tools::offsets::PipelineView;
use fold::{Change, note_truncate};

const RECORDS_A_FILE: i64 = 100_000;
const MOST_FILES: i64 = 500;
/// For one query. Its text has to stay under 1 MB, and its result within the client's 16 MiB.
const KEYS_AT_ONCE: usize = 2000;
const BYTES_AT_ONCE: usize = MIB / 2;
const MOST_EXAMPLES: usize = 5;
const LOOK_AGAIN: Duration = Duration::from_millis(500);

#[derive(Default, Serialize)]
pub(super) struct Outcome {
    table: String,
    compared: bool,
    /// It has changes, and no merge of them ended in time.
    pub merge_unfinished: bool,
    /// The table is no longer kept up to date, as its key's fields have changed.
    pub key_changed: bool,
    keys: u64,
    same: u64,
    /// Keys that have a change still to be merged, or a later one than was read.
    pending: u64,
    /// How many keys are wrong in each way.
    wrong: BTreeMap<String, u64>,
    /// The offsets of some of their last records.
    examples: Vec<String>,
    repeated_keys: i64,
    /// Live rows whose keys were not in the records that were read.
    other_rows: i64,
}

impl Outcome {
    pub fn is_ok(&self) -> bool {
        !(self.key_changed || self.merge_unfinished || self.differs())
    }

    pub fn differs(&self) -> bool {
        !self.wrong.is_empty() || self.repeated_keys > 0
    }

    fn note(&mut self, change: &Change, fault: Option<String>) {
        let Some(fault) = fault else { return self.same += 1 };
        *self.wrong.entry(fault).or_default() += 1;
        if self.examples.len() < MOST_EXAMPLES {
            let partition = change.log.rsplit('-').next().unwrap_or_default();
            self.examples.push(format!("partition {partition}, offset {}", change.place.1));
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.key_changed {
            return write!(
                to,
                "{} is out of date, as the fields of its key have changed. `sinkd status` says how to repair it.",
                self.table
            );
        } else if !self.compared {
            let reason = if self.merge_unfinished {
                "it is waiting for a merge to finish"
            } else {
                "no row has landed yet"
            };
            return write!(to, "{} was not compared, as {reason}.", self.table);
        }
        let (keys, same, pending) = (many(self.keys, "key"), count(self.same), count(self.pending));
        write!(
            to,
            "{}: of {keys}, as the topic has them: {same}; waiting for a merge: {pending}.",
            self.table
        )?;
        self.wrong
            .iter()
            .try_for_each(|(fault, keys)| write!(to, "\n  {}: {fault}", many(*keys, "key")))?;
        if !self.examples.is_empty() {
            write!(to, "\n  Their last records include {}.", self.examples.join("; "))?;
        }
        if self.repeated_keys > 0 {
            write!(to, "\n  {}: more than one row", many(self.repeated_keys as u64, "key"))?;
        }
        if self.other_rows > 0 {
            write!(
                to,
                "\n  Not compared: {} with no record among those read.",
                many(self.other_rows as u64, "row")
            )?;
        }
        Ok(())
    }
}

/// `partitions` are those of one topic. `None` if it has no current table. Any wait for a merge is taken from `patience`.
pub(super) async fn compare(
    pipeline: &PipelineView,
    reader: &mut Reader,
    partitions: &[Findings<'_>],
    patience: &mut Duration,
) -> anyhow::Result<Option<Outcome>> {
    let route = &partitions[0].standing.route;
    let Some((current, changes)) = route.current.as_deref().zip(route.target.table()) else {
        return Ok(None);
    };
    let (client, mut outcome) = (
        pipeline.destinations.client()?,
        Outcome { table: current.table.to_string(), ..Outcome::default() },
    );
    let merger = Merger { client: &client, current, changes };
    let reading = loop {
        if let Some(reading) = Reading::open(merger).await? {
            break reading;
        }
        let key_changed = merger.has_key_changed().await?;
        let merge_unfinished = !key_changed && merger.has_rows().await?;
        if !merge_unfinished || patience.is_zero() {
            return Ok(Some(Outcome { key_changed, merge_unfinished, ..outcome }));
        }
        tokio::time::sleep(LOOK_AGAIN).await;
        *patience = patience.saturating_sub(LOOK_AGAIN);
    };
    pipeline.look_at(changes).await?;
    let (files, mut truncates) = share_out(pipeline, reader, partitions)
        .context("cannot sort the changes in temporary files")?;
    // The table may know of a truncate that the topic has lost, or that came after the records that were read.
    for (table, truncate) in reading.last_truncates().await? {
        note_truncate(&mut truncates, table, truncate);
    }
    let mut live_rows = 0;
    for file in files {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let mut changes = last_changes(file)?.into_iter().peekable();
        while let Some(change) = changes.next() {
            bytes += batch.push_mut(change).bytes();
            if batch.len() == KEYS_AT_ONCE || bytes > BYTES_AT_ONCE || changes.peek().is_none() {
                live_rows +=
                    compare_batch(&reading, &std::mem::take(&mut batch), &truncates, &mut outcome)
                        .await?;
                bytes = 0;
            }
        }
    }
    let (all_rows, repeated_keys) = reading.counts().await?;
    Ok(Some(Outcome {
        compared: true,
        repeated_keys,
        other_rows: (all_rows - live_rows).max(0),
        ..outcome
    }))
}

/// Also returns the last truncates.
fn share_out(
    pipeline: &PipelineView,
    reader: &mut Reader,
    partitions: &[Findings],
) -> anyhow::Result<(Vec<File>, Truncates)> {
    let ranges =
        Vec::from_iter(partitions.iter().map(|it| (it.standing.name.clone(), it.compared.clone())));
    let records: i64 = ranges.iter().map(|(_, offsets)| (offsets.end - offsets.start).max(0)).sum();
    let files = (0..(records / RECORDS_A_FILE + 1).min(MOST_FILES))
        .map(|_| tempfile::tempfile().map(BufWriter::new));
    let mut files = files.collect::<Result<Vec<_>, _>>()?;
    // A change that does not fit its table is still the topic's last word on its key.
    let route = Arc::new(Route {
        on_mismatch: OnMismatch::Send,
        ..Route::clone(&partitions[0].standing.route)
    });
    let mut dry_runs = Vec::from_iter(
        ranges
            .iter()
            .map(|(it, _)| DryRun::new(&pipeline.encoders, &route, &it.topic, it.partition)),
    );
    let (hasher, mut row, mut truncates) = (RandomState::new(), Vec::new(), Truncates::new());
    reader.read(&ranges, |index, record| {
        if let Verdict::Row(_) = dry_runs[index].encode(record, &mut row)? {
            match Change::parse(&row)? {
                Change { op, place, position: Some(position), source_table, .. } if op == "t" => {
                    note_truncate(&mut truncates, source_table, (place.0, position))
                }
                Change { key, .. } => {
                    let file = hasher.hash_one(key) as usize % files.len();
                    files[file].write_all(&row)?;
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok((files.into_iter().map(BufWriter::into_inner).collect::<Result<_, _>>()?, truncates))
}

fn last_changes(mut file: File) -> anyhow::Result<Vec<Change>> {
    file.rewind()?;
    let mut by_log = HashMap::<_, Change>::new();
    for row in BufReader::new(file).split(b'\n') {
        let change = Change::parse(&row?)?;
        match by_log.entry((change.key.clone(), change.log.clone())) {
            Entry::Occupied(mut last) => last.get_mut().follow(change),
            Entry::Vacant(first) => drop(first.insert(change)),
        }
    }
    // A key that has been in several partitions goes by the time, and then by the position.
    let mut all = Vec::from_iter(by_log.into_values());
    all.sort_by(|a, b| a.key.cmp(&b.key).then_with(|| b.order().cmp(&a.order())));
    all.dedup_by(|a, b| a.key == b.key);
    Ok(all)
}

/// Returns how many of the keys have a live row.
async fn compare_batch(
    reading: &Reading<'_>,
    batch: &[Change],
    truncates: &Truncates,
    outcome: &mut Outcome,
) -> anyhow::Result<i64> {
    let keys = Vec::from_iter(batch.iter().map(|it| &*it.key));
    // In this order, a change that is merged meanwhile shows in one or the other.
    let (unmerged, rows) = (reading.unmerged(&keys).await?, reading.rows_of(&keys).await?);
    let faults = Vec::from_iter(
        batch.iter().map(|it| fault(reading, it, it.is_live(truncates), rows.get(&it.key))),
    );
    let is_new = |(table, truncate): (&String, _)| Some(truncate) > truncates.get(table);
    let is_moving = faults.iter().any(Option::is_some)
        && (!reading.is_settled().await? || reading.last_truncates().await?.iter().any(is_new));
    for (change, fault) in batch.iter().zip(faults) {
        let is_later = rows.get(&change.key).is_some_and(|row| row.last > change.place);
        outcome.keys += 1;
        match fault {
            Some(_) if is_moving || is_later || unmerged.contains(&change.key) => {
                outcome.pending += 1
            }
            fault => outcome.note(change, fault),
        }
    }
    Ok(rows.values().filter(|it| !it.is_deleted).count() as i64)
}

fn fault(
    reading: &Reading,
    change: &Change,
    is_live: bool,
    row: Option<&StoredRow>,
) -> Option<String> {
    let (table, row) = (&reading.table, row.filter(|it| !it.is_deleted));
    let Some(row) = row else { return is_live.then(|| "no row".into()) };
    if !is_live {
        return Some("a row, although it was deleted".into());
    }
    let has_value = |name: &String| {
        table
            .columns
            .iter()
            .zip(&row.cells)
            .any(|(it, cell)| it.name.to_uppercase() == *name && cell.is_some())
    };
    let altered = first_altered_column(
        table,
        &change.row(table.columns.iter().map(|it| &it.name)),
        &row.cells,
    );
    let lacking = || {
        change
            .unknown()
            .find(|it| !has_value(it))
            .map(|it| format!("a null for an unchanged value of {it:?}"))
    };
    altered.map(|it| format!("another value in {it:?}")).or_else(lacking)
}
