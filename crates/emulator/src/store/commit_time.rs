//! When rows were committed. It is kept by ranges of row ids, beside the tables, so that rows
//! cost no more to store and `SELECT *` shows only their own columns.

use rusqlite::Connection;

use super::Table;
use crate::names::quoted;

pub(super) const CREATE: &str = "CREATE TABLE IF NOT EXISTS _commits (
    _table TEXT, _first INTEGER, _last INTEGER, _time TEXT, PRIMARY KEY (_table, _first)
) WITHOUT ROWID";

/// The highest row id, or 0 for an empty table.
pub(super) fn last_row(connection: &Connection, table: &Table) -> rusqlite::Result<i64> {
    let query = format!("SELECT COALESCE(MAX(_rowid_), 0) FROM {}", quoted(&table.stored_as));
    // A user's column may be named `_rowid_`, and then the table has no commit times.
    connection.prepare_cached(&query)?.query_row([], |row| Ok(row.get(0).unwrap_or(0)))
}

/// Notes the time for the rows after `before`.
pub(super) fn record(connection: &Connection, table: &Table, before: i64) -> rusqlite::Result<()> {
    let last = last_row(connection, table)?;
    if last > before {
        // Existing entries past `before` are from an earlier table of this name.
        connection
            .prepare_cached("DELETE FROM _commits WHERE _table = ? AND _first > ?")?
            .execute((&table.stored_as, before))?;
        let now = format!("{:.3}", jiff::Timestamp::now());
        let row = (&table.stored_as, before + 1, last, now);
        connection.prepare_cached("INSERT INTO _commits VALUES (?, ?, ?, ?)")?.execute(row)?;
    }
    Ok(())
}

/// An expression for the commit time of the current row of the table `stored_as`.
pub(crate) fn commit_time_of(stored_as: &str) -> String {
    format!(
        "(SELECT IIF(_last >= _rowid_, _time, NULL) FROM _commits \
         WHERE _table = '{}' AND _first <= _rowid_ ORDER BY _first DESC LIMIT 1)",
        stored_as.replace('\'', "''")
    )
}
