//! How a record names its schema, and what a record that fails to looks like instead.

use uuid::Uuid;

use super::avro::read_long;
use crate::config::Format;
use crate::record::cursor::Json;
use crate::record::json::{MAX_DEPTH, Scanner};
use crate::record::{Headers, Part};
use crate::registry::SchemaId;

/// Newer clients put the frame in a header, and leave the bytes bare.
fn header(headers: &dyn Headers, part: Part) -> Option<&[u8]> {
    let name: &[u8] = if part == Part::Key { b"__key_schema_id" } else { b"__value_schema_id" };
    let mut headers = (0..headers.count()).rev().map(|index| headers.get(index));
    headers.find(|header| header.0 == name)?.1
}

fn split_id(frame: &[u8]) -> Option<(SchemaId, &[u8])> {
    match frame.split_first()? {
        (0, rest) => rest
            .split_first_chunk()
            .map(|(id, rest)| (SchemaId::Number(u32::from_be_bytes(*id)), rest)),
        (1, rest) => {
            rest.split_first_chunk().map(|(id, rest)| (SchemaId::Guid(Uuid::from_bytes(*id)), rest))
        }
        _ => None,
    }
}

pub(super) struct Framed<'a> {
    pub id: SchemaId,
    /// What follows the id.
    rest: &'a [u8],
    /// The body, if the frame is in a header.
    apart: Option<&'a [u8]>,
}

impl<'a> Framed<'a> {
    #[inline]
    pub fn read(bytes: &'a [u8], headers: &'a dyn Headers, part: Part) -> Result<Self, String> {
        let header = header(headers, part);
        match (split_id(header.unwrap_or(bytes)), header) {
            (Some((id, rest)), _) => Ok(Self { id, rest, apart: header.and(Some(bytes)) }),
            (None, Some(_)) => Err("has a schema id header that holds no schema id".into()),
            (None, None) => Err("has no schema id, in front or in a header".into()),
        }
    }

    /// Protobuf's path to a message in its file, a count and then each index.
    pub fn take_indexes(&mut self, indexes: &mut Vec<u32>) -> Option<()> {
        let count =
            usize::try_from(read_long(&mut self.rest)?).ok().filter(|&count| count <= MAX_DEPTH)?;
        indexes.extend((count == 0).then_some(0));
        for _ in 0..count {
            indexes.push(read_long(&mut self.rest)?.try_into().ok()?);
        }
        Some(())
    }

    pub fn body(&self) -> &'a [u8] {
        self.apart.unwrap_or(self.rest)
    }
}

pub(super) fn setting(part: Part, format: Format) -> String {
    format!("{}format = \"{format}\"", if part == Part::Key { "key_" } else { "" })
}

/// Says what the bytes seem to be, unless that is the format that they failed as.
pub(super) fn guess(
    bytes: &[u8],
    headers: &dyn Headers,
    part: Part,
    tried: Format,
) -> Option<String> {
    let unsupported = |what: &str| Some(format!("it looks like {what}, which sinkd cannot decode"));
    let read_by = |what: &str, format| {
        (format != tried)
            .then(|| format!("it looks like {what}, which needs {}", setting(part, format)))
    };
    let mut scanner = Scanner::default();
    let mut json = |text| scanner.scan(text, false).ok().map(|document| Json(document.text()));
    let framed = Framed::read(bytes, headers, part).ok();
    match (framed, bytes) {
        (Some(_), _) if tried.needs_registry() => None,
        (Some(framed), _) if !framed.body().is_empty() && json(framed.body()).is_some() => {
            read_by("JSON with a schema registry's id", Format::JsonSchema)
        }
        (Some(_), _) => Some(format!(
            "it looks like Avro or Protobuf with a schema registry's id, which needs {} or \"protobuf\"",
            setting(part, Format::Avro)
        )),
        (_, [3, 0 | 5, ..]) if bytes.len() >= 18 => {
            unsupported("the AWS Glue Schema Registry's framing")
        }
        (_, [b'O', b'b', b'j', 1, ..]) => unsupported("an Avro container file"),
        (_, [0xC3, 1, ..]) => unsupported("Avro's single-object encoding"),
        (_, [0x1F, 0x8B, ..] | [0x28, 0xB5, 0x2F, 0xFD, ..]) => unsupported("a compressed file"),
        (_, []) => None,
        _ => match (json(bytes), str::from_utf8(bytes)) {
            (Some(json), _) if super::connect_json::open(json).is_some() => {
                read_by("Connect's schema-and-payload JSON", Format::ConnectJson)
            }
            (Some(_), _) => read_by("plain JSON", Format::Json),
            // JSON that is damaged.
            _ if matches!(bytes.trim_ascii_start(), [b'{' | b'[' | b'"' | 0xEF, ..]) => None,
            (_, Ok(text)) if !text.contains(|c: char| c.is_control() && !c.is_whitespace()) => {
                read_by("plain text", Format::String)
            }
            _ => read_by("binary data without a schema id", Format::Bytes),
        },
    }
}
