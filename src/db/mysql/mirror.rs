use super::catalog;
use super::dialect::Mysql;
use crate::db::mirror::declared::{size, without_size};
use crate::db::mirror::{CopyDialect, TableAlteration, TypeClass};
use crate::db::{Column, ColumnKind, Sql, Table, sql};

/// Of four bytes each, which is about all that an index takes.
const KEY_CHARACTERS: usize = 750;
/// MariaDB reads only the first, and MySQL only the second.
const EXACT: &str = "/*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */";

/// What the sized strings of a row may take in all, and what those may that are too short to be kept outside its page.
const ROW_BYTES: i64 = 56_000;
const PAGE_BYTES: i64 = 5000;
/// An index has so much of a longer text.
const INDEXED_CHARACTERS: i64 = 100;

/// Any date that a source may hold is taken, and no value is cut.
const SETTINGS: &str =
    "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', time_zone = '+00:00'";

impl CopyDialect for Mysql {
    fn type_for(&self, class: TypeClass, key_width: Option<usize>) -> String {
        match (class, key_width) {
            (TypeClass::Boolean, _) => "BOOLEAN".into(),
            (TypeClass::Integer, _) => "BIGINT".into(),
            (TypeClass::Decimal(Some((precision @ ..=65, scale @ ..=30))), _) => {
                format!("DECIMAL({precision},{scale})")
            }
            (TypeClass::Decimal(None), _) => "DECIMAL(65,30)".into(),
            (TypeClass::Float, _) => "DOUBLE".into(),
            (TypeClass::Date, _) => "DATE".into(),
            (TypeClass::Time, _) => "TIME(6)".into(),
            (TypeClass::Timestamp | TypeClass::Instant, _) => "DATETIME(6)".into(),
            (TypeClass::Binary, Some(width)) => format!("VARBINARY({})", 4 * KEY_CHARACTERS / width),
            (TypeClass::Binary, None) => "LONGBLOB".into(),
            (TypeClass::Uuid, _) => format!("VARCHAR(36) {EXACT}"),
            (_, Some(width)) => format!("VARCHAR({}) {EXACT}", KEY_CHARACTERS / width),
            (_, None) => "LONGTEXT".into(),
        }
    }

    /// The copy's text takes four bytes a character, so a row may not have room for all the source's sizes.
    fn can_have_types_of(&self, columns: &[&Column]) -> Vec<bool> {
        let mut in_row = 0;
        let mut in_page = 0;
        let can_have = |column: &&Column| match without_size(&column.declared).trim_end_matches(" unsigned") {
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "decimal" | "date" | "datetime" | "time" => true,
            "float" | "double" => size(&column.declared).is_none(),
            "varchar" | "varbinary" if column.kind != ColumnKind::Recoded => {
                let bytes = size(&column.declared).map_or(ROW_BYTES, |(length, _)| 4 * length + 2);
                let own_in_page = if bytes <= 1024 { bytes.min(258) } else { 40 };
                let fits = in_row + bytes <= ROW_BYTES && in_page + own_in_page <= PAGE_BYTES;
                in_row += if fits { bytes } else { 0 };
                in_page += if fits { own_in_page } else { 0 };
                fits
            }
            _ => false,
        };
        columns.iter().map(can_have).collect()
    }

    fn has_class_type(&self, column: &Column) -> bool {
        let plain = [
            "bigint",
            "bigint(20)",
            "double",
            "date",
            "time(6)",
            "datetime(6)",
            "longtext",
            "longblob",
            "decimal(65,30)",
        ];
        plain.contains(&column.declared.as_str())
    }

    fn indexed_columns(&self, table: &Table) -> Sql {
        sql!(
            "SELECT CAST(INDEX_NAME AS CHAR), CAST(COLUMN_NAME AS CHAR) FROM information_schema.STATISTICS",
            catalog::of(table, "TABLE_SCHEMA", "TABLE_NAME"),
            " AND INDEX_TYPE = 'BTREE' ORDER BY INDEX_NAME, SEQ_IN_INDEX"
        )
    }

    fn index_part(&self, column: &Column) -> String {
        let is_long = TypeClass::of(column).is_collated()
            && size(&column.declared).is_none_or(|(length, _)| length > INDEXED_CHARACTERS);
        if is_long { format!("{}({INDEXED_CHARACTERS})", column.quoted) } else { column.quoted.clone() }
    }

    fn class_in(&self, column: &Column) -> TypeClass {
        match column.declared.as_str() {
            "tinyint(1)" => TypeClass::Boolean,
            "varchar(36)" => TypeClass::Uuid,
            _ => TypeClass::of(column),
        }
    }

    fn create(&self, table: &Table, body: &str, comment: &str) -> String {
        let options = "ENGINE = InnoDB DEFAULT CHARSET = utf8mb4";
        format!("CREATE TABLE {} ({body}) {options} COMMENT = '{comment}'", table.reference)
    }

    fn comment_of(&self, table: &Table) -> Sql {
        let this = catalog::of(table, "TABLE_SCHEMA", "TABLE_NAME");
        sql!("SELECT CAST(TABLE_COMMENT AS CHAR) FROM information_schema.TABLES", this).reusable()
    }

    fn alter(&self, table: &Table, alteration: &TableAlteration, _: &[String]) -> String {
        let mut actions =
            Vec::from_iter(alteration.columns.iter().map(|column| format!("MODIFY {}", column.definition(self))));
        if let Some(key) = &alteration.key {
            actions.extend((!table.primary_key.is_empty()).then(|| "DROP PRIMARY KEY".into()));
            actions.push(format!("ADD PRIMARY KEY ({key})"));
        }
        format!("{SETTINGS};\nALTER TABLE {} {}", table.reference, actions.join(", "))
    }

    fn preamble(&self) -> Option<&'static str> {
        Some(SETTINGS)
    }

    fn largest_statement(&self) -> Option<&'static str> {
        Some("SELECT @@max_allowed_packet")
    }

    fn or_update(&self, key: &[&Column], others: &[&Column]) -> Sql {
        let set = others.iter().map(|column| sql!(column.quoted, " = VALUES(", column.quoted, ")"));
        let nothing = others.is_empty().then(|| sql!(key[0].quoted, " = ", key[0].quoted));
        sql!(" ON DUPLICATE KEY UPDATE ", Sql::join(set, ", "), nothing)
    }

    fn may_update_another_row(&self) -> bool {
        true
    }
}
