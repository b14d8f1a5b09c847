//! Fills a spool from a reader, leaving out what the ledger says is not to be taken.

use std::collections::HashSet;

use super::watermark::Watermark;
use super::{BatchBuilder, BatchReader, LeaseState, ReadQuery, SkippedRows, Source};
use crate::ledger::{Checkpoint, Lease};
use crate::model::{ChangeHeader, ChangeRef, ChangeRefs, Event, Result, SetAsideChange, StillInSource, WaitsFor};
use crate::spool::Spool;

/// Which rows a batch is to have.
#[derive(Clone, Copy, Default)]
pub struct BatchRequest<'a> {
    pub limit: Option<usize>,
    /// Just these, which are set aside.
    pub only: Option<&'a [ChangeRef]>,
    pub resume: bool,
    /// The batches before it that are yet to be acknowledged.
    pub in_flight: &'a [&'a ChangeRefs],
    /// See [`ReadQuery::after`].
    pub after: Option<&'a Checkpoint>,
    /// The identities of rows that are to let others go first.
    pub passed_over: Option<&'a HashSet<u128>>,
    pub has_set_aside: bool,
    /// For `peek`: whether the changes are wanted as they would be sent.
    pub applies_rules: bool,
}

pub struct FilledBatch {
    pub spool: Spool,
    /// Whether rows wait behind these.
    pub more: bool,
    /// What spares the next batch a walk over the rows that are set aside.
    pub watermark: Option<Checkpoint>,
}

/// Claims and reads. With no lease it only reads what would be claimed.
pub async fn fill(
    source: &dyn Source,
    reader: &mut dyn BatchReader,
    lease: Option<&Lease>,
    want: BatchRequest<'_>,
) -> Result<FilledBatch> {
    let context = source.context();
    let rules = reader.rules();
    let mut skip = SkippedRows::new(rules.identity);
    let mut watermark = Watermark::default();
    if want.only.is_none() && rules.remaining != StillInSource::None {
        if want.has_set_aside {
            watermark = Watermark::load(context, reader).await?;
            skip.watermark = watermark.last.clone();
            skip_set_aside(source, rules.remaining, watermark.serial, &mut skip).await?;
        }
        want.passed_over.into_iter().for_each(|identities| skip.pass_over(identities));
        if !reader.terms().marks_rows() {
            want.in_flight.iter().try_for_each(|items| skip.add_in_flight(items))?;
            if lease.is_none_or(|lease| lease.follows_unacknowledged) {
                skip_unacknowledged(source, reader, &mut skip).await?;
            }
        }
    }
    // A change that the ledger keeps goes on as it was.
    let revealed =
        want.only.filter(|_| !rules.keeps_rows).map(|only| Vec::from_iter(only.iter().map(ChangeRef::revealed)));
    let pick = ReadQuery {
        limit: want.limit,
        only: revealed.as_deref().or(want.only),
        skip: &skip,
        resume: want.resume,
        after: want.after,
    };
    let mut sink = BatchBuilder::new(&context.trigger, reader, &pick)?;
    if let Some(lease) = lease {
        reader.claim(lease, &pick).await?;
        crate::failpoint::reach("claimed");
    }
    reader.read(&pick, &mut sink).await?;
    if sink.rows() > 0 {
        context.confirm_unaltered(reader).await?;
    }
    let watermark = if rules.has_watermark { watermark.raised(context, &skip, &sink.lead).await? } else { None };
    let filled = FilledBatch { more: sink.more, spool: sink.finish(), watermark };
    if let Some(lease) = lease.filter(|_| want.only.is_none()) {
        Box::pin(super::diagnosis::follow_batch(context, &filled.spool, lease)).await?;
    }
    Ok(filled)
}

/// What waits now, without taking it. None if only the runner that reads the log can tell.
pub async fn peek(source: &dyn Source, want: BatchRequest<'_>) -> Result<Option<Spool>> {
    Ok(peek_batch(source, want).await?.map(|batch| batch.spool))
}

pub async fn peek_batch(source: &dyn Source, want: BatchRequest<'_>) -> Result<Option<FilledBatch>> {
    source.stop_at_present();
    let reading = async {
        let mut reader = source.open().await?;
        let mut batch = fill(source, &mut *reader, None, want).await?;
        if want.applies_rules {
            batch.spool = super::rules::apply(source, &*reader, batch.spool, false).await?;
        }
        Ok(batch)
    };
    let batch: Result<_> = reading.await;
    source.close().await;
    Ok(Some(batch?).filter(|_| !source.is_standing_by()))
}

pub(super) async fn skip_set_aside(
    source: &dyn Source,
    remaining: StillInSource,
    after: i64,
    skip: &mut SkippedRows,
) -> Result<()> {
    let context = source.context();
    let kinds: &[_] =
        if remaining == StillInSource::All { &[None] } else { &[Some(WaitsFor::Time), Some(WaitsFor::Turn)] };
    for kind in kinds {
        let mut after = Some(after);
        while let Some(serial) = after {
            let page = context.ledger.set_aside(&context.trigger.name, *kind, serial, ChangeRefs::PART).await?;
            page.iter().for_each(|record| skip.add_set_aside(record));
            after = page.get(ChangeRefs::PART - 1).map(|last| last.serial);
        }
    }
    Ok(())
}

async fn skip_unacknowledged(source: &dyn Source, reader: &dyn BatchReader, skip: &mut SkippedRows) -> Result<()> {
    let context = source.context();
    for (state, items) in context.ledger.unacknowledged(&context.trigger.name).await? {
        let Ok(state) = LeaseState::parse(&state) else { continue };
        if state.terms.has_table_of(&reader.terms()) && state.is_in(&context.database).await? {
            skip.add_unacknowledged(&items)?;
        }
    }
    Ok(())
}

/// The serial numbers of those of `records` whose rows no longer wait, or are no longer parked.
pub async fn gone(source: &dyn Source, records: &[&SetAsideChange]) -> Result<Vec<i64>> {
    let mut reader = source.open().await?;
    let identity = reader.rules().identity;
    let skip = SkippedRows::default();
    let records = Vec::from_iter(records.iter().filter(|record| !super::kept::is_kept(&record.item, identity)));
    if records.is_empty() {
        return Ok(Vec::new());
    }
    let items: Vec<ChangeRef> = records.iter().map(|record| record.item.revealed()).collect();
    let pick = ReadQuery { only: Some(&items), ..ReadQuery::next(None, &skip) };
    let mut sink = BatchBuilder::new(&source.context().trigger, &*reader, &pick)?.without_values();
    let mut present = HashSet::new();
    match source.row_marks() {
        Some(marks) => {
            let marked = marks.marks_of(&ChangeRef::keys(&items)).await?;
            present.extend(marked.into_iter().map(|(key, _)| identity.of(&ChangeRef::new(key, Event::Update, 0))))
        }
        None => reader.read(&pick, &mut sink).await?,
    }
    present.extend(sink.finish().labels()?.iter().map(|label| identity.of(&label.item)));
    Ok(records
        .iter()
        .filter(|record| !present.contains(&identity.of(&record.item)))
        .map(|record| record.serial)
        .collect())
}

/// Where the source stands after `first`, which begin a batch that is not all dealt with. They are
/// read again, and if others have come between them it stands before those.
pub async fn checkpoint_after(source: &dyn Source, first: &[ChangeHeader]) -> Result<Option<Checkpoint>> {
    let mut reader = source.open().await?;
    let skip = SkippedRows::default();
    let pick = ReadQuery::next(Some(first.len()), &skip);
    let mut sink = BatchBuilder::new(&source.context().trigger, &*reader, &pick)?.expecting(first);
    reader.read(&pick, &mut sink).await?;
    Ok(reader.checkpoint())
}
