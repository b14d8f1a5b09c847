//! Recovery is settling by another hand.

use std::collections::HashSet;
use std::sync::Arc;

use super::settle::Unsettled;
use super::{Runner, judge};
use crate::db::Database;
use crate::failpoint;
use crate::ledger::{Lapsed, LeaseRow};
use crate::model::{Error, Key, Result, Settlement, Verdict};
use crate::source::State;

/// The lease's state, and the connection that leads to its rows.
pub fn resolve(runner: &Runner, row: &LeaseRow) -> Result<(State, Arc<Database>)> {
    let state = State::parse(&row.state)?;
    let is_there = |database: &&Arc<Database>| database.settings.endpoint.to_string() == state.endpoint;
    let named = runner.databases.get(&state.connection);
    let database = named.filter(is_there).or_else(|| runner.databases.values().find(is_there)).or(named).cloned();
    let unknown = || {
        Error::setup(format!(
            "its rows stay claimed until a runner has the connection `{}` ({})",
            state.connection, state.endpoint
        ))
    };
    let database = database.ok_or_else(unknown)?;
    Ok((state, database))
}

/// Takes a lapsed lease over, settles forward what it records as delivered, and puts the rest
/// back. True once it is released.
pub async fn recover(runner: &Runner, row: &LeaseRow) -> Result<bool> {
    let (state, database) = resolve(runner, row)?;
    let Some(Lapsed { lease, mut settlement }) = runner.ledger().take_over(row).await? else {
        return Ok(false);
    };
    failpoint::reach("taken-over");
    let trigger = row.trigger_name.as_str();
    if failpoint::broken("recovery") {
        return lease.release().await.map(|()| true);
    }
    if !row.handed_over {
        // Its holder may have settled some of the rows, and no one can tell which.
        if !state.terms.is_repeatable() && settlement.verdict != Verdict::Park {
            settlement = if state.at_most_once && settlement.verdict == Verdict::Done {
                Settlement { verdict: Verdict::Park, ..settlement }
            } else {
                Settlement::default()
            };
        }
        let fate = match settlement.verdict {
            Verdict::Done => "its delivered rows are settled",
            Verdict::Park => "its rows are parked",
            Verdict::Back | Verdict::Failed => "its rows wait again",
        };
        tracing::warn!(trigger, execution_ids = %lease.triple, "recovering the lease of a runner that fell silent: {fate}");
        note_parked(runner, trigger, &settlement, "the runner died, and the script may have run").await?;
    }
    Unsettled { lease, state: &state, settlement, tries: row.tries }.settle(runner, &database, None).await
}

/// Gives each row that is about to be parked a record, if it has none.
pub async fn note_parked(runner: &Runner, trigger: &str, settlement: &Settlement, why: &str) -> Result<()> {
    if settlement.verdict != Verdict::Park {
        return Ok(());
    }
    let ledger = runner.ledger();
    let known: HashSet<Key> = ledger
        .suspects(trigger)
        .await?
        .into_iter()
        .filter(|suspect| suspect.parked)
        .map(|suspect| suspect.item.key)
        .collect();
    let mut parked = judge::parked(&settlement.items, why, 0, ledger.now().await?)?;
    parked.retain(|suspect| !suspect.item.key.0.is_empty() && !known.contains(&suspect.item.key));
    ledger.change_suspects(trigger, &parked, &[]).await
}
