use std::sync::Arc;

use super::{CommandError, CommandResult, TriggerChoice, output};
use crate::config::{Config, SourceSettings, StartPosition, Trigger};
use crate::db::Database;
use crate::destination::payload::PayloadLayout;
use crate::destination::{self, TableCopy};
use crate::engine::{self, ProcessState, RunMode, Runner};
use crate::model::{Error, Result, Severity};
use crate::operate::ShownGap;
use crate::source::{self, InstallPlan, Source, SourceContext, diagnosis, read_only};

/// Create what a trigger needs in the database; safe to run again
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: TriggerChoice,
    /// Only show the SQL
    #[arg(long)]
    print: bool,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> CommandResult {
    let with_watchers = async |trigger: &Arc<Trigger>| {
        match install(config, trigger, args).await {
            Err(CommandError::Runtime(error))
                if let Some(advice) = read_only::advice(&*super::open_to_read(config, trigger).0).await =>
            {
                return Err(Error::new(error.fault, format!("{error}. {advice}")).into());
            }
            installed => installed?,
        }
        let watchers = Vec::from_iter(config.watchers_of(trigger).filter(|_| !args.which.all).cloned());
        super::each_of(&watchers, async |watcher| install(config, watcher, args).await).await
    };
    args.which.each(config, with_watchers).await
}

async fn install(config: &Arc<Config>, trigger: &Arc<Trigger>, args: &Args) -> CommandResult {
    if args.print {
        let source = super::open_to_read(config, trigger).0;
        let plan = source.installer().install().await?;
        return match plan_copy(config, &*source).await? {
            Some((_, statements)) => {
                let connection = trigger.destination.copy().map_or("", |copy| &copy.connection);
                let own = if plan.is_empty() { String::new() } else { format!("{}\n\n", plan.script()) };
                output::print(format!("{own}-- On the connection {connection}:\n\n{};", statements.join(";\n")))
            }
            None => print(&plan),
        };
    }
    let runner = Runner::new(config.clone(), &ProcessState::new(config), RunMode::UntilDrained);
    let source = source::of(trigger, config, &runner.databases, &runner.process.ledger);
    // It is in the ledger, and so is made even for a database that rowcall can install nothing in.
    let has_new_journal = trigger.journal().is_some() && runner.process.ledger.create_journal(&trigger.name).await?;
    if has_new_journal {
        output::print(format!("Made the journal of {}, in the ledger.", trigger.name))?;
    }
    let mut plan = source.installer().install().await?;
    let mistakes = source::rules::findings(&*source).await?;
    mistakes.into_iter().try_for_each(|mistake| Err(Error::setup(mistake.message)))?;
    source::rules::review(&*source, true).await?;
    if trigger.holder().is_some() {
        let form = PayloadLayout::new(trigger, &source.context().database, &source.layouts().await?[0]).await?;
        destination::of(trigger, config, &runner.databases, &runner.databases).check(Some(&form)).await?;
    }
    // First, so that a failure here leaves the application's table as it was.
    let copy = plan_copy(config, &*source).await?;
    if let Some((copy, statements)) = &copy {
        copy.install(statements).await?;
        let is_loaded_anyway = matches!(&trigger.source, SourceSettings::Compare(compare) if compare.start == StartPosition::Beginning)
            && source::position(&*source).await?.is_none();
        let note = format!("existing values have not been copied yet; {}.", trigger.how_to_resend());
        plan.notes.extend((!is_loaded_anyway).then_some(note));
    }
    let is_log = trigger.log().is_some();
    let mut diagnosed =
        if plan.is_empty() && !is_log { None } else { Some(diagnosis::install(&*source, &mut plan).await?) };
    if engine::place_installed(&runner, &*source).await? && is_log {
        diagnosed = Some(diagnosis::keep(&*source, None).await.map(|(diagnosis, _)| diagnosis));
        plan.notes.push(format!(
            "the log is read from {} on.",
            crate::source::position(&*source).await?.filter(|at| !at.is_empty()).unwrap_or("its start".into())
        ));
    }
    if has_new_journal {
        // Ends the gap of a follower that has missed the journal.
        for follower in config.senders_for(trigger) {
            diagnosis::keep(&*source::of(&follower, config, &runner.databases, &runner.process.ledger), None)
                .await
                .ok();
        }
    }
    // If this fails, the first audit finds the same out.
    engine::audit::note_install(&*source).await.ok();
    let done = format!("Installed what {} needs.", trigger.name);
    let nothing = if copy.is_some() || is_log || source.row_hashes().is_some() {
        done.clone()
    } else {
        format!("{} needs nothing in the database.", trigger.name)
    };
    report(&plan, &done, &nothing)?;
    match diagnosed {
        Some(Ok(diagnosis)) => {
            let problems =
                diagnosis.messages(Severity::Error).chain(diagnosis.messages(Severity::Warning)).map(String::from);
            let gaps = runner.process.ledger.gaps(Some(&trigger.name)).await?;
            let gaps = gaps.iter().map(|gap| ShownGap::new(gap, trigger).to_string());
            problems.chain(gaps).try_for_each(|warning| output::print(format!("Warning: {}.", output::flat(&warning))))
        }
        Some(Err(error)) => output::print(format!(
            "Warning: this install could not be recorded in the ledger, and neither could any gap that it ends: {error}"
        )),
        None => Ok(()),
    }
}

/// What the trigger's copy needs, if it has one that needs anything.
async fn plan_copy(config: &Arc<Config>, source: &dyn Source) -> Result<Option<(TableCopy, Vec<String>)>> {
    let SourceContext { trigger, database, .. } = source.context();
    let Some(settings) = trigger.destination.copy() else { return Ok(None) };
    let copy = TableCopy::new(trigger, settings, &Database::all(config));
    let mut forms = Vec::new();
    for layout in source::rules::sent_layouts(source).await? {
        forms.push(PayloadLayout::new(trigger, database, &layout).await?);
    }
    copy.require_apart(&forms)?;
    copy.require_types_matched(&forms, true)?;
    let mut statements = Vec::new();
    for form in &forms {
        statements.extend(copy.plan(form).await?);
    }
    Ok((!statements.is_empty()).then_some((copy, statements)))
}

pub fn print(plan: &InstallPlan) -> CommandResult {
    output::print(if plan.is_empty() { "-- There is nothing to do.".into() } else { plan.script() })
}

pub fn report(plan: &InstallPlan, done: &str, nothing: &str) -> CommandResult {
    output::print(if plan.is_empty() { nothing } else { done })?;
    plan.notes.iter().try_for_each(|note| output::print(format!("Note: {note}")))
}
