//! Topics that are loaded once, and sinkd draining them.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::producer::{BaseRecord, Producer};

use crate::figures::{Run, cpu_seconds, resident_mib};
use crate::records::{Records, Shape, register};
use crate::support::census::lake_files;
use crate::support::emulator::Emulator;
use crate::support::kafka::{Kafka, list, producer, send};
use crate::support::registry::Registry;
use crate::support::s3::S3;
use crate::support::sink::{Sink, sinkd};
use crate::support::{PATIENCE, Rig, wait_until, wait_up_to};

#[derive(Clone)]
pub struct Backlog {
    pub topic: String,
    pub shape: Shape,
    pub partitions: i32,
    pub rows: i64,
}

pub struct Bench {
    pub rig: Rig,
    pub registry: Registry,
    /// The build of sinkd that is measured.
    pub program: PathBuf,
}

impl Bench {
    pub fn start() -> Self {
        Self::on(Kafka::real(), &[])
    }

    /// For a steady stream: the broker keeps little, and the emulator times rows.
    pub fn start_for_stream() -> Self {
        let forgetful = [
            "log.segment.bytes=10000000",
            "log.retention.bytes=60000000",
            "log.retention.check.interval.ms=500",
            "log.initial.task.delay.ms=0",
            "log.segment.delete.delay.ms=0",
        ];
        Self::on(Kafka::private(|_, _| forgetful.map(Into::into).into()), &["--time-rows"])
    }

    fn on(kafka: Kafka, options: &[&str]) -> Self {
        let emulator = Emulator::start(&[&["--discard", "--tls"], options].concat());
        let (mut rig, registry) = (Rig::with(kafka, emulator), Registry::start());
        register(|id, kind, schema| registry.add(id, kind, schema));
        // Back to the defaults, which the tests shorten.
        rig.set("kafka.commit_interval =\nkafka.discovery_interval =\nbuffer.flush_time =");
        rig.set("kafka.client.session.timeout.ms =\nkafka.client.heartbeat.interval.ms =");
        Self {
            rig,
            registry,
            program: std::env::var_os("SINKD_BIN").unwrap_or(sinkd().get_program().into()).into(),
        }
    }

    pub fn load(&mut self, shape: Shape, records: i64, partitions: i32, codec: &str) -> Backlog {
        self.load_some(shape, records, partitions, partitions, codec)
    }

    /// Only the first `busy` partitions get records.
    pub fn load_some(
        &mut self,
        shape: Shape,
        records: i64,
        partitions: i32,
        busy: i32,
        codec: &str,
    ) -> Backlog {
        // The most compressible come in full batches of librdkafka's default size.
        let is_dense = matches!(shape, Shape::Change | Shape::Zeros);
        let (size, linger) = if is_dense { ("1000000", "1000") } else { ("65536", "20") };
        let settings = [("compression.type", codec), ("batch.size", size), ("linger.ms", linger)];
        let (topic, producer) =
            (self.rig.topic(partitions), producer(&self.rig.kafka.address, &settings));
        let (each, mut records, mut bytes) = (records / i64::from(busy), Records::new(shape), 0);
        for partition in (0..busy).flat_map(|partition| (0..each).map(move |_| partition)) {
            let (key, value) = records.next();
            bytes += value.len() as i64;
            send(&producer, BaseRecord::to(&topic).partition(partition).key(key).payload(value));
        }
        producer.flush(PATIENCE).unwrap();
        let rows = each * i64::from(busy);
        let bytes = bytes / rows.max(1);
        eprintln!("loaded {rows} records of {bytes} bytes into {busy} of {partitions} partitions");
        Backlog { topic, shape, partitions, rows }
    }

    /// A new pipeline, with `settings` in force for it alone. Returns its group too.
    pub fn sink(&mut self, backlog: &Backlog, settings: &str) -> (Sink, String) {
        let (name, format) = (format!("run{:x}", fastrand::u64(..)), backlog.shape.format());
        let registry =
            if format == "json" { String::new() } else { format!("{:?}", self.registry.url()) };
        self.rig.set(&format!(
            "name = '{name}'\nkafka.topics = '{}'\ndefaults.format = '{format}'\nregistry.url = {registry}\n{settings}",
            backlog.topic
        ));
        let sink = Sink::start_as(Command::new(&self.program), &self.rig.write_config());
        for (key, _) in settings.lines().filter_map(|line| line.split_once('=')) {
            self.rig.set(&format!("{key} ="));
        }
        (sink, format!("sinkd-{name}"))
    }

    /// From the start of a new pipeline until the emulator has every row. `meanwhile` comes first.
    pub fn drain_after(
        &mut self,
        backlog: &Backlog,
        settings: &str,
        meanwhile: impl FnOnce(&Rig, &Sink),
    ) -> Run {
        let (before, began) = (self.rig.stat("rows"), Instant::now());
        let (sink, group) = self.sink(backlog, settings);
        meanwhile(&self.rig, &sink);
        let mut progress = Vec::new();
        // Asking the sink would cost it CPU.
        wait_until("the backlog to drain", || {
            let rows = self.rig.stat("rows") - before;
            progress.push((rows as f64, began.elapsed().as_secs_f64()));
            rows >= backlog.rows
        });
        let reached = |rows: f64| *progress.iter().find(|(seen, _)| *seen >= rows).unwrap();
        let [early, late] = [0.1, 0.9].map(|share| reached(share * backlog.rows as f64));
        let run = Run {
            first_row_seconds: reached(1.0).1,
            rows_per_second: (late.0 - early.0) / (late.1 - early.1),
            ..cost(&sink, backlog)
        };
        sink.stop();
        assert_eq!(self.rig.stat("rows") - before, backlog.rows, "rows were sent twice");
        assert_eq!(self.committed(&group, backlog), backlog.rows);
        run
    }

    pub fn drain(&mut self, backlog: &Backlog, settings: &str) -> Run {
        self.drain_after(backlog, settings, |_, _| {})
    }

    /// To MinIO, without TLS. Its first row is that of the first commit.
    pub fn drain_to_lake(&mut self, backlog: &Backlog) -> Run {
        self.drain_to_files(backlog, "lake.file_time = '3s'").0
    }

    /// Also returns the files' sizes.
    pub fn drain_to_files(&mut self, backlog: &Backlog, settings: &str) -> (Run, Vec<u64>) {
        let s3 = S3::start();
        let settings = format!("defaults.destination = 'lake'\n{settings}\n");
        let (began, mut first_row) = (Instant::now(), None);
        let (sink, group) = self.sink(backlog, &(settings + &s3.settings()));
        // The last files wait for `file_time`, which is long when they are large.
        wait_up_to(10 * PATIENCE, "the backlog to drain", || {
            std::thread::sleep(Duration::from_millis(250));
            let committed = self.committed(&group, backlog);
            first_row = first_row.or((committed > 0).then(|| began.elapsed()));
            (committed == backlog.rows).then_some(())
        });
        let run =
            Run { first_row_seconds: first_row.unwrap().as_secs_f64(), ..cost(&sink, backlog) };
        sink.stop();
        let (files, mut rows) = (lake_files(&s3.download()), 0);
        for (path, file) in files.iter().map(|path| (path, std::fs::File::open(path).unwrap())) {
            match path.extension().is_some_and(|it| it == "parquet") {
                true => sinkd_rows::parquet::read_rows(file, |_| rows += 1).unwrap(),
                false => {
                    rows +=
                        memchr::memchr_iter(b'\n', &zstd::decode_all(file).unwrap()).count() as i64
                }
            }
        }
        assert_eq!(rows, backlog.rows);
        (run, files.iter().map(|it| it.metadata().unwrap().len()).collect())
    }

    fn committed(&self, group: &str, backlog: &Backlog) -> i64 {
        let asked = list(&backlog.topic, 0..backlog.partitions, Offset::Invalid);
        let found = self.rig.kafka.consumer(group).committed_offsets(asked, PATIENCE).unwrap();
        found.elements().iter().map(|element| element.offset().to_raw().unwrap().max(0)).sum()
    }
}

fn cost(sink: &Sink, backlog: &Backlog) -> Run {
    let (cpu_seconds, peak_mib) = (cpu_seconds(sink.id()), resident_mib(sink.id(), "VmHWM"));
    Run { rows: backlog.rows as f64, cpu_seconds, peak_mib, ..Run::default() }
}
