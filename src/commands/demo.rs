//! `sinkd demo`

#[derive(clap::Args)]
pub(super) struct Args {
    /// How many sales to produce. Each takes about half a kilobyte in a temporary folder
    #[arg(long, value_name = "N", default_value = "1000000", value_parser = clap::value_parser!(u64).range(1..=1_000_000_000))]
    records: u64,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let stop = super::stop_requested()?;
    tokio::select! {
        result = crate::demo::run(args.records) => result,
        () = stop => anyhow::bail!("interrupted"),
    }
}
