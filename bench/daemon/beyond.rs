//! What matters beside the cost of a row: latency, one partition's speed, idling, growth and time.

use std::time::Duration;

use serde_json::json;

use crate::backlog::{Backlog, Bench};
use crate::feeder::{self, Fed, PARTITIONS};
use crate::figures::{Run, Spread, Targets, cpu_seconds, resident_mib};
use crate::records::Shape;
use crate::setting;
use crate::support::sink::Sink;
use crate::support::wait_eq;

type Trial = fn(&mut Targets);

const TRIALS: [(&str, Trial); 7] = [
    ("distant", distant_server),
    ("partition", one_partition),
    ("latency", latency),
    ("idle", idle),
    ("growth", growth),
    ("partitions", many_partitions),
    ("skewed", skewed),
];

/// `only` names trials, or is empty for all.
pub fn run(only: &[&str], targets: &mut Targets) {
    let names = TRIALS.map(|(name, _)| name);
    assert!(only.iter().all(|name| names.contains(name)), "the trials are {names:?}");
    for (_, trial) in TRIALS.iter().filter(|(name, _)| only.is_empty() || only.contains(name)) {
        trial(targets);
    }
}

/// Runs each of `ways` in turn, several times over.
fn by_turns<T, const N: usize>(ways: [T; N], mut run: impl FnMut(&T) -> Run) -> [Vec<Run>; N] {
    let mut runs = [const { Vec::new() }; N];
    for _ in 0..setting("BENCH_ROUNDS", 5) {
        runs.iter_mut().zip(&ways).for_each(|(runs, way)| runs.push(run(way)));
    }
    runs
}

fn speed(runs: &[Run]) -> Spread {
    Spread::of(runs, |run| run.rows_per_second)
}

fn distant_server(targets: &mut Targets) {
    let mut bench = Bench::start();
    let backlog = bench.load(Shape::Sales, 4_000_000, 12, "none");
    let delay = |call| json!({"on": call, "do": "delay", "delay": "200ms"});
    let [near, far] = by_turns([&[][..], &["rows", "status", "token", "sql"]], |calls| {
        bench.rig.emulator.clear_faults();
        calls.iter().for_each(|&call| bench.rig.emulator.fault(delay(call)));
        bench.drain(&backlog, "")
    })
    .map(|runs| speed(&runs));
    let what = format!("rows a second at 200 ms, {far}, over those at none, {near}");
    targets.at_least(0.9, far.median / near.median, what);
    bench.rig.kafka.delete_topic(&backlog.topic);
}

fn one_partition(targets: &mut Targets) {
    let mut bench = Bench::start();
    let backlog = bench.load_some(Shape::Sales, 2_000_000, 12, 1, "none");
    let [runs] = by_turns([()], |()| bench.drain(&backlog, ""));
    let speed = Spread::of(&runs, |run| run.rows_per_second * backlog.shape.bytes() as f64 / 1e6);
    targets.at_least(
        100.0,
        speed.median,
        format!("MB of records a second from one partition among quiet ones, {speed}"),
    );
    bench.rig.kafka.delete_topic(&backlog.topic);
}

/// A sink on a new topic, once it is reading.
fn waiting_sink(bench: &mut Bench, partitions: i32, settings: &str) -> (Sink, String) {
    let topic = bench.rig.topic(partitions);
    let empty = Backlog { topic, shape: Shape::Sales, partitions, rows: 0 };
    let (sink, _) = bench.sink(&empty, settings);
    wait_eq(partitions as usize, || sink.count_in_state("running"));
    let topic = &empty.topic;
    bench.rig.kafka.produce(topic, 0..1, 0..1);
    wait_eq(Some(1), || sink.metric("sinkd_records_total", &["delivered"]));
    (sink, empty.topic)
}

/// Waits for every row.
fn feed(bench: &Bench, topic: &str, rate: f64, seconds: u32, each_second: impl FnMut()) -> Fed {
    let before = bench.rig.stat("rows");
    let fed = feeder::feed(&bench.rig.kafka.address, topic, rate, seconds, each_second);
    wait_eq(fed.records, || bench.rig.stat("rows") - before);
    fed
}

fn latency(targets: &mut Targets) {
    let mut bench = Bench::start();
    let backlog = bench.load(Shape::Sales, 2_000_000, 12, "none");
    let [runs] = by_turns([()], |()| bench.drain(&backlog, ""));
    bench.rig.kafka.delete_topic(&backlog.topic);

    let (mut bench, half) = (Bench::start_for_stream(), speed(&runs).median / 2.0);
    let steady = |_| {
        // Its statistics start afresh.
        bench.rig.emulator.restart();
        let (sink, topic) = waiting_sink(&mut bench, PARTITIONS, "buffer.flush_time = '100ms'");
        let broker = feed(&bench, &topic, half, 15, || {}).broker_p99;
        sink.stop();
        bench.rig.kafka.delete_topic(&topic);
        let age = |name| bench.rig.stat(&format!("row_age_ms/{name}")) as f64;
        [age("p50"), age("p99"), broker.as_secs_f64() * 1e3]
    };
    // The first is for the broker's JVM, whose compiler takes a core meanwhile.
    let runs = Vec::from_iter((0..=setting("BENCH_ROUNDS", 5)).map(steady));
    let [median, p99, broker] = [0, 1, 2].map(|figure| Spread::of(&runs[1..], |run| run[figure]));
    println!("At {half:.0} rows a second, ms to acknowledgement: median {median}, p99 {p99}");
    println!("The p99 of the broker's own acknowledgement: {broker}");
    targets.at_most(250.0, p99.median, "p99 ms from produce to acknowledgement");
}

fn idle(targets: &mut Targets) {
    const SECONDS: u64 = 30;
    let mut bench = Bench::start();
    let (sink, topic) = waiting_sink(&mut bench, 1000, "");
    let before = cpu_seconds(sink.id());
    std::thread::sleep(Duration::from_secs(SECONDS));
    let percent = (cpu_seconds(sink.id()) - before) / SECONDS as f64 * 100.0;
    targets.at_most(2.0, percent, "% of a core when idle with 1,000 partitions");
    sink.stop();
    bench.rig.kafka.delete_topic(&topic);
}

fn growth(targets: &mut Targets) {
    let mut bench = Bench::start();
    for (what, loads) in [
        ("records", [(Shape::Sales, 200_000, 12), (Shape::Sales, 2_000_000, 12)]),
        ("partitions", [(Shape::Sales, 1_000_000, 200), (Shape::Sales, 1_000_000, 2000)]),
        ("record size", [(Shape::Order(10 * 1024), 6000, 12), (Shape::LARGE, 6000, 12)]),
    ] {
        let backlogs = loads
            .map(|(shape, records, partitions)| bench.load(shape, records, partitions, "none"));
        let [base, tenfold] = by_turns(backlogs.clone(), |backlog| bench.drain(backlog, ""))
            .map(|runs| Spread::of(&runs, |run| run.cpu_seconds).median);
        targets.at_most(10.0, tenfold / base, format!("CPU for ten times the {what}"));
        backlogs.iter().for_each(|backlog| bench.rig.kafka.delete_topic(&backlog.topic));
    }
}

fn many_partitions(targets: &mut Targets) {
    let mut bench = Bench::start();
    let backlogs = [10, 5000].map(|count| bench.load(Shape::Sales, 5_000_000, count, "none"));
    for tasks in [1, 8] {
        let settings = format!("kafka.tasks = {tasks}");
        let [few, many] = by_turns(backlogs.clone(), |backlog| bench.drain(backlog, &settings))
            .map(|runs| Spread::of(&runs, Run::micros_per_row));
        let what = format!(
            "{tasks} tasks, CPU µs a row at 5,000 partitions, {many:.2}, over 10, {few:.2}"
        );
        targets.at_most(1.3, many.median / few.median, what);
    }
    backlogs.iter().for_each(|backlog| bench.rig.kafka.delete_topic(&backlog.topic));
}

/// The first six of twelve partitions are busy. `range` gives them all to one of two tasks, and
/// `roundrobin` gives each task three.
fn skewed(targets: &mut Targets) {
    const FLATTEN: &str = "defaults.transform = [{ type = 'Flatten$Value', delimiter = '_' }]";
    let mut bench = Bench::start();
    for (what, shape, records, more) in [
        ("sales", Shape::Sales, 3_000_000, ""),
        ("flattened orders", Shape::NESTED, 600_000, FLATTEN),
    ] {
        let backlog = bench.load_some(shape, records, 12, 6, "none");
        let [skewed, balanced] = by_turns(["range", "roundrobin"], |assignor| {
            bench
                .drain(&backlog, &format!("kafka.tasks = 2\nkafka.assignor = '{assignor}'\n{more}"))
        })
        .map(|runs| speed(&runs));
        let what = format!("{what} a second on one task, {skewed}, over those on two, {balanced}");
        targets.at_least(0.85, skewed.median / balanced.median, what);
        bench.rig.kafka.delete_topic(&backlog.topic);
    }
}

pub fn soak(targets: &mut Targets) {
    let (mut bench, seconds) =
        (Bench::start_for_stream(), 60 * setting("BENCH_MINUTES", 20) as u32);
    let ((sink, topic), mut resident) = (waiting_sink(&mut bench, PARTITIONS, ""), Vec::new());
    let sample = || resident.push(resident_mib(sink.id(), "VmRSS"));
    let rate = feed(&bench, &topic, 30_000.0, seconds, sample).records / i64::from(seconds);
    let quarters = resident.chunks(resident.len() / 4).map(|mib| Spread::of(mib, |mib| *mib));
    let quarters: Vec<_> = quarters.collect();
    let listed = Vec::from_iter(quarters.iter().map(|mib| format!("{mib:.1}"))).join(", ");
    println!("Resident MiB in each quarter of {seconds} s at {rate} rows a second: {listed}");
    targets.at_most(
        1.05,
        quarters[3].median / quarters[0].median,
        "the last quarter's over the first's",
    );
    sink.stop();
}
