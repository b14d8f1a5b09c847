//! Recovery is acknowledging by another hand.

use std::collections::HashMap;
use std::sync::Arc;

use super::Runner;
use super::acknowledge::PendingAck;
use crate::db::Database;
use crate::failpoint;
use crate::ledger::{ExpiredLease, Firing, LeaseRow};
use crate::model::{
    AckAction, Acknowledgement, ChangeRefs, Error, Event, EventCounts, OrderingKey, Outcome, Result, SetAsideChange,
    WaitsFor,
};
use crate::source::LeaseState;

/// The lease's state, and the connection that leads to its rows. The inner error says why this
/// runner cannot acknowledge it.
pub async fn resolve(runner: &Runner, row: &LeaseRow) -> Result<Result<(LeaseState, Arc<Database>)>> {
    let state = match LeaseState::parse(&row.state) {
        Ok(state) => state,
        Err(error) => return Ok(Err(error)),
    };
    let is_there = |database: &&Arc<Database>| database.settings.endpoint.to_string() == state.endpoint;
    let named = runner.databases.get(&state.connection);
    let LeaseState { connection, endpoint, .. } = &state;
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

/// Takes a lapsed lease over, acknowledges forward what it records as delivered, and puts the rest
/// back. True once it is released.
pub async fn recover(runner: &Runner, row: &LeaseRow) -> Result<bool> {
    let (state, database) = resolve(runner, row).await??;
    let Some(ExpiredLease { lease, mut acknowledgement, being_sent }) = runner.ledger().take_over(row).await? else {
        return Ok(false);
    };
    failpoint::reach("taken-over");
    let trigger = row.trigger_name.as_str();
    if failpoint::broken("recovery") {
        return lease.release().await.map(|()| true);
    }
    if !row.handed_over {
        list_as_interrupted(runner, row, &acknowledgement, &being_sent).await?;
        // Its holder may have acknowledged some of the rows, and no one can tell which.
        if !state.terms.is_repeatable() {
            acknowledgement.0.retain(|portion| {
                portion.verdict == AckAction::Park || state.at_most_once && portion.verdict == AckAction::Done
            });
            acknowledgement.0.iter_mut().for_each(|portion| portion.verdict = AckAction::Park);
        }
        let has = |verdict| acknowledgement.0.iter().any(|portion| portion.verdict == verdict);
        let fate = match () {
            () if has(AckAction::Done) => "its delivered rows are settled",
            () if has(AckAction::Park) => "its rows are parked",
            () => "its rows wait again",
        };
        tracing::warn!(trigger, execution_ids = %lease.triple, "recovering the lease of a runner that fell silent: {fate}");
        note_parked(runner, trigger, &state, &acknowledgement, "the runner died, and the script may have run").await?;
    }
    PendingAck { lease, state: &state, acknowledgement, tries: row.tries }.acknowledge(runner, &database, None).await
}

/// Gives the history a firing whose end no one has recorded.
async fn list_as_interrupted(
    runner: &Runner,
    row: &LeaseRow,
    recorded: &Acknowledgement,
    being_sent: &ChangeRefs,
) -> Result<()> {
    let has_ended = recorded.0.iter().any(|group| matches!(group.verdict, AckAction::Done | AckAction::Failed));
    // A firing into a journal has done nothing unless it is recorded.
    let is_capture = runner.config.triggers.get(&row.trigger_name).is_some_and(|own| own.journal().is_some());
    if has_ended || is_capture || row.slot.is_none() {
        return Ok(());
    }
    let mut counts = EventCounts::default();
    for part in being_sent.parts() {
        part?.iter().for_each(|item| counts.add(item.event));
    }
    let [inserts, updates, deletes] = Event::ALL.map(|event| counts.of(event) as i64);
    let which = if being_sent.is_empty() { "; its rows are not known" } else { "" };
    let firing = Firing {
        id: uuid::Uuid::now_v7().to_string(),
        trigger_name: row.trigger_name.clone(),
        outcome: Outcome::Interrupted.name().into(),
        reason: format!("its runner died or froze, and the receiver may have had the batch{which}"),
        attempt: 1,
        inserts,
        updates,
        deletes,
        ..Firing::default()
    };
    runner.ledger().add_firing(&firing, being_sent).await
}

/// Gives each row that is about to be parked a record that says so, if it has none.
pub async fn note_parked(
    runner: &Runner,
    trigger: &str,
    state: &LeaseState,
    acknowledgement: &Acknowledgement,
    why: &str,
) -> Result<()> {
    let ledger = runner.ledger();
    let identity = state.identity;
    let parked = acknowledgement.0.iter().filter(|portion| portion.verdict == AckAction::Park);
    for part in Vec::from_iter(parked.flat_map(|portion| portion.items.raw_parts())) {
        let mut items = ChangeRefs::unpack(part)?;
        items.retain(|item| !item.key.0.is_empty());
        let ordering_keys = items.iter().map(|item| OrderingKey::of_key(&item.key)).collect();
        let members = ledger.ordering_key_members(trigger, &ordering_keys, i64::MAX).await?;
        let known = ledger.numbered(trigger, &Vec::from_iter(members.iter().map(|(_, serial)| *serial))).await?;
        let mut known: HashMap<u128, SetAsideChange> =
            known.into_iter().map(|record| (identity.of(&record.item), record)).collect();
        let now = ledger.now().await?;
        let mut put = Vec::new();
        for item in items {
            let record = known.entry(identity.of(&item)).or_insert_with(|| SetAsideChange::new(item.clone(), now));
            if !record.is_parked()
                || !identity.covers(record.item.version, item.version) && record.serial > 0 && record.error != why
            {
                (record.waits_for, record.failures, record.attempts, record.error) =
                    (WaitsFor::Person, 1, 1, why.into());
                put.push(SetAsideChange {
                    ordering_keys: vec![OrderingKey::of_key(&item.key)],
                    item,
                    ..record.clone()
                });
            }
        }
        ledger.change_set_aside(trigger, &put, &[]).await?;
    }
    Ok(())
}
