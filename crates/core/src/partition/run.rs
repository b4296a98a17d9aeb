//! What the encoder made of some of one partition's records, in the order that they were polled.

use std::collections::VecDeque;

use super::Position;
use crate::record::Encoded;

/// What each record counts for in a turn, beyond its key and value.
const RECORD_BYTES: usize = 200;

#[derive(Default)]
pub struct Run {
    text: Vec<u8>,
    /// Each record that is not yet taken, with where its row ends in `text`.
    records: VecDeque<(Position, usize, Encoded)>,
    bytes_taken: usize,
    /// What the records count for in their partition's turn. The caller adds their keys and values.
    pub bytes_read: usize,
}

impl Run {
    /// Adds the record at `at`. `encode` appends its row, if it has one.
    #[inline]
    pub fn push(&mut self, at: Position, encode: impl FnOnce(&mut Vec<u8>) -> Encoded) {
        let encoded = encode(&mut self.text);
        self.bytes_read += RECORD_BYTES;
        self.records.push_back((at, self.text.len(), encoded));
    }

    /// How many records are not yet taken.
    pub fn left(&self) -> usize {
        self.records.len()
    }

    /// The length of the rows that are not yet taken.
    pub fn bytes(&self) -> usize {
        self.text.len() - self.bytes_taken
    }

    /// Empties it, and keeps up to `bytes` of its memory for the next run.
    pub fn clear(&mut self, bytes: usize) {
        self.text.clear();
        self.text.shrink_to(bytes);
        self.records.clear();
        (self.bytes_taken, self.bytes_read) = (0, 0);
    }

    #[inline]
    pub(super) fn take(&mut self) -> Option<(Position, &[u8], Encoded)> {
        let (at, end, encoded) = self.records.pop_front()?;
        Some((at, &self.text[std::mem::replace(&mut self.bytes_taken, end)..end], encoded))
    }
}
