//! Keys that a change gives up. Under a deferrable key another row may have moved in first, as when two swap.

use std::collections::HashSet;

use crate::db::Select;
use crate::destination::FiringRequest;
use crate::model::{Change, Event, Key, Result};

pub fn by(change: &Change) -> Option<&Key> {
    if change.item.event == Event::Delete { Some(&change.item.key) } else { change.former_key.as_ref() }
}

/// Those of the table at `place` that the source has a row for. The copy keeps them, as that row's own change has set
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
