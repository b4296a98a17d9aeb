//! Current tables: the changes in a route's table are merged into a table of the rows as they are now.
//!
//! All that a merge needs is kept in Snowflake, so any copy of sinkd can do the next one.

mod check;
mod merger;
mod read_back;
mod statements;

use sinkd_config::{Column, Object, change_columns};

pub(crate) use check::check;
pub use merger::{Merged, Merger};
pub use read_back::{Reading, StoredRow, Truncates};
pub use statements::{CLOCK_SLACK_MS, Statements};

/// The reason not to write changes to a table, or to merge it.
pub(crate) fn require_change_columns(table: &Object, columns: &[Column]) -> Result<(), String> {
    for (name, _) in change_columns::ALL {
        let Some(column) = columns.iter().find(|it| it.name == name) else {
            return Err(format!(
                "{table} has no column {name}, so it was not made for a route with current_table. Set `table` \
                 to a new name"
            ));
        };
        if column.declared.contains("COLLATE") {
            return Err(format!(
                "column {name} of {table} has a collation, under which different keys could be equal. Use a \
                 schema that has no DEFAULT_DDL_COLLATION"
            ));
        }
    }
    Ok(())
}

/// A string in Snowflake's SQL.
fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

fn is_true(text: &str) -> bool {
    text.eq_ignore_ascii_case("true") || text == "1"
}
