//! What Parquet costs beside NDJSON, and how large files get in the default memory.

use crate::backlog::Bench;
use crate::figures::{Run, Spread, Targets};
use crate::records::Shape;
use crate::setting;

const FORMATS: [&str; 2] = ["ndjson", "parquet"];

pub fn run(targets: &mut Targets) {
    let mut bench = Bench::start();
    let sales = bench.load(Shape::Sales, setting("BENCH_RECORDS", 1_000_000), 12, "none");
    let (mut runs, mut stored) = ([const { Vec::new() }; 2], [0; 2]);
    for _ in 0..setting("BENCH_ROUNDS", 5) {
        for (index, format) in FORMATS.iter().enumerate() {
            let (run, sizes) = bench.drain_to_files(
                &sales,
                &format!("lake.format = '{format}'\nlake.file_time = '5s'"),
            );
            runs[index].push(run);
            stored[index] = sizes.iter().sum();
        }
    }
    let cpu = runs.each_ref().map(|runs| Spread::of(runs, Run::micros_per_row));
    println!("| Format | CPU µs a row | Stored bytes a row |\n|---|---|---|");
    (0..2).for_each(|it| {
        println!(
            "| {} | {:.2} | {:.1} |",
            FORMATS[it],
            cpu[it],
            stored[it] as f64 / sales.rows as f64
        )
    });
    targets.at_most(1.5, cpu[1].median / cpu[0].median, "CPU of Parquet over NDJSON");

    // Enough for one full file in each partition.
    let mib = setting("BENCH_FILE_MIB", 128);
    let noise = bench.load(Shape::Noise, 12 * 73 * mib, 12, "none");
    let limits = format!("lake.file_size = '{mib}MiB'\nlake.file_time = '{}s'", 30 + mib / 6);
    for format in FORMATS {
        let (run, mut sizes) =
            bench.drain_to_files(&noise, &format!("lake.format = '{format}'\n{limits}"));
        sizes.sort_by(|a, b| b.cmp(a));
        targets.at_least(
            100.0 * mib as f64 / 128.0,
            sizes[11] as f64 / 1e6,
            format!("{format}, MB in the twelfth largest file"),
        );
        targets.at_most(
            1.25,
            run.peak_mib / 256.0,
            format!("{format}, peak memory over buffer.memory"),
        );
    }
}
