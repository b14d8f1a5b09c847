//! What a statement in the binlog means for the tables that are read. No column is ever learnt from one.

use crate::db::Dialect;
use crate::db::lexer::Token;
use crate::db::log::Tapped;
use crate::db::mysql::dialect::Mysql;

#[derive(Debug, PartialEq)]
pub enum Statement {
    Begin,
    Commit,
    /// What the transaction has logged so far may have been taken back.
    Rollback {
        is_end: bool,
    },
    /// The rows of a prepared transaction were logged, and are taken back.
    XaRollback,
    Truncate(usize),
    /// The table's rows came or went without row events.
    Replaces(usize),
    /// It changes rows, and names this table.
    Writes(usize),
    /// It changes rows in a schema that is read, and may reach a table through a view or a database trigger.
    MayWrite,
    Other,
}

/// `schema` is the session's own.
pub fn classify(text: &str, schema: &str, tables: &[Tapped]) -> Statement {
    let mut tokens = Mysql.lexis().tokens(text);
    tokens.retain(|token| !matches!(token, Token::Blank(_)));
    let mut rest = tokens.as_slice();
    // MariaDB's way to set a variable for one statement.
    if matches!(rest, [set, statement, ..] if set.is_word("SET") && statement.is_word("STATEMENT")) {
        rest = rest.iter().position(|token| token.is_word("FOR")).map_or(rest, |place| &rest[place + 1..]);
    }
    let word = |place: usize| rest.get(place).map(|token| token.text().to_ascii_uppercase()).unwrap_or_default();
    let is = |token: &Token, name: &str| token.name().is_some_and(|own| own.to_lowercase() == name.to_lowercase());
    let named = || {
        rest.iter().enumerate().skip(1).find_map(|(place, token)| {
            let qualifier = (rest[place - 1] == Token::Symbol(".") && place > 1).then(|| &rest[place - 2]);
            let is_meant = |table: &Tapped| {
                is(token, &table.name) && qualifier.map_or(table.schema == schema, |own| is(own, &table.schema))
            };
            let exact = tables.iter().position(|table| is_meant(table) && token.name().as_ref() == Some(&table.name));
            exact.or_else(|| tables.iter().position(is_meant))
        })
    };
    let moves_rows = || {
        let moves = |pair: &[Token]| {
            ["DROP", "TRUNCATE", "EXCHANGE", "CONVERT", "IMPORT"].iter().any(|verb| pair[0].is_word(verb))
                && ["PARTITION", "TABLESPACE"].iter().any(|object| pair[1].is_word(object))
        };
        rest.windows(2).any(moves)
    };
    match (word(0).as_str(), word(1).as_str()) {
        ("BEGIN", _) | ("XA", "START") => Statement::Begin,
        ("COMMIT", _) | ("XA", "COMMIT") => Statement::Commit,
        ("ROLLBACK", second) => Statement::Rollback { is_end: second != "TO" },
        ("XA", "ROLLBACK") => Statement::XaRollback,
        ("TRUNCATE", _) => named().map_or(Statement::Other, Statement::Truncate),
        ("DROP" | "RENAME", "TABLE" | "TABLES") => named().map_or(Statement::Other, Statement::Replaces),
        ("CREATE", "OR") if word(3) == "TABLE" => named().map_or(Statement::Other, Statement::Replaces),
        ("DROP", "DATABASE" | "SCHEMA") => {
            let dropped = tables.iter().position(|table| rest.last().is_some_and(|name| is(name, &table.schema)));
            dropped.map_or(Statement::Other, Statement::Replaces)
        }
        ("ALTER", second) if moves_rows() || second == "IGNORE" || second == "ONLINE" && word(2) == "IGNORE" => {
            named().map_or(Statement::Other, Statement::Replaces)
        }
        ("INSERT" | "UPDATE" | "DELETE" | "REPLACE" | "LOAD" | "WITH" | "SELECT" | "DO", _) => match named() {
            Some(table) => Statement::Writes(table),
            None if tables
                .iter()
                .any(|table| table.schema == schema || rest.iter().any(|token| is(token, &table.schema))) =>
            {
                Statement::MayWrite
            }
            None => Statement::Other,
        },
        _ => Statement::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_table_that_is_read_counts() {
        let tables = [Tapped { schema: "shop".into(), name: "orders".into(), number: None }];
        for (text, schema, expected) in [
            ("/* by hand */ truncate table `shop` . `orders`", "", Statement::Truncate(0)),
            ("SET STATEMENT a = 1 FOR TRUNCATE orders", "shop", Statement::Truncate(0)),
            ("TRUNCATE orders", "other", Statement::Other),
            ("TRUNCATE other.orders", "shop", Statement::Other),
            ("ALTER TABLE orders DROP PARTITION old", "shop", Statement::Replaces(0)),
            ("ALTER IGNORE TABLE orders ADD UNIQUE (item)", "shop", Statement::Replaces(0)),
            ("ALTER TABLE orders DROP note", "shop", Statement::Other),
            ("UPDATE orders SET a = 1", "shop", Statement::Writes(0)),
            ("UPDATE parts SET a = 'orders'", "shop", Statement::MayWrite),
            ("REPLACE INTO heartbeat VALUES (1)", "percona", Statement::Other),
            ("ROLLBACK TO a", "", Statement::Rollback { is_end: false }),
        ] {
            assert_eq!(classify(text, schema, &tables), expected, "{text}");
        }
        let samples = [&b"TRUNCATE `shop`.orders"[..], b"SET STATEMENT a='1' FOR ALTER TABLE orders DROP PARTITION p"];
        crate::db::log::fuzz::damage(&samples, |input| {
            classify(&String::from_utf8_lossy(input), "shop", &tables);
        });
    }
}
