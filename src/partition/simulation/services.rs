//! What lies outside sinkd, for one partition: its log, its group offset, the table, the channel
//! and the files.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::partition::Checkpoint;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Row,
    /// Skipped by policy.
    Tombstone,
    Bad,
}

#[derive(Default)]
pub struct Services {
    /// Offsets that are absent were compacted away, aborted, or are transaction markers.
    pub log: BTreeMap<i64, Content>,
    pub log_start: i64,
    pub log_end: i64,
    /// The assignment whose commits the group accepts.
    pub owner: Option<u64>,
    pub committed: Option<Checkpoint>,
    /// How many times each offset is in the table.
    pub table: BTreeMap<i64, u32>,
    pub dead_letters: BTreeSet<i64>,
    pub channel: Channel,
    /// A lake's files: where each starts, and where it ends.
    pub files: BTreeMap<i64, i64>,
}

#[derive(Default)]
pub struct Channel {
    /// Goes up with each open or invalidation, which fences the writer before.
    pub opening: u64,
    /// Appends that have had their 200.
    pub uncommitted: Vec<Vec<i64>>,
    pub token: Option<i64>,
}

impl Services {
    pub fn store(&mut self, rows: &[i64]) {
        for &offset in rows {
            *self.table.entry(offset).or_default() += 1;
        }
    }

    pub fn fence(&mut self) -> u64 {
        self.channel.uncommitted.clear();
        self.channel.opening += 1;
        self.channel.opening
    }

    pub fn commit_one_append(&mut self) {
        if !self.channel.uncommitted.is_empty() {
            let rows = self.channel.uncommitted.remove(0);
            self.store(&rows);
            self.channel.token = rows.last().copied();
        }
    }

    /// Returns whether the file of that name ends where this one does.
    pub fn create_file(&mut self, offsets: &Range<i64>, rows: &[i64]) -> bool {
        if !self.files.contains_key(&offsets.start) {
            self.store(rows);
        }
        *self.files.entry(offsets.start).or_insert(offsets.end) == offsets.end
    }

    /// An elastic channel leaves neither a token nor a file.
    pub fn resume_at(&self) -> Option<i64> {
        self.channel.token.map(|token| token + 1).or(self.files.values().next_back().copied())
    }
}
