//! What it takes to give a copy the columns, the types and the key of its source.

use super::ExistingCopy;
use super::columns::VALID_TO;
use crate::db::ddl::stem;
use crate::db::mirror::declared::covers;
use crate::db::mirror::{self, OwnershipMark, RedefinedColumn, RequiredColumn, TableAlteration, TypeClass};
use crate::db::{Column, Session, sql};
use crate::model::Result;

/// What a column becomes that cannot hold the source's values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ColumnWidening {
    Closest,
    /// For when the values that the copy has do not convert to that.
    ToText,
}

#[derive(Default)]
pub struct CopyMigration {
    pub statements: Vec<String>,
    /// The table that gets the rows which the new key does not tell apart, if there are any.
    pub unkeyed: Option<String>,
}

impl ExistingCopy {
    pub(super) fn exists(&self) -> bool {
        !self.table.columns.is_empty()
    }

    pub(super) fn has_sources_key(&self) -> bool {
        let key = Vec::from_iter(self.key_columns().flatten().cloned());
        let width = self.columns.key.len();
        key.len() == width && self.table.primary_key.len() == width && self.table.is_unique(&key)
    }

    /// Whether it has all the types, and the key, that rowcall would give it.
    pub(super) fn is_in_shape(&self) -> bool {
        self.alteration(ColumnWidening::Closest).columns.is_empty()
    }

    fn key_columns(&self) -> impl Iterator<Item = Option<&Column>> {
        self.columns.key.iter().map(|place| self.columns.wanted[*place].find_in(&self.table))
    }

    /// Nothing for a table of the user's.
    fn alteration(&self, widening: ColumnWidening) -> TableAlteration {
        if !self.is_own {
            return TableAlteration::default();
        }
        let key = &self.columns.key;
        let is_rekeyed = !self.is_shared && !self.has_sources_key();
        let mut columns = Vec::new();
        for (place, wanted) in self.columns.wanted.iter().enumerate() {
            let column = wanted.find_in(&self.table);
            let was_key = column.is_some_and(|column| self.table.primary_key.contains(column));
            let key_width = match is_rekeyed {
                true => key.contains(&place).then_some(key.len()),
                false => was_key.then_some(self.table.primary_key.len()),
            };
            let from = column.map_or(wanted.class, |column| self.mirror.class_in(column));
            let holds = wanted.is_untyped || self.mirror.holds(from, wanted.class, key_width);
            let closest = if holds { from } else { from.widened_for(wanted.class) };
            let differs = |to: TypeClass| self.mirror.type_for(to, key_width) != self.mirror.type_for(from, key_width);
            let to = match widening {
                ColumnWidening::ToText if from == TypeClass::Binary => from,
                ColumnWidening::ToText if differs(closest) && closest != TypeClass::Binary => TypeClass::Text,
                _ => closest,
            };
            let (own_type, is_retyped) = match column {
                Some(column) => self.retyping(column, wanted, key_width.is_some()).unwrap_or((None, differs(to))),
                None => (wanted.own_type(key_width.is_some()).map(String::from), false),
            };
            let to = if own_type.is_some() { from } else { to };
            let is_of_either_key = was_key || key_width.is_some();
            if is_retyped && !column.is_some_and(Column::is_generated) || is_rekeyed && is_of_either_key {
                columns.push(RedefinedColumn {
                    quoted: wanted.quoted_in(&self.table),
                    from,
                    to,
                    own_type,
                    is_retyped,
                    key_width,
                });
            }
        }
        // Those of the former key that the source has dropped must take NULL from now on.
        for former in self.table.primary_key.iter().filter(|_| is_rekeyed) {
            if !columns.iter().any(|column| column.quoted == former.quoted) {
                let class = self.mirror.class_in(former);
                columns.push(RedefinedColumn {
                    quoted: former.quoted.clone(),
                    from: class,
                    to: class,
                    own_type: Some(former.declared.clone()).filter(|_| !class.is_collated()),
                    is_retyped: false,
                    key_width: None,
                });
            }
        }
        TableAlteration { columns, key: is_rekeyed.then(|| self.key_names().join(", ")) }
    }

    /// For a column that has a type which was chosen, or its source's: the type that it is to have, unless that is a
    /// class's, and whether that is another. None for one that goes by its class.
    fn retyping(&self, column: &Column, wanted: &RequiredColumn, is_key: bool) -> Option<(Option<String>, bool)> {
        if let Some(chosen) = &wanted.chosen_type {
            return Some((Some(chosen.clone()), false));
        }
        let own = &column.declared;
        let sources = wanted.same_type.as_ref()?;
        let is_collated = TypeClass::of(column).is_collated();
        let was_key = self.table.primary_key.contains(column);
        if is_collated && was_key || self.mirror.has_class_type(column) && (own != sources || is_collated) {
            return None;
        }
        let may_stay = !(is_key && is_collated);
        Some(match wanted.own_type(is_key) {
            _ if may_stay && (wanted.is_untyped || covers(own, sources)) => (Some(own.clone()), false),
            Some(wider) if covers(wider, own) => (Some(wider.into()), true),
            // What a class's type is spelt like here, it has already.
            _ if self.mirror.type_for(self.mirror.class_in(column), None).eq_ignore_ascii_case(own) => return None,
            _ => (None, true),
        })
    }

    fn key_names(&self) -> Vec<String> {
        self.columns.key.iter().map(|place| self.columns.wanted[*place].quoted_in(&self.table)).collect()
    }

    pub(super) fn creation(&self, mark: &OwnershipMark) -> CopyMigration {
        let create = mirror::create(self.mirror, &self.table, &self.columns.wanted, &self.columns.key, mark);
        CopyMigration { statements: [create].into_iter().chain(self.index_of_open_states()).collect(), unkeyed: None }
    }

    /// For a history, whose primary key does not lead to the state that a key has now.
    fn index_of_open_states(&self) -> Option<String> {
        let valid_to = self.columns.closed_at().filter(|column| column.name.text == VALID_TO)?;
        let mut parts = self.key_names();
        parts[self.columns.row_key_width] = valid_to.quoted_in(&self.table);
        Some(mirror::create_index(self.mirror, &self.table, &parts))
    }

    /// For one that exists. After a crash between two of the statements, the next reshaping has the rest.
    pub(super) async fn reshaping(&self, session: &mut Session, widening: ColumnWidening) -> Result<CopyMigration> {
        let additions = |of_key: bool| {
            let all = self.columns.wanted.iter().enumerate();
            let lacking =
                all.filter(|(place, wanted)| self.lacks(wanted) && self.columns.key.contains(place) == of_key);
            Vec::from_iter(lacking.map(|(_, wanted)| wanted.add_to(self.mirror, &self.table, of_key)))
        };
        let mut reshaping = CopyMigration { statements: additions(true), unkeyed: None };
        let alteration = self.alteration(widening);
        if alteration.key.is_some() && self.has_unkeyed_rows(session).await? {
            let time = jiff::Timestamp::now().as_millisecond().to_string();
            let name = stem(&["unkeyed", &self.table.name, &time]);
            let rows = format!("FROM {} WHERE {}", self.table.reference, self.is_unkeyed());
            reshaping.statements.push(format!("CREATE TABLE {} AS SELECT * {rows}", self.table.beside(&name)));
            reshaping.statements.push(format!("DELETE {rows}"));
            reshaping.unkeyed = Some(name);
        }
        reshaping.statements.extend(alteration.statement(session, self.mirror, &self.table).await?);
        reshaping.statements.extend(additions(false));
        if let Some(statement) = self.index_of_open_states().filter(|_| alteration.key.is_some()) {
            let names = self.key_columns().take(self.columns.row_key_width).flatten().map(|column| column.name.clone());
            let names = Vec::from_iter(names.chain([VALID_TO.into()]));
            let is_there = mirror::plain_indexes(session, self.mirror, &self.table).await?.contains(&names);
            reshaping.statements.extend((!is_there).then_some(statement));
        }
        Ok(reshaping)
    }

    async fn has_unkeyed_rows(&self, session: &mut Session) -> Result<bool> {
        let has_key_columns = self.key_columns().all(|column| column.is_some());
        let condition = if has_key_columns { self.is_unkeyed() } else { "1 = 1".into() };
        session.exists(&self.table, sql!(condition), None).await
    }

    /// The condition that a row has no value for the source's key, or shares it with another.
    fn is_unkeyed(&self) -> String {
        let names = self.key_names();
        let has_null = Vec::from_iter(names.iter().map(|name| format!("{name} IS NULL"))).join(" OR ");
        let key = names.join(", ");
        let shared = format!("SELECT {key} FROM {} GROUP BY {key} HAVING COUNT(*) > 1", self.table.reference);
        // MySQL deletes from no table that a subquery reads, unless that is a derived table.
        format!("({has_null} OR ({key}) IN (SELECT * FROM ({shared}) rowcall_shared))")
    }
}
