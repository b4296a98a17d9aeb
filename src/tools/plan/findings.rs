//! What the figures mean, and what to change.

use std::collections::BTreeMap;

use serde::Serialize;
use sinkd_config::{Assignor, Config};
use sinkd_core::partition::Flush;

use super::assignment::Assignment;
use super::capacity::{Limit, TARGET_LOAD};
use super::units::{bytes, cores, counted, exact, percent, records, seconds, setting};
use super::workload::Partition;
use super::{Plan, made_by};
use crate::tools::imbalance::{self, Pod};

/// Snowflake's limit, which its support can raise.
const CHANNELS_PER_PIPE: usize = 2000;

/// A shorter wait is not worth reporting.
const NOTABLE_WAIT_SECONDS: f64 = 5.0;

#[derive(Serialize)]
pub(super) struct Finding {
    pub kind: &'static str,
    pub text: String,
}

/// The plan's findings, most urgent first.
pub(super) fn of(plan: &Plan, config: &Config) -> Vec<Finding> {
    let findings = [
        ("no_traffic", no_traffic(plan)),
        ("assignor", wrong_assignor(plan)),
        ("falls_behind", falls_behind(plan)),
        ("idle_tasks", idle_tasks(plan)),
        ("partitions", too_few_partitions(plan)),
        ("hot_partition", hot_partition(plan)),
        ("imbalance", uneven_pods(plan)),
        ("size", too_small(plan)),
        ("channels", too_many_channels(plan)),
        ("memory", memory(plan)),
        ("buffering", buffering(plan, config)),
        ("files", plan.files.as_ref().map(|files| files.describe())),
        ("merges", super::merges::describe(&plan.workload)),
        ("unexplained_lag", unexplained_lag(plan, config)),
    ];
    findings.into_iter().filter_map(|(kind, text)| Some(Finding { kind, text: text? })).collect()
}

fn no_traffic(plan: &Plan) -> Option<String> {
    let watched = plan.workload.watched_seconds.filter(|_| plan.flushing.threshold.is_none())?;
    Some(format!(
        "No records arrived in {}, so lag and memory are not predicted. Give --rate or --throughput, or a longer --window.",
        seconds(watched)
    ))
}

fn falls_behind(plan: &Plan) -> Option<String> {
    let assignment = plan.assignment();
    let growth = Some(assignment.lag_growth).filter(|growth| *growth > 0.0)?;
    let loads = [
        (assignment.task_load(), "task's time"),
        (assignment.pod_load, "pod's cores"),
        (assignment.pipe_load, "pod's requests to one pipe"),
        (busiest_channel(plan), "named channel's limit"),
    ];
    let (load, what) = loads.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(format!(
        "Lag grows by {} records/s: the traffic asks for {} of the busiest {what}.",
        records(growth),
        percent(load)
    ))
}

/// The share of its capacity that each partition asks for.
fn partition_loads(plan: &Plan) -> impl Iterator<Item = (usize, f64)> {
    let load =
        |index| plan.workload.rate(index) / plan.capacity.of_partition(&plan.workload, index);
    (0..plan.workload.partitions.len()).map(move |index| (index, load(index)))
}

fn limit_of(plan: &Plan, partition: usize) -> Limit {
    plan.capacity.per_partition[plan.workload.partitions[partition].topic].limited_by
}

fn busiest_channel(plan: &Plan) -> f64 {
    let channels = partition_loads(plan).filter(|(index, _)| limit_of(plan, *index) != Limit::Task);
    super::largest(channels.map(|(_, load)| load))
}

fn idle_tasks(plan: &Plan) -> Option<String> {
    let (ours, spread) = (plan.assignment(), made_by(&plan.assignments, Assignor::Cooperative));
    let (idle, tasks) = (Some(ours.idle_tasks).filter(|idle| *idle > 0)?, plan.deployment.tasks());
    let verb = if idle == 1 { "is" } else { "are" };
    let finding = format!("{} of {} tasks {verb} idle", exact(idle), exact(tasks));
    let partitions = counted(plan.workload.partitions.len(), "partition");
    if spread.idle_tasks >= idle {
        return Some(format!(
            "{finding}, as the topics have only {partitions}. Run fewer tasks or pods, or add partitions."
        ));
    }
    let and_keeps_up =
        if ours.lag_growth > 0.0 && spread.lag_growth == 0.0 { " and keeps up" } else { "" };
    Some(format!(
        "{finding}: the range assignor shares out each topic alone, so all {partitions} go to {}, \
         and more tasks or pods change nothing. Stop every copy of sinkd and set kafka.assignor = \
         \"cooperative\", which uses {}{and_keeps_up}.",
        counted(tasks - idle, "task"),
        exact(tasks - spread.idle_tasks),
    ))
}

fn too_few_partitions(plan: &Plan) -> Option<String> {
    let topics = plan.workload.topics.iter().zip(&plan.needs.partitions);
    let short: Vec<_> =
        topics.filter(|(topic, needed)| **needed > topic.partitions.len()).collect();
    let &(topic, &needed) =
        short.iter().max_by_key(|(topic, needed)| **needed - topic.partitions.len())?;
    let others = match short.len() - 1 {
        0 => String::new(),
        more => format!(" Others that need more: {}.", exact(more)),
    };
    let reason = match limit_of(plan, topic.partitions.start) {
        Limit::Task => "one partition never spans tasks",
        _ => {
            "each has one named channel, with its limits. destination = \"elastic\" has no such limit"
        }
    };
    Some(format!(
        "Topic {} has {} and needs {}.{others} More tasks or pods will not help, as {reason}.",
        topic.name,
        counted(topic.partitions.len(), "partition"),
        exact(needed)
    ))
}

fn hot_partition(plan: &Plan) -> Option<String> {
    let workload = &plan.workload;
    let would_fit_if_even = |index: usize| {
        let topic = workload.partitions[index].topic;
        plan.needs.partitions[topic] <= workload.topics[topic].partitions.len()
    };
    let hot = partition_loads(plan)
        .filter(|&(index, load)| load > TARGET_LOAD && would_fit_if_even(index));
    let (index, load) = hot.max_by(|a, b| a.1.total_cmp(&b.1))?;
    let Partition { topic_name, partition, records_per_second, .. } = &workload.partitions[index];
    Some(format!(
        "{topic_name} partition {partition} gets {} of its topic's records, which is {} of what a partition can carry. Spread the producers' keys more evenly.",
        percent(records_per_second / workload.topic_rate(workload.topic_of(index))),
        percent(load)
    ))
}

/// Idle tasks have a finding of their own, and a light load may be as uneven as it likes.
fn uneven_pods(plan: &Plan) -> Option<String> {
    let ours = plan.assignment();
    if ours.idle_tasks > 0 || ours.pod_load.max(ours.task_load()) < TARGET_LOAD / 2.0 {
        return None;
    }
    let traffic = |index: usize| {
        let Partition { topic_name, partition, records_per_second, .. } =
            &plan.workload.partitions[index];
        (
            &**topic_name,
            *partition as i32,
            records_per_second * plan.workload.records(index).row_bytes,
        )
    };
    let pods = ours.partitions_by_pod().into_iter().enumerate().map(|(pod, partitions)| Pod {
        name: format!("pod {pod}"),
        partitions: partitions.into_iter().map(traffic).collect(),
    });
    let better =
        plan.assignments.iter().filter(|it| it.is_exact && it.pod_load < 0.85 * ours.pod_load);
    let best = better.min_by(|a, b| a.pod_load.total_cmp(&b.pod_load));
    let text = imbalance::describe(
        &Vec::from_iter(pods),
        best.map(|it| it.assignor.to_string()).as_deref(),
    )?;
    let caveat = " This assignor's choice depends on the order in which pods join, so `sinkd status` may differ.";
    Some(text + if ours.is_exact { "" } else { caveat })
}

fn has_room(assignment: &Assignment) -> bool {
    assignment.task_load().max(assignment.pod_load).max(assignment.pipe_load) <= TARGET_LOAD
}

fn needs_to_grow(plan: &Plan) -> bool {
    let (needs, deployment) = (&plan.needs, plan.deployment);
    let is_enough = deployment.pods >= needs.pods && deployment.tasks() >= needs.tasks();
    !is_enough && !has_room(made_by(&plan.assignments, Assignor::Cooperative))
}

/// The size that is advised assumes an assignor that spreads across topics.
fn wrong_assignor(plan: &Plan) -> Option<String> {
    if plan.assignor != Assignor::Range || (has_room(plan.assignment()) && !needs_to_grow(plan)) {
        return None;
    }
    // Assume that the advised partitions have been added too.
    let topics = plan.workload.topics.iter().zip(&plan.needs.partitions);
    let widths = topics.map(|(topic, &needed)| needed.max(topic.partitions.len()));
    let (widest, all) = (widths.clone().max()?, widths.fold(0, usize::saturating_add));
    (plan.needs.tasks().min(all) > widest).then(|| {
        format!(
            "First stop every copy of sinkd and set kafka.assignor = \"cooperative\". The traffic \
             needs {}, and range would use only {}, as it shares out each topic alone.",
            counted(plan.needs.tasks(), "task"),
            exact(widest)
        )
    })
}

fn too_small(plan: &Plan) -> Option<String> {
    needs_to_grow(plan).then(|| {
        let run = wrong_assignor(plan).map_or("Run", |_| "Once kafka.assignor is changed, run");
        format!(
            "{run} {} of {} with kafka.tasks = {}, which leaves room to catch up.",
            counted(plan.needs.pods, "pod"),
            cores(plan.deployment.cores_per_pod),
            plan.needs.tasks_per_pod
        )
    })
}

fn too_many_channels(plan: &Plan) -> Option<String> {
    let mut channels: BTreeMap<_, usize> = BTreeMap::new();
    let topics = plan.workload.topics.iter();
    for topic in topics.filter(|topic| topic.delivery().has_channel_per_partition) {
        *channels.entry(&topic.target).or_default() += topic.partitions.len();
    }
    let (target, count) = channels.into_iter().max_by_key(|(_, count)| *count)?;
    (count > CHANNELS_PER_PIPE).then(|| {
        format!(
            "{target} would have {} named channels, and Snowflake allows a pipe {}. Have the limit raised, or set destination = \"elastic\".",
            exact(count),
            exact(CHANNELS_PER_PIPE)
        )
    })
}

fn memory(plan: &Plan) -> Option<String> {
    let memory = Some(&plan.memory).filter(|memory| !memory.is_sufficient)?;
    let (limit, enough) =
        (bytes(memory.filling_limit_bytes), setting(memory.sufficient_setting_bytes));
    let effect = if memory.filling_bytes > memory.filling_limit_bytes {
        format!(
            "Buffers need {} to reach their thresholds and may take {limit}, so they flush early. That makes smaller batches and less lag",
            bytes(memory.filling_bytes)
        )
    } else if memory.peak_filling_bytes > memory.filling_limit_bytes {
        format!(
            "Buffers can grow to {} and may take {limit}, so some will flush early",
            bytes(memory.peak_filling_bytes)
        )
    } else if plan
        .files
        .as_ref()
        .is_some_and(|it| it.sufficient_setting_bytes > memory.setting_bytes)
    {
        "The lake's open files do not all fit when they fill together, so some will roll early"
            .into()
    } else {
        "There is too little memory for the program and the batches on their way, which can slow reading".into()
    };
    Some(format!("{effect}. buffer.memory = {enough} would suffice."))
}

fn buffering(plan: &Plan, config: &Config) -> Option<String> {
    let flushing = &plan.flushing;
    let slowest =
        flushing.batches.iter().flatten().max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
    let flush_time = seconds(config.buffer.flush_time.as_secs_f64());
    let first = format!("which comes before buffer.flush_time of {flush_time}");
    let cause = match slowest.threshold {
        Flush::Time => format!("for buffer.flush_time of {flush_time}"),
        Flush::Memory => format!("until memory runs short, {first}"),
        other => format!("for buffer.{}, {first}", other.label()),
    };
    let unhurried = flushing.buffered_records_with_enough_memory;
    let otherwise = if unhurried > flushing.buffered_records {
        format!(" With enough memory it would be {}.", records(unhurried))
    } else {
        String::new()
    };
    (slowest.seconds >= NOTABLE_WAIT_SECONDS).then(|| {
        format!(
            "A lag of about {} records, and up to {}, is by design: records wait up to {} \
             {cause}.{otherwise} A lower buffer.flush_time shortens it; more tasks do not.",
            records(flushing.buffered_records),
            records(flushing.peak_buffered_records),
            seconds(slowest.seconds)
        )
    })
}

fn unexplained_lag(plan: &Plan, config: &Config) -> Option<String> {
    let (workload, flushing) = (&plan.workload, &plan.flushing);
    let is_running_as_planned =
        workload.group_members == Some(plan.deployment.tasks()) && !workload.rate_is_given;
    let lag = workload.current_lag_records.filter(|_| is_running_as_planned)? as f64;
    // Generous, so that a slow commit or a named channel's token is not taken for a backlog.
    let slack = workload.records_per_second() * (config.kafka.commit_interval.as_secs_f64() + 10.0);
    let in_files = plan.files.as_ref().map_or(0.0, |files| 2.0 * files.buffered_records);
    let explained =
        in_files + flushing.peak_buffered_records + flushing.unconfirmed_records + slack;
    (lag > explained && explained > 0.0 && plan.assignment().lag_growth == 0.0).then(|| {
        format!(
            "The group's lag of {} records is more than this plan explains. It is catching up, or \
             the limit is one that is not measured here; `sinkd status` names it.",
            records(lag)
        )
    })
}
