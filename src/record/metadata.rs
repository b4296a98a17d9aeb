//! The `RECORD_METADATA` column, in the Snowflake Kafka Connector's shape.

use super::text::{write_base64, write_integer, write_text};
use super::{Headers, Part, Problem, Record, Scratch, Timestamp};
use crate::config::Format;

/// Marks a header name that is not UTF-8.
const BINARY_NAME: &str = "base64:";

pub(super) struct Metadata {
    /// Everything before the offset, which is the same for a whole partition.
    prefix: Vec<u8>,
    key_format: Format,
}

impl Metadata {
    pub fn new(topic: &str, partition: i32, key_format: Format) -> Self {
        let mut prefix = b"\"RECORD_METADATA\":{\"topic\":".to_vec();
        write_text(topic.as_bytes(), &mut prefix);
        prefix.extend_from_slice(format!(",\"partition\":{partition},\"offset\":").as_bytes());
        Self { prefix, key_format }
    }

    pub fn estimate(&self) -> usize {
        self.prefix.len() + 160
    }

    pub fn write(
        &self,
        record: &Record,
        now_ms: i64,
        mark_tombstone: bool,
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<(), Problem> {
        out.extend_from_slice(&self.prefix);
        write_integer(record.offset, out);
        if let Some(timestamp) = record.timestamp {
            let (field, ms) = match timestamp {
                Timestamp::Created(ms) => (",\"CreateTime\":", ms),
                Timestamp::Appended(ms) => (",\"LogAppendTime\":", ms),
            };
            out.extend_from_slice(field.as_bytes());
            write_integer(ms, out);
        }
        out.extend_from_slice(b",\"SnowflakeConnectorPushTime\":");
        write_integer(now_ms, out);
        if let Some(key) = record.key {
            out.extend_from_slice(b",\"key\":");
            match self.key_format {
                Format::String => write_text(key, out),
                Format::Bytes => write_base64("", key, out),
                _ => {
                    let scanned = scratch.scanner.scan(key, false);
                    scanned.map_err(|cause| Problem { part: Part::Key, cause })?.write(out);
                }
            }
        }
        if record.headers.count() > 0 {
            write_headers(record.headers, &mut scratch.header_order, out);
        }
        if mark_tombstone {
            out.extend_from_slice(b",\"tombstone\":true");
        }
        out.push(b'}');
        Ok(())
    }
}

/// The last of a repeated name wins, as with the connector. Sorting finds repeats in bounded time.
fn write_headers(headers: &dyn Headers, order: &mut Vec<usize>, out: &mut Vec<u8>) {
    order.clear();
    order.extend(0..headers.count());
    order.sort_unstable_by_key(|&index| (headers.get(index).0, std::cmp::Reverse(index)));
    order.dedup_by_key(|index| headers.get(*index).0);

    out.extend_from_slice(b",\"headers\":{");
    for &index in order.iter() {
        let (name, value) = headers.get(index);
        if simdutf8::basic::from_utf8(name).is_ok_and(|name| !name.starts_with(BINARY_NAME)) {
            write_text(name, out);
        } else {
            write_base64(BINARY_NAME, name, out);
        }
        out.push(b':');
        match value {
            Some(value) => write_text(value, out),
            None => out.extend_from_slice(b"null"),
        }
        out.push(b',');
    }
    out.pop();
    out.push(b'}');
}
