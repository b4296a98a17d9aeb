//! `sinkd verify`

use std::path::PathBuf;

use sinkd_config::Config;

use crate::tools::offsets::{PipelineView, Selection};
use crate::tools::verify::{Options, verify};

#[derive(clap::Args)]
#[command(after_help = super::offsets::PLACES)]
pub(super) struct Args {
    /// The sink's settings
    #[arg(long, short, value_name = "FILE")]
    config: PathBuf,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    options: Options,
}

pub(super) fn run(Args { config, selection, options }: Args) -> anyhow::Result<()> {
    let config = Config::load(&config)?;
    super::block_on(1, async { verify(&PipelineView::open(config, &selection)?, options).await })
}
