//! `sinkd check`

use std::io::Write;
use std::path::PathBuf;

use crate::config::{Config, ConfigError, SnowflakeOnly};
use crate::daemon::preflight::{self, Verdict};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The settings to try
    #[arg(long, short, value_name = "FILE")]
    config: PathBuf,

    /// Try only the login and this pipe, as `loadgen --to snowflake` needs. Reads only [snowflake]
    #[arg(long, value_name = "PIPE")]
    pipe_name: Option<String>,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let (mut failures, mut mistakes) = (0, 0);
    let mut print = |verdict: Verdict, finding: String| {
        failures += usize::from(verdict >= Verdict::Failed);
        mistakes += usize::from(verdict == Verdict::Misconfigured);
        // A reader that has gone away does not change the exit code.
        let _ = writeln!(std::io::stdout(), "{verdict:<4}  {finding}");
    };
    if let Some(name) = &args.pipe_name {
        let config = SnowflakeOnly::load(&args.config)?;
        preflight::run_for_pipe(&config, &config.pipe(name)?, &mut print).await;
    } else {
        let (config, unknown_keys) = Config::load_leniently(&args.config)?;
        for problem in unknown_keys {
            print(Verdict::Misconfigured, problem);
        }
        preflight::run(config.into(), &mut print).await;
    }
    let summary = format!("{failures} of the checks failed");
    match (failures, mistakes) {
        (0, _) => Ok(()),
        (_, 0) => Err(anyhow::Error::msg(summary)),
        _ => Err(ConfigError(summary).into()),
    }
}
