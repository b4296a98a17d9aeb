//! The state of the process, as its parts last reported it.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::warn_sparingly;
use crate::kafka::TopicPartition;
use crate::partition::{Positions, State};

/// A task turns many times a second, whatever Kafka and Snowflake are doing.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct PartitionStatus {
    pub name: TopicPartition,
    pub state: State,
    pub reason: Option<String>,
    pub offsets: Option<Positions>,
    /// Of the rows sent during this assignment.
    pub bytes: u64,
}

struct TaskStatus {
    beat: Instant,
    joined: bool,
    partitions: Vec<PartitionStatus>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
struct Description {
    subject: String,
    cause: &'static str,
    detail: String,
}

pub(crate) struct Status {
    tasks: Vec<Mutex<TaskStatus>>,
    logs: Mutex<HashMap<TopicPartition, Range<i64>>>,
    troubles: Mutex<HashMap<u64, Description>>,
    next_trouble: AtomicU64,
    logged_in: AtomicBool,
    stopping: AtomicBool,
    replays: AtomicUsize,
}

/// Something that is slowing delivery. It is on show until this is dropped.
pub(crate) struct Trouble<'a> {
    status: &'a Status,
    id: u64,
}

impl Drop for Trouble<'_> {
    fn drop(&mut self) {
        self.status.troubles.lock().remove(&self.id);
    }
}

impl Status {
    pub fn new(tasks: usize) -> Self {
        let task = |_| {
            Mutex::new(TaskStatus { beat: Instant::now(), joined: false, partitions: Vec::new() })
        };
        Self {
            tasks: (0..tasks).map(task).collect(),
            logs: Mutex::default(),
            troubles: Mutex::default(),
            next_trouble: AtomicU64::new(0),
            logged_in: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
            replays: AtomicUsize::new(0),
        }
    }

    pub fn beat(&self, task: usize) {
        self.tasks[task].lock().beat = Instant::now();
    }

    pub fn publish(&self, task: usize, joined: bool, partitions: Vec<PartitionStatus>) {
        *self.tasks[task].lock() = TaskStatus { beat: Instant::now(), joined, partitions };
    }

    /// The offsets that Kafka has, of the partitions owned here.
    pub fn set_logs(&self, logs: HashMap<TopicPartition, Range<i64>>) {
        *self.logs.lock() = logs;
    }

    pub fn set_logged_in(&self) {
        self.logged_in.store(true, Relaxed);
    }

    pub fn set_stopping(&self) {
        self.stopping.store(true, Relaxed);
    }

    /// A partition was let go at a stop with records read and not committed.
    pub fn note_replay(&self) {
        self.replays.fetch_add(1, Relaxed);
    }

    pub fn replays(&self) -> usize {
        self.replays.load(Relaxed)
    }

    pub fn trouble(&self, subject: String, cause: &'static str, detail: String) -> Trouble<'_> {
        warn_sparingly(&format!("{subject} {cause}"), &format!("{subject}: {detail}"));
        let id = self.next_trouble.fetch_add(1, Relaxed);
        self.troubles.lock().insert(id, Description { subject, cause, detail });
        Trouble { status: self, id }
    }

    /// Each task's partitions.
    pub fn tasks(&self) -> Vec<Vec<PartitionStatus>> {
        self.tasks.iter().map(|task| task.lock().partitions.clone()).collect()
    }

    pub fn all_joined(&self) -> bool {
        self.tasks.iter().all(|task| task.lock().joined)
    }

    pub(super) fn log_of(&self, name: &TopicPartition) -> Option<Range<i64>> {
        self.logs.lock().get(name).cloned()
    }

    pub(super) fn health(&self) -> Result<(), String> {
        match self.tasks.iter().position(|task| task.lock().beat.elapsed() > SILENCE_LIMIT) {
            Some(task) => Err(format!("task {task} has not turned for {SILENCE_LIMIT:?}")),
            None => Ok(()),
        }
    }

    /// An outage later on does not undo readiness: that would take the pod's metrics away.
    pub(super) fn readiness(&self) -> Result<(), String> {
        self.health()?;
        if self.stopping.load(Relaxed) {
            return Err("stopping".into());
        }
        if !self.all_joined() {
            return Err("not every task is in the group; see /status".into());
        }
        self.logged_in
            .load(Relaxed)
            .then_some(())
            .ok_or("Snowflake has not accepted the login yet".into())
    }

    pub(super) fn to_json(&self) -> Value {
        let tasks = self.tasks().into_iter().enumerate().map(|(id, mut partitions)| {
            partitions.sort_by(|a, b| a.name.cmp(&b.name));
            let bytes: u64 = partitions.iter().map(|partition| partition.bytes).sum();
            json!({"id": id, "bytes": bytes, "partitions": partitions.iter().map(describe).collect::<Vec<_>>()})
        });
        let tasks: Vec<_> = tasks.collect();
        let troubles: BTreeSet<_> = self.troubles.lock().values().cloned().collect();
        json!({"tasks": tasks, "troubles": troubles})
    }
}

fn describe(partition: &PartitionStatus) -> Value {
    let mut described = json!({
        "topic": &*partition.name.topic,
        "partition": partition.name.partition,
        "state": partition.state,
        "offsets": partition.offsets,
        "bytes": partition.bytes,
    });
    if let Some(reason) = &partition.reason {
        described["reason"] = reason.as_str().into();
    }
    described
}
