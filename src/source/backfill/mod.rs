//! Sends the rows that a table has, in chunks by key between the live changes, for sources that mark no rows.

mod chunk;
mod holders;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

pub use chunk::BackfillChunk;

use super::selection::{TableSelection, order_of};
use super::{Source, SourceContext, stored};
use crate::config::Trigger;
use crate::db::{Column, Session, Sql, sql};
use crate::ledger::{Checkpoint, Gap, Ledger};
use crate::model::{Error, ErrorContext, Key, Result, Value};
use crate::spool::MemberTable;
use holders::HolderRequest;

/// The keys of one request are all in one statement.
const KEYS_PER_REQUEST: usize = 500;
/// The follower's note of the time of the last request that a replay made.
const OF_REPLAY: &str = "replay-backfill";
/// The note of a request's time and the number of its rows.
const TOTAL: &str = "backfill-total";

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
    /// Some if it is not for a backfill, and the ledger has it in another form.
    #[serde(skip)]
    holders: Option<HolderRequest>,
}

/// Which rows are to be sent.
#[derive(Clone, Copy, Default)]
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
            holders: None,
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
            Self { asked_at, tables, condition: None, keys, closes_gaps: false, after: None, rows: 0, holders: None }
                .checkpoint()
                .put
        };
        Ok(Checkpoint { put: parts.into_iter().zip(first..).flat_map(request).collect(), ..Checkpoint::default() })
    }

    /// `rows` is about how many it will send.
    pub async fn record(&self, ledger: &Ledger, trigger: &str, rows: u64) -> Result<()> {
        ledger.set_note(trigger, TOTAL, &stored::encode(&(self.asked_at, rows))).await?;
        ledger.checkpoint(trigger, &self.checkpoint()).await
    }

    /// Known only of the last that a person has asked for.
    pub async fn total(&self, ledger: &Ledger, trigger: &str) -> Result<Option<u64>> {
        let noted = ledger.note(trigger, TOTAL).await?.map(|bytes| stored::decode::<(i64, u64)>(&bytes, trigger));
        Ok(noted.transpose()?.filter(|(asked_at, _)| *asked_at == self.asked_at).map(|(_, rows)| rows))
    }

    /// A trigger's, the oldest first.
    pub async fn all(ledger: &Ledger, trigger: &str) -> Result<Vec<Self>> {
        ledger.backfills(trigger).await?.iter().map(|bytes| stored::decode(bytes, trigger)).collect()
    }

    /// The one to serve now. Changes to related rows go before any backfill.
    async fn next(context: &SourceContext) -> Result<Option<Self>> {
        if context.trigger.has_watchers()
            && let Some(request) = Box::pin(HolderRequest::oldest(context)).await?
        {
            return Ok(Some(request));
        }
        Ok(Self::all(&context.ledger, &context.trigger.name).await?.into_iter().next())
    }

    pub async fn is_any(ledger: &Ledger, trigger: &Trigger) -> Result<bool> {
        let has_holders = trigger.has_watchers() && !ledger.related_changes(&trigger.name, 1).await?.is_empty();
        Ok(has_holders || !ledger.backfills(&trigger.name).await?.is_empty())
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

    pub(super) fn asked_at(&self) -> i64 {
        self.asked_at
    }

    /// For a source that sends the rows itself.
    pub(super) fn progress(&self, rows: u64) -> Checkpoint {
        Self { rows, ..self.clone() }.checkpoint()
    }

    pub(super) fn completion(&self) -> Checkpoint {
        self.next_table().checkpoint()
    }

    fn removal(&self) -> Checkpoint {
        Checkpoint { remove: vec![-self.asked_at], ..Checkpoint::default() }
    }

    fn checkpoint(&self) -> Checkpoint {
        if let Some(holders) = &self.holders {
            return holders.checkpoint(self);
        }
        match self.tables.is_empty() {
            true => Checkpoint { closes_gaps: self.closes_gaps.then_some(self.asked_at), ..self.removal() },
            false => Checkpoint { put: vec![(-self.asked_at, stored::encode(self))], ..Checkpoint::default() },
        }
    }

    pub(super) fn filter(&self, selection: &TableSelection, trigger: &Trigger) -> Result<Sql> {
        let dialect = selection.table.dialect;
        let parts = [
            Some(selection.living_rows(trigger)?),
            self.condition.as_deref().map(Sql::enclosed),
            self.holders.as_ref().map(|holders| holders.condition.clone()),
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
            "{} has no key, which a backfill needs to page through it; add a primary key, or set `key-columns`",
            table.name
        )));
    } else if let Some(hidden) = table.dialect.hidden_rows(session, table, &["SELECT"]).await? {
        tracing::warn!("{}", hidden.message);
    }
    for column in selection.walked_by().iter().filter(|column| column.nullable) {
        if session.exists(table, sql!(column.reference, " IS NULL"), None).await? {
            return Err(Error::setup(format!(
                "some rows of {} have no {}, so a backfill, which reads in key order, would miss them",
                table.name, column.name
            )));
        }
    }
    require_unique_key(session, selection).await
}

pub(super) async fn require_unique_key(session: &mut Session, selection: &TableSelection) -> Result<()> {
    let table = &selection.table;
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
    let Some(parts) = Key::split(text, columns.len()) else {
        let names = Vec::from_iter(columns.iter().map(|column| column.name.as_str())).join(",");
        return Err(Error::setup(format!("`{text}` is no key of that table; give the values of {names}")));
    };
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
