//! The `[registry]` section.

use std::path::Path;

use serde::Deserialize;

use super::ConfigError;

#[derive(Deserialize)]
pub(super) struct Section {}

#[derive(Clone)]
pub(crate) struct Registry {}

impl Registry {
    pub(super) fn new(_: Section, _folder: &Path) -> Result<Self, ConfigError> {
        Ok(Self {})
    }
}
