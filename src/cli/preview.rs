use std::sync::Arc;

use super::{CommandResult, output};
use crate::config::{Config, Trigger};
use crate::destination::payload::{BatchContents, Payload, PayloadLayout, schema};
use crate::model::{ChangeIds, ChangeIndexes, Error, Result, SetAsideContext, counted};
use crate::source::{self, BatchRequest};

/// Print the next payload; change nothing
#[derive(clap::Args)]
pub struct Args {
    /// The trigger's name, as `list-triggers` shows it
    trigger: String,
    /// Print an XSD or a JSON Schema of the payload instead
    #[arg(long)]
    schema: bool,
    /// The table whose schema to print, if the trigger has several tables
    #[arg(long, requires = "schema")]
    table: Option<String>,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> CommandResult {
    let trigger = super::trigger(config, &args.trigger)?;
    if let Some(holder) = trigger.holder() {
        return Err(super::usage(format!("{} has no payload, and only watches for {}", trigger.name, holder.name)));
    } else if args.schema {
        let (source, _) = super::open_to_read(config, trigger);
        let mut layouts = Vec::from_iter(
            source::rules::sent_layouts(&*source).await?.into_iter().map(|layout| (layout.member.clone(), layout)),
        );
        let (_, layout) = match &args.table {
            Some(wanted) => source::choose(layouts, wanted)?,
            None if layouts.len() > 1 => {
                return Err(super::usage(
                    "each of the trigger's tables has a schema of its own; choose one with --table",
                ));
            }
            None => layouts.swap_remove(0),
        };
        let form = PayloadLayout::new(trigger, &source.context().database, &layout).await?;
        if trigger.shaping.template.is_some() {
            output::tell("The template decides the payload. This describes the changes that it is given.");
        }
        return output::print(schema(&form));
    }
    let mut payload = next_payload(config, trigger).await?;
    output::written(std::io::copy(&mut payload.file, &mut std::io::stdout()).map(drop))
}

pub async fn next_payload(config: &Arc<Config>, trigger: &Arc<Trigger>) -> Result<Payload> {
    let (source, ledger) = super::open_to_read(config, trigger);
    let want = BatchRequest {
        limit: trigger.max_rows,
        applies_rules: true,
        has_set_aside: ledger.trigger_state(&trigger.name).await?.0.has_set_aside,
        ..BatchRequest::default()
    };
    let spool = source::peek(&*source, want).await?;
    let spool = spool.ok_or_else(|| Error::setup("a runner is reading the log, which takes one reader at a time"))?;
    if spool.is_empty() {
        output::tell("No rows are waiting.");
    } else if !spool.left_out.is_empty() {
        output::tell(&format!(
            "The rules leave out {} of the next {}.",
            spool.left_out.len(),
            counted(spool.len() as u64, "change")
        ));
    }
    for label in spool.labels()?.iter().filter(|label| label.unfit.is_some()) {
        output::tell(&format!("The row {} is left out, as it is larger than `max-row-bytes`.", label.item.key));
    }
    let fit = spool.labels()?.iter().enumerate().filter(|(_, label)| label.unfit.is_none() && !label.is_left_out);
    let most = if trigger.sends_singly() { 1 } else { usize::MAX };
    let mut places: ChangeIndexes = fit.map(|(place, _)| place).take(most).collect();
    let ids = ChangeIds { trigger: &trigger.name, batch: 0, past: &SetAsideContext::default() };
    let contents = BatchContents::read(trigger, &source.context().database, &spool, &places, ids).await?;
    let ready = contents.ready(&places)?;
    contents.payload(&places.take(ready), trigger.max_bytes)
}
