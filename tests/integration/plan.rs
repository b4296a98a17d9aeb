//! `sinkd plan`, and its predicted assignments against real groups.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rebalancing::ASSIGNORS;
use crate::support::emulator::Emulator;
use crate::support::kafka::{Kafka, free_port};
use crate::support::sink::{Sink, sinkd};
use crate::support::{wait_eq, wait_for, wait_until};

const LOGIN: &str = "snowflake.account = 'org-account'\nsnowflake.user = 'sinkd'\n\
                     snowflake.database = 'sc_db'\nsnowflake.schema = 'sc_schema'\n";

/// The exit code, the output and the errors.
fn run(config: &Path, flags: &str) -> (Option<i32>, String, String) {
    let mut command = sinkd();
    command.current_dir(config.parent().unwrap()).args(["plan", "--config"]).arg(config);
    let output = command.args(flags.split_whitespace()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code(), text(output.stdout), text(output.stderr))
}

#[track_caller]
fn plan(config: &Path, flags: &str) -> Value {
    let (code, output, errors) = run(config, &format!("--json {flags}"));
    assert_eq!(code, Some(0), "{errors}");
    serde_json::from_str(&output).unwrap()
}

#[track_caller]
fn figure(plan: &Value, path: &str) -> f64 {
    plan.pointer(path).and_then(Value::as_f64).unwrap_or_else(|| panic!("no {path} in {plan}"))
}

/// Settings with no broker and no key behind them.
fn unconnected(settings: &str) -> (TempDir, PathBuf) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("sink.toml");
    let common = format!(
        "name = 'sales'\n{LOGIN}snowflake.private_key_file = 'missing.p8'\nsnowflake.url = 'http://127.0.0.1:{0}'\n\
         kafka.brokers = '127.0.0.1:{0}'\nkafka.topics = ['sales']\n",
        free_port()
    );
    std::fs::write(&path, common + settings).unwrap();
    (dir, path)
}

#[test]
fn one_command_explains_idle_tasks_lag_by_design_memory_and_capacity() {
    let (_dir, config) = unconnected(
        "kafka.assignor = 'range'\nkafka.tasks = 3\nkafka.client.'security.protocol' = 'SSL'\n\
         buffer = { flush_time = '300s', size = '64MiB', count = 1000000 }",
    );
    let (code, output, errors) =
        run(&config, "--topics 6 --partitions 2 --rate 1200 --pods 2 --record-size 1KB");
    assert_eq!((code, errors.as_str()), (Some(0), ""));
    let prose = output.split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in [
        "6 topics, 12 partitions, 1,200 records/s (1.2 MB/s), as given",
        "4 of 6 tasks are idle: the range assignor",
        "range (set) 6 6 0 0 0 0 4",
        "cooperative 2 2 2 2 2 2 0",
        "is by design",
        "until memory runs short, which comes before buffer.flush_time of 300 s",
        "With enough memory it would be 180,000",
        "\"256MiB\" is too little",
        "One task",
        "made-up RESORT_SALES rows, not your records",
        "Snowflake's side is not measured",
    ] {
        assert!(prose.contains(expected), "no {expected:?} in:\n{output}");
    }
}

#[test]
fn a_lakes_files_are_sized_in_their_own_format() {
    let [ndjson, parquet] = ["ndjson", "parquet"].map(|format| {
        let (_dir, config) = unconnected(&format!(
            "defaults.destination = 'lake'\nlake = {{ url = 'file:///lake', format = '{format}', partition_by = 'day', partition_field = 'at' }}"
        ));
        figure(&plan(&config, "--partitions 1 --rate 1000"), "/files/largest_bytes")
    });
    // `bench/run lake` measures the real files of these sales.
    assert!((0.6..0.9).contains(&(parquet / ndjson)), "{parquet} and {ndjson}");
}

#[test]
fn a_sample_may_have_a_byte_order_mark_blank_lines_and_bad_records() {
    let (dir, config) = unconnected("");
    let lines = "\u{feff}{\"A\":\"secret1\"}\r\n\r\n  \n{\"A\":secret222}\n{\"A\":\"secret3\"}";
    std::fs::write(dir.path().join("sample"), lines).unwrap();
    let plan = plan(&config, "--partitions 1 --throughput 1500B --sample sample");
    let workload = &plan["workload"];
    assert_eq!(
        (&workload["sample_origin"], &workload["sampled_records"]),
        (&json!("file"), &json!(3))
    );
    assert_eq!(figure(workload, "/partitions/0/records_per_second"), 100.0);
    assert!(
        workload["caveats"][0]
            .as_str()
            .unwrap()
            .starts_with("1 of the 3 records of the sample are bad")
    );
    assert!(!plan.to_string().contains("secret"));
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let (dir, config) = unconnected("");
    for (name, content) in
        [("blank", &b"\n\r\n"[..]), ("csv", b"a,b\n1,2\n"), ("wide", b"\xFF\xFE{\0}\0")]
    {
        std::fs::write(dir.path().join(name), content).unwrap();
    }
    std::fs::File::create(dir.path().join("endless")).unwrap().set_len(1 << 30).unwrap();
    for (flags, cause) in [
        ("--partitions 2", "--rate"),
        ("--topics 2 --rate 1", "--partitions"),
        ("--partitions 0 --rate 1", "from 1 to 100000"),
        ("--partitions -1 --rate 1", "from 1 to 100000"),
        ("--partitions 100000 --topics 10000 --rate 1", "at most 100000"),
        ("--rate NaN", "from 0.001"),
        ("--rate -5", "from 0.001"),
        ("--rate 1e300", "from 0.001"),
        ("--rate 1 --throughput 1MB", "cannot be used with"),
        ("--throughput 0", "from 1B"),
        ("--cores inf", "to 1024"),
        ("--pods 0", "from 1 to 1000"),
        ("--window 0s", "from 1ms"),
        ("--latency 5", "with its unit"),
        ("--record-size 1", "from 16B"),
        ("--sample missing", "cannot read"),
        ("--sample .", "cannot read"),
        ("--sample blank", "no records"),
        ("--sample endless", "first 32 MiB"),
        ("--partitions 1 --rate 1 --sample csv", "no record of the sample makes a row"),
    ] {
        let (code, output, errors) = run(&config, flags);
        assert_eq!((code, output.as_str()), (Some(2), ""), "{flags}: {errors}");
        assert!(errors.contains(cause), "{flags}: {errors}");
    }
    let (code, _, errors) = run(&config, "--partitions 1 --rate 1 --sample wide");
    assert_eq!(code, Some(0), "a sample in UTF-16: {errors}");
}

#[test]
fn a_closed_output_is_no_failure() {
    let (_dir, config) = unconnected("");
    let mut command = sinkd();
    command.args(["plan", "--partitions", "1", "--rate", "1", "--config"]).arg(config);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

/// Topics on a broker, and an emulator to send them to.
struct Pipeline {
    kafka: Kafka,
    emulator: Emulator,
    name: String,
    topics: Vec<String>,
}

impl Pipeline {
    /// `topics` has the partitions of each.
    fn new(kafka: Kafka, topics: &[i32]) -> Self {
        let name = format!("plan{:08x}", fastrand::u32(..));
        let names: Vec<_> = (0..topics.len()).map(|index| format!("{name}_t{index}")).collect();
        names.iter().zip(topics).for_each(|(topic, &count)| kafka.create_topic(topic, count, &[]));
        Self { kafka, emulator: Emulator::start(&["--discard"]), name, topics: names }
    }

    /// Each has a group of its own, which starts at the topics' ends.
    fn config(&self, settings: &str) -> PathBuf {
        let name = format!("{}_{:08x}", self.name, fastrand::u32(..));
        let text = format!(
            "name = '{name}'\n{LOGIN}snowflake.url = '{}'\nsnowflake.private_key_file = {:?}\n\
             kafka.brokers = '{}'\nkafka.topics = {:?}\nkafka.start = 'latest'\n\
             kafka.client.'heartbeat.interval.ms' = 300\nhttp.listen = '127.0.0.1:0'\n{settings}",
            self.emulator.url(),
            self.emulator.key_file(),
            self.kafka.address,
            self.topics,
        );
        let path = self.emulator.dir().join(format!("{name}.toml"));
        std::fs::write(&path, text).unwrap();
        path
    }
}

/// For each task, its partitions' names.
type Hands = Vec<BTreeSet<String>>;

fn hand<'a>(partitions: impl Iterator<Item = &'a Value>) -> BTreeSet<String> {
    partitions
        .map(|partition| format!("{}/{}", partition["topic"], partition["partition"]))
        .collect()
}

/// With whether it claims to be exact.
fn predicted_hands(plan: &Value, assignor: &str) -> (Hands, bool) {
    let assignments = plan["assignments"].as_array().unwrap();
    let assignment = assignments.iter().find(|made| made["assignor"] == assignor).unwrap();
    let named = |index: &Value| &plan["workload"]["partitions"][index.as_u64().unwrap() as usize];
    let tasks = assignment["tasks"].as_array().unwrap().iter();
    let hands = tasks.map(|task| hand(task["partitions"].as_array().unwrap().iter().map(named)));
    (hands.collect(), assignment["is_exact"] == true)
}

/// Starts a group of two pods for each assignor. Returns the predicted partitions of each task.
fn check_assignors(topics: &[i32], tasks_per_pod: usize) -> Vec<Vec<usize>> {
    let pipeline = Pipeline::new(Kafka::real(), topics);
    let config = |assignor| {
        pipeline.config(&format!("kafka.assignor = '{assignor}'\nkafka.tasks = {tasks_per_pod}"))
    };
    let configs = ASSIGNORS.map(config);
    let prediction = plan(&configs[0], "--pods 2 --window 1ms");
    let start = |config: &PathBuf| {
        ["a", "b"].map(|pod| {
            let copy = config.with_extension(format!("{pod}.toml"));
            std::fs::copy(config, &copy).unwrap();
            Sink::start(&copy)
        })
    };
    let groups = configs.each_ref().map(start);

    let counts = |hands: &Hands| {
        let mut counts: Vec<_> = hands.iter().map(BTreeSet::len).collect();
        counts.sort_by(|a, b| b.cmp(a));
        counts
    };
    // Which pod comes first is down to chance, but not which task of it.
    let by_task = |hands: Hands| {
        let mut numbered: Vec<_> = (0..tasks_per_pod).cycle().zip(hands).collect();
        numbered.sort();
        numbered
    };
    let mut predicted_counts = Vec::new();
    for (assignor, pods) in ASSIGNORS.iter().zip(&groups) {
        let real = || pods.iter().flat_map(Sink::tasks).map(|task| hand(task.iter())).collect();
        let (predicted, is_exact) = predicted_hands(&prediction, assignor);
        // Until all have joined, a smaller group could look like the prediction.
        wait_until("every task to join", || pods.iter().all(|pod| pod.get("/readyz").0 == 200));
        predicted_counts.push(counts(&predicted));
        wait_eq(counts(&predicted), || counts(&real()));
        if is_exact {
            wait_eq(by_task(predicted), || by_task(real()));
        }
    }
    let of_running_group = plan(&configs[0], "--window 1ms");
    assert_eq!(of_running_group["deployment"]["pods"], 2);
    predicted_counts
}

#[test]
#[ignore = "needs Apache Kafka"]
fn every_assignor_shares_out_six_topics_of_two_partitions_as_predicted() {
    let counts = check_assignors(&[2; 6], 3);
    assert_eq!(counts, [[6, 6, 0, 0, 0, 0], [2; 6], [2; 6], [2; 6], [2; 6]]);
}

#[test]
#[ignore = "needs Apache Kafka"]
fn every_assignor_shares_out_uneven_topics_as_predicted() {
    let counts = check_assignors(&[7, 1, 2], 2);
    assert_eq!(counts[..2], [[4, 3, 2, 1], [3, 3, 2, 2]]);
}

#[test]
fn quiet_topics_are_sampled_and_the_group_is_left_alone() {
    let pipeline = Pipeline::new(Kafka::any(), &[2, 1]);
    pipeline.kafka.produce_with(&pipeline.topics[0], 0..2, 0..6000, |_| r#"{"A":"secret"}"#.into());
    let config = pipeline.config("");
    let plan = plan(&config, "--window 10ms");
    let workload = &plan["workload"];
    assert_eq!(
        (&workload["sample_origin"], &workload["sampled_records"]),
        (&json!("topics"), &json!(12_000))
    );
    assert_eq!(workload["topics"][0]["records"]["value_bytes"], 14.0);
    assert_eq!(workload["consuming"]["measured_on"], "brokers");
    assert!(
        workload["caveats"][0]
            .as_str()
            .unwrap()
            .starts_with("made-up rows stand in for 1 of the topics")
    );
    assert_eq!(plan["findings"][0]["kind"], "no_traffic");
    assert!(!plan.to_string().contains("secret"));

    let (code, text, _) = run(&config, "--window 10ms --rate 300");
    assert_eq!(code, Some(0));
    assert!(text.starts_with("2 topics, 3 partitions, 300 records/s"), "{text}");
    assert!(!text.contains("The group's lag now"), "the first run committed: {text}");
    assert_eq!(pipeline.emulator.stats()["requests"], 0);
}

#[test]
#[ignore = "needs Apache Kafka"]
fn missing_topics_are_named_with_a_way_to_plan_without_them() {
    let mut pipeline = Pipeline::new(Kafka::real(), &[]);
    pipeline.topics.push(format!("{}_missing", pipeline.name));
    let (code, output, errors) = run(&pipeline.config(""), "--window 1ms");
    assert_eq!((code, output.as_str()), (Some(1), ""));
    assert!(errors.contains(&pipeline.topics[0]) && errors.contains("--partitions"), "{errors}");
}

#[test]
fn a_busy_partition_is_told_from_a_quiet_one() {
    let pipeline = Pipeline::new(Kafka::any(), &[2]);
    let (config, topic) = (pipeline.config(""), &pipeline.topics[0]);
    let rates = wait_for("a window with traffic", || {
        std::thread::scope(|scope| {
            let planning = scope.spawn(|| plan(&config, "--window 500ms"));
            while !planning.is_finished() {
                pipeline.kafka.produce_with(topic, 0..1, 0..10, |_| "{}".into());
            }
            let plan = planning.join().unwrap();
            let rate =
                |index| figure(&plan, &format!("/workload/partitions/{index}/records_per_second"));
            Some([0, 1].map(rate)).filter(|rates| rates[0] > 0.0)
        })
    });
    assert_eq!(rates[1], 0.0);
}
