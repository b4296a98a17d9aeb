//! The keys or the values of one partition, in any format, as JSON.

use std::sync::Arc;

use sinkd_config::{Format, Types};
use sinkd_core::record::{Lookup, Part, Record};
use sinkd_registry::{SchemaId, Wanted};

use super::connect_json::Envelopes;
use super::frame::{Frame, Message};
use super::schemas::Schemas;
use super::{Output, Plan, avro, expansion, guess, numeric, without_padding};
use crate::Shape;
use crate::text::{write_base64, write_text};

/// How many plans a decoder caches, so that decoding a record takes no lock.
const AT_HAND: usize = 32;

pub(crate) enum Undecoded {
    Bad(String),
    Waiting(Arc<Lookup>),
    Blocked(String),
}

impl From<String> for Undecoded {
    fn from(cause: String) -> Self {
        Self::Bad(cause)
    }
}

pub(crate) struct Decoder {
    pub format: Format,
    part: Part,
    types: Types,
    schemas: Arc<Schemas>,
    /// The registry subject. `None` for a format that uses no registry.
    subject: Option<Arc<str>>,
    plans: Vec<(SchemaId, Message, Arc<dyn Plan>)>,
    message: Message,
    envelopes: Envelopes,
    clamped: u64,
}

impl Decoder {
    pub fn new(
        part: Part,
        format: Format,
        types: Types,
        topic: &str,
        schemas: Arc<Schemas>,
    ) -> Self {
        let envelopes = Envelopes::default();
        Self {
            format,
            part,
            types,
            schemas,
            plans: Vec::new(),
            subject: format.needs_registry().then(|| subject(topic, part)),
            message: Message::default(),
            clamped: 0,
            envelopes,
        }
    }

    /// Whether the producer's JSON is copied, and so may have fields or values outside its schema.
    pub fn copies_json(&self) -> bool {
        matches!(self.format, Format::Json | Format::ConnectJson | Format::JsonSchema)
    }

    /// How many out-of-range dates and times were clamped since the last call.
    pub fn take_clamped(&mut self) -> u64 {
        std::mem::take(&mut self.clamped)
    }

    /// Appends one valid JSON value on one line.
    #[inline]
    pub fn decode(
        &mut self,
        bytes: &[u8],
        record: &Record,
        mut output: Output,
    ) -> Result<&Shape, Undecoded> {
        let (part, format, start) = (self.part, self.format, output.json.len());
        let explain = |cause| explained(cause, bytes, record, part, format);
        let shape = match format {
            Format::String => {
                write_text(bytes, output.json);
                return Ok(if output.json[start] == b'"' {
                    &Shape::String
                } else {
                    &Shape::Variant
                });
            }
            Format::Bytes => {
                write_base64("", bytes, output.json);
                &Shape::Bytes
            }
            Format::Json => {
                output
                    .scanner
                    .scan(without_padding(bytes), false)
                    .map_err(explain)?
                    .write(output.json);
                &Shape::Unknown
            }
            Format::ConnectJson => {
                let is_narrowed = output.narrow(bytes.len());
                let decoded =
                    self.envelopes.decode(without_padding(bytes), self.types, &mut output);
                decoded.map_err(|cause| match &*cause {
                    expansion::TOO_LONG if is_narrowed => expansion::swollen(),
                    _ => explain(cause),
                })?
            }
            Format::Avro | Format::Protobuf | Format::JsonSchema => {
                let mut decompressed = Vec::new();
                let mut frame = Frame::read(bytes, record.headers, part).map_err(explain)?;
                if frame.is_compressed {
                    frame.decompress(output.limit - start, &mut decompressed)?;
                }
                let index = self.find_plan(&mut frame)?;
                let (plan, mut body) = (&self.plans[index].2, frame.body());
                if matches!(frame.id, SchemaId::Long(..) | SchemaId::Glue(_))
                    && plan.is_bare_bytes()
                {
                    let length = avro::read_long(&mut body).filter(|it| *it as usize == body.len());
                    length
                        .ok_or_else(|| "does not fit its Avro schema, which is bytes".to_owned())?;
                }
                let decoded = expansion::decode(&**plan, body, &mut output);
                decoded.map_err(|cause| format!("{cause} ({})", frame.id.describe()))?;
                plan.shape()
            }
            Format::Int16 | Format::Int32 | Format::Int64 | Format::Float32 | Format::Float64 => {
                let misfit =
                    || explain(format!("has {} bytes, which is not one {format}", bytes.len()));
                numeric::decode(format, bytes, output.json).ok_or_else(misfit)?
            }
        };
        self.clamped += output.clamped;
        Ok(shape)
    }

    /// Adds the likely format to the cause of a failure.
    pub fn explain(&self, cause: String, bytes: &[u8], record: &Record) -> String {
        explained(cause, bytes, record, self.part, self.format)
    }

    #[inline]
    fn find_plan(&mut self, frame: &mut Frame) -> Result<usize, Undecoded> {
        let mut is_indexed = true;
        if self.format == Format::Protobuf {
            self.message.indexes.clear();
            self.message.name.clear();
            self.message.rank = None;
            is_indexed = frame.take_message(&mut self.message).is_some();
        }
        let mut plans = self.plans.iter();
        match plans.position(|(id, message, _)| *id == frame.id && *message == self.message) {
            Some(index) if is_indexed => Ok(index),
            _ => self.fetch_plan(frame.id, is_indexed),
        }
    }

    #[cold]
    fn fetch_plan(&mut self, id: SchemaId, is_indexed: bool) -> Result<usize, Undecoded> {
        let wanted =
            Wanted { id, subject: self.subject.clone().unwrap_or_default(), format: self.format };
        let (known, name) = (self.schemas.find(wanted, self.types)?, id.describe());
        if known.format != self.format {
            let setting = guess::setting(self.part, known.format);
            return Err(
                format!("has {name}, which is not {}: it needs {setting}", self.format).into()
            );
        } else if !is_indexed {
            return Err(format!("has {name}, but no Protobuf message indexes after it").into());
        }
        let compiled = known.compiled.as_ref().map_err(String::clone);
        let plan = compiled.and_then(|compiled| compiled.plan(&self.message));
        let plan = plan.map_err(|cause| format!("has {name}, which sinkd cannot use: {cause}"))?;
        if self.plans.len() == AT_HAND {
            self.plans.remove(0);
        }
        self.plans.push((id, self.message.clone(), plan));
        Ok(self.plans.len() - 1)
    }
}

/// The registry subject, named as Confluent's serializers name it by default.
pub(crate) fn subject(topic: &str, part: Part) -> Arc<str> {
    format!("{topic}-{}", if part == Part::Key { "key" } else { "value" }).into()
}

#[cold]
fn explained(cause: String, bytes: &[u8], record: &Record, part: Part, format: Format) -> String {
    match guess::guess(bytes, record.headers, part, format) {
        Some(guess) => format!("{cause}; {guess}"),
        None => cause,
    }
}
