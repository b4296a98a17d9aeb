//! Causes of lag inside the process: its resource limits, and the buffering that it is set to do.

use std::time::Duration;

use sinkd_util::words;

use super::group::mind_the_ceiling;
use super::{Cause, Facts, Finding};
use crate::observe::report::TaskReport;

const FULL_CPU: f64 = 0.85;
/// A busy thread that waits for a CPU for this share of its time counts as starved.
const CONTENDED: f64 = 0.3;
const BUSY_TASK: f64 = 0.75;
const BLOCKED_TASK: f64 = 0.3;

/// Twice the default flush time, so that the default is not named as a cause.
pub(super) const LONG_BUFFERING: Duration = Duration::from_secs(2);

/// Whether the process would use more CPU than it gets.
pub(super) fn is_starved(facts: &Facts) -> bool {
    let cpu = facts.figures.cpu;
    cpu.used >= FULL_CPU * cpu.available as f64 || facts.recent.core_wait >= CONTENDED
}

fn most<'a>(facts: &'a Facts, share: fn(&TaskReport) -> f64) -> Option<&'a TaskReport> {
    facts.figures.tasks.iter().max_by(|a, b| share(a).total_cmp(&share(b)))
}

fn cpu_in_use(facts: &Facts) -> String {
    let cpu = facts.figures.cpu;
    format!("the process uses {:.2} of {}", cpu.used, words::many(cpu.available, "core"))
}

fn rows_in_memory(facts: &Facts) -> String {
    let memory = facts.figures.memory;
    format!(
        "rows take {} of the {} that buffer.memory = {} leaves them, and one table may have half",
        words::bytes(memory.buffered),
        words::bytes(memory.buffered_limit),
        words::bytes(memory.budget)
    )
}

pub(super) fn memory(facts: &Facts) -> Option<Finding> {
    let (task, pauses) = (most(facts, |task| task.blocked)?, facts.recent.totals.pauses);
    let is_short = task.blocked >= BLOCKED_TASK || pauses > 0;
    (facts.is_behind() && is_short && !is_starved(facts)).then(|| {
        let advice = "Raise buffer.memory, and the container's limit with it, so that more \
                      requests can be in flight. More tasks will not help.";
        let (share, window) = (words::percent(task.blocked), facts.window());
        Finding::new(Cause::Memory, "Reading waits for memory.", advice)
            .evidence([
                format!("task {} waited for memory {share} of the time {window}", task.id),
                rows_in_memory(facts),
            ])
            .evidence((pauses > 0).then(|| format!("{} for memory", words::many(pauses, "pause"))))
            .setting("buffer.memory")
    })
}

pub(super) fn early_flushes(facts: &Facts) -> Option<Finding> {
    let flushes = facts.recent.totals.memory_flushes;
    (flushes > 0).then(|| {
        let advice = "This adds no lag, but makes requests smaller than configured. `sinkd plan` \
                      gives the buffer.memory that the thresholds need.";
        Finding::new(Cause::Memory, "Buffers are flushed early to save memory.", advice)
            .evidence([format!("{} flushed early {}", words::count(flushes), facts.window())])
            .setting("buffer.memory")
    })
}

pub(super) fn cpu(facts: &Facts) -> Option<Finding> {
    // Batches queue in memory too, when they can't be compressed fast enough.
    let is_limit = facts.is_behind() || (facts.waiting.is_late && is_starved(facts));
    let task = most(facts, |task| task.busy).filter(|_| is_limit)?;
    let load = format!(
        "task {} works {} of the time, and reads {}/s from {}",
        task.id,
        words::percent(task.busy),
        words::bytes(task.bytes_per_second as u64),
        words::many(task.partitions.len(), "partition")
    );
    let finding = if is_starved(facts) {
        let advice = "Add pods, or give this one more CPU. More tasks in it will not help.";
        let wait = facts.recent.core_wait;
        let finding = Finding::new(Cause::Cpu, "The process has no CPU to spare.", advice);
        mind_the_ceiling(facts, finding).evidence(
            (wait >= CONTENDED)
                .then(|| format!("a thread waits for a core {} of the time", words::percent(wait))),
        )
    } else if task.busy < BUSY_TASK {
        return None;
    } else if task.partitions.len() > 1 {
        let advice = "A task reads on one thread. Raise kafka.tasks, or add pods.";
        let finding = Finding::new(Cause::Cpu, "A task is working flat out.", advice);
        mind_the_ceiling(facts, finding.setting("kafka.tasks"))
    } else {
        let advice = "A partition is read by one thread, so more tasks or pods will not help. \
                      Add partitions, or spread the keys more evenly.";
        Finding::new(Cause::Cpu, "One partition keeps a task working flat out.", advice)
    };
    Some(finding.evidence([cpu_in_use(facts), load]))
}

/// Blames fetching, by elimination: the sink is behind and nothing in it is saturated.
pub(super) fn fetch(facts: &Facts) -> Option<Finding> {
    let task = most(facts, |task| task.busy + task.blocked).filter(|_| facts.is_behind())?;
    let advice = "Check the brokers' load, their quotas and the network. Each task has one fetch \
                  in flight to each broker, so raise kafka.tasks; a larger buffer.memory, or \
                  \"max.partition.fetch.bytes\" in [kafka.client], makes each fetch larger.";
    let evidence = [
        format!("{} are waiting in Kafka", words::many(facts.figures.lag.unread, "record")),
        format!(
            "even the busiest task waits for records {} of the time",
            words::percent((1.0 - task.busy - task.blocked).max(0.0))
        ),
        format!("Kafka sends {}/s", words::bytes(facts.figures.rates.bytes_read as u64)),
        cpu_in_use(facts),
    ];
    let finding = Finding::new(Cause::Fetch, "Kafka is slow to hand over records.", advice);
    Some(mind_the_ceiling(facts, finding.evidence(evidence).setting("kafka.tasks")))
}

pub(super) fn buffered_for(facts: &Facts, waited: Duration) -> String {
    let lag = facts.figures.lag;
    let (some, all) = (words::count(lag.buffered), words::many(lag.records(), "record"));
    format!(
        "{some} of {all} behind are read and buffered, the oldest for {}",
        words::duration(waited)
    )
}

pub(super) fn buffering(facts: &Facts) -> Option<Finding> {
    let (buffer, lag) = (facts.config.buffer, facts.figures.lag);
    (facts.waiting.buffered >= LONG_BUFFERING && lag.buffered > 0).then(|| {
        let flush_time = humantime::format_duration(buffer.flush_time);
        let advice = format!(
            "This lag is by design, and more tasks or pods will not lower it. For fresher rows, \
             lower buffer.flush_time from {flush_time}; `sinkd plan` predicts the effect."
        );
        let evidence = [
            buffered_for(facts, facts.waiting.buffered),
            format!(
                "a partition flushes after {flush_time}, {} or {}, whichever comes first",
                words::bytes(buffer.size as u64),
                words::many(buffer.count, "record")
            ),
        ];
        Finding::new(Cause::Buffering, "Records are waiting for their buffer to flush.", advice)
            .evidence(evidence)
            .setting("buffer.flush_time")
    })
}
