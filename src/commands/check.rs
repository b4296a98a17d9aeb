//! `sinkd check`

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use sinkd_config::{Access, Config, SnowflakeOnly};

use crate::tools::preflight::{self, Report, Verdict};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The settings to try
    #[arg(long, short, value_name = "FILE")]
    config: PathBuf,

    /// Try only the login and this pipe, as `loadgen --to snowflake` needs. Reads only [snowflake]
    #[arg(long, value_name = "PIPE")]
    pipe_name: Option<String>,

    /// Instead, test what sinkd assumes of Snowflake, with rows in scratch tables that are dropped
    /// afterwards. Takes about a minute. Reads only [snowflake]
    #[arg(long, conflicts_with = "pipe_name")]
    live: bool,

    /// Instead, print the Snowflake grants that the settings need, as SQL. Connects to nothing, and
    /// needs no credential
    #[arg(long, conflicts_with_all = ["pipe_name", "live"])]
    grants: bool,

    /// How long --live waits for each row or status [default: 45s]
    #[arg(long, value_name = "TIME", requires = "live", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    if args.grants {
        let script = preflight::grants(&Access::load(&args.config)?);
        let _ = std::io::stdout().write_all(script.as_bytes());
        return Ok(());
    }
    let report = &mut Report::default();
    if args.live {
        let config = SnowflakeOnly::load(&args.config)?;
        let wait = args.wait.unwrap_or(Duration::from_secs(45));
        crate::tools::live::run(&config, wait, super::stop_requested()?, report).await;
    } else if let Some(name) = &args.pipe_name {
        let config = SnowflakeOnly::load(&args.config)?;
        preflight::run_for_pipe(&config, &config.pipe(name)?, report).await;
    } else {
        let (config, unknown_keys) = Config::load_leniently(&args.config)?;
        for problem in unknown_keys {
            report.add(Verdict::Misconfigured, problem);
        }
        preflight::run(config.into(), report).await;
    }
    report.conclude()
}
