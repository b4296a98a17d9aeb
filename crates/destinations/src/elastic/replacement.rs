//! Notices through `SHOW TABLES` that a table was replaced, as its elastic channel may never say.
//! That is too slow and costly to do before each commit, so the partition keeps a
//! [`sinkd_core::partition::Sighting`], and resends from there when it next starts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use sinkd_config::Object;
use sinkd_core::partition::{Event, Origin, Position};
use tokio::sync::{Notify, watch};

use crate::table::SHARED_FOR;
use crate::{Receipts, Snowflake};

/// Time between checks, in multiples of `kafka.discovery_interval`: a minute by default.
const INTERVALS: u32 = 12;

/// Periodic checks of one table. One runs only if rows have been delivered since the last.
#[derive(Default)]
pub(super) struct Looks {
    wanted: Notify,
    wanted_soon: Notify,
    begun: AtomicU64,
    /// The sequence number of the last finished check, and the table's `creation` that it found.
    latest: watch::Sender<(u64, Option<u64>)>,
}

impl Looks {
    pub fn spawn(snowflake: Arc<Snowflake>, table: Object) -> Arc<Self> {
        let looks = Arc::<Self>::default();
        snowflake.background.spawn(looks.clone().keep_looking(snowflake.clone(), table));
        looks
    }

    async fn keep_looking(self: Arc<Self>, snowflake: Arc<Snowflake>, table: Object) {
        loop {
            self.wanted.notified().await;
            let interval = snowflake.config.kafka.discovery_interval;
            let _ = tokio::time::timeout(interval.saturating_mul(INTERVALS), async {
                self.wanted_soon.notified().await;
                tokio::time::sleep(SHARED_FOR).await
            })
            .await;
            let number = self.begun.fetch_add(1, SeqCst) + 1;
            let found = snowflake.client.find_table(&table).await.unwrap_or_else(|error| {
                let warning = format!("cannot tell whether {table} has been replaced: {error}");
                snowflake.telemetry.log.warn(&warning, &warning);
                None
            });
            self.latest.send_replace((number, found.and_then(|table| table.creation)));
        }
    }
}

/// One partition's watch on the table that it started with.
pub(super) struct Lookout {
    looks: Arc<Looks>,
    creation: u64,
    /// The first receipt after each look began, with that look's number.
    unseen: Mutex<Vec<(u64, Position)>>,
}

impl Lookout {
    pub fn new(looks: Arc<Looks>, creation: u64, origin: &Origin) -> Self {
        // Otherwise a series of short runs would leave ever more rows to resend.
        if origin.has_unseen_rows {
            looks.wanted.notify_one();
            looks.wanted_soon.notify_one();
        }
        Self { looks, creation, unseen: Mutex::default() }
    }

    /// Batches must come in order.
    pub fn note_delivered(&self, from: Position) {
        let (look, mut unseen) = (self.looks.begun.load(SeqCst), self.unseen.lock());
        if unseen.last().is_none_or(|last| last.0 != look) {
            unseen.push((look, from));
            self.looks.wanted.notify_one();
        }
    }

    /// Tells the partition of each look that finds the same table, until one finds another.
    pub async fn until_replaced(&self, receipts: &Receipts) {
        let (mut latest, mut seen) = (self.looks.latest.subscribe(), self.looks.begun.load(SeqCst));
        loop {
            let look = latest.wait_for(|(number, _)| *number > seen).await.map(|look| *look);
            let creation;
            (seen, creation) = look.expect("the sender is in `self`");
            match creation {
                None => self.looks.wanted.notify_one(),
                Some(creation) if creation != self.creation => return,
                Some(_) => {
                    let mut unseen = self.unseen.lock();
                    unseen.retain(|(look, _)| *look >= seen);
                    receipts.send(Event::TableSeen { unseen_from: unseen.first().map(|it| it.1) });
                }
            }
        }
    }
}
