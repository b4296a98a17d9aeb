//! The queries that read the state: which of its rows are live, and what is wrong with them.

use sinkd_config::DeletedRows;
use sinkd_config::change_columns::{KEY_FIELDS, OFFSET, OP, POSITION, SOURCE_TABLE, TIME};

use super::{FIRST_FIELDS, FIRST_TIME, Large, OTHER_TABLE, ROW_STAMP, Statements, list, quote};

pub const DELETED: &str = "_SINKD_DELETED";

/// How far a record's time may be on the wrong side of a truncate's, in milliseconds.
pub const CLOCK_SLACK_MS: i64 = 60_000;

impl Statements<'_> {
    /// Each source table, with the position and the time of its last truncate, as `S`, `P` and `T`.
    /// The table `''` has the last of them all, for the rows that name no table.
    pub fn last_truncates(&self) -> String {
        quoted!(op = OP, position = POSITION, time = TIME, source = SOURCE_TABLE);
        let state = self.current.state.quoted();
        let table = format!("COALESCE(CASE WHEN IS_OWN = 1 THEN {source} END, '')");
        format!(
            "SELECT S, P, T FROM (SELECT {table} AS S, {position} AS P, {time} AS T, \
             ROW_NUMBER() OVER (PARTITION BY {table} ORDER BY {time} DESC, {position} DESC) AS I \
             FROM {state} CROSS JOIN (SELECT 0 AS IS_OWN UNION ALL SELECT 1) AS TWICE WHERE {op} = 't') AS CUTS WHERE I = 1"
        )
    }

    /// Every key, with these columns of the state and [`DELETED`].
    ///
    /// A truncate is applied here, so it also removes the rows that arrive after it. Positions start again at a
    /// failover, so they decide only for the rows that are close to it in time.
    fn keys(&self, columns: &[&str]) -> String {
        quoted!(
            op = OP,
            position = POSITION,
            time = TIME,
            source = SOURCE_TABLE,
            other = OTHER_TABLE,
            deleted = DELETED
        );
        let columns = list(columns.iter().map(|it| format!("R.{}", quote(it))));
        let [cut, other_cut] = ["CUT", "OTHER_CUT"].map(|cut| {
            format!(
                "CASE WHEN {cut}.P IS NULL THEN FALSE WHEN R.{time} < {cut}.T - {CLOCK_SLACK_MS} THEN TRUE \
                 WHEN R.{position} IS NULL THEN R.{time} < {cut}.T \
                 ELSE R.{position} <= {cut}.P AND R.{time} <= {cut}.T + {CLOCK_SLACK_MS} END"
            )
        });
        format!(
            "WITH LAST_CUTS AS ({}) SELECT {columns}, (R.{op} = 'd' OR {cut} OR {other_cut}) AS {deleted} FROM {} AS R \
             LEFT JOIN LAST_CUTS AS CUT ON CUT.S = COALESCE(R.{source}, '') \
             LEFT JOIN LAST_CUTS AS OTHER_CUT ON OTHER_CUT.S = R.{other} WHERE R.{op} <> 't'",
            self.last_truncates(),
            self.current.state.quoted()
        )
    }

    /// The fields of the live key that has had its fields for longest, and since when, as `F` and `T`.
    /// If a key has had others before, its last change stands for when it got them.
    fn oldest(&self) -> String {
        quoted!(fields = KEY_FIELDS, first = FIRST_TIME, offset = OFFSET, deleted = DELETED);
        quoted!(first_fields = FIRST_FIELDS, time = TIME);
        format!(
            "SELECT {fields} AS F, CASE WHEN {fields} = {first_fields} THEN {first} ELSE {time} END AS T \
             FROM ({}) AS K WHERE NOT {deleted} ORDER BY T, {offset}, {fields} LIMIT 1",
            self.keys(&[KEY_FIELDS, FIRST_FIELDS, FIRST_TIME, TIME, OFFSET])
        )
    }

    /// Every key that has had a row, with the columns of the state and [`DELETED`].
    ///
    /// Once the key's fields have changed, a new key can't be matched with its row under the old one. So while
    /// any row lives under an old key, those under new keys are left out, and readers see the table as it was.
    pub fn rows(&self) -> String {
        quoted!(fields = KEY_FIELDS, first = FIRST_TIME, row_stamp = ROW_STAMP, deleted = DELETED);
        let (columns, first_fields) = (self.state_columns(), quote(FIRST_FIELDS));
        format!(
            "SELECT K.* FROM ({}) AS K LEFT JOIN ({}) AS OLDEST ON 1 = 1 WHERE SUBSTR(K.{row_stamp}, 1, 1) = '2' \
             AND (OLDEST.F IS NULL OR OLDEST.F IN (K.{fields}, K.{first_fields}) OR (K.{deleted} AND K.{first} < OLDEST.T))",
            self.keys(&Vec::from_iter(columns.iter().map(|it| &*it.name))),
            self.oldest()
        )
    }

    /// Gives a row of `OLD_FIELDS` and `NEW_FIELDS` if [`Self::rows`] leaves out a change for its key's fields.
    /// A delete counts unless every live row has changed since.
    pub fn key_change(&self) -> String {
        quoted!(
            fields = KEY_FIELDS,
            first_fields = FIRST_FIELDS,
            op = OP,
            time = TIME,
            deleted = DELETED
        );
        let (keys, oldest) = (self.keys(&[KEY_FIELDS, FIRST_FIELDS, OP, TIME]), self.oldest());
        format!(
            "SELECT OLDEST.F AS OLD_FIELDS, K.{fields} AS NEW_FIELDS FROM ({keys}) AS K JOIN ({oldest}) AS OLDEST \
             ON K.{fields} <> OLDEST.F AND K.{first_fields} <> OLDEST.F \
             WHERE NOT K.{deleted} OR (K.{op} = 'd' AND K.{time} >= (SELECT MIN({time}) FROM ({keys}) AS L WHERE NOT {deleted})) LIMIT 1"
        )
    }

    /// The query that the current table is a view of.
    pub fn view(&self) -> String {
        let (columns, rows, deleted) =
            (list(self.data().map(|it| quote(&it.name))), self.rows(), quote(DELETED));
        match self.current.deletes {
            DeletedRows::Remove => {
                format!("SELECT {columns} FROM ({rows}) AS K WHERE NOT {deleted}")
            }
            DeletedRows::Mark => format!("SELECT {columns}, {deleted} FROM ({rows}) AS K"),
        }
    }

    /// Counts the live rows that have a null for an unchanged value. `None` if there can be none.
    pub fn count_missing(&self) -> Option<String> {
        let is_missing = |large: &Large| {
            let ([stamp, from, _], value) =
                (large.helpers().map(|it| quote(&it)), large.value.as_deref().unwrap_or("NULL"));
            format!("SUBSTR({stamp}, 1, 1) <> '2' OR ({from} IS NOT NULL AND {value} IS NULL)")
        };
        let any = Vec::from_iter(self.large().iter().map(is_missing)).join(" OR ");
        (!any.is_empty()).then(|| {
            format!(
                "SELECT COUNT(*) FROM ({}) AS K WHERE NOT {} AND ({any})",
                self.rows(),
                quote(DELETED)
            )
        })
    }
}
