//! Sums over rows that a server works out itself, so that two tables can be compared without reading them.
//!
//! Equal sums prove equal rows. Unequal ones prove nothing, as two types may write one value in two ways.

mod mysql;
mod postgres;

use super::{Column, ColumnKind, Select, Session, Sql, Table, sql};
use crate::config::Endpoint;
use crate::model::{Key, Result, Value};

/// What differs between the databases that can sum rows.
pub trait ChecksumDialect: Send + Sync {
    /// An integer for a row that differs if any of `columns` does. It goes by what is stored, and not by
    /// `Column::read`.
    fn hash_of(&self, columns: &[Column]) -> String;

    /// The column, to be read just as the server writes it. None where the usual reading converts nothing.
    fn as_stored(&self, column: &Column) -> Option<Column>;

    /// A query for a statement, which has a transaction elsewhere write values as this session does.
    fn settings(&self) -> Option<&'static str> {
        None
    }
}

pub fn of(endpoint: &Endpoint) -> Option<&'static dyn ChecksumDialect> {
    match endpoint {
        Endpoint::Postgres(_) => Some(&postgres::PostgresChecksums),
        Endpoint::Mysql(_) => Some(&mysql::MysqlChecksums),
        Endpoint::Sqlite(_) | Endpoint::Bridged(_) => None,
    }
}

/// None unless both are the same kind of server.
pub fn between(one: &Endpoint, other: &Endpoint) -> Option<&'static dyn ChecksumDialect> {
    of(one).filter(|_| std::mem::discriminant(one) == std::mem::discriminant(other))
}

/// Some rows that follow each other by key.
pub struct RangeChecksum {
    pub rows: usize,
    pub total: String,
    /// The last one's key, if there are as many as were asked for.
    pub last: Option<Key>,
}

/// The first `limit` rows that meet `filter`, in the order of `key`.
pub struct KeyRange<'a> {
    pub table: &'a Table,
    pub key: &'a [Column],
    pub filter: Sql,
    pub limit: usize,
}

impl KeyRange<'_> {
    fn select(&self, columns: &[Column], limit: usize) -> Sql {
        Select::new(self.table, columns, self.filter.clone())
            .order(self.table.order(None, self.key))
            .limit(limit)
            .to_sql()
    }

    fn hash_column(&self, hash: &str) -> Column {
        Column { read: hash.into(), ..self.key[0].clone() }
    }

    /// The number of its rows, and the sum of their hashes.
    pub async fn total(&self, session: &mut Session, hash: &str) -> Result<(usize, i128)> {
        let rows = self.select(&[self.hash_column(hash)], self.limit);
        let query = sql!("SELECT COUNT(*), CONCAT(SUM(rowcall_0)) FROM (", rows, ") rowcall_range");
        let found = session.rows(query).await?.concat();
        Ok((found[0].to_text().parse().unwrap_or(0), found[1].to_text().parse().unwrap_or(0)))
    }

    /// In one statement, so that the last key and the sum are of the same moment.
    pub async fn sum(&self, session: &mut Session, hash: &str) -> Result<RangeChecksum> {
        let mut read = vec![self.hash_column(hash)];
        let last = match self.key {
            [number @ Column { kind: ColumnKind::Integer, .. }] => {
                read.push(number.clone());
                sql!("MAX(rowcall_1)")
            }
            key => {
                let part = |column: &[Column]| sql!("(", self.select(column, 1), " OFFSET ", self.limit - 1, ")");
                Sql::join(key.chunks(1).map(part), ", ")
            }
        };
        let rows = self.select(&read, self.limit);
        let query = sql!("SELECT COUNT(*), CONCAT(SUM(rowcall_0)), ", last, " FROM (", rows, ") rowcall_range");
        let mut found = session.rows(query).await?.concat();
        let mut last = found.split_off(2);
        self.key.iter().zip(&mut last).for_each(|(column, value)| column.finish(value));
        let rows = found[0].to_text().parse().unwrap_or(0);
        let is_full = rows == self.limit && !last.contains(&Value::Null);
        Ok(RangeChecksum { rows, total: found[1].to_text().into(), last: is_full.then_some(Key(last)) })
    }
}
