use std::sync::Arc;

use super::{Done, output};
use crate::config::{Config, SourceSettings};
use crate::engine::{self, Process, Runner, Stay};
use crate::model::Severity;
use crate::operate::ShownGap;
use crate::source::{self, Plan, diagnosis};

/// Create what a trigger needs in the database; safe to run again
#[derive(clap::Args)]
pub struct Args {
    /// The trigger's name, as `list-triggers` shows it
    trigger: String,
    /// Only show the SQL
    #[arg(long)]
    print: bool,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> Done {
    let trigger = super::trigger(config, &args.trigger)?;
    if args.print {
        return print(&super::open_to_read(config, trigger).0.install().await?);
    }
    let runner = Runner::new(config.clone(), &Process::new(config), Stay::UntilDrained);
    let source = source::of(trigger, config, &runner.databases, &runner.process.ledger);
    let mut plan = source.install().await?;
    let diagnosed = if plan.is_empty() { None } else { Some(diagnosis::install(&*source, &mut plan).await?) };
    // A ring's writers start now, and so must its reader.
    if matches!(trigger.source, SourceSettings::Ring(_)) {
        engine::reposition(&runner, trigger, None).await?;
    }
    report(
        &plan,
        &format!("Installed what {} needs.", trigger.name),
        &format!("{} needs nothing in the database.", trigger.name),
    )?;
    match diagnosed {
        Some(Ok(diagnosis)) => {
            let problems =
                diagnosis.messages(Severity::Error).chain(diagnosis.messages(Severity::Warning)).map(String::from);
            let gaps = runner.process.ledger.gaps(Some(&trigger.name)).await?;
            let gaps = gaps.iter().map(|gap| ShownGap::new(gap, trigger).to_string());
            problems.chain(gaps).try_for_each(|warning| output::print(format!("Warning: {}.", output::flat(&warning))))
        }
        Some(Err(error)) => {
            output::print(format!("Warning: the ledger has no record of this, nor of any gap that it ends: {error}"))
        }
        None => Ok(()),
    }
}

pub fn print(plan: &Plan) -> Done {
    output::print(if plan.is_empty() { "-- There is nothing to do.".into() } else { plan.script() })
}

pub fn report(plan: &Plan, done: &str, nothing: &str) -> Done {
    output::print(if plan.is_empty() { nothing } else { done })?;
    plan.notes.iter().try_for_each(|note| output::print(format!("Note: {note}")))
}
