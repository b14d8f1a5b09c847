//! A table that is kept equal to another: its types, and the statements that write it.

mod alter;
mod class;
pub mod declared;
mod fit;
mod history;
mod index;
mod mark;
mod occasion;
mod soft_delete;
mod transaction;
mod write;

pub use alter::{RedefinedColumn, TableAlteration};
pub use class::TypeClass;
pub use fit::TargetColumn;
pub use history::HistoryWriter;
pub use index::{create_index, index_on, plain_indexes};
pub use mark::OwnershipMark;
pub use occasion::WriteOccasion;
pub use soft_delete::SoftDeleteWriter;
pub use transaction::{CopyTransaction, begin};
pub use write::{CopyWriter, WORTH_A_LOOK};

use super::{Column, Sql, Table, sql};
use crate::config::Endpoint;
use crate::model::{Identifier, Row};

/// What differs between the databases that can hold a copy.
pub trait CopyDialect: Send + Sync {
    /// A type that holds every value of `class`. A key's compares byte for byte, and `key_width`
    /// counts the key's columns if this is one of them.
    fn type_for(&self, class: TypeClass, key_width: Option<usize>) -> String;

    /// For each of the columns of a table in this kind of database, whether any such database can give a copy its type.
    fn can_have_types_of(&self, columns: &[&Column]) -> Vec<bool>;

    /// Whether its type is one that `type_for` gives, and not a source's own.
    fn has_class_type(&self, column: &Column) -> bool;

    /// A query for the name of each plain index, and of each of its columns in order. An expression has NULL.
    fn indexed_columns(&self, table: &Table) -> Sql;

    /// A column as an index names it.
    fn index_part(&self, column: &Column) -> String {
        column.quoted.clone()
    }

    fn create_index(&self, table: &Table, name: &str, parts: &str) -> String {
        format!("CREATE INDEX {name} ON {} ({parts})", table.reference)
    }

    /// The class that `type_for` made a column for.
    fn class_in(&self, column: &Column) -> TypeClass {
        TypeClass::of(column)
    }

    /// Whether a column that was made for `class` is sure to hold the values of `wanted` too.
    fn holds(&self, class: TypeClass, wanted: TypeClass, key_width: Option<usize>) -> bool {
        self.type_for(class, key_width) == self.type_for(wanted, key_width)
    }

    /// SQL that makes the table and its comment, both or neither. `body` goes between the brackets.
    fn create(&self, table: &Table, body: &str, comment: &str) -> String;

    /// A query for a text that has the table's comment in it.
    fn comment_of(&self, table: &Table) -> Sql;

    /// A query for the texts that `alter` needs.
    fn needed_to_alter(&self, _table: &Table) -> Option<Sql> {
        None
    }

    /// SQL that makes all of `alteration` or none, and fails rather than cut a value.
    fn alter(&self, table: &Table, alteration: &TableAlteration, needed: &[String]) -> String;

    /// Has the transaction refuse what does not fit, and take a time with no zone for UTC.
    fn preamble(&self) -> Option<&'static str> {
        None
    }

    /// A query for the most bytes in a statement, where more would cost the connection.
    fn largest_statement(&self) -> Option<&'static str> {
        None
    }

    /// What lets an INSERT give a value to a column that the database numbers itself.
    fn overriding(&self) -> &'static str {
        ""
    }

    fn insert(&self, table: &Table, columns: &[&Column], rows: &[Row]) -> Sql {
        let row = |row: &Row| {
            sql!("(", Sql::join(columns.iter().zip(row).map(|(column, value)| column.bind(value)), ", "), ")")
        };
        sql!("INSERT INTO ", table.reference, " (", names(columns), ") VALUES ", Sql::join(rows.iter().map(row), ", "))
    }

    /// What follows `insert`, to have it set `others` in a row that has the key already.
    fn or_update(&self, key: &[&Column], others: &[&Column]) -> Sql {
        let set = Sql::join(others.iter().map(|column| sql!(column.quoted, " = excluded.", column.quoted)), ", ");
        sql!(
            " ON CONFLICT (",
            names(key),
            ") DO ",
            if others.is_empty() { sql!("NOTHING") } else { sql!("UPDATE SET ", set) }
        )
    }

    /// Whether `or_update` slows the insert of new rows down so much that a look for them first pays.
    fn is_upsert_slow(&self) -> bool {
        false
    }

    /// Whether `or_update` may take a row that only shares another unique index for the one with the key.
    fn may_update_another_row(&self) -> bool {
        false
    }
}

pub fn names(columns: &[&Column]) -> Sql {
    Sql::join(columns.iter().map(|column| &column.quoted), ", ")
}

/// A column that the copy must have.
#[derive(Debug, Clone)]
pub struct RequiredColumn {
    pub name: Identifier,
    pub class: TypeClass,
    /// The source's own type, if the copy is in the same kind of database.
    pub same_type: Option<String>,
    /// Whether a new column is given that.
    pub takes_same_type: bool,
    /// What `copy.types` says. It goes before all else, and is never altered.
    pub chosen_type: Option<String>,
    /// The source no longer has it, so a copy need not.
    pub is_gone: bool,
    /// Nor is its type known, so `class` says nothing.
    pub is_untyped: bool,
}

impl RequiredColumn {
    pub fn like(column: &Column, can_have_type: bool, from: &Endpoint, to: &Endpoint) -> Self {
        let is_alike = std::mem::discriminant(from) == std::mem::discriminant(to);
        let class = match (TypeClass::of(column), from) {
            // They can be finer, or longer, than the times of the others.
            (TypeClass::Time | TypeClass::Timestamp | TypeClass::Instant, Endpoint::Bridged(_)) => TypeClass::Text,
            (TypeClass::Time, Endpoint::Mysql(_)) if !is_alike => TypeClass::Text,
            // Its decimals are floats already.
            (TypeClass::Decimal(_), Endpoint::Sqlite(_)) if is_alike => TypeClass::Decimal(Some((15, 0))),
            (class, _) => class,
        };
        // Elsewhere a name's letter case does not count, and PostgreSQL's users would have to quote it.
        let name = Identifier { text: column.name.clone(), quoted: matches!(from, Endpoint::Postgres(_)) };
        let is_gone = column.is_null();
        let is_untyped = is_gone && column.declared.is_empty();
        let same_type = is_alike.then(|| column.declared.clone());
        let takes_same_type = is_alike && can_have_type && !column.is_masked() && !is_untyped;
        Self { name, class, same_type, takes_same_type, chosen_type: None, is_gone, is_untyped }
    }

    pub fn json(name: &str) -> Self {
        Self::of_class(name, TypeClass::Json)
    }

    pub fn of_class(name: &str, class: TypeClass) -> Self {
        Self {
            name: Identifier::bare(name),
            class,
            same_type: None,
            takes_same_type: false,
            chosen_type: None,
            is_gone: false,
            is_untyped: false,
        }
    }

    /// The type of a new column, unless it is that of its class. A key must compare byte for byte.
    pub fn own_type(&self, is_key: bool) -> Option<&str> {
        let same = self.same_type.as_ref().filter(|_| self.takes_same_type && !(is_key && self.class.is_collated()));
        self.chosen_type.as_ref().or(same).map(String::as_str)
    }

    pub fn find_in<'a>(&self, table: &'a Table) -> Option<&'a Column> {
        let columns = || table.columns.iter();
        let name = &self.name.text;
        columns()
            .find(|column| column.name == *name)
            .or_else(|| columns().find(|column| column.name.to_lowercase() == name.to_lowercase()))
    }

    /// Its name as the table has it, or will have.
    pub fn quoted_in(&self, table: &Table) -> String {
        let planned = || table.dialect.quote(&table.dialect.fold(&self.name));
        self.find_in(table).map_or_else(planned, |column| column.quoted.clone())
    }

    /// One for a new key becomes that by a later statement.
    pub fn add_to(&self, mirror: &dyn CopyDialect, table: &Table, is_key: bool) -> String {
        let definition = definition(mirror, &self.quoted_in(table), self.class, self.own_type(is_key), None);
        format!("ALTER TABLE {} ADD COLUMN {definition}", table.reference)
    }
}

fn definition(
    mirror: &dyn CopyDialect,
    quoted: &str,
    class: TypeClass,
    own_type: Option<&str>,
    key_width: Option<usize>,
) -> String {
    let definition = format!("{quoted} {}", own_type.map_or_else(|| mirror.type_for(class, key_width), String::from));
    format!("{}{}", definition.trim_end(), if key_width.is_some() { " NOT NULL" } else { "" })
}

/// `key` has places among `columns`.
pub fn create(
    mirror: &dyn CopyDialect,
    table: &Table,
    columns: &[RequiredColumn],
    key: &[usize],
    mark: &OwnershipMark,
) -> String {
    let defined = |(place, column): (usize, &RequiredColumn)| {
        let key_width = key.contains(&place).then_some(key.len());
        definition(mirror, &column.quoted_in(table), column.class, column.own_type(key_width.is_some()), key_width)
    };
    let definitions = Vec::from_iter(columns.iter().enumerate().map(defined)).join(",\n  ");
    let key = Vec::from_iter(key.iter().map(|place| columns[*place].quoted_in(table))).join(", ");
    mirror.create(table, &format!("\n  {definitions},\n  PRIMARY KEY ({key})\n"), &mark.comment())
}
