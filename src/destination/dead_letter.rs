//! Bad records go to a Kafka topic, with Kafka Connect's headers, ahead of their batch's rows.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{DeliveryFuture, FutureRecord};
use tokio::sync::mpsc;

use super::stream::closed;
use super::{Source, Stop, Stream};
use crate::config::{Config, ConfigError};
use crate::kafka::{self, DeadLetterProducer};
use crate::record::{BadRecord, Part, Record};

const HEADER_PREFIX: &str = "__connect.errors.";
const QUEUE_FULL_PAUSE: Duration = Duration::from_millis(10);

/// Each letter is a request, and times out from when it is queued. A whole batch of them, queued at
/// once, could time out at every attempt.
const LETTERS_AT_ONCE: usize = 100;

pub(super) struct DeadLetters {
    producer: DeadLetterProducer,
    topic: String,
    pipeline: String,
}

/// A record too large for the topic is replaced by a pointer to it.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Whole,
    Pointer,
}

impl DeadLetters {
    pub fn new(config: &Config, topic: &str) -> Result<Self, ConfigError> {
        Ok(Self {
            producer: DeadLetterProducer::new(config)?,
            topic: topic.to_owned(),
            pipeline: config.name.clone(),
        })
    }

    /// Stands between the partition and `stream`, and passes each batch on only once Kafka has
    /// its dead letters. Otherwise a crash could leave a channel's token past a lost record.
    pub fn screen(
        self: Arc<Self>,
        stream: &mut Stream,
    ) -> impl Future<Output = Result<Infallible, Stop>> + use<> {
        let (screened, for_destination) = mpsc::unbounded_channel();
        let mut incoming = std::mem::replace(&mut stream.batches, for_destination);
        let source = stream.source.clone();
        async move {
            loop {
                let mut batch = incoming.recv().await.ok_or_else(closed)?;
                let letters = std::mem::take(&mut batch.dead_letters);
                if let Some(first) = letters.first()
                    && let Err(error) = Box::pin(self.write(&source, &letters)).await
                {
                    self.producer.doubt_topic().await;
                    return Err(Stop::Hold(format!(
                        "the bad record at offset {} cannot be written to the dead-letter topic {}: \
                         {error}. Check that the topic exists and may be written to; the partition \
                         then resumes by itself",
                        first.offset, self.topic
                    )));
                }
                // A destination that has gone is about to say why.
                let _ = screened.send(batch);
            }
        }
    }

    async fn write(&self, source: &Source, letters: &[BadRecord]) -> Result<(), KafkaError> {
        self.producer.ensure_topic(&self.topic).await;
        for together in letters.chunks(LETTERS_AT_ONCE) {
            self.write_together(source, together).await?;
        }
        Ok(())
    }

    async fn write_together(
        &self,
        source: &Source,
        letters: &[BadRecord],
    ) -> Result<(), KafkaError> {
        let mut sent = Vec::with_capacity(letters.len());
        for letter in letters {
            sent.push(self.produce(source, letter, Form::Whole).await);
        }
        for (letter, sent) in letters.iter().zip(sent) {
            match confirmation(sent).await {
                Err(error) if kafka::is_too_large(&error) => {
                    tracing::warn!(
                        topic = &*source.topic,
                        partition = source.partition,
                        "the bad record at offset {} is too large for {}; writing a pointer to it",
                        letter.offset,
                        self.topic
                    );
                    confirmation(self.produce(source, letter, Form::Pointer).await).await?;
                }
                other => other?,
            }
        }
        Ok(())
    }

    async fn produce(
        &self,
        source: &Source,
        letter: &BadRecord,
        form: Form,
    ) -> Result<DeliveryFuture, KafkaError> {
        let original = letter.original.as_ref().filter(|_| form == Form::Whole);
        let mut headers = OwnedHeaders::new();
        for (name, value) in original.iter().flat_map(|original| &original.headers) {
            headers = kafka::with_header(headers, name, value.as_deref());
        }
        let stage = match letter.problem.part {
            Part::Key => "KEY_CONVERTER",
            Part::Value => "VALUE_CONVERTER",
            Part::Transform => "TRANSFORMATION",
            Part::Row => "TASK_PUT",
        };
        let message = format!("Error converting record: {}", letter.problem);
        let context = [
            ("topic", source.topic.to_string()),
            ("partition", source.partition.to_string()),
            ("offset", letter.offset.to_string()),
            ("connector.name", self.pipeline.clone()),
            ("task.id", source.task.to_string()),
            ("stage", stage.into()),
            ("class.name", "sinkd".into()),
            ("exception.class.name", "org.apache.kafka.connect.errors.DataException".into()),
            ("exception.message", message.clone()),
            ("exception.stacktrace", message),
        ];
        for (name, value) in &context {
            headers = headers
                .insert(Header { key: &format!("{HEADER_PREFIX}{name}"), value: Some(value) });
        }
        if form == Form::Pointer {
            headers = headers.insert(Header { key: "__sinkd.pointer", value: Some("true") });
        }
        let mut record: FutureRecord<[u8], [u8]> = FutureRecord::to(&self.topic).headers(headers);
        if let Some(original) = original {
            record.key = original.key.as_deref();
            record.payload = original.value.as_deref();
            record.timestamp = original.timestamp_ms;
        }
        loop {
            match self.producer.send(record) {
                // Its messages time out, so the queue always empties.
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), returned)) => {
                    record = returned
                }
                result => return result.map_err(|(error, _)| error),
            }
            tokio::time::sleep(QUEUE_FULL_PAUSE).await;
        }
    }
}

/// The topic, partition and offset of the record that a dead letter stands for, if `pipeline`
/// wrote it. Another's letter says nothing about this one's table.
pub(crate) fn letter_origin<'a>(
    letter: &Record<'a>,
    pipeline: &str,
) -> Option<(&'a str, i32, i64)> {
    let headers = letter.headers;
    // From the end, as the record's own headers come first and may have the same names.
    let header = |wanted: &str| {
        let mut all = (0..headers.count()).rev().map(|index| headers.get(index));
        let (_, value) = all.find(|(name, _)| {
            name.strip_prefix(HEADER_PREFIX.as_bytes()) == Some(wanted.as_bytes())
        })?;
        str::from_utf8(value?).ok()
    };
    if header("connector.name")? != pipeline {
        return None;
    }
    Some((header("topic")?, header("partition")?.parse().ok()?, header("offset")?.parse().ok()?))
}

async fn confirmation(sent: Result<DeliveryFuture, KafkaError>) -> Result<(), KafkaError> {
    sent?.await.map_err(|_| KafkaError::Canceled)?.map(drop).map_err(|(error, _)| error)
}
