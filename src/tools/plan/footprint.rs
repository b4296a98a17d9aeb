//! The memory that rows take in a pod, counted as `partition::buffer` charges it: by what a buffer
//! has allocated, not by what it holds.

use serde::Serialize;
use sinkd_config::{Config, Shares};
use sinkd_core::memory::Budget;
use sinkd_util::MIB;

use super::capacity::TARGET_LOAD;
use super::flushing::Batch;
use super::profile::Profile;
use super::workload::Workload;
use super::{Deployment, largest, total};

/// The sink flushes a quarter of the bytes whenever the limit is passed, so buffers hover just
/// under it, and a batch is a little short of its even share. Both figures come from simulating
/// that rule, and the tests hold them against the sink's own task.
const USE_UNDER_PRESSURE: f64 = 0.92;
pub(super) const FILL_UNDER_PRESSURE: f64 = 0.85;

/// A buffer notes where each row ends.
const BYTES_PER_ROW_END: f64 = 16.0;

/// Below this, the program's own size exceeds the setting.
const LEAST_SETTING: usize = 64 * MIB;

/// What a filling buffer takes on average. The last batch's size is allocated at the first record,
/// and the row ends grow by doubling.
pub(super) fn usual(batch: &Batch, records: &Profile) -> f64 {
    let rows = (batch.records * records.rows_per_record).max(1.0);
    let slots = next_power_of_two(rows);
    let ends = BYTES_PER_ROW_END * (slots - slots * slots / (3.0 * rows)).max(4.0);
    (batch.bytes + records.row_bytes + ends) * batch.seconds / batch.period_seconds
}

/// A batch that outgrows the last one doubles its buffer, up to `buffer.size`.
fn at_most(batch: &Batch, records: &Profile, size: usize) -> f64 {
    let slots = next_power_of_two(batch.records * records.rows_per_record).max(4.0);
    (2.0 * batch.bytes).min(size as f64) + 2.0 * records.row_bytes + BYTES_PER_ROW_END * slots
}

fn next_power_of_two(count: f64) -> f64 {
    count.log2().ceil().exp2()
}

pub(super) fn filling_limit(config: &Config) -> f64 {
    Budget::new(Shares::of(config).rows).filling_limit() as f64
}

/// The size at which buffers are capped to fit in `limit`, as the largest are flushed first. `None`
/// if everything fits.
pub(super) fn level(mut wanted: Vec<f64>, limit: f64) -> Option<f64> {
    wanted.sort_by(f64::total_cmp);
    let mut left = limit;
    for (index, bytes) in wanted.iter().enumerate() {
        let share = left / (wanted.len() - index) as f64;
        if *bytes > share {
            return Some(share);
        }
        left -= bytes;
    }
    None
}

/// Predicted memory use of the pod that needs the most.
#[derive(Serialize)]
pub(super) struct Memory {
    /// What the filling buffers take if each reaches its threshold.
    pub filling_bytes: f64,
    pub peak_filling_bytes: f64,
    pub filling_limit_bytes: f64,
    /// Bytes of sealed batches that await a reply, at the assumed latency.
    pub in_flight_bytes: f64,
    /// What `sinkd_buffered_bytes` shows on average, under the present setting.
    pub buffered_bytes: f64,
    /// `buffer.memory`.
    pub setting_bytes: usize,
    pub sufficient_setting_bytes: usize,
    pub is_sufficient: bool,
}

impl Memory {
    /// `pods` has the partitions of each pod, and is not empty.
    pub fn predict(
        config: &Config,
        workload: &Workload,
        pods: &[Vec<usize>],
        deployment: Deployment,
    ) -> Self {
        let each =
            pods.iter().map(|partitions| Self::of_pod(config, workload, partitions, deployment));
        let need = |memory: &Self| {
            (
                memory.sufficient_setting_bytes,
                (memory.peak_filling_bytes + memory.in_flight_bytes) as u64,
            )
        };
        each.max_by_key(need).expect("there is a pod")
    }

    /// `bytes` is the setting that a lake's open files need.
    pub fn with_at_least(self, bytes: usize) -> Self {
        Self {
            sufficient_setting_bytes: self.sufficient_setting_bytes.max(bytes),
            is_sufficient: self.is_sufficient && self.setting_bytes >= bytes,
            ..self
        }
    }

    fn of_pod(
        config: &Config,
        workload: &Workload,
        partitions: &[usize],
        deployment: Deployment,
    ) -> Self {
        let (mut filling, mut peak, mut in_flight, mut compressing) = (0.0, 0.0, Vec::new(), 0.0);
        for &index in partitions {
            let (records, rate) = (workload.records(index), workload.rate(index));
            let thresholds = &workload.topic_of(index).thresholds;
            let Some(batch) = Batch::at_threshold(thresholds, records, rate) else { continue };
            filling += usual(&batch, records);
            peak += at_most(&batch, records, thresholds.size);
            let is_compressed = workload.topic_of(index).delivery().shares_requests;
            let sent_bytes =
                if is_compressed { records.compressed_bytes } else { records.row_bytes };
            in_flight
                .push(rate * (sent_bytes + BYTES_PER_ROW_END) * deployment.assumed_latency_seconds);
            compressing += rate * records.compress_cpu_seconds;
        }
        let in_flight_bytes = total(in_flight.iter().copied());
        // Filling buffers may take half of the rows' share. Of what they leave, one table's sealed
        // batches may take a half, and one partition's a third.
        let sealed = (2.0 * in_flight_bytes).max(3.0 * largest(in_flight)) / TARGET_LOAD;
        // A lake halves the rows' share.
        let rows = (peak + sealed.max(peak)) * if config.lake.is_some() { 2.0 } else { 1.0 };
        let compressors = (compressing / TARGET_LOAD).min(deployment.cores_per_pod).ceil();
        let (shares, limit) = (Shares::of(config), filling_limit(config));
        let needed =
            Shares::memory_for(rows.ceil() as usize, compressors as usize).max(LEAST_SETTING);
        let held = if filling > limit { limit * USE_UNDER_PRESSURE } else { filling };
        Self {
            filling_bytes: filling,
            peak_filling_bytes: peak,
            filling_limit_bytes: limit,
            in_flight_bytes,
            buffered_bytes: (held + in_flight_bytes).min(shares.rows as f64),
            setting_bytes: config.buffer.memory,
            sufficient_setting_bytes: Shares::suggested(needed),
            is_sufficient: config.buffer.memory >= needed,
        }
    }
}
