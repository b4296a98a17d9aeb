//! The columns that a change has beside its row's own. Users' tables store them, as version 1.

/// No field of a row may start with it, in any case.
pub const PREFIX: &str = "_SINKD_";

/// `c`, `r`, `u`, `d` or `t`, as in Debezium.
pub const OP: &str = "_SINKD_OP";
/// The row's key as one text, so that composite keys and nulls need no special comparison.
pub const KEY: &str = "_SINKD_KEY";
/// What the [`KEY`] was made of, such as `id;shop`. Keys that were made of different things can't be compared.
pub const KEY_FIELDS: &str = "_SINKD_KEY_FIELDS";
/// Names the partition. Offsets can be compared only within one, and only until its topic is re-created.
pub const LOG: &str = "_SINKD_LOG";
/// The leader epoch, or -1. It orders the records that reuse offsets after a log was truncated.
pub const EPOCH: &str = "_SINKD_EPOCH";
pub const OFFSET: &str = "_SINKD_OFFSET";
/// The record's timestamp in milliseconds, from 0 to [`LATEST_TIME`].
pub const TIME: &str = "_SINKD_TIME";
/// The place in the database's own log, as text that sorts.
pub const POSITION: &str = "_SINKD_POSITION";
/// When the database made the change, in milliseconds.
pub const SOURCE_TIME: &str = "_SINKD_SOURCE_TIME";
/// The table in the database, as `server.schema.table`. One topic can have several.
pub const SOURCE_TABLE: &str = "_SINKD_SOURCE_TABLE";
/// On the `c` that follows a change of key, the [`KEY`] that the row had before.
pub const OLD_KEY: &str = "_SINKD_OLD_KEY";
/// Followed by a column's name. It is true where the database left that value out as unchanged.
pub const UNCHANGED: &str = "_SINKD_UNCHANGED_";

pub const LATEST_TIME: i64 = 999_999_999_999_999;

/// Each with its type.
pub const ALL: [(&str, &str); 11] = [
    (OP, "VARCHAR"),
    (KEY, "VARCHAR"),
    (KEY_FIELDS, "VARCHAR"),
    (LOG, "VARCHAR"),
    (EPOCH, "BIGINT"),
    (OFFSET, "BIGINT"),
    (TIME, "BIGINT"),
    (POSITION, "VARCHAR"),
    (SOURCE_TIME, "BIGINT"),
    (SOURCE_TABLE, "VARCHAR"),
    (OLD_KEY, "VARCHAR"),
];

/// What follows `prefix`, if the name starts with that in any case.
pub fn after<'a>(prefix: &str, name: &'a str) -> Option<&'a str> {
    name.split_at_checked(prefix.len())
        .filter(|it| it.0.eq_ignore_ascii_case(prefix))
        .map(|it| it.1)
}
