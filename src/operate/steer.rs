//! What a person asks of a trigger, by a command or a button. Each returns the answer that they get.

use std::sync::Arc;
use std::time::Duration;

use super::{LedgerOverview, time};
use crate::config::{Config, DeliveryGuarantee, Trigger};
use crate::engine::{self, Runner};
use crate::ledger::Ledger;
use crate::model::{Error, Result};

/// How long an interrupted script is waited for. It is killed before that.
const PATIENCE: Duration = Duration::from_secs(20);

pub async fn pause(ledger: &Ledger, name: &str, until: Option<i64>) -> Result<String> {
    ledger.pause(name, until).await?;
    let until = until.map(|until| format!(" until {}", time::plain(until))).unwrap_or_default();
    Ok(format!("Paused {name}{until}, for all runners. A script that is running finishes; new rows wait."))
}

pub async fn resume(ledger: &Ledger, name: &str) -> Result<String> {
    ledger.resume(name).await.map(|()| format!("Resumed {name}."))
}

/// None if no runner has the trigger.
pub async fn fire(ledger: &Ledger, config: &Config, trigger: &Trigger) -> Result<Option<String>> {
    let name = &trigger.name;
    let overview = LedgerOverview::read(ledger, config).await?;
    if overview.report(trigger, None).paused {
        return Err(Error::setup(format!("{name} is paused; `rowcall resume {name}` lets it fire")));
    } else if !overview.is_attended(name) {
        return Ok(None);
    }
    ledger.fire(trigger).await.map(|()| Some(format!("Asked the runners to poll {name} now.")))
}

pub async fn discard(runner: &Arc<Runner>, trigger: &Arc<Trigger>, key: &str) -> Result<String> {
    engine::discard(runner, trigger, key).await?;
    Ok(format!("Discarded the change of {key}. It will not be sent, and the history says so."))
}

/// Ends one of the trigger's firings that are under way, or all of them.
pub async fn interrupt(ledger: &Ledger, config: &Config, name: &str, only: Option<&str>) -> Result<String> {
    let under_way =
        async || Ok::<_, Error>(LedgerOverview::read(ledger, config).await?.report_on(name, None, None).under_way);
    let mut chosen = under_way().await?;
    chosen.retain(|firing| only.is_none_or(|only| firing.id == only));
    if chosen.is_empty() {
        return Err(Error::setup(match only {
            Some(_) => "that firing has ended already".into(),
            None => format!("no firing of {name} has been running for more than 2 s"),
        }));
    }
    for firing in &chosen {
        ledger.interrupt(&firing.id).await?;
    }
    let began = tokio::time::Instant::now();
    while under_way().await?.iter().any(|firing| chosen.iter().any(|own| own.id == firing.id)) {
        if began.elapsed() > PATIENCE {
            return Err(Error::setup(format!("the runner {} was asked to end it, and has not yet", chosen[0].runner)));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let ended = Vec::from_iter(chosen.iter().map(ToString::to_string)).join(" and ");
    Ok(match config.triggers.get(name).map(|trigger| trigger.delivery) {
        Some(DeliveryGuarantee::AtLeastOnce) => {
            format!("Ended {ended}. Its rows wait again; pause {name} to keep them from being tried.")
        }
        Some(DeliveryGuarantee::AtMostOnce) => format!("Ended {ended}. Its rows are parked, as they may have arrived."),
        None => format!("Ended {ended}."),
    })
}
