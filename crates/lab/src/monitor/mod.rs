//! Sums the lines of loadgen workers by run and window, and keeps the metrics table up to date.
//!
//! Files or pods feed the [`Intake`], which fills `Runs`. The writer and the sampler work from
//! that, each at its own pace, so that neither Snowflake nor a slow query holds up the reading.

mod files;
mod intake;
mod kubernetes;
mod line;
mod row;
mod run;
mod runs;
mod sampler;
mod splitter;
mod statements;
mod window;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use sinkd_config::Object;
use sinkd_snowflake::Client;
use tokio_util::sync::CancellationToken;

pub use files::Files;
use intake::Intake;
pub use kubernetes::{Cluster, ClusterOptions};
use runs::Runs;
use sampler::Sampler;
use writer::Writer;

/// Time allowed after a signal for workers that got it too to print their last lines. A pipe closes
/// when they have, so it is given the whole drain timeout instead.
const LAST_LINES: Duration = Duration::from_secs(2);

/// Milliseconds since the epoch.
type Millis = i64;

fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

pub enum Input {
    Files(Files),
    Cluster(Cluster),
}

pub struct Monitor {
    pub client: Client,
    pub table: Object,
    pub latency_table: Option<Object>,
    pub window: Duration,
    /// How long to keep trying Snowflake once the input has ended.
    pub drain_timeout: Duration,
}

impl Monitor {
    /// Returns once the input has ended or `stop` has resolved, and every window is written.
    pub async fn run(self, source: Input, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let intake = Arc::new(Intake::new(Runs::new(self.window.as_millis() as Millis)));
        let mut writer = Writer::new(&self.client, &self.table, &intake.runs);
        let sampler = Sampler::new(&self.client, self.latency_table.as_ref(), &intake.runs);

        let stopping = CancellationToken::new();
        let is_piped = matches!(&source, Input::Files(files) if files.has_pipe);
        let read = async {
            match source {
                Input::Files(files) => files.read(&intake, &stopping).await,
                Input::Cluster(cluster) => cluster.read(&intake, &stopping).await,
            }
        };
        let stop = async {
            stop.await;
            stopping.cancel();
            tokio::time::sleep(if is_piped { self.drain_timeout } else { LAST_LINES }).await;
        };
        let outcome = tokio::select! {
            outcome = read => outcome,
            () = stop => Ok(()),
            error = writer.keep_writing() => return Err(error),
            never = sampler.keep_sampling() => match never {},
        };
        intake.close();
        let ended = now();

        // Write the figures first, so that sampling can't use up the drain timeout.
        writer.drain(ended, self.drain_timeout).await?;
        if sampler.sample_the_rest().await
            && let Err(error) = writer.drain(ended, self.drain_timeout).await
        {
            tracing::warn!("the last commit latencies are left out: {error:#}");
        }
        let unfinished = intake.runs.lock().unfinished_workers();
        if unfinished > 0 {
            tracing::warn!(
                "no summary was read from {}, so the last windows may be short. Give the monitor \
                 all of a run's logs together; nothing is counted twice",
                sinkd_util::words::many(unfinished, "worker")
            );
        }
        outcome.inspect(|()| intake.sum_up())
    }
}
