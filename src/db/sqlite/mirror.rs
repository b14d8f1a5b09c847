use super::dialect::Sqlite;
use crate::db::Table;
use crate::db::mirror::{Class, Mirror};
use crate::model::TableName;

/// A table of a file that is yet to be created.
pub fn planned_table(name: &TableName) -> Table {
    Table::new(&Sqlite::Bundled, None, &name.name.text)
}

impl Mirror for Sqlite {
    fn type_for(&self, class: Class, _: Option<usize>) -> String {
        match class {
            Class::Boolean => "BOOLEAN",
            Class::Integer => "INTEGER",
            // A float holds so many digits, and no more.
            Class::Decimal(Some((..=15, _))) => "NUMERIC",
            Class::Float => "REAL",
            Class::Binary => "BLOB",
            Class::Any => "",
            _ => "TEXT",
        }
        .into()
    }
}
