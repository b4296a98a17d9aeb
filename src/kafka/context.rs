//! Passes librdkafka's own messages to the log, without their repeats.

use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::KafkaError;

use crate::observe::warn_sparingly;

#[derive(Clone)]
pub(super) struct Context;

pub(super) fn log(is_debug: bool, facility: &str, message: &str) {
    if is_debug {
        tracing::debug!("Kafka: {facility} {message}");
    // One table of properties serves consumers and the producer, and each ignores the other's.
    } else if facility != "CONFWARN" {
        let message = message.split_once("]: ").map_or(message, |(_thread, rest)| rest);
        warn_sparingly(facility, &format!("Kafka: {message}"));
    }
}

/// A client queues its warnings, such as why a connection failed, until it is polled.
pub(super) fn log_queued(client: &BaseConsumer<Context>) {
    while client.poll(Duration::from_millis(2)).is_some() {}
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        log(matches!(level, RDKafkaLogLevel::Debug), facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        warn_sparingly(&format!("{:?}", error.rdkafka_error_code()), &format!("Kafka: {reason}"));
    }
}

impl ConsumerContext for Context {}
