//! Produces the demo's sales, never further ahead of the sink than the embedded broker retains.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use sinkd_kafka::EmbeddedBroker;
use sinkd_pipeline::observe::Status;
use sinkd_sales::Sales;

use super::{PARTITIONS, TOPIC};

/// The most undelivered records in one partition. At 360 bytes each, 3.6 of the broker's 5 MiB.
pub(super) const WINDOW: u64 = 10_000;
const RUN_LENGTH: u64 = 500;

/// With no progress for this long the demo ends, and the count shows what is missing.
const PATIENCE: Duration = Duration::from_secs(60);

/// Blocks until the sink has had all `records` acknowledged.
pub(super) fn run(broker: &EmbeddedBroker, status: &Status, records: u64) -> anyhow::Result<()> {
    let mut progress = Progress::new(records)?;
    let (mut sales, mut sale) = (Sales::new("demo", 0), Vec::new());
    let (mut produced, mut left) = ([0; PARTITIONS], records);
    while progress.acknowledged < records && progress.moved.elapsed() < PATIENCE {
        let durable = durable_offsets(status);
        progress.show(records - left, durable.iter().sum());

        let (now, left_before) = (jiff::Timestamp::now(), left);
        for (partition, produced) in produced.iter_mut().enumerate() {
            let count =
                (durable[partition] + WINDOW).saturating_sub(*produced).min(RUN_LENGTH).min(left);
            for _ in 0..count {
                sale.clear();
                let key = sales.write_next(now, &mut sale);
                broker.produce(TOPIC, partition as i32, key.as_bytes(), &sale)?;
            }
            *produced += count;
            left -= count;
        }
        broker.collect_confirmations();
        if left == left_before {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
    progress.bar.finish_and_clear();
    Ok(())
}

pub(super) fn durable_offsets(status: &Status) -> [u64; PARTITIONS] {
    let mut durable = [0; PARTITIONS];
    for partition in status.tasks().into_iter().flatten() {
        durable[partition.name.partition as usize] =
            partition.offsets.map_or(0, |at| at.durable as u64);
    }
    durable
}

/// A bar on a terminal, and otherwise a line each second.
struct Progress {
    bar: ProgressBar,
    acknowledged: u64,
    moved: Instant,
    printed: Instant,
}

impl Progress {
    fn new(records: u64) -> anyhow::Result<Self> {
        let style =
            ProgressStyle::with_template("{bar:30.cyan/blue} {human_pos} acknowledged, {msg}")?;
        let (bar, now) = (ProgressBar::new(records).with_style(style), Instant::now());
        Ok(Self { bar, acknowledged: 0, moved: now, printed: now })
    }

    fn show(&mut self, produced: u64, acknowledged: u64) {
        if acknowledged > self.acknowledged {
            (self.acknowledged, self.moved) = (acknowledged, Instant::now());
        }
        self.bar.set_position(self.acknowledged);
        self.bar.set_message(format!("{} produced", indicatif::HumanCount(produced)));
        if self.bar.is_hidden() && self.printed.elapsed() >= Duration::from_secs(1) {
            self.printed = Instant::now();
            eprintln!("{acknowledged} acknowledged of {produced} sent so far");
        }
    }
}
