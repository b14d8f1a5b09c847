//! Looks up what the ledger has set aside that bears on one batch, and never the rest.

use std::collections::{HashMap, HashSet};

use super::watch::Watch;
use crate::model::{Identity, Label, Lane, Past, Result, SetAside};

fn lanes_of(labels: &[Label]) -> HashSet<Lane> {
    labels.iter().flat_map(|label| label.lanes.iter().copied()).collect()
}

fn own_records(labels: &[Label], records: &[SetAside], identity: Identity) -> HashMap<usize, SetAside> {
    let mut known = HashMap::<u128, Vec<&SetAside>>::new();
    records.iter().rev().for_each(|record| known.entry(identity.of(&record.item)).or_default().push(record));
    let own = |(place, label): (usize, &Label)| {
        let records = known.get_mut(&identity.of(&label.item))?;
        // Rows that share a key share its record. Twins have one each.
        let record = if identity.is_by_key() { records.last().copied() } else { records.pop() };
        Some((place, record?.clone()))
    };
    labels.iter().enumerate().filter_map(own).collect()
}

pub async fn of_fresh(watch: &Watch, labels: &[Label], identity: Identity) -> Result<Past> {
    let heads = watch.ledger().lane_heads(watch.name(), &lanes_of(labels)).await?;
    // Elsewhere a change that has a record is not read as fresh.
    let keys = labels.iter().filter_map(|label| label.lanes.first()).filter(|_| identity.is_by_key());
    let serials: HashSet<i64> = keys.filter_map(|key| heads.get(key).copied()).collect();
    let records = watch.ledger().numbered(watch.name(), &Vec::from_iter(serials)).await?;
    Ok(Past { own: own_records(labels, &records, identity), heads })
}

pub async fn of_retry(watch: &Watch, labels: &[Label], records: &[SetAside], identity: Identity) -> Result<Past> {
    let mut past = Past { own: own_records(labels, records, identity), heads: HashMap::new() };
    let serials: HashSet<i64> = past.own.values().map(|own| own.serial).collect();
    let last = serials.iter().max().copied().unwrap_or(0);
    for (lane, serial) in watch.ledger().lane_members(watch.name(), &lanes_of(labels), last).await? {
        if !serials.contains(&serial) {
            past.heads.entry(lane).and_modify(|head| *head = serial.min(*head)).or_insert(serial);
        }
    }
    Ok(past)
}
