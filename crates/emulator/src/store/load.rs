//! Puts a batch into a table: matches keys to columns, evolves the schema, and logs bad rows.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use rusqlite::{Connection, Statement};
use serde::de::IgnoredAny;
use serde_json::json;

use super::batch::Row;
use super::column::Cell;
use super::{Append, Batch, Column, ColumnDefault, ColumnType, Saved, Table, Transformation};
use crate::faults::{Quirk, Quirks};
use crate::names::{ChannelName, is_valid_identifier, quoted};

/// Snowflake's default for one batch.
const NEW_COLUMNS_MAX: usize = 100;
/// SQLite's limit.
const COLUMNS_MAX: usize = 2000;

const UNREADABLE_ROW: u32 = 100_069;
const FAILED_CAST: u32 = 100_071;
const NULL_IN_NOT_NULL: u32 = 100_072;

/// Works inside the caller's transaction, on the caller's copy of the table.
pub(super) struct Loader<'a> {
    pub(super) connection: &'a Connection,
    pub(super) table: &'a mut Table,
    pub(super) channel: &'a ChannelName,
    pub(super) case_sensitive: bool,
    pub(super) transformation: Option<&'a Transformation>,
    pub(super) quirks: Quirks,
    pub(super) discard: bool,
}

#[derive(Default)]
pub(super) struct Rejected {
    pub(super) count: u64,
    pub(super) last_message: Option<String>,
    /// Why the whole append failed, which invalidates its channel.
    pub(super) failed_evolution: Option<&'static str>,
}

/// Where the values under one key go.
#[derive(Clone, Copy)]
enum Destination {
    Column(usize),
    Ignored,
    /// Schema evolution could not add a column, for this reason.
    Impossible(&'static str),
}

/// Why a row was left out. It may name a column, but never quotes a value.
struct RowError {
    code: u32,
    message: String,
    column: Option<String>,
}

impl RowError {
    fn unreadable(message: &str) -> Self {
        Self { code: UNREADABLE_ROW, message: message.to_owned(), column: None }
    }

    fn in_column(code: u32, column: &Column, problem: &str) -> Self {
        let name = &column.name;
        Self { code, message: format!("column {name}: {problem}"), column: Some(name.clone()) }
    }
}

impl Loader<'_> {
    pub(super) fn load(&mut self, append: &Append) -> rusqlite::Result<Rejected> {
        let batch = &append.batch;
        let mut rejected = Rejected::default();
        for line in &batch.bad_lines {
            self.reject(append, &line.bytes, RowError::unreadable(&line.reason), &mut rejected)?;
        }
        if batch.rows().next().is_none() {
            return Ok(rejected);
        }

        if let Some(transformation) = self.transformation {
            return self.transform(transformation, append, &mut rejected).map(|()| rejected);
        }
        let mut destinations = self.match_keys(batch);
        if self.table.schema_evolution && !self.quirks.has(Quirk::NoEvolution) {
            let added = self.add_columns(batch, &mut destinations)?;
            // Snowflake documents this for named channels only.
            if !self.channel.is_elastic() || self.quirks.has(Quirk::EvolutionFailsElastic) {
                rejected.failed_evolution = destinations.iter().find_map(|found| match found {
                    Destination::Impossible(reason) => Some(*reason),
                    _ => None,
                });
            }
            if self.relax_omitted_columns(batch, &destinations) || added {
                Saved::TABLE.write(self.connection, &self.table.name, self.table)?;
            }
        }

        let columns = &self.table.columns;
        let mut insert = self.connection.prepare_cached(&insert_statement(self.table))?;
        let now = format!("\"{}\"", jiff::Timestamp::now());
        let mut values = vec![None; columns.len()];
        let mut cells = Vec::with_capacity(columns.len());
        for row in batch.rows() {
            let cast = place_values(&row, &destinations, columns, &mut values)
                .and_then(|()| cast_values(columns, &values, &now, &mut cells));
            match cast {
                Ok(()) => self.insert(&mut insert, &mut cells)?,
                Err(error) => self.reject(append, row.line().as_bytes(), error, &mut rejected)?,
            }
        }
        Ok(rejected)
    }

    fn transform(
        &self,
        transformation: &Transformation,
        append: &Append,
        rejected: &mut Rejected,
    ) -> rusqlite::Result<()> {
        let columns = &self.table.columns;
        let mut select = self.connection.prepare_cached(&transformation.query)?;
        let mut insert = self.connection.prepare_cached(&insert_statement(self.table))?;
        let now = format!("\"{}\"", jiff::Timestamp::now());
        for row in append.batch.rows() {
            let selected = select.query_row([row.line()], |selected| {
                let value = |column: &Column| {
                    let index = transformation.columns.iter().position(|name| *name == column.name);
                    index.map(|index| selected.get::<_, String>(index)).transpose()
                };
                columns.iter().map(value).collect::<Result<Vec<_>, _>>()
            });
            let Ok(selected) = selected else {
                let error = RowError::unreadable("the pipe's transformation failed");
                self.reject(append, row.line().as_bytes(), error, rejected)?;
                continue;
            };
            // The query gives a path that the row lacks as null too.
            let values = selected.iter().zip(columns).map(|(json, column)| {
                json.as_deref()
                    .filter(|json| *json != "null" || !matches!(column.kind, ColumnType::Variant))
            });
            let values = Vec::from_iter(values);
            let mut cells = Vec::new();
            match cast_values(columns, &values, &now, &mut cells) {
                Ok(()) => self.insert(&mut insert, &mut cells)?,
                Err(error) => self.reject(append, row.line().as_bytes(), error, rejected)?,
            }
        }
        Ok(())
    }

    fn insert(&self, insert: &mut Statement, cells: &mut [Cell]) -> rusqlite::Result<()> {
        for (index, (cell, column)) in cells.iter_mut().zip(&self.table.columns).enumerate() {
            if self.quirks.has(Quirk::IgnoresAddedColumns) && column.was_added {
                *cell = Cell::Null;
            } else if self.quirks.has(Quirk::AltersValues)
                && !matches!(column.kind, ColumnType::Varchar { .. })
            {
                cell.alter();
            }
            insert.raw_bind_parameter(index + 1, cell.as_sql())?;
        }
        insert.raw_execute().map(drop)
    }

    /// The form in which a key and a column name are compared, and a new column is named.
    fn fold(&self, name: &str) -> String {
        if self.case_sensitive { name.to_owned() } else { name.to_uppercase() }
    }

    fn match_keys(&self, batch: &Batch) -> Vec<Destination> {
        let columns = || self.table.columns.iter().enumerate();
        let exact: HashMap<_, _> = columns().map(|(index, column)| (&column.name, index)).collect();
        let folded: HashMap<_, _> =
            columns().map(|(index, column)| (self.fold(&column.name), index)).collect();
        let destination = |key: &String| {
            let index = exact.get(key).or_else(|| folded.get(&self.fold(key)));
            index.map_or(Destination::Ignored, |&index| Destination::Column(index))
        };
        batch.keys.iter().map(destination).collect()
    }

    /// Adds a column for each key that has none, typed by its first value that is not null.
    fn add_columns(
        &mut self,
        batch: &Batch,
        destinations: &mut [Destination],
    ) -> rusqlite::Result<bool> {
        let is_unmatched = |destination: &Destination| matches!(destination, Destination::Ignored);
        if !destinations.iter().any(is_unmatched) {
            return Ok(false);
        }
        let names: Vec<_> = batch.keys.iter().map(|key| self.fold(key)).collect();
        let mut samples = HashMap::new();
        for (key, json) in batch.rows().flat_map(|row| row.fields()) {
            if json != "null" && is_unmatched(&destinations[key]) {
                samples.entry(&names[key]).or_insert(json);
            }
        }
        let mut added = HashMap::new();
        for (key, destination) in
            destinations.iter_mut().enumerate().filter(|(_, found)| is_unmatched(found))
        {
            let name = &names[key];
            let index = self.table.columns.len();
            let sample = samples.get(name).unwrap_or(&"null");
            let kind = ColumnType::inferred(sample);
            let is_beyond_iceberg =
                |version| sample.starts_with('[') || kind.iceberg_problem(version).is_some();
            *destination = if let Some(&index) = added.get(name) {
                Destination::Column(index)
            } else if !is_valid_identifier(name) {
                Destination::Impossible(
                    "a key cannot be a column name: it is empty, too long or holds NUL",
                )
            } else if added.len() == NEW_COLUMNS_MAX || index == COLUMNS_MAX {
                Destination::Impossible(
                    "too many new columns: the limits are 100 per append and 2,000 per table",
                )
            } else if self.table.iceberg_version.is_some_and(is_beyond_iceberg) {
                Destination::Impossible(
                    "an Iceberg table gets no column for an array, nor for an object before version 3",
                )
            } else {
                added.insert(name, index);
                self.table.add_column(self.connection, Column::new(name.clone(), kind))?;
                Destination::Column(index)
            };
        }
        Ok(!added.is_empty())
    }

    /// Schema evolution drops NOT NULL from a column that a row leaves out.
    fn relax_omitted_columns(&mut self, batch: &Batch, destinations: &[Destination]) -> bool {
        let mut relaxed = false;
        for (index, column) in self.table.columns.iter_mut().enumerate() {
            let fills = |(key, _): (usize, &str)| matches!(destinations[key], Destination::Column(found) if found == index);
            if column.not_null
                && column.default.is_none()
                && !batch.rows().all(|row| row.fields().any(fills))
            {
                column.not_null = false;
                relaxed = true;
            }
        }
        relaxed
    }

    fn reject(
        &self,
        append: &Append,
        line: &[u8],
        error: RowError,
        rejected: &mut Rejected,
    ) -> rusqlite::Result<()> {
        if self.table.error_logging && !self.discard && !self.quirks.has(Quirk::NoErrorLog) {
            self.log(append, line, &error)?;
        }
        rejected.count += 1;
        rejected.last_message = Some(error.message);
        Ok(())
    }

    fn log(&self, append: &Append, line: &[u8], error: &RowError) -> rusqlite::Result<()> {
        let (content_type, data) = match str::from_utf8(line) {
            Ok(text) if serde_json::from_str::<IgnoredAny>(text).is_ok() => {
                ("json", text.to_owned())
            }
            Ok(text) => ("json-invalid", text.to_owned()),
            Err(_) => ("binary-base64", BASE64_STANDARD.encode(line)),
        };
        let metadata = json!({
            "service": "snowpipe_streaming",
            "error_code": error.code,
            "error_message": error.message,
            "error_source": error.column,
            "details": {
                "pipe_name": self.channel.pipe.name,
                "channel_name": self.channel.name,
                "offset_token_lower_bound": append.offsets.start,
                "offset_token_upper_bound": append.offsets.end,
                "error_data_truncated": false,
                "error_data_content_type": content_type,
            },
        });
        let insert =
            format!("INSERT INTO {} VALUES (?, NULL, ?, ?, ?)", quoted(&self.table.error_log()));
        let now = jiff::Timestamp::now().to_string();
        let row = (now, error.code, metadata.to_string(), json!({"$1": data}).to_string());
        self.connection.prepare_cached(&insert)?.execute(row).map(drop)
    }
}

fn insert_statement(table: &Table) -> String {
    let names: Vec<_> = table.columns.iter().map(|column| quoted(&column.stored_as)).collect();
    let slots = vec!["?"; names.len()].join(", ");
    format!("INSERT INTO {} ({}) VALUES ({slots})", quoted(&table.stored_as), names.join(", "))
}

/// Fills `values` with the row's JSON for each column.
fn place_values<'a>(
    row: &Row<'a>,
    destinations: &[Destination],
    columns: &[Column],
    values: &mut [Option<&'a str>],
) -> Result<(), RowError> {
    values.fill(None);
    for (key, json) in row.fields() {
        match destinations[key] {
            Destination::Column(index) => {
                if values[index].replace(json).is_some() {
                    let problem = "two keys that differ only in case both match it";
                    return Err(RowError::in_column(UNREADABLE_ROW, &columns[index], problem));
                }
            }
            Destination::Ignored => {}
            Destination::Impossible(reason) => return Err(RowError::unreadable(reason)),
        }
    }
    Ok(())
}

fn cast_values<'a>(
    columns: &'a [Column],
    values: &[Option<&'a str>],
    now: &'a str,
    cells: &mut Vec<Cell<'a>>,
) -> Result<(), RowError> {
    cells.clear();
    for (column, value) in columns.iter().zip(values) {
        let json = value.or(match &column.default {
            Some(ColumnDefault::Json(json)) => Some(json.as_str()).filter(|json| *json != "null"),
            Some(ColumnDefault::Now) => Some(now),
            None => None,
        });
        let Some(cell) = json.map_or(Some(Cell::Null), |json| column.kind.cast(json)) else {
            let problem = format!("the value cannot be cast to {}", column.kind);
            return Err(RowError::in_column(FAILED_CAST, column, &problem));
        };
        if column.not_null && matches!(cell, Cell::Null) {
            return Err(RowError::in_column(NULL_IN_NOT_NULL, column, "NULL in a NOT NULL column"));
        }
        cells.push(cell);
    }
    Ok(())
}
