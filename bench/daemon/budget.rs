//! sinkd alone: a quick figure for the hot path, and its memory against its budget.

use std::time::Duration;

use serde_json::{Value, json};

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

/// Each contender is a program and its settings, as in `old/sinkd;kafka.tasks=2`. They take turns,
/// so that a drift in the machine's speed affects them all alike.
pub fn compare(contenders: &[&str]) {
    let mut bench = Bench::start();
    let backlog = bench.load(Shape::Sales, RECORDS, 12, "none");
    let mut runs = Vec::from_iter(contenders.iter().map(|_| Vec::new()));
    for _ in 0..crate::setting("BENCH_ROUNDS", 5) {
        for (contender, runs) in contenders.iter().zip(&mut runs) {
            let (program, settings) = contender.split_once(';').unwrap_or((contender, ""));
            bench.program = program.into();
            runs.push(bench.drain(&backlog, &settings.replace(';', "\n")));
        }
    }
    println!("| Contender | CPU ns a row | Peak MiB |\n|---|---|---|");
    for (contender, runs) in contenders.iter().zip(&runs) {
        let cpu = Spread::of(runs, |run| run.micros_per_row() * 1e3);
        println!("| {contender} | {cpu} | {} |", Spread::of(runs, |run| run.peak_mib));
    }
}

/// `only` names the kinds of record to run, or is empty for all.
pub fn memory(only: &[&str]) {
    println!(
        "records  partitions  codec  destination  tasks  budget MiB  stalled, peak MiB  of budget  flowing, CPU ns per row"
    );
    let mut bench = Bench::start();
    let sales = [(10, "none"), (1000, "none"), (1000, "zstd"), (5000, "none")]
        .map(|(partitions, codec)| ("sales", Shape::Sales, partitions, codec));
    let dense = [("changes", Shape::Change, 12, "zstd"), ("zeros", Shape::Zeros, 12, "zstd")];
    for (name, shape, partitions, codec) in sales.into_iter().chain(dense) {
        if !only.is_empty() && !only.contains(&name) {
            continue;
        }
        let records = RECORDS * Shape::Sales.bytes() as i64 / shape.bytes() as i64;
        let backlog = bench.load(shape, records, partitions, codec);
        for (destination, tasks, budget) in
            [("elastic", 1, 256), ("elastic", 8, 256), ("named", 1, 256), ("elastic", 1, 128)]
        {
            // A pipe takes 2,000 named channels, which is also why each run has its own table.
            if destination == "named" && partitions >= 2000 {
                continue;
            }
            let settings = || {
                format!(
                    "defaults.destination = '{destination}'\nkafka.tasks = {tasks}\nbuffer.memory = '{budget}MiB'\n\
                 defaults.table = 'T{}'",
                    fastrand::u32(..)
                )
            };
            bench.rig.emulator.fault(json!({"do": "hold"}));
            let stalled = bench.drain_after(&backlog, &settings(), |rig, sink| {
                wait_until("every partition to pause or be read", || {
                    std::thread::sleep(Duration::from_secs(1));
                    // Requests count at their compressed size, so all the zeros may fit.
                    let owned = sink.tasks().concat();
                    let is_still = |at: &&Value| {
                        at["state"] == "paused"
                            || at["offsets"]["read"] == backlog.rows / i64::from(partitions)
                    };
                    owned.iter().filter(is_still).count() == partitions as usize
                });
                rig.emulator.clear_faults();
            });
            let (peak, share) = (stalled.peak_mib, stalled.peak_mib / f64::from(budget));
            let ns = bench.drain(&backlog, &settings()).micros_per_row() * 1e3;
            println!(
                "{name:<7}  {partitions:>10}  {codec:<5}  {destination:<11} {tasks:>6} {budget:>11} {peak:>18.0} {share:>10.2} {ns:>24.0}"
            );
        }
        bench.rig.kafka.delete_topic(&backlog.topic);
    }
}
