//! SIGTERM and Ctrl-C.

use serde_json::json;

use crate::support::kafka::Kafka;
use crate::support::sink::Sink;
use crate::support::{Rig, wait_eq};

const PATIENT: &str = "kafka.drain_timeout = '60s'";
const HASTY: &str = "kafka.drain_timeout = '5s'";

/// A sink with ten records in its buffer.
fn buffering(kafka: Kafka, drain: &str) -> (Rig, String, Sink) {
    let mut rig = Rig::new(kafka);
    let topic = rig.set("buffer.flush_time = '1h'").set(drain).topic(1);
    // Left to itself, closing the consumer could take this long.
    rig.set("kafka.client.session.timeout.ms = 300000");
    rig.kafka.produce(&topic, 0..1, 0..10);
    let sink = rig.start();
    wait_eq(Some(10), || sink.metric("sinkd_lag_records", &["buffered"]));
    (rig, topic, sink)
}

#[test]
fn each_signal_flushes_commits_and_exits_0() {
    for signal in [libc::SIGTERM, libc::SIGINT] {
        let (rig, topic, mut sink) = buffering(Kafka::any(), PATIENT);
        rig.emulator.fault(json!({"do": "hold"}));
        sink.signal(signal);
        wait_eq((503, "stopping\n".into()), || sink.get("/readyz"));
        rig.emulator.clear_faults();
        assert_eq!(sink.wait_for_exit(), Some(0));
        assert_eq!((rig.commits(&topic), rig.landed(&topic)), (vec![10], Vec::from_iter(0..10)));
    }
}

#[test]
#[ignore = "needs Apache Kafka"]
fn a_stop_leaves_the_group_also_for_a_task_with_no_partition() {
    for assignor in ["cooperative", "range", "uniform"] {
        let settings = format!("{PATIENT}\nkafka.tasks = 2\nkafka.assignor = '{assignor}'");
        let (rig, _, sink) = buffering(Kafka::real(), &settings);
        wait_eq(json!([2, false]), || {
            let group = sink.status()["group"].take();
            json!([group["members"].as_array().map(Vec::len), group["rebalancing"]])
        });
        sink.stop();
        // Refused while the group has a member.
        rig.kafka.delete_group(&rig.group());
    }
}

#[test]
fn with_snowflake_away_a_stop_says_what_will_be_replayed() {
    let (rig, topic, mut sink) = buffering(Kafka::any(), HASTY);
    rig.emulator.fault(json!({"do": "hold"}));
    sink.signal(libc::SIGTERM);
    assert_eq!((sink.wait_for_exit(), rig.commits(&topic)), (Some(1), vec![0]));
    sink.wait_for_log("offsets 0 to 9 were read but not committed");
}

#[test]
fn with_the_brokers_away_a_stop_still_ends() {
    if crate::support::process::ran_alone() {
        return;
    }
    let (rig, topic, mut sink) = buffering(Kafka::mock(), HASTY);
    rig.kafka.mock_cluster().unwrap().broker_down(1).unwrap();
    sink.signal(libc::SIGTERM);
    assert_eq!(sink.wait_for_exit(), Some(1));
    sink.wait_for_log("offsets 0 to 9 were read but not committed");
    assert_eq!(rig.landed(&topic), Vec::from_iter(0..10));
}

#[test]
#[ignore = "needs Apache Kafka"]
fn just_after_its_topic_is_deleted_a_stop_still_ends() {
    let (rig, topic, mut sink) = buffering(Kafka::real(), HASTY);
    sink.signal(libc::SIGSTOP);
    rig.kafka.delete_topic(&topic);
    sink.signal(libc::SIGTERM);
    sink.signal(libc::SIGCONT);
    assert!(matches!(sink.wait_for_exit(), Some(0 | 1)));
    sink.wait_for_log("offsets 0 to 9 were read but not committed");
}
