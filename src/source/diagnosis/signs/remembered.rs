//! A few keys of a table's rows, kept in the ledger. One that goes with no captured delete shows that rows were lost.
//!
//! Each batch strikes the keys that its changes remove, before it is acknowledged. A key that a diagnosis picks counts
//! only once its row has been seen again after the ledger had it, so no batch can have passed its delete unawares.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{note_name, remembers_keys};
use crate::db::log::LogPoint;
use crate::db::{Column, ColumnKind};
use crate::ledger::Lease;
use crate::model::{Change, ChangeIndexes, Event, Key, Result, Value};
use crate::source::{SourceContext, stored};
use crate::spool::{MemberTable, Spool};

/// The keys that are wanted of each partition, and of the rows that were added since the last diagnosis.
pub const FEW: usize = 4;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SampleKeys {
    /// Differs after each write.
    revision: u64,
    pub terms: SampleKeyBasis,
    pub witnesses: Vec<SampleRow>,
    /// How often a batch had a TRUNCATE of the table.
    pub truncations: u64,
}

/// What the keys were remembered under. They mean nothing under other terms.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SampleKeyBasis {
    /// Differs for another database, table or source.
    pub subject: String,
    /// Empty if no keys can be remembered.
    pub key: Vec<(String, ColumnKind)>,
    /// Whether every delete and every change of a key is captured, so that a single key that is gone counts.
    pub is_exact: bool,
    /// Whether every delete is captured, so that it counts if all the keys of a part are gone.
    pub has_all_deletes: bool,
}

/// A row that should be there.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SampleRow {
    /// The same key has another when it is remembered again.
    pub id: u64,
    /// Empty for all the rows of a partition that looks truncated.
    pub key: Key,
    /// The ID of the part that it was picked from. None if a change has brought it.
    pub part: Option<String>,
    pub state: SampleRowState,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum SampleRowState {
    /// It was picked, and is yet to be seen again.
    Offered,
    /// A change has brought it since the last diagnosis.
    Added,
    Seen,
    /// Its delete may still be on the way: in a log, before this point.
    Gone(Option<LogPoint>),
}

impl SampleRow {
    pub fn new(key: Key, part: Option<String>, state: SampleRowState) -> Self {
        Self { id: fastrand::u64(..), key, part, state }
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.state, SampleRowState::Gone(_))
    }

    pub fn has_key(&self) -> bool {
        !self.key.0.is_empty()
    }
}

/// Whether a row can be found again by it.
pub fn is_plain(key: &Key) -> bool {
    let is_plain = |value: &Value| {
        matches!(value, Value::Bool(_) | Value::Integer(_) | Value::Number(_) | Value::Text(_) | Value::Bytes(_))
    };
    !key.0.is_empty() && key.0.iter().all(is_plain)
}

/// The same for a key whatever the width of its type, and whether it was read or captured.
pub fn spelling(key: &Key) -> String {
    let mut spelling = String::new();
    for value in &key.0 {
        let text = value.to_text();
        let has_fraction = matches!(value, Value::Number(_)) && text.contains('.');
        spelling += if has_fraction { text.trim_end_matches('0').trim_end_matches('.') } else { text.trim_end() };
        spelling.push('\0');
    }
    spelling.to_lowercase()
}

impl SampleKeys {
    pub async fn load(context: &SourceContext, member: Option<&MemberTable>) -> Result<Self> {
        Ok(Self::load_with_bytes(context, member).await?.0)
    }

    async fn load_with_bytes(context: &SourceContext, member: Option<&MemberTable>) -> Result<(Self, Option<Vec<u8>>)> {
        let name = &context.trigger.name;
        let bytes = context.ledger.note(name, &note_name("keys", member)).await?;
        Ok((bytes.as_ref().and_then(|bytes| stored::decode(bytes, name).ok()).unwrap_or_default(), bytes))
    }

    /// Makes `change` to what the ledger has, again if someone else was first, and returns the result.
    pub async fn update(
        context: &SourceContext,
        member: Option<&MemberTable>,
        lease: Option<&Lease>,
        change: impl Fn(&mut Self) -> Result<()> + Send + Sync,
    ) -> Result<Self> {
        loop {
            let (before, bytes) = Self::load_with_bytes(context, member).await?;
            let mut after = before.clone();
            change(&mut after)?;
            if after == before {
                return Ok(after);
            }
            // A runner that has lost its lease could bring back a key whose delete another has passed.
            if let Some(lease) = lease {
                lease.confirm().await?;
            }
            after.revision = fastrand::u64(..);
            let name = note_name("keys", member);
            if context.ledger.swap_note(&context.trigger.name, &name, bytes.as_deref(), &stored::encode(&after)).await?
            {
                return Ok(after);
            }
        }
    }

    fn is_keyed_by(&self, columns: &[Column]) -> bool {
        let own = &self.terms.key;
        own.len() == columns.len() && own.iter().zip(columns).all(|((name, _), column)| *name == column.name)
    }

    fn added(&self) -> usize {
        self.witnesses.iter().filter(|witness| witness.state == SampleRowState::Added).count()
    }

    /// Strikes the keys that the changes to one of the spool's tables remove, and takes a few that they add.
    pub fn follow(&mut self, spool: &Spool, table: usize) -> Result<()> {
        let layout = &spool.layouts[table];
        let has_same_key = self.is_keyed_by(&layout.key);
        let mut room = if self.terms.is_exact && has_same_key { FEW.saturating_sub(self.added()) } else { 0 };
        let most = room;
        let removes = spool.counts.of(Event::Delete) > 0 || spool.may_change_keys;
        if !removes && room == 0 {
            return Ok(());
        }
        let mut known: HashSet<String> = self.witnesses.iter().map(|witness| spelling(&witness.key)).collect();
        let take = |_, change: &Change| {
            if change.table != table {
                return Ok(true);
            }
            let event = change.item.event;
            let removed = if event == Event::Delete { Some(&change.item.key) } else { change.former_key.as_ref() };
            let removed = removed.map(|key| layout.own_key(key));
            let is_unknown = removed.as_ref().map_or(change.may_change_key(), |key| !has_same_key || !is_plain(key));
            if event == Event::Truncate || is_unknown {
                self.witnesses.retain(|witness| event != Event::Truncate && !witness.has_key());
                self.truncations += u64::from(event == Event::Truncate);
                known.clear();
                room = most;
                return Ok(true);
            }
            if let Some(removed) = removed.as_ref().map(spelling).filter(|removed| known.remove(removed)) {
                self.witnesses.retain(|witness| spelling(&witness.key) != removed);
                room = most.min(room + 1);
            }
            if room > 0 && (event == Event::Insert || event == Event::Update && removed.is_some()) {
                let key = layout.own_key(&change.item.key);
                if is_plain(&key) && known.insert(spelling(&key)) {
                    self.witnesses.push(SampleRow::new(key, None, SampleRowState::Added));
                    room -= 1;
                }
            }
            Ok(removes || room > 0)
        };
        spool.replay(&ChangeIndexes::all(spool.len()), take)
    }
}

/// To be called with each batch of fresh changes, before any of it is recorded or acknowledged.
pub async fn follow_batch(context: &SourceContext, spool: &Spool, lease: &Lease) -> Result<()> {
    let has_only_updates = spool.counts.of(Event::Update) == spool.counts.total() && !spool.may_change_keys;
    if has_only_updates || !remembers_keys(&context.trigger) {
        return Ok(());
    }
    for (table, layout) in spool.layouts.iter().enumerate() {
        let follow = |remembered: &mut SampleKeys| remembered.follow(spool, table);
        SampleKeys::update(context, layout.member.as_ref(), Some(lease), follow).await?;
    }
    Ok(())
}
