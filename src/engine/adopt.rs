//! `rowcall adopt`: keeps or drops what the ledger holds for another database, table, key or name.

use std::sync::Arc;

use super::Runner;
use super::exclusive::record_alone;
use super::once::outwait;
use crate::config::Trigger;
use crate::journal::{FollowerPosition, followers_digest};
use crate::ledger::{BatchRecord, ExpiredLease};
use crate::model::{Error, Result, did_you_mean};
use crate::source::subject::{self, LedgerHoldings, SourceIdentity};
use crate::source::{self, Source};

/// Returns what it did, a sentence for each thing.
pub async fn adopt(runner: &Runner, trigger: &Arc<Trigger>, from: Option<&str>, drops: bool) -> Result<Vec<String>> {
    let source = &*source::of(trigger, &runner.config, &runner.databases, runner.ledger());
    let ledger = runner.ledger();
    let name = trigger.name.as_str();
    let former = from.unwrap_or(&trigger.name);
    if former != name && runner.config.triggers.contains_key(former) {
        return Err(Error::setup(format!(
            "`{former}` is still configured, and needs what the ledger has for it; remove it first"
        )));
    }
    let known = ledger.trigger_states().await?;
    if former != name && !known.iter().any(|state| state.name == former) && !ledger.has_position(former).await? {
        let hint = did_you_mean(former, known.iter().map(|state| &state.name));
        return Err(Error::setup(format!("the ledger knows no trigger `{former}`{hint}")));
    }
    let mut done = adopt_leases(runner, source, former, drops).await?;
    let is_concerned = |name_in_lease: &str| name_in_lease == name || name_in_lease == former;
    loop {
        outwait(runner, |row| is_concerned(&row.trigger_name), usize::MAX).await?;
        let adopt = async {
            adopt_holdings(source, former, drops).await.map(|did| done.extend(did)).map(|()| BatchRecord::default())
        };
        if record_alone(runner, source, adopt).await? {
            return ledger.call(name).await.map(|()| done);
        }
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
}

async fn adopt_leases(runner: &Runner, source: &dyn Source, trigger: &str, drops: bool) -> Result<Vec<String>> {
    let database = &source.context().database;
    let mut done = Vec::new();
    for (row, mut state) in subject::foreign_leases(source, trigger).await? {
        let is_live = row.expires_at > runner.ledger().now().await? && !row.handed_over;
        let taken = if is_live { None } else { runner.ledger().take_over(&row).await? };
        let Some(ExpiredLease { lease, .. }) = taken else {
            return Err(Error::setup(format!(
                "a runner may still be at work in {}; stop it, and try again once its lease has lapsed",
                state.endpoint
            )));
        };
        if drops {
            lease.release().await?;
            done.push(format!("Forgot a firing that is unsettled in {}.", state.endpoint));
        } else {
            (state.endpoint, state.origin) = (database.settings.endpoint.to_string(), Some(database.origin().await?));
            lease.restate_and_lapse(&state.text(), row.handed_over).await?;
            done.push("Took over a firing that was unsettled.".into());
        }
    }
    Ok(done)
}

async fn adopt_holdings(source: &dyn Source, former: &str, drops: bool) -> Result<Option<String>> {
    let ledger = &source.context().ledger;
    let trigger = &source.context().trigger;
    let name = &trigger.name;
    let mut holdings = LedgerHoldings::of(source, former).await?;
    holdings.has_journal &= former != name;
    let now = SourceIdentity::of(source, &*source.open().await?).await?;
    let stored = SourceIdentity::stored(source, former).await?;
    let difference = stored.as_ref().and_then(|stored| stored.difference(&now, holdings));
    let Some(held) = holdings.in_words().filter(|_| former != name || difference.is_some()) else { return Ok(None) };
    if drops {
        if holdings.has_journal {
            ledger.remove_journal(former).await?;
        }
        return ledger.forget(former).await.map(|()| Some(format!("Dropped {held} of {former}.")));
    } else if stored.is_some_and(|stored| !stored.is_shaped_like(&now, holdings)) {
        let difference = difference.unwrap_or_default();
        return Err(Error::setup(format!(
            "the ledger has {held} for {difference}, which cannot be kept; put the settings back, or use `--drop`"
        )));
    } else if former != name {
        if LedgerHoldings::of(source, name).await?.has_set_aside {
            return Err(Error::setup(format!(
                "{name} has set rows aside by now, which cannot be put in order with those of {former}; let them go through first"
            )));
        }
        if let Some(own) = FollowerPosition::load(ledger, name).await?
            && FollowerPosition::load(ledger, former).await?.is_some_and(|theirs| theirs.passed > own.passed)
        {
            return Err(Error::setup(format!(
                "{name} already has a position of its own, and would skip changes if it took the position of {former}; let it catch up first"
            )));
        }
        if holdings.has_journal && ledger.journal(name).await?.is_some_and(|own| own.last_number > 0) {
            return Err(Error::setup(format!(
                "{name} has written to a journal of its own by now, which cannot be joined to that of {former}"
            )));
        }
        if holdings.has_journal {
            ledger.regroup_subjects(&followers_digest(former), &followers_digest(name)).await?;
        }
        ledger.rename(former, name).await?;
    }
    ledger.set_subject(&now.row(trigger)).await.map(|()| Some(format!("{name} keeps {held}.")))
}
