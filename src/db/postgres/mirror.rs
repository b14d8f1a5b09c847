use super::dialect::{Postgres, text_array};
use crate::db::mirror::declared::without_size;
use crate::db::mirror::{CopyDialect, RedefinedColumn, TableAlteration, TypeClass, names};
use crate::db::{Column, Dialect, Sql, Table, sql};
use crate::model::Row;

#[rustfmt::skip]
const CLASS_TYPES: [&str; 12] = [
    "boolean", "bigint", "numeric", "double precision", "date", "time without time zone", "timestamp without time zone",
    "timestamp with time zone", "uuid", "bytea", "json", "text",
];
/// The further ones that every server has, unlike a domain, an enum or an extension's.
#[rustfmt::skip]
const OTHER_TYPES: [&str; 11] = [
    "smallint", "integer", "real", "character varying", "character", "time with time zone", "interval", "jsonb", "inet", "cidr", "macaddr",
];

/// The expression that gives a column's values in its new type.
fn converted(column: &RedefinedColumn) -> String {
    let name = &column.quoted;
    match (column.from, column.to) {
        // A plain cast would give a `real` digits that it never had.
        (TypeClass::Float, TypeClass::Float) => format!("{name}::text::double precision"),
        (from, to) if from == to => name.clone(),
        (TypeClass::Binary, _) => format!("convert_from({name}, 'UTF8')"),
        (_, TypeClass::Binary) => format!("convert_to({name}::text, 'UTF8')"),
        (_, TypeClass::Text | TypeClass::Any) => format!("{name}::text"),
        (TypeClass::Boolean, _) => format!("{name}::integer"),
        (_, TypeClass::Instant) => format!("{name}::timestamp AT TIME ZONE 'UTC'"),
        // A plain cast would keep 15 digits.
        (TypeClass::Float, _) => format!("{name}::text::numeric"),
        _ => name.clone(),
    }
}

impl CopyDialect for Postgres {
    fn type_for(&self, class: TypeClass, key_width: Option<usize>) -> String {
        match class {
            TypeClass::Boolean => "boolean",
            TypeClass::Integer => "bigint",
            TypeClass::Decimal(_) => "numeric",
            TypeClass::Float => "double precision",
            TypeClass::Date => "date",
            TypeClass::Time => "time",
            TypeClass::Timestamp => "timestamp",
            TypeClass::Instant => "timestamptz",
            TypeClass::Uuid => "uuid",
            TypeClass::Binary => "bytea",
            TypeClass::Json | TypeClass::Text | TypeClass::Any if key_width.is_some() => "text COLLATE \"C\"",
            TypeClass::Json => "json",
            TypeClass::Text | TypeClass::Any => "text",
        }
        .into()
    }

    fn can_have_types_of(&self, columns: &[&Column]) -> Vec<bool> {
        let is_built_in = |kind: &str| CLASS_TYPES.contains(&kind) || OTHER_TYPES.contains(&kind);
        columns.iter().map(|column| is_built_in(without_size(&column.declared).trim_end_matches("[]"))).collect()
    }

    fn has_class_type(&self, column: &Column) -> bool {
        CLASS_TYPES.contains(&column.declared.as_str())
    }

    fn indexed_columns(&self, table: &Table) -> Sql {
        sql!(
            "SELECT c.relname::text, a.attname::text FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid",
            " JOIN pg_am am ON am.oid = c.relam CROSS JOIN LATERAL unnest(i.indkey::int2[]) WITH ORDINALITY k (number, place)",
            " LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.number WHERE i.indrelid = ",
            table.number.unwrap_or_default(),
            " AND am.amname = 'btree' AND i.indpred IS NULL AND i.indisvalid AND k.place <= i.indnkeyatts",
            " ORDER BY i.indnkeyatts DESC, c.relname, k.place"
        )
    }

    fn create(&self, table: &Table, body: &str, comment: &str) -> String {
        format!("CREATE TABLE {0} ({body});\nCOMMENT ON TABLE {0} IS '{comment}'", table.reference)
    }

    fn comment_of(&self, table: &Table) -> Sql {
        sql!("SELECT obj_description(", table.number.unwrap_or_default(), ", 'pg_class')")
    }

    /// The primary key's name.
    fn needed_to_alter(&self, table: &Table) -> Option<Sql> {
        Some(sql!("SELECT conname::text FROM pg_constraint WHERE contype = 'p' AND conrelid = ", table.number?))
    }

    fn alter(&self, table: &Table, alteration: &TableAlteration, needed: &[String]) -> String {
        let mut actions = Vec::new();
        for name in needed.iter().filter(|_| alteration.key.is_some()) {
            actions.push(format!("DROP CONSTRAINT {}", self.quote(name)));
        }
        for column in &alteration.columns {
            let declared = column.own_type.clone().unwrap_or_else(|| self.type_for(column.to, column.key_width));
            // A view on a column forbids even a change to the type that it has.
            let was_key = table.primary_key.iter().any(|own| own.quoted == column.quoted);
            let before = self.type_for(column.from, column.key_width.filter(|_| was_key));
            if column.is_retyped || column.own_type.is_none() && declared != before {
                actions.push(format!("ALTER {} TYPE {declared} USING {}", column.quoted, converted(column)));
            }
            if alteration.key.is_some() && column.key_width.is_none() {
                actions.push(format!("ALTER {} DROP NOT NULL", column.quoted));
            }
        }
        actions.extend(alteration.key.iter().map(|key| format!("ADD PRIMARY KEY ({key})")));
        // Sent together, they are one transaction. In one statement, NOT NULL could not go along with its key.
        let statements = actions.iter().map(|action| format!("ALTER TABLE {} {action}", table.reference));
        Vec::from_iter(statements).join(";\n")
    }

    fn preamble(&self) -> Option<&'static str> {
        Some("SET LOCAL TIME ZONE 'UTC'")
    }

    fn is_upsert_slow(&self) -> bool {
        true
    }

    fn overriding(&self) -> &'static str {
        " OVERRIDING SYSTEM VALUE"
    }

    /// With an array for each column, which costs the server less to read than a list of rows. Each is in a
    /// query of its own, or else the planner would parse it too, only to learn its length.
    fn insert(&self, table: &Table, columns: &[&Column], rows: &[Row]) -> Sql {
        let casts = columns.iter().enumerate().map(|(place, column)| sql!(column.cast.0, "v", place, column.cast.1));
        let arrays = (0..columns.len()).map(|place| {
            let array = text_array(rows.iter().map(|row| &row[place]));
            sql!("unnest((SELECT CAST(", array, " AS text[]))) AS v", place)
        });
        sql!(
            "INSERT INTO ",
            table.reference,
            " (",
            names(columns),
            ")",
            self.overriding(),
            " SELECT ",
            Sql::join(casts, ", "),
            " FROM (SELECT ",
            Sql::join(arrays, ", "),
            ") AS rowcall_rows"
        )
    }
}
