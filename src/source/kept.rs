//! Changes that cannot be read again from their source, and so wait in the ledger with their values.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::complete::complete;
use super::{AckPlan, BatchBuilder, BatchReader, ReadQuery, Source, SourceContext, stored};
use crate::db::{Column, ColumnKind};
use crate::model::{
    Change, ChangeIdentity, ChangeIndexes, ChangeRef, Key, Result, SourceCapabilities, StillInSource, Value,
};
use crate::spool::{MemberTable, RowLayout, Spool};

/// Of a larger change the long values are not kept, and are read from the table when it is sent.
const MAX_BYTES: u64 = 4 << 20;

/// A column's name, its declared type, and its kind.
type StoredColumn = (String, String, ColumnKind);

#[derive(PartialEq, Serialize, Deserialize)]
struct StoredLayout {
    member: Option<MemberTable>,
    columns: Vec<StoredColumn>,
    key: Vec<StoredColumn>,
}

/// What is stored. It does not follow [`Change`], so that it stays readable.
#[derive(Serialize, Deserialize)]
struct StoredChange {
    heading: StoredLayout,
    values: Vec<Value>,
    old: Option<Vec<Value>>,
    partial: bool,
    former_key: Option<Key>,
    entry: Option<u128>,
}

pub fn is_kept(item: &ChangeRef, identity: ChangeIdentity) -> bool {
    identity == ChangeIdentity::Sequence && !item.values.is_empty()
}

/// The items at `places`, each with all of its change.
pub fn items(spool: &Spool, places: &ChangeIndexes) -> Result<Vec<ChangeRef>> {
    let describe =
        |columns: &[Column]| columns.iter().map(|own| (own.name.clone(), own.declared.clone(), own.kind)).collect();
    let mut items = Vec::new();
    spool.replay(places, |_, change| {
        let layout = &spool.layouts[change.table];
        let is_large = Spool::size_of(change) > MAX_BYTES;
        let heading = StoredLayout {
            member: layout.member.clone(),
            columns: describe(&layout.columns),
            key: describe(&layout.key),
        };
        let Change { item, mut values, mut old, mut partial, former_key, entry, commit, has_crossed_filter, .. } =
            change.clone();
        for value in values.iter_mut().chain(old.iter_mut().flatten()) {
            if *value == Value::TooLarge || is_large && value.size() > 1024 {
                (*value, partial) = (Value::Absent, true);
            }
        }
        let bytes = stored::encode(&(
            StoredChange { heading, values, old, partial, former_key, entry },
            (commit, has_crossed_filter),
        ));
        items.push(ChangeRef { values: vec![Value::Bytes(bytes.into())], ..item });
        Ok(true)
    })?;
    Ok(items)
}

pub struct StoredChangeReader<'a> {
    context: &'a SourceContext,
    /// The source's own reader, which only says what its rows are like.
    own: Box<dyn BatchReader + 'a>,
}

impl<'a> StoredChangeReader<'a> {
    pub fn new(source: &'a dyn Source, own: Box<dyn BatchReader + 'a>) -> Self {
        Self { context: source.context(), own }
    }

    async fn layout_of(&self, heading: &StoredLayout) -> Result<RowLayout> {
        let layout = RowLayout { member: heading.member.clone(), ..self.own.layout() };
        let session = &mut self.context.database.session().await?;
        let table = match layout.table(&self.context.trigger) {
            Some(name) => session.find_table(name).await?,
            None => None,
        };
        let column = |(name, declared, kind): &StoredColumn| {
            let present = table.iter().flat_map(|table| &table.columns).find(|column| column.name == *name);
            let stored = Column::new(session.dialect(), "", name, declared, *kind);
            match present {
                Some(column) if column.kind == *kind && !stored.is_masked() => column.clone(),
                Some(_) => stored,
                None => stored.gone(),
            }
        };
        let columns = heading.columns.iter().map(column).collect();
        Ok(RowLayout { key: heading.key.iter().map(column).collect(), ..layout.with_columns(columns) })
    }
}

#[async_trait]
impl BatchReader for StoredChangeReader<'_> {
    fn layout(&self) -> RowLayout {
        self.own.layout()
    }

    fn terms(&self) -> AckPlan {
        AckPlan::Position { control: None }
    }

    fn key(&self) -> Vec<Column> {
        self.own.key()
    }

    fn rules(&self) -> SourceCapabilities {
        SourceCapabilities {
            remaining: StillInSource::None,
            can_set_aside: true,
            keeps_rows: true,
            has_watermark: false,
            ..self.own.rules()
        }
    }

    async fn read(&mut self, pick: &ReadQuery<'_>, sink: &mut BatchBuilder<'_>) -> Result<()> {
        let mut known: Vec<(StoredLayout, RowLayout)> = Vec::new();
        for item in pick.only.unwrap_or_default() {
            let bytes = item.values.first().and_then(Value::as_bytes).unwrap_or_default();
            let (StoredChange { heading, values, old, partial, former_key, entry }, (commit, has_crossed_filter)) =
                stored::decode_extended(bytes, &self.context.trigger.name)?;
            let table = match known.iter().position(|(own, _)| own.member == heading.member) {
                Some(place) if known[place].0 == heading => place,
                Some(_) => {
                    sink.more = true;
                    return Ok(());
                }
                None => {
                    let layout = self.layout_of(&heading).await?;
                    known.push((heading, layout.clone()));
                    sink.add_layout(layout)?
                }
            };
            let item = ChangeRef::new(item.key.clone(), item.event, item.version);
            let mut change = Change {
                old,
                partial,
                former_key,
                entry,
                table,
                commit,
                has_crossed_filter,
                ..Change::new(item, values)
            };
            complete(self.context, &known[table].1, vec![&mut change]).await?;
            if sink.push(change)?.is_break() {
                break;
            }
        }
        Ok(())
    }
}
