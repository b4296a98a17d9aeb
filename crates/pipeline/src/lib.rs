//! One pipeline as a value. It owns its tasks, futures and clients, and nothing of it remains once
//! it has been dropped.

mod discovery;
mod first_start;
mod handle;
mod host;
mod letters;
mod log_ends;
mod merges;
mod notes;
pub mod observe;
mod rebinding;
mod survey;
mod takeover;
mod task;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::Thread;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use sinkd_config::{Config, ConfigError};
use sinkd_core::memory::Budget;
use sinkd_core::task::{Controls, LAST_COMMIT};
use sinkd_destinations::Destinations;
use sinkd_kafka::{Admin, Member};
use sinkd_rows::Encoders;
use sinkd_snowflake::Client;
use sinkd_telemetry::{Metrics, Telemetry};
use sinkd_util::background::Background;
use sinkd_util::words;
use tokio::sync::{mpsc, watch};

use crate::observe::{Observer, Status};
use crate::task::Shared;
pub use handle::Handle;
pub use host::Host;
pub use notes::notes;
pub use takeover::connect_members;

/// Leaving the group can hang while the brokers are away, so it gets only this long.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(3);

const PANICKED: &str = "sinkd met a fault of its own, and the log has the place. Nothing is lost, \
    as only what was delivered has been committed";

/// A pipeline with its clients made and its settings thereby checked, which has not joined its group.
pub struct Prepared {
    config: Arc<Config>,
    host: Arc<Host>,
    client: Option<Arc<Client>>,
    status: Arc<Status>,
    admin: Admin,
    members: Vec<Member>,
    encoders: Encoders,
    destinations: Destinations,
    background: Background,
}

/// Dropping it cancels everything at once, and what was not committed is read again later.
pub struct Pipeline {
    shared: Arc<Shared>,
    observer: Arc<Observer>,
    threads: Vec<Thread>,
    /// Gets one result for each task as it ends, and is closed once they all have.
    tasks_ended: mpsc::UnboundedReceiver<anyhow::Result<()>>,
    discovery_failed: mpsc::Receiver<anyhow::Error>,
}

impl Prepared {
    /// Fails only for a mistake in the settings. Must be called on the runtime that is to do the
    /// sending, and within the span that the pipeline is to log in.
    pub fn new(config: Arc<Config>, host: Arc<Host>) -> Result<Self, ConfigError> {
        let (background, metrics) =
            (Background::on_this_runtime(), Metrics::new(config.lake.is_some()));
        let client = Client::of(&config, &metrics)?;
        let status = Arc::new(Status::new(config.kafka.tasks, Telemetry::new(metrics)));
        let admin = Admin::new(&config)?;
        let members = (0..config.kafka.tasks).map(|id| Member::new(&config, admin.context(), id));
        let members = members.collect::<Result<Vec<_>, _>>()?;
        let encoders = Encoders::new(&config)?;
        let destinations = Destinations::new(
            &config,
            client.as_ref(),
            admin.context(),
            &status.telemetry,
            &encoders.tables,
            &background,
            &host.pool,
        )?;
        Ok(Self {
            config,
            host,
            client,
            status,
            admin,
            members,
            encoders,
            destinations,
            background,
        })
    }

    /// The pipeline waits outages out.
    pub fn start(self, controls: Arc<Controls>) -> anyhow::Result<Pipeline> {
        let Self {
            config,
            host,
            client,
            status,
            admin,
            members,
            encoders,
            destinations,
            background,
        } = self;
        let budget = host.pool.join(config.lake.is_some());
        announce(&config, client.as_deref(), &budget);
        let observer =
            Observer::new(config.clone(), status.clone(), host.clone(), budget.clone(), &encoders);
        let shared = Arc::new(Shared {
            departure: task::Departure::of(config.kafka.tasks),
            config,
            admin,
            catalog: watch::Sender::default(),
            encoders,
            destinations,
            budget,
            host,
            status,
            background,
            controls: controls.into(),
            stopping: false.into(),
        });
        let (report_end, tasks_ended) = mpsc::unbounded_channel();
        let (report_failure, discovery_failed) = mpsc::channel(1);
        // From here on, an error drops the pipeline, which ends whatever has been started.
        let mut pipeline =
            Pipeline { shared, observer, threads: Vec::new(), tasks_ended, discovery_failed };
        pipeline.start_services(client, report_failure);
        for (id, member) in members.into_iter().enumerate() {
            let (shared, report_end) = (pipeline.shared.clone(), report_end.clone());
            let run = move || {
                let _span = shared.background.span.enter();
                let result = catch_unwind(AssertUnwindSafe(|| task::run(id, &shared, member)));
                let result = result.unwrap_or_else(|_| Err(anyhow!(PANICKED)));
                drop(report_end.send(result.with_context(|| format!("task {id} failed"))))
            };
            let thread = std::thread::Builder::new().name(format!("task-{id}")).spawn(run);
            pipeline.threads.push(thread.context("cannot start a task's thread")?.thread().clone());
        }
        Ok(pipeline)
    }
}

impl Pipeline {
    fn start_services(&self, client: Option<Arc<Client>>, failed: mpsc::Sender<anyhow::Error>) {
        let background = &self.shared.background;
        let (discovery, survey) =
            (discovery::run(self.shared.clone(), client), survey::run(self.shared.clone()));
        background.spawn(async move {
            if let Err(error) = tokio::try_join!(discovery, survey) {
                drop(failed.send(error).await);
            }
        });
        background.spawn(observe::keep_sampling(self.observer.clone()));
        if self.shared.config.routes.has_current_tables() {
            background.spawn(merges::run(self.shared.clone()));
        }
        let shared = self.shared.clone();
        background.spawn(async move {
            if shared.destinations.await_access().await {
                shared.status.set_logged_in();
            }
        });
    }

    pub fn handle(&self) -> Handle {
        Handle { shared: self.shared.clone(), observer: self.observer.clone() }
    }

    /// A paused pipeline stays in its group, and still delivers and commits what it has read.
    pub fn set_controls(&self, controls: Arc<Controls>) {
        *self.shared.controls.lock() = controls;
        self.threads.iter().for_each(Thread::unpark);
    }

    /// Resolves when a part has failed, a panic included. The pipeline should then be stopped.
    pub async fn failed(&mut self) -> anyhow::Error {
        tokio::select! {
            ended = self.tasks_ended.recv() => {
                ended.and_then(Result::err).unwrap_or_else(|| anyhow!("a task has ended"))
            }
            Some(error) = self.discovery_failed.recv() => error,
            () = self.shared.background.panicked() => anyhow!(PANICKED),
        }
    }

    /// Every task drains, commits and leaves the group. That takes at most `kafka.drain_timeout`
    /// and a few seconds more. Fails if any record that was read has to be read again.
    pub async fn stop(mut self) -> anyhow::Result<()> {
        tracing::info!("stopping: flushing, committing and leaving the group");
        let Shared { config, status, stopping, .. } = &*self.shared;
        stopping.store(true, Relaxed);
        status.set_stopping();
        self.threads.iter().for_each(Thread::unpark);
        let deadline = config.kafka.drain_timeout + LAST_COMMIT + LEAVE_TIMEOUT;
        let mut failure = None;
        let all_ended = async {
            while let Some(ended) = self.tasks_ended.recv().await {
                failure = failure.take().or(ended.err());
            }
        };
        if tokio::time::timeout(deadline, all_ended).await.is_err() {
            tracing::warn!(
                "Kafka did not confirm that the group was left; it will notice at the session timeout"
            );
        }
        failure.map_or(Ok(()), Err)?;
        let unsettled = status.replays() + status.tasks().iter().map(Vec::len).sum::<usize>();
        if unsettled > 0 {
            bail!(
                "stopped before {unsettled} partitions were confirmed and committed; nothing is lost, and the next start replays them"
            );
        }
        Ok(())
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.shared.background.cancel();
        self.threads.iter().for_each(Thread::unpark);
    }
}

fn announce(config: &Config, client: Option<&Client>, budget: &Budget) {
    let login = client.map(|client| format!(", as {}", client.describe_login()));
    tracing::info!(
        "sinkd {} is starting pipeline {:?} in group {:?} with {}{}",
        env!("CARGO_PKG_VERSION"),
        config.name,
        config.kafka.group,
        sinkd_util::words::many(config.kafka.tasks, "task"),
        login.unwrap_or_default()
    );
    for note in notes(config) {
        tracing::warn!("{note}");
    }
    if config.buffer.size > budget.filling_limit() {
        tracing::warn!(
            "buffer.size is {}, but buffer.memory leaves {} for all buffers together, so they \
             flush early when that is full",
            words::bytes(config.buffer.size as u64),
            words::bytes(budget.filling_limit() as u64)
        );
    }
}
