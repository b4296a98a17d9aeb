//! `[[defaults.transform]]` and `[[route.transform]]`.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Transform {}
