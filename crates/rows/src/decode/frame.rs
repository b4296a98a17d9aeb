//! How a record names its schema, for Confluent's, Apicurio's and AWS Glue's serializers.

use std::io::Read;

use flate2::read::ZlibDecoder;
use sinkd_config::registry::ApicurioId;
use sinkd_core::record::{Headers, Part};
use sinkd_registry::SchemaId;
use uuid::Uuid;

use super::avro::read_long;
use super::expansion::TOO_LONG;
use crate::json::MAX_DEPTH;

/// The names of the headers that identify the key's schema, or the value's.
struct Names {
    confluent: &'static [u8],
    /// The prefix of Apicurio's `globalId`, `contentId` and `encoding` headers.
    apicurio: &'static [u8],
    message: &'static [u8],
}

const KEY: Names = Names {
    confluent: b"__key_schema_id",
    apicurio: b"apicurio.key.",
    message: b"apicurio.protobuf.type.key",
};
const VALUE: Names = Names {
    confluent: b"__value_schema_id",
    apicurio: b"apicurio.value.",
    message: b"apicurio.protobuf.type",
};

pub(super) struct Frame<'a> {
    pub id: SchemaId,
    /// What follows the id.
    rest: &'a [u8],
    /// The body, if the frame is in a header.
    apart: Option<&'a [u8]>,
    message_name: Option<&'a [u8]>,
    pub is_compressed: bool,
}

/// Which of a Protobuf file's messages was written.
#[derive(Clone, Debug, Default)]
pub(super) struct Message {
    /// The message's path, as indexes in order of declaration.
    pub indexes: Vec<u32>,
    /// The message's name, if there are no indexes.
    pub name: Vec<u8>,
    /// Failing both, its position among all of the file's messages, sorted by name.
    pub rank: Option<u32>,
}

impl PartialEq for Message {
    /// Goes item by item, because `memcmp` of two empty vectors can take hundreds of nanoseconds:
    /// with AVX-512 it reads their dangling pointers under a mask.
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.indexes.iter().eq(&other.indexes)
            && self.name.iter().eq(&other.name)
            && self.rank == other.rank
    }
}

impl<'a> Frame<'a> {
    /// An id in a header takes precedence, as the body then has no prefix and may look like any
    /// frame.
    #[inline]
    pub fn read(bytes: &'a [u8], headers: &'a dyn Headers, part: Part) -> Result<Self, String> {
        let names = if part == Part::Key { &KEY } else { &VALUE };
        let (mut confluent, mut apicurio, mut message_name) = (None, None, None);
        for (name, value) in (0..headers.count()).map(|index| headers.get(index)) {
            match (name.strip_prefix(names.apicurio), value) {
                (None, _) if name == names.confluent => confluent = value,
                (None, _) if name == names.message => message_name = value,
                (Some(b"globalId"), Some(id)) => apicurio = Some((id, ApicurioId::Global)),
                (Some(b"contentId"), Some(id)) => apicurio = Some((id, ApicurioId::Content)),
                (Some(b"encoding"), Some(b"JSON")) => {
                    return Err(
                        "is Avro in its JSON encoding, which needs format = \"json\"".into()
                    );
                }
                _ => {}
            }
        }
        let frame = match (confluent, apicurio) {
            (Some(header), _) => Self::split(header),
            (None, Some((id, kind))) => id
                .try_into()
                .ok()
                .map(|id| Self::new(SchemaId::Long(u64::from_be_bytes(id), Some(kind)), &[])),
            (None, None) => {
                return Self::split(bytes)
                    .ok_or_else(|| "has no schema id, in front or in a header".into());
            }
        };
        let frame = frame.ok_or("has a schema id header that holds no schema id")?;
        Ok(Self { apart: Some(bytes), message_name, ..frame })
    }

    fn new(id: SchemaId, rest: &'a [u8]) -> Self {
        Self { id, rest, apart: None, message_name: None, is_compressed: false }
    }

    #[inline]
    fn split(frame: &'a [u8]) -> Option<Self> {
        let uuid = |rest: &'a [u8]| {
            rest.split_first_chunk().map(|(id, rest)| (Uuid::from_bytes(*id), rest))
        };
        match *frame {
            // No registry gives out the id 0, so these four bytes are half of a longer one.
            [0, 0, 0, 0, 0, a, b, c, d, ref rest @ ..] if [a, b, c, d] != [0; 4] => {
                Some(Self::new(SchemaId::Long(u32::from_be_bytes([a, b, c, d]).into(), None), rest))
            }
            [0, a, b, c, d, ref rest @ ..] => {
                Some(Self::new(SchemaId::Number(u32::from_be_bytes([a, b, c, d])), rest))
            }
            [1, ref rest @ ..] => uuid(rest).map(|(id, rest)| Self::new(SchemaId::Guid(id), rest)),
            [3, compression @ (0 | 5), ref rest @ ..] => uuid(rest).map(|(id, rest)| Self {
                is_compressed: compression == 5,
                ..Self::new(SchemaId::Glue(id), rest)
            }),
            _ => None,
        }
    }

    /// Takes what follows the id from `buffer`, into which it is decompressed.
    #[cold]
    pub fn decompress(&mut self, limit: usize, buffer: &'a mut Vec<u8>) -> Result<(), String> {
        let read = ZlibDecoder::new(self.rest).take(limit as u64 + 1).read_to_end(buffer);
        if read.map_err(|_| "is marked as compressed by AWS Glue, but is not zlib")? > limit {
            return Err(TOO_LONG.into());
        }
        self.rest = buffer;
        Ok(())
    }

    /// `message` starts out empty.
    pub fn take_message(&mut self, message: &mut Message) -> Option<()> {
        match (self.id, self.rest) {
            (SchemaId::Glue(_), &[rank @ ..0x80, ref rest @ ..]) => {
                (message.rank, self.rest) = (Some(rank.into()), rest)
            }
            (SchemaId::Glue(_), &[low, high @ ..0x80, ref rest @ ..]) => {
                (message.rank, self.rest) =
                    (Some(u32::from(low & 0x7F) | u32::from(high) << 7), rest)
            }
            (SchemaId::Glue(_), _) => return None,
            // Apicurio writes a small message that holds the name. Read as indexes, it would mean
            // the file's sixth message, then about the fortieth nested one at each level:
            // implausible.
            (_, &[outer @ ..0x80, 0x0A, length @ ..0x7E, b'A'..=b'z', ..])
                if outer == length + 2 =>
            {
                self.rest = &self.rest[3..];
                message.name.extend_from_slice(self.rest.split_off(..length.into())?);
            }
            (SchemaId::Long(..), _) => {
                message.name.extend_from_slice(self.message_name.unwrap_or_default())
            }
            _ => {
                let count = usize::try_from(read_long(&mut self.rest)?).ok();
                for _ in 0..count.filter(|&count| count <= MAX_DEPTH)? {
                    message.indexes.push(read_long(&mut self.rest)?.try_into().ok()?);
                }
            }
        }
        Some(())
    }

    pub fn body(&self) -> &'a [u8] {
        self.apart.unwrap_or(self.rest)
    }
}
