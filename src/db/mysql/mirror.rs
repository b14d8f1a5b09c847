use super::dialect::Mysql;
use crate::db::mirror::{Class, Mirror};
use crate::db::{Column, Sql, sql};

/// Of four bytes each, which is about all that an index takes.
const KEY_CHARACTERS: usize = 750;
/// MariaDB reads only the first, and MySQL only the second.
const EXACT: &str = "/*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */";

impl Mirror for Mysql {
    fn type_for(&self, class: Class, key_width: Option<usize>) -> String {
        match (class, key_width) {
            (Class::Boolean, _) => "BOOLEAN".into(),
            (Class::Integer, _) => "BIGINT".into(),
            (Class::Decimal(Some((precision @ ..=65, scale @ ..=30))), _) => format!("DECIMAL({precision},{scale})"),
            (Class::Decimal(None), _) => "DECIMAL(65,30)".into(),
            (Class::Float, _) => "DOUBLE".into(),
            (Class::Date, _) => "DATE".into(),
            (Class::Time, _) => "TIME(6)".into(),
            (Class::Timestamp | Class::Instant, _) => "DATETIME(6)".into(),
            (Class::Binary, Some(width)) => format!("VARBINARY({})", 4 * KEY_CHARACTERS / width),
            (Class::Binary, None) => "LONGBLOB".into(),
            (Class::Uuid, _) => format!("VARCHAR(36) {EXACT}"),
            (_, Some(width)) => format!("VARCHAR({}) {EXACT}", KEY_CHARACTERS / width),
            (_, None) => "LONGTEXT".into(),
        }
    }

    fn table_options(&self) -> &'static str {
        " ENGINE = InnoDB DEFAULT CHARSET = utf8mb4"
    }

    fn preamble(&self) -> Option<&'static str> {
        Some("SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO', time_zone = '+00:00'")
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
