//! How the rows of one relation in the log become changes.

use super::position::InstalledTable;
use crate::config::Trigger;
use crate::db::log::LoggedColumns;
use crate::db::{Column, Dialect};
use crate::model::{Change, ChangeRef, Event, Identifier, Key, Result, Row, Value, digest};
use crate::rules::filter;
use crate::spool::{MemberTable, RowLayout};

/// Each list has places in the relation's rows. None is a column that the log lacks.
#[derive(PartialEq)]
pub struct ColumnMapping {
    pub table: usize,
    pub layout: RowLayout,
    sent: Vec<Option<usize>>,
    key: Vec<Option<usize>>,
    watched: Option<Vec<Option<usize>>>,
    /// Whether its rows are sent as they are.
    is_plain: bool,
}

pub fn layout(columns: Vec<Column>, key: Vec<Column>, member: Option<MemberTable>) -> RowLayout {
    RowLayout { columns, key, member, has_old: true, may_lack_values: true, ..RowLayout::default() }
}

/// What a change's key may be, the likeliest first: the log's, the table's now, and the one that `install` found.
fn keys<'a>(logged: Option<&'a [String]>, now: &'a [String], installed: &'a [String]) -> Vec<&'a [String]> {
    match logged {
        None => vec![now, installed],
        Some([]) => vec![installed, now],
        // MySQL logs a unique index as the key of a table that has none.
        Some(_) if now.is_empty() && installed.is_empty() => Vec::new(),
        // PostgreSQL logs a key's columns in the table's order.
        Some(logged) => {
            let is_same = |key: &&[String]| key.len() == logged.len() && key.iter().all(|name| logged.contains(name));
            [now, installed].into_iter().filter(is_same).chain([logged, now, installed]).collect()
        }
    }
}

impl ColumnMapping {
    /// `logged_key` is as [`crate::db::log::LoggedKey::of`] gives it.
    pub fn new(
        trigger: &Trigger,
        dialect: &'static dyn Dialect,
        listed: &InstalledTable,
        relation: &LoggedColumns,
        logged_key: Option<&[String]>,
    ) -> Result<Self> {
        let name = trigger.table().map_or_else(|| listed.tapped.exact_name(), |own| own.name.clone());
        let settings = trigger.settings_of(&name);
        let present = relation.present.as_ref();
        let mut all =
            Vec::from_iter(relation.columns.iter().zip(0..).map(|(column, place)| (column.clone(), Some(place))));
        for (column, _) in &mut all {
            if present.is_none_or(|table| table.column(&Identifier::exact(&column.name)).is_err()) {
                *column = column.clone().gone();
            }
        }
        for (place, column) in present.iter().flat_map(|table| &table.columns).enumerate() {
            if column.is_generated() && !all.iter().any(|(own, _)| own.name == column.name) {
                all.insert(place.min(all.len()), (column.clone(), None));
            }
        }
        let logged = |name: &Identifier| all.iter().find(|(column, _)| dialect.means(name, &column.name)).cloned();
        // One that the table has by now is read from there. Any other is a mistake, unless the table is gone.
        let named = |names: &[Identifier]| -> Result<Vec<_>> {
            let find = |name| match (logged(name), present) {
                (Some(found), _) => Ok(found),
                (None, Some(table)) => Ok((table.column(name)?.clone(), None)),
                (None, None) => Ok((Column::null(dialect, &name.text), None)),
            };
            names.iter().map(find).collect()
        };
        let key = match settings.key_columns.as_deref() {
            Some(names) => named(names)?,
            None => {
                let now =
                    Vec::from_iter(present.iter().flat_map(|table| &table.primary_key).map(|own| own.name.clone()));
                let found = |names: &[String]| {
                    names.iter().map(|name| logged(&Identifier::exact(name))).collect::<Option<Vec<_>>>()
                };
                keys(logged_key, &now, &listed.key)
                    .into_iter()
                    .filter(|names| !names.is_empty())
                    .find_map(found)
                    .unwrap_or_default()
            }
        };
        // An update that moves its row in or out of `where` counts, whatever is watched.
        let with_filter = |chosen: &[Identifier]| {
            let columns = all.iter().map(|(column, _)| column).chain(present.iter().flat_map(|table| &table.columns));
            named(&filter::with_needed(dialect, chosen, settings.filter.as_deref(), columns))
        };
        let watched = trigger.watch_columns_of(&name).map(with_filter).transpose()?;
        let sent = settings.columns.as_deref().map_or(Ok(all.clone()), with_filter)?;
        let ((columns, sent), (key_columns, key)): ((Vec<_>, Vec<_>), (Vec<_>, Vec<_>)) =
            (sent.into_iter().unzip(), key.into_iter().unzip());
        let member = trigger
            .table()
            .is_none()
            .then(|| MemberTable { shown: listed.shown.clone(), name: listed.tapped.exact_name() });
        Ok(Self {
            table: relation.table,
            layout: layout(columns, key_columns, member),
            is_plain: sent.iter().copied().eq((0..relation.columns.len()).map(Some)),
            watched: watched.map(|watched| watched.into_iter().map(|(_, place)| place).collect()),
            sent,
            key,
        })
    }

    /// None for an update of neither the key nor a watched column.
    pub fn change(&self, event: Event, version: u128, mut new: Option<Row>, old: Option<Row>) -> Option<Change> {
        let pick = |row: &Row, places: &[Option<usize>]| {
            Row::from_iter(places.iter().map(|place| place.map_or(Value::Absent, |place| row[place].clone())))
        };
        if let (Some(new), Some(old)) = (&mut new, &old) {
            // PostgreSQL leaves out only large values, so a NULL in the place of one is no value either.
            let is_left_out = |(new, old): &(&mut Value, &Value)| **new == Value::Absent && **old != Value::Null;
            new.iter_mut().zip(old).filter(is_left_out).for_each(|(new, old)| *new = old.clone());
        }
        let row = new.or_else(|| old.clone())?;
        let key = self.layout.labelled(Key(pick(&row, &self.key)));
        let former = old.as_ref().map(|old| pick(old, &self.key)).filter(|former| !former.contains(&Value::Absent));
        let former_key = former.map(|former| self.layout.labelled(Key(former))).filter(|former| *former != key);
        if let (Event::Update, None, Some(watched)) = (event, &former_key, &self.watched)
            && let Some(before) = old.as_ref().map(|old| pick(old, watched))
            && !before.contains(&Value::Absent)
            && digest(&before) == digest(&pick(&row, watched))
        {
            return None;
        }
        let sent = |row: Row| if self.is_plain { row } else { pick(&row, &self.sent) };
        let change = Change::new(ChangeRef::new(key, event, version), sent(row));
        Some(Change {
            partial: change.values.contains(&Value::Absent),
            old: old.map(sent),
            former_key,
            entry: Some(version),
            ..change
        })
    }

    pub fn truncation(&self, version: u128) -> Change {
        let item = ChangeRef::new(self.layout.labelled(Key::default()), Event::Truncate, version);
        Change { entry: Some(version), ..Change::new(item, vec![Value::Absent; self.sent.len()]) }
    }
}
