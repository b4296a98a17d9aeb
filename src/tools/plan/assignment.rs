//! Which task each assignor gives each partition to, and the load that this makes.

use std::collections::BTreeMap;

use serde::Serialize;
use sinkd_config::{Assignor, Config};

use super::capacity::{Capacity, Cost, elastic_pipe_limit};
use super::workload::Workload;
use super::{Deployment, as_text, largest, total};

#[derive(Serialize)]
pub(super) struct Assignment {
    #[serde(serialize_with = "as_text")]
    pub assignor: Assignor,
    /// Whether each task's partitions are known exactly. If not, only their counts are, because
    /// which partitions go together depends on the order in which tasks join.
    pub is_exact: bool,
    pub idle_tasks: usize,
    /// The share of the busiest pod's cores that its partitions ask for.
    pub pod_load: f64,
    /// The highest demand on a pod's in-flight requests to one elastic pipe, as a
    /// share of the limit.
    pub pipe_load: f64,
    /// Records per second that would be left in Kafka.
    pub lag_growth: f64,
    pub tasks: Vec<Task>,
}

#[derive(Serialize)]
pub(super) struct Task {
    pub pod: usize,
    pub task: usize,
    /// Indexes into the workload's partitions.
    pub partitions: Vec<usize>,
    pub records_per_second: f64,
    /// The share of its thread's time that its partitions ask for. Above 1, it falls behind.
    pub load: f64,
}

impl Assignment {
    pub fn predict(
        assignor: Assignor,
        config: &Config,
        workload: &Workload,
        capacity: &Capacity,
        deployment: Deployment,
    ) -> Self {
        let costs: Vec<_> =
            workload.topics.iter().map(|topic| Cost::of(workload, &topic.records)).collect();
        let cost = |partition: usize| costs[workload.partitions[partition].topic];
        let is_static = config.kafka.client.contains_key("group.instance.id");
        let hands = deal(assignor, workload, deployment.tasks());
        let members = members(deployment, is_static).into_iter().zip(hands);
        let tasks = members.map(|((pod, task), partitions)| Task {
            pod,
            task,
            records_per_second: total(partitions.iter().map(|&index| workload.rate(index))),
            load: total(partitions.iter().map(|&index| workload.rate(index) * cost(index).task)),
            partitions,
        });
        let mut tasks: Vec<_> = tasks.collect();
        tasks.sort_by_key(|task| (task.pod, task.task));
        let mut assignment = Self {
            assignor,
            is_exact: matches!(assignor, Assignor::Range | Assignor::Roundrobin),
            idle_tasks: tasks.iter().filter(|task| task.partitions.is_empty()).count(),
            pod_load: 0.0,
            pipe_load: 0.0,
            lag_growth: 0.0,
            tasks,
        };

        // Apply each bottleneck to the rates in turn: partition, task, pod and pipe.
        let offered: Vec<_> =
            workload.partitions.iter().map(|partition| partition.records_per_second).collect();
        let at_most = |index: usize| offered[index].min(capacity.of_partition(workload, index));
        let mut carried: Vec<_> = (0..offered.len()).map(at_most).collect();
        for task in &assignment.tasks {
            squeeze(&mut carried, &task.partitions, |index| cost(index).task);
        }
        let pipe_limit = elastic_pipe_limit(config, deployment);
        for pod in assignment.partitions_by_pod() {
            let of_cores = |index| cost(index).total / deployment.cores_per_pod;
            assignment.pod_load = assignment.pod_load.max(load(&offered, &pod, of_cores));
            squeeze(&mut carried, &pod, of_cores);
            for pipe in by_elastic_pipe(workload, &pod) {
                let of_pipe = |index| workload.records(index).row_bytes / pipe_limit;
                assignment.pipe_load = assignment.pipe_load.max(load(&offered, &pipe, of_pipe));
                squeeze(&mut carried, &pipe, of_pipe);
            }
        }
        assignment.lag_growth =
            total(offered.iter().zip(carried).map(|(offered, carried)| offered - carried));
        assignment
    }

    pub fn task_load(&self) -> f64 {
        largest(self.tasks.iter().map(|task| task.load))
    }

    pub fn partitions_by_pod(&self) -> Vec<Vec<usize>> {
        let pods = self.tasks.chunk_by(|a, b| a.pod == b.pod);
        pods.map(|tasks| tasks.iter().flat_map(|task| task.partitions.iter().copied()).collect())
            .collect()
    }
}

/// Load that `partitions` put on a shared resource. One record per second uses `share` of it.
fn load(rates: &[f64], partitions: &[usize], share: impl Fn(usize) -> f64) -> f64 {
    total(partitions.iter().map(|&index| rates[index] * share(index)))
}

/// Scales the rates of `partitions` down by one factor, until their load is at most 1.
fn squeeze(rates: &mut [f64], partitions: &[usize], share: impl Fn(usize) -> f64) {
    let overload = load(rates, partitions, share).max(1.0);
    partitions.iter().for_each(|&index| rates[index] /= overload);
}

fn by_elastic_pipe(workload: &Workload, partitions: &[usize]) -> Vec<Vec<usize>> {
    let mut pipes: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for &index in partitions {
        let topic = workload.topic_of(index);
        if topic.delivery().shares_requests {
            pipes.entry(&topic.target).or_default().push(index);
        }
    }
    pipes.into_values().collect()
}

/// Each pod and task, in the order in which the assignors take them: by id, as text. An id has the
/// task's number before its random part, or else after the pod's `group.instance.id`.
fn members(deployment: Deployment, is_static: bool) -> Vec<(usize, usize)> {
    let pods = 0..deployment.pods;
    let mut members: Vec<_> =
        pods.flat_map(|pod| (0..deployment.tasks_per_pod).map(move |task| (pod, task))).collect();
    members.sort_by_cached_key(|&(pod, task)| (is_static.then_some(pod), task.to_string()));
    members
}

/// The partitions of each member, for a group whose members all join at once.
fn deal(assignor: Assignor, workload: &Workload, members: usize) -> Vec<Vec<usize>> {
    let mut hands = vec![Vec::new(); members];
    let mut deal_in_runs = |mut partitions: std::ops::Range<usize>| {
        let count = partitions.len();
        for (member, hand) in hands.iter_mut().enumerate().take(count) {
            let share = count / members + usize::from(member < count % members);
            hand.extend((&mut partitions).take(share));
        }
    };
    match assignor {
        Assignor::Range => {
            workload.topics.iter().for_each(|topic| deal_in_runs(topic.partitions.clone()))
        }
        Assignor::Uniform => deal_in_runs(0..workload.partitions.len()),
        Assignor::Roundrobin | Assignor::Sticky | Assignor::Cooperative => {
            (0..workload.partitions.len()).for_each(|index| hands[index % members].push(index));
        }
    }
    hands
}
