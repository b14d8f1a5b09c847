//! One batch of a shadow that `install` made, whose changes may be older than the table's columns.

use std::collections::HashMap;
use std::ops::ControlFlow;

use async_trait::async_trait;

use super::layout::{MappingInputs, NeededColumn, ShadowLayout, ShadowMapping};
use super::{ShadowSource, named};
use crate::config::TableSettings;
use crate::db::ddl::{Ddl, ShadowInsert, ShadowStorage};
use crate::db::lexer::Token;
use crate::db::{Column, Select, Session, Sql, Table, sql};
use crate::model::{
    Change, ChangeRef, Commit, Error, ErrorContext, Event, FaultKind, Identifier, Key, Result, Row, SourceCapabilities,
    Unsendable, Value, digest,
};
use crate::source::rules::RulesApplied;
use crate::source::unmarked::UnmarkedReader;
use crate::source::{AckPlan, BatchBuilder, BatchReader, ReadQuery};
use crate::spool;

/// Changes that need a further look-up are held in memory until the read is over, up to these.
const HELD_ROWS: usize = 1000;
const HELD_BYTES: usize = 16 << 20;
/// The characters that are read of a row that is too large.
const BEGINNING: i32 = 65_536;

pub struct ShadowReader<'a> {
    source: &'a ShadowSource,
    ddl: &'static dyn Ddl,
    pub rows: UnmarkedReader<'a>,
    /// None if it is gone, or this user may not see it.
    watched: Option<Table>,
    /// Those that are sent come first.
    wanted: Vec<NeededColumn>,
    sent: usize,
    key: Vec<usize>,
    own: ShadowColumnIndexes,
}

/// The one key that the changes of a batch go by, and the place of its layout there.
struct BatchKey {
    key: Vec<usize>,
    layout: usize,
}

/// Where the shadow's own columns are in its rows. Format 1 lacks the last three.
struct ShadowColumnIndexes {
    sequence: usize,
    event: usize,
    time: Option<usize>,
    layout: Option<usize>,
    unknown: Option<usize>,
    texts: [Option<usize>; 2],
}

impl<'a> ShadowReader<'a> {
    pub async fn open(source: &'a ShadowSource, session: &mut Session, ddl: &'static dyn Ddl) -> Result<Self> {
        let settings = &source.settings.table;
        let shadow = source.shadow(session).await?;
        let watched = match session.find_table(&settings.name).await? {
            None => Box::pin(source.renamed_table(session)).await?,
            found => found,
        };
        let (wanted, sent, key) = wanted(source, session, ddl, &shadow, watched.as_ref()).await?;
        let place = |name: &str| shadow.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
        let [sequence, event, _, time] = source.own_names(&shadow);
        let required = |name: &str| shadow.column(&Identifier::exact(name)).map(|_| place(name).unwrap_or_default());
        let own = ShadowColumnIndexes {
            sequence: required(&sequence)?,
            event: required(&event)?,
            time: place(&time),
            layout: place(ShadowInsert::LAYOUT),
            unknown: place(ShadowInsert::UNKNOWN),
            texts: ShadowInsert::ROWS.map(place),
        };
        let rules = source.context.rules(&key)?;
        let judges_changes = watched.as_ref().is_some_and(|table| source.context.judges_changes(table));
        let filter = settings.filter.as_ref().filter(|_| !judges_changes).map(|filter| {
            let filter = on_present_copies(source, ddl, &shadow, watched.as_ref(), filter);
            match source.sends_truncate() {
                true => {
                    format!("{} = '{}' OR ({filter}\n)", shadow.columns[own.event].reference, ShadowInsert::EMPTIED)
                }
                false => filter,
            }
        });
        let columns = shadow.columns.clone();
        let rows = source.rows(shadow, columns, Vec::new(), &TableSettings { filter, ..settings.clone() }, rules)?;
        Ok(Self { source, ddl, rows, watched, wanted, sent, key, own })
    }

    fn around(&self) -> MappingInputs<'_> {
        MappingInputs {
            source: self.source,
            ddl: self.ddl,
            shadow: &self.rows.selection.table,
            wanted: &self.wanted,
            key: &self.key,
            table_number: self.watched.as_ref().and_then(|table| table.number),
        }
    }

    fn layout_in<'r>(&self, row: &'r Row) -> &'r Value {
        self.own.layout.map_or(&Value::Null, |place| &row[place])
    }

    /// The mapping for `row`, made if it is the first with its layout.
    fn mapping<'m>(&self, known: &'m mut HashMap<Vec<u8>, ShadowMapping>, row: &Row) -> Result<&'m mut ShadowMapping> {
        let layout = self.layout_in(row);
        let text = layout.as_bytes().unwrap_or_default();
        if !known.contains_key(text) {
            known.insert(text.into(), ShadowMapping::new(&ShadowLayout::parse(layout)?, &self.around(), None));
        }
        Ok(known.get_mut(text).expect("it was just put there"))
    }

    fn change(&self, mapping: &ShadowMapping, row: &Row) -> Result<Change> {
        let at = |place: Option<usize>| place.map_or(&Value::Null, |place| &row[place]);
        let number = row[self.own.sequence].as_integer().unwrap_or_default();
        // A shadow that is made anew begins its numbers again, but at another time.
        let entry = self.own.time.map(|time| digest(&[Value::Integer(number), row[time].clone()]));
        if row[self.own.event].to_text() == ShadowInsert::EMPTIED {
            let item = ChangeRef::new(Key::default(), Event::Truncate, number.cast_unsigned().into());
            return Ok(Change { entry, ..Change::new(item, vec![Value::Absent; self.sent]) });
        }
        let event = Event::spelled(&row[self.own.event].to_text()).ok_or_else(|| {
            Error::setup(format!(
                "the change {number} names no event; its event column must hold INSERT, UPDATE or DELETE"
            ))
        })?;
        let values = mapping.values(
            &self.around(),
            event,
            row,
            self.own.texts.map(at),
            at(self.own.unknown).as_bytes().unwrap_or_default(),
        );
        let item = ChangeRef::new(Key::pick(&values.new, &mapping.key), event, number.cast_unsigned().into());
        let unfit = row.iter().any(|value| matches!(value, Value::TooLarge)).then_some(Unsendable::TooLarge);
        let position = || Commit { position: Some(number.to_string()), ..Commit::default() }.into();
        let commit = self.source.context.trigger.needs_commits().then(position);
        Ok(Change {
            unfit,
            entry,
            commit,
            partial: values.has_unknown,
            old: values.old,
            ..Change::new(item, values.new)
        })
    }

    fn is_unconverted(&self, row: &Row) -> bool {
        self.own.texts.iter().flatten().any(|place| matches!(row[*place], Value::BadText(_)))
    }

    fn key_columns(&self, key: &[usize]) -> Vec<Column> {
        let columns = self.present_columns();
        key.iter().map(|place| columns[*place].clone()).collect()
    }

    /// A truncation has a batch to itself, and a change with another key than those before it waits for the next.
    fn push(
        &self,
        mut change: Change,
        key: &[usize],
        keyed: &mut BatchKey,
        sink: &mut BatchBuilder<'_>,
    ) -> Result<ControlFlow<()>> {
        let is_truncation = change.item.event == Event::Truncate;
        let has_other_key = key != keyed.key && !is_truncation;
        if sink.last().is_some_and(|last| last.event == Event::Truncate || is_truncation || has_other_key) {
            sink.more = true;
            return Ok(ControlFlow::Break(()));
        } else if has_other_key {
            let layout = sink.add_layout(spool::RowLayout { key: self.key_columns(key), ..self.layout() })?;
            *keyed = BatchKey { key: key.into(), layout };
        }
        change.table = keyed.layout;
        change.former_key = change.old.as_ref().and_then(|old| Change::former_key(&change.item, old, key));
        [&mut change.values].into_iter().chain(&mut change.old).for_each(|values| values.truncate(self.sent));
        sink.push(change)
    }

    /// One statement. From the first change that needs a look-up, the rest are held until it is over.
    async fn scan(
        &self,
        filter: Sql,
        limit: Option<usize>,
        pick: &ReadQuery<'_>,
        keyed: &mut BatchKey,
        sink: &mut BatchBuilder<'_>,
    ) -> Result<()> {
        let shadow = &self.rows.selection.table;
        // As one text, a row can take twice its size.
        let factor = if self.own.texts[0].is_some() { 2 } else { 1 };
        let select = Select::new(shadow, &shadow.columns, filter)
            .sparing(self.source.context.trigger.max_row_bytes.saturating_mul(factor))
            .order(Some(shadow.columns[self.own.sequence].reference.clone()))
            .limit(limit);
        let mut mappings = HashMap::new();
        let mut held = Vec::new();
        let mut held_bytes = 0;
        let mut is_cut_short = false;
        let mut first_layout = None;
        let take = |row: Row| {
            let mapping = self.mapping(&mut mappings, &row)?;
            let change = self.change(mapping, &row)?;
            let is_key_sure = mapping.renamed_in.is_none() && !self.is_unconverted(&row) && change.unfit.is_none();
            if pick.skip.covers(&change.item) {
                return if held.is_empty() { sink.push(change) } else { Ok(ControlFlow::Continue(())) };
            }
            // With no table to go by, the payload has the columns of the first change.
            let has_other_columns = self.watched.is_none()
                && first_layout.get_or_insert_with(|| self.layout_in(&row).clone()) != self.layout_in(&row);
            let lacks_values = change.item.event != Event::Truncate && (change.partial || mapping.lacks_columns);
            if has_other_columns || held.len() == HELD_ROWS || held_bytes > HELD_BYTES {
                is_cut_short = true;
                return Ok(ControlFlow::Break(()));
            } else if !held.is_empty() || !is_key_sure || lacks_values {
                held_bytes += row.iter().map(Value::size).sum::<usize>();
                held.push(row);
                return Ok(ControlFlow::Continue(()));
            }
            self.push(change, &mapping.key, keyed, sink)
        };
        self.source
            .context
            .database
            .session()
            .await?
            .read(&select, take)
            .await
            .doing(|| format!("reading {}", shadow.name))?;
        if !held.is_empty() {
            Box::pin(self.push_held(held, mappings, keyed, sink)).await?;
        }
        sink.more |= is_cut_short;
        sink.seal();
        Ok(())
    }

    async fn push_held(
        &self,
        held: Vec<Row>,
        mut mappings: HashMap<Vec<u8>, ShadowMapping>,
        keyed: &mut BatchKey,
        sink: &mut BatchBuilder<'_>,
    ) -> Result<()> {
        let session = &mut self.source.context.database.session().await?;
        for row in &held {
            let mapping = self.mapping(&mut mappings, row)?;
            if let Some(table) = mapping.renamed_in {
                let present = self.ddl.numbered_columns(session, table).await?;
                *mapping =
                    ShadowMapping::new(&ShadowLayout::parse(self.layout_in(row))?, &self.around(), Some(&present));
            }
            let mut change = self.change(mapping, row)?;
            if change.unfit.is_some() {
                change = self.with_key(session, mapping, row).await?;
            } else if self.is_unconverted(row) {
                for values in [&mut change.values].into_iter().chain(&mut change.old) {
                    self.ddl.convert(session, values).await?;
                }
                change.item.key = Key::pick(&change.values, &mapping.key);
            }
            let leaves_row = matches!(change.item.event, Event::Insert | Event::Update);
            if change.unfit.is_none() && leaves_row && (change.partial || mapping.lacks_columns) {
                self.complete(session, mapping, &mut change).await?;
            }
            if self.push(change, &mapping.key, keyed, sink)?.is_break() || sink.more {
                break;
            }
        }
        Ok(())
    }

    /// A change that is too large, with its key. Where the row is one text, that is nearly always in its beginning.
    async fn with_key(&self, session: &mut Session, mapping: &ShadowMapping, row: &Row) -> Result<Change> {
        let shadow = &self.rows.selection.table;
        let mut row = row.clone();
        let places: Vec<usize> = self.own.texts.into_iter().flatten().collect();
        let mut change = self.change(mapping, &row)?;
        for characters in [BEGINNING, i32::MAX].into_iter().filter(|_| !places.is_empty()) {
            let begun = |column: &Column| Column {
                read: column.read.replace(&column.reference, &format!("left({}, {characters})", column.reference)),
                ..column.clone()
            };
            let texts: Vec<Column> = places.iter().map(|place| begun(&shadow.columns[*place])).collect();
            let filter = shadow.dialect.equals(&shadow.columns[self.own.sequence], &row[self.own.sequence]);
            let found = session.select(&Select::new(shadow, &texts, filter)).await?;
            places.iter().zip(found.into_iter().flatten()).for_each(|(place, text)| row[*place] = text);
            change = self.change(mapping, &row)?;
            let mut ages = [&change.values].into_iter().chain(&change.old);
            if ages.all(|values| mapping.key.iter().all(|place| values[*place] != Value::Absent)) {
                break;
            }
        }
        Ok(Change { unfit: Some(Unsendable::TooLarge), ..change })
    }

    /// Puts the row's present state in the place of a change that lacks values. One that only lacks
    /// a newer column keeps its own if the row has changed since, as a later change then follows.
    async fn complete(&self, session: &mut Session, mapping: &ShadowMapping, change: &mut Change) -> Result<()> {
        let Some(present) = self.present_row(session, &mapping.key, &change.item.key).await? else { return Ok(()) };
        let captured = change.values.iter().zip(&present).zip(&mapping.comparable);
        let is_current = captured
            .filter(|((own, _), is_comparable)| **is_comparable && **own != Value::Absent)
            .all(|((own, now), _)| own == now);
        if change.partial || is_current {
            for ((own, now), wanted) in change.values.iter_mut().zip(present).zip(&self.wanted) {
                match wanted.column {
                    Some(_) => *own = now,
                    None if is_current => {}
                    None => *own = Value::Absent,
                }
            }
            change.partial = true;
        }
        Ok(())
    }

    /// None if it is gone, or cannot be found or read.
    async fn present_row(&self, session: &mut Session, places: &[usize], key: &Key) -> Result<Option<Row>> {
        let key_columns: Option<Vec<Column>> = places.iter().map(|place| self.wanted[*place].column.clone()).collect();
        let (Some(table), Some(key_columns)) = (&self.watched, key_columns) else { return Ok(None) };
        if key.0.is_empty() || key.0.contains(&Value::Absent) {
            return Ok(None);
        }
        let key = Key(key_columns.iter().zip(&key.0).map(|(column, value)| column.adapted(value.clone())).collect());
        let columns = self.present_columns();
        let select = Select::new(table, &columns, table.dialect.keys_in(&key_columns, &[key])).limit(2);
        match session.select(&select.sparing(self.source.context.trigger.max_row_bytes)).await {
            Ok(rows) => Ok(<[Row; 1]>::try_from(rows).ok().map(|[row]| row)),
            Err(error) if matches!(error.fault, FaultKind::Setup | FaultKind::Rejected) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The wanted columns, with one that reads as NULL for each that is gone.
    fn present_columns(&self) -> Vec<Column> {
        let dialect = self.rows.selection.table.dialect;
        self.wanted
            .iter()
            .map(|wanted| wanted.column.clone().unwrap_or_else(|| Column::null(dialect, &wanted.name)))
            .collect()
    }
}

/// The columns that are sent and those of the key, how many of them are sent, and the places of the key's.
async fn wanted(
    source: &ShadowSource,
    session: &mut Session,
    ddl: &dyn Ddl,
    shadow: &Table,
    watched: Option<&Table>,
) -> Result<(Vec<NeededColumn>, usize, Vec<usize>)> {
    let settings = &source.settings.table;
    let resolve = |names: &Vec<Identifier>| -> Result<Vec<String>> {
        let name = |name: &Identifier| {
            watched.map_or(Ok(shadow.dialect.fold(name)), |table| table.column(name).map(|column| column.name.clone()))
        };
        names.iter().map(name).collect()
    };
    let names = |columns: &[Column]| columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
    let key = settings
        .key_columns
        .as_ref()
        .map_or(Ok(watched.map(|table| names(&table.primary_key)).unwrap_or_default()), resolve)?;
    let mut sent = settings
        .columns
        .as_ref()
        .map_or(Ok(watched.map(|table| names(&table.columns)).unwrap_or_default()), resolve)?;
    if settings.columns.is_none() {
        sent.extend(former_columns(source, session, ddl, shadow, watched).await?);
    }
    let count = sent.len();
    let mut all = sent;
    let places: Vec<usize> = key
        .into_iter()
        .map(|name| {
            all.iter().position(|known| *known == name).unwrap_or_else(|| {
                all.push(name);
                all.len() - 1
            })
        })
        .collect();
    let misread = match watched.filter(|_| ddl.follows_renames()) {
        Some(table) => {
            ddl.reused_names(&source.context.owner(table).among(&ddl.triggers(session, Some(table)).await?), table)
        }
        None => Vec::new(),
    };
    let wanted = all.into_iter().enumerate().map(|(place, name)| NeededColumn {
        column: watched.and_then(|table| table.columns.iter().find(|column| column.name == name)).cloned(),
        is_key: places.contains(&place),
        is_misread: misread.contains(&name),
        name,
    });
    Ok((wanted.collect(), count, places))
}

/// The columns of the oldest change that the table no longer has, if they may have been renamed.
/// Where columns have no lasting numbers a rename cannot be told from a drop and an add, so their
/// values go under the names that they had.
async fn former_columns(
    source: &ShadowSource,
    session: &mut Session,
    ddl: &dyn Ddl,
    shadow: &Table,
    watched: Option<&Table>,
) -> Result<Vec<String>> {
    let present = watched.map_or(&[][..], |table| &table.columns);
    let copies = shadow.columns.len().saturating_sub(source.own_columns(ddl, shadow).len());
    let is_as_made = match ddl.storage() {
        ShadowStorage::RowText if copies == 0 => true,
        _ => copies == 2 * present.len() && present.iter().all(|column| named(shadow, &column.name).is_some()),
    };
    if watched.is_some() && is_as_made {
        return Ok(Vec::new());
    }
    let columns = [named(shadow, ShadowInsert::LAYOUT)
        .cloned()
        .unwrap_or_else(|| Column::null(shadow.dialect, ShadowInsert::LAYOUT))];
    let event = shadow.dialect.quote(&source.own_names(shadow)[1]);
    let has_row = sql!(source.own_changes(shadow)?, format!(" AND {event} <> '{}'", ShadowInsert::EMPTIED));
    let oldest = Select::new(shadow, &columns, has_row).order(Some(source.sequence(shadow)?.reference)).limit(1);
    let Some(layout) = session.select(&oldest).await?.first().map(|row| ShadowLayout::parse(&row[0])).transpose()?
    else {
        return Ok(Vec::new());
    };
    let mut names = layout.names(source, shadow);
    let is_told = |column: &Column| names.iter().any(|name| name.eq_ignore_ascii_case(&column.name));
    let may_be_renamed = match layout {
        ShadowLayout::Fields { .. } => false,
        ShadowLayout::Unlisted if source.is_shared() => false,
        _ => !present.iter().all(is_told),
    };
    names.retain(|name| watched.is_none_or(|table| may_be_renamed && named(table, name).is_none()));
    Ok(names)
}

/// `where`, which names columns as the table does, for a shadow that has a later copy of some.
fn on_present_copies(
    source: &ShadowSource,
    ddl: &dyn Ddl,
    shadow: &Table,
    watched: Option<&Table>,
    filter: &str,
) -> String {
    let mut later: Vec<(String, String)> = Vec::new();
    for table in watched.iter().copied() {
        for column in table.columns.iter().filter(|column| source.is_filtered(table, column)) {
            let copy = source.copy_of(ddl, table, shadow, column);
            for (plain, own) in
                source.pair(table, &column.name).into_iter().zip(copy.names).filter(|(plain, own)| plain != own)
            {
                let Some(own) = named(shadow, &own) else { continue };
                let earlier = named(shadow, &plain)
                    .filter(|earlier| earlier.is_numeric() && own.is_numeric() || earlier.kind == own.kind);
                later.push((
                    plain,
                    earlier
                        .map_or(own.quoted.clone(), |earlier| format!("COALESCE({}, {})", own.quoted, earlier.quoted)),
                ));
            }
        }
    }
    let respelled = shadow.dialect.lexis().tokens(filter).into_iter().map(|token: Token| {
        let found = token.name().and_then(|name| later.iter().find(|(plain, _)| plain.eq_ignore_ascii_case(&name)));
        found.map_or(token.text(), |(_, copy)| copy)
    });
    respelled.collect()
}

#[async_trait]
impl BatchReader for ShadowReader<'_> {
    fn layout(&self) -> spool::RowLayout {
        spool::RowLayout {
            may_lack_values: true,
            has_old: true,
            ..spool::RowLayout::of(&self.present_columns()[..self.sent])
        }
    }

    fn terms(&self) -> AckPlan {
        self.rows.terms()
    }

    fn table(&self) -> Option<&Table> {
        self.rows.table()
    }

    fn described(&self) -> Vec<&Table> {
        self.rows.table().into_iter().chain(&self.watched).collect()
    }

    fn key(&self) -> Vec<Column> {
        self.key_columns(&self.key)
    }

    fn rules(&self) -> SourceCapabilities {
        self.rows.rules()
    }

    fn rules_applied(&self) -> RulesApplied {
        if self.rows.selection.is_narrowed() { RulesApplied::ChoiceOfRows } else { RulesApplied::BeforeOwn }
    }

    async fn read(&mut self, pick: &ReadQuery<'_>, sink: &mut BatchBuilder<'_>) -> Result<()> {
        let mut keyed = BatchKey { key: self.key.clone(), layout: 0 };
        for (filter, limit) in self.rows.reads(pick) {
            if !sink.more {
                self.scan(filter, limit, pick, &mut keyed, sink).await?;
            }
        }
        Ok(())
    }

    async fn count_through(&self, last: &ChangeRef) -> Result<u64> {
        self.rows.count_through(last).await
    }
}
