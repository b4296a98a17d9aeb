//! Runs the real encoder and the real MERGE on the emulator or on PostgreSQL.
//!
//! PostgreSQL has no streams, so on both a plain table stands in for the stream.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use sinkd_config::testing::route_with;
use sinkd_config::{Column, Current, DeletedRows, Object, Route, change_columns};
use sinkd_core::record::{Record, Timestamp};
use sinkd_destinations::current::Statements;

use crate::support::emulator::Emulator;

pub const UNCHANGED: &str = "__debezium_unavailable_value";

pub enum Engine {
    Emulator(Emulator),
    Postgres,
}

impl Engine {
    pub fn emulator() -> Self {
        Self::Emulator(Emulator::start(&[]))
    }

    fn psql(script: &str) -> Result<String, String> {
        std::env::var("PGPORT").expect("PostgreSQL, from scripts/with-postgres");
        let mut psql = Command::new("psql");
        psql.args(["--no-psqlrc", "-At", "--set", "ON_ERROR_STOP=1"]);
        psql.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = psql.spawn().unwrap();
        child.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let [out, error] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        if output.status.success() { Ok(out) } else { Err(error) }
    }

    /// Returns the number of rows that it changed.
    pub fn try_run(&self, statement: &str) -> Result<i64, String> {
        Ok(match self {
            Self::Emulator(it) => {
                it.try_sql(statement)?.concat().iter().filter_map(Value::as_i64).sum()
            }
            Self::Postgres => Self::psql(statement)?
                .split_whitespace()
                .last()
                .and_then(|it| it.parse().ok())
                .unwrap_or(0),
        })
    }

    #[track_caller]
    pub fn run(&self, statement: &str) -> i64 {
        self.try_run(statement).unwrap_or_else(|error| panic!("{error}\n{statement:.3000}"))
    }

    /// Its rows, in the order of their first cells.
    fn select(&self, cells: &str, query: &str) -> Vec<Value> {
        let mut rows: Vec<Value> = match self {
            Self::Emulator(it) => it
                .sql(&format!("SELECT {cells} FROM ({query}) AS Q"))
                .into_iter()
                .map(Value::from)
                .collect(),
            Self::Postgres => {
                let lines =
                    Self::psql(&format!("SELECT json_build_array({cells}) FROM ({query}) AS Q"))
                        .unwrap();
                lines.lines().map(|it| serde_json::from_str(it).unwrap()).collect()
            }
        };
        rows.sort_by_key(|row| (row[0].as_i64(), row.to_string()));
        rows
    }
}

/// A record of a change.
#[derive(Clone, Default)]
pub struct Event {
    pub key: Value,
    pub value: Value,
    pub old_key: Option<Value>,
}

/// As Debezium sends it from PostgreSQL. The key is the row's `id`.
pub fn event(op: &str, row: Value, lsn: i64) -> Event {
    let key = row.get("id").map_or(Value::Null, |id| json!({"id": id}));
    let mut value = json!({"before": null, "after": null, "source": {"connector": "postgresql", "lsn": lsn}, "op": op});
    value[if op == "d" { "before" } else { "after" }] = row;
    Event { key, value, old_key: None }
}

impl Event {
    pub fn tombstone(&self) -> Self {
        Self { key: self.key.clone(), ..Self::default() }
    }

    pub fn moved_from(self, id: i64) -> Self {
        Self { old_key: Some(json!({"id": id})), ..self }
    }

    pub fn of_table(mut self, table: &str) -> Self {
        self.value["source"]["table"] = table.into();
        self
    }

    /// The key, the value and the header of the old key.
    pub fn texts(&self) -> [Option<String>; 3] {
        [Some(&self.key), Some(&self.value), self.old_key.as_ref()]
            .map(|it| it.filter(|it| !it.is_null()).map(Value::to_string))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Place {
    /// Another number stands for the topic once it has been re-created.
    pub topic: u8,
    pub partition: i32,
    pub epoch: i32,
    pub offset: i64,
    pub time: i64,
}

pub struct Mirror<'a> {
    pub engine: &'a Engine,
    route: Route,
    current: Current,
    changes: Object,
    columns: Vec<Column>,
    state: Vec<Column>,
    next_offset: i64,
}

impl<'a> Mirror<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        let schema = format!("S{:08X}", fastrand::u32(..));
        let route = route_with(&format!(
            "current_table = 'T'\ndatabase = '\"postgres\"'\nschema = '{schema}'\nmetadata = []"
        ));
        let (current, changes) = (
            Current::clone(route.current.as_ref().unwrap()),
            route.target.table().unwrap().clone(),
        );
        if matches!(engine, Engine::Postgres) {
            engine.run(&format!("CREATE SCHEMA \"{schema}\""));
        }
        let columns = Vec::from(change_columns::ALL.map(|(name, kind)| Column::new(name, kind)));
        let state = Statements::new(&current, &changes, &columns).state_columns();
        for (table, columns) in
            [(&changes, &columns), (&current.stream, &columns), (&current.state, &state)]
        {
            let columns = Vec::from_iter(columns.iter().map(declare)).join(", ");
            engine.run(&format!("CREATE TABLE {} ({columns})", table.quoted()));
        }
        Self { engine, route, current, changes, columns, state, next_offset: 0 }
    }

    pub fn set_primary_key(&mut self, name: &str) {
        self.current.primary_key = vec![name.into()];
        self.route.current = Some(self.current.clone().into());
    }

    pub fn encode(&self, event: &Event, place: Place) -> Value {
        let [key, value, old_key] = event.texts();
        let headers =
            Vec::from_iter(old_key.iter().map(|it| ("__debezium.oldkey", Some(it.as_str()))));
        let record = Record {
            offset: place.offset,
            leader_epoch: Some(place.epoch),
            timestamp: Some(Timestamp::Created(place.time)),
            key: key.as_deref().map(str::as_bytes),
            value: value.as_deref().map(str::as_bytes),
            headers: &headers,
        };
        let row = sinkd_rows::testing::encode(
            &self.route,
            &format!("t{}", place.topic),
            place.partition,
            &record,
            0,
            &[],
        );
        let fields: serde_json::Map<String, Value> =
            serde_json::from_str(&row.unwrap().unwrap()).unwrap();
        fields.into_iter().map(|(name, value)| (name.to_uppercase(), value)).collect()
    }

    /// Encodes events that follow one another in one partition, all with the same timestamp.
    pub fn in_order(&mut self, events: &[Event]) -> Vec<Value> {
        let first = self.next_offset;
        self.next_offset += events.len() as i64;
        events
            .iter()
            .zip(first..)
            .map(|(event, offset)| self.encode(event, Place { offset, ..Place::default() }))
            .collect()
    }

    pub fn land(&mut self, rows: &[Value]) {
        let tables = [self.changes.quoted(), self.current.stream.quoted()];
        for (name, value) in rows.iter().flat_map(|row| row.as_object().unwrap()) {
            if !value.is_null() && self.columns.iter().all(|it| it.name != *name) {
                let kind = if value.is_number() {
                    "BIGINT"
                } else if value.is_boolean() {
                    "BOOLEAN"
                } else {
                    "VARCHAR"
                };
                let column = declare(self.columns.push_mut(Column::new(name, kind)));
                tables.iter().for_each(|table| {
                    _ = self.engine.run(&format!("ALTER TABLE {table} ADD COLUMN {column}"))
                });
            }
        }
        let tuple = |row: &Value| {
            Vec::from_iter(
                self.columns.iter().map(|it| row[&it.name].to_string().replace('"', "'")),
            )
            .join(", ")
        };
        let tuples = Vec::from_iter(rows.iter().map(tuple)).join("), (");
        tables.iter().for_each(|table| {
            _ = self.engine.run(&format!("INSERT INTO {table} VALUES ({tuples})"))
        });
    }

    pub fn statements(&self) -> Statements<'_> {
        Statements::new(&self.current, &self.changes, &self.columns)
    }

    pub fn merge(&mut self) {
        for column in self.statements().state_columns() {
            if self.state.iter().all(|it| it.name != column.name) {
                self.engine.run(&format!(
                    "ALTER TABLE {} ADD COLUMN {}",
                    self.current.state.quoted(),
                    declare(&column)
                ));
                self.state.push(column);
            }
        }
        self.engine.run(&self.statements().merge());
        self.engine.run(&format!("DELETE FROM {}", self.current.stream.quoted()));
        for copy in self.statements().copies() {
            assert!((0..100).any(|_| self.engine.run(&copy) == 0), "the copying does not end");
        }
    }

    /// Lands the events, in order, and merges them together.
    pub fn apply(&mut self, events: &[Event]) -> &mut Self {
        let rows = self.in_order(events);
        self.merge_rows(&rows)
    }

    pub fn merge_rows(&mut self, rows: &[Value]) -> &mut Self {
        self.land(rows);
        self.merge();
        self
    }

    /// The named columns of the current table.
    pub fn rows(&self, names: &str) -> Value {
        self.engine.select(&quoted(names), &self.statements().view()).into()
    }

    /// The same under `deletes = "mark"`, with 1 at the end of a deleted row and 0 at that of another.
    pub fn marked(&self, names: &str) -> Value {
        let current = Current { deletes: DeletedRows::Mark, ..self.current.clone() };
        let cells = format!("{}, CASE WHEN \"_SINKD_DELETED\" THEN 1 ELSE 0 END", quoted(names));
        self.engine
            .select(&cells, &Statements::new(&current, &self.changes, &self.columns).view())
            .into()
    }

    /// The fields of the old key and of the new one, if merging has to stop.
    pub fn key_change(&self) -> Value {
        self.engine.select("OLD_FIELDS, NEW_FIELDS", &self.statements().key_change()).into()
    }

    pub fn values_missing(&self) -> i64 {
        let Some(query) = self.statements().count_missing() else { return 0 };
        self.engine.select("N", &query.replacen("COUNT(*)", "COUNT(*) AS N", 1))[0][0]
            .as_i64()
            .unwrap()
    }
}

fn declare(column: &Column) -> String {
    format!("\"{}\" {}", column.name, column.declared)
}

fn quoted(names: &str) -> String {
    format!("\"{}\"", names.to_uppercase().replace(' ', "\", \""))
}
