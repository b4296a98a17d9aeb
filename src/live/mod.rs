//! `sinkd check --live`: a round trip that tests what sinkd assumes of Snowflake.
