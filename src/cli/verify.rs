use std::sync::Arc;

use super::progress::Terminal;
use super::{CommandError, CommandResult, TriggerChoice, output, usage};
use crate::config::{Config, Trigger};
use crate::engine::{ProcessState, RunMode, Runner};
use crate::operate;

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
    if let Some(refusal) = operate::verify::obstacle(trigger) {
        return if args.which.all { output::print(refusal + ".") } else { Err(usage(refusal)) };
    }
    let runner = Runner::new(config.clone(), &ProcessState::new(config), RunMode::UntilDrained);
    let agrees =
        operate::verify::run(&runner, trigger, args.table.as_deref(), args.repair, &Terminal::default()).await?;
    if agrees { Ok(()) } else { Err(CommandError::Reported) }
}
