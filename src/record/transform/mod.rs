//! Kafka Connect's transforms, on records that have been decoded.

use super::{Problem, Record, Shape};
use crate::config::Route;

/// The key or the value.
pub(super) struct Side<'a> {
    /// One valid JSON value on one line; `null` if there is none.
    pub json: &'a mut Vec<u8>,
    pub shape: Shape,
}

pub(super) enum Outcome {
    Kept,
    Dropped,
}

/// The transforms of one partition.
pub(super) struct Chain {}

impl Chain {
    pub fn new(_: &Route, _topic: &str, _partition: i32) -> Self {
        Self {}
    }

    /// Rewrites the sides in place. The caller checks the result's depth, keys and size.
    pub fn apply(
        &mut self,
        _: &Record,
        _key: &mut Side,
        _value: &mut Side,
    ) -> Result<Outcome, Problem> {
        unimplemented!()
    }
}
