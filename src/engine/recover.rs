//! Recovery is settling by another hand.

use std::collections::HashMap;
use std::sync::Arc;

use super::Runner;
use super::settle::Unsettled;
use crate::db::Database;
use crate::failpoint;
use crate::ledger::{Lapsed, LeaseRow};
use crate::model::{Error, Lane, Result, SetAside, Settlement, Verdict, Wait};
use crate::source::State;

/// The lease's state, and the connection that leads to its rows. The inner error says why this
/// runner cannot settle it.
pub async fn resolve(runner: &Runner, row: &LeaseRow) -> Result<Result<(State, Arc<Database>)>> {
    let state = match State::parse(&row.state) {
        Ok(state) => state,
        Err(error) => return Ok(Err(error)),
    };
    let is_there = |database: &&Arc<Database>| database.settings.endpoint.to_string() == state.endpoint;
    let named = runner.databases.get(&state.connection);
    let State { connection, endpoint, .. } = &state;
    let why = match named.filter(is_there).or_else(|| runner.databases.values().find(is_there)).or(named) {
        Some(database) if state.is_in(database).await? => return Ok(Ok((state, database.clone()))),
        Some(_) => format!(
            "it was taken in another database ({endpoint}) than `{connection}` now leads to, so it is not settled here; see `rowcall status {}`",
            row.trigger_name
        ),
        None => format!("its rows stay claimed until a runner has the connection `{connection}` ({endpoint})"),
    };
    Ok(Err(Error::setup(why)))
}

/// Takes a lapsed lease over, settles forward what it records as delivered, and puts the rest
/// back. True once it is released.
pub async fn recover(runner: &Runner, row: &LeaseRow) -> Result<bool> {
    let (state, database) = resolve(runner, row).await??;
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
        if !state.terms.is_repeatable() {
            settlement.0.retain(|portion| {
                portion.verdict == Verdict::Park || state.at_most_once && portion.verdict == Verdict::Done
            });
            settlement.0.iter_mut().for_each(|portion| portion.verdict = Verdict::Park);
        }
        let has = |verdict| settlement.0.iter().any(|portion| portion.verdict == verdict);
        let fate = match () {
            () if has(Verdict::Done) => "its delivered rows are settled",
            () if has(Verdict::Park) => "its rows are parked",
            () => "its rows wait again",
        };
        tracing::warn!(trigger, execution_ids = %lease.triple, "recovering the lease of a runner that fell silent: {fate}");
        note_parked(runner, trigger, &state, &settlement, "the runner died, and the script may have run").await?;
    }
    Unsettled { lease, state: &state, settlement, tries: row.tries }.settle(runner, &database, None).await
}

/// Gives each row that is about to be parked a record that says so, if it has none.
pub async fn note_parked(
    runner: &Runner,
    trigger: &str,
    state: &State,
    settlement: &Settlement,
    why: &str,
) -> Result<()> {
    let (ledger, identity) = (runner.ledger(), state.identity);
    let parked = settlement.0.iter().filter(|portion| portion.verdict == Verdict::Park);
    for part in Vec::from_iter(parked.flat_map(|portion| portion.items.raw_parts())) {
        let mut items = crate::model::Items::unpack(part)?;
        items.retain(|item| !item.key.0.is_empty());
        let lanes = items.iter().map(|item| Lane::of_key(&item.key)).collect();
        let members = ledger.lane_members(trigger, &lanes, i64::MAX).await?;
        let known = ledger.numbered(trigger, &Vec::from_iter(members.iter().map(|(_, serial)| *serial))).await?;
        let mut known: HashMap<u128, SetAside> =
            known.into_iter().map(|record| (identity.of(&record.item), record)).collect();
        let (now, mut put) = (ledger.now().await?, Vec::new());
        for item in items {
            let record = known.entry(identity.of(&item)).or_insert_with(|| SetAside::new(item.clone(), now));
            if !record.is_parked()
                || !identity.covers(record.item.version, item.version) && record.serial > 0 && record.error != why
            {
                (record.waits_for, record.failures, record.attempts, record.error) = (Wait::Person, 1, 1, why.into());
                put.push(SetAside { lanes: vec![Lane::of_key(&item.key)], item, ..record.clone() });
            }
        }
        ledger.change_set_aside(trigger, &put, &[]).await?;
    }
    Ok(())
}
