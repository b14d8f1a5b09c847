//! Other types, and another key, for a table that `install` made.

use super::{CopyDialect, TypeClass};
use crate::db::{Session, Table};
use crate::model::Result;

/// A column as it is to be.
pub struct RedefinedColumn {
    pub quoted: String,
    pub from: TypeClass,
    pub to: TypeClass,
    /// In place of the type of `to`.
    pub own_type: Option<String>,
    /// Whether its type changes, also if its class does not.
    pub is_retyped: bool,
    /// The number of the key's columns, if it is one of them.
    pub key_width: Option<usize>,
}

#[derive(Default)]
pub struct TableAlteration {
    pub columns: Vec<RedefinedColumn>,
    /// The quoted names between commas, if it is to be another.
    pub key: Option<String>,
}

impl RedefinedColumn {
    pub fn definition(&self, mirror: &dyn CopyDialect) -> String {
        super::definition(mirror, &self.quoted, self.to, self.own_type.as_deref(), self.key_width)
    }
}

impl TableAlteration {
    /// SQL that makes all of it or none. None if it asks for nothing.
    pub async fn statement(
        &self,
        session: &mut Session,
        mirror: &dyn CopyDialect,
        table: &Table,
    ) -> Result<Option<String>> {
        if self.columns.is_empty() {
            return Ok(None);
        }
        let rows = match mirror.needed_to_alter(table) {
            Some(query) => session.rows(query).await?,
            None => Vec::new(),
        };
        let needed = Vec::from_iter(rows.iter().map(|row| row[0].to_text().into_owned()));
        Ok(Some(mirror.alter(table, self, &needed)))
    }
}
