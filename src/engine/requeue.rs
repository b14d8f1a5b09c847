//! Lets parked rows wait again, at a person's word.

use std::collections::{HashMap, HashSet};

use crate::model::{ChangeRef, ChangeRefs, Error, Key, Result, SetAsideChange, WaitsFor};
use crate::source::Source;
use crate::source::subject::{SourceIdentity, under_former_names};

/// Lets parked rows wait again, each with its own event: those with `keys`, or all. A row that
/// is only waiting out its delay goes at once too. Returns the answer for a person.
pub async fn requeue(source: &dyn Source, keys: &[String]) -> Result<String> {
    let ledger = &source.context().ledger;
    let trigger = &source.context().trigger;
    let name = &trigger.name;
    if ledger.subject(name).await?.is_some() {
        SourceIdentity::of(source, &*source.open().await?).await?.verify(source, true).await?;
    }
    // A status column shows that a row is parked, but only its record knows its event.
    if let Some((_, told)) = under_former_names(source).await?.into_iter().find(|(held, _)| held.has_set_aside) {
        return Err(Error::setup(told));
    }
    let mut after = Some(0);
    let mut chosen = Vec::<(i64, Option<ChangeRef>)>::new();
    let wanted: HashSet<String> = keys.iter().map(|key| Key::loosely(key)).collect();
    let mut alike = HashMap::<String, Vec<(String, i64, Option<ChangeRef>)>>::new();
    while let Some(serial) = after {
        let page = ledger.failing(name, serial, ChangeRefs::PART).await?;
        after = page.get(ChangeRefs::PART - 1).map(|last| last.serial);
        for SetAsideChange { serial, item, waits_for, .. } in page {
            let key = item.key.to_string();
            let parked = Some(item).filter(|_| waits_for == WaitsFor::Person);
            if keys.is_empty() {
                chosen.push((serial, parked));
            } else if let Some(loose) = wanted.get(&Key::loosely(&key)) {
                alike.entry(loose.clone()).or_default().push((key, serial, parked));
            }
        }
    }
    for key in keys {
        let Some(alike) = alike.get(&Key::loosely(key)) else {
            return Err(Error::setup(format!("no row with the key `{key}` is parked"))
                .advise(format!("`rowcall status {name}` lists those that are")));
        };
        let is_exact = alike.iter().any(|(own, ..)| own == key);
        let meant = alike.iter().filter(|(own, ..)| !is_exact || own == key);
        chosen.extend(meant.map(|(_, serial, parked)| (*serial, parked.clone())));
    }
    chosen.sort_by_key(|(serial, _)| *serial);
    chosen.dedup_by_key(|(serial, _)| *serial);
    let (parked, retrying): (Vec<_>, Vec<_>) = chosen.into_iter().partition(|(_, parked)| parked.is_some());
    let (serials, items): (Vec<i64>, Vec<ChangeRef>) =
        parked.into_iter().filter_map(|(serial, item)| Some((serial, item?.revealed()))).unzip();
    let unparked = match source.row_marks() {
        Some(marks) => Some(marks.unpark(&items, keys.is_empty()).await?),
        None => None,
    };
    // A row that waits in its status column again needs its record only for its place in an ordering key.
    match unparked.is_some() && trigger.order_key.is_empty() {
        true => ledger.change_set_aside(name, &[], &serials).await?,
        false => ledger.requeue(name, &serials).await?,
    }
    ledger.requeue(name, &Vec::from_iter(retrying.iter().map(|(serial, _)| *serial))).await?;
    ledger.call(name).await?;
    Ok(match unparked.unwrap_or(serials.len() as u64) + retrying.len() as u64 {
        0 => "No row is parked.".into(),
        1 => "1 row waits again.".into(),
        count => format!("{count} rows wait again."),
    })
}
