//! Given rows, below an empty read of their table, from which they get their collations.

use crate::db::given::{GivenRows, NUMBER};
use crate::db::mirror::TypeClass;
use crate::db::{Column, Sql, sql};
use crate::model::{Row, Value};

/// A statement takes so many bound values.
pub(super) const MOST_VALUES: usize = 30_000;

pub(super) fn query(given: GivenRows<'_>) -> Sql {
    let head = |column: &Column| {
        let is_there = given.table.is_some_and(|table| table.columns.iter().any(|own| own.name == column.name));
        sql!(", ", if is_there { &column.quoted } else { "NULL" }, " AS ", column.quoted)
    };
    let from = given.table.map(|table| sql!(" FROM ", table.reference));
    let heading = sql!("SELECT NULL AS ", NUMBER, Sql::join(given.columns.iter().map(head), ""), from, " WHERE 0");
    let row = |(place, row): (usize, &Row)| {
        sql!(
            "(",
            place + 1,
            Sql::join(given.columns.iter().zip(row).map(|(column, value)| sql!(", ", column.bind(value))), ""),
            ")"
        )
    };
    let rows = Sql::join(given.rows.iter().enumerate().map(row), ", ");
    // A cast gives the column its affinity, by which `code = 7` finds '7'. It must alter no value.
    let with_affinity = |(place, column): (usize, &Column)| {
        let all =
            |fits: fn(&Value) -> bool| given.rows.iter().all(|row| row[place] == Value::Null || fits(&row[place]));
        let name = &column.quoted;
        let is_text = TypeClass::of(column) == TypeClass::Text && !column.declared.to_lowercase().contains("date");
        match TypeClass::of(column) {
            _ if is_text && all(|value| matches!(value, Value::Text(_))) => {
                sql!(", CAST(", name, " AS TEXT) AS ", name)
            }
            TypeClass::Integer | TypeClass::Float | TypeClass::Decimal(_)
                if all(|value| matches!(value, Value::Integer(_) | Value::Real(_))) =>
            {
                sql!(", CAST(", name, " AS NUMERIC) AS ", name)
            }
            _ => sql!(", ", name),
        }
    };
    let columns = Sql::join(given.columns.iter().enumerate().map(with_affinity), "");
    // The limit keeps a condition from being tried on the bare values.
    sql!("SELECT ", NUMBER, columns, " FROM (", heading, " UNION ALL SELECT * FROM (VALUES ", rows, ") LIMIT -1)")
}
