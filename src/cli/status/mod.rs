mod text;

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::StreamExt;
use serde::Serialize;

use super::settings::PartialConfig;
use super::{CommandError, CommandResult, output};
use crate::config::{Config, Trigger};
use crate::db::{Database, Databases};
use crate::ledger::Ledger;
use crate::model::Result;
use crate::operate::{self, DisplayState, FailingRow, FailingRows, LedgerOverview, TriggerReport};
use crate::source::{self, Backlog, Diagnosis, Source, diagnosis};

/// Failing rows listed for each trigger: of all triggers, and of one that is asked for.
const GLIMPSE: usize = 3;
const LISTED: usize = 1000;
/// Triggers of one connection that are looked at together.
const AT_ONCE: usize = 4;

/// Show what is wrong, why, since when, and what happens next; exit 1 if a trigger is broken
#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Exit 1 for every problem: also failing, parked, stalled, locked, lagging, a gap and no runner
    #[arg(long)]
    strict: bool,
    /// Only these, with their failing rows [default: all]
    #[arg(value_name = "TRIGGER")]
    triggers: Vec<String>,
}

#[derive(Serialize)]
struct StatusEntry {
    #[serde(flatten)]
    report: TriggerReport,
    failing_rows: Vec<FailingRow>,
}

/// What a trigger's own database says of it.
type SourceFindings = (Option<Result<Backlog>>, Option<Diagnosis>);

pub async fn execute(settings: &PartialConfig, args: &Args) -> CommandResult {
    let config = &settings.config;
    let names = settings.names(&args.triggers)?;
    let ledger = Ledger::reader(config);
    let triggers = names.iter().filter_map(|name| config.triggers.get(name)).filter(|trigger| trigger.enabled);
    let databases = Database::all(config);
    let mut found = ask_databases(config, &databases, &ledger, &Vec::from_iter(triggers)).await;
    let mut overview = LedgerOverview::read(&ledger, config).await?;
    let mut entries = Vec::new();
    for name in &names {
        let trigger = config.triggers.get(name);
        let (counted, diagnosis) = found.remove(name).unwrap_or_default();
        diagnosis.inspect(|diagnosis| overview.set_diagnosis(name, diagnosis));
        if let Some(trigger) = trigger {
            // Someone who may only read the ledger still gets the rest.
            overview.note_backlog(&ledger, trigger, counted.as_ref()).await.ok();
        }
        let report = overview.report_on(name, trigger.map(Arc::as_ref), counted.as_ref());
        let listed = if args.json || !args.triggers.is_empty() { LISTED } else { GLIMPSE };
        let source = trigger.map(|trigger| source::of(trigger, config, &databases, &ledger));
        let failing_rows = FailingRows::list(&ledger, source.as_deref(), &report, 0, listed).await?.rows;
        entries.push(StatusEntry { report, failing_rows });
    }
    if args.json { output::json(&entries) } else { text::print(config, &overview, &entries) }?;
    let fails = |report: &TriggerReport| {
        report.state == DisplayState::Broken
            || args.strict && report.state != DisplayState::Disabled && !report.problems.is_empty()
    };
    let is_amiss = !settings.is_whole || !overview.failed_alerts.is_empty();
    if entries.iter().any(|entry| fails(&entry.report)) || args.strict && is_amiss {
        Err(CommandError::Reported)
    } else {
        Ok(())
    }
}

/// Each by itself, so that a silent one costs one timeout, and holds up no other.
async fn ask_databases(
    config: &Arc<Config>,
    databases: &Databases,
    ledger: &Ledger,
    triggers: &[&Arc<Trigger>],
) -> HashMap<String, SourceFindings> {
    let each = databases.iter().map(async |(name, database)| {
        let own = Vec::from_iter(triggers.iter().filter(|trigger| trigger.connection == *name));
        let outage = if own.is_empty() { None } else { database.session().await.err() };
        let asked = own.iter().map(async |trigger| {
            let found = match &outage {
                Some(error) => (Some(Err(error.clone())), None),
                None => {
                    let counted = operate::count(trigger, config, databases, ledger).await;
                    (counted, diagnose(&*source::of(trigger, config, databases, ledger)).await)
                }
            };
            (trigger.name.clone(), found)
        });
        futures_util::stream::iter(asked).buffered(AT_ONCE).collect::<Vec<_>>().await
    });
    futures_util::future::join_all(each).await.into_iter().flatten().collect()
}

/// Someone who may only read the ledger still gets the diagnosis.
async fn diagnose(source: &dyn Source) -> Option<Diagnosis> {
    match diagnosis::keep(source, None).await {
        Ok((diagnosis, _)) => Some(diagnosis),
        Err(_) => diagnosis::examine(source).await.ok().map(|(diagnosis, _)| diagnosis),
    }
}
