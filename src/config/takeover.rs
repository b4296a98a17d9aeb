//! The `[takeover]` section.

use serde::Deserialize;

#[derive(Default, Deserialize)]
pub(crate) struct Takeover {}
