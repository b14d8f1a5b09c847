use std::sync::Arc;

use super::{CommandResult, output, run};
use crate::config::Config;
use crate::engine::{ProcessState, RunMode, Runner};
use crate::operate;

/// Give up on a parked or failing change: acknowledge it as if it had been delivered, without sending it
///
/// The history records the discard, and the changes that waited behind it are then sent.
#[derive(clap::Args)]
pub struct Args {
    /// The trigger's name, as `list-triggers` shows it
    trigger: String,
    /// The row's key, as `status` shows it; may be given again
    #[arg(long, required = true, allow_hyphen_values = true)]
    key: Vec<String>,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> CommandResult {
    let trigger = run::enabled(config, std::slice::from_ref(&args.trigger))?.remove(0);
    let runner = Runner::new(config.clone(), &ProcessState::new(config), RunMode::UntilDrained);
    super::logging::keep_to_debugging();
    for key in &args.key {
        output::print(output::flat(&operate::discard(&runner, &trigger, key).await?))?;
    }
    Ok(())
}
