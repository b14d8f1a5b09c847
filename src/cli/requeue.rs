use std::sync::Arc;

use super::{CommandResult, output};
use crate::config::Config;
use crate::db::Database;
use crate::ledger::Ledger;
use crate::source;

/// Queue parked rows to be sent again, each with its original event
#[derive(clap::Args)]
pub struct Args {
    /// The trigger's name, as `list-triggers` shows it
    trigger: String,
    /// Only the row with this key, as `status` shows it; may be given again [default: all]
    #[arg(long, allow_hyphen_values = true)]
    key: Vec<String>,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> CommandResult {
    let source =
        source::of(super::trigger(config, &args.trigger)?, config, &Database::all(config), &Ledger::new(config));
    output::print(crate::engine::requeue(&*source, &args.key).await?)
}
