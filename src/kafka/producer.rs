//! The client that writes dead letters.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord};
use tokio::sync::OnceCell;

use super::context::Context;
use super::{ErrorCode, KafkaError, settings};
use crate::config::{Config, ConfigError};

const CREATE_TIMEOUT: Duration = Duration::from_secs(3);

type Letter<'a> = FutureRecord<'a, [u8], [u8]>;

pub(crate) struct DeadLetterProducer {
    producer: FutureProducer<Context>,
    settings: ClientConfig,
    topic_created: OnceCell<()>,
}

impl DeadLetterProducer {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let settings = settings::dead_letters(config);
        Ok(Self {
            producer: settings::create(&settings)?,
            settings,
            topic_created: OnceCell::new(),
        })
    }

    /// Creates the topic with one partition, as Kafka Connect does. A failure is no matter here:
    /// either the topic exists, or the write says that it doesn't.
    pub async fn create_topic_once(&self, topic: &str) {
        let create = async || {
            let Ok(admin) = settings::create::<AdminClient<Context>>(&self.settings) else {
                return;
            };
            let wanted = [NewTopic::new(topic, 1, TopicReplication::Fixed(-1))];
            let results = admin
                .create_topics(&wanted, &AdminOptions::new().request_timeout(Some(CREATE_TIMEOUT)))
                .await;
            if results.is_ok_and(|results| results.iter().all(Result::is_ok)) {
                tracing::info!("created the dead-letter topic {topic}");
            }
            // Dropping it waits for its thread.
            tokio::task::spawn_blocking(move || drop(admin));
        };
        self.topic_created.get_or_init(create).await;
    }

    #[expect(clippy::result_large_err, reason = "a full queue hands the record back")]
    pub fn send<'a>(&self, letter: Letter<'a>) -> Result<DeliveryFuture, (KafkaError, Letter<'a>)> {
        self.producer.send_result(letter)
    }
}

pub(crate) fn is_too_large(error: &KafkaError) -> bool {
    matches!(
        error.rdkafka_error_code(),
        Some(ErrorCode::MessageSizeTooLarge | ErrorCode::MessageBatchTooLarge)
    )
}
