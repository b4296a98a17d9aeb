//! Predicts how a pipeline will behave, and how big it has to be.
//!
//! `given` or `live` gathers a [`Workload`], measuring what its records cost on this machine. The
//! rest is arithmetic on that, and does no I/O.

mod assignment;
mod capacity;
mod consuming;
mod files;
mod findings;
mod flushing;
mod footprint;
mod given;
mod live;
mod merges;
mod profile;
mod sample;
#[cfg(test)]
mod tests;
mod text;
mod units;
mod workload;

use serde::{Serialize, Serializer};
use sinkd_config::{Assignor, Config};

use assignment::Assignment;
use capacity::{Capacity, Needs};
use files::Files;
use findings::Finding;
use flushing::Flushing;
use footprint::Memory;
pub(crate) use given::given;
pub(crate) use live::live;
pub(crate) use sample::Records;
pub(crate) use sample::Sample;
pub(crate) use workload::Rate;
use workload::Workload;

pub(crate) const MAX_PARTITIONS: usize = 100_000;
pub(crate) const MAX_PODS: usize = 1000;

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Deployment {
    pub pods: usize,
    pub tasks_per_pod: usize,
    pub cores_per_pod: f64,
    /// How long Snowflake takes to answer a request.
    pub assumed_latency_seconds: f64,
}

impl Deployment {
    fn tasks(&self) -> usize {
        self.pods * self.tasks_per_pod
    }
}

/// Prints as text, and serialises as `--json`.
#[derive(Serialize)]
pub(crate) struct Plan {
    findings: Vec<Finding>,
    deployment: Deployment,
    workload: Workload,
    /// The configured assignor, which every field but `assignments` assumes.
    #[serde(serialize_with = "as_text")]
    assignor: Assignor,
    assignments: Vec<Assignment>,
    flushing: Flushing,
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<Files>,
    memory: Memory,
    capacity: Capacity,
    needs: Needs,
}

impl Plan {
    pub fn new(config: &Config, workload: Workload, deployment: Deployment) -> Self {
        let capacity = Capacity::of(config, &workload, deployment);
        let assign =
            |&assignor| Assignment::predict(assignor, config, &workload, &capacity, deployment);
        let assignments: Vec<_> =
            <Assignor as clap::ValueEnum>::value_variants().iter().map(assign).collect();
        let assignor = config.kafka.assignor;
        let pods = made_by(&assignments, assignor).partitions_by_pod();
        let files = Files::predict(config, &workload, &pods);
        let for_files = files.as_ref().map_or(0, |it| it.sufficient_setting_bytes);
        let mut plan = Self {
            findings: Vec::new(),
            flushing: Flushing::predict(config, &workload, &pods, deployment),
            files,
            memory: Memory::predict(config, &workload, &pods, deployment).with_at_least(for_files),
            needs: Needs::of(config, &workload, &capacity, deployment),
            deployment,
            workload,
            assignor,
            assignments,
            capacity,
        };
        plan.findings = findings::of(&plan, config);
        plan
    }

    fn assignment(&self) -> &Assignment {
        made_by(&self.assignments, self.assignor)
    }
}

fn made_by(assignments: &[Assignment], assignor: Assignor) -> &Assignment {
    assignments.iter().find(|made| made.assignor == assignor).expect("every assignor is predicted")
}

fn as_text<S: Serializer>(value: &impl std::fmt::Display, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(value)
}

/// The maximum of non-negative numbers, or 0 if there are none.
fn largest(numbers: impl IntoIterator<Item = f64>) -> f64 {
    numbers.into_iter().fold(0.0, f64::max)
}

/// The sum. `Iterator::sum` is avoided because it gives -0.0 for no numbers.
fn total(numbers: impl IntoIterator<Item = f64>) -> f64 {
    numbers.into_iter().fold(0.0, |sum, number| sum + number)
}

fn mean(numbers: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = numbers.len();
    total(numbers) / count as f64
}
