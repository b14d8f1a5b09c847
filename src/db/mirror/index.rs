//! Plain indexes: those on whole columns, for all rows.

use super::CopyDialect;
use crate::db::ddl::stem;
use crate::db::{Column, Session, Table};
use crate::model::{Result, Value};

/// Each as its columns' names, with the primary key among them.
pub async fn plain_indexes(session: &mut Session, mirror: &dyn CopyDialect, table: &Table) -> Result<Vec<Vec<String>>> {
    let rows = session.rows(mirror.indexed_columns(table)).await?;
    let indexes =
        rows.chunk_by(|one, next| one[0] == next[0]).filter(|parts| parts.iter().all(|part| part[1] != Value::Null));
    let mut all =
        Vec::from_iter(indexes.map(|parts| Vec::from_iter(parts.iter().map(|part| part[1].to_text().into_owned()))));
    all.extend(
        Some(Vec::from_iter(table.primary_key.iter().map(|column| column.name.clone()))).filter(|key| !key.is_empty()),
    );
    Ok(all)
}

/// The statement for one that is not unique. `parts` are quoted names.
pub fn create_index(mirror: &dyn CopyDialect, table: &Table, parts: &[String]) -> String {
    let parts = parts.join(", ");
    mirror.create_index(table, &stem(&[&table.name, &parts]), &parts)
}

/// The same for columns that the table has.
pub fn index_on(mirror: &dyn CopyDialect, table: &Table, columns: &[&Column]) -> String {
    create_index(mirror, table, &Vec::from_iter(columns.iter().map(|column| mirror.index_part(column))))
}
