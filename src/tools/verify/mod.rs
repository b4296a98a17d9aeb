//! Compares Kafka with the tables, or with a lake's files.
//!
//! The delivered part of each log is taken a window at a time: Kafka says which offsets should be
//! rows, the table says which are, and the dead-letter topic may account for the rest.

mod comparer;
mod content;
mod current;
mod findings;
mod letters;
mod report;
mod rows;
mod window;

use std::time::Duration;

use crate::tools::offsets::{PipelineView, Place, Span};
pub(crate) use comparer::Comparer;
use findings::Findings;

/// Partitions per query. Each adds one term to the query's condition.
const PARTITIONS_AT_ONCE: usize = 128;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Where to begin
    #[arg(long, value_name = "PLACE", default_value = "earliest", allow_negative_numbers = true)]
    from: Place,

    /// Where to end: with this offset, or before this time
    #[arg(long, value_name = "PLACE", default_value = "latest", allow_negative_numbers = true)]
    to: Place,

    /// How long to wait for rows that were acknowledged but are not in the table yet, and for a merge to finish
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = humantime::parse_duration)]
    settle: Duration,

    /// How many ranges of each kind to list for a partition. All are counted
    #[arg(long, value_name = "N", default_value_t = 100)]
    max_ranges: usize,

    /// Also compare each row's values with its record's. This reads every row of the range
    #[arg(long)]
    content: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Fails if anything is missing, altered or can't be compared, or an exactly-once
/// route has duplicates.
pub(crate) async fn verify(pipeline: &PipelineView, options: Options) -> anyhow::Result<()> {
    let standings = pipeline.standings().await?;
    standings.iter().try_for_each(rows::require_traceable)?;
    let asked = Span { from: options.from, to: options.to }.ranges(pipeline, &standings)?;
    let group = &pipeline.config.kafka.group;
    let start = |(standing, asked)| Findings::new(standing, group, asked, options.max_ranges);
    let mut findings = Vec::from_iter(standings.iter().zip(asked).map(start));

    let (comparer, mut reader) = (Comparer::new(pipeline, options.settle), pipeline.reader()?);
    let topics = findings.chunk_by_mut(|a, b| a.standing.name.topic == b.standing.name.topic);
    for together in topics.flat_map(|topic| topic.chunks_mut(PARTITIONS_AT_ONCE)) {
        let mut left: Vec<_> =
            together.iter().map(|found| (found.standing, found.compared.clone())).collect();
        while let Some(windows) = comparer.next(&mut reader, &mut left).await? {
            together.iter_mut().zip(&windows).for_each(|(found, window)| found.add(window));
        }
    }
    // This comes last, as the table definitions that it loads would change which records are bad.
    for found in findings.iter_mut().filter(|_| options.content) {
        content::compare(pipeline, &mut reader, found).await?;
    }
    let (mut current, mut patience) = (Vec::new(), options.settle);
    for topic in findings.chunk_by(|a, b| a.standing.name.topic == b.standing.name.topic) {
        current.extend(current::compare(pipeline, &mut reader, topic, &mut patience).await?);
    }
    let waiting = letters::count_waiting(pipeline, &mut reader, &standings)
        .inspect_err(|error| tracing::warn!("cannot count the dead letters: {error:#}"))
        .ok();
    if options.json {
        report::print_json(&findings, &current, waiting);
    } else {
        report::print_text(&findings, waiting.unwrap_or(0));
        current.iter().for_each(crate::tools::offsets::say);
    }
    report::conclude(&pipeline.config, &findings, &current)
}
