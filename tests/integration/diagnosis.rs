//! Each cause of lag is staged, and has to be the one that is named.

use std::time::Duration;

use rdkafka::mocking::MockCoordinator;
use rdkafka::producer::Producer;
use serde_json::{Value, json};

use crate::support::emulator::Emulator;
use crate::support::kafka::{Kafka, free_port, noisy_record, produce_through, producer};
use crate::support::process::printed;
use crate::support::registry::Registry;
use crate::support::sink::{Sink, sinkd};
use crate::support::{PATIENCE, Rig, wait_eq, wait_for, wait_until};

/// Waits until `cause` is named, and returns that diagnosis.
#[track_caller]
fn named(sink: &Sink, cause: &str) -> Value {
    let mut diagnosis = Value::Null;
    wait_eq(json!(cause), || {
        diagnosis = sink.status()["diagnosis"].take();
        diagnosis["cause"].clone()
    });
    diagnosis
}

#[track_caller]
fn assert_says(diagnosis: &Value, part: &str, text: &str) {
    assert!(diagnosis[part].to_string().contains(text), "no {text:?} in {diagnosis:#}");
}

/// Each change of the named cause, until `is_over` says so of a status.
#[track_caller]
fn causes_until(sink: &Sink, mut is_over: impl FnMut(&Value) -> bool) -> Vec<String> {
    let mut causes = Vec::new();
    wait_until("the end of the scene", || {
        let status = sink.status();
        causes.push(status["diagnosis"]["cause"].as_str().unwrap().to_owned());
        is_over(&status)
    });
    causes.dedup();
    causes
}

/// A sink that has delivered ten records of one partition, and says that all is well.
fn healthy(mut rig: Rig) -> (Rig, String, Sink) {
    let topic = rig.topic(1);
    rig.kafka.produce(&topic, 0..1, 0..10);
    let sink = rig.start();
    rig.expect_exactly(&topic, 0..10);
    wait_eq(json!(0), || named(&sink, "none")["catch_up_seconds"].take());
    (rig, topic, sink)
}

/// The exit code of `sinkd status`, and all that it printed.
fn status_command(args: &[&str]) -> (Option<i32>, String) {
    let output = sinkd().arg("status").args(args).output().unwrap();
    printed(&output)
}

#[test]
#[ignore = "needs Apache Kafka"]
fn idle_tasks_are_counted_across_the_group_even_where_every_task_has_work() {
    let mut rig = Rig::new(Kafka::real());
    (0..6).for_each(|_| drop(rig.topic(2)));
    // Range goes by the members' ids, which start with these.
    let busy =
        rig.set("kafka.assignor = 'range'\nkafka.tasks = 2\nkafka.client.client.id = 'a'").start();
    let idle = rig.set("kafka.tasks = 4\nkafka.client.client.id = 'b'").start();
    for sink in [&busy, &idle] {
        wait_eq(Some(4), || sink.metric("sinkd_group_idle_tasks", &[]));
        let diagnosis = named(sink, "idle_tasks");
        assert_says(&diagnosis, "summary", "4 of 6 tasks are idle: the range assignor");
        assert_says(&diagnosis, "evidence", "6, 6, 0, 0, 0, 0");
        assert_eq!(diagnosis["setting"], "kafka.assignor");
    }
    assert_eq!(busy.tasks().iter().map(Vec::len).collect::<Vec<_>>(), [6, 6]);

    busy.stop();
    idle.stop();
    let sink = rig.set("kafka.assignor = 'cooperative'\nkafka.tasks = 6").start();
    wait_eq([Some(6), Some(0)], || {
        ["sinkd_group_tasks", "sinkd_group_idle_tasks"].map(|name| sink.metric(name, &[]))
    });
    assert_eq!(named(&sink, "none")["also"], json!([]));
}

#[test]
#[ignore = "needs Apache Kafka"]
fn the_new_protocol_s_group_is_described_too() {
    let mut rig = Rig::new(Kafka::real());
    rig.topic(2);
    let sink = rig.set("kafka.assignor = 'uniform'\nkafka.tasks = 3").start();
    let spare = wait_for("a note", || sink.status()["diagnosis"]["also"].get(0).cloned());
    assert_says(&spare, "summary", "1 of 3 tasks are idle: the group has more tasks");
    assert_says(&spare, "evidence", "the group's tasks");
}

#[test]
fn a_long_flush_time_is_lag_by_design_and_the_command_says_so() {
    let mut rig = Rig::new(Kafka::any());
    let (topic, port) = (rig.topic(1), free_port());
    rig.kafka.produce(&topic, 0..1, 0..1234);
    let sink =
        rig.set(&format!("buffer.flush_time = '300s'\nhttp.listen = '127.0.0.1:{port}'")).start();
    let diagnosis = named(&sink, "buffering");
    assert_says(&diagnosis, "evidence", "1,234 of 1,234 records");
    assert_eq!(
        (&diagnosis["setting"], &diagnosis["catch_up_seconds"]),
        (&json!("buffer.flush_time"), &json!(0))
    );
    assert_eq!(sink.metric("sinkd_diagnosis", &["buffering"]), Some(1));
    assert_eq!(sink.metric("sinkd_diagnosis", &[]), Some(1));

    let address = format!("127.0.0.1:{port}");
    let (code, text) = status_command(&["--url", &address]);
    assert_eq!(code, Some(0), "{text}");
    for expected in ["buffering: ", "buffer.flush_time from 5m", "0 unread, 1,234 buffered", &topic]
    {
        assert!(text.contains(expected), "no {expected:?} in {text}");
    }
    let json: Value =
        serde_json::from_str(&status_command(&["--json", "--url", &address]).1).unwrap();
    assert_eq!(json["lag"]["buffered"], 1234);

    // One that is not a sink does not hide the others.
    let (code, text) = status_command(&["--url", rig.emulator.url(), "--url", &address]);
    assert!(
        code == Some(1) && text.contains("buffering: ") && text.contains("Is sinkd running"),
        "{text}"
    );
    sink.stop();
    let (code, text) = status_command(&["--url", &address]);
    assert!(code == Some(1) && text.contains("no answer"), "{text}");
}

#[test]
fn refusals_name_throttling_or_an_outage_until_they_end() {
    let (mut rig, topic, sink) = healthy(Rig::new(Kafka::any()));
    for (end, status, cause) in [(20, 429, "throttled"), (30, 503, "destination_down")] {
        rig.emulator.fault(json!({"do": "status", "status": status}));
        rig.kafka.produce(&topic, 0..1, end - 10..end);
        named(&sink, cause);
        wait_until("Snowflake's answer as evidence", || {
            named(&sink, cause)["evidence"].to_string().contains(&format!("answered {status}"))
        });
        rig.emulator.clear_faults();
        rig.wait_for_commit(&topic, end);
    }
    named(&sink, "none");

    rig.emulator.kill();
    rig.kafka.produce(&topic, 0..1, 30..40);
    wait_eq(json!("snowflake.url"), || named(&sink, "destination_down")["setting"].take());
    assert_eq!(named(&sink, "destination_down")["catch_up_seconds"], Value::Null);
}

#[test]
fn late_answers_and_missing_ones_name_a_slow_destination() {
    let (rig, topic, sink) = healthy(Rig::new(Kafka::any()));
    rig.emulator.fault(json!({"do": "hold"}));
    rig.kafka.produce(&topic, 0..1, 10..20);
    assert_says(&named(&sink, "destination_slow"), "evidence", "10 records are unconfirmed");

    rig.emulator.clear_faults();
    rig.emulator.fault(json!({"do": "delay", "delay": "2s"}));
    let mut next = 20;
    let diagnosis = wait_for("the latency as evidence", || {
        rig.kafka.produce(&topic, 0..1, next..next + 1);
        next += 1;
        let diagnosis = sink.status()["diagnosis"].take();
        let has_latency = diagnosis["evidence"].to_string().contains("an append took");
        (diagnosis["cause"] == "destination_slow" && has_latency).then_some(diagnosis)
    });
    assert_eq!(diagnosis["setting"], Value::Null);
}

#[test]
fn a_full_named_channel_is_named_with_the_time_to_catch_up() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.named().set("named.bytes_per_second = '100KB'\nbuffer.count = 100").topic(1);
    rig.kafka.produce(&topic, 0..1, 0..50_000);
    let sink = rig.start();
    assert_eq!(named(&sink, "channel_limit")["setting"], "named.bytes_per_second");

    let status = wait_for("an estimate", || {
        Some(sink.status()).filter(|status| status["diagnosis"]["catch_up_seconds"].is_u64())
    });
    let [backlog, rate, estimate] =
        ["/lag/unconfirmed", "/rates/delivered", "/diagnosis/catch_up_seconds"]
            .map(|figure| status.pointer(figure).unwrap().as_f64().unwrap());
    assert!(backlog > 0.0 && (estimate - backlog / rate).abs() <= 1.0, "{status:#}");
}

#[test]
fn a_held_partition_is_named_with_its_reason() {
    let (rig, topic, sink) = healthy(Rig::new(Kafka::any()));
    rig.kafka.produce_values(&topic, &[Some("{broken")]);
    sink.wait_for_hold(&topic);
    let diagnosis = sink.status()["diagnosis"].take();
    assert_eq!(
        (&diagnosis["cause"], &diagnosis["setting"]),
        (&json!("held"), &json!("errors.tolerance"))
    );
    assert_says(&diagnosis, "advice", "bad record at offset 10");
}

#[test]
#[ignore = "needs Apache Kafka"]
fn a_budget_too_small_for_the_round_trip_names_memory() {
    let mut rig = Rig::with(Kafka::real(), Emulator::start(&["--discard"]));
    let topic = rig.set("buffer.memory = '32MiB'").topic(1);
    rig.emulator.fault(json!({"do": "delay", "delay": "400ms"}));
    let (sink, writer) = (rig.start(), producer(&rig.kafka.address, &[]));
    // Made once, or on a busy machine the sink would outrun the making.
    let records = [(); 250].map(|()| noisy_record());
    let mut diagnosis = Value::Null;
    wait_eq(json!("memory"), || {
        let mut status = sink.status();
        if status["lag"]["unread"].as_i64() < Some(1500) {
            produce_through(&writer, &topic, 0..1, 0..250, |at| records[at as usize].clone());
        }
        diagnosis = status["diagnosis"].take();
        diagnosis["cause"].clone()
    });
    assert_says(&diagnosis, "evidence", "waited for memory");
    assert_eq!(diagnosis["setting"], "buffer.memory");
}

#[test]
#[ignore = "needs Apache Kafka"]
fn records_that_take_long_to_check_name_the_cpu() {
    let mut rig = Rig::new(Kafka::real());
    let topic = rig.set("errors.tolerance = 'all'").topic(2);
    // Broken at the last byte, so that the emulator is spared and only the task has work.
    let record = format!(r#"{{"A":[{}"#, "1,".repeat(50_000));
    let (writer, sink) =
        (producer(&rig.kafka.address, &[("compression.type", "lz4")]), rig.start());
    let diagnosis = wait_for("the CPU to be named", || {
        let mut status = sink.status();
        if status["lag"]["unread"].as_i64() < Some(2000) {
            produce_through(&writer, &topic, 0..2, 0..500, |_| record.clone());
        }
        Some(status["diagnosis"].take()).filter(|diagnosis| diagnosis["cause"] == "cpu")
    });
    assert_says(&diagnosis, "evidence", "task 0 works");
    wait_until("busy time", || sink.metric("sinkd_task_busy_seconds_total", &[]) >= Some(2));
}

#[test]
fn a_slow_broker_and_an_absent_one_name_the_fetch() {
    if crate::support::process::ran_alone() {
        return;
    }
    let (rig, topic, sink) = healthy(Rig::new(Kafka::mock()));
    // The mock cluster hands over one batch in each fetch.
    let writer = producer(&rig.kafka.address, &[("batch.num.messages", "1")]);
    sink.signal(libc::SIGSTOP);
    produce_through(&writer, &topic, 0..1, 0..1000, |_| "{}".into());
    let cluster = rig.kafka.mock_cluster().unwrap();
    cluster.broker_round_trip_time(1, Duration::from_millis(100)).unwrap();
    sink.signal(libc::SIGCONT);
    assert_says(&named(&sink, "fetch"), "summary", "Kafka is slow");

    cluster.broker_down(1).unwrap();
    wait_eq(json!("kafka.brokers"), || named(&sink, "fetch")["setting"].take());
    // A call that outlives its wait must not abort the process when the broker is back.
    sink.wait_for_log("the group: Admin operation error: OperationTimedOut");
    assert!(!sink.log().contains("tasks are idle"));
    cluster.broker_up(1).unwrap();
    wait_eq((1, Some(0)), || {
        (sink.count_in_state("running"), sink.metric("sinkd_kafka_trouble", &[]))
    });
}

#[test]
#[ignore = "needs Apache Kafka"]
fn a_frozen_member_that_holds_up_the_group_names_rebalancing() {
    let mut rig = Rig::new(Kafka::real());
    rig.set("kafka.assignor = 'roundrobin'\nkafka.client.session.timeout.ms = 60000").topic(4);
    let (sink, frozen) = (rig.start(), rig.start());
    wait_eq(2, || sink.count_in_state("running"));
    named(&sink, "none");
    frozen.signal(libc::SIGSTOP);
    let _newcomer = rig.start();
    assert_says(&named(&sink, "rebalancing"), "evidence", "a rebalance is under way");
    frozen.signal(libc::SIGCONT);
    named(&sink, "none");
}

#[test]
#[ignore = "waits out several of Kafka's timeouts"]
fn a_broker_out_of_reach_is_named_and_hides_only_its_own_partitions() {
    let mut rig = Rig::new(Kafka::mock_of(2));
    let (topic, group) = (rig.topic(2), rig.group());
    let cluster = rig.kafka.mock_cluster().unwrap();
    cluster.coordinator(MockCoordinator::Group(group), 1).unwrap();
    for partition in [0, 1] {
        cluster.partition_leader(&topic, partition, Some(partition + 1)).unwrap();
    }
    let sink = rig.start();
    wait_eq(2, || sink.count_in_state("running"));
    cluster.broker_round_trip_time(2, Duration::from_secs(600)).unwrap();
    rig.kafka.produce(&topic, 0..1, 0..10);
    wait_eq(Some(1), || sink.metric("sinkd_kafka_trouble", &["leaders"]));
    assert_says(&named(&sink, "fetch"), "evidence", "partition 1 is on broker 2");
    wait_eq(json!(10), || sink.partition(&topic, 0)["log"]["end"].take());
}

#[test]
#[ignore = "needs Apache Kafka"]
fn records_behind_an_open_transaction_are_counted_and_named() {
    let (rig, topic, sink) = healthy(Rig::new(Kafka::real()));
    let writer = producer(&rig.kafka.address, &[("transactional.id", &rig.name)]);
    writer.init_transactions(PATIENCE).unwrap();
    writer.begin_transaction().unwrap();
    produce_through(&writer, &topic, 0..1, 10..11, |_| "{}".into());
    rig.kafka.produce(&topic, 0..1, 11..60);
    wait_eq(Some(50), || sink.metric("sinkd_behind_transaction_records", &[]));
    assert_says(&named(&sink, "fetch"), "evidence", "50 records from offset 10");
    writer.commit_transaction(PATIENCE).unwrap();
    named(&sink, "none");
}

#[test]
fn the_command_names_a_copy_that_has_all_the_traffic() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.topic(2);
    let sinks = [rig.start(), rig.start()];
    wait_eq([1, 1], || sinks.each_ref().map(|sink| sink.count_in_state("running")));
    let mut next = 0;
    let text = wait_for("the imbalance", || {
        rig.kafka.produce(&topic, 0..1, next..next + 10);
        next += 10;
        let (_, text) = status_command(&["--url", sinks[0].url(), "--url", sinks[1].url()]);
        text.contains("The load is uneven").then_some(text)
    });
    assert!(text.contains(&format!("{topic} partition 0 (100%). No assignor can split")), "{text}");
}

#[test]
fn rejected_rows_do_not_pass_for_health() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.topic(1);
    rig.emulator.fault(json!({"do": "reject_rows"}));
    rig.kafka.produce(&topic, 0..1, 0..7);
    let sink = rig.start();
    assert_says(&named(&sink, "rejected"), "evidence", "_T0: 7 rows");
    assert_eq!(sink.metric("sinkd_diagnosis", &["none"]), Some(0));
}

#[test]
fn a_flood_of_dead_letters_is_not_blamed_on_snowflake() {
    let mut rig = Rig::new(Kafka::mock());
    rig.with_dead_letters();
    let (rig, topic, sink) = healthy(rig);
    produce_through(&producer(&rig.kafka.address, &[]), &topic, 0..1, 0..20_000, |_| "{".into());
    let cluster = rig.kafka.mock_cluster().unwrap();
    cluster.broker_round_trip_time(1, Duration::from_millis(100)).unwrap();
    let causes = causes_until(&sink, |status| status["lag"]["seconds"].as_f64() > Some(7.0));
    assert!(!causes.contains(&"destination_slow".into()), "{causes:?}");
    assert_says(&named(&sink, "dead_letters"), "evidence", "waited for the dead-letter topic");
}

#[test]
fn skipping_most_records_does_not_pass_for_health() {
    let mut rig = Rig::new(Kafka::any());
    rig.set("errors.tolerance = 'all'");
    let (rig, topic, sink) = healthy(rig);
    rig.kafka.produce_values(&topic, &[Some("{broken"); 90]);
    rig.wait_for_commit(&topic, 100);
    wait_eq(json!(["90 of 100 records were bad in the last minute"]), || {
        named(&sink, "bad_records")["evidence"].take()
    });
}

#[test]
fn a_slow_registry_is_not_blamed_on_kafka() {
    let (mut rig, registry) = (Rig::new(Kafka::any()), Registry::start());
    rig.set(&format!("registry.url = '{}'\ndefaults.format = 'json-schema'", registry.url()));
    let topic = rig.topic(1);
    registry.delay_by(Duration::from_secs(2));
    (0..100).for_each(|id| registry.add(id, "JSON", "{}"));
    let framed = |id| format!("\0\0\0\0{}{{}}", char::from(id as u8));
    produce_through(&producer(&rig.kafka.address, &[]), &topic, 0..1, 1..100, framed);
    let sink = rig.start();
    assert_eq!(named(&sink, "registry")["setting"], "registry.url");
    let asked = registry.requests();
    assert_eq!(causes_until(&sink, |_| registry.requests() >= asked + 2), ["registry"]);
}

#[test]
fn an_outage_of_slow_refusals_never_turns_green() {
    let (rig, topic, sink) = healthy(Rig::new(Kafka::any()));
    rig.emulator.fault(json!({"do": "status", "status": 503, "delay": "6s"}));
    rig.kafka.produce(&topic, 0..1, 10..20);
    named(&sink, "destination_slow");
    let causes = causes_until(&sink, |status| status["diagnosis"]["cause"] == "destination_down");
    assert_eq!(causes, ["destination_slow", "destination_down"]);
}

#[test]
fn a_backlog_that_grows_in_memory_is_not_called_keeping_up() {
    let mut rig = Rig::new(Kafka::any());
    let topic = rig.set("snowflake.max_request_size = '64KiB'").topic(1);
    rig.emulator.fault(json!({"do": "delay", "delay": "3s"}));
    let (sink, writer) = (rig.start(), producer(&rig.kafka.address, &[]));
    let diagnosis = wait_for("the latency as evidence", || {
        produce_through(&writer, &topic, 0..1, 0..3, |_| noisy_record());
        let diagnosis = sink.status()["diagnosis"].take();
        diagnosis["evidence"].to_string().contains("an append took").then_some(diagnosis)
    });
    assert!(!diagnosis.to_string().contains("keeps up"), "{diagnosis:#}");
}

#[test]
fn a_stop_during_an_outage_ends_on_the_lag_that_it_leaves() {
    let mut rig = Rig::new(Kafka::mock());
    rig.set("kafka.drain_timeout = '1s'\nkafka.assignor = 'cooperative'");
    let (rig, topic, sink) = healthy(rig);
    rig.emulator.fault(json!({"do": "status", "status": 503}));
    rig.kafka.produce(&topic, 0..1, 10..20);
    wait_eq(json!(10), || sink.status()["lag"]["unconfirmed"].take());
    // So that leaving the group takes a while.
    rig.kafka.mock_cluster().unwrap().broker_round_trip_time(1, PATIENCE).unwrap();
    sink.signal(libc::SIGTERM);
    let status = wait_for("the task to let go", || {
        Some(sink.status()).filter(|status| status["tasks"][0]["joined"] == false)
    });
    assert_eq!(status["lag"]["unconfirmed"], 10);
    assert_eq!(status["diagnosis"]["cause"], "stopping");
    assert_says(&status["diagnosis"], "evidence", "10 records not delivered");
}
