//! Drains the same topics with each contender in turn.

use std::collections::BTreeMap;

use crate::backlog::{Backlog, Bench};
use crate::figures::{Run, Spread, Targets};
use crate::peers::{self, Connect, Sdk};
use crate::records::Shape;
use crate::{chart, setting};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Contender {
    Limit,
    Sinkd,
    Named,
    Lake,
    Connect,
    Sdk,
}

impl Contender {
    fn name(self) -> &'static str {
        match self {
            Self::Limit => "The limit",
            Self::Sinkd => "sinkd",
            Self::Named => "sinkd, named",
            Self::Lake => "sinkd, lake",
            Self::Connect => "Connect, doing nothing",
            Self::Sdk => "Python SDK",
        }
    }
}

/// A name, the records, the partitions and the topic's codec.
const WORKLOADS: [(&str, Shape, i32, &str); 8] = [
    ("sales", Shape::Sales, 12, "none"),
    ("nested", Shape::NESTED, 12, "none"),
    ("large", Shape::LARGE, 12, "none"),
    ("lz4", Shape::Sales, 12, "lz4"),
    ("avro", Shape::Avro, 12, "none"),
    ("protobuf", Shape::Protobuf, 12, "none"),
    ("wide", Shape::Sales, 2000, "none"),
    ("hot", Shape::Sales, 12, "none"),
];

struct Workload {
    name: &'static str,
    backlog: Backlog,
    runs: BTreeMap<Contender, Vec<Run>>,
}

impl Workload {
    fn contenders(&self) -> &'static [Contender] {
        use Contender::*;
        match self.name {
            "sales" => &[Limit, Sinkd, Named, Lake, Connect, Sdk],
            // Connect's converters for these are Confluent's, and not part of Apache Kafka.
            "avro" | "protobuf" => &[Limit, Sinkd],
            _ => &[Limit, Sinkd, Connect, Sdk],
        }
    }

    fn cpu(&self, contender: Contender) -> f64 {
        Spread::of(&self.runs[&contender], Run::micros_per_row).median
    }

    fn memory(&self, contender: Contender) -> f64 {
        Spread::of(&self.runs[&contender], |run| run.peak_mib).median
    }
}

/// `only` names workloads, or is empty for all.
pub fn run(only: &[&str], targets: &mut Targets) {
    let names = WORKLOADS.map(|(name, ..)| name);
    assert!(only.iter().all(|name| names.contains(name)), "the workloads are {names:?}");
    let (sales, rounds) = (setting("BENCH_RECORDS", 1_000_000), setting("BENCH_ROUNDS", 5));
    let mut bench = Bench::start();
    let chosen = WORKLOADS.into_iter().filter(|(name, ..)| only.is_empty() || only.contains(name));
    let mut workloads = Vec::from_iter(chosen.map(|(name, shape, partitions, codec)| {
        let records = sales * Shape::Sales.bytes() as i64 / shape.bytes() as i64;
        let busy = if name == "hot" { 1 } else { partitions };
        let backlog = bench.load_some(shape, records, partitions, busy, codec);
        Workload { name, backlog, runs: BTreeMap::new() }
    }));
    let (mut connect, sdk) = (Connect::start(&bench), Sdk::start());
    eprintln!("warming the JVM");
    let for_connect = workloads.iter().filter(|it| it.contenders().contains(&Contender::Connect));
    for workload in for_connect.clone().chain(for_connect.take(1)) {
        connect.drain(&workload.backlog);
    }
    for round in 1..=rounds {
        for workload in &mut workloads {
            for &contender in workload.contenders() {
                let backlog = &workload.backlog;
                let run = match contender {
                    Contender::Limit => peers::limit(&bench, backlog),
                    Contender::Sinkd => bench.drain(backlog, ""),
                    Contender::Named => bench.drain(backlog, "defaults.destination = 'named'"),
                    Contender::Lake => bench.drain_to_lake(backlog),
                    Contender::Connect => connect.drain(backlog),
                    Contender::Sdk => sdk.drain(&bench, backlog),
                };
                let (name, cost) = (contender.name(), run.micros_per_row());
                eprintln!("round {round} of {rounds}: {}, {name}: {cost:.2} µs", workload.name);
                workload.runs.entry(contender).or_default().push(run);
            }
        }
    }
    report(&workloads);
    judge(&workloads, targets);
}

fn report(workloads: &[Workload]) {
    println!("| Workload | Contender | CPU µs a row | Peak MiB | Seconds to first row |");
    println!("|---|---|---|---|---|");
    let mut groups = Vec::new();
    for workload in workloads {
        let mut bars = Vec::new();
        for (contender, runs) in &workload.runs {
            let cpu = Spread::of(runs, Run::micros_per_row);
            println!(
                "| {} | {} | {cpu:.*} | {} | {:.2} |",
                if bars.is_empty() { workload.name } else { "" },
                contender.name(),
                if cpu.median < 100.0 { 2 } else { 0 },
                Spread::of(runs, |run| run.peak_mib),
                Spread::of(runs, |run| run.first_row_seconds)
            );
            bars.push((contender.name(), cpu.median / workload.cpu(Contender::Sinkd)));
        }
        groups.push((workload.name, bars));
    }
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("performance.svg");
    std::fs::write(&path, chart::draw(&groups)).unwrap();
    println!("\nThe chart is {}\n", path.display());
}

fn judge(workloads: &[Workload], targets: &mut Targets) {
    use Contender::*;
    let sales = workloads.iter().find(|workload| workload.name == "sales");
    for it in workloads {
        let (name, own) = (it.name, it.cpu(Sinkd));
        let share = if matches!(name, "sales" | "lz4" | "hot") { 0.75 } else { 0.65 };
        targets.at_least(share, it.cpu(Limit) / own, format!("{name}, speed over the limit's"));
        if name == "sales" {
            let first_row = Spread::of(&it.runs[&Sinkd], |run| run.first_row_seconds).median;
            targets.at_most(0.3, first_row, "seconds to the first row");
        }
        if it.runs.contains_key(&Connect) {
            let memory = it.memory(Sinkd) / it.memory(Connect);
            let times = if matches!(name, "sales" | "wide") { 2.2 } else { 1.5 };
            targets.at_least(times, it.cpu(Connect) / own, format!("{name}, speed over Connect's"));
            targets.at_most(0.2, memory, format!("{name}, memory over Connect's"));
            targets.at_least(3.0, it.cpu(Sdk) / own, format!("{name}, speed over the SDK's"));
        }
        if it.runs.contains_key(&Named) {
            targets.at_most(1.1, it.cpu(Named) / own, "CPU of named over elastic");
        }
        if let Some(sales) = sales.filter(|_| it.backlog.shape == Shape::Avro) {
            targets.at_most(1.25, own / sales.cpu(Sinkd), "CPU of Avro over JSON");
        }
    }
}
