//! Given rows, from one JSON text.

use serde_json::{Map, Value as Json};

use super::catalog;
use super::dialect::epoch_seconds;
use crate::db::given::{GivenRows, NUMBER};
use crate::db::{Column, ColumnKind, Session, Sql, sql};
use crate::model::{Result, Row, Value};

const COLLATIONS: &str = "SELECT CAST(COLUMN_NAME AS CHAR), CAST(CHARACTER_SET_NAME AS CHAR), CAST(COLLATION_NAME AS CHAR) FROM information_schema.COLUMNS";

/// The expression that gives `text` the column's type. `collations` has each column's name, character set and collation.
fn typed(column: &Column, text: &str, collations: &[Row]) -> String {
    let base = column.declared.split(['(', ' ']).next().unwrap_or_default();
    let cast = |to: &str| format!("CAST({text} AS {to})");
    let collated = collations.iter().find(|row| row[0].to_text() == column.name && row[2] != Value::Null);
    match (column.kind, collated) {
        (ColumnKind::Integer, _) if column.declared.contains("unsigned") => cast("UNSIGNED"),
        (ColumnKind::Integer, _) => cast("SIGNED"),
        (ColumnKind::Float, _) => cast(base),
        (ColumnKind::Temporal, _) => cast(column.declared.split(' ').next().unwrap_or_default()),
        (ColumnKind::Epoch, _) => {
            let digits = column.declared.split(['(', ')']).nth(1).unwrap_or("0");
            format!("FROM_UNIXTIME({})", cast(&format!("DECIMAL(20,{digits})")))
        }
        (ColumnKind::Binary, _) => format!("FROM_BASE64({text})"),
        _ if ["json", "uuid", "inet4", "inet6"].contains(&base) => cast(base),
        (ColumnKind::Text | ColumnKind::Recoded, Some(row)) => {
            format!("CONVERT({text} USING {}) COLLATE {}", row[1].to_text(), row[2].to_text())
        }
        _ => format!("{}{text}{}", column.cast.0, column.cast.1),
    }
}

pub(super) async fn query(session: &mut Session, given: GivenRows<'_>) -> Result<Sql> {
    let collations = match given.table.filter(|_| given.columns.iter().any(|column| column.charset.is_some())) {
        Some(table) => {
            session.rows(sql!(COLLATIONS, catalog::of(table, "TABLE_SCHEMA", "TABLE_NAME")).reusable()).await?
        }
        None => Vec::new(),
    };
    // A member that is left out reads as NULL on every version.
    let object = |row: &Row| {
        let known = given.columns.iter().zip(row).enumerate().filter(|(_, (_, value))| **value != Value::Null);
        let text = |column, value: &Value| epoch_seconds(column, value).unwrap_or_else(|| value.to_text().into());
        Map::from_iter(known.map(|(place, (column, value))| (format!("v{place}"), text(column, value).into())))
    };
    let json = Value::text(Json::from_iter(given.rows.iter().map(object)).to_string());
    let places = || given.columns.iter().enumerate();
    let columns =
        String::from_iter(places().map(|(place, column)| {
            format!(", {} AS {}", typed(column, &format!("v{place}"), &collations), column.quoted)
        }));
    let members = String::from_iter(
        places().map(|(place, _)| format!(", v{place} LONGTEXT CHARACTER SET utf8mb4 PATH '$.v{place}'")),
    );
    let rows = sql!(
        "JSON_TABLE(CONVERT(",
        json,
        " USING utf8mb4), '$[*]' COLUMNS (",
        NUMBER,
        " FOR ORDINALITY",
        members,
        "))"
    );
    // With a limit the server makes a table of them, whose columns compare as a real table's do.
    Ok(sql!("SELECT ", NUMBER, columns, " FROM ", rows, " AS given LIMIT ", given.rows.len()))
}
