//! Sends the rows that a table has, in chunks by key between the live changes, for sources that mark no rows.
//!
//! A chunk is read under the trigger's lease, so all that was delivered is older than it. A key with a change still to
//! come is left out, as that change could be older too, and brings the whole row.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::rules::RulesApplied;
use super::selection::{Projection, TableSelection, order_of};
use super::{AckPlan, BatchBuilder, BatchReader, ReadQuery, Source, SourceContext, stored};
use crate::config::Trigger;
use crate::db::{Column, Select, Session, Sql, sql};
use crate::ledger::{Checkpoint, Gap, Ledger};
use crate::model::{
    Change, ChangeRef, ChangeRefs, Commit, Error, ErrorContext, Event, FaultKind, Key, Progress, Result, Row,
    SourceCapabilities, StillInSource, Value, digest,
};
use crate::spool::{MemberTable, RowLayout};

const MAX_BYTES: usize = 6 << 20;
/// The keys of one request are all in one statement.
const KEYS_PER_REQUEST: usize = 500;
/// The follower's note of the time of the last request that a replay made.
const OF_REPLAY: &str = "replay-backfill";

/// Waits, once a chunk is read, until the source can tell every change from before that. False puts the chunk off.
pub type CatchUp<'a> = Box<dyn Fn() -> BoxFuture<'a, Result<bool>> + Send + Sync + 'a>;

#[derive(Clone, Serialize, Deserialize)]
pub struct BackfillRequest {
    /// By the ledger's clock. No two of a trigger's share it.
    asked_at: i64,
    /// Those that are left, each as its rows are labelled.
    tables: Vec<Option<MemberTable>>,
    condition: Option<String>,
    keys: Vec<Key>,
    closes_gaps: bool,
    /// How far the first table is sent.
    after: Option<Key>,
    pub rows: u64,
}

/// Which rows are to be sent.
pub struct BackfillFilter<'a> {
    pub table: Option<&'a str>,
    pub condition: Option<&'a str>,
    /// As listings show them.
    pub keys: &'a [String],
}

impl BackfillRequest {
    /// With the number of its rows.
    pub async fn new(source: &dyn Source, wish: BackfillFilter<'_>) -> Result<(Self, u64)> {
        let context = source.context();
        let mut tables = source.snapshot().selections().await?;
        if let Some(wanted) = wish.table {
            tables = vec![super::choose(tables, wanted)?];
        } else if tables.len() > 1 && (wish.condition.is_some() || !wish.keys.is_empty()) {
            return Err(Error::setup(
                "the trigger has several tables; say which with --table, and leave its name out of --key",
            ));
        }
        let keys = wish.keys.iter().map(|text| key_of(&tables[0].1.key, text)).collect::<Result<_>>()?;
        let request = Self {
            asked_at: context.ledger.now().await?,
            tables: tables.iter().map(|(member, _)| member.clone()).collect(),
            condition: wish.condition.map(String::from),
            closes_gaps: wish.table.is_none()
                && wish.condition.is_none()
                && wish.keys.is_empty()
                && !context.trigger.has_comparable_copy(),
            after: None,
            rows: 0,
            keys,
        };
        let session = &mut context.database.session().await?;
        let mut rows = 0;
        for (_, selection) in &tables {
            require_key(session, selection).await?;
            rows += session
                .count(&selection.table, &request.filter(selection, &context.trigger)?)
                .await
                .doing(|| format!("counting {}", selection.table.name))?;
        }
        Ok((request, rows))
    }

    /// What asks for these keys of each table, or with none for all its rows.
    pub async fn after_replay(
        context: &SourceContext,
        tables: &[(Option<MemberTable>, Option<HashSet<Key>>)],
    ) -> Result<Checkpoint> {
        let last = Self::all(&context.ledger, &context.trigger.name).await?.last().map_or(0, |last| last.asked_at);
        let mut parts = Vec::new();
        for (member, keys) in tables {
            let is_known = |key: &&Key| !key.0.contains(&Value::Absent);
            let known = Vec::from_iter(keys.iter().flatten().filter(is_known).cloned());
            parts.extend(known.chunks(KEYS_PER_REQUEST).map(|keys| (member, keys.to_vec())));
            parts.extend(keys.is_none().then(|| (member, Vec::new())));
        }
        // Each needs a time of its own, and none may be one that is yet to come.
        let first = (context.ledger.now().await? - parts.len() as i64).max(last + 1);
        if !parts.is_empty() {
            let last = stored::encode(&(first + parts.len() as i64 - 1));
            context.ledger.set_note(&context.trigger.name, OF_REPLAY, &last).await?;
        }
        let request = |((member, keys), asked_at): ((&Option<MemberTable>, _), _)| {
            let tables = vec![member.clone()];
            Self { asked_at, tables, condition: None, keys, closes_gaps: false, after: None, rows: 0 }.checkpoint().put
        };
        Ok(Checkpoint { put: parts.into_iter().zip(first..).flat_map(request).collect(), ..Checkpoint::default() })
    }

    pub async fn record(&self, ledger: &Ledger, trigger: &str) -> Result<()> {
        ledger.checkpoint(trigger, &self.checkpoint()).await
    }

    /// A trigger's, the oldest first.
    pub async fn all(ledger: &Ledger, trigger: &str) -> Result<Vec<Self>> {
        ledger.backfills(trigger).await?.iter().map(|bytes| stored::decode(bytes, trigger)).collect()
    }

    pub fn is(&self, other: &Self) -> bool {
        self.asked_at == other.asked_at
    }

    /// What drops it at a person's word. A replay that was to end with it leaves a gap.
    pub async fn cancellation(&self, context: &SourceContext) -> Result<Checkpoint> {
        let SourceContext { trigger, ledger, .. } = context;
        let of_replay = ledger.note(&trigger.name, OF_REPLAY).await?.map(|bytes| stored::decode(&bytes, &trigger.name));
        let is_of_replay = of_replay.transpose()?.is_some_and(|last: i64| self.asked_at <= last);
        let cause = "a replay sends old states, and the backfill that was to follow it was cancelled";
        let gap = Gap::ended(&trigger.name, "replayed", None, ledger.now().await?, cause);
        Ok(Checkpoint { gaps: Vec::from_iter(is_of_replay.then_some(gap)), ..self.removal() })
    }

    fn removal(&self) -> Checkpoint {
        Checkpoint { remove: vec![-self.asked_at], ..Checkpoint::default() }
    }

    fn checkpoint(&self) -> Checkpoint {
        match self.tables.is_empty() {
            true => Checkpoint { closes_gaps: self.closes_gaps.then_some(self.asked_at), ..self.removal() },
            false => Checkpoint { put: vec![(-self.asked_at, stored::encode(self))], ..Checkpoint::default() },
        }
    }

    fn filter(&self, selection: &TableSelection, trigger: &Trigger) -> Result<Sql> {
        let dialect = selection.table.dialect;
        let parts = [
            Some(selection.living_rows(trigger)?),
            self.condition.as_deref().map(Sql::enclosed),
            (!self.keys.is_empty()).then(|| dialect.keys_in(&selection.key, &self.keys)),
            self.after.as_ref().map(|after| dialect.after(selection.walked_by(), &after.0)),
        ];
        Ok(selection.narrowed(Sql::join(parts.into_iter().flatten(), " AND ")))
    }

    fn next_table(&self) -> Self {
        Self { tables: self.tables[1..].into(), after: None, ..self.clone() }
    }
}

/// Fails unless a walk by key meets every row.
pub async fn require_key(session: &mut Session, selection: &TableSelection) -> Result<()> {
    let table = &selection.table;
    if selection.key.is_empty() {
        return Err(Error::setup(format!(
            "{} has no key to walk it by; give it a primary key, or set `key-columns`",
            table.name
        )));
    } else if let Some(hidden) = table.dialect.hidden_rows(session, table, &["SELECT"]).await? {
        tracing::warn!("{}", hidden.message);
    }
    for column in selection.walked_by().iter().filter(|column| column.nullable) {
        if session.exists(table, sql!(column.reference, " IS NULL"), None).await? {
            return Err(Error::setup(format!(
                "some rows of {} have no {}, so a walk by key would miss them",
                table.name, column.name
            )));
        }
    }
    if !selection.has_unique_key() && has_repeats(session, selection).await? {
        let names = Vec::from_iter(selection.key.iter().map(|column| column.name.as_str())).join(", ");
        return Err(Error::setup(format!(
            "some rows of {} share their {names}, so one would be taken for another; set `key-columns` that tell the rows apart",
            table.name
        )));
    }
    Ok(())
}

async fn has_repeats(session: &mut Session, selection: &TableSelection) -> Result<bool> {
    let rows = sql!(" FROM ", selection.table.aliased(), " WHERE ", selection.narrowed(sql!("1 = 1")));
    let groups = sql!(" GROUP BY ", order_of(&selection.key), " HAVING COUNT(*) > 1");
    let count = session.value(sql!("SELECT COUNT(*) FROM (SELECT COUNT(*) AS n", rows, groups, ") repeats")).await;
    Ok(count.doing(|| format!("comparing the keys of {}", selection.table.name))?.to_text() != "0")
}

fn key_of(columns: &[Column], text: &str) -> Result<Key> {
    let parts = if columns.len() > 1 { Key::split(text) } else { vec![text.into()] };
    if parts.len() != columns.len() {
        let names = Vec::from_iter(columns.iter().map(|column| column.name.as_str())).join(",");
        return Err(Error::setup(format!("`{text}` is no key of that table; give the values of {names}")));
    }
    let value = |(column, part): (&Column, String)| match part.trim().parse() {
        Ok(number) if column.is_numeric() => Ok(Value::Integer(number)),
        Err(_) if column.range.is_some() && part.trim().parse::<u64>().is_err() => {
            Err(Error::setup(format!("`{part}` is no value of {}, which holds whole numbers", column.name)))
        }
        _ if column.kind == crate::db::ColumnKind::Binary => {
            let bytes = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, &part);
            bytes
                .map(|bytes| Value::Bytes(bytes.into()))
                .map_err(|_| Error::setup(format!("give {} in base64", column.name)))
        }
        _ => Ok(Value::text(part)),
    };
    columns.iter().zip(parts).map(value).collect::<Result<_>>().map(Key)
}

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
    let take = |mut row: Row| {
        let key = Key::pick(&row, &key);
        let place = Key::pick(&row, &walk);
        row.truncate(selection.sent.len());
        bytes += row.iter().map(Value::size).sum::<usize>();
        rows.push((row, key, place));
        Ok(if bytes > MAX_BYTES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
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
    let is_last = rows.len() < limit && bytes <= MAX_BYTES;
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
        let Some(request) = BackfillRequest::all(&context.ledger, &context.trigger.name).await?.into_iter().next()
        else {
            return Ok(());
        };
        let request = match pick.after.map(|before| before.part(-request.asked_at)) {
            None => request,
            Some(Some(further)) => stored::decode(further, &context.trigger.name)?,
            Some(None) => return Err(Error::new(FaultKind::Altered, "the chunk before ends its backfill")),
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
        let as_captured = super::rules::key_as_captured(&context.trigger, &layout);
        let commit = Arc::new(Commit { is_backfill: true, ..Commit::default() });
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
                    ..Change::new(ChangeRef::new(key, Event::Insert, version), values)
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
