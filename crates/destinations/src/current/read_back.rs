//! Reads a current table back, for `sinkd verify`.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Context;
use sinkd_config::change_columns::{KEY, OFFSET, OP, TIME};
use sinkd_rows::table::Table;
use sinkd_snowflake::retry::persistently;

use super::merger::FINISHED;
use super::statements::DELETED;
use super::{Merger, Statements, is_true, literal};
use crate::read_back::cells::expression;

type Rows = Vec<Vec<Option<String>>>;

/// For each source table, the time and the position of its last truncate. The table `""` has the last of all.
pub type Truncates = BTreeMap<String, (i64, String)>;

pub struct Reading<'a> {
    merger: Merger<'a>,
    /// The source's columns that the current table has.
    pub table: Table,
    rows: String,
    last_truncates: String,
}

pub struct StoredRow {
    pub is_deleted: bool,
    /// The time and the offset of its last change.
    pub last: (i64, i64),
    /// One for each column of [`Reading::table`].
    pub cells: Vec<Option<String>>,
}

fn number(cell: &Option<String>) -> i64 {
    cell.as_ref().and_then(|it| it.parse().ok()).unwrap_or(0)
}

impl<'a> Reading<'a> {
    /// `None` before the first merge, while one is under way, and until one has made a missing view again.
    pub async fn open(merger: Merger<'a>) -> anyhow::Result<Option<Self>> {
        let Merger { client, current, changes } = merger;
        let has_view = client.look_up("VIEWS", &current.table, ["comment"]).await?.is_some();
        if !has_view || !merger.is_in_phase(FINISHED).await? {
            return Ok(None);
        }
        let columns = persistently(|| client.describe_table(&current.state)).await?;
        let statements = Statements::new(current, changes, &columns);
        let table =
            Table::new(current.table.clone(), false, false, statements.data().cloned().collect());
        Ok(Some(Self {
            merger,
            table,
            rows: statements.rows(),
            last_truncates: statements.last_truncates(),
        }))
    }

    async fn select(&self, query: String) -> anyhow::Result<Rows> {
        let result = persistently(|| self.merger.client.execute(&query)).await;
        Ok(result.with_context(|| format!("cannot read {}", self.table.name))?.data)
    }

    /// The number of live rows, and of keys that have more than one row.
    pub async fn counts(&self) -> anyhow::Result<(i64, i64)> {
        let (rows, state) = (&self.rows, self.merger.current.state.quoted());
        let repeated = format!("SELECT 1 AS ONE FROM {state} GROUP BY {KEY} HAVING COUNT(*) > 1");
        let query = format!(
            "SELECT (SELECT COUNT(*) FROM ({rows}) AS K WHERE NOT {DELETED}), (SELECT COUNT(*) FROM ({repeated}) AS K)"
        );
        let cells = self.select(query).await?.concat();
        Ok((cells.first().map_or(0, number), cells.get(1).map_or(0, number)))
    }

    /// Those that have been merged.
    pub async fn last_truncates(&self) -> anyhow::Result<Truncates> {
        let read = |row: Vec<Option<String>>| {
            let [table, position, time] = row.try_into().ok()?;
            Some((table?, (number(&time), position?)))
        };
        Ok(self.select(self.last_truncates.clone()).await?.into_iter().filter_map(read).collect())
    }

    /// Those of the keys that are waiting to be merged. A truncate that is waiting concerns them all.
    pub async fn unmerged(&self, keys: &[&str]) -> anyhow::Result<HashSet<String>> {
        let stream = self.merger.current.stream.quoted();
        let found = self
            .select(format!(
                "SELECT DISTINCT {KEY}, {OP} FROM {stream} WHERE {OP} = 't' OR {}",
                is_among(keys)
            ))
            .await?;
        if found.iter().any(|row| row.get(1).is_some_and(|op| op.as_deref() == Some("t"))) {
            return Ok(keys.iter().map(|it| it.to_string()).collect());
        }
        Ok(found.into_iter().filter_map(|row| row.into_iter().next()?).collect())
    }

    pub async fn rows_of(&self, keys: &[&str]) -> anyhow::Result<HashMap<String, StoredRow>> {
        let cells = Vec::from_iter(self.table.columns.iter().map(expression)).join(", ");
        let query = format!(
            "SELECT {KEY}, {DELETED}, {TIME}, {OFFSET}, {cells} FROM ({}) AS K WHERE {}",
            self.rows,
            is_among(keys)
        );
        let read = |row: Vec<Option<String>>| {
            let ([key, deleted, time, offset], cells) = row.split_first_chunk()?;
            let is_deleted = deleted.as_deref().is_some_and(is_true);
            Some((
                key.clone()?,
                StoredRow { is_deleted, last: (number(time), number(offset)), cells: cells.into() },
            ))
        };
        Ok(self.select(query).await?.into_iter().filter_map(read).collect())
    }

    /// Whether no merge is under way, which would show values before they are copied.
    pub async fn is_settled(&self) -> anyhow::Result<bool> {
        self.merger.is_in_phase(FINISHED).await
    }
}

fn is_among(keys: &[&str]) -> String {
    format!("{KEY} IN ({})", Vec::from_iter(keys.iter().map(|it| literal(it))).join(", "))
}
