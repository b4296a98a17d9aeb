//! The findings, for people and for programs.

use std::ops::Range;

use anyhow::bail;
use serde_json::json;
use sinkd_config::{Config, Start};
use sinkd_util::words::many;

use super::current::Outcome;
use super::findings::{Findings, Listed};
use crate::tools::offsets::{print_grid, say, spell};

pub(super) fn print_json(findings: &[Findings], current: &[Outcome], letters_waiting: Option<u64>) {
    let ends = |range: &Range<i64>| (!range.is_empty()).then(|| [range.start, range.end - 1]);
    let partitions = findings.iter().map(|found| {
        let (name, route) = (&found.standing.name, &found.standing.route);
        json!({
            "topic": &*name.topic,
            "partition": name.partition,
            "table": route.target.table().map(ToString::to_string),
            "destination": route.destination.to_string(),
            "ok": found.is_ok(),
            "compared": ends(&found.compared),
            "records": found.records,
            "in_table": found.in_table,
            "tombstones": found.tombstones,
            "dead_lettered": found.dead_lettered,
            "bad": found.bad,
            "missing": found.missing,
            "duplicated": found.duplicated,
            "altered": found.altered,
            "extra_rows": found.extra_rows,
            "pending": found.pending,
            "expired": ends(&found.expired),
            "problem": found.problem,
        })
    });
    let partitions: Vec<_> = partitions.collect();
    let is_ok = findings.iter().all(Findings::is_ok) && current.iter().all(Outcome::is_ok);
    say(
        json!({"ok": is_ok, "letters_waiting": letters_waiting, "partitions": partitions, "current_tables": current}),
    );
}

pub(super) fn print_text(findings: &[Findings], letters_waiting: u64) {
    let has_files = findings.iter().any(|found| found.standing.profile().writes_files);
    let headings = [
        "TOPIC",
        "PARTITION",
        "COMPARED",
        "RECORDS",
        if has_files { "LANDED" } else { "IN TABLE" },
        "SKIPPED",
        "BAD",
        "DEAD LETTERS",
        "MISSING",
        "DUPLICATED",
        "PENDING",
    ];
    let rows = findings.iter().map(|found| {
        [
            found.standing.name.topic.to_string(),
            found.standing.name.partition.to_string(),
            spell(&found.compared),
            found.records.to_string(),
            found.in_table.to_string(),
            found.tombstones.to_string(),
            found.bad.records.to_string(),
            found.dead_lettered.to_string(),
            found.missing.records.to_string(),
            found.duplicated.records.to_string(),
            found.pending.to_string(),
        ]
    });
    print_grid(headings, rows);
    findings.iter().for_each(print_details);
    if letters_waiting > 0 {
        let letters = many(letters_waiting, "dead letter");
        say(format_args!(
            "Waiting, and in no table: {letters}. `sinkd dead-letters list` says why, and `redrive` sends them."
        ));
    }

    let records: u64 = findings.iter().map(|found| found.records).sum();
    let duplicated: u64 = findings.iter().map(|found| found.duplicated.records).sum();
    if !findings.iter().all(Findings::is_ok) {
        return;
    }
    if duplicated > 0 {
        say(format_args!(
            "There is more than one row for {}, which elastic routes allow.",
            many(duplicated, "record")
        ));
    }
    match (records, unaccounted(findings)) {
        (0, _) => {
            say("There was nothing to compare: no chosen record lies before the sink's position.")
        }
        (1, None) if findings.iter().any(|found| found.dead_lettered > 0) => {
            say("The only record compared is a dead letter.")
        }
        (1, None) => say("The only record compared is not missing."),
        (_, None) if findings.iter().any(|found| found.dead_lettered > 0) => say(format_args!(
            "Each of the {records} records compared is in its table or is a dead letter."
        )),
        (_, None) if findings.iter().all(|found| found.altered.is_some()) => {
            say(format_args!("None of the {records} records compared is missing or altered."))
        }
        (_, None) => say(format_args!("None of the {records} records compared is missing.")),
        (_, Some(unaccounted)) => say(format_args!("{unaccounted}.")),
    }
}

/// Nothing records that a bad record was passed on purpose, so it can't be called accounted for.
fn unaccounted(findings: &[Findings]) -> Option<String> {
    let records: u64 = findings.iter().map(|found| found.records).sum();
    let bad: u64 = findings.iter().map(|found| found.bad.records).sum();
    (bad > 0).then(|| {
        format!(
            "Of the {} compared, {bad} that the current settings consider bad {} in \
             neither the table nor the dead-letter topic. Unless tolerated or stepped over, they \
             are lost: verify with the settings that they were delivered under",
            many(records, "record"),
            if bad == 1 { "is" } else { "are" }
        )
    })
}

fn print_details(found: &Findings) {
    let name = &found.standing.name;
    let lists = [
        ("missing", &found.missing),
        ("duplicated", &found.duplicated),
        ("bad and absent", &found.bad),
    ];
    let altered = found.altered.iter().map(|altered| ("altered", &altered.listed));
    for (what, Listed { ranges, unlisted_ranges, .. }) in lists.into_iter().chain(altered) {
        let mut parts: Vec<_> =
            ranges.iter().map(|&[first, last]| spell(&(first..last + 1))).collect();
        if *unlisted_ranges > 0 {
            parts.push(format!("and {unlisted_ranges} ranges beyond --max-ranges"));
        }
        if !parts.is_empty() {
            say(format_args!("{name}: {what} {}", parts.join(", ")));
        }
    }
    for (column, records) in found.altered.iter().flat_map(|altered| &altered.columns) {
        say(format_args!("{name}: {records} of them first differ in {column:?}"));
    }
    if !found.expired.is_empty() {
        say(format_args!("{name}: deleted from Kafka before delivery {}", spell(&found.expired)));
    }
    if let Some(problem) = &found.problem {
        say(format_args!("{name}: not compared, as {problem}"));
    }
}

/// Fails with what is wrong, and what to do about it.
pub(super) fn conclude(
    config: &Config,
    findings: &[Findings],
    current: &[Outcome],
) -> anyhow::Result<()> {
    let total = |count: fn(&Findings) -> u64| findings.iter().map(count).sum::<u64>();
    let mut faults = Vec::new();
    let lakes = findings.iter().filter(|found| found.standing.profile().writes_files);
    let in_lake: u64 = lakes.map(|found| found.missing.records).sum();
    if in_lake > 0 {
        faults.push(format!(
            "there is no file for {} in the lake. The files were removed or are of \
             another generation, or the records were passed over; --from leaves old ones out",
            many(in_lake, "record")
        ));
    }
    if let missing @ 1.. = total(|found| found.missing.records) - in_lake {
        faults.push(format!(
            "there is no row for {}. Rows that Snowflake rejected are in ERROR_TABLE(<table>); \
             `sinkd offsets replay --from earliest --only-missing` sends the records again",
            many(missing, "record")
        ));
        if findings.iter().any(|found| found.standing.route.start == Start::Latest) {
            faults.push(
                "With start = \"latest\", records from before the first start were never \
                 read; leave them out with --from"
                    .into(),
            );
        }
    }
    if let altered @ 1.. = total(|found| found.altered_records()) {
        faults.push(format!(
            "the table has other values than the settings give now for {}. If a column \
             rounded or dropped them, mend it, delete those rows, and run `sinkd offsets replay \
             --only-missing`",
            many(altered, "record")
        ));
    }
    if let duplicated @ 1.. = total(|found| found.forbidden_duplicates()) {
        faults.push(format!(
            "there is more than one row for {} on an exactly-once route, as after a replay or a \
             lost token; delete the extra rows",
            many(duplicated, "record")
        ));
    }
    if let expired @ 1.. = total(|found| (found.expired.end - found.expired.start).max(0) as u64) {
        faults.push(format!(
            "Kafka deleted {} before delivery; `sinkd offsets skip` goes on past the gap",
            many(expired, "offset")
        ));
    }
    if let unknown @ 1.. = total(|found| found.problem.is_some().into()) {
        let group = &config.kafka.group;
        faults.push(format!(
            "{} could not be compared for group {group}",
            many(unknown, "partition")
        ));
    }
    if current.iter().any(|it| it.key_changed) {
        faults.push("the key of a current table has changed, so it has to be rebuilt".into());
    }
    if current.iter().any(|it| it.merge_unfinished) {
        faults.push(
            "a current table could not be compared, as a merge is running or failing, sinkd was stopped during \
             one, or its view is missing, which the next merge mends. See `sinkd status`, or wait longer with --settle"
                .into(),
        );
    }
    if current.iter().any(Outcome::differs) {
        faults.push(
            "a current table differs from its topic. Once no change is missing or a dead letter, drop its \
             stream, and the next merge reads every change again. An unchanged value that the topic never had needs a new snapshot"
                .into(),
        );
    }
    if !faults.is_empty() {
        faults.extend(unaccounted(findings));
        bail!(faults.join(". "));
    }
    Ok(())
}
