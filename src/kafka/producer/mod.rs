//! The clients that write to Kafka.

mod dead_letters;
mod load;

pub(crate) use dead_letters::DeadLetterProducer;
pub(crate) use load::LoadProducer;

use super::{ErrorCode, KafkaError};

pub(crate) fn is_too_large(error: &KafkaError) -> bool {
    matches!(
        error.rdkafka_error_code(),
        Some(ErrorCode::MessageSizeTooLarge | ErrorCode::MessageBatchTooLarge)
    )
}
