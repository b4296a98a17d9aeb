//! A local Snowpipe Streaming service on SQLite.
//!
//! It is stricter than the real one, so that a client's mistakes show up in tests, and it shares no
//! request or reply types with sinkd's client. `docs/reference/emulator.md` is the manual.
//!
//! `http` speaks the protocol, `store` holds tables and channels, and `sql` runs statements.

mod ages;
mod auth;
mod faults;
mod grants;
mod http;
mod keys;
mod names;
mod refusal;
mod sql;
mod stats;
mod store;

use std::fs::{self, File, TryLockError};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use auth::Authority;
use faults::Faults;
use refusal::Refusal;
pub use sql::{DEFAULT_DATABASE, DEFAULT_SCHEMA};
use stats::Stats;
use store::Store;

/// How often named channels are checked for rows that are due.
const COMMIT_TICK: Duration = Duration::from_millis(10);
/// How long a stop waits for requests in flight.
const STOP_GRACE: Duration = Duration::from_secs(2);

/// How to run the emulator. `sinkd emulator --help` describes each field.
#[derive(Clone, Debug)]
pub struct Options {
    pub listen: SocketAddr,
    pub data: PathBuf,
    pub tls: bool,
    pub discard: bool,
    pub time_rows: bool,
    pub public_keys: Vec<PathBuf>,
    pub programmatic_tokens: Vec<String>,
    pub oauth_tokens: Vec<String>,
    pub oauth_client: Option<String>,
    pub refresh_token: Option<String>,
    pub single_use_refresh_tokens: bool,
    pub commit_delay: Duration,
    pub token_lifetime: Duration,
    pub tables: Vec<String>,
    pub sql: Option<PathBuf>,
    pub faults: Vec<String>,
    pub channel_requests_per_second: u64,
    pub channel_bytes_per_second: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8080).into(),
            data: "sinkd-emulator".into(),
            tls: false,
            discard: false,
            time_rows: false,
            public_keys: Vec::new(),
            programmatic_tokens: Vec::new(),
            oauth_tokens: Vec::new(),
            oauth_client: None,
            refresh_token: None,
            single_use_refresh_tokens: false,
            commit_delay: Duration::from_millis(500),
            token_lifetime: Duration::from_secs(3600),
            tables: Vec::new(),
            sql: None,
            faults: Vec::new(),
            channel_requests_per_second: 10,
            channel_bytes_per_second: 20_000_000,
        }
    }
}

/// A running emulator. Dropping it stops it too, without waiting.
pub struct Emulator {
    url: String,
    data: PathBuf,
    stopping: CancellationToken,
    tasks: Vec<JoinHandle<()>>,
    _data_lock: File,
}

impl Emulator {
    /// Opens the data directory, creates what `options` asks for and starts listening.
    pub async fn start(options: Options) -> anyhow::Result<Self> {
        let listener = TcpListener::bind(options.listen).await.with_context(|| {
            format!("cannot listen on {}; choose another address with --listen", options.listen)
        })?;
        let mut address = listener.local_addr()?;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let scheme = if options.tls { "https" } else { "http" };
        let data = std::path::absolute(&options.data).context("--data is not a usable path")?;
        let data_lock = lock_directory(&data)?;
        let tls = options.tls.then(|| keys::tls_acceptor(&data)).transpose()?;
        let service =
            Arc::new(tokio::task::spawn_blocking(move || Service::open(&options)).await??);

        Ok(Self {
            url: format!("{scheme}://{address}"),
            data,
            stopping: service.stopping.clone(),
            tasks: vec![
                tokio::spawn(http::serve(listener, tls, service.clone())),
                tokio::spawn(commit_named_channels(service)),
            ],
            _data_lock: data_lock,
        })
    }

    /// The base URL, with the port that was actually bound.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// A client key that the emulator trusts.
    pub fn private_key_file(&self) -> PathBuf {
        self.data.join(keys::CLIENT_KEY_FILE)
    }

    /// The certificate that clients must trust when TLS is on.
    pub fn ca_file(&self) -> PathBuf {
        self.data.join(keys::CA_FILE)
    }

    /// Stops serving. Named channels lose their uncommitted rows, as they would in a crash.
    pub async fn stop(mut self) {
        self.stopping.cancel();
        for task in &mut self.tasks {
            if tokio::time::timeout(STOP_GRACE, &mut *task).await.is_err() {
                task.abort();
            }
        }
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        self.stopping.cancel();
    }
}

/// What every request shares.
struct Service {
    authority: Authority,
    faults: Faults,
    stats: Arc<Stats>,
    /// Held for whole transactions, so only blocking threads may take it.
    store: Mutex<Store>,
    discard: bool,
    ages: Option<ages::Ages>,
    stopping: CancellationToken,
}

impl Service {
    fn open(options: &Options) -> anyhow::Result<Self> {
        let stats = Arc::new(Stats::default());
        let service = Self {
            authority: Authority::load(options)?,
            faults: Faults::new(stats.clone()),
            store: Mutex::new(Store::open(options, stats.clone())?),
            stats,
            discard: options.discard,
            ages: options.time_rows.then(ages::Ages::new),
            stopping: CancellationToken::new(),
        };
        for rule in &options.faults {
            service.faults.add(rule.as_bytes()).map_err(|why| anyhow!("--fault {rule}: {why}"))?;
        }
        for name in &options.tables {
            sql::create_evolving_table(&service.store, name)
                .with_context(|| format!("--table {name}"))?;
        }
        // After the tables, so that the script can put pipes on them.
        if let Some(path) = &options.sql {
            let context = || format!("--sql {}", path.display());
            let script = fs::read_to_string(path).with_context(context)?;
            sql::run_script(&service.store, &script, &service.stopping).with_context(context)?;
        }
        Ok(service)
    }

    /// Runs `work` off the async threads. It finishes even if the client hangs up meanwhile.
    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let service = self.clone();
        tokio::task::spawn_blocking(move || work(&service)).await.map_err(Refusal::internal)?
    }
}

/// Two emulators on one directory would each trust a stale copy of the catalog.
fn lock_directory(data: &Path) -> anyhow::Result<File> {
    let unusable = || format!("cannot write to {}; choose another --data", data.display());
    fs::create_dir_all(data).with_context(unusable)?;
    let file = File::create(data.join("emulator.lock")).with_context(unusable)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            bail!("another emulator is using {}; stop it or choose another --data", data.display())
        }
        Err(TryLockError::Error(error)) => Err(error).with_context(unusable),
    }
}

async fn commit_named_channels(service: Arc<Service>) {
    while service.stopping.run_until_cancelled(tokio::time::sleep(COMMIT_TICK)).await.is_some() {
        let round = service.blocking(|service| {
            let now = Instant::now();
            let due = service.store.lock().channels_due(now);
            // The lock is taken per channel, so that requests get a turn in between.
            for channel in due {
                service.store.lock().commit_due(&channel, now, &service.faults);
            }
            Ok(())
        });
        // `Refusal::internal` has logged the only failure there can be.
        let _ = round.await;
    }
}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
