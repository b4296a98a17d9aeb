//! The commands that work on a pipeline from outside. None of them joins the group.

pub(crate) mod imbalance;
pub(crate) mod import;
pub(crate) mod live;
pub(crate) mod offsets;
pub(crate) mod plan;
pub(crate) mod preflight;
pub(crate) mod verify;

use std::fmt::Display;

use anyhow::anyhow;
use sinkd_config::Config;
use sinkd_kafka::{KafkaError, describe_error};

/// For `map_err`: says what failed, and then why.
fn kafka_failure(what: impl Display) -> impl FnOnce(KafkaError) -> anyhow::Error {
    move |error| anyhow!("{what}: {}", describe_error(&error))
}

fn no_answer(config: &Config) -> impl FnOnce(KafkaError) -> anyhow::Error {
    kafka_failure(format!(
        "no answer from Kafka at {}; check kafka.brokers and the security settings in [kafka.client]",
        config.kafka.brokers.join(",")
    ))
}
