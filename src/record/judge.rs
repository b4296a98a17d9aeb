//! What the sink makes of a record, for those who do not want the row.

use super::{Encoded, Encoder, Encoders, Problem, Record, Scratch};
use crate::config::Route;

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
    pub fn new(encoders: &Encoders, route: &Route, topic: &str, partition: i32) -> Self {
        Self { encoder: encoders.encoder(route, topic, partition), scratch: Scratch::default() }
    }

    /// `row` is working memory, which many judges can share.
    pub fn judge(&mut self, record: &Record, row: &mut Vec<u8>) -> anyhow::Result<Verdict> {
        row.clear();
        Ok(match self.encoder.encode_blocking(record, &mut self.scratch, row)? {
            Encoded::Row => Verdict::Row,
            Encoded::Skip => Verdict::Skip,
            Encoded::Bad(bad) => Verdict::Bad(bad.problem),
            Encoded::NotReady(_) => unreachable!("the encoder has waited for its look-up"),
        })
    }
}
