use std::time::{Duration, Instant};

use super::{CommandError, CommandResult, PartialConfig, output};
use crate::ledger::Ledger;
use crate::model::Error;

const PATIENCE: Duration = Duration::from_secs(15);

/// Have every runner read its configuration again, and say whether it did
#[derive(clap::Args)]
pub struct Args {}

pub async fn execute(settings: &PartialConfig) -> CommandResult {
    let config = &settings.config;
    let mut hosts = Vec::from_iter(Ledger::reader(config).runners().await?.0.into_iter().map(|runner| runner.host));
    hosts.sort();
    hosts.dedup();
    if hosts.is_empty() {
        return Err(Error::setup("no runner is up; the next one reads the configuration when it starts").into());
    }
    let ledger = crate::engine::ProcessState::new(config).ledger.clone();
    let request = ledger.ask_reload().await?;
    let began = Instant::now();
    let mut done = Ok(());
    for host in hosts {
        let refusal = loop {
            match ledger.take_reload_answer(&host, &request).await? {
                Some(answer) => break answer.err(),
                None if began.elapsed() > PATIENCE => {
                    break Some("it gave no answer; `rowcall status` says whether it is up".into());
                }
                None => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        };
        match refusal {
            None => output::print(format!("The runner {host} has reloaded."))?,
            Some(why) => {
                output::tell(&format!("The runner {host} keeps its old settings:\n{why}"));
                done = Err(CommandError::Reported);
            }
        }
    }
    done
}
