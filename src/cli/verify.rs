use std::sync::Arc;

use super::{Done, Failure, output, usage};
use crate::config::{Config, SourceSettings};
use crate::db::Database;
use crate::destination::TableCopy;
use crate::destination::payload::Form;
use crate::engine::{Process, Runner, Stay};
use crate::model::Error;
use crate::operate::verify::{Comparison, Difference, Kind};
use crate::source::{self, backfill};

/// So many rows are named for each table.
const NAMED: u64 = 100;

/// Compare a copy with its source, also under writes; exit 1 if they differ
#[derive(clap::Args)]
pub struct Args {
    /// The trigger's name, as `list-triggers` shows it
    trigger: String,
    /// Write the rows that differ to the copy, and delete those that the source lacks
    #[arg(long)]
    repair: bool,
    /// Only this one, of a trigger with several
    #[arg(long)]
    table: Option<String>,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> Done {
    let trigger = super::trigger(config, &args.trigger)?;
    let name = &trigger.name;
    let settings = trigger
        .destination
        .copy()
        .ok_or_else(|| usage(format!("{name} has no `copy.connection`, so there is nothing to compare")))?;
    if matches!(trigger.source, SourceSettings::Queue(_)) || trigger.table_name().is_empty() {
        return Err(usage(format!(
            "the source of {name} keeps no table of the rows that it has sent, so there is nothing to compare"
        )));
    }
    let runner = Runner::new(config.clone(), &Process::new(config), Stay::UntilDrained);
    let source = &*source::of(trigger, config, &runner.databases, &runner.process.ledger);
    if !backfill::Request::all(&runner.process.ledger, name).await?.is_empty() {
        return Err(Error::setup(format!("a backfill of {name} is under way; try again once it is done")).into());
    }
    let (copy, database) = (TableCopy::new(trigger, settings, &Database::all(config)), &source.context().database);
    let tables = source.selections().await?.into_iter().zip(source::layouts(source).await?);
    let mut tables = Vec::from_iter(tables.map(|((member, selection), layout)| (member, (selection, layout))));
    if let Some(wanted) = &args.table {
        tables = vec![source::choose(tables, wanted)?];
    }
    let (mut found, mut left) = (0, 0);
    for (_, (selection, layout)) in &tables {
        backfill::require_key(&mut database.session().await?, selection).await?;
        if args.repair
            && let Some(hidden) = selection
                .table
                .dialect
                .hidden_rows(&mut database.session().await?, &selection.table, &["SELECT"])
                .await?
        {
            return Err(
                Error::setup(format!("a repair could delete good rows from the copy: {}", hidden.message)).into()
            );
        }
        let form = Form::new(trigger, database, layout).await?;
        let (table, twin, before) = (form.table_name(), copy.twin(&form, &selection.table).await?, found);
        let mut report = |difference: Difference| {
            (found, left) = (found + 1, left + u64::from(!matches!(difference.mended, Some(Ok(())))));
            if found - before <= NAMED {
                output::print(output::flat(&format!("{table} {}", described(&difference)))).ok();
            }
        };
        let tally =
            Comparison { runner: &runner, source, selection, twin, repairs: args.repair }.run(&mut report).await?;
        let restless = Some(tally.restless)
            .filter(|count| *count > 0)
            .map(|count| format!("; not judged, as they kept changing: {count}"));
        output::print(output::flat(&format!(
            "{table}: rows compared: {}; differences: {}{}",
            tally.rows,
            found - before,
            restless.unwrap_or_default()
        )))?;
    }
    output::print(match (found, left) {
        (0, _) => "No difference was found.".into(),
        (_, 0) => "All that differed is mended.".into(),
        _ if args.repair => format!("The copy refuses {left} of the rows."),
        _ => format!("The copy differs. `rowcall verify {name} --repair` mends it."),
    })?;
    if left == 0 { Ok(()) } else { Err(Failure::Reported) }
}

fn described(Difference { key, kind, mended }: &Difference) -> String {
    let what = match kind {
        Kind::Missing => "is missing from the copy".into(),
        Kind::Differs(columns) => format!("differs in {}", columns.join(", ")),
        Kind::Extra => "is only in the copy".into(),
    };
    match mended {
        None => format!("{key} {what}"),
        Some(Ok(())) => format!("{key} {what}: mended"),
        Some(Err(error)) => format!("{key} {what}, and cannot be mended: {error}"),
    }
}
