use std::sync::Arc;

use super::{CommandResult, install};
use crate::config::{Config, SourceSettings, Trigger};
use crate::ledger::Ledger;
use crate::model::{Error, FaultKind, Result};
use crate::source::{self, BatchRequest, InstallPlan, Source};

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

pub async fn execute(config: &Arc<Config>, args: &Args) -> CommandResult {
    let trigger = super::trigger(config, &args.trigger)?;
    uninstall(config, trigger, args.force, args).await?;
    // With their holder gone, what they have seen is of no use.
    let watchers = Vec::from_iter(config.watchers_of(trigger).cloned());
    super::each_of(&watchers, async |watcher| uninstall(config, watcher, true, args).await).await
}

async fn uninstall(config: &Arc<Config>, trigger: &Arc<Trigger>, is_forced: bool, args: &Args) -> CommandResult {
    let (source, _) = super::open_to_read(config, trigger);
    let mut plan = source.installer().uninstall().await?;
    if args.print {
        if plan.drops_changes(&mut source.context().database.session().await?).await? {
            plan.notes.push("There are undelivered changes, which this would drop.".into());
        }
        return install::print(&plan);
    }
    // Their changes are in no table that the plan could look at.
    let reads_by_position = trigger.log().is_some() || trigger.followed().is_some();
    let journal = match trigger.journal() {
        Some(_) => source.context().ledger.journal(&trigger.name).await?,
        None => None,
    };
    if !is_forced {
        refuse_to_drop_related_changes(config, &*source).await?;
    }
    if is_forced {
        plan.undelivered = None;
    } else if reads_by_position {
        refuse_to_drop_changes(&*source).await?;
    }
    if !is_forced
        && let Some((own, extent)) = source.context().journal().zip(journal.as_ref())
        && own.usage().await?.unsent_bytes > 0
    {
        let slowest = own.slowest(extent).await?.map_or("no follower has had".into(), |own| own.name + " has not had");
        let message = format!(
            "the journal holds changes that {slowest}; wait until they are delivered, or drop them with --force"
        );
        return Err(Error::setup(message).into());
    }
    let had_position = reads_by_position && crate::source::position(&*source).await?.is_some();
    plan.apply(&source.context().database).await?;
    if Ledger::exists(config).await? {
        let ledger = Ledger::new(config);
        // Triggers that share a status column lose their marking together.
        for name in trigger.status().map_or(std::slice::from_ref(&trigger.name), |status| &status.sharers) {
            ledger.forget_capture(name).await?;
        }
        if journal.is_some() {
            ledger.remove_journal(&trigger.name).await?;
        }
        // Slots and sequence numbers begin anew with the next install.
        if matches!(trigger.source, SourceSettings::Ring(_) | SourceSettings::Shadow(_)) && !plan.is_empty()
            || had_position
        {
            ledger.forget(&trigger.name).await?;
        }
    }
    let done = format!("Removed what was installed for {}.", trigger.name);
    install::report(
        &plan,
        &done,
        &if had_position || journal.is_some() {
            done.clone()
        } else {
            format!("Nothing is installed for {}.", trigger.name)
        },
    )
}

async fn refuse_to_drop_related_changes(config: &Arc<Config>, source: &dyn Source) -> Result<()> {
    let context = source.context();
    for watcher in config.watchers_of(&context.trigger) {
        refuse_to_drop_changes(&*super::open_to_read(config, watcher).0).await?;
        if !context.ledger.related_changes(&context.trigger.name, 1).await?.is_empty() {
            return Err(InstallPlan::undelivered_changes());
        }
    }
    Ok(())
}

/// A log that can no longer be read has nothing left to lose.
async fn refuse_to_drop_changes(source: &dyn Source) -> Result<()> {
    let context = source.context();
    let has_set_aside = context.ledger.trigger_state(&context.trigger.name).await?.0.has_set_aside;
    let waits = match source::peek(source, BatchRequest { limit: Some(1), ..BatchRequest::default() }).await {
        Ok(None) => return Err(Error::setup("a runner is reading the log; stop it, or disable the trigger, first")),
        Ok(Some(spool)) => !spool.is_empty(),
        Err(error) if error.fault == FaultKind::Setup => false,
        Err(error) => return Err(error.advise("--force goes on without looking for undelivered changes")),
    };
    if waits || has_set_aside { Err(InstallPlan::undelivered_changes()) } else { Ok(()) }
}
