//! Hands [`Sql`] to Diesel, and takes back rows whose columns are known only at run time.

use std::collections::HashSet;

use diesel::QueryResult;
use diesel::backend::Backend;
use diesel::deserialize::{self, QueryableByName};
use diesel::query_builder::{AstPass, Query, QueryFragment, QueryId};
use diesel::row::{Field, NamedRow};
use diesel::serialize::ToSql;
use diesel::sql_types::{BigInt, Binary, Bool, Double, HasSqlType, Text, Untyped};

use super::Sql;
use crate::model::{Row, Value};

/// Prepared statements cost the server memory, so a connection keeps only this many.
const MAX_KEPT: usize = 64;

pub struct Statement {
    sql: Sql,
    keep: bool,
}

impl Statement {
    pub fn once(sql: Sql) -> Self {
        Self { sql, keep: false }
    }
}

/// Decides which of a connection's statements stay prepared.
#[derive(Default)]
pub struct PreparedStatementCache(HashSet<String>);

impl PreparedStatementCache {
    pub fn statement(&mut self, sql: Sql) -> Statement {
        let kept = &mut self.0;
        let keep =
            sql.is_reusable() && (kept.contains(sql.text()) || kept.len() < MAX_KEPT && kept.insert(sql.text().into()));
        Statement { sql, keep }
    }
}

impl QueryId for Statement {
    type QueryId = ();
    const HAS_STATIC_QUERY_ID: bool = false;
}

impl diesel::query_dsl::RunQueryDslSupport for Statement {}

impl Query for Statement {
    type SqlType = Untyped;
}

impl<DB> QueryFragment<DB> for Statement
where
    DB: Backend + HasSqlType<Bool>,
    str: ToSql<Text, DB>,
    [u8]: ToSql<Binary, DB>,
    i64: ToSql<BigInt, DB>,
    f64: ToSql<Double, DB>,
    bool: ToSql<Bool, DB>,
{
    fn walk_ast<'b>(&'b self, mut out: AstPass<'_, 'b, DB>) -> QueryResult<()> {
        if !self.keep {
            out.unsafe_to_cache_prepared();
        }
        for (text, value) in self.sql.pieces() {
            out.push_sql(text);
            match value {
                Some(Value::Text(text) | Value::Number(text)) => out.push_bind_param::<Text, _>(text.as_str())?,
                Some(Value::OneWayText(value)) => out.push_bind_param::<Text, _>(value.text.as_str())?,
                Some(Value::Bytes(bytes)) => out.push_bind_param::<Binary, _>(&**bytes)?,
                Some(Value::Real(number)) => out.push_bind_param::<Double, _>(number)?,
                Some(Value::Bool(flag)) => out.push_bind_param::<Bool, _>(flag)?,
                Some(Value::BadText(bytes)) => {
                    out.push_sql("CAST(");
                    out.push_bind_param::<Binary, _>(&**bytes)?;
                    out.push_sql(" AS TEXT)");
                }
                Some(Value::Integer(number)) => out.push_bind_param::<BigInt, _>(number)?,
                Some(Value::Null | Value::Absent | Value::TooLarge) | None => {}
                Some(Value::Hashed(value)) => out.push_bind_param::<Text, _>(value.hash.as_str())?,
            }
        }
        Ok(())
    }
}

/// A back end's way from its wire format to a [`Value`].
pub trait Decode: Backend {
    fn decode(raw: Self::RawValue<'_>) -> deserialize::Result<Value>;
}

pub struct AnyRow(pub Row);

impl<DB: Decode> QueryableByName<DB> for AnyRow {
    fn build<'a>(row: &impl NamedRow<'a, DB>) -> deserialize::Result<Self> {
        let count = row.field_count();
        let mut values = Vec::with_capacity(count);
        for place in 0..count {
            let field = diesel::row::Row::get(row, place).ok_or("a row ended early")?;
            values.push(field.value().map_or(Ok(Value::Null), DB::decode)?);
        }
        Ok(Self(values))
    }
}
