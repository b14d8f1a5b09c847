//! Given rows, from an array for each column.

use super::dialect::text_array;
use crate::db::given::{GivenRows, NUMBER};
use crate::db::{Column, ColumnKind, Session, Sql, sql};
use crate::model::Result;

const COLLATIONS: &str = "
SELECT attname::text, format('%I.%I', nspname, collname) FROM pg_attribute
JOIN pg_collation c ON c.oid = attcollation JOIN pg_namespace n ON n.oid = collnamespace
WHERE collname <> 'default' AND attrelid = ";

pub(super) async fn query(session: &mut Session, given: GivenRows<'_>) -> Result<Sql> {
    let has_text = given.columns.iter().any(|column| matches!(column.kind, ColumnKind::Text | ColumnKind::Recoded));
    let collations = match given.table.and_then(|table| table.number).filter(|_| has_text) {
        Some(number) => session.rows(sql!(COLLATIONS, number)).await?,
        None => Vec::new(),
    };
    let typed = |(place, column): (usize, &Column)| {
        let is_as_then = |own: &Column| own.name == column.name && own.cast == column.cast;
        let has_same_type = given.table.is_some_and(|table| table.columns.iter().any(is_as_then));
        let collation = collations.iter().find(|row| has_same_type && row[0].to_text() == column.name);
        let collate = collation.map(|row| format!(" COLLATE {}", row[1].to_text()));
        sql!(", ", column.cast.0, "v", place, column.cast.1, collate, " AS ", column.quoted)
    };
    let array = |place: usize| {
        let values = text_array(given.rows.iter().map(|row| &row[place]));
        sql!(", unnest((SELECT CAST(", values, " AS text[]))) AS v", place)
    };
    let columns = Sql::join(given.columns.iter().enumerate().map(typed), "");
    let arrays = Sql::join((0..given.columns.len()).map(array), "");
    let numbers = sql!("generate_series(1, ", given.rows.len(), ") AS ", NUMBER);
    Ok(sql!("SELECT ", NUMBER, columns, " FROM (SELECT ", numbers, arrays, ") AS given"))
}
