//! OAuth 2.0 token endpoints, for Snowflake and for Kafka.
