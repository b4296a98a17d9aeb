//! Snowflake's functions that sinkd calls and SQLite lacks.

use jiff::civil::Time;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, Error};

pub(super) fn add_to(connection: &Connection) -> rusqlite::Result<()> {
    connection.create_scalar_function("DATE_PART", 2, FunctionFlags::SQLITE_DETERMINISTIC, |call| {
        let refuse = |why: &str| Error::UserFunctionError(why.into());
        if !call.get::<String>(0)?.eq_ignore_ascii_case("epoch_millisecond") {
            return Err(refuse("the emulator's DATE_PART takes only 'epoch_millisecond'"));
        }
        let time = call.get::<Option<String>>(1)?;
        time.map(|time| epoch_ms(&time).ok_or_else(|| refuse("DATE_PART needs a timestamp")))
            .transpose()
    })
}

/// A time with no offset is in UTC.
fn epoch_ms(text: &str) -> Option<i64> {
    let text = text.replace(" +", "+").replace(" -", "-");
    let pieces = Pieces::parse(&text).ok()?;
    let time = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
    let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
    Some(offset.to_timestamp(time).ok()?.as_millisecond())
}
