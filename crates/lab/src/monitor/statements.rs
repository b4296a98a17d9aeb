//! The monitor's three statements, and what their results mean.

use serde_json::Value;
use sinkd_config::Object;

use super::Millis;
use super::row::{COLUMNS, Figures, Latency, Row, rounded, utc_seconds};
use super::run::Stored;
use super::runs::Sample;

/// The most rows read back for one run: over five days of 10-second windows.
const STORED_ROWS_MAX: usize = 50_000;
const SAMPLE_ROWS_MAX: usize = 10_000;

type Cells = [Option<String>];

fn text(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

fn epoch_ms(column: &str) -> String {
    format!("DATE_PART('epoch_millisecond', {column})")
}

/// Sets whole rows, so it is safe to repeat. Rows only ever grow, so the condition turns away a
/// statement that was given up on and lands late, or a second monitor that knows less.
pub(super) fn upsert(table: &Object, rows: &[Row]) -> String {
    merge(table, rows, "")
}

/// Changes nothing, but needs the same columns, grants and warehouse.
pub(super) fn trial_upsert(table: &Object) -> String {
    let figures = Figures::default();
    let row = Row { run_id: String::new(), start: 0, end: 1000, figures, inserted_at: 0 };
    merge(table, &[row], " WHERE FALSE")
}

fn merge(table: &Object, rows: &[Row], filter: &str) -> String {
    let literal = |cell: Value| match cell {
        Value::String(words) => text(&words),
        number_or_null => number_or_null.to_string(),
    };
    let tuple = |row: &Row| format!("({})", row.cells().map(literal).join(", "));
    let values = Vec::from_iter(rows.iter().map(tuple)).join(", ");
    let typed =
        (1..).zip(COLUMNS).map(|(at, (name, kind))| format!("COLUMN{at}::{kind} AS {name}"));
    let names = COLUMNS.map(|(name, _)| name);
    format!(
        "MERGE INTO {} AS T USING (SELECT {} FROM (VALUES {values}){filter}) AS S \
         ON T.RUN_ID = S.RUN_ID AND T.WINDOW_START = S.WINDOW_START \
         WHEN MATCHED AND S.ROWS_PER_SEC >= COALESCE(T.ROWS_PER_SEC, 0) THEN UPDATE SET {} \
         WHEN NOT MATCHED THEN INSERT ({}) VALUES ({})",
        table.quoted(),
        Vec::from_iter(typed).join(", "),
        names.map(|name| format!("{name} = S.{name}"))[2..].join(", "),
        names.join(", "),
        names.map(|name| format!("S.{name}")).join(", "),
    )
}

/// Rates become counts before they leave Snowflake, as a FLOAT may lose digits on its way to text.
pub(super) fn select_stored(table: &Object, run_id: &str) -> String {
    let [start, end, inserted_at] = ["WINDOW_START", "WINDOW_END", "INSERTED_AT"].map(epoch_ms);
    let counts = ["ROWS_PER_SEC", "UNCOMPRESSED_BYTES_PER_SEC", "COMPRESSED_BYTES_PER_SEC"]
        .map(|rate| format!("ROUND({rate} * ({end} - {start}) / 1000)::BIGINT"));
    format!(
        "SELECT {start}, {end}, {inserted_at}, WORKERS_REPORTING, WORKERS_EXPECTED, {}, \
         BATCHES_ACKED, AVG_BATCH_ACK_MS, MAX_BATCH_ACK_MS, ERRORS_TOTAL, RETRYABLE_ERRORS_TOTAL, \
         COMMIT_LATENCY_ROWS_SAMPLED, AVG_COMMIT_LATENCY_MS, MAX_COMMIT_LATENCY_MS \
         FROM {} WHERE RUN_ID = {} ORDER BY WINDOW_START DESC LIMIT {STORED_ROWS_MAX}",
        counts.join(", "),
        table.quoted(),
        text(run_id),
    )
}

fn number(cells: &Cells, index: usize) -> Option<f64> {
    cells.get(index)?.as_ref()?.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Leaves out rows that no monitor could have written.
pub(super) fn read_stored(data: &[Vec<Option<String>>]) -> Stored {
    let row = |cells: &Vec<Option<String>>| {
        let count = |index| number(cells, index).map(|count| count as u64);
        let wait = |index| number(cells, index).map(|wait| rounded(wait, 3));
        let time = |index| number(cells, index).filter(|time| (0.0..1e15).contains(time));
        let (start, end) = (time(0)? as Millis, time(1)? as Millis);
        let figures = Figures {
            workers_reporting: number(cells, 3)? as u32 as u64,
            workers_expected: count(4)?,
            rows: count(5)?,
            bytes: count(6)?,
            compressed_bytes: count(7)?,
            batches: count(8),
            ack_ms_mean: wait(9),
            ack_ms_max: wait(10),
            errors_total: count(11)?,
            retries_total: count(12)?,
            latency: latency(cells, 13),
        };
        let row =
            Row { run_id: String::new(), start, end, figures, inserted_at: time(2)? as Millis };
        (end - start >= 1000).then_some(row)
    };
    let rows = data.iter().rev().filter_map(row).collect();
    Stored { rows, is_cut_short: data.len() >= STORED_ROWS_MAX }
}

/// Reads a latency from three cells, starting at `first`: a count, a mean and a maximum.
fn latency(cells: &Cells, first: usize) -> Option<Latency> {
    let rows = number(cells, first).filter(|rows| *rows >= 1.0)? as u64;
    let [mean, max] = [1, 2].map(|next| number(cells, first + next).map(|ms| rounded(ms, 3)));
    Some(Latency { mean_ms: mean?, max_ms: max?, rows })
}

/// The times let Snowflake skip other windows' files, and the limit ends the scan.
pub(super) fn select_latencies(table: &Object, samples: &[Sample]) -> String {
    let [committed, sold] = ["METADATA$ROW_LAST_COMMIT_TIME", "SALE_TIME"].map(epoch_ms);
    let select = |(index, Sample { run_id, span }): (usize, &Sample)| {
        format!(
            "SELECT {index}, COUNT(MS), AVG(MS), MAX(MS) FROM (\
             SELECT {committed} - {sold} AS MS FROM {} WHERE RUN_ID = {} \
             AND SALE_TIME >= '{}'::TIMESTAMP_NTZ AND SALE_TIME < '{}'::TIMESTAMP_NTZ \
             LIMIT {SAMPLE_ROWS_MAX})",
            table.quoted(),
            text(run_id),
            utc_seconds(span.start),
            utc_seconds(span.end),
        )
    };
    Vec::from_iter(samples.iter().enumerate().map(select)).join(" UNION ALL ")
}

/// Reads the latency of the sample at `index`.
pub(super) fn read_latency(data: &[Vec<Option<String>>], index: usize) -> Option<Latency> {
    latency(data.iter().find(|cells| number(cells, 0) == Some(index as f64))?, 1)
}
