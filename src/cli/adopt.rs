use std::sync::Arc;

use super::{CommandResult, output};
use crate::config::Config;
use crate::engine::{self, ProcessState, RunMode, Runner};
use crate::model::ErrorContext;
use crate::source::{self, diagnosis};

/// Keep a trigger's position and parked rows after its database, table or name has changed
#[derive(clap::Args)]
pub struct Args {
    /// The trigger's name, as `list-triggers` shows it
    trigger: String,
    /// The name that the trigger had before
    #[arg(long, value_name = "NAME")]
    from: Option<String>,
    /// Discard the position and parked rows instead of keeping them
    #[arg(long)]
    drop: bool,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> CommandResult {
    let trigger = super::trigger(config, &args.trigger)?;
    let runner = Runner::new(config.clone(), &ProcessState::new(config), RunMode::UntilDrained);
    let mut done = engine::adopt(&runner, trigger, args.from.as_deref(), args.drop).await?;
    let former = args.from.clone().filter(|former| *former != trigger.name && !args.drop);
    let source = source::renamed(trigger, former, config, &runner.databases, &runner.process.ledger);
    // Left beside those of a later `install`, they would capture each change twice.
    if source.context().has_triggers_of_former_name().await? {
        let renaming = async { diagnosis::install(&*source, &mut source.installer().install().await?).await };
        drop(renaming.await.doing(|| "renaming its database triggers".into())?);
        done.push(format!("Its database triggers are now named after {}.", trigger.name));
    }
    output::print(match &args.from {
        _ if !done.is_empty() => done.join("\n"),
        Some(former) => format!("The ledger has no position and no row set aside for {former}."),
        None => format!(
            "Nothing to do: what the ledger has for {} already matches its database, table and key.",
            trigger.name
        ),
    })
}
