//! `sinkd demo`

use std::net::SocketAddr;

#[derive(clap::Args)]
pub(super) struct Args {
    /// How many sales to produce. Each takes about half a kilobyte in a temporary folder
    #[arg(long, value_name = "N", default_value = "1000000", value_parser = clap::value_parser!(u64).range(1..=1_000_000_000))]
    records: u64,

    /// Keep sales flowing until Ctrl-C, and serve the status page
    #[arg(long, conflicts_with = "records")]
    serve: bool,

    /// Where --serve puts the page [default: a free port on 127.0.0.1]
    #[arg(long, value_name = "ADDRESS", requires = "serve")]
    listen: Option<SocketAddr>,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let stop = super::stop_requested()?;
    if args.serve {
        return crate::demo::serve(args.listen.unwrap_or(([127, 0, 0, 1], 0).into()), stop).await;
    }
    tokio::select! {
        result = crate::demo::run(args.records) => result,
        () = stop => anyhow::bail!("interrupted"),
    }
}
