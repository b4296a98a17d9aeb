//! What operators see: logs, metrics, status and the HTTP server.

mod http;
mod idle;
mod logging;
pub(crate) mod metrics;
mod status;

pub(crate) use http::serve;
pub(crate) use idle::idle_tasks_advice;
pub(crate) use logging::{LogFormat, sparingly, start_logging, warn_sparingly};
pub(crate) use status::{PartitionStatus, Status, Trouble};
