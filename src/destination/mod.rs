//! Batches in, receipts out.
//!
//! A destination is one async function, run once for each epoch of each partition and cancelled
//! when the epoch ends. It talks to the partition through a [`Stream`].

mod columns;
mod dead_letter;
mod elastic;
mod lane;
mod named;
mod retry;
mod stream;
pub(crate) mod table;

use std::convert::Infallible;
use std::sync::Arc;

use futures_util::future::{BoxFuture, OptionFuture};
use tokio::runtime::Handle;

use crate::config::{Config, ConfigError, DestinationKind, Route, Target};
use crate::observe::{Status, metrics};
use crate::partition::{Event, Origin};
use crate::snowflake::Client;
use columns::Columns;
use dead_letter::DeadLetters;
pub(crate) use dead_letter::letter_origin;
use elastic::Elastic;
pub(crate) use lane::{Delivery, Lane, MAX_CONCURRENCY, Undelivered};
use named::Named;
pub(crate) use named::takeover::check as check_takeover;
pub(crate) use named::{Stored, stored_positions};
pub(crate) use stream::{Receipts, StreamHandle};
use stream::{Stop, Stream};
use table::Tables;

/// The partition that a stream serves.
#[derive(Clone)]
pub(crate) struct Source {
    pub topic: Arc<str>,
    pub partition: i32,
    pub task: usize,
    pub route: Arc<Route>,
}

trait Destination: Send + Sync {
    /// Calls [`Stream::claim`], then [`Stream::ready`], then delivers batches until it can't.
    fn serve(&self, stream: Stream) -> BoxFuture<'_, Result<Infallible, Stop>>;
}

/// What every destination that writes to Snowflake needs.
struct Snowflake {
    config: Arc<Config>,
    client: Arc<Client>,
    status: Arc<Status>,
    tables: Tables,
    columns: Columns,
}

pub(crate) struct Destinations {
    runtime: Handle,
    snowflake: Arc<Snowflake>,
    elastic: Arc<Elastic>,
    named: Arc<Named>,
    dead_letters: Option<Arc<DeadLetters>>,
}

impl Destinations {
    /// Must be called on the runtime that is to do the sending.
    pub fn new(
        config: &Arc<Config>,
        client: &Arc<Client>,
        status: &Arc<Status>,
    ) -> Result<Self, ConfigError> {
        let snowflake = Arc::new(Snowflake {
            config: config.clone(),
            client: client.clone(),
            status: status.clone(),
            tables: Tables::default(),
            columns: Columns::default(),
        });
        let dead_letters =
            config.errors.dead_letters().map(|topic| DeadLetters::new(config, topic));
        Ok(Self {
            runtime: Handle::current(),
            elastic: Arc::new(Elastic::new(snowflake.clone())),
            named: Arc::new(Named::new(snowflake.clone())),
            snowflake,
            dead_letters: dead_letters.transpose()?.map(Arc::new),
        })
    }

    /// Whether a destination that keeps its own position has served any of these partitions.
    pub async fn has_history(
        &self,
        mut sources: Vec<Source>,
    ) -> Result<bool, crate::snowflake::Error> {
        sources.retain(|source| source.route.destination == DestinationKind::Named);
        self.named.has_history(&sources).await
    }

    /// Starts a stream, which lasts until the handle is dropped.
    pub fn open(&self, source: Source, origin: Origin, receipts: Receipts) -> StreamHandle {
        let destination: Arc<dyn Destination> = match source.route.destination {
            DestinationKind::Elastic => self.elastic.clone(),
            DestinationKind::Named => self.named.clone(),
        };
        let (snowflake, dead_letters) = (self.snowflake.clone(), self.dead_letters.clone());
        StreamHandle::spawn(
            &self.runtime,
            source,
            origin,
            receipts,
            async move |mut stream: Stream| {
                let receipts = stream.receipts.clone();
                // Columns come first, so that waiting for them repeats no dead letter.
                let columns = columns::screen(snowflake, &mut stream).map(Box::pin);
                let letters = dead_letters.map(|letters| Box::pin(letters.screen(&mut stream)));
                let Err(stop) = tokio::select! {
                    Some(ended) = OptionFuture::from(columns) => ended,
                    Some(ended) = OptionFuture::from(letters) => ended,
                    ended = destination.serve(stream) => ended,
                };
                receipts.send(Event::from(stop));
            },
        )
    }
}

/// Logs in ahead of the first batch, so that readiness and a wrong key show at once.
pub(crate) async fn await_login(client: &Client, status: &Status) {
    let subject = "the account".to_owned();
    if retry::Retry::new(status, &subject).until_answered(|| client.log_in()).await.is_ok() {
        status.set_logged_in();
    }
}

/// Counts and logs rows that Snowflake acknowledged and then refused.
fn report_rejected(target: &Target, rows: u64, whereabouts: &str, message: &str) {
    metrics::rows_rejected(target, rows);
    tracing::error!(
        "Snowflake rejected {rows} rows for {target}{whereabouts} after acknowledging them: {message}. {}",
        find_rejected(target)
    );
}

fn find_rejected(target: &Target) -> String {
    let table = target.table().map_or("<table>".into(), ToString::to_string);
    format!("With error logging on, they are in SELECT * FROM ERROR_TABLE({table})")
}
