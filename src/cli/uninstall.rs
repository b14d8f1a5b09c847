use std::sync::Arc;

use super::{Done, install};
use crate::config::{Config, SourceSettings};
use crate::ledger::Ledger;

/// Remove what `install` made for a trigger, and nothing else
#[derive(clap::Args)]
pub struct Args {
    /// The trigger's name, as `list-triggers` shows it
    trigger: String,
    /// Only show the SQL
    #[arg(long)]
    print: bool,
    /// Drop undelivered changes too
    #[arg(long)]
    force: bool,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> Done {
    let trigger = super::trigger(config, &args.trigger)?;
    let (source, _) = super::open_to_read(config, trigger);
    let mut plan = source.uninstall().await?;
    if args.print {
        if plan.drops_changes(&mut source.context().database.session().await?).await? {
            plan.notes.push("There are undelivered changes, which this would drop.".into());
        }
        return install::print(&plan);
    }
    if args.force {
        plan.undelivered = None;
    }
    plan.apply(&source.context().database).await?;
    if Ledger::exists(config).await? {
        let ledger = Ledger::new(config);
        // Triggers that share a status column lose their marking together.
        for name in trigger.status().map_or(std::slice::from_ref(&trigger.name), |status| &status.sharers) {
            ledger.forget_capture(name).await?;
        }
        // Slots and sequence numbers begin anew with the next install.
        if matches!(trigger.source, SourceSettings::Ring(_) | SourceSettings::Shadow(_)) && !plan.is_empty() {
            ledger.forget(&trigger.name).await?;
        }
    }
    install::report(
        &plan,
        &format!("Removed what was installed for {}.", trigger.name),
        &format!("Nothing is installed for {}.", trigger.name),
    )
}
