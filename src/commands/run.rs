//! `sinkd --config FILE`: the sink.

use std::path::Path;

use crate::config::Config;
use crate::daemon::Daemon;
use crate::memory::Shares;

pub(super) fn run(path: &Path) -> anyhow::Result<()> {
    let config = Config::load(path)?;
    let threads = Shares::of(&config).compressors;
    super::block_on(threads, async {
        let stop = super::stop_requested()?;
        Daemon::start(config).await?.run_until(stop).await
    })
}
