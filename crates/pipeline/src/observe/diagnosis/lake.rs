//! Limits on the way to a lake.

use sinkd_config::Shares;
use sinkd_util::words;

use super::capacity::{LONG_BUFFERING, buffered_for};
use super::destination::{lasting, quote};
use super::{Cause, Facts, Finding};

pub(super) fn down(facts: &Facts) -> Option<Finding> {
    let failing = lasting(facts, |cause| cause == "lake");
    (!failing.is_empty()).then(|| {
        let advice = "Check the store, the route to it and the credentials; `sinkd check` tries \
                      them. sinkd keeps retrying and loses nothing while Kafka retains the \
                      records. More tasks or pods will not help.";
        Finding::new(Cause::DestinationDown, "Calls to the lake are failing.", advice)
            .examples(failing.iter().map(quote))
            .setting("lake.url")
    })
}

pub(super) fn slow(facts: &Facts) -> Option<Finding> {
    let slow = lasting(facts, |cause| cause == "lake_slow");
    (!slow.is_empty()).then(|| {
        let advice = "Check the network, and that sinkd runs in the bucket's region. Smaller files \
                      go up sooner. An upload is tried again after lake.request_timeout.";
        Finding::new(Cause::DestinationSlow, "The lake is slow to take files.", advice)
            .examples(slow.iter().map(quote))
            .setting("lake.file_size")
    })
}

pub(super) fn gathering(facts: &Facts) -> Option<Finding> {
    let waited = facts.waiting.gathered;
    let lake = facts.config.lake.as_ref().filter(|_| waited >= LONG_BUFFERING)?;
    let file_time = humantime::format_duration(lake.file_time);
    let advice = format!(
        "This lag is by design, and more tasks or pods will not lower it. For fresher rows in \
         smaller files, lower lake.file_time from {file_time}."
    );
    let evidence = [
        buffered_for(facts, waited),
        format!(
            "a file rolls after {file_time} or at {}, whichever comes first",
            words::bytes(lake.file_size as u64)
        ),
    ];
    let finding =
        Finding::new(Cause::Buffering, "Records are waiting for their file to roll.", advice);
    Some(finding.evidence(evidence).setting("lake.file_time"))
}

/// Files roll minutes apart, so this goes by the last one, and not by the recent samples.
pub(super) fn early_rolls(facts: &Facts) -> Option<Finding> {
    let (count, last) = facts.recent.early_rolls?;
    facts.config.lake.as_ref().filter(|lake| last.elapsed() < lake.file_time).map(|_| {
        let advice = "This adds no lag, but makes files smaller than configured. `sinkd plan` gives \
                      the buffer.memory that full files need.";
        let limit = Shares::open_files(Shares::of(facts.config).files);
        Finding::new(Cause::Memory, "Lake files roll early to save memory.", advice)
            .evidence([
                format!("{} rolled early since the start", words::many(count, "file")),
                format!("open files may take {} together", words::bytes(limit as u64)),
            ])
            .setting("buffer.memory")
    })
}
