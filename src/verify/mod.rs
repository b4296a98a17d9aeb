//! Compares Kafka with the tables.
