use std::sync::Arc;

use super::{CommandResult, output};
use crate::config::Config;
use crate::model::{Error, counted};
use crate::source::diagnosis;

/// Take a trigger's gaps off show, once what they may have missed is dealt with
#[derive(clap::Args)]
pub struct Args {
    /// The trigger's name, as `list-triggers` shows it
    trigger: String,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> CommandResult {
    let trigger = super::trigger(config, &args.trigger)?;
    let (source, ledger) = super::open_to_read(config, trigger);
    let name = &trigger.name;
    // A gap may have ended, or begun, since anyone last looked. Those on record can go without the database.
    let found = diagnosis::keep(&*source, None).await.ok().map(|(found, _)| found);
    source.context().hand_on_gaps().await?;
    let dismissed = ledger.dismiss_gaps(name, i64::MAX).await?;
    let lasting = ledger.gaps(Some(name)).await?.pop();
    match (dismissed, &lasting) {
        (0, Some(_)) => {}
        (0, None) => output::print(format!("{name} has no gap."))?,
        (count, _) => output::print(format!("Dismissed {} of {name}.", counted(count, "gap")))?,
    }
    let Some(lasting) = lasting else { return Ok(()) };
    let why = found.and_then(|found| found.problem()).unwrap_or(lasting.cause);
    Err(Error::setup(format!("{name} is still missing changes, so that gap stays: {why}")).into())
}
