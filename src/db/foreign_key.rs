//! What the catalog says of the links between tables.

use super::{Session, Table};
use crate::model::Result;

/// The names of a table's columns, each with the one in the other table that it refers to.
pub type ForeignKey = Vec<(String, String)>;

impl Session {
    /// The schema and the name of each table that `table` refers to.
    pub async fn parents(&mut self, table: &Table) -> Result<Vec<(String, String)>> {
        let Some(query) = self.dialect().parents(table) else { return Ok(Vec::new()) };
        Ok(self.rows(query).await?.iter().map(|row| (row[0].to_text().into(), row[1].to_text().into())).collect())
    }

    /// Those of `table` that refer to `parent`. None are found where the dialect cannot tell.
    pub async fn foreign_keys(&mut self, table: &Table, parent: &Table) -> Result<Vec<ForeignKey>> {
        let Some(query) = self.dialect().foreign_keys(table, parent) else { return Ok(Vec::new()) };
        let rows = self.rows(query).await?;
        let pairs = |key: &[Vec<crate::model::Value>]| {
            key.iter().map(|row| (row[1].to_text().into(), row[2].to_text().into())).collect()
        };
        Ok(rows.chunk_by(|one, next| one[0] == next[0]).map(pairs).collect())
    }
}
