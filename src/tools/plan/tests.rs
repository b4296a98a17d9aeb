//! The arithmetic, on records whose cost is known.

mod buffers;

use serde_json::{Value, json};

use super::consuming::{Consuming, MeasuredOn};
use super::profile::Profile;
use super::sample::Origin;
use super::*;

/// A task handles 1,000,000 of these records a second, and a core 500,000.
const RECORDS: Profile = Profile {
    value_bytes: 300.0,
    row_bytes: 500.0,
    compressed_bytes: 50.0,
    rows_per_record: 1.0,
    encode_cpu_seconds: 0.6e-6,
    compress_cpu_seconds: 0.8e-6,
};
const CONSUMING: Consuming = Consuming {
    measured_on: MeasuredOn::Brokers,
    fetch_cpu_seconds: 0.2e-6,
    poll_cpu_seconds: 0.4e-6,
};

const ROOMY: Deployment =
    Deployment { pods: 1, tasks_per_pod: 1, cores_per_pod: 16.0, assumed_latency_seconds: 0.01 };

/// `topics` has the rate of each partition. `settings` continues the `[kafka]` section.
fn plan(settings: &str, topics: &[Vec<f64>], deployment: Deployment) -> Plan {
    let config = sinkd_config::testing::parse_with(settings, &[]).unwrap();
    let mut workload = Workload::new(Origin::File, 1000, CONSUMING);
    for (index, rates) in topics.iter().enumerate() {
        let name = format!("t{index}");
        workload.add_topic(&name, &config.routes.resolve(&name).unwrap(), RECORDS, rates);
    }
    Plan::new(&config, workload, deployment)
}

fn finding<'a>(plan: &'a Plan, kind: &str) -> &'a str {
    plan.findings.iter().find(|finding| finding.kind == kind).map_or("", |finding| &finding.text)
}

#[test]
fn more_pods_do_not_help_the_range_assignor_and_another_assignor_does() {
    let topics = vec![vec![200_000.0; 2]; 6];
    for pods in [2, 4] {
        let plan =
            plan("assignor = 'range'", &topics, Deployment { pods, tasks_per_pod: 3, ..ROOMY });
        assert_eq!(plan.assignment().idle_tasks, pods * 3 - 2);
        assert_eq!(plan.assignment().lag_growth.round(), 400_000.0);
        assert!(finding(&plan, "falls_behind").contains("120% of the busiest task"));
        assert!(finding(&plan, "idle_tasks").ends_with("and keeps up."));
        assert_eq!(finding(&plan, "size"), "");
        assert_eq!((plan.needs.pods, plan.needs.tasks_per_pod), (1, 4));
    }
}

#[test]
fn advice_that_range_cannot_use_names_the_assignor_first() {
    let (range, topics) = ("assignor = 'range'", vec![vec![600_000.0; 2]; 6]);
    for tasks_per_pod in [1, 2, 3] {
        let plan = plan(range, &topics, Deployment { tasks_per_pod, ..ROOMY });
        assert!(plan.findings[0].text.contains("set kafka.assignor"));
        assert!(plan.findings[0].text.contains("needs 12 tasks, and range would use only 2"));
        assert!(finding(&plan, "size").starts_with("Once kafka.assignor is changed, run 2 pods"));
    }
    // Another assignor is set, or would not help the only topic.
    for (settings, topics) in [("", topics), (range, vec![vec![3e6; 2]])] {
        let plan = plan(settings, &topics, ROOMY);
        assert_eq!(finding(&plan, "assignor"), "");
        assert!(finding(&plan, "size").starts_with("Run "));
    }
}

#[test]
fn static_members_fill_one_pod_before_the_next() {
    let deployment = Deployment { pods: 2, tasks_per_pod: 2, ..ROOMY };
    let pods = |client| {
        let plan = plan(&format!("assignor = 'range'\n{client}"), &[vec![1.0; 2]], deployment);
        plan.assignment().partitions_by_pod()
    };
    assert_eq!(pods(""), [[0], [1]]);
    assert_eq!(pods("client.'group.instance.id' = 'a'"), [vec![0, 1], vec![]]);
}

#[test]
fn what_is_said_to_be_needed_is_enough() {
    for (rate, cores_per_pod) in [(1e3, 1.0), (2e5, 0.5), (5e6, 2.0), (4e7, 8.0)] {
        let deployment = Deployment { cores_per_pod, ..ROOMY };
        let Needs { pods, tasks_per_pod, partitions, .. } =
            plan("", &[vec![rate; 1]], deployment).needs;
        let rates = vec![rate / partitions[0] as f64; partitions[0]];
        let sized = plan("", &[rates], Deployment { pods, tasks_per_pod, ..deployment });
        assert_eq!(sized.assignment().lag_growth, 0.0, "at {rate} records/s");
        assert_eq!([finding(&sized, "size"), finding(&sized, "partitions")], ["", ""]);
    }
}

#[test]
fn a_named_channel_carries_the_least_of_its_limits() {
    let most = |named: &str, assumed_latency_seconds| {
        let settings = format!("[defaults]\ndestination = 'named'\n[named]\n{named}");
        let plan =
            plan(&settings, &[vec![50_000.0; 2]], Deployment { assumed_latency_seconds, ..ROOMY });
        assert!(finding(&plan, "falls_behind").contains("named channel"));
        let partition = &plan.capacity.per_partition[0];
        (partition.limited_by, partition.most.records_per_second, plan.needs.partitions[0])
    };
    assert_eq!(most("", 0.1), (capacity::Limit::ChannelBytes, 40_000.0, 4));
    assert_eq!(most("", 0.5), (capacity::Limit::ChannelLatency, 16_000.0, 9));
    assert_eq!(
        most("requests_per_second = 1", 0.1),
        (capacity::Limit::ChannelRequests, 8000.0, 18)
    );
}

#[test]
fn an_uneven_topic_is_not_told_to_add_partitions() {
    let plan = plan("", &[vec![900_000.0, 0.0, 100_000.0]], ROOMY);
    assert!(finding(&plan, "hot_partition").starts_with("t0 partition 0 gets 90%"));
    assert_eq!(finding(&plan, "partitions"), "");
}

#[test]
fn busy_partitions_that_share_a_pod_are_named_with_the_assignor_that_parts_them() {
    let (topics, pods) = ([vec![4e5, 4e5, 1e4, 1e4]], Deployment { pods: 2, ..ROOMY });
    let together = plan("assignor = 'range'", &topics, pods);
    let text = finding(&together, "imbalance");
    assert!(text.contains("pod 0 has 98%") && text.contains("t0 partition 1 (49%)"), "{text}");
    assert!(text.contains("kafka.assignor = \"roundrobin\""), "{text}");
    assert_eq!(finding(&plan("assignor = 'roundrobin'", &topics, pods), "imbalance"), "");
}

#[test]
fn a_long_flush_time_makes_lag_only_until_another_threshold_fires() {
    let flushing = |buffer: &str| {
        let plan =
            plan(&format!("[buffer]\nflush_time = '300s'\n{buffer}"), &[vec![100.0; 10]], ROOMY);
        let Flushing { threshold, longest_wait_seconds, buffered_records, .. } = plan.flushing;
        (
            threshold.unwrap().label(),
            longest_wait_seconds.round(),
            (buffered_records / 1000.0).round(),
        )
    };
    assert_eq!(flushing(""), ("size", 21.0, 10.0));
    assert_eq!(flushing("count = 1001"), ("count", 10.0, 5.0));
    assert_eq!(flushing("size = '1GiB'\nmemory = '2GiB'"), ("time", 300.0, 150.0));
    // 58 MiB holds about a third of what 300 seconds bring.
    assert_eq!(flushing("size = '1GiB'"), ("memory", 101.0, 51.0));
}

#[test]
fn extreme_traffic_gives_finite_figures() {
    fn has_null(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(has_null),
            Value::Object(fields) => fields.values().any(has_null),
            other => other.is_null(),
        }
    }
    for settings in [
        "",
        "[buffer]\ncount = 1",
        "[buffer]\nsize = '1TiB'\nflush_time = '24h'",
        "[defaults]\ndestination = 'named'\n[named]\nbytes_per_second = 1",
    ] {
        for rate in [1e-9, 1.0, 1e12] {
            let plan =
                plan(settings, &[vec![rate; 3]], Deployment { cores_per_pod: 0.01, ..ROOMY });
            // JSON has null for what is not finite.
            let figures =
                json!([plan.assignments, plan.flushing, plan.memory, plan.capacity, plan.needs]);
            assert!(!has_null(&figures), "{figures}");
            assert!(!plan.to_string().contains("NaN"));
        }
    }
}

#[test]
fn lag_beyond_the_design_is_pointed_out_only_for_the_group_that_was_planned() {
    let config = sinkd_config::testing::parse_with("", &[]).unwrap();
    let is_pointed_out = |members, lag| {
        let mut workload = plan("", &[vec![1000.0]], ROOMY).workload;
        (workload.group_members, workload.current_lag_records) = (Some(members), Some(lag));
        !finding(&Plan::new(&config, workload, ROOMY), "unexplained_lag").is_empty()
    };
    assert!(is_pointed_out(1, 1_000_000));
    assert!(!is_pointed_out(1, 2000) && !is_pointed_out(2, 1_000_000));
}

#[test]
fn the_suggested_memory_has_room_for_a_lakes_open_files() {
    let settings = "[defaults]\ndestination = 'lake'\n[lake]\nurl = 's3://b'";
    for (partitions, expected) in [(16, (256, true)), (17, (272, false))] {
        let memory = plan(settings, &[vec![2000.0; partitions]], ROOMY).memory;
        assert_eq!((memory.sufficient_setting_bytes >> 20, memory.is_sufficient), expected);
    }
}

#[test]
fn lake_files_are_as_large_as_time_size_and_memory_allow() {
    let files = |memory: &str, rates: Vec<f64>| {
        let settings = format!(
            "[defaults]\ndestination = 'lake'\n[lake]\nurl = 's3://b'\n[buffer]\nmemory = '{memory}'"
        );
        let files = json!(plan(&settings, &[rates], ROOMY))["files"].take();
        let mib = |key: &str| (files[key].as_f64().unwrap() / f64::from(1 << 20)).round();
        json!([files["rolled_by"], mib("largest_bytes"), mib("sufficient_setting_bytes")])
    };
    assert_eq!(files("256MiB", vec![1000.0]), json!(["time", 14.0, 16.0]));
    assert_eq!(files("256MiB", vec![50_000.0; 12]), json!(["size", 128.0, 192.0]));
    assert_eq!(files("256MiB", vec![50_000.0; 63]), json!(["memory", 3.0, 1008.0]));
    assert_eq!(files("1008MiB", vec![50_000.0; 63]), json!(["size", 128.0, 1008.0]));
}
