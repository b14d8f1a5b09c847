use std::sync::Arc;

use super::{Done, output};
use crate::config::{Config, Trigger};
use crate::destination::payload::{Payload, schema};
use crate::model::Result;
use crate::source::{self, Want};

/// Print the next payload; change nothing
#[derive(clap::Args)]
pub struct Args {
    /// The trigger's name, as `list-triggers` shows it
    trigger: String,
    /// Print an XSD or a JSON Schema of the payload instead
    #[arg(long)]
    schema: bool,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> Done {
    let trigger = super::trigger(config, &args.trigger)?;
    if args.schema {
        let layout = super::open_to_read(config, trigger).0.open().await?.layout();
        return output::print(schema(trigger, &layout));
    }
    let mut payload = next_payload(config, trigger).await?;
    output::written(std::io::copy(&mut payload.file, &mut std::io::stdout()).map(drop))
}

pub async fn next_payload(config: &Arc<Config>, trigger: &Arc<Trigger>) -> Result<Payload> {
    let (source, ledger) = super::open_to_read(config, trigger);
    let want = Want {
        limit: if trigger.each_row { Some(1) } else { trigger.max_rows },
        has_set_aside: ledger.trigger_state(&trigger.name).await?.0.has_set_aside,
        ..Want::default()
    };
    let spool = source::fill(&*source, &mut *source.open().await?, None, want).await?.spool;
    if spool.is_empty() {
        output::tell("No rows are waiting.");
    }
    for label in spool.labels()?.iter().filter(|label| label.unfit.is_some()) {
        output::tell(&format!("The row {} is left out, as it is larger than `max-row-bytes`.", label.item.key));
    }
    let fit = spool.labels()?.iter().enumerate().filter(|(_, label)| label.unfit.is_none());
    Payload::write(trigger, &spool, &fit.map(|(place, _)| place).collect())
}
