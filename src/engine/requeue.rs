//! Lets parked rows wait again, at a person's word.

use super::failing_row;
use crate::model::{ChangeRef, Error, Result, SetAsideChange};
use crate::source::Source;
use crate::source::named_row::NamedRow;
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
    let mut records = Vec::new();
    if keys.is_empty() {
        records = ledger.set_aside_where(name, |record| record.failures > 0).await?;
    }
    for key in keys {
        let row = NamedRow::in_source(source, key).await;
        match failing_row::records_of(source, &row).await? {
            own if own.is_empty() => {
                return Err(failing_row::unknown(source, &row, format!("no row with the key `{key}` is parked")).await);
            }
            own => records.extend(own),
        }
    }
    let with_item_if_parked = |record: SetAsideChange| (record.serial, record.is_parked().then_some(record.item));
    let mut chosen = Vec::from_iter(records.into_iter().map(with_item_if_parked));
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
    let count = unparked.unwrap_or(serials.len() as u64) + retrying.len() as u64;
    let waiting = match count {
        0 => return Ok("No row is parked.".into()),
        1 => "1 row waits again.".into(),
        count => format!("{count} rows wait again."),
    };
    Ok(match () {
        () if ledger.trigger_state(name).await?.0.paused => {
            format!("{waiting} Nothing is sent while {name} is paused.")
        }
        () if trigger.is_manual() => {
            format!("{waiting} Nothing is sent until you fire {name}, as its schedule is manual.")
        }
        () if trigger.schedule.is_some() => {
            format!("{waiting} Nothing is sent before the next run of {name}, unless you fire it.")
        }
        () => waiting,
    })
}
