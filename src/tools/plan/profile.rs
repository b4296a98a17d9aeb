//! What a topic's records become, and the CPU that it takes, found by running the sink's own
//! encoder and compressor over a sample.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use sinkd_config::lake::FileFormat;
use sinkd_config::{Config, ConfigError, Format, Route, Tolerance};
use sinkd_core::record::Encoded;
use sinkd_rows::{Encoder, Encoders, Scratch, parquet};
use sinkd_util::{compress, cpu};

use super::sample::{Origin, Sample};

/// CPU seconds to spend on all topics together, beyond a first pass over each.
pub(super) const EFFORT: f64 = 0.4;

/// With fewer bytes of rows, zstd's start-up outweighs its work.
const ENOUGH_BYTES: f64 = 64.0 * 1024.0;

/// Averages per record, counting records that make no row.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Profile {
    pub value_bytes: f64,
    /// Row size, including `RECORD_METADATA`.
    pub row_bytes: f64,
    /// In a request, or in a lake's file.
    pub compressed_bytes: f64,
    /// Below 1 if some records are skipped or bad.
    pub rows_per_record: f64,
    pub encode_cpu_seconds: f64,
    pub compress_cpu_seconds: f64,
}

pub(super) struct Measured {
    pub profile: Profile,
    records: usize,
    tolerance: Tolerance,
    bad_records: usize,
    /// Why the first bad record is bad. It never quotes the record.
    first_problem: Option<String>,
}

/// One encoding of the whole sample.
#[derive(Default)]
struct Pass {
    batches: Vec<Bytes>,
    rows: usize,
    bad_records: usize,
    first_problem: Option<String>,
}

impl Measured {
    /// Repeats for `effort` CPU seconds and takes the median. The error says why no record became
    /// a row.
    pub fn of(
        sample: &Sample,
        config: &Config,
        topic: &str,
        route: &Route,
        effort: f64,
    ) -> Result<Self, String> {
        let request_bytes = config.max_request_size();
        let encoders = Encoders::new(config).map_err(|error| error.0)?;
        let route = &Arc::new(route.clone());
        let mut encoder = encoders.encoder(route, topic, 0);
        // Schemas are fetched before the clock starts.
        for record in sample.records() {
            let warmed = encoder.encode_blocking(&record, &mut Scratch::default(), &mut Vec::new());
            warmed.map_err(|error| error.to_string())?;
        }
        let schemas = encoder.take_notes().schemas;
        let compress = |batch: &Bytes| match route.file_format {
            FileFormat::Ndjson => compress::frame(std::slice::from_ref(batch)).len(),
            // The footer is next to nothing in a file of full size.
            FileFormat::Parquet => parquet::stored_bytes(route, &schemas, batch)[0],
        };
        // Small batches are merged into requests before they are compressed.
        let batch_bytes = route.thresholds.size.max(256 * 1024).min(request_bytes);
        let (started, mut times) = (cpu::thread_seconds(), Vec::new());
        let (pass, compressed_bytes) = loop {
            let before = cpu::thread_seconds();
            let pass = encode(sample, &mut encoder, batch_bytes);
            let encoded = cpu::thread_seconds();
            let compressed_bytes: usize = pass.batches.iter().map(compress).sum();
            let compressed = cpu::thread_seconds();
            times.push((encoded - before, compressed - encoded));
            if pass.rows == 0 {
                return Err(pass.first_problem.unwrap_or("they are all skipped".into()));
            }
            if compressed - started >= effort {
                break (pass, compressed_bytes);
            }
        };
        let each = |sum: f64| sum / sample.len() as f64;
        let value_bytes: usize =
            sample.records().map(|record| record.value.map_or(0, <[u8]>::len)).sum();
        let profile = Profile {
            // Rates are divided by it, and a sample can be all tombstones.
            value_bytes: each(value_bytes as f64).max(1.0),
            row_bytes: each(pass.batches.iter().map(Bytes::len).sum::<usize>() as f64),
            compressed_bytes: each(compressed_bytes as f64),
            rows_per_record: each(pass.rows as f64),
            encode_cpu_seconds: each(median(times.iter().map(|time| time.0))),
            compress_cpu_seconds: each(median(times.iter().map(|time| time.1))),
        };
        let Pass { bad_records, first_problem, .. } = pass;
        Ok(Self {
            profile,
            records: sample.len(),
            bad_records,
            first_problem,
            tolerance: route.tolerance,
        })
    }

    /// What the reader should know about the sample, which `subject` names.
    pub fn caveats(&self, subject: &str) -> Vec<String> {
        let Self { records, bad_records, .. } = self;
        let fate = match self.tolerance {
            Tolerance::None => "the first would hold its partition",
            Tolerance::All => "what dead letters cost is not counted",
        };
        let bad = self.first_problem.as_ref().map(|problem| {
            format!("{bad_records} of the {records} records of {subject} are bad ({problem}), and {fate}")
        });
        let is_small = self.profile.row_bytes * (*records as f64) < ENOUGH_BYTES;
        let small = is_small.then(|| {
            format!(
                "{subject} has too few records ({records}) to time well; 64 KiB of them is enough"
            )
        });
        bad.into_iter().chain(small).collect()
    }
}

/// Profiles each topic on one sample that stands in for their own records.
pub(super) struct StandIn<'a> {
    sample: &'a Sample,
    config: &'a Config,
    /// Measurements, shared by topics with the same row format. Each is kept with the length of the
    /// topic name that it was measured with.
    measured: Vec<(Route, usize, Measured)>,
}

impl<'a> StandIn<'a> {
    pub fn new(sample: &'a Sample, config: &'a Config) -> Self {
        Self { sample, config, measured: Vec::new() }
    }

    pub fn profile(&mut self, topic: &str, route: &Route) -> Result<Profile, ConfigError> {
        // A stand-in has no key to make a change by, and may lack `partition_field`. A made-up one has no schema.
        let is_made_up =
            matches!(self.sample.origin, Origin::MadeUp) && route.format == Format::ConnectJson;
        let route = &Route {
            current: None,
            dating: None,
            format: if is_made_up { Format::Json } else { route.format },
            ..route.clone()
        };
        let shape = |route: &Route| {
            (route.format, route.key_format, route.layout, route.tombstones, route.file_format)
        };
        let known = self.measured.iter().position(|(other, ..)| shape(other) == shape(route));
        if known.is_none() {
            let measured = Measured::of(self.sample, self.config, topic, route, EFFORT);
            let measured = measured.map_err(|problem| self.unusable(topic, &problem))?;
            self.measured.push((route.clone(), topic.len(), measured));
        }
        let (_, name_length, measured) = &self.measured[known.unwrap_or(self.measured.len() - 1)];
        let mut profile = measured.profile;
        // Every row has its topic's name.
        profile.row_bytes += (topic.len() as f64 - *name_length as f64) * profile.rows_per_record;
        Ok(profile)
    }

    pub fn caveats(&self) -> Vec<String> {
        let all = self.measured.iter().map(|(.., measured)| measured);
        let worst = all.max_by_key(|measured| measured.bad_records);
        worst.map_or_else(Vec::new, |measured| measured.caveats("the sample"))
    }

    fn unusable(&self, topic: &str, problem: &str) -> ConfigError {
        let fix = match self.sample.origin {
            Origin::File => "Give --sample a file with one record's value on each line",
            Origin::MadeUp | Origin::Topics => "Give a smaller --record-size, or a --sample",
        };
        ConfigError(format!(
            "no record of the sample makes a row for topic {topic}: {problem}. {fix}"
        ))
    }
}

fn encode(sample: &Sample, encoder: &mut Encoder, batch_bytes: usize) -> Pass {
    let (mut pass, mut scratch) = (Pass::default(), Scratch::default());
    let now_ms = jiff::Timestamp::now().as_millisecond();
    let mut rows = Vec::new();
    for record in sample.records() {
        if rows.capacity() == 0 {
            rows.reserve(batch_bytes.min(2 * sample.bytes()) * 5 / 4);
        }
        match encoder.encode(&record, now_ms, &mut scratch, &mut rows) {
            Encoded::Row | Encoded::RowFor(_) => pass.rows += 1,
            Encoded::Skip | Encoded::NotReady(_) => {}
            Encoded::Blocked(reason) => {
                pass.bad_records += 1;
                pass.first_problem.get_or_insert(reason);
            }
            Encoded::Bad(bad) => {
                pass.bad_records += 1;
                pass.first_problem.get_or_insert_with(|| bad.problem.to_string());
            }
        }
        if rows.len() >= batch_bytes {
            pass.batches.push(std::mem::take(&mut rows).into());
        }
    }
    pass.batches.extend((!rows.is_empty()).then(|| rows.into()));
    pass
}

/// `passes` is not empty.
pub(super) fn median(passes: impl Iterator<Item = f64>) -> f64 {
    let mut passes: Vec<f64> = passes.collect();
    passes.sort_by(f64::total_cmp);
    passes[(passes.len() - 1) / 2]
}
