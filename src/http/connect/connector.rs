//! The pipeline as a sink connector, whose tasks are those of this process.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use sinkd_config::Config;
use sinkd_core::partition::State;
use sinkd_pipeline::Handle;
use sinkd_pipeline::observe::PartitionStatus;

use super::{plugin, worker};

/// The most partitions that a trace lists. A missing table can hold thousands.
const PARTITIONS_IN_TRACE: usize = 20;

pub(super) type Settings = BTreeMap<String, String>;

pub(super) struct Connector {
    pub pipeline: Handle,
    worker_id: String,
    /// The settings, with secrets redacted.
    pub config: Settings,
}

impl Connector {
    pub fn new(pipeline: Handle) -> Self {
        let (worker_id, config) =
            (worker::id(pipeline.config().listen), settings(pipeline.config()));
        Self { pipeline, worker_id, config }
    }

    pub fn name(&self) -> &str {
        &self.pipeline.config().name
    }

    /// Lists the connector. Like Connect, it ignores an unknown `expand` value.
    pub fn list(&self, query: &str) -> Value {
        let parameters = url::form_urlencoded::parse(query.as_bytes());
        let mut wanted = parameters.filter(|(name, _)| name == "expand").peekable();
        if wanted.peek().is_none() {
            return json!([self.name()]);
        }
        let mut parts = Map::new();
        for (_, part) in wanted {
            match &*part {
                "info" => parts.entry(part).or_insert_with(|| self.info()),
                "status" => parts.entry(part).or_insert_with(|| self.status()),
                _ => continue,
            };
        }
        json!({self.name(): parts})
    }

    pub fn info(&self) -> Value {
        let tasks: Vec<_> = self.task_ids().collect();
        json!({"name": self.name(), "config": self.config, "tasks": tasks, "type": "sink"})
    }

    pub fn tasks(&self) -> Value {
        let mut config = self.config.clone();
        config.insert("task.class".into(), plugin::CLASS.into());
        self.task_ids().map(|id| json!({"id": id, "config": config})).collect()
    }

    pub fn topics(&self) -> Vec<String> {
        self.pipeline.catalog().topics.keys().map(|topic| topic.to_string()).collect()
    }

    pub fn status(&self) -> Value {
        let (connector, tasks) = (self.in_state("RUNNING"), self.task_statuses());
        json!({"name": self.name(), "connector": connector, "tasks": tasks, "type": "sink"})
    }

    /// A task with a held partition is FAILED, which is what alerts look for when a
    /// person is needed.
    pub fn task_statuses(&self) -> Vec<Value> {
        let all_joined = self.pipeline.observer.status.all_joined();
        let describe = |(id, partitions): (usize, Vec<PartitionStatus>)| {
            let trace = trace(&partitions);
            let mut status = self.in_state(match trace {
                Some(_) => "FAILED",
                None if all_joined || !partitions.is_empty() => "RUNNING",
                None => "UNASSIGNED",
            });
            status["id"] = id.into();
            if let Some(trace) = trace {
                status["trace"] = trace.into();
            }
            status
        };
        self.pipeline.observer.status.tasks().into_iter().enumerate().map(describe).collect()
    }

    fn in_state(&self, state: &str) -> Value {
        json!({"state": state, "worker_id": self.worker_id, "version": plugin::VERSION})
    }

    fn task_ids(&self) -> impl Iterator<Item = Value> {
        let tasks = 0..self.pipeline.config().kafka.tasks;
        tasks.map(|task| json!({"connector": self.name(), "task": task}))
    }
}

/// sinkd's own keys, and the ones of Connect's that consoles read.
fn settings(config: &Config) -> Settings {
    let kafka = &config.kafka;
    let mut settings = config.redacted.clone();
    let mut set = |key: &str, value: String| settings.insert(key.into(), value);
    set("name", config.name.clone());
    set("connector.class", plugin::CLASS.into());
    set("tasks.max", kafka.tasks.to_string());
    match &kafka.topics_regex {
        Some(pattern) => set("topics.regex", pattern.to_string()),
        None => set("topics", kafka.topics.join(",")),
    };
    set("consumer.override.group.id", kafka.group.clone());
    set("errors.tolerance", config.errors.tolerance.to_string());
    if let Some(topic) = config.errors.dead_letters() {
        set("errors.deadletterqueue.topic.name", topic.into());
    }
    settings
}

/// Describes the held partitions. The first line has a cause, as consoles and alerts
/// often show no more.
fn trace(partitions: &[PartitionStatus]) -> Option<String> {
    let mut held: Vec<_> = partitions.iter().filter(|one| one.state == State::Held).collect();
    if held.is_empty() {
        return None;
    }
    held.sort_by_key(|one| &one.name);
    let reasons = held.iter().take(PARTITIONS_IN_TRACE).map(|one| {
        format!("{} is held: {}\n", one.name, one.reason.as_deref().unwrap_or("see /status"))
    });
    Some(format!(
        "{}{} of this task's {} partitions held; any others are still delivered. A held partition \
         resumes by itself once the cause is gone. `sinkd status` lists them all.\n",
        String::from_iter(reasons),
        held.len(),
        partitions.len()
    ))
}
