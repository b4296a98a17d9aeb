//! Elastic channels: at least once. One lane per pipe cuts batches into requests and keeps several
//! in flight. A 200 is the receipt.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};

use super::{Destination, Receipts, Snowflake, Source, Stop, Stream};
use crate::config::Target;
use crate::memory::Charge;
use crate::observe::metrics;
use crate::partition::{Batch, Event, Rows};
use crate::snowflake::{Append, Body, ELASTIC, Remedy};

const FIRST_CONCURRENCY: usize = 4;
/// The most requests that one process has in flight to one pipe.
pub(crate) const MAX_CONCURRENCY: usize = 32;

/// A lane with less than this waits a moment for batches that were sealed in the same tick.
const WORTH_SENDING_BYTES: usize = 256 * 1024;
const LINGER: Duration = Duration::from_millis(5);

const REJECTION_POLL: Duration = Duration::from_secs(5);
/// The count of rejected rows lags, so it is watched for this long after the last append.
const REJECTION_WATCH: Duration = Duration::from_secs(300);

pub(super) struct Elastic {
    snowflake: Arc<Snowflake>,
    lanes: Mutex<HashMap<Target, Arc<Lane>>>,
}

impl Elastic {
    pub fn new(snowflake: Arc<Snowflake>) -> Self {
        Self { snowflake, lanes: Mutex::default() }
    }

    fn lane(&self, target: &Target) -> Arc<Lane> {
        let mut lanes = self.lanes.lock();
        let lane = lanes.entry(target.clone()).or_insert_with(|| {
            let lane = Arc::new(Lane {
                snowflake: self.snowflake.clone(),
                target: target.clone(),
                state: Mutex::default(),
                changed: Notify::new(),
                rejected_before: OnceCell::new(),
            });
            tokio::spawn(lane.clone().dispatch());
            tokio::spawn(lane.clone().watch_rejections());
            lane
        });
        lane.clone()
    }
}

impl Destination for Elastic {
    fn serve(&self, mut stream: Stream) -> BoxFuture<'_, Result<Infallible, Stop>> {
        Box::pin(async move {
            self.snowflake.prepare_table(&stream).await?;
            let lane = self.lane(&stream.source.route.target);
            lane.rejected_before.get_or_init(|| Box::pin(lane.rows_rejected())).await;
            stream.claim(None).await?;
            stream.ready(None);
            loop {
                let batch = stream.next_batch().await?;
                lane.enqueue(batch, &stream);
            }
        })
    }
}

/// A batch on its way, in one request or several.
struct Delivery {
    source: Source,
    receipts: Receipts,
    offsets: Range<i64>,
    bytes_unacknowledged: AtomicUsize,
    _charge: Charge,
}

struct State {
    queue: VecDeque<(Rows, Arc<Delivery>)>,
    queued_bytes: usize,
    in_flight: usize,
    concurrency: usize,
    /// Acknowledgements since the concurrency last changed, while it was the limit.
    streak: usize,
    last_append: Option<Instant>,
}

impl Default for State {
    fn default() -> Self {
        Self {
            queue: VecDeque::new(),
            queued_bytes: 0,
            in_flight: 0,
            concurrency: FIRST_CONCURRENCY,
            streak: 0,
            last_append: None,
        }
    }
}

#[derive(Default)]
struct Request {
    parts: Vec<Bytes>,
    rows: usize,
    /// Each with the bytes that it has in this request.
    deliveries: Vec<(Arc<Delivery>, usize)>,
}

impl State {
    /// Takes up to `limit` bytes from the front of the queue, splitting and merging batches.
    fn next_request(&mut self, limit: usize) -> Option<Request> {
        let (mut request, mut room) = (Request::default(), limit);
        while let Some((rows, delivery)) = self.queue.front_mut() {
            if !delivery.receipts.is_closed() {
                let Some(piece) = rows.take(room) else { break };
                room -= piece.text.len();
                self.queued_bytes -= piece.text.len();
                request.rows += piece.rows;
                request.deliveries.push((delivery.clone(), piece.text.len()));
                request.parts.push(piece.text);
                if !rows.is_empty() {
                    break;
                }
            }
            self.queued_bytes -= rows.bytes();
            self.queue.pop_front();
        }
        (request.rows > 0).then_some(request)
    }

    /// One more request in flight after a whole round that was held back and went through.
    fn acknowledged(&mut self) {
        self.last_append = Some(Instant::now());
        self.streak += usize::from(self.in_flight >= self.concurrency && !self.queue.is_empty());
        if self.streak >= self.concurrency {
            (self.concurrency, self.streak) = ((self.concurrency + 1).min(MAX_CONCURRENCY), 0);
        }
    }

    /// Halves the concurrency, once for all the requests that were in flight together.
    fn throttled(&mut self) {
        if self.in_flight <= self.concurrency {
            (self.concurrency, self.streak) = ((self.concurrency / 2).max(1), 0);
        }
    }
}

struct Lane {
    snowflake: Arc<Snowflake>,
    target: Target,
    state: Mutex<State>,
    changed: Notify,
    /// The channel's count of rejected rows before this process sent any, if it could be read.
    rejected_before: OnceCell<Option<(u64, String)>>,
}

impl Lane {
    fn enqueue(&self, Batch { offsets, rows, charge, .. }: Batch, stream: &Stream) {
        if rows.is_empty() {
            return stream.receipts.send(Event::Durable { offsets });
        }
        let delivery = Arc::new(Delivery {
            source: stream.source.clone(),
            receipts: stream.receipts.clone(),
            offsets,
            bytes_unacknowledged: rows.bytes().into(),
            _charge: charge,
        });
        let mut state = self.state.lock();
        state.queued_bytes += rows.bytes();
        state.queue.push_back((rows, delivery));
        self.changed.notify_one();
    }

    async fn dispatch(self: Arc<Self>) {
        let limit = self.snowflake.config.snowflake.max_request_size;
        loop {
            self.changed.notified().await;
            if (1..WORTH_SENDING_BYTES).contains(&{ self.state.lock().queued_bytes }) {
                tokio::time::sleep(LINGER).await;
            }
            let mut state = self.state.lock();
            while state.in_flight < state.concurrency
                && let Some(request) = state.next_request(limit)
            {
                state.in_flight += 1;
                tokio::spawn(self.clone().deliver(request));
            }
        }
    }

    async fn deliver(self: Arc<Self>, Request { parts, rows, deliveries }: Request) {
        // The rows go as soon as they are compressed, so the charge covers the body instead.
        let body = Body::compress(&parts, rows);
        drop(parts);
        let result = self.append(body, &deliveries).await;
        for (delivery, bytes) in deliveries {
            match &result {
                Ok(()) if delivery.bytes_unacknowledged.fetch_sub(bytes, AcqRel) == bytes => {
                    delivery.receipts.send(Event::Durable { offsets: delivery.offsets.clone() });
                }
                Ok(()) => {}
                Err(stop) => delivery.receipts.send(stop.clone().into()),
            }
        }
        self.state.lock().in_flight -= 1;
        self.changed.notify_one();
    }

    async fn append(&self, body: Body, deliveries: &[(Arc<Delivery>, usize)]) -> Result<(), Stop> {
        let mut retry = self.snowflake.retry(&self.target);
        let mut pending = vec![Append::new(body)];
        while let Some(mut append) = pending.pop() {
            let Some((wanted, _)) =
                deliveries.iter().find(|(delivery, _)| !delivery.receipts.is_closed())
            else {
                return Err(super::stream::closed());
            };
            let Err(error) = self.snowflake.client.append_elastic(&self.target, &mut append).await
            else {
                self.state.lock().acknowledged();
                continue;
            };
            match error.remedy() {
                Remedy::Retry => {
                    if error.status() == Some(429) {
                        self.state.lock().throttled();
                    }
                    if error.is_ambiguous() {
                        metrics::possibly_duplicated(&self.target, append.body.rows);
                    }
                    retry.wait(&error).await;
                    pending.push(append);
                }
                Remedy::Split => {
                    let halves =
                        append.body.halve().ok_or(Stop::row_too_large(append.body.raw_bytes))?;
                    pending.extend(halves.into_iter().rev().map(Append::new));
                }
                Remedy::Reopen | Remedy::Hold => return Err(Stop::after(&error, &wanted.source)),
            }
        }
        Ok(())
    }

    /// The count and the last message. A failure only costs one reading.
    async fn rows_rejected(&self) -> Option<(u64, String)> {
        let statuses =
            self.snowflake.client.channel_statuses(&self.target, &[ELASTIC]).await.ok()?;
        let status = statuses.get(ELASTIC).cloned().unwrap_or_default();
        if let Some(fault) = status.fault() {
            let warning = format!("the elastic channel of {} reports {fault}", self.target);
            crate::observe::warn_sparingly(&warning, &warning);
        }
        Some((status.rows_rejected(), status.rejection_message()))
    }

    /// The count is shared with other writers and comes late, so it never gates a commit.
    async fn watch_rejections(self: Arc<Self>) {
        metrics::rows_rejected(&self.target, 0);
        let mut seen = None;
        loop {
            tokio::time::sleep(REJECTION_POLL).await;
            if self.state.lock().last_append.is_none_or(|at| at.elapsed() > REJECTION_WATCH) {
                continue;
            }
            let Some((count, message)) = self.rows_rejected().await else { continue };
            let at_start = self.rejected_before.get().and_then(|before| Some(before.as_ref()?.0));
            let more = count.saturating_sub(seen.replace(count).or(at_start).unwrap_or(0));
            if more > 0 {
                super::report_rejected(&self.target, more, "", &message);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_round_of_429s_halves_the_concurrency_once() {
        let mut state = State { in_flight: 8, concurrency: 8, ..State::default() };
        (0..8).for_each(|_| state.throttled());
        assert_eq!(state.concurrency, 4);

        state.in_flight = 4;
        state.throttled();
        assert_eq!(state.concurrency, 2);
    }
}
