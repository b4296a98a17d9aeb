//! What a topic's changes say each key's row is. It does not use the SQL that it is there to check.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use sinkd_config::METADATA_COLUMN;
use sinkd_config::change_columns::{self as own, PREFIX, UNCHANGED};
use sinkd_destinations::current::{CLOCK_SLACK_MS, Truncates};

/// Keeps the later truncate, for the table and for the rows that name none.
pub(super) fn note_truncate(last: &mut Truncates, table: String, truncate: (i64, String)) {
    for table in [table, String::new()] {
        if last.get(&table) < Some(&truncate) {
            last.insert(table, truncate.clone());
        }
    }
}

pub(super) struct Change {
    pub key: String,
    pub op: String,
    pub log: String,
    /// Its time and its offset.
    pub place: (i64, i64),
    pub position: Option<String>,
    /// Empty if unknown.
    pub source_table: String,
    /// The other tables that the same snapshot sent this row for, as it does for a partition and its parents.
    other_tables: Vec<String>,
    /// By their names in upper case. `None` for a value that was left out as unchanged.
    fields: BTreeMap<String, Option<Box<RawValue>>>,
}

impl Change {
    pub fn parse(row: &[u8]) -> serde_json::Result<Self> {
        let all: BTreeMap<String, Box<RawValue>> = serde_json::from_slice(row)?;
        let json = |name| all.get(name).map_or("null", |it| RawValue::get(it));
        let (text, number) = (
            |name| serde_json::from_str::<String>(json(name)),
            |name| serde_json::from_str::<i64>(json(name)),
        );
        let (key, op, log, position) =
            (text(own::KEY)?, text(own::OP)?, text(own::LOG)?, text(own::POSITION).ok());
        let place = (number(own::TIME)?, number(own::OFFSET)?);
        let source_table = text(own::SOURCE_TABLE).unwrap_or_default();
        let fields = all.into_iter().filter_map(|(name, value)| {
            match (own::after(UNCHANGED, &name), name.to_uppercase()) {
                (Some(large), _) => Some((large.to_uppercase(), None)),
                (_, name)
                    if name.starts_with(PREFIX)
                        || [METADATA_COLUMN, "__DELETED"].contains(&&*name) =>
                {
                    None
                }
                (_, name) => Some((name, Some(value))),
            }
        });
        let (other_tables, fields) = (Vec::new(), fields.collect());
        Ok(Self { key, op, log, place, position, source_table, other_tables, fields })
    }

    /// Takes in the next change of the same key in the same partition.
    pub fn follow(&mut self, mut next: Self) {
        let continues = self.op != "d" && next.op != "c";
        for (name, value) in
            next.fields.iter_mut().filter(|(_, value)| continues && value.is_none())
        {
            *value = self.fields.remove(name).flatten();
        }
        if self.op == "r"
            && next.op == "r"
            && self.position.is_some()
            && self.position == next.position
        {
            next.other_tables = std::mem::take(&mut self.other_tables);
            next.other_tables.push(std::mem::take(&mut self.source_table));
        }
        *self = next;
    }

    /// Orders the last changes of one key in different partitions.
    pub fn order(&self) -> impl Ord {
        (self.place.0, &self.position, self.op != "d", self.place.1)
    }

    pub fn is_live(&self, truncates: &Truncates) -> bool {
        let tables = self.other_tables.iter().chain([&self.source_table]);
        let is_cleared = tables.filter_map(|table| truncates.get(table)).any(|(time, position)| {
            match &self.position {
                Some(own) if (self.place.0 - time).abs() <= CLOCK_SLACK_MS => own <= position,
                _ => self.place.0 < *time,
            }
        });
        self.op != "d" && !is_cleared
    }

    /// The row as JSON, with a null for each of `columns` that it lacks.
    pub fn row<'a>(&'a self, columns: impl Iterator<Item = &'a String>) -> Vec<u8> {
        let mut row = BTreeMap::from_iter(columns.map(|name| (name.to_uppercase(), None)));
        for (name, value) in &self.fields {
            match value {
                Some(value) => row.insert(name.clone(), Some(value)),
                None => row.remove(name),
            };
        }
        serde_json::to_vec(&row).expect("JSON serialises")
    }

    /// The columns whose values the topic does not tell. They were large, so they can't be null.
    pub fn unknown(&self) -> impl Iterator<Item = &String> {
        self.fields.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| name)
    }

    pub fn bytes(&self) -> usize {
        let length = |value: &Option<Box<RawValue>>| {
            value.as_ref().map_or(UNKNOWN_BYTES, |it| it.get().len())
        };
        self.key.len() + self.fields.values().map(|it| 16 + length(it)).sum::<usize>()
    }
}

/// A guess at the size of a value that was left out.
const UNKNOWN_BYTES: usize = 64 * 1024;
