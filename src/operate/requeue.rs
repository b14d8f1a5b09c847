use std::collections::HashSet;

use crate::model::{Error, Item, Items, Result, SetAside, Wait};
use crate::source::Source;
use crate::source::subject::{Subject, under_former_names};

/// Lets parked rows wait again, each with its own event: those with `keys`, or all. A row that
/// is only waiting out its delay goes at once too. Returns how many.
pub async fn requeue(source: &dyn Source, keys: &[String]) -> Result<u64> {
    let (ledger, trigger) = (&source.context().ledger, &source.context().trigger);
    let name = &trigger.name;
    if ledger.subject(name).await?.is_some() {
        Subject::of(source, &*source.open().await?).await?.verify(source, true).await?;
    }
    // A status column shows that a row is parked, but only its record knows its event.
    if let Some((_, told)) = under_former_names(source).await?.into_iter().find(|(held, _)| held.has_set_aside) {
        return Err(Error::setup(told));
    }
    let (mut after, mut chosen) = (Some(0), Vec::<(i64, Option<Item>)>::new());
    let (wanted, mut found): (HashSet<&String>, HashSet<&String>) = (keys.iter().collect(), HashSet::new());
    while let Some(serial) = after {
        let page = ledger.set_aside(name, None, serial, Items::PART).await?;
        after = page.get(Items::PART - 1).map(|last| last.serial);
        for SetAside { serial, item, waits_for, failures, .. } in page {
            let key = item.key.to_string();
            if (keys.is_empty() || wanted.contains(&key)) && failures > 0 {
                found.extend(wanted.get(&key).copied());
                chosen.push((serial, Some(item).filter(|_| waits_for == Wait::Person)));
            }
        }
    }
    if let Some(key) = keys.iter().find(|key| !found.contains(key)) {
        return Err(Error::setup(format!("no row with the key `{key}` is parked"))
            .advise(format!("`rowcall status {name}` lists those that are")));
    }
    let (parked, retrying): (Vec<_>, Vec<_>) = chosen.into_iter().partition(|(_, parked)| parked.is_some());
    let (serials, items): (Vec<i64>, Vec<Item>) =
        parked.into_iter().filter_map(|(serial, item)| Some((serial, item?))).unzip();
    let unparked = source.requeue(&items, keys.is_empty()).await?;
    // A row that waits in its status column again needs its record only for its place in a lane.
    match unparked.is_some() && trigger.order_key.is_empty() {
        true => ledger.change_set_aside(name, &[], &serials).await?,
        false => ledger.requeue(name, &serials).await?,
    }
    ledger.requeue(name, &Vec::from_iter(retrying.iter().map(|(serial, _)| *serial))).await?;
    ledger.call(name).await?;
    Ok(unparked.unwrap_or(serials.len() as u64) + retrying.len() as u64)
}
