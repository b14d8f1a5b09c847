use std::sync::Arc;

use super::CommandResult;
use super::progress::Terminal;
use crate::config::Config;
use crate::operate;

/// Close a trigger's gaps, once you have dealt with the changes that they may have missed
#[derive(clap::Args)]
pub struct Args {
    /// The trigger's name, as `list-triggers` shows it
    trigger: String,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> CommandResult {
    let trigger = super::trigger(config, &args.trigger)?;
    let (source, _) = super::open_to_read(config, trigger);
    Ok(operate::dismiss(&*source, &Terminal::default()).await?)
}
