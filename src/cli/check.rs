use std::collections::HashSet;
use std::sync::Arc;

use clap::builder::styling::AnsiColor;
use futures_util::StreamExt;
use futures_util::future::join_all;
use serde::Serialize;

use tokio_util::sync::CancellationToken;

use super::{CommandError, CommandResult, output};
use crate::config::{Config, Trigger};
use crate::db::{Database, Databases};
use crate::destination::payload::PayloadLayout;
use crate::engine::audit;
use crate::ledger::{Ledger, StoredDiagnosis};
use crate::model::{Finding, Result, Severity, counted, did_you_mean};
use crate::operate::ShownGap;
use crate::platform::{ReloadSignals, StopSignals};
use crate::source::{Source, SourceContext, diagnosis};
use crate::{destination, operate, source};

/// Test the configuration, connections, tables, permissions and scripts, without changing anything
#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Instead, test that rowcall works with this connection's database, using scratch tables that it creates and drops
    #[arg(long, value_name = "CONNECTION", conflicts_with = "triggers")]
    probe: Option<String>,
    /// Check only these triggers [default: all]
    #[arg(value_name = "TRIGGER")]
    triggers: Vec<String>,
}

#[derive(Serialize)]
struct ReportLine {
    subject: String,
    #[serde(flatten)]
    finding: Finding,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> CommandResult {
    if let Some(name) = &args.probe {
        return probe(config, name, args.json).await;
    }
    let triggers = super::triggers(config, &args.triggers)?;
    let databases = Database::all(config);
    let copies = Database::all(config);
    let ledger = Ledger::reader(config);
    let mut lines = about("ledger".into(), check_ledger(config).await, &config.ledger.to_string());
    for channel in &config.alerts {
        lines.extend(about(
            channel.key().into(),
            destination::notice::check(channel).map(|()| Vec::new()),
            "ready; nothing was sent",
        ));
    }
    if let Some(target) = &config.heartbeat {
        let checked = destination::notice::check_url(target).map(|()| Vec::new());
        lines.extend(about(crate::config::AlertUrl::HEARTBEAT.into(), checked, "ready; it was not called"));
    }

    let used = databases.values().filter(|database| {
        let name = &database.settings.name;
        // A copy tries its own, which may be a file that `install` is yet to create.
        let has_copy =
            triggers.iter().filter_map(|trigger| trigger.destination.copy()).any(|own| own.connection == *name);
        args.triggers.is_empty() && !has_copy || triggers.iter().any(|trigger| trigger.connection == *name)
    });
    let mut reachable = Vec::new();
    for (database, found) in
        join_all(used.map(|database| async move { (database, check_connection(database).await) })).await
    {
        reachable.extend(found.is_ok().then_some(&database.settings.name));
        lines.extend(about(
            format!("connection {}", database.settings.name),
            found,
            &database.settings.endpoint.to_string(),
        ));
    }
    let checks = triggers.iter().map(|trigger| {
        check_trigger(trigger, config, &databases, &copies, &ledger, reachable.contains(&&trigger.connection))
    });
    lines.extend(futures_util::stream::iter(checks).buffered(8).concat().await);
    report(&lines, args.json)
}

async fn probe(config: &Config, name: &str, json: bool) -> CommandResult {
    let unknown =
        || super::usage(format!("there is no connection `{name}`{}", did_you_mean(name, config.connections.keys())));
    let settings = config.connections.get(name).ok_or_else(unknown)?;
    let (mut stops, mut hangups) = (StopSignals::listen()?, ReloadSignals::listen()?);
    let stop = CancellationToken::new();
    let stopper = stop.clone();
    tokio::spawn(async move {
        tokio::select! { () = stops.next() => (), () = hangups.next() => () }
        stopper.cancel();
    });
    super::logging::keep_to_debugging();
    let steps = operate::probe(settings, config.lease, &stop).await;
    report(&Vec::from_iter(steps.into_iter().map(|(subject, finding)| ReportLine { subject, finding })), json)
}

fn about(subject: String, found: Result<Vec<Finding>>, fine: &str) -> Vec<ReportLine> {
    let mut findings = found.unwrap_or_else(|error| vec![error.into()]);
    if findings.iter().all(|finding| finding.severity != Severity::Error) {
        findings.insert(0, Finding::new(Severity::Ok, fine));
    }
    findings.into_iter().map(|finding| ReportLine { subject: subject.clone(), finding }).collect()
}

async fn check_ledger(config: &Config) -> Result<Vec<Finding>> {
    let exists = Ledger::exists(config).await?;
    Ok(Vec::from_iter((!exists).then(|| Finding::note("the first run creates it"))))
}

async fn check_connection(database: &Database) -> Result<Vec<Finding>> {
    let mut session = database.session().await?;
    let remarks = session.dialect().remarks(&mut session).await?;
    Ok(session.note().map(Finding::note).into_iter().chain(remarks.into_iter().map(Finding::warning)).collect())
}

async fn check_trigger(
    trigger: &Arc<Trigger>,
    config: &Arc<Config>,
    databases: &Databases,
    copies: &Databases,
    ledger: &Ledger,
    reachable: bool,
) -> Vec<ReportLine> {
    let subject = format!("trigger {}", trigger.name);
    if !trigger.enabled {
        return vec![ReportLine { subject, finding: Finding::note("disabled, and so not tried") }];
    }
    let mut findings = Vec::new();
    let mut forms = Vec::new();
    if reachable {
        let source = source::of(trigger, config, databases, ledger);
        findings.extend(diagnose(&*source).await.unwrap_or_else(|error| vec![error.into()]));
        findings.extend(source.check().await.unwrap_or_else(|error| vec![error.into()]));
        if findings.iter().any(|finding| finding.severity == Severity::Error) {
            findings.extend(source::read_only::advice(&*source).await.map(Finding::note));
        }
        findings.extend(source.context().check_notifier().await.unwrap_or_else(|error| Some(error.into())));
        if let Some(journal) = source.context().journal().filter(|_| trigger.journal().is_some()) {
            findings.extend(journal.confirm_room().await.err().map(Finding::from));
        }
        // What keeps the source from being read is among its own findings.
        for layout in source::rules::sent_layouts(&*source).await.unwrap_or_default() {
            let database = &source.context().database;
            match PayloadLayout::new(trigger, database, &layout).await {
                Ok(form) => {
                    findings.extend(form.check(database).await);
                    forms.push(form);
                }
                Err(error) => findings.push(error.into()),
            }
        }
        let audited = audit::remarks(&*source, copies, &forms).await;
        findings.extend(audited.unwrap_or_else(|error| vec![error.into()]));
    } else {
        findings
            .push(Finding::new(Severity::Error, format!("not tried, as the connection {} failed", trigger.connection)));
    }
    let destination = destination::of(trigger, config, databases, copies);
    for form in forms.iter().rev().map(Some).chain(forms.is_empty().then_some(None)) {
        findings.splice(..0, destination.check(form).await.unwrap_or_else(|error| vec![error.into()]));
    }
    let mut told = HashSet::new();
    findings.retain(|finding| told.insert(finding.message.clone()));
    about(subject, Ok(findings), "ready")
}

/// With the gaps that are on record, and those that a runner would record now.
async fn diagnose(source: &dyn Source) -> Result<Vec<Finding>> {
    let SourceContext { trigger, ledger, .. } = source.context();
    // The ledger has a line of its own, and the database can be tried without it.
    let Ok(known) = ledger.gaps(Some(&trigger.name)).await else {
        return Ok(source.diagnose(&StoredDiagnosis::default()).await?.findings);
    };
    let (found, before) = diagnosis::examine(source).await?;
    let new = found.new_gaps(&before, &known, ledger.now().await?);
    let gaps = known.iter().chain(&new).map(|gap| Finding::warning(ShownGap::new(gap, trigger).to_string()));
    Ok(found.findings.into_iter().chain(gaps).collect())
}

fn report(lines: &[ReportLine], json: bool) -> CommandResult {
    let count = |severity| lines.iter().filter(|line| line.finding.severity == severity).count();
    if json {
        output::json(&lines)?;
    } else {
        for ReportLine { subject, finding } in lines {
            let (word, colour) = match finding.severity {
                Severity::Ok => ("ok     ", AnsiColor::Green),
                Severity::Note => ("note   ", AnsiColor::Cyan),
                Severity::Warning => ("warning", AnsiColor::Yellow),
                Severity::Error => ("error  ", AnsiColor::Red),
            };
            output::print(format!("{}  {subject}: {}", output::paint(word, colour), output::flat(&finding.message)))?;
        }
        output::print(match (count(Severity::Error), count(Severity::Warning)) {
            (0, 0) => "All is well.".into(),
            (errors, 0) => counted(errors, "error"),
            (0, warnings) => counted(warnings, "warning"),
            (errors, warnings) => format!("{}, {}", counted(errors, "error"), counted(warnings, "warning")),
        })?;
    }
    if count(Severity::Error) == 0 { Ok(()) } else { Err(CommandError::Reported) }
}
