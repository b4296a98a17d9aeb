//! sinkd alone: a quick figure for the hot path, and its memory against its budget.

use std::time::Duration;

use serde_json::json;

use crate::backlog::Bench;
use crate::figures::Spread;
use crate::records::Shape;
use crate::support::wait_until;

const RECORDS: i64 = 5_000_000;

pub fn throughput() {
    let mut bench = Bench::start();
    let backlog = bench.load(Shape::Sales, RECORDS, 12, "none");
    println!("| Destination | Rows per CPU-second | Rows a second | Peak MiB |\n|---|---|---|---|");
    for destination in ["elastic", "named"] {
        let settings = format!("defaults.destination = '{destination}'");
        let runs: Vec<_> = (0..5).map(|_| bench.drain(&backlog, &settings)).collect();
        println!(
            "| {destination} | {} | {} | {} |",
            Spread::of(&runs, |run| run.rows / run.cpu_seconds),
            Spread::of(&runs, |run| run.rows_per_second),
            Spread::of(&runs, |run| run.peak_mib)
        );
    }
}

pub fn memory() {
    println!(
        "partitions  codec  destination  tasks  budget MiB  stalled, peak MiB  of budget  flowing, CPU ns per row"
    );
    let mut bench = Bench::start();
    for (partitions, codec) in [(10, "none"), (1000, "none"), (1000, "zstd"), (5000, "none")] {
        let backlog = bench.load(Shape::Sales, RECORDS, partitions, codec);
        for (destination, tasks, budget) in
            [("elastic", 1, 256), ("elastic", 8, 256), ("named", 1, 256), ("elastic", 1, 128)]
        {
            let settings = format!(
                "defaults.destination = '{destination}'\nkafka.tasks = {tasks}\nbuffer.memory = '{budget}MiB'"
            );
            bench.rig.emulator.fault(json!({"do": "hold"}));
            let stalled = bench.drain_after(&backlog, &settings, |rig, sink| {
                wait_until("every partition to pause", || {
                    std::thread::sleep(Duration::from_secs(1));
                    sink.count_in_state("paused") > 0
                        && sink.count_in_state("running") + sink.count_in_state("starting") == 0
                });
                rig.emulator.clear_faults();
            });
            let (peak, share) = (stalled.peak_mib, stalled.peak_mib / f64::from(budget));
            let ns = bench.drain(&backlog, &settings).micros_per_row() * 1e3;
            println!(
                "{partitions:>10}  {codec:<5}  {destination:<11} {tasks:>6} {budget:>11} {peak:>18.0} {share:>10.2} {ns:>24.0}"
            );
        }
        bench.rig.kafka.delete_topic(&backlog.topic);
    }
}
