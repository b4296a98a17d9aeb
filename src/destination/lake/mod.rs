//! Lake files: exactly once. The newest file says where to resume, and a file's creation is the
//! receipt for all the batches in it.

mod open_file;
mod room;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use tokio::sync::{OnceCell, Semaphore, mpsc};

use super::retry::Retry;
use super::stream::closed;
use super::{Destination, Receipts, Source, Stop, Stored, Stream};
use crate::config::{self, ConfigError};
use crate::lake::{Error, Shelf, Store, Trailer};
use crate::observe::{Status, metrics, warn_sparingly};
use crate::partition::{Event, Flush, Identity};
use crate::words;
use open_file::OpenFile;
use room::Room;

/// Each takes a connection, and thousands of partitions start and roll together.
const CALLS_AT_ONCE: usize = 64;

const SLOW_UPLOAD: Duration = Duration::from_secs(15);

pub(super) struct Lake {
    settings: config::Lake,
    store: Store,
    status: Arc<Status>,
    room: Arc<Room>,
    calls: Semaphore,
    probed: OnceCell<()>,
}

impl Destination for Lake {
    fn serve(&self, mut stream: Stream) -> BoxFuture<'_, Result<Infallible, Stop>> {
        Box::pin(async move {
            let start = Box::pin(self.start(&mut stream)).await?;
            let (source, receipts) = (stream.source.clone(), stream.receipts.clone());
            let (rolled, to_upload) = mpsc::unbounded_channel();
            tokio::select! {
                ended = self.fill(stream, start, rolled) => ended,
                ended = self.upload_in_order(&source, &receipts, to_upload) => ended,
            }
        })
    }
}

impl Lake {
    pub fn new(
        settings: &config::Lake,
        memory: usize,
        status: Arc<Status>,
    ) -> Result<Self, ConfigError> {
        metrics::lake_in_use();
        Ok(Self {
            store: Store::for_sink(settings)?,
            settings: settings.clone(),
            status,
            room: Room::new(memory),
            calls: Semaphore::new(CALLS_AT_ONCE),
            probed: OnceCell::new(),
        })
    }

    /// Repeats `call` until it succeeds, or fails in a way that repeating won't mend.
    async fn call<T, F: Future<Output = Result<T, Error>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<T, Error> {
        let in_turn = || async {
            let _turn = self.calls.acquire().await;
            call().await
        };
        Retry::new(&self.status, &self.store.url).until_answered(in_turn).await
    }

    pub async fn probe(&self) -> Result<(), Error> {
        self.probed.get_or_try_init(|| self.call(|| self.store.probe())).await.copied()
    }

    /// Whether any of these partitions has a file, or had files before these.
    pub async fn has_history(&self, sources: &[Source]) -> Result<bool, Error> {
        for source in sources {
            let shelf = shelf(source);
            if source.route.generation > 0 || self.store.last_trailer(&shelf).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns where the next file starts.
    async fn start(&self, stream: &mut Stream) -> Result<i64, Stop> {
        let (source, log) = (stream.source.clone(), stream.origin.identity.clone());
        let (shelf, held) = (shelf(&source), |error| hold(&source, error));
        self.probe().await.map_err(held)?;
        let last = self.call(|| self.store.last_trailer(&shelf)).await.map_err(held)?;
        let end = end_of(last.as_ref(), &source, &log).map_err(Stop::Hold)?;
        if let Some(objection) = unfiled(end, stream.origin.position) {
            return Err(Stop::Hold(objection));
        }
        let position = stream.claim(end).await?.position;
        // Offsets were passed over. An empty file takes their place, or a writer that has been
        // frozen since before that could still begin a file there, and run on past `position`.
        let mut gap = Trailer::at(end.unwrap_or(0), &log);
        if gap.start < position {
            if end.is_none() && stream.origin.has_delivered_rows {
                tracing::warn!(
                    topic = &*source.topic,
                    partition = source.partition,
                    "no file is in {}, so its files begin at the group's offset, {position}",
                    source.route.target
                );
            }
            gap.end = position;
            self.create(&source, &[], &gap).await?;
        }
        stream.ready(None);
        Ok(position)
    }

    /// Compresses batches into one file after another.
    async fn fill(
        &self,
        mut stream: Stream,
        mut start: i64,
        rolled: mpsc::UnboundedSender<OpenFile>,
    ) -> Result<Infallible, Stop> {
        loop {
            let mut file = OpenFile::new(start, &stream.origin.identity, self.room.lease());
            let reason = self.fill_one(&mut stream, &mut file).await?;
            file.lease.close();
            stream.receipts.send(Event::Gathering { from: None });
            metrics::rolled(reason);
            if reason == Flush::Memory {
                self.explain_early_roll(&file);
            }
            start = file.trailer.end;
            rolled.send(file).map_err(|_| closed())?;
        }
    }

    async fn fill_one(&self, stream: &mut Stream, file: &mut OpenFile) -> Result<Flush, Stop> {
        let mut deadline = None;
        loop {
            if file.bytes >= self.settings.file_size {
                return Ok(Flush::Size);
            }
            let (from, to) = (file.trailer.start, file.trailer.end);
            let batch = tokio::select! {
                biased;
                () = file.lease.recalled() => return Ok(Flush::Memory),
                Some(()) = OptionFuture::from(deadline.map(tokio::time::sleep_until)) => {
                    return Ok(Flush::Time);
                }
                Ok(()) = stream.hurry.until(|wanted| from < wanted && wanted <= to) => {
                    return Ok(Flush::Drain);
                }
                batch = async {
                    self.room.vacancy().await;
                    stream.batches.recv().await
                } => batch.ok_or_else(closed)?,
            };
            if deadline.is_none() {
                deadline = Some(tokio::time::Instant::now() + self.settings.file_time);
                stream.receipts.send(Event::Gathering { from: Some(from) });
            }
            file.add(*batch);
            // A long queue of batches must not keep the upload from its turn.
            tokio::task::yield_now().await;
        }
    }

    fn explain_early_roll(&self, file: &OpenFile) {
        let size = |bytes: usize| words::bytes(bytes as u64);
        let explanation = format!(
            "a lake file rolled at {}, before lake.file_size ({}) or lake.file_time, as open files \
             may take only {} together. Raise buffer.memory for larger files; `sinkd plan` says to what",
            size(file.bytes),
            size(self.settings.file_size),
            size(self.room.open_limit())
        );
        warn_sparingly("early roll", &explanation);
    }

    /// One at a time: a file may exist only once the one before it does.
    async fn upload_in_order(
        &self,
        source: &Source,
        receipts: &Receipts,
        mut files: mpsc::UnboundedReceiver<OpenFile>,
    ) -> Result<Infallible, Stop> {
        loop {
            let file = files.recv().await.ok_or_else(closed)?;
            Box::pin(self.create(source, &file.frames, &file.trailer)).await?;
            metrics::uploaded(file.bytes);
            for offsets in file.batches {
                receipts.send(Event::Durable { offsets });
            }
        }
    }

    async fn create(
        &self,
        source: &Source,
        frames: &[bytes::Bytes],
        trailer: &Trailer,
    ) -> Result<(), Stop> {
        let shelf = shelf(source);
        let attempt = || async {
            let created = tokio::select! {
                created = self.store.create(&shelf, frames, trailer) => created,
                never = self.show_if_slow() => match never {},
            };
            match created {
                // A store may refuse a taken name by hanging up in the middle of the upload.
                Err(Error::Failed(_))
                    if self.store.trailer(&shelf, trailer.start).await.is_ok() =>
                {
                    Err(Error::Taken)
                }
                created => created,
            }
        };
        match self.call(attempt).await {
            // By an attempt whose reply was lost, or by the partition's last owner.
            Err(Error::Taken) => match self.store.trailer(&shelf, trailer.start).await {
                Ok(found) if found == *trailer => Ok(()),
                _ => Err(Stop::Rewind(format!(
                    "another writer has made the file that starts at offset {}",
                    trailer.start
                ))),
            },
            created => created.map_err(|error| hold(source, error)),
        }
    }

    async fn show_if_slow(&self) -> Infallible {
        tokio::time::sleep(SLOW_UPLOAD).await;
        let detail = format!("an upload is taking over {}", words::duration(SLOW_UPLOAD));
        let _shown = self.status.trouble(self.store.url.clone(), "lake_slow", detail);
        std::future::pending().await
    }
}

pub(crate) fn shelf(source: &Source) -> Shelf {
    Shelf::new(&source.topic, source.partition, source.route.generation)
}

/// Where one partition's files end, from outside the sink. One attempt.
pub(crate) async fn stored_in_lake(
    store: &Store,
    source: &Source,
    log: &Identity,
) -> Result<Stored, Error> {
    let last = store.last_trailer(&shelf(source)).await?;
    let objection = end_of(last.as_ref(), source, log).err();
    Ok(Stored { resume_at: last.map(|last| last.end), rejected_through: None, objection })
}

/// Why the sink must not go on from `commit`, if that is past the `end` of the files.
pub(crate) fn unfiled(end: Option<i64>, commit: Option<i64>) -> Option<String> {
    let (end, commit) = end.zip(commit).filter(|(end, commit)| end < commit)?;
    Some(format!(
        "the files end at offset {end} and the group's offset is {commit}: files were removed, or \
         those records went elsewhere. Stop sinkd and run `sinkd offsets reset` for this partition, \
         with --to {end} to write them, or --to {commit} --discard to go on without them"
    ))
}

fn end_of(last: Option<&Trailer>, source: &Source, log: &Identity) -> Result<Option<i64>, String> {
    match last {
        Some(last) if last.log().conflicts_with(log) => Err(format!(
            "the files in {} are of another log (cluster:topic id \"{}\", now \"{log}\"): the topic \
             was re-created, or this is another cluster. To write this one beside them, set \
             generation = {} in a [[route]] for this topic alone, and restart",
            source.route.target,
            crate::https::tidy(&last.log().to_string()),
            source.route.generation.saturating_add(1)
        )),
        last => Ok(last.map(|last| last.end)),
    }
}

fn hold(source: &Source, error: Error) -> Stop {
    Stop::Hold(format!("cannot write to {}: {error}. sinkd keeps trying", source.route.target))
}
