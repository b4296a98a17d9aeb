//! The SQL that keeps a current table. All but the DDL runs unchanged on PostgreSQL, which tests it.
//!
//! The state has a row for each key, in parts: the last operation, the last row, and each column that
//! a change can leave out. Each part has the *stamp* of the change that it came from. A merge gives each
//! part to the best stamp among the key's new changes and its stored row. So changes may come late, in
//! any order and any number of times.

use sinkd_config::change_columns::{
    self as own, EPOCH, KEY, KEY_FIELDS, LOG, OFFSET, OLD_KEY, OP, POSITION, PREFIX, SOURCE_TABLE,
    TIME, UNCHANGED,
};
use sinkd_config::{Column, Current, METADATA_COLUMN, Object};

pub struct Statements<'a> {
    current: &'a Current,
    changes: &'a Object,
    /// Those of the table of changes.
    columns: &'a [Column],
}

/// Columns of the state that are taken from one change together.
struct Part {
    stamp: String,
    /// A digit for a change. One with a higher digit wins, however old it is.
    rank: String,
    /// Each column, with its value in a change.
    values: Vec<(String, String)>,
    is_large: bool,
}

/// A column that some change has left out.
struct Large<'a> {
    /// The name that its helper columns end in.
    name: &'a str,
    flag: String,
    /// `None` until some change has had a value.
    value: Option<String>,
}

impl Large<'_> {
    /// Its stamp, and for a row that got it by a change of key, the old key and that change's position.
    fn helpers(&self) -> [String; 3] {
        ["AT", "FROM", "MOVED"].map(|word| format!("{PREFIX}{word}_{}", self.name))
    }
}

const OP_STAMP: &str = "_SINKD_OP_AT";
const ROW_STAMP: &str = "_SINKD_ROW_AT";
/// The time of the key's earliest change.
const FIRST_TIME: &str = "_SINKD_FIRST_TIME";
/// The key's fields in that change. Other fields can spell the same key later, as when an added one is null.
const FIRST_FIELDS: &str = "_SINKD_FIRST_FIELDS";
/// A snapshot sends a partitioned table's row twice, under the parent's name and the partition's, and nothing says
/// which of them truncates will have. So such a row keeps the lesser name here, and the greater in [`SOURCE_TABLE`].
const OTHER_TABLE: &str = "_SINKD_OTHER_TABLE";

fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

/// The quoted names of sinkd's columns.
macro_rules! quoted {
    ($($name:ident = $column:expr),+) => { $(let $name = quote($column);)+ };
}

mod view;

pub use view::{CLOCK_SLACK_MS, DELETED};

impl<'a> Statements<'a> {
    pub fn new(current: &'a Current, changes: &'a Object, columns: &'a [Column]) -> Self {
        Self { current, changes, columns }
    }

    /// The columns that the source has. `ExtractNewRecordState` adds `__deleted`.
    pub fn data(&self) -> impl Iterator<Item = &'a Column> + use<'a> {
        let is_own = |name: &str| {
            own::after(PREFIX, name).is_some() || [METADATA_COLUMN, "__DELETED"].contains(&name)
        };
        self.columns.iter().filter(move |it| !is_own(&it.name))
    }

    fn large(&self) -> Vec<Large<'a>> {
        let large = |flag: &'a Column| {
            let name = own::after(UNCHANGED, &flag.name)?;
            let value = self.data().find(|it| it.name.to_uppercase() == name.to_uppercase());
            Some(Large { name, flag: quote(&flag.name), value: value.map(|it| quote(&it.name)) })
        };
        self.columns.iter().filter_map(large).collect()
    }

    pub fn state_columns(&self) -> Vec<Column> {
        let fixed = own::ALL.iter().filter(|(name, _)| {
            [KEY, KEY_FIELDS, OP, OFFSET, TIME, POSITION, SOURCE_TABLE].contains(name)
        });
        let texts = [OP_STAMP, ROW_STAMP, FIRST_FIELDS, OTHER_TABLE]
            .map(String::from)
            .into_iter()
            .chain(self.large().into_iter().flat_map(|it| it.helpers()));
        let own = fixed
            .chain(&[(FIRST_TIME, "BIGINT")])
            .map(|(name, kind)| Column::new(name, kind))
            .chain(texts.map(|name| Column::new(&name, "VARCHAR")));
        own.chain(self.data().map(|it| Column::new(&it.name, &it.declared))).collect()
    }

    /// Columns of the state that several changes decide: each with its value in a change, and how it is chosen among the rows `R`.
    fn gathered() -> [(String, String, String); 4] {
        quoted!(key = KEY, op = OP, time = TIME, position = POSITION, source = SOURCE_TABLE);
        quoted!(
            fields = KEY_FIELDS,
            first = FIRST_TIME,
            first_fields = FIRST_FIELDS,
            other = OTHER_TABLE
        );
        let one_snapshot = format!("OVER (PARTITION BY {key}, R.{position})");
        let if_read = |value: &str| format!("CASE WHEN R.{other} IS NOT NULL THEN {value} END");
        let greater = if_read(&format!("MAX({}) {one_snapshot}", if_read(&format!("R.{source}"))));
        let earliest = format!("OVER (PARTITION BY {key} ORDER BY R.{first}, R.{first_fields})");
        [
            (first.clone(), time, format!("MIN(R.{first}) OVER (PARTITION BY {key})")),
            (first_fields.clone(), fields, format!("FIRST_VALUE(R.{first_fields}) {earliest}")),
            (source.clone(), source.clone(), format!("COALESCE({greater}, R.{source})")),
            (
                other.clone(),
                format!("CASE WHEN {op} = 'r' AND {position} IS NOT NULL THEN {source} END"),
                if_read(&format!("MIN(R.{other}) {one_snapshot}")),
            ),
        ]
    }

    /// The last operation, the last row, and then the large columns.
    fn parts(&self) -> Vec<Part> {
        quoted!(op = OP, old_key = OLD_KEY, position = POSITION);
        let (large, same) = (self.large(), |name: String| (name.clone(), name));
        let small = self
            .data()
            .map(|it| quote(&it.name))
            .filter(|name| large.iter().all(|it| it.value.as_ref() != Some(name)));
        let plain = [
            (OP_STAMP, "'2'".to_owned(), Vec::from([OP, KEY_FIELDS, OFFSET, TIME].map(quote))),
            // A delete leaves the last values in place.
            (
                ROW_STAMP,
                format!("CASE WHEN {op} = 'd' THEN '0' ELSE '2' END"),
                small.chain([position.clone()]).collect(),
            ),
        ];
        let plain = plain.map(|(stamp, rank, names)| Part {
            stamp: quote(stamp),
            rank,
            values: names.into_iter().map(same).collect(),
            is_large: false,
        });
        let large = large.iter().map(|it| {
            let ([stamp, from, moved], flag) = (it.helpers().map(|name| quote(&name)), &it.flag);
            let if_moved = |value: String| format!("CASE WHEN {flag} AND {op} = 'c' THEN {value} END");
            let origin = [(from, if_moved(format!("COALESCE({old_key}, '%unknown')"))), (moved, if_moved(position.clone()))];
            Part {
                stamp,
                // An insert starts a new row, so no earlier value under its key is its own.
                rank: format!("CASE WHEN {op} = 'd' THEN '0' WHEN {flag} AND {op} <> 'c' THEN '1' ELSE '2' END"),
                values: it.value.clone().map(same).into_iter().chain(origin).collect(),
                is_large: true,
            }
        });
        plain.into_iter().chain(large).collect()
    }

    /// Merges the stream into the state, and so moves the stream on.
    ///
    /// A stamp is the rank, the time, the position, a 0 for a delete, the offset and the leader epoch, each of a
    /// fixed width, and then the log. Within a log, the epoch and the offset decide. Between logs, the stamp of each
    /// one's best does. Times are often equal there if `primary_key` is only a part of the record's key, as a change
    /// of the rest sends a delete to one partition and an insert to another.
    pub fn merge(&self) -> String {
        quoted!(
            key = KEY,
            time = TIME,
            offset = OFFSET,
            epoch = EPOCH,
            log = LOG,
            op = OP,
            position = POSITION,
            row_stamp = ROW_STAMP
        );
        quoted!(stored = "_SINKD_STORED", number = "_SINKD_NUMBER");
        let (state, stream, changes) =
            (self.current.state.quoted(), self.current.stream.quoted(), self.changes.quoted());
        let zeros = "0".repeat(40);
        let place = format!(
            "CAST({time} + 1000000000000000 AS VARCHAR) || SUBSTR(COALESCE({position}, '') || '{zeros}', 1, 40) \
             || CASE WHEN {op} = 'd' THEN '0' ELSE '1' END || CAST({offset} + 1000000000000000000 AS VARCHAR) \
             || CAST({epoch} + 20000000000 AS VARCHAR) || {log}"
        );
        let [mut fresh, mut kept, mut heads, mut chosen, mut names] = [const { Vec::new() }; 5];
        for (name, value, choice) in Self::gathered() {
            fresh.push(format!("{value} AS {name}"));
            chosen.push(format!("{choice} AS {name}"));
            kept.push(name.clone());
            names.push(name);
        }
        for (index, Part { stamp, rank, values, is_large }) in self.parts().into_iter().enumerate()
        {
            // Of a change and its own stored copy, the first may have newer settings, and the second a copied value.
            let (head, tie) =
                (quote(&format!("{PREFIX}HEAD{index}")), if is_large { "DESC" } else { "ASC" });
            heads.push(format!(
                "ROW_NUMBER() OVER (PARTITION BY {key}, SUBSTR({stamp}, 89) ORDER BY SUBSTR({stamp}, 1, 1) \
                 || SUBSTR({stamp}, 78, 11) || SUBSTR({stamp}, 59, 19) DESC, {stored} {tie}) AS {head}"
            ));
            let best = format!(
                "OVER (PARTITION BY {key} ORDER BY CASE WHEN {head} = 1 THEN R.{stamp} ELSE '' END DESC)"
            );
            let is_row = stamp == row_stamp;
            if is_row {
                chosen.push(format!("ROW_NUMBER() {best} AS {number}"));
            }
            for (name, value) in
                [(stamp.clone(), format!("{rank} || {place}"))].into_iter().chain(values)
            {
                fresh.push(if value == name { value } else { format!("{value} AS {name}") });
                // Rows that were stored before any change left this column out have their own value.
                kept.push(if is_large && name == stamp {
                    format!("COALESCE({name}, {row_stamp})")
                } else {
                    name.clone()
                });
                chosen.push(if is_row {
                    name.clone()
                } else {
                    format!("FIRST_VALUE(R.{name}) {best} AS {name}")
                });
                names.push(name);
            }
        }
        let all = list(self.columns.iter().map(|it| quote(&it.name)));
        let (fresh, kept, heads, chosen) = (list(fresh), list(kept), list(heads), list(chosen));
        let (assignments, values) = (
            list(names.iter().map(|it| format!("{it} = S.{it}"))),
            list(names.iter().map(|it| format!("S.{it}"))),
        );
        let names = list(names);
        // The empty SELECT * makes the statement fail once the table has a column that it does not know,
        // whose values it would otherwise consume and lose.
        format!(
            "MERGE INTO {state} AS T USING (
WITH FRESH AS (SELECT {all} FROM {stream} UNION ALL SELECT * FROM {changes} WHERE 1 = 0),
CANDIDATES AS (
SELECT {key}, 0 AS {stored}, {fresh} FROM FRESH WHERE {key} IS NOT NULL
UNION ALL SELECT {key}, 1, {kept} FROM {state} WHERE {key} IN (SELECT {key} FROM FRESH)),
RANKED AS (SELECT {key}, {names}, {heads} FROM CANDIDATES),
CHOSEN AS (SELECT {key}, {chosen} FROM RANKED AS R)
SELECT {key}, {names} FROM CHOSEN WHERE {number} = 1
) AS S ON T.{key} = S.{key}
WHEN MATCHED THEN UPDATE SET {assignments}
WHEN NOT MATCHED THEN INSERT ({key}, {names}) VALUES (S.{key}, {values})"
        )
    }

    /// For each large column, a statement that gives a row the value that it had under its old key.
    /// That may itself have come from a key before, so each is run until it updates nothing.
    pub fn copies(&self) -> Vec<String> {
        quoted!(key = KEY, op = OP, position = POSITION);
        let (state, changes) = (self.current.state.quoted(), self.changes.quoted());
        let copy = |large: Large| {
            let ([_, from, moved], Large { flag, value, .. }) =
                (large.helpers().map(|it| quote(&it)), large);
            let (value, pairs) =
                (value?, format!("{state} AS N JOIN {state} AS O ON O.{key} = N.{from}"));
            // If the old key has been used again, its stored row is another's, and the changes have the value.
            Some(format!(
                "MERGE INTO {state} AS T USING (
WITH SOURCES AS (
SELECT N.{key} AS K, N.{value} AS PRESENT, O.{value} AS WANTED, '' AS PLACE FROM {pairs} WHERE COALESCE(O.{position}, '') <= N.{moved}
UNION ALL SELECT N.{key}, N.{value}, H.{value}, COALESCE(H.{position}, '') FROM {pairs} JOIN {changes} AS H ON H.{key} = O.{key}
WHERE O.{position} > N.{moved} AND COALESCE(H.{position}, '') <= N.{moved} AND H.{op} <> 'd' AND (H.{flag} IS NULL OR H.{op} = 'c')),
NUMBERED AS (SELECT K, PRESENT, WANTED, ROW_NUMBER() OVER (PARTITION BY K ORDER BY PLACE DESC) AS I FROM SOURCES)
SELECT K, WANTED FROM NUMBERED WHERE I = 1 AND WANTED IS NOT NULL AND PRESENT IS DISTINCT FROM WANTED
) AS S ON T.{key} = S.K
WHEN MATCHED THEN UPDATE SET {value} = S.WANTED"
            ))
        };
        self.large().into_iter().filter_map(copy).collect()
    }
}
