//! A file in memory, from its first batch until it is stored.

use std::ops::Range;

use bytes::Bytes;

use super::room::Lease;
use crate::compress;
use crate::lake::Trailer;
use crate::partition::{Batch, Identity};

/// What is kept for each batch beside its frame, here and in the partition's ledger.
const BYTES_PER_BATCH: usize = 256;

pub(super) struct OpenFile {
    /// One for each batch with rows. A single frame would need a compressor for each open file.
    pub frames: Vec<Bytes>,
    pub bytes: usize,
    /// Each is owed a receipt.
    pub batches: Vec<Range<i64>>,
    pub trailer: Trailer,
    pub lease: Lease,
}

impl OpenFile {
    pub fn new(start: i64, log: &Identity, lease: Lease) -> Self {
        let trailer = Trailer::at(start, log);
        Self { frames: Vec::new(), bytes: 0, batches: Vec::new(), trailer, lease }
    }

    pub fn add(&mut self, mut batch: Batch) {
        assert_eq!(batch.offsets.start, self.trailer.end, "files must leave no gap");
        self.trailer.end = batch.offsets.end;
        self.batches.push(batch.offsets);
        let before = self.bytes;
        if let Some(piece) = batch.rows.take(usize::MAX) {
            let frame = compress::frame(&[piece.text]);
            self.bytes += frame.len();
            self.trailer.rows += piece.rows as u64;
            self.frames.push(frame);
        }
        self.lease.grow(self.bytes - before + BYTES_PER_BATCH);
    }
}
