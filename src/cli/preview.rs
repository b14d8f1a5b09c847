use std::sync::Arc;

use super::{Done, output};
use crate::config::{Config, Trigger};
use crate::destination::payload::{Contents, Form, Payload, schema};
use crate::model::{ChangeIds, Past, Places, Result};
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
        let (source, _) = super::open_to_read(config, trigger);
        let form = Form::new(trigger, &source.context().database, &source.open().await?.keyed_layout()).await?;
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
    let want = Want {
        limit: if trigger.sends_singly() { Some(1) } else { trigger.max_rows },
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
    let places: Places = fit.map(|(place, _)| place).collect();
    let ids = ChangeIds { trigger: &trigger.name, batch: 0, past: &Past::default() };
    Contents::read(trigger, &source.context().database, &spool, &places, ids).await?.payload(&places, trigger.max_bytes)
}
