use std::sync::Arc;

use super::{Done, Failure, output, run};
use crate::config::Config;
use crate::engine::{self, Process, Runner, Stay};
use crate::model::Error;
use crate::operate::Overview;

/// Poll now, whatever delay or error holds the trigger; with no runner up, fire once from here
#[derive(clap::Args)]
pub struct Args {
    /// The trigger's name, as `list-triggers` shows it
    trigger: String,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> Done {
    let trigger = run::enabled(config, std::slice::from_ref(&args.trigger))?.remove(0);
    let (name, process) = (&trigger.name, Process::new(config));
    let overview = Overview::read(&process.ledger, config).await?;
    if overview.report(&trigger, None).paused {
        return Err(Error::setup(format!("{name} is paused; `rowcall resume {name}` lets it fire")).into());
    }
    if overview.is_attended(name) {
        process.ledger.call(name).await?;
        return output::print(format!("Asked the runners to poll {name} now."));
    }
    let runner = Runner::new(config.clone(), &process, Stay::ForOneBatch);
    let work = async { if engine::poll_once(&runner, &trigger).await? { Ok(()) } else { Err(Failure::Reported) } };
    run::until_stopped(&process, config.shutdown_timeout, work).await?;
    output::print(format!(
        "No runner is up, so {name} was polled from here: {} rows delivered.",
        process.tallies.delivered()
    ))
}
