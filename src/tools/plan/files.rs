//! How large lake files get, and the lag that waiting for them makes.

use serde::Serialize;
use sinkd_config::{Config, Shares};
use sinkd_core::partition::Flush;

use super::footprint::level;
use super::units::{bytes, records, seconds, setting};
use super::workload::Workload;
use super::{largest, total};

#[derive(Serialize)]
pub(super) struct Files {
    /// The threshold that rolls the largest files.
    rolled_by: &'static str,
    largest_bytes: f64,
    files_per_hour: f64,
    longest_wait_seconds: f64,
    /// Average number of records in open files.
    pub buffered_records: f64,
    /// The `buffer.memory` with which no file rolls early, even if all fill in step.
    pub sufficient_setting_bytes: usize,
}

/// A partition's usual file.
struct File {
    rolled_by: Flush,
    bytes: f64,
    /// The partition's data rate, after compression.
    bytes_per_second: f64,
    records_per_second: f64,
}

impl File {
    fn seconds(&self) -> f64 {
        self.bytes / self.bytes_per_second
    }

    fn mean_records(&self) -> f64 {
        self.records_per_second * self.seconds() / 2.0
    }
}

impl Files {
    /// `pods` has the partitions of each pod. `None` if no records go to a lake.
    pub fn predict(config: &Config, workload: &Workload, pods: &[Vec<usize>]) -> Option<Self> {
        let lake = config.lake.as_ref()?;
        let unhurried = |&index: &usize| {
            let rate = workload.rate(index);
            let bytes_per_second = rate * workload.records(index).compressed_bytes;
            let (rolled_by, bytes) = match bytes_per_second * lake.file_time.as_secs_f64() {
                bytes if bytes < lake.file_size as f64 => (Flush::Time, bytes),
                _ => (Flush::Size, lake.file_size as f64),
            };
            let file = File { rolled_by, bytes, bytes_per_second, records_per_second: rate };
            (workload.topic_of(index).delivery().writes_files && bytes > 0.0).then_some(file)
        };
        let room = Shares::open_files(Shares::of(config).files) as f64;
        let (mut files, mut most_wanted) = (Vec::new(), 0.0);
        for pod in pods {
            let mut own = Vec::from_iter(pod.iter().filter_map(unhurried));
            let mut wanted =
                Vec::from_iter(own.iter().map(|file| file.bytes.min(Shares::OPEN_FILE as f64)));
            most_wanted = total(wanted.clone()).max(most_wanted);
            // Rolling the largest staggers the files, so at that moment the others are half full.
            wanted.push(largest(wanted.clone()));
            let most = level(wanted, 2.0 * room).filter(|most| *most < Shares::FILE_PART as f64);
            // A file that gets as far as one part can be uploaded as it grows.
            let most = most.unwrap_or(f64::INFINITY);
            for file in own.iter_mut().filter(|file| file.bytes > most) {
                (file.rolled_by, file.bytes) = (Flush::Memory, most);
            }
            files.extend(own);
        }
        let biggest = files.iter().max_by(|a, b| a.bytes.total_cmp(&b.bytes))?;
        let enough = Shares::memory_for_open_files(most_wanted.ceil() as usize);
        Some(Self {
            rolled_by: biggest.rolled_by.label(),
            largest_bytes: biggest.bytes,
            files_per_hour: total(files.iter().map(|file| 3600.0 / file.seconds())),
            longest_wait_seconds: largest(files.iter().map(File::seconds)),
            buffered_records: total(files.iter().map(File::mean_records)),
            sufficient_setting_bytes: Shares::suggested(enough),
        })
    }

    pub fn describe(&self) -> String {
        let cause = match self.rolled_by {
            "memory" => "early, for want of memory".into(),
            threshold => format!("at lake.file_{threshold}"),
        };
        let remedy = (self.rolled_by == "memory").then(|| {
            let enough = setting(self.sufficient_setting_bytes);
            format!(" With buffer.memory = {enough}, none would roll early.")
        });
        format!(
            "Lake files reach {} and roll {cause}, {} an hour. They add a lag of about {} records \
             by design, as a record waits up to {}.{}",
            bytes(self.largest_bytes),
            records(self.files_per_hour),
            records(self.buffered_records),
            seconds(self.longest_wait_seconds),
            remedy.unwrap_or_default(),
        )
    }
}
