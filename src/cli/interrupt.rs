use super::settings::PartialConfig;
use super::{CommandResult, output};
use crate::ledger::Ledger;
use crate::operate;

/// Stop a trigger's running firings, on any runner; their rows go back to waiting
#[derive(clap::Args)]
pub struct Args {
    /// The trigger's name, as `list-triggers` shows it
    trigger: String,
}

pub async fn execute(settings: &PartialConfig, args: &Args) -> CommandResult {
    settings.names(std::slice::from_ref(&args.trigger))?;
    output::print(operate::interrupt(&Ledger::new(&settings.config), &settings.config, &args.trigger, None).await?)
}
