//! Formats with a schema. Each schema is compiled once into a plan, which writes JSON.

mod decimal;
mod float;
mod json_schema;
mod protobuf;
mod time;

use std::sync::Arc;

use super::Shape;
use super::json::Scanner;

pub(super) trait Plan: Send + Sync {
    fn shape(&self) -> &Shape;

    /// Appends one JSON value, on one line, that would pass [`Scanner::scan`]. The error completes
    /// "the value ..." and never quotes it; what was appended by then is thrown away.
    fn decode(&self, body: &[u8], output: &mut Output) -> Result<(), String>;
}

/// A compiled schema from the registry.
pub(super) trait Compiled: Send + Sync {
    /// `indexes` says which of a Protobuf file's messages was written. Other formats have none.
    fn plan(&self, indexes: &[u32]) -> Result<Arc<dyn Plan>, String>;
}

pub(super) struct Output<'a> {
    pub json: &'a mut Vec<u8>,
    /// A few bytes can stand for a vast value, so decoding stops once `json` is longer than this.
    pub limit: usize,
    pub scanner: &'a mut Scanner,
    /// Working memory, empty at the start.
    pub stack: &'a mut Vec<usize>,
}

impl Output<'_> {
    #[inline]
    fn check_length(&self) -> Result<(), String> {
        if self.json.len() > self.limit {
            return Err("takes more than a request holds, once decoded".into());
        }
        Ok(())
    }
}
