use std::sync::Arc;

use super::{CommandError, CommandResult, output, run};
use crate::config::Config;
use crate::engine::{self, ProcessState, RunMode, Runner};
use crate::model::{Error, counted};
use crate::operate;

/// Poll now, ignoring any delay, schedule or earlier error; if no runner is up, this command fires the trigger once itself
#[derive(clap::Args)]
pub struct Args {
    /// The trigger's name, as `list-triggers` shows it
    trigger: String,
    /// Send the deletes that `source = compare` held back because there were suspiciously many
    #[arg(long)]
    confirm_deletes: bool,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> CommandResult {
    let trigger = run::enabled(config, std::slice::from_ref(&args.trigger))?.remove(0);
    let name = &trigger.name;
    let process = ProcessState::new(config);
    let stay =
        if trigger.schedule.is_some() || args.confirm_deletes { RunMode::UntilDrained } else { RunMode::ForOneBatch };
    let runner = Runner::new(config.clone(), &process, stay);
    if args.confirm_deletes {
        if process.ledger.trigger_state(name).await?.0.paused {
            return Err(Error::setup(format!(
                "{name} is paused, so nothing was confirmed; run `rowcall resume {name}` first"
            ))
            .into());
        }
        match engine::confirm_deletes(&runner, &trigger).await? {
            0 => {
                return Err(Error::setup(format!(
                    "{name} is not holding back any deletes, so there is nothing to confirm"
                ))
                .into());
            }
            held => {
                output::print(format!("The next pass sends every delete that it finds; the last held back {held}."))?
            }
        }
    }
    if let Some(asked) = operate::fire(&process.ledger, config, &trigger).await? {
        return output::print(asked);
    }

    let work = async {
        let polled = engine::poll_once(&runner, &trigger).await;
        crate::alert::tell_once(&(runner.clone(), vec![trigger.clone()])).await;
        if polled? { Ok(()) } else { Err(CommandError::Reported) }
    };
    run::until_stopped(&process, config.shutdown_timeout, work).await?;
    output::print(format!(
        "No runner is up, so {name} was polled from here: {} delivered.",
        counted(process.tallies.delivered(), "row")
    ))
}
