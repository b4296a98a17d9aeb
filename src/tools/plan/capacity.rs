//! What a core, a task and a partition can carry, and how many of each the traffic needs.

use std::collections::BTreeMap;

use serde::Serialize;
use sinkd_config::{Config, MAX_TASKS};
use sinkd_snowflake::request_queue::MAX_CONCURRENCY;

use super::profile::Profile;
use super::workload::{Topic, Workload};
use super::{Deployment, largest, total};

/// Sizing fills nothing beyond this. The rest is for sending, which is not timed, for peaks, and
/// for catching up.
pub(super) const TARGET_LOAD: f64 = 0.7;

/// CPU seconds for each record.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    /// Cost of the slower of a task's two stages, which can't be spread over more cores.
    pub task: f64,
    /// Cost summed over all threads.
    pub total: f64,
}

impl Cost {
    pub fn of(workload: &Workload, records: &Profile) -> Self {
        let (fetch, poll) =
            (workload.consuming.fetch_cpu_seconds, workload.consuming.poll_cpu_seconds);
        // A coarse clock can read no time at all, and rates are divided by this.
        let own_thread = (poll + records.encode_cpu_seconds).max(1e-9);
        let total = own_thread + fetch + records.compress_cpu_seconds;
        Self { task: own_thread.max(fetch), total }
    }

    /// Records per second for a task that has the pod to itself.
    fn task_rate(self, deployment: Deployment) -> f64 {
        (1.0 / self.task).min(deployment.cores_per_pod / self.total)
    }
}

#[derive(Clone, Copy, Serialize)]
pub(super) struct Throughput {
    pub records_per_second: f64,
    /// Bytes of record values per second.
    pub bytes_per_second: f64,
}

impl Throughput {
    fn new(records_per_second: f64, value_bytes: f64) -> Self {
        Self { records_per_second, bytes_per_second: records_per_second * value_bytes }
    }
}

/// What holds one partition back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Limit {
    Task,
    ChannelBytes,
    ChannelRequests,
    /// A named channel has one request in flight.
    ChannelLatency,
}

#[derive(Serialize)]
pub(super) struct PartitionCapacity {
    pub topic: String,
    #[serde(flatten)]
    pub most: Throughput,
    pub limited_by: Limit,
}

impl PartitionCapacity {
    fn of(config: &Config, workload: &Workload, topic: &Topic, deployment: Deployment) -> Self {
        let task = (Cost::of(workload, &topic.records).task_rate(deployment), Limit::Task);
        let request_bytes = config.max_request_size() as f64;
        let channel = [
            (config.named.bytes_per_second as f64, Limit::ChannelBytes),
            (request_bytes * config.named.requests_per_second as f64, Limit::ChannelRequests),
            (request_bytes / deployment.assumed_latency_seconds, Limit::ChannelLatency),
        ];
        let channel = channel.into_iter().filter(|_| topic.delivery().has_channel_per_partition);
        let limits = channel.map(|(bytes, limit)| (bytes / topic.records.row_bytes, limit));
        let (rate, limited_by) =
            limits.fold(task, |least, next| if next.0 < least.0 { next } else { least });
        let most = Throughput::new(rate, topic.records.value_bytes);
        Self { topic: topic.name.clone(), most, limited_by }
    }
}

#[derive(Serialize)]
pub(super) struct Capacity {
    pub per_core: Throughput,
    /// One task's throughput, while the pod's other cores, if any, fetch and compress for it.
    pub per_task: Throughput,
    /// One partition's capacity, for each topic.
    pub per_partition: Vec<PartitionCapacity>,
    /// Always false: the figures are for sinkd's side alone.
    snowflake_is_measured: bool,
}

impl Capacity {
    pub fn of(config: &Config, workload: &Workload, deployment: Deployment) -> Self {
        let value_bytes = workload.mean(|records| records.value_bytes);
        let cost = Cost {
            task: workload.mean(|records| Cost::of(workload, records).task),
            total: workload.mean(|records| Cost::of(workload, records).total),
        };
        let of_topic = |topic| PartitionCapacity::of(config, workload, topic, deployment);
        Self {
            per_core: Throughput::new(1.0 / cost.total, value_bytes),
            per_task: Throughput::new(cost.task_rate(deployment), value_bytes),
            per_partition: workload.topics.iter().map(of_topic).collect(),
            snowflake_is_measured: false,
        }
    }

    /// Records per second.
    pub fn of_partition(&self, workload: &Workload, partition: usize) -> f64 {
        self.per_partition[workload.partitions[partition].topic].most.records_per_second
    }
}

/// The size needed to stay within [`TARGET_LOAD`], with an assignor that spreads across topics.
#[derive(Serialize)]
pub(super) struct Needs {
    pub cores: f64,
    pub pods: usize,
    pub tasks_per_pod: usize,
    /// Partitions needed for each topic, if its records are spread evenly.
    pub partitions: Vec<usize>,
    target_load: f64,
}

impl Needs {
    pub fn tasks(&self) -> usize {
        self.pods.saturating_mul(self.tasks_per_pod)
    }

    pub fn of(
        config: &Config,
        workload: &Workload,
        capacity: &Capacity,
        deployment: Deployment,
    ) -> Self {
        let cores = workload.per_second(|records| Cost::of(workload, records).total) / TARGET_LOAD;
        let (mut partitions, mut loads) = (Vec::new(), Vec::new());
        for (topic, each) in workload.topics.iter().zip(&capacity.per_partition) {
            let (rate, most) =
                (workload.topic_rate(topic), each.most.records_per_second * TARGET_LOAD);
            let needed = at_least_one(rate / most);
            let share = 1.0 / Cost::of(workload, &topic.records).task_rate(deployment);
            let rates = topic.partitions.clone().map(|partition| workload.rate(partition));
            if largest(rates.clone()) <= most {
                loads.extend(rates.map(|rate| Loads { count: 1, each: rate * share }));
            } else {
                let count = needed.max(topic.partitions.len());
                loads.push(Loads { count, each: rate / count as f64 * share });
            }
            partitions.push(needed);
        }
        let tasks = tasks_for(&loads);
        let pods = at_least_one(cores / deployment.cores_per_pod)
            .max(pods_for_elastic_pipes(config, workload, deployment))
            .max(tasks.div_ceil(MAX_TASKS));
        let tasks_per_pod = tasks.div_ceil(pods);
        Self { cores, pods, tasks_per_pod, partitions, target_load: TARGET_LOAD }
    }
}

/// A run of partitions that each take the same share of a task.
struct Loads {
    count: usize,
    each: f64,
}

/// The fewest tasks, to within 2%, that stay under the target with round-robin assignment.
fn tasks_for(loads: &[Loads]) -> usize {
    let partitions = loads.iter().fold(0, |sum: usize, run| sum.saturating_add(run.count));
    let mut tasks =
        at_least_one(total(loads.iter().map(|run| run.count as f64 * run.each)) / TARGET_LOAD);
    // Far more than can be run, so it need not be exact.
    let beyond_reason = super::MAX_PODS * MAX_TASKS;
    while tasks < partitions.min(beyond_reason) && busiest(loads, tasks) > TARGET_LOAD {
        tasks += (tasks / 50).max(1);
    }
    tasks.min(partitions)
}

fn busiest(loads: &[Loads], tasks: usize) -> f64 {
    let (mut by_task, mut for_all, mut next) = (vec![0.0; tasks], 0.0, 0);
    for run in loads {
        for_all += (run.count / tasks) as f64 * run.each;
        for _ in 0..run.count % tasks {
            by_task[next] += run.each;
            next = (next + 1) % tasks;
        }
    }
    for_all + largest(by_task)
}

/// Bytes of rows per second.
pub(super) fn elastic_pipe_limit(config: &Config, deployment: Deployment) -> f64 {
    (MAX_CONCURRENCY * config.max_request_size()) as f64 / deployment.assumed_latency_seconds
}

fn pods_for_elastic_pipes(config: &Config, workload: &Workload, deployment: Deployment) -> usize {
    let mut pipes: BTreeMap<_, f64> = BTreeMap::new();
    for topic in workload.topics.iter().filter(|topic| topic.delivery().shares_requests) {
        *pipes.entry(&topic.target).or_default() +=
            workload.topic_rate(topic) * topic.records.row_bytes;
    }
    let limit = elastic_pipe_limit(config, deployment) * TARGET_LOAD;
    at_least_one(largest(pipes.into_values()) / limit)
}

fn at_least_one(count: f64) -> usize {
    (count.ceil() as usize).max(1)
}
