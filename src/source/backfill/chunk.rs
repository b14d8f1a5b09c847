//! One batch of a backfill, or of the rows whose related rows have changed.
//!
//! A chunk is read under the trigger's lease, so all that was delivered is older than it. A key with a change still to
//! come is left out, as that change could be older too, and brings the whole row.

use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use super::BackfillRequest;
use crate::db::{Column, Select};
use crate::ledger::Checkpoint;
use crate::model::{
    Change, ChangeRef, ChangeRefs, Commit, Error, ErrorContext, Event, FaultKind, Key, Progress, Result, Row,
    SourceCapabilities, StillInSource, Value, digest,
};
use crate::source::rules::{self, RulesApplied};
use crate::source::selection::{Projection, TableSelection, order_of};
use crate::source::{AckPlan, BatchBuilder, BatchReader, ReadQuery, Source, SourceContext, stored};
use crate::spool::RowLayout;

const CHUNK_BYTES: u64 = 6 << 20;

/// Waits, once a chunk is read, until the source can tell every change from before that. False puts the chunk off.
pub type CatchUp<'a> = Box<dyn Fn() -> BoxFuture<'a, Result<bool>> + Send + Sync + 'a>;

/// One batch of the oldest request.
pub struct BackfillChunk<'a> {
    source: &'a dyn Source,
    /// The source's own reader, which only says what its rows are like.
    own: Box<dyn BatchReader + 'a>,
    catch_up: CatchUp<'a>,
    /// The request as it stands before the chunk and after it, and where each row of it stands in the walk.
    read: Option<(BackfillRequest, BackfillRequest, Vec<Key>)>,
}

impl<'a> BackfillChunk<'a> {
    pub fn new(source: &'a dyn Source, own: Box<dyn BatchReader + 'a>, catch_up: CatchUp<'a>) -> Self {
        Self { source, own, catch_up, read: None }
    }
}

/// The next rows, each with its key and its place in the walk, and whether they are the last.
async fn next_rows(
    context: &SourceContext,
    selection: &TableSelection,
    request: &BackfillRequest,
    limit: usize,
) -> Result<(Vec<(Row, Key, Key)>, bool)> {
    let mut projection = Projection(selection.sent.clone());
    let key = projection.places(&selection.key);
    let walk = projection.places(selection.walked_by());
    let select = Select::new(&selection.table, &projection.0, request.filter(selection, &context.trigger)?)
        .order(order_of(selection.walked_by()));
    let mut rows = Vec::new();
    let mut bytes = 0;
    let most_bytes = context.trigger.bytes_to_read(CHUNK_BYTES) as usize;
    let take = |mut row: Row| {
        let key = Key::pick(&row, &key);
        let place = Key::pick(&row, &walk);
        row.truncate(selection.sent.len());
        bytes += row.iter().map(Value::size).sum::<usize>();
        rows.push((row, key, place));
        Ok(if bytes > most_bytes { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    };
    let select = select.limit(limit).sparing(context.trigger.max_row_bytes);
    context
        .database
        .session()
        .await?
        .read(&select, take)
        .await
        .doing(|| format!("backfilling {}", selection.table.name))?;
    if let Some((.., first)) = rows.first().filter(|(.., first)| request.after.as_ref() == Some(first)) {
        let column = &selection.walked_by()[first.0.len() - 1];
        return Err(Error::setup(column.cannot_be_found_again()));
    }
    let is_last = rows.len() < limit && bytes <= most_bytes;
    Ok((rows, is_last))
}

#[async_trait]
impl BatchReader for BackfillChunk<'_> {
    fn layout(&self) -> RowLayout {
        self.own.layout()
    }

    fn terms(&self) -> AckPlan {
        AckPlan::Position { control: None }
    }

    fn key(&self) -> Vec<Column> {
        self.own.key()
    }

    /// A source that sends every state could not find such a row again.
    fn rules(&self) -> SourceCapabilities {
        let own = self.own.rules();
        let keeps_rows = !own.identity.is_by_key();
        let can_set_aside = own.can_set_aside && (own.may_pass || !keeps_rows);
        SourceCapabilities {
            progress: Progress::Offset,
            remaining: StillInSource::None,
            has_watermark: false,
            reads_ahead: true,
            keeps_rows,
            can_set_aside,
            ..own
        }
    }

    fn rules_applied(&self) -> RulesApplied {
        RulesApplied::ChoiceOfRowsInTable
    }

    async fn read(&mut self, pick: &ReadQuery<'_>, sink: &mut BatchBuilder<'_>) -> Result<()> {
        let source = self.source;
        let context = self.source.context();
        let Some(request) = BackfillRequest::next(context).await? else { return Ok(()) };
        let is_backfill = request.holders.is_none();
        let request = match pick.after.map(|before| before.part(-request.asked_at)) {
            None => request,
            Some(Some(further)) if is_backfill => stored::decode(further, &context.trigger.name)?,
            Some(_) => return Err(Error::new(FaultKind::Altered, "this chunk cannot follow on the one before")),
        };
        let member = request.tables[0].clone();
        let selection = match context.selection(member.as_ref()).await {
            Err(error) if error.fault == FaultKind::Missing && member.is_some() => {
                tracing::warn!(trigger = context.trigger.name, "the backfill goes on with its next table, as {error}");
                (sink.more, self.read) = (true, Some((request.clone(), request.next_table(), Vec::new())));
                return Ok(());
            }
            selection => selection?,
        };
        if !source.snapshot().is_ready_for_chunk().await? {
            return Ok(());
        }
        let (rows, is_last) = next_rows(context, &selection, &request, pick.limit.unwrap_or(ChangeRefs::PART)).await?;
        if !(self.catch_up)().await? {
            return Ok(());
        }
        let Some(pending) = source.snapshot().pending_keys().await? else { return Ok(()) };
        let layout =
            RowLayout { key: selection.key.clone(), member, ..self.own.layout().with_columns(selection.sent.clone()) };
        // A status column tells a receiver the event.
        let status = layout.status.zip(context.trigger.origin().status());
        let as_captured = rules::key_as_captured(&context.trigger, &layout);
        let commit = Arc::new(Commit { is_backfill, ..Commit::default() });
        let event = if is_backfill { Event::Insert } else { Event::Update };
        let mut after = request.clone();
        let mut places = Vec::new();
        let mut is_whole = true;
        sink.add_layout(layout.clone())?;
        for (mut values, key, place) in rows {
            if let Some((place, status)) = status {
                values[place] = Value::Integer(status.values.waiting_for(Event::Insert));
            }
            let key = layout.labelled(key);
            if pending.is_empty() || !pending.contains(&as_captured(key.clone())) {
                let entry = digest(&key.0) ^ u128::from(request.asked_at.unsigned_abs());
                let version = if self.rules().keeps_rows { entry | 1 << 126 } else { digest(&values) };
                let change = Change {
                    entry: Some(entry),
                    commit: Some(commit.clone()),
                    old: (!is_backfill && layout.has_old).then(|| values.clone()),
                    ..Change::new(ChangeRef::new(key, event, version), values)
                };
                if sink.push(change)?.is_break() {
                    is_whole = false;
                    break;
                }
                places.push(place.clone());
            }
            (after.after, after.rows) = (Some(place), after.rows + 1);
        }
        let after = if is_last && is_whole { after.next_table() } else { after };
        (sink.more, self.read) = (true, Some((request, after, places)));
        Ok(())
    }

    fn checkpoint(&mut self) -> Option<Checkpoint> {
        self.read.as_ref().map(|(_, after, _)| after.checkpoint())
    }

    fn checkpoint_after(&mut self, count: usize) -> Option<Checkpoint> {
        let (before, _, places) = self.read.as_ref()?;
        Some(
            BackfillRequest {
                after: Some(places[count - 1].clone()),
                rows: before.rows + count as u64,
                ..before.clone()
            }
            .checkpoint(),
        )
    }
}
