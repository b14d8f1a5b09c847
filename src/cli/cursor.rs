use std::sync::Arc;

use super::{CommandResult, output, usage};
use crate::config::{Config, StartPosition};
use crate::engine::{self, ProcessState, RunMode, Runner};

/// Show or move the position of a cursor, a comparison, a ring, a log or a follower
#[derive(clap::Args)]
pub struct Args {
    /// The trigger's name, as `list-triggers` shows it
    trigger: String,
    /// The new position: `now`, `beginning`, or the comma-separated values to continue after
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    set: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> CommandResult {
    let trigger = super::trigger(config, &args.trigger)?;
    let (source, _) = super::open_to_read(config, trigger);
    let has_position = source.seeker().is_some();
    if !has_position {
        return Err(usage(format!("{} has no position, as its source is {}", trigger.name, trigger.source.name())));
    }
    if let Some(value) = &args.set {
        let runner = Runner::new(config.clone(), &ProcessState::new(config), RunMode::UntilDrained);
        engine::reposition(&runner, trigger, Some(&StartPosition::parse(value.trim()))).await?;
    }
    let position = crate::source::position(&*super::open_to_read(config, trigger).0).await?;
    if args.json {
        return output::json(&serde_json::json!({ "trigger": trigger.name, "position": position }));
    }
    output::print(
        position
            .map_or("There is no position yet: the first poll takes one.".into(), |position| output::flat(&position)),
    )
}
