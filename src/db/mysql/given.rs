//! Given rows, from one JSON text.

use super::catalog;
use super::dialect::epoch_seconds;
use crate::db::given::{GivenRows, NUMBER};
use crate::db::{Column, ColumnKind, Session, Sql, sql};
use crate::model::{Result, Row, Value};

const COLLATIONS: &str = "SELECT CAST(COLUMN_NAME AS CHAR), CAST(CHARACTER_SET_NAME AS CHAR), CAST(COLLATION_NAME AS CHAR) FROM information_schema.COLUMNS";

/// The type that JSON_TABLE reads a column's values as. It takes half the time for a number that is never text.
fn read_as(column: &Column) -> &str {
    match column.kind {
        ColumnKind::Integer if column.declared.contains("unsigned") => "BIGINT UNSIGNED",
        ColumnKind::Integer => "BIGINT",
        ColumnKind::Decimal => column.declared.split(' ').next().unwrap_or_default(),
        _ => "LONGTEXT CHARACTER SET utf8mb4",
    }
}

/// An object for each row. A member that is left out reads as NULL on every version.
fn as_json(given: GivenRows<'_>) -> Value {
    let names = Vec::from_iter((0..given.columns.len()).map(|place| format!("\"v{place}\":")));
    let mut json = b"[".to_vec();
    for (number, row) in given.rows.iter().enumerate() {
        json.extend_from_slice(if number == 0 { b"{" } else { b",{" });
        let known = given.columns.iter().zip(&names).zip(row).filter(|(_, value)| **value != Value::Null);
        for (place, ((column, name), value)) in known.enumerate() {
            json.extend((place > 0).then_some(b','));
            json.extend_from_slice(name.as_bytes());
            let text = epoch_seconds(column, value).map_or_else(|| value.to_text(), Into::into);
            serde_json::to_writer(&mut json, &text).expect("writing to memory");
        }
        json.push(b'}');
    }
    json.push(b']');
    Value::from_utf8(&json)
}

/// The expression that gives `text` the column's type. `collations` has each column's name, character set and collation.
fn typed(column: &Column, text: &str, collations: &[Row]) -> String {
    let base = column.declared.split(['(', ' ']).next().unwrap_or_default();
    let cast = |to: &str| format!("CAST({text} AS {to})");
    let collated = collations.iter().find(|row| row[0].to_text() == column.name && row[2] != Value::Null);
    match (column.kind, collated) {
        (ColumnKind::Integer | ColumnKind::Decimal, _) => text.into(),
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
    let json = as_json(given);
    let places = || given.columns.iter().enumerate();
    let columns =
        String::from_iter(places().map(|(place, column)| {
            format!(", {} AS {}", typed(column, &format!("v{place}"), &collations), column.quoted)
        }));
    let members =
        String::from_iter(places().map(|(place, column)| format!(", v{place} {} PATH '$.v{place}'", read_as(column))));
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
