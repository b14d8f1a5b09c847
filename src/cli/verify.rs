use std::sync::Arc;

use super::{CommandError, CommandResult, TriggerChoice, output, usage};
use crate::config::{Config, SourceSettings, Trigger};
use crate::engine::audit::{self, AuditCounts, AuditObserver, DifferenceKind, RowDifference};
use crate::engine::{ProcessState, RunMode, Runner};

/// So many rows are named for each table.
const NAMED: u64 = 100;

/// Compare a copy with its source, also under writes; exit 1 if they differ
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: TriggerChoice,
    /// Write the rows that differ to the copy, and delete those that the source lacks, however many
    #[arg(long)]
    repair: bool,
    /// Only this one, of a trigger with several
    #[arg(long, conflicts_with = "all")]
    table: Option<String>,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> CommandResult {
    args.which.each(config, async |trigger| verify(config, trigger, args).await).await
}

async fn verify(config: &Arc<Config>, trigger: &Arc<Trigger>, args: &Args) -> CommandResult {
    let name = &trigger.name;
    let lack = if trigger.destination.copy().is_none() {
        Some(format!("{name} has no `copy.connection`"))
    } else if matches!(trigger.source.origin(), SourceSettings::Queue(_)) || trigger.table_name().is_empty() {
        Some(format!("the source of {name} keeps no table of the rows that it has sent"))
    } else {
        None
    };
    if let Some(lack) = lack {
        let refusal = format!("{lack}, so there is nothing to compare");
        return if args.which.all { output::print(refusal + ".") } else { Err(usage(refusal)) };
    }
    let runner = Runner::new(config.clone(), &ProcessState::new(config), RunMode::UntilDrained);
    let mut printer = DifferencePrinter::default();
    audit::verify(&runner, trigger, args.table.as_deref(), args.repair, &mut printer).await?;
    let DifferencePrinter { left, mended, held, .. } = printer;
    output::print(match (left, mended) {
        (0, _) if held > 0 => {
            format!("The copy differs in rows whose changes are not through. `rowcall status {name}` says why.")
        }
        (0, 0) => "No difference was found.".into(),
        (0, _) => "All that differed is mended.".into(),
        _ if args.repair => format!("The copy refuses {left} of the rows."),
        _ => format!("The copy differs. `rowcall verify {name} --repair` mends it."),
    })?;
    if left + held == 0 { Ok(()) } else { Err(CommandError::Reported) }
}

#[derive(Default)]
struct DifferencePrinter {
    /// In the table at hand.
    found: u64,
    left: u64,
    mended: u64,
    held: u64,
}

impl AuditObserver for DifferencePrinter {
    fn differs(&mut self, table: &str, difference: &RowDifference) {
        self.found += 1;
        if self.found <= NAMED {
            output::print(output::flat(&format!("{table} {}", described(difference)))).ok();
        }
    }

    fn table_ended(&mut self, table: &str, tally: &AuditCounts) {
        let found = std::mem::take(&mut self.found);
        self.left += tally.left();
        self.mended += tally.mended;
        self.held += tally.held;
        let unjudged = [(tally.restless, "they kept changing"), (tally.held, "their changes are failing or parked")];
        let unjudged = unjudged.iter().filter(|(count, _)| *count > 0);
        let unjudged = String::from_iter(unjudged.map(|(count, why)| format!("; not judged, as {why}: {count}")));
        let line = format!("{table}: rows compared: {}; differences: {found}{unjudged}", tally.rows);
        output::print(output::flat(&line)).ok();
    }
}

fn described(difference: &RowDifference) -> String {
    let key = difference.key();
    let what = match &difference.discrepancy {
        DifferenceKind::Missing => "is missing from the copy".into(),
        DifferenceKind::Changed(columns) => format!("differs in {}", columns.join(", ")),
        DifferenceKind::Surplus => "is only in the copy".into(),
    };
    match &difference.mended {
        None => format!("{key} {what}"),
        Some(Ok(())) => format!("{key} {what}: mended"),
        Some(Err(error)) => format!("{key} {what}, and cannot be mended: {error}"),
    }
}
