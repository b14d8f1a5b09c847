//! Keys that a change gives up. Under a deferrable key another row may have moved in first, as when two swap.

use std::collections::HashSet;

use super::FiringRequest;
use super::payload::{BatchContents, PayloadLayout};
use crate::db::{Column, Select, Sql};
use crate::model::{Change, Event, Identifier, Key, Result};
use crate::spool::RowLayout;

pub fn by(change: &Change) -> Option<&Key> {
    if change.item.event == Event::Delete { Some(&change.item.key) } else { change.former_key.as_ref() }
}

/// Those of the table at `place` that the source has a row for. The destination keeps them, as that row's own change has set
/// them or will.
pub async fn taken_again(parcel: &FiringRequest<'_>, place: usize) -> Result<HashSet<Key>> {
    let form = &parcel.contents.forms[place];
    let mut keys = Vec::new();
    let mut taken = HashSet::new();
    let key = &form.layout.key;
    let Some(name) = form.layout.table(&form.trigger).filter(|_| key.iter().any(|column| column.is_deferred)) else {
        return Ok(taken);
    };
    parcel.contents.spool.replay(parcel.places, |_, change| {
        keys.extend(by(change).filter(|_| change.table == place).map(|key| form.layout.own_key(key).revealed()));
        Ok(true)
    })?;
    let session = &mut parcel.contents.database.session().await?;
    let table = session.table(name).await?;
    for keys in keys.chunks(table.dialect.keys_per_statement(key)) {
        taken.extend(session.keys(&Select::new(&table, key, table.dialect.keys_in(key, keys))).await?);
    }
    Ok(taken)
}

/// Whether a row may take the values at `places` before the change arrives by which another gives them up. The changes of
/// one key come in order, so that takes other columns, or a key that is checked late.
pub fn may_be_swapped(layout: &RowLayout, places: &[usize]) -> bool {
    let is_in_key =
        |place: &usize| layout.key.iter().any(|own| own.name == layout.columns[*place].name && !own.is_deferred);
    !places.iter().all(is_in_key)
}

/// Those of `vacated` that some row has now in the columns at `places`, and is to be sent with. Empty where no index would
/// find it, or a mask hides the values.
pub async fn held_by_others(
    contents: &BatchContents<'_>,
    form: &PayloadLayout,
    places: &[usize],
    vacated: &[Key],
) -> Result<HashSet<Key>> {
    let mut held = HashSet::new();
    let columns = || places.iter().map(|place| &form.layout.columns[*place]);
    let is_in_doubt = !vacated.is_empty() && may_be_swapped(&form.layout, places) && !columns().any(Column::is_masked);
    let Some(name) = form.layout.table(&form.trigger).filter(|_| is_in_doubt) else { return Ok(held) };
    let session = &mut contents.database.session().await?;
    let Some(table) = session.find_table(name).await? else { return Ok(held) };
    let present: Option<Vec<Column>> =
        columns().map(|own| table.column(&Identifier::exact(&own.name)).ok().cloned()).collect();
    let Some(present) = present.filter(|present| present.iter().any(|column| column.indexed)) else { return Ok(held) };
    let filter = form.trigger.settings_of(name).filter;
    for keys in vacated.chunks(table.dialect.keys_per_statement(&present)) {
        let parts = [table.dialect.keys_in(&present, keys)].into_iter().chain(filter.as_deref().map(Sql::enclosed));
        held.extend(session.keys(&Select::new(&table, &present, Sql::join(parts, " AND "))).await?);
    }
    Ok(held)
}
