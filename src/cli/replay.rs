use std::sync::Arc;

use super::progress::Terminal;
use super::{CommandResult, usage};
use crate::config::Config;
use crate::engine::{ProcessState, RunMode, Runner};
use crate::operate::{replay, time};

/// Send a follower the changes in the journal again, in order and with their first IDs
///
/// It goes on up to the present, so that no key ends on an old state. Newer changes wait behind it.
#[derive(clap::Args)]
pub struct Args {
    /// The follower's name, as `list-triggers` shows it
    trigger: String,
    /// The changes that were captured from this time on: 90m, 2d, 2024-03-01 or 2024-03-01T09:30 (UTC)
    #[arg(long, value_name = "TIME", value_parser = time::since)]
    since: i64,
    /// Only those of the row with this key, with commas between its parts; may be repeated
    #[arg(long = "key", value_name = "KEY", allow_hyphen_values = true)]
    keys: Vec<String>,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> CommandResult {
    let trigger = super::trigger(config, &args.trigger)?;
    replay::settings_of(config, trigger).map_err(usage)?;
    let runner = Runner::new(config.clone(), &ProcessState::new(config), RunMode::UntilDrained);
    Ok(replay::begin(&runner, trigger, args.since, &args.keys, &Terminal::default()).await?)
}
