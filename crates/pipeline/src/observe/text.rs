//! The report as `sinkd status` prints it.

use std::fmt::{self, Display, Formatter};

use sinkd_util::words::{bytes, count, many, percent, rate, seconds, table};

use super::diagnosis::Finding;
use super::report::{Figures, Report};

/// How many partitions are listed, taking those with the most lag.
const PARTITIONS: usize = 10;

impl Display for Report {
    fn fmt(&self, to: &mut Formatter<'_>) -> fmt::Result {
        let Report { pipeline, diagnosis, figures } = self;
        let (name, group, assignor) = (&pipeline.name, &pipeline.group, &pipeline.assignor);
        writeln!(to, "pipeline {name}, group {group}, assignor {assignor}\n")?;
        finding(to, "Cause", &diagnosis.main)?;
        let catch_up = match diagnosis.catch_up_seconds {
            Some(0) => "no backlog".into(),
            Some(time) => format!("in about {}", seconds(time as f64)),
            None if figures.rates.arriving.is_none() || figures.lag.records() == 0 => {
                "not known".into()
            }
            None => "not at these rates".into(),
        };
        writeln!(to, "Catch-up  {catch_up}")?;
        for other in &diagnosis.also {
            writeln!(to)?;
            finding(to, "Also", other)?;
        }
        for mask in &figures.unmatched_masks {
            writeln!(to, "\nMask      {mask}")?;
        }
        // A pipeline that is not running has measured nothing.
        if figures.tasks.is_empty() {
            return Ok(());
        }
        totals(to, figures)?;
        topics(to, figures)?;
        tasks(to, figures)?;
        partitions(to, figures)
    }
}

fn finding(to: &mut Formatter<'_>, heading: &str, finding: &Finding) -> fmt::Result {
    writeln!(to, "{heading:<9} {}: {}", finding.cause.name(), finding.summary)?;
    for (index, line) in finding.evidence.iter().enumerate() {
        writeln!(to, "{:<9} - {line}", if index == 0 { "Evidence" } else { "" })?;
    }
    if !finding.evidence.is_empty() {
        writeln!(to, "Advice    {}", finding.advice)?;
    }
    finding.setting.iter().try_for_each(|setting| writeln!(to, "Setting   {setting}"))
}

fn totals(to: &mut Formatter<'_>, figures: &Figures) -> fmt::Result {
    let Figures { lag, rates, cpu, memory, .. } = figures;
    writeln!(
        to,
        "\nLag       {} ({} unread, {} buffered, {} unconfirmed), the oldest {} old",
        many(lag.records(), "record"),
        count(lag.unread),
        count(lag.buffered),
        count(lag.unconfirmed),
        seconds(lag.seconds)
    )?;
    writeln!(
        to,
        "Rate      {} arriving and {} delivered a second; {}/s read, {}/s sent",
        rates.arriving.map_or("?".into(), rate),
        rate(rates.delivered),
        bytes(rates.bytes_read as u64),
        bytes(rates.bytes_sent as u64)
    )?;
    writeln!(
        to,
        "Process   {:.2} of {}; {} resident of {}, {} in rows",
        cpu.used,
        many(cpu.available, "core"),
        memory.resident.map_or("?".into(), bytes),
        bytes(memory.budget),
        bytes(memory.buffered)
    )?;
    match &figures.group {
        Some(group) => {
            let idle = group.members.iter().filter(|member| member.partitions == 0).count();
            let state =
                if group.rebalancing { "rebalancing".into() } else { format!("{idle} idle") };
            let (all, here) = (many(group.members.len(), "task"), figures.tasks.len());
            writeln!(to, "Group     {all}, {state}; the figures are for the {here} in this process")
        }
        None => writeln!(to, "Group     not described by the brokers; only this process is judged"),
    }
}

fn topics(to: &mut Formatter<'_>, figures: &Figures) -> fmt::Result {
    let (time, more) = (
        |it: Option<f64>| it.map_or("-".into(), seconds),
        if figures.more_letters { "+" } else { "" },
    );
    let rows = figures.topics.iter().flat_map(|it| {
        let tables = it.tables.iter().map(Some).chain(it.tables.is_empty().then_some(None));
        tables.map(move |table| {
            [
                it.topic.clone(),
                table.map_or("-".into(), |it| it.table.clone()),
                rate(it.delivered),
                count(it.lag.records()),
                time(it.newest_record_seconds) + if it.silent { ", silent" } else { "" },
                time(it.delay_seconds),
                it.letters_waiting.map_or("-".into(), |waiting| count(waiting) + more),
                table.map_or("-".into(), |it| count(it.rows_rejected)),
            ]
        })
    });
    if !figures.topics.is_empty() {
        let headings =
            ["TOPIC", "TABLE", "RECORDS/S", "LAG", "NEWEST", "DELAY", "LETTERS", "REJECTED"];
        writeln!(to, "\n{}", table(headings, rows, 2))?;
    }
    for merge in figures.topics.iter().filter_map(|it| it.current.as_ref()) {
        if merge.awaits_rows {
            writeln!(to, "{} will be created once its topic has had a row", merge.table)?;
            continue;
        }
        let (lag, interval) = (seconds(merge.lag_seconds), seconds(merge.interval_seconds));
        write!(to, "{} is merged every {interval}, and was complete {lag} ago", merge.table)?;
        if merge.values_missing > 0 {
            write!(to, "; rows that lack an unchanged value: {}", count(merge.values_missing))?;
        }
        writeln!(to)?;
    }
    let tables =
        figures.topics.iter().flat_map(|it| &it.tables).filter(|it| !it.new_columns.is_empty());
    std::collections::BTreeMap::from_iter(tables.map(|it| (&it.table, &it.new_columns)))
        .into_iter()
        .try_for_each(|(table, columns)| {
            let columns = columns
                .iter()
                .map(|it| format!("{} {} ({} ago)", it.name, it.kind, seconds(it.seconds)));
            writeln!(to, "New columns of {table}: {}", Vec::from_iter(columns).join(", "))
        })
}

fn tasks(to: &mut Formatter<'_>, figures: &Figures) -> fmt::Result {
    let rows = figures.tasks.iter().map(|task| {
        [
            task.id.to_string(),
            task.partitions.len().to_string(),
            percent(task.busy),
            percent(task.blocked),
            format!("{}/s", bytes(task.bytes_per_second as u64)),
            count(task.partitions.iter().map(|each| each.records_behind()).sum::<i64>()),
        ]
    });
    writeln!(to, "\n{}", table(["TASK", "PARTITIONS", "BUSY", "BLOCKED", "READ", "LAG"], rows, 0))
}

fn partitions(to: &mut Formatter<'_>, figures: &Figures) -> fmt::Result {
    let mut behind: Vec<_> = figures.partitions().filter(|it| it.records_behind() > 0).collect();
    if behind.is_empty() {
        return Ok(());
    }
    behind.sort_by_key(|partition| std::cmp::Reverse(partition.records_behind()));
    let rows = behind.iter().take(PARTITIONS).map(|partition| {
        let lag = partition.lag.unwrap_or_default();
        [
            partition.topic.clone(),
            partition.partition.to_string(),
            format!("{:?}", partition.state).to_lowercase(),
            count(lag.unread),
            count(lag.buffered),
            count(lag.unconfirmed),
            seconds(lag.seconds),
        ]
    });
    let headings = ["TOPIC", "PARTITION", "STATE", "UNREAD", "BUFFERED", "UNCONFIRMED", "AGE"];
    writeln!(to, "\n{}", table(headings, rows, 3))?;
    match behind.len().saturating_sub(PARTITIONS) {
        0 => Ok(()),
        more => writeln!(to, "and {more} more with lag; --json has them all"),
    }
}
