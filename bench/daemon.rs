//! The daemon's own CPU and memory, between Apache Kafka and an emulator that discards rows over
//! TLS. Run it with `scripts/bench`.

// Shared with the binary and the tests, which use the rest.
#[allow(dead_code, unused_imports)]
#[path = "../src/loadgen/resort_sales.rs"]
mod resort_sales;
#[allow(dead_code, unused_imports)]
#[path = "../tests/integration/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use rdkafka::producer::{BaseRecord, Producer};
use serde_json::json;

use resort_sales::Sales;
use support::emulator::Emulator;
use support::kafka::{Kafka, producer, send};
use support::sink::Sink;
use support::{PATIENCE, Rig, wait_until};

const RECORDS: i64 = 5_000_000;
const RECORD_BYTES: usize = 313;

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("throughput" | "--bench") => throughput(),
        Some("memory") => memory(),
        _ => eprintln!("usage: scripts/bench [throughput|memory]"),
    }
}

fn throughput() {
    let mut backlog = Backlog::new(12, "none");
    println!("destination  rows per CPU-second (min, max)   rows per second  peak MiB");
    for destination in ["elastic", "named"] {
        backlog.rig.set(&format!("defaults.destination = '{destination}'"));
        let runs: Vec<Run> = (0..5).map(|_| backlog.drain(false)).collect();
        let sorted = |figure: fn(&Run) -> f64| {
            let mut figures: Vec<f64> = runs.iter().map(figure).collect();
            figures.sort_by(f64::total_cmp);
            figures
        };
        let (by_cpu, by_clock, peaks) = (
            sorted(|run| run.rows / run.cpu_seconds),
            sorted(|run| run.rows / run.seconds),
            sorted(|run| run.peak_mib),
        );
        println!(
            "{destination:<12} {:>9.0} ({:>9.0}, {:>9.0}) {:>17.0} {:>9.0}",
            by_cpu[2], by_cpu[0], by_cpu[4], by_clock[2], peaks[4]
        );
    }
}

fn memory() {
    println!(
        "partitions  codec  destination  tasks  budget MiB  stalled, peak MiB  of budget  flowing, CPU ns per row"
    );
    for (partitions, codec) in [(10, "none"), (1000, "none"), (1000, "zstd"), (5000, "none")] {
        let mut backlog = Backlog::new(partitions, codec);
        for (destination, tasks, budget) in
            [("elastic", 1, 256), ("elastic", 8, 256), ("named", 1, 256), ("elastic", 1, 128)]
        {
            backlog.rig.set(&format!("defaults.destination = '{destination}'\nkafka.tasks = {tasks}\nbuffer.memory = '{budget}MiB'"));
            let (peak, flowing) = (backlog.drain(true).peak_mib, backlog.drain(false));
            let (share, ns) = (peak / f64::from(budget), flowing.cpu_seconds / flowing.rows * 1e9);
            println!(
                "{partitions:>10}  {codec:<5}  {destination:<11} {tasks:>6} {budget:>11} {peak:>18.0} {share:>10.2} {ns:>24.0}"
            );
        }
        backlog.rig.kafka.delete_topic(&backlog.topic);
    }
}

struct Backlog {
    rig: Rig,
    topic: String,
    rows: i64,
}

struct Run {
    rows: f64,
    cpu_seconds: f64,
    seconds: f64,
    peak_mib: f64,
}

impl Backlog {
    fn new(partitions: i32, codec: &str) -> Self {
        let mut rig = Rig::with(Kafka::real(), Emulator::start(&["--discard", "--tls"]));
        let topic = rig.topic(partitions);
        // Back to the defaults, which the tests shorten.
        rig.set("kafka.commit_interval =\nkafka.discovery_interval =\nbuffer.flush_time =");
        rig.set("kafka.client.session.timeout.ms =\nkafka.client.heartbeat.interval.ms =");
        let producer = producer(
            &rig.kafka.address,
            &[("compression.type", codec), ("batch.size", "65536"), ("linger.ms", "20")],
        );
        let (each, now) = (RECORDS / i64::from(partitions), jiff::Timestamp::now());
        let (mut sales, mut sale, mut bytes) = (Sales::new(&run_id(), 0), Vec::new(), 0);
        for partition in (0..partitions).flat_map(|partition| (0..each).map(move |_| partition)) {
            sale.clear();
            let key = sales.write_next(now, &mut sale);
            bytes += sale.len();
            send(
                &producer,
                BaseRecord::to(&topic).partition(partition).key(key).payload(&sale[..]),
            );
        }
        producer.flush(PATIENCE).unwrap();
        let rows = each * i64::from(partitions);
        eprintln!(
            "loaded {rows} records of {:.0} bytes into {partitions} partitions",
            bytes as f64 / rows as f64
        );
        Self { rig, topic, rows }
    }

    /// From the start of a new pipeline until everything is committed. With `stall`, Snowflake
    /// answers no append until every partition is paused.
    fn drain(&mut self, stall: bool) -> Run {
        let rig = self.rig.set(&format!("name = 'run{:x}'", fastrand::u64(..)));
        let (started, rows_before) = (Instant::now(), rig.stat("rows"));
        if stall {
            rig.emulator.fault(json!({"do": "hold"}));
        }
        let mut sink = rig.start();
        if stall {
            wait_until("every partition to pause", || {
                std::thread::sleep(Duration::from_secs(1));
                sink.count_in_state("paused") > 0
                    && sink.count_in_state("running") + sink.count_in_state("starting") == 0
            });
            rig.emulator.clear_faults();
        }
        // Asking the sink would cost it CPU.
        wait_until("the backlog to drain", || rig.stat("rows") - rows_before >= self.rows);
        let run = Run {
            rows: self.rows as f64,
            cpu_seconds: cpu_seconds(&sink),
            seconds: started.elapsed().as_secs_f64(),
            peak_mib: sink.peak_resident_mib(),
        };
        sink.signal(libc::SIGTERM);
        assert_eq!(sink.wait_for_exit(), Some(0));
        assert!(stall || rig.stat("rows") - rows_before == self.rows, "rows were sent twice");
        run
    }
}

/// As long as it takes to make the mean record `RECORD_BYTES`.
fn run_id() -> String {
    let (mut sales, mut text) = (Sales::new("", 0), Vec::new());
    for _ in 0..10_000 {
        sales.write_next(jiff::Timestamp::now(), &mut text);
    }
    "r".repeat(RECORD_BYTES - (text.len() + 5000) / 10_000)
}

/// User and system time of all of its threads.
fn cpu_seconds(sink: &Sink) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", sink.id())).unwrap();
    let after_name = stat.rsplit_once(')').unwrap().1.split_whitespace();
    // Linux reports these in hundredths of a second.
    after_name.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}
