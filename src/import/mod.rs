//! `sinkd import`: from a Snowflake Kafka Connector config to `sink.toml`.
