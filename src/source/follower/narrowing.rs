//! What a follower's `table` and `columns` leave of the capture's changes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::{FollowerSource, LAYOUT_LASTS};
use crate::config::ColumnAction;
use crate::db::Column;
use crate::journal::page::{self, CapturedLayout};
use crate::model::{Change, Error, Identifier, Key, Result, Row, Value};
use crate::rules::filter;
use crate::spool::{MemberTable, RowLayout};

/// For the changes of one layout.
#[derive(PartialEq)]
pub struct Narrowing {
    pub layout: RowLayout,
    /// The place of each of its columns among the capture's. None if it takes them all.
    places: Option<Vec<Option<usize>>>,
    /// Whether the captured keys begin with their table's name. The follower's do if it has several tables.
    was_labelled: bool,
}

/// What the changes of one layout are to a follower.
#[derive(Clone)]
pub enum Relevance {
    Own(Arc<Narrowing>),
    /// Of a table that the capture reads for others.
    Others,
    /// Of one that it no longer reads, and that may have been the follower's. With its name.
    Former(String),
}

/// By the text of the capture's layout.
#[derive(Default)]
pub struct NarrowingCache {
    since: Option<Instant>,
    known: HashMap<String, Relevance>,
}

impl Narrowing {
    /// `stand_in` gives a column that the changes lack, or else the error that it is given.
    pub fn new(
        chosen: Option<&[Identifier]>,
        captured: RowLayout,
        member: Option<MemberTable>,
        stand_in: impl Fn(&Identifier, Error) -> Result<Column>,
    ) -> Result<Self> {
        let was_labelled = captured.member.is_some();
        let find = |name| match captured.place_of(name, "columns") {
            Ok(place) => Ok((captured.columns[place].clone(), Some(place))),
            Err(error) => Ok((stand_in(name, error)?, None)),
        };
        let (columns, places) = match chosen {
            Some(names) => {
                let (columns, places) = names.iter().map(find).collect::<Result<_>>()?;
                (columns, Some(places))
            }
            None => (captured.columns.clone(), None),
        };
        Ok(Self { layout: RowLayout { member, ..captured.with_columns(columns) }, places, was_labelled })
    }

    /// Whether `columns` names one that the table has gained since, which is absent until it is read from there.
    pub fn lacks_columns(&self) -> bool {
        self.places.iter().flatten().any(Option::is_none)
    }

    pub fn apply(&self, change: &mut Change) {
        for Key(values) in [&mut change.item.key].into_iter().chain(&mut change.former_key) {
            match (&self.layout.member, self.was_labelled) {
                (None, true) => drop(values.remove(0)),
                (Some(member), false) => values.insert(0, Value::text(&member.shown)),
                _ => {}
            }
        }
        let Some(places) = &self.places else { return };
        for row in [&mut change.values].into_iter().chain(&mut change.old) {
            let value =
                |place: &Option<usize>| place.and_then(|place| row.get(place)).cloned().unwrap_or(Value::Absent);
            *row = Row::from_iter(places.iter().map(value));
        }
        change.partial |= self.lacks_columns();
    }
}

impl FollowerSource {
    /// For the layouts of one page.
    pub(super) async fn relevances(&self, layouts: &[&str]) -> Result<Vec<Relevance>> {
        let mut cache = self.narrowings.lock().await;
        if cache.since.is_none_or(|since| since.elapsed() > LAYOUT_LASTS) {
            *cache = NarrowingCache { since: Some(Instant::now()), known: HashMap::new() };
        }
        for text in layouts {
            if !cache.known.contains_key(*text) {
                cache.known.insert((*text).into(), self.relevance(page::read_layout(text)?).await?);
            }
        }
        Ok(layouts.iter().map(|text| cache.known[*text].clone()).collect())
    }

    async fn relevance(&self, CapturedLayout { only_table, rows }: CapturedLayout) -> Result<Relevance> {
        let trigger = &self.context.trigger;
        let captured = self.settings.capture.tables();
        let names = self.table_names().await?;
        let takes_any = trigger.has_several_tables() && trigger.tables() == captured;
        let member = match rows.member.clone().or(only_table.map(|written| names.member(&written))) {
            None if captured.is_empty() => None,
            None => return Ok(Relevance::Former("a query".into())),
            Some(member) if trigger.rules.excludes_table(&member.name) => return Ok(Relevance::Others),
            Some(member) if takes_any || names.is_among(&member, trigger.tables()) => Some(member),
            Some(member) if names.is_among(&member, captured) => return Ok(Relevance::Others),
            Some(member) => return Ok(Relevance::Former(member.shown)),
        };
        let member = member.filter(|_| trigger.has_several_tables());
        let name = member.as_ref().map(|member| &member.name).or(trigger.table().map(|table| &table.name));
        let table = match name {
            Some(name) => self.context.database.session().await?.find_table(name).await?,
            None => None,
        };
        // A name that the table lacks too is a mistake, unless the table is gone.
        let hiding =
            |wanted: &Identifier| self.settings.capture.rules.rule_for(name, &wanted.text).map(|rule| rule.action);
        let stand_in = |wanted: &Identifier, error| match (&table, name) {
            _ if hiding(wanted) == Some(ColumnAction::Exclude) => Err(error),
            _ if matches!(hiding(wanted), Some(ColumnAction::Mask(_))) => Ok(Column::null(names.dialect, &wanted.text)),
            (Some(table), _) => table.column(wanted).cloned(),
            (None, Some(_)) => Ok(Column::null(names.dialect, &wanted.text)),
            (None, None) => Err(error),
        };
        let condition = trigger.rules.filter_of(name);
        let chosen = trigger.own_columns_of(name);
        let chosen =
            chosen.map(|chosen| filter::with_needed(names.dialect, chosen, condition.as_deref(), &rows.columns));
        let mut narrowing = Narrowing::new(chosen.as_deref(), rows, member.clone(), stand_in)?;
        // A copy that has lost a column along with its source must not wait for it.
        if let Some(table) = table.as_ref().filter(|_| trigger.destination.copy().is_some() && narrowing.layout.has_old)
        {
            for column in &mut narrowing.layout.columns {
                if table.column(&Identifier::exact(&column.name)).is_err() {
                    *column = column.clone().gone();
                }
            }
        }
        Ok(Relevance::Own(narrowing.into()))
    }
}
