//! Writes what differs to the copy, and says so in the history.
//!
//! It does so under the trigger's lease, so that no newer change is delivered between the read and the write.

use std::time::Instant;

use super::Audit;
use super::state::{AuditState, RecordedMend};
use super::trial::{DifferenceKind, RowDifference, RowsOnBothSides};
use super::walk::{keys_in_copy, keys_in_source};
use crate::destination::TablePair;
use crate::engine::exclusive::ExclusiveLease;
use crate::ledger::{BatchRecord, Firing, Lease, millis};
use crate::model::{ChangeRef, ChangeRefs, Error, Event, FaultKind, Outcome, Result, counted};
use crate::source::SourceTable;

/// One transaction writes at most so many rows, or so many bytes.
const MOST_ROWS: usize = 2000;
const MOST_BYTES: usize = 8 << 20;
/// Of the rows that the copy refuses together, at most so many are singled out.
const MOST_REFUSALS: usize = 50;

impl Audit<'_> {
    /// Gives each an outcome, and drops those that have changed meanwhile. `why` is the occasion of the audit.
    pub(super) async fn mend(
        &self,
        table: &SourceTable,
        twin: &TablePair,
        mut waiting: Vec<RowDifference>,
        why: &str,
    ) -> Result<Vec<RowDifference>> {
        let mut done = Vec::new();
        while !waiting.is_empty() {
            let mut bytes = 0;
            let fits = |difference: &&RowDifference| {
                bytes += difference.bytes;
                bytes <= MOST_BYTES
            };
            let count = waiting.iter().take(MOST_ROWS).take_while(fits).count().max(1);
            let mut part = Vec::from_iter(waiting.drain(..count));
            let interval = Box::pin(ExclusiveLease::wait_for(self.runner, &*self.source)).await?;
            let began = Instant::now();
            let written = Box::pin(async {
                if let Some(journal) = self.source.context().journal() {
                    journal.note_overtaken(self.name()).await?;
                }
                write_unchanged(twin, &mut part, &interval.lease).await
            })
            .await;
            let record = written.map(|()| self.record_of(table, &part, why, began));
            let firing = record.as_ref().ok().and_then(|record| record.firings.first()).map(|(own, _)| own.clone());
            Box::pin(interval.end(self.runner, &*self.source, record)).await?;
            if let Some(Firing { id, reason, .. }) = firing {
                let mend = RecordedMend { at: self.ledger().now().await?, firing: id, what: reason };
                let note = |state: &mut AuditState| {
                    state.note_mend(mend.clone());
                    Ok(())
                };
                AuditState::update(self.ledger(), self.trigger(), note).await?;
            }
            done.append(&mut part);
        }
        self.ledger().call_for_requests(self.name()).await?;
        Ok(done)
    }

    fn record_of(&self, table: &SourceTable, part: &[RowDifference], why: &str, began: Instant) -> BatchRecord {
        let mended = Vec::from_iter(part.iter().filter(|difference| matches!(difference.mended, Some(Ok(())))));
        if mended.is_empty() {
            return BatchRecord::default();
        }
        let event_of = |difference: &RowDifference| match difference.discrepancy {
            DifferenceKind::Missing => Event::Insert,
            DifferenceKind::Changed(_) => Event::Update,
            DifferenceKind::Surplus => Event::Delete,
        };
        let [inserts, updates, deletes] =
            Event::ALL.map(|event| mended.iter().filter(|difference| event_of(difference) == event).count() as i64);
        let reason = format!(
            "the audit mended {} of {} ({inserts} missing, {updates} changed, {deletes} surplus), {why}",
            counted(mended.len() as u64, "row"),
            table.name
        );
        let keys = Vec::from_iter(mended.iter().take(10).map(|difference| difference.key().to_string())).join(" ");
        tracing::warn!(trigger = self.name(), keys, "{reason}");
        let mut items = ChangeRefs::default();
        let item = |difference: &&RowDifference| {
            ChangeRef::new(table.layout.labelled(difference.key()), event_of(difference), 0)
        };
        items.extend_part(mended.iter().map(item));
        let firing = Firing {
            id: uuid::Uuid::now_v7().to_string(),
            trigger_name: self.name().into(),
            outcome: Outcome::Success.name().into(),
            milliseconds: millis(began.elapsed()),
            bytes: mended.iter().map(|difference| difference.bytes as i64).sum(),
            attempt: 1,
            inserts,
            updates,
            deletes,
            reason,
            ..Firing::default()
        };
        BatchRecord { firings: vec![(firing, items)], ..BatchRecord::default() }
    }
}

async fn look_at(twin: &TablePair, part: &[RowDifference]) -> Result<RowsOnBothSides> {
    RowsOnBothSides::of(twin, &Vec::from_iter(part.iter().map(|difference| &difference.suspect))).await
}

async fn write_unchanged(twin: &TablePair, part: &mut Vec<RowDifference>, lease: &Lease) -> Result<()> {
    let sight = look_at(twin, part).await?;
    part.retain(|difference| sight.versions(&difference.suspect) == difference.versions);
    drop(sight);
    write(twin, part, lease).await?;
    // What the copy holds now must be what the source does, or writing it is at fault.
    let sight = look_at(twin, part).await?;
    for difference in part.iter_mut().filter(|difference| matches!(difference.mended, Some(Ok(())))) {
        let left = sight.difference(twin, &difference.suspect);
        if left.is_some_and(|left| left.versions.0 == difference.versions.0) {
            difference.mended = Some(Err(Error::rejected("it differs again as soon as it is written")));
        }
    }
    Ok(())
}

/// What the copy refuses is tried in halves.
async fn write(twin: &TablePair, part: &mut [RowDifference], lease: &Lease) -> Result<()> {
    let mut refusals = 0;
    let mut pieces = vec![part];
    while let Some(piece) = pieces.pop() {
        let suspects = |is_surplus| {
            let own = piece.iter().filter(move |own| (own.discrepancy == DifferenceKind::Surplus) == is_surplus);
            own.map(|difference| &difference.suspect)
        };
        let wanted = keys_in_source(suspects(false));
        let surplus = keys_in_copy(suspects(true));
        match twin.mend(&wanted, surplus, lease).await {
            Err(error) if error.fault != FaultKind::Rejected => return Err(error),
            Err(_) if piece.len() > 1 && refusals < MOST_REFUSALS => {
                let (first, second) = piece.split_at_mut(piece.len() / 2);
                pieces.extend([second, first]);
            }
            outcome => {
                refusals += usize::from(outcome.is_err());
                piece.iter_mut().for_each(|difference| difference.mended = Some(outcome.clone()));
            }
        }
    }
    Ok(())
}
