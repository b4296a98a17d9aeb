//! One Kafka record in, one NDJSON row out. No tree is built and nothing is allocated per record.

mod decode;
mod json;
mod judge;
mod metadata;
mod shape;
#[cfg(test)]
mod tests;
mod text;
mod transform;

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::config::{Config, Format, Layout, Route, Tombstones};
use json::{Kind, Scanner};
pub(crate) use judge::{Judge, Verdict};
use metadata::Metadata;
pub(crate) use shape::{Field, Fields, Shape};

/// A record, borrowed from the Kafka client.
pub(crate) struct Record<'a> {
    pub offset: i64,
    pub timestamp: Option<Timestamp>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a dyn Headers,
}

/// Milliseconds since the epoch.
#[derive(Clone, Copy)]
pub(crate) enum Timestamp {
    Created(i64),
    Appended(i64),
}

impl Timestamp {
    pub fn ms(self) -> i64 {
        let (Self::Created(ms) | Self::Appended(ms)) = self;
        ms
    }
}

pub(crate) trait Headers {
    fn count(&self) -> usize;
    /// A name and its value. `index` is below `count`.
    fn get(&self, index: usize) -> (&[u8], Option<&[u8]>);
}

/// What the encoder made of a record.
pub(crate) enum Encoded {
    /// One line was appended.
    Row,
    /// Left out, as the user asked.
    Skip,
    Bad(Box<BadRecord>),
    /// Something has to be looked up first. The record is offered again once the cell is set.
    #[cfg_attr(not(test), expect(dead_code, reason = "JSON needs no look-up"))]
    NotReady(Arc<OnceLock<()>>),
}

/// A record that Snowflake could not store.
pub(crate) struct BadRecord {
    pub offset: i64,
    pub problem: Problem,
    /// Kept only when there is a dead-letter topic.
    pub original: Option<Original>,
}

/// Never quotes the record.
#[derive(Debug, PartialEq)]
pub(crate) struct Problem {
    pub part: Part,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Part {
    Key,
    Value,
    Row,
}

impl fmt::Display for Problem {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = match self.part {
            Part::Key => "key",
            Part::Value => "value",
            Part::Row => "row",
        };
        write!(to, "the {part} {}", self.cause)
    }
}

/// A record's own bytes.
pub(crate) struct Original {
    pub timestamp_ms: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl Original {
    fn of(record: &Record) -> Self {
        let headers = (0..record.headers.count()).map(|index| record.headers.get(index));
        Self {
            timestamp_ms: record.timestamp.map(Timestamp::ms),
            key: record.key.map(<[u8]>::to_vec),
            value: record.value.map(<[u8]>::to_vec),
            headers: headers
                .map(|(name, value)| (name.to_vec(), value.map(<[u8]>::to_vec)))
                .collect(),
        }
    }

    /// Roughly the memory that it takes, with its description.
    pub fn bytes(&self) -> usize {
        let length = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let headers = self.headers.iter().map(|(name, value)| 64 + name.len() + length(value));
        256 + length(&self.key) + length(&self.value) + headers.sum::<usize>()
    }
}

/// Working memory, shared by the encoders of one task.
#[derive(Default)]
pub(crate) struct Scratch {
    scanner: Scanner,
    header_order: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// A row has to fit in one request, line break included.
    pub row_bytes: usize,
    pub keep_originals: bool,
}

impl Limits {
    pub fn of(config: &Config) -> Self {
        Self {
            row_bytes: config.snowflake.max_request_size,
            keep_originals: config.errors.dead_letters().is_some(),
        }
    }
}

/// Encodes the records of one partition.
pub(crate) struct Encoder {
    format: Format,
    layout: Layout,
    tombstones: Tombstones,
    limits: Limits,
    metadata: Metadata,
}

impl Encoder {
    pub fn new(route: &Route, topic: &str, partition: i32, limits: Limits) -> Self {
        Self {
            format: route.format,
            layout: route.layout,
            tombstones: route.tombstones,
            limits,
            metadata: Metadata::new(topic, partition, route.key_format),
        }
    }

    /// About how long the row will be.
    pub fn estimate(&self, record: &Record) -> usize {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        (length(record.value) + length(record.key) + self.metadata.estimate())
            .min(self.limits.row_bytes)
    }

    /// Appends the row to `out`, which is left as it was unless the answer is `Row`.
    pub fn encode(
        &self,
        record: &Record,
        now_ms: i64,
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Encoded {
        let start = out.len();
        match self.write_row(record, now_ms, scratch, out) {
            Ok(encoded) => encoded,
            Err(problem) => {
                out.truncate(start);
                let original = self.limits.keep_originals.then(|| Original::of(record));
                Encoded::Bad(Box::new(BadRecord { offset: record.offset, problem, original }))
            }
        }
    }

    /// For a thread that can wait for a look-up. Never answers `NotReady`.
    pub fn encode_blocking(
        &self,
        record: &Record,
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Encoded {
        loop {
            match self.encode(record, jiff::Timestamp::now().as_millisecond(), scratch, out) {
                Encoded::NotReady(awaited) => awaited.wait(),
                encoded => return encoded,
            };
        }
    }

    fn write_row(
        &self,
        record: &Record,
        now_ms: i64,
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<Encoded, Problem> {
        let start = out.len();
        let value = record.value.unwrap_or_default();
        self.check_size(value.len())?;
        let bad_value = |cause| Problem { part: Part::Value, cause };
        let columns = self.layout == Layout::Columns;
        let document = match self.format {
            _ => scratch.scanner.scan(value, columns).map_err(bad_value)?,
        };
        match document.kind {
            Kind::Null if self.tombstones == Tombstones::Skip => return Ok(Encoded::Skip),
            Kind::Null => out.push(b'{'),
            Kind::Object if columns => document.write_open_object(out),
            Kind::Other if columns => {
                return Err(bad_value(
                    "is not a JSON object, so it has no fields to make columns of; \
                     layout = \"variant\" takes any JSON"
                        .into(),
                ));
            }
            Kind::Object | Kind::Other => {
                out.extend_from_slice(b"{\"RECORD_CONTENT\":");
                document.write(out);
                out.push(b',');
            }
        }
        // With a column per field, nothing else tells a tombstone from `{}`.
        let mark_tombstone = columns && record.value.is_none();
        self.metadata.write(record, now_ms, mark_tombstone, scratch, out)?;
        out.extend_from_slice(b"}\n");
        self.check_size(out.len() - start)?;
        Ok(Encoded::Row)
    }

    fn check_size(&self, bytes: usize) -> Result<(), Problem> {
        let limit = self.limits.row_bytes;
        if bytes <= limit {
            return Ok(());
        }
        let cause = format!("takes {bytes} bytes or more, and a request holds {limit}");
        Err(Problem { part: Part::Row, cause })
    }
}
