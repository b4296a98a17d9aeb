//! The plan as people read it.

use std::collections::BTreeMap;
use std::fmt::{Display, Formatter, Result};

use super::assignment::Assignment;
use super::capacity::{Limit, TARGET_LOAD, Throughput};
use super::consuming::MeasuredOn;
use super::flushing::Batch;
use super::sample::Origin;
use super::units::{
    bytes, bytes_per_second, cores, counted, exact, percent, records, seconds, setting,
};
use super::{Plan, mean};

const WIDTH: usize = 100;

/// The rest of a longer list is in the JSON.
const LONGEST_LIST: usize = 12;

impl Display for Plan {
    fn fmt(&self, to: &mut Formatter<'_>) -> Result {
        let page = &mut Page::default();
        self.write_premises(page);
        self.write_findings(page);
        self.write_assignments(page);
        self.write_flushing(page);
        self.write_memory(page);
        self.write_capacity(page);
        self.write_needs(page);
        self.write_method(page);
        to.write_str(&page.0)
    }
}

impl Plan {
    fn write_premises(&self, page: &mut Page) {
        let (workload, deployment) = (&self.workload, self.deployment);
        let source = match workload.watched_seconds.filter(|_| !workload.rate_is_given) {
            Some(watched) => format!("watched for {}", seconds(watched)),
            None => "as given".into(),
        };
        page.line(format!(
            "{}, {}, {} records/s ({}), {source}",
            counted(workload.topics.len(), "topic"),
            counted(workload.partitions.len(), "partition"),
            records(workload.records_per_second()),
            bytes_per_second(workload.bytes_per_second())
        ));
        let running = workload
            .group_members
            .map(|members| format!("; the running group has {}", counted(members, "member")));
        page.line(format!(
            "{} of {} and {}{}",
            counted(deployment.pods, "pod"),
            counted(deployment.tasks_per_pod, "task"),
            cores(deployment.cores_per_pod),
            running.unwrap_or_default()
        ));
    }

    fn write_findings(&self, page: &mut Page) {
        page.line("\nFindings");
        if self.findings.is_empty() {
            page.item("Nothing on sinkd's side should hold this traffic up.");
        }
        self.findings.iter().for_each(|finding| page.item(&finding.text));
    }

    fn write_assignments(&self, page: &mut Page) {
        page.line("\nAssignment");
        let rows = self.assignments.iter().map(|assignment| {
            let mark = if assignment.assignor == self.assignor { " (set)" } else { "" };
            [
                format!("{}{mark}", assignment.assignor),
                partition_counts(assignment),
                exact(assignment.idle_tasks),
                percent(assignment.task_load()),
                percent(assignment.pod_load),
                match assignment.lag_growth {
                    0.0 => "keeps up".into(),
                    growth => format!("+{} records/s", records(growth)),
                },
            ]
        });
        let headings =
            ["assignor", "partitions of each task", "idle", "busiest task", "busiest pod", "lag"];
        page.table(headings, rows);

        let assignment = self.assignment();
        let mut tasks: Vec<_> = assignment.tasks.iter().collect();
        tasks.sort_by(|a, b| b.load.total_cmp(&a.load));
        let rows = tasks.into_iter().map(|task| {
            [
                task.pod.to_string(),
                task.task.to_string(),
                exact(task.partitions.len()),
                records(task.records_per_second),
                percent(task.load),
            ]
        });
        page.line("");
        let load = format!("load under {}", self.assignor);
        page.table(["pod", "task", "partitions", "records/s", &load], rows);
        if !assignment.is_exact {
            page.line(
                "  Which task gets which partitions depends on the order in which the tasks join.",
            );
        }
    }

    fn write_flushing(&self, page: &mut Page) {
        let (flushing, workload) = (&self.flushing, &self.workload);
        page.line("\nThresholds and lag");
        // A row for each topic and threshold, with the means over its partitions.
        let mut groups: BTreeMap<_, Vec<&Batch>> = BTreeMap::new();
        for (partition, batch) in workload.partitions.iter().zip(&flushing.batches) {
            if let Some(batch) = batch {
                groups.entry((partition.topic, batch.threshold.label())).or_default().push(batch);
            }
        }
        let rows = groups.into_iter().map(|((topic, threshold), batches)| {
            [
                workload.topics[topic].name.clone(),
                exact(batches.len()),
                threshold.into(),
                seconds(mean(batches.iter().map(|batch| batch.seconds))),
                records(mean(batches.iter().map(|batch| batch.records))),
                bytes(mean(batches.iter().map(|batch| batch.bytes))),
            ]
        });
        if flushing.threshold.is_some() {
            page.table(["topic", "partitions", "fires first", "after", "records", "batch"], rows);
            page.line("");
        }
        let buffered = format!(
            "{} records on average, up to {}; the oldest waits {}",
            records(flushing.buffered_records),
            records(flushing.peak_buffered_records),
            seconds(flushing.longest_wait_seconds)
        );
        page.figure("In buffers", buffered);
        page.figure("On their way", format!("{} records", records(flushing.unconfirmed_records)));
        let uncommitted = records(flushing.uncommitted_records);
        let uncommitted = format!("{uncommitted} records, which only Kafka's own tools count");
        page.figure("Not yet committed", uncommitted);
        if let Some(lag) = workload.current_lag_records {
            page.figure("The group's lag now", counted(lag as usize, "record"));
        }
    }

    fn write_memory(&self, page: &mut Page) {
        let memory = &self.memory;
        page.line("\nMemory, in the pod that needs most");
        let filling = format!(
            "{}, up to {}; they may take {}",
            bytes(memory.filling_bytes),
            bytes(memory.peak_filling_bytes),
            bytes(memory.filling_limit_bytes)
        );
        page.figure("Buffers need", filling);
        page.figure("On their way", bytes(memory.in_flight_bytes));
        let verdict = if memory.is_sufficient { "enough" } else { "too little" };
        let (set, enough) =
            (setting(memory.setting_bytes), setting(memory.sufficient_setting_bytes));
        page.figure("buffer.memory", format!("{set} is {verdict}; {enough} would suffice"));
    }

    fn write_capacity(&self, page: &mut Page) {
        page.line("\nCapacity, at this machine's speed");
        page.figure("One core", throughput(self.capacity.per_core));
        let per_task = throughput(self.capacity.per_task);
        page.figure("One task", format!("{per_task}, with the pod's cores to itself"));
    }

    fn write_needs(&self, page: &mut Page) {
        let (needs, workload) = (&self.needs, &self.workload);
        let target = percent(TARGET_LOAD);
        page.line(format!("\nNeeded, to stay under {target} load with any assignor but range"));
        page.line(format!(
            "  {} of {}, using {} in all",
            counted(needs.pods, "pod"),
            counted(needs.tasks_per_pod, "task"),
            cores((needs.cores * TARGET_LOAD * 100.0).ceil() / 100.0)
        ));
        let topics = workload.topics.iter().zip(&self.capacity.per_partition);
        let mut topics: Vec<_> = topics.zip(&needs.partitions).collect();
        topics
            .sort_by_key(|((topic, _), needed)| topic.partitions.len() as i128 - **needed as i128);
        let rows = topics.into_iter().map(|((topic, capacity), &needed)| {
            let limit = match capacity.limited_by {
                Limit::Task => "one task",
                Limit::ChannelBytes => "named.bytes_per_second",
                Limit::ChannelRequests => "named.requests_per_second",
                Limit::ChannelLatency => "one request at a time",
            };
            [
                topic.name.clone(),
                throughput(capacity.most),
                limit.into(),
                exact(topic.partitions.len()),
                exact(needed),
            ]
        });
        page.line("");
        page.table(["topic", "one partition carries", "limited by", "partitions", "needed"], rows);
    }

    fn write_method(&self, page: &mut Page) {
        let (workload, consuming) = (&self.workload, self.workload.consuming);
        page.line("\nHow this was measured");
        let origin = match workload.sample_origin {
            Origin::Topics => "the topics' newest records",
            Origin::File => "the file's records",
            Origin::MadeUp => "made-up RESORT_SALES rows, not your records",
        };
        page.item(&format!(
            "The sample is {origin}: {} of them. A value of {} makes a row of {}. MB/s \
             count values.",
            exact(workload.sampled_records),
            bytes(workload.mean(|records| records.value_bytes)),
            bytes(workload.mean(|records| records.row_bytes))
        ));
        let broker = match consuming.measured_on {
            MeasuredOn::Brokers => "your brokers",
            MeasuredOn::EmbeddedBroker => {
                "a broker inside this process, without TLS or compression"
            }
        };
        page.item(&format!(
            "A record takes {} of CPU to consume (from {broker}), {} to encode and {} to \
             compress. Sending is not timed.",
            seconds(consuming.fetch_cpu_seconds + consuming.poll_cpu_seconds),
            seconds(workload.mean(|records| records.encode_cpu_seconds)),
            seconds(workload.mean(|records| records.compress_cpu_seconds))
        ));
        page.item(&format!(
            "Snowflake's side is not measured, nor is a lake's or the network. The destination is \
             assumed to answer in {} (--latency), and never to throttle.",
            seconds(self.deployment.assumed_latency_seconds)
        ));
        if cfg!(debug_assertions) {
            page.item("This is a debug build. A release build is several times faster.");
        }
        for caveat in workload.caveats.iter().take(LONGEST_LIST) {
            page.item(&format!("Note: {caveat}."));
        }
        page.note_left_out(workload.caveats.len());
    }
}

fn throughput(most: Throughput) -> String {
    let Throughput { records_per_second: rate, bytes_per_second: bytes } = most;
    format!("{} records/s ({})", records(rate), bytes_per_second(bytes))
}

/// Such as "6 6 0 0", or for many tasks "3 (40 tasks), 2 (60 tasks)".
fn partition_counts(assignment: &Assignment) -> String {
    let mut counts: Vec<_> = assignment.tasks.iter().map(|task| task.partitions.len()).collect();
    counts.sort_by(|a, b| b.cmp(a));
    let runs: Vec<_> = counts.chunk_by(|a, b| a == b).collect();
    if counts.len() <= LONGEST_LIST {
        counts.iter().map(usize::to_string).collect::<Vec<_>>().join(" ")
    } else if runs.len() <= 3 {
        let describe = |run: &[usize]| format!("{} ({})", run[0], counted(run.len(), "task"));
        Vec::from_iter(runs.into_iter().map(describe)).join(", ")
    } else {
        format!("from {} to {}", counts[counts.len() - 1], counts[0])
    }
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn line(&mut self, text: impl Display) {
        self.0 += &format!("{text}\n");
    }

    fn figure(&mut self, label: &str, value: String) {
        self.line(format!("  {label:<21}{value}"));
    }

    /// Wraps, but never next to an `=`, so that a setting can be copied.
    fn item(&mut self, text: &str) {
        let words: Vec<_> = text.split(' ').collect();
        let mut line = String::from("  -");
        for phrase in words.chunk_by(|a, b| *a == "=" || *b == "=").map(|words| words.join(" ")) {
            let column = line.chars().count();
            if column + 1 + phrase.chars().count() > WIDTH && column > 3 {
                self.line(std::mem::replace(&mut line, "   ".into()));
            }
            line += &format!(" {phrase}");
        }
        self.line(line);
    }

    fn table<const N: usize>(
        &mut self,
        headings: [&str; N],
        rows: impl ExactSizeIterator<Item = [String; N]>,
    ) {
        let count = rows.len();
        for line in sinkd_util::words::table(headings, rows.take(LONGEST_LIST), N).lines() {
            self.line(format!("  {line}"));
        }
        self.note_left_out(count);
    }

    fn note_left_out(&mut self, count: usize) {
        if count > LONGEST_LIST {
            self.line(format!("  and {} more, which --json lists", exact(count - LONGEST_LIST)));
        }
    }
}
