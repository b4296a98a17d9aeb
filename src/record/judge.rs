//! What the sink makes of a record, for those who do not want the row.

use super::{Encoded, Encoder, Limits, Problem, Record, Scratch};
use crate::config::{Config, Route};

pub(crate) enum Verdict {
    Row,
    Skip,
    Bad(Problem),
}

pub(crate) struct Judge {
    encoder: Encoder,
    scratch: Scratch,
}

impl Judge {
    pub fn new(config: &Config, route: &Route, topic: &str, partition: i32) -> Self {
        let limits = Limits { keep_originals: false, ..Limits::of(config) };
        Self { encoder: Encoder::new(route, topic, partition, limits), scratch: Scratch::default() }
    }

    /// `row` is working memory, which many judges can share.
    pub fn judge(&mut self, record: &Record, row: &mut Vec<u8>) -> Verdict {
        row.clear();
        match self.encoder.encode_blocking(record, &mut self.scratch, row) {
            Encoded::Row => Verdict::Row,
            Encoded::Skip => Verdict::Skip,
            Encoded::Bad(bad) => Verdict::Bad(bad.problem),
            Encoded::NotReady(_) => unreachable!("the encoder has waited for its look-up"),
        }
    }
}
