use super::dialect::{Postgres, text_array};
use crate::db::mirror::{Class, Mirror, names};
use crate::db::{Column, Sql, Table, sql};
use crate::model::Row;

impl Mirror for Postgres {
    fn type_for(&self, class: Class, key_width: Option<usize>) -> String {
        match class {
            Class::Boolean => "boolean",
            Class::Integer => "bigint",
            Class::Decimal(_) => "numeric",
            Class::Float => "double precision",
            Class::Date => "date",
            Class::Time => "time",
            Class::Timestamp => "timestamp",
            Class::Instant => "timestamptz",
            Class::Uuid => "uuid",
            Class::Binary => "bytea",
            Class::Json | Class::Text | Class::Any if key_width.is_some() => "text COLLATE \"C\"",
            Class::Json => "json",
            Class::Text | Class::Any => "text",
        }
        .into()
    }

    fn preamble(&self) -> Option<&'static str> {
        Some("SET LOCAL TIME ZONE 'UTC'")
    }

    fn overriding(&self) -> &'static str {
        " OVERRIDING SYSTEM VALUE"
    }

    /// With an array for each column, which costs the server less to read than a list of rows.
    fn insert(&self, table: &Table, columns: &[&Column], rows: &[Row]) -> Sql {
        let places = || 0..columns.len();
        let casts = columns.iter().enumerate().map(|(place, column)| sql!(column.cast.0, "v", place, column.cast.1));
        let arrays = places().map(|place| sql!("CAST(", text_array(rows.iter().map(|row| &row[place])), " AS text[])"));
        sql!(
            "INSERT INTO ",
            table.reference,
            " (",
            names(columns),
            ")",
            self.overriding(),
            " SELECT ",
            Sql::join(casts, ", "),
            " FROM unnest(",
            Sql::join(arrays, ", "),
            ") AS rowcall_rows (",
            Sql::join(places().map(|place| sql!("v", place)), ", "),
            ")"
        )
    }
}
