//! Decides whether suspects differ for good.
//!
//! A row may differ only because its change is still on the way. So it counts once both sides have kept it as it is,
//! twice over, while all that had changed before was delivered.

use std::collections::{HashMap, HashSet};

use tokio::try_join;

use super::Audit;
use super::walk::{SuspectRow, by_identity, keys_in_copy, keys_in_source};
use crate::db::Sql;
use crate::destination::{ComparableRow, TablePair};
use crate::model::{Error, Key, OrderingKey, Result};
use crate::source::SourceTable;

const ROUNDS: usize = 4;

#[derive(Clone, PartialEq)]
pub enum DifferenceKind {
    Missing,
    /// With the names of the columns.
    Changed(Vec<String>),
    Surplus,
}

/// The versions of a row in the source and in the copy. None where it is not there.
type RowVersions = (Option<u128>, Option<u128>);

pub struct RowDifference {
    pub(super) suspect: SuspectRow,
    pub discrepancy: DifferenceKind,
    /// If it was written: why that did not help.
    pub mended: Option<Result<(), Error>>,
    pub(super) versions: RowVersions,
    /// About what the source's row takes.
    pub(super) bytes: usize,
    has_hashed_key: bool,
}

impl RowDifference {
    pub fn key(&self) -> Key {
        let SuspectRow { in_source, in_copy, .. } = &self.suspect;
        if self.discrepancy == DifferenceKind::Surplus || self.has_hashed_key { in_copy } else { in_source }
            .clone()
            .unwrap_or_default()
    }
}

#[derive(Default)]
pub struct RecheckResult {
    pub differences: Vec<RowDifference>,
    /// Suspects that never stood still.
    pub restless: u64,
    /// Suspects with a change that is retried, held or parked.
    pub held: u64,
}

/// Some rows on both sides.
pub struct RowsOnBothSides {
    source: HashMap<u128, ComparableRow>,
    copy: HashMap<u128, ComparableRow>,
}

impl RowsOnBothSides {
    pub async fn of(twin: &TablePair, suspects: &[&SuspectRow]) -> Result<Self> {
        let source_keys = keys_in_source(suspects.iter().copied());
        let copy_keys = keys_in_copy(suspects.iter().copied());
        let (source, copy) = try_join!(twin.source.rows_with(&source_keys), twin.copy.rows_with(&copy_keys))?;
        let mut copy = by_identity(copy);
        // A row that is known only by its hash is no surplus if the source has it after all.
        let unknown = suspects.iter().filter(|suspect| twin.has_hashed_key() && suspect.in_source.is_none());
        let unknown: HashSet<u128> = unknown.map(|suspect| suspect.identity).collect();
        if !unknown.is_empty() {
            twin.source.each_identity(|identity| drop(unknown.get(&identity).map(|known| copy.remove(known)))).await?;
        }
        Ok(Self { source: by_identity(source), copy })
    }

    pub fn versions(&self, suspect: &SuspectRow) -> RowVersions {
        let version = |rows: &HashMap<u128, ComparableRow>| rows.get(&suspect.identity).map(ComparableRow::version);
        (version(&self.source), version(&self.copy))
    }

    /// None if the two sides agree.
    pub fn difference(&self, twin: &TablePair, suspect: &SuspectRow) -> Option<RowDifference> {
        let own = self.source.get(&suspect.identity);
        let discrepancy = match (own, self.copy.get(&suspect.identity)) {
            (None, None) => return None,
            (Some(_), None) => DifferenceKind::Missing,
            (None, Some(_)) => DifferenceKind::Surplus,
            (Some(own), Some(copied)) => {
                let names = twin.comparisons.differing(own, copied).map(|place| twin.column_name(place).to_owned());
                DifferenceKind::Changed(Some(Vec::from_iter(names)).filter(|names| !names.is_empty())?)
            }
        };
        let bytes = own.map_or(0, |own| own.bytes);
        Some(RowDifference {
            suspect: suspect.clone(),
            discrepancy,
            mended: None,
            versions: self.versions(suspect),
            has_hashed_key: twin.has_hashed_key(),
            bytes,
        })
    }
}

impl Audit<'_> {
    pub(super) async fn try_suspects(
        &self,
        table: &SourceTable,
        twin: &TablePair,
        suspects: Vec<SuspectRow>,
    ) -> Result<RecheckResult> {
        let mut verdicts = RecheckResult::default();
        // Each with its versions in the round before, if the source's stood still through that.
        let mut open: Vec<(SuspectRow, Option<RowVersions>)> =
            suspects.into_iter().map(|suspect| (suspect, None)).collect();
        let excluded = self.outside_where(table, twin, &open).await?;
        open.retain(|(suspect, _)| !excluded.contains(&suspect.identity));
        for _ in 0..ROUNDS {
            if open.is_empty() {
                break;
            }
            let suspects = Vec::from_iter(open.iter().map(|(suspect, _)| suspect));
            let keys = keys_in_source(suspects.iter().copied());
            let before = by_identity(twin.source.rows_with(&keys).await?);
            Box::pin(self.await_delivery()).await?;
            let sight = RowsOnBothSides::of(twin, &suspects).await?;
            let marked = self.still_marked(table, twin, &keys).await?;
            let set_aside = self.set_aside_among(table, &keys).await?;
            for (suspect, earlier) in std::mem::take(&mut open) {
                let before = before.get(&suspect.identity);
                let Some(difference) = sight.difference(twin, &suspect) else { continue };
                let stood_still = before.map(ComparableRow::version) == difference.versions.0;
                if twin.comparisons.are_same(before, sight.copy.get(&suspect.identity)) {
                    // The copy had caught up, and the source has moved on since.
                } else if suspect.in_source.as_ref().is_some_and(|key| set_aside.contains(key)) {
                    verdicts.held += 1;
                } else if !stood_still || marked.contains(&suspect.identity) {
                    open.push((suspect, None));
                } else if earlier == Some(difference.versions) {
                    verdicts.differences.push(difference);
                } else {
                    open.push((suspect, Some(difference.versions)));
                }
            }
        }
        verdicts.restless = open.len() as u64;
        Ok(verdicts)
    }

    /// Where the source does not see a row leave `where`, that stays in the copy as it was.
    async fn outside_where<T>(
        &self,
        table: &SourceTable,
        twin: &TablePair,
        open: &[(SuspectRow, T)],
    ) -> Result<HashSet<u128>> {
        if !table.selection.is_narrowed() || self.source.context().judges_changes(&table.selection.table) {
            return Ok(HashSet::new());
        }
        let keys = keys_in_source(open.iter().map(|(suspect, _)| suspect));
        let mut outside = among(twin, &keys, Some(&table.selection.living_rows(self.trigger())?)).await?;
        let inside = among(twin, &keys, None).await?;
        outside.retain(|identity| !inside.contains(identity));
        Ok(outside)
    }

    /// Those whose status says that they are yet to be delivered.
    async fn still_marked(&self, table: &SourceTable, twin: &TablePair, keys: &[Key]) -> Result<HashSet<u128>> {
        let Some(undelivered) = table.undelivered_rows(self.trigger())? else { return Ok(HashSet::new()) };
        among(twin, keys, Some(&undelivered)).await
    }

    async fn set_aside_among(&self, table: &SourceTable, keys: &[Key]) -> Result<HashSet<Key>> {
        let as_captured = crate::source::rules::key_as_captured(self.trigger(), &table.layout);
        let ordering_key = |key: &Key| OrderingKey::of_key(&as_captured(table.layout.labelled(key.clone())));
        let heads = self.ledger().ordering_key_heads(self.name(), &keys.iter().map(ordering_key).collect()).await?;
        Ok(keys.iter().filter(|key| heads.contains_key(&ordering_key(key))).cloned().collect())
    }
}

async fn among(twin: &TablePair, keys: &[Key], filter: Option<&Sql>) -> Result<HashSet<u128>> {
    Ok(twin.source.keys_among(keys, filter).await?.iter().map(|row| row.identity).collect())
}
