//! Elastic channels: at least once. The partitions of one pipe share a lane.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::lane::{Delivery, Lane, Undelivered};
use super::{Destination, Receipts, Snowflake, Source, Stop, Stream};
use crate::config::Target;
use crate::memory::Charge;
use crate::partition::{Batch, Event, Rows};

pub(super) struct Elastic {
    snowflake: Arc<Snowflake>,
    lanes: Mutex<HashMap<Target, Arc<Lane<Receipt>>>>,
}

impl Elastic {
    pub fn new(snowflake: Arc<Snowflake>) -> Self {
        Self { snowflake, lanes: Mutex::default() }
    }

    fn lane(&self, target: &Target) -> Arc<Lane<Receipt>> {
        let Snowflake { client, status, config, .. } = &*self.snowflake;
        let limit = config.max_request_size();
        let spawn = || Lane::spawn(client.clone(), status.clone(), target.clone(), limit);
        self.lanes.lock().entry(target.clone()).or_insert_with(spawn).clone()
    }
}

impl Destination for Elastic {
    fn serve(&self, mut stream: Stream) -> BoxFuture<'_, Result<Infallible, Stop>> {
        Box::pin(async move {
            self.snowflake.prepare_table(&stream).await?;
            let lane = self.lane(&stream.source.route.target);
            lane.note_earlier_rejections().await;
            stream.claim(None).await?;
            stream.ready(None);
            loop {
                let Batch { offsets, rows, charge, .. } = stream.next_batch().await?;
                if rows.is_empty() {
                    stream.receipts.send(Event::Durable { offsets });
                    continue;
                }
                let receipt = Receipt {
                    source: stream.source.clone(),
                    receipts: stream.receipts.clone(),
                    offsets,
                    bytes_unacknowledged: rows.bytes().into(),
                    footprint: Footprint { uncompressed: rows.bytes(), saved: 0, charge }.into(),
                };
                lane.enqueue(rows, Arc::new(receipt));
            }
        })
    }
}

/// What a partition is owed for one batch.
pub(super) struct Receipt {
    source: Source,
    receipts: Receipts,
    offsets: Range<i64>,
    bytes_unacknowledged: AtomicUsize,
    footprint: Mutex<Footprint>,
}

/// A batch's charge shrinks with it, so that the budget holds as many requests as a distant server
/// needs in flight.
struct Footprint {
    uncompressed: usize,
    saved: usize,
    charge: Charge,
}

impl Footprint {
    /// The rows are one allocation, which is freed only with its last piece.
    fn shrink(&mut self, bytes: usize, compressed: usize) {
        self.uncompressed -= bytes;
        self.saved += bytes.saturating_sub(compressed);
        if self.uncompressed == 0 {
            self.charge.set(self.charge.bytes().saturating_sub(self.saved));
        }
    }
}

impl Delivery for Receipt {
    type Rows = Rows;

    fn take(rows: &mut Rows, room: usize) -> Option<(Bytes, usize)> {
        rows.take(room).map(|piece| (piece.text, piece.rows))
    }

    fn bytes(rows: &Rows) -> usize {
        rows.bytes()
    }

    fn is_wanted(&self) -> bool {
        !self.receipts.is_closed()
    }

    fn shrunk(&self, bytes: usize, compressed: usize) {
        self.footprint.lock().shrink(bytes, compressed);
    }

    fn answered(&self, bytes: usize, result: &Result<(), Undelivered>) {
        self.receipts.send(match result {
            Ok(()) if self.bytes_unacknowledged.fetch_sub(bytes, AcqRel) == bytes => {
                Event::Durable { offsets: self.offsets.clone() }
            }
            Ok(()) => return,
            Err(Undelivered::Unwanted) => super::stream::closed().into(),
            Err(Undelivered::RowTooLarge { bytes }) => Stop::row_too_large(*bytes).into(),
            Err(Undelivered::Refused(error)) => Stop::after(error, &self.source).into(),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Budget;

    #[test]
    fn a_split_batch_is_charged_in_full_until_its_last_piece_is_compressed() {
        let budget = Budget::new(10_000);
        let charge = budget.account(None).charge_sealed(1100);
        let mut footprint = Footprint { uncompressed: 1000, saved: 0, charge };
        footprint.shrink(900, 90);
        assert_eq!(budget.used(), 1100);
        footprint.shrink(100, 10);
        assert_eq!(budget.used(), 200);
    }
}
