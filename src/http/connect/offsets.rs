//! The group's committed offsets, asked of Kafka by one blocking call at a time.

use std::time::Duration;

use axum::http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};
use sinkd_kafka::describe_error;
use sinkd_pipeline::Handle;
use tokio::sync::watch;

use super::refusal::Refusal;

const PATIENCE: Duration = Duration::from_secs(5);

/// Empty until Kafka has answered, or the call has failed.
type LookUp = watch::Receiver<Option<Result<Value, String>>>;

#[derive(Default)]
pub(super) struct Offsets {
    latest: Mutex<Option<LookUp>>,
}

impl Offsets {
    pub async fn read(&self, pipeline: &Handle) -> Result<Value, Refusal> {
        let mut look_up = self.join_or_start(pipeline);
        let _ = tokio::time::timeout(PATIENCE, look_up.wait_for(Option::is_some)).await;
        let answer = look_up.borrow().clone();
        answer.unwrap_or_else(|| Err(format!("no answer in {PATIENCE:?}"))).map_err(|cause| {
            let message = format!("Cannot read the offsets from Kafka: {cause}. See /status.");
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message)
        })
    }

    /// Joins the look-up in progress, or starts one. A call can't be cancelled, so while Kafka is
    /// down each request would otherwise leave a blocked thread.
    fn join_or_start(&self, pipeline: &Handle) -> LookUp {
        let mut latest = self.latest.lock();
        if let Some(under_way) = latest.as_ref().filter(|look_up| look_up.borrow().is_none()) {
            return under_way.clone();
        }
        let ((answer, look_up), pipeline) = (watch::channel(None), pipeline.clone());
        tokio::task::spawn_blocking(move || answer.send_replace(Some(committed(&pipeline))));
        latest.insert(look_up).clone()
    }
}

fn committed(pipeline: &Handle) -> Result<Value, String> {
    let catalog = pipeline.catalog();
    // Once Kafka has answered there are topics or problems. Before that, an empty list would
    // wrongly mean "nothing committed".
    if catalog.topics.is_empty() && catalog.problems.is_empty() {
        return Err("it has not been reached yet".into());
    }
    let partitions = catalog.partitions();
    let commits = pipeline.committed(&partitions).map_err(|error| describe_error(&error))?;
    let offsets = partitions.iter().filter_map(|name| {
        Some(json!({
            "partition": {"kafka_topic": &*name.topic, "kafka_partition": name.partition},
            "offset": {"kafka_offset": commits.get(name)?.offset},
        }))
    });
    Ok(json!({"offsets": Vec::from_iter(offsets)}))
}
