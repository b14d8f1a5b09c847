//! PostgreSQL, through diesel-async.

mod catalog;
mod connect;
mod ddl;
mod dialect;
mod encoding;
mod functions;
mod listen;
mod plpgsql;
mod policies;
mod record;

use async_trait::async_trait;
use diesel::deserialize;
use diesel::pg::{Pg, PgValue};
use diesel_async::{AsyncPgConnection, RunQueryDsl, SimpleAsyncConnection};
use futures_util::StreamExt;
use tokio_postgres::types::Type;

pub use connect::Connector;
pub(super) use connect::settings;
pub(super) use dialect::Postgres;
pub use listen::Listener;

use super::session::RowStream;
use super::statement::{AnyRow, Decode, Preparer};
use super::{Dialect, Driver, Limits, Sql};
use crate::model::{Isolation, Result, Value};

pub struct Connection {
    inner: AsyncPgConnection,
    preparer: Preparer,
    limits: Limits,
}

pub(super) fn begin(limits: Limits, isolation: Option<Isolation>) -> String {
    let level = isolation.map(|level| format!(" ISOLATION LEVEL {}", level.sql())).unwrap_or_default();
    let timeout = limits.silence.as_millis().min(1 << 30);
    // `install`'s database triggers know rowcall's own writes by this setting, which ends with the transaction.
    format!("BEGIN{level}; SET LOCAL statement_timeout = {timeout}; SET LOCAL rowcall.writing = on")
}

impl Connection {
    pub fn new(inner: AsyncPgConnection, limits: Limits) -> Self {
        Self { inner, preparer: Preparer::default(), limits }
    }
}

#[async_trait]
impl Driver for Connection {
    fn dialect(&self) -> &'static dyn Dialect {
        &dialect::Postgres
    }

    async fn query<'a>(&'a mut self, sql: Sql) -> Result<RowStream<'a>> {
        let rows = self.preparer.statement(sql.generalised()).load_stream::<AnyRow>(&mut self.inner).await?;
        Ok(rows.map(|row| Ok(row?.0)).boxed())
    }

    async fn execute(&mut self, sql: Sql) -> Result<u64> {
        Ok(self.preparer.statement(sql.generalised()).execute(&mut self.inner).await? as u64)
    }

    async fn begin(&mut self, isolation: Option<Isolation>) -> Result<()> {
        Ok(self.inner.batch_execute(&begin(self.limits, isolation)).await?)
    }

    async fn end(&mut self, commit: bool) -> Result<()> {
        Ok(self.inner.batch_execute(if commit { "COMMIT" } else { "ROLLBACK" }).await?)
    }

    async fn run(&mut self, statement: &str) -> Result<()> {
        Ok(self.inner.batch_execute(statement).await?)
    }

    async fn ping(&mut self) -> Result<()> {
        Ok(self.inner.batch_execute("").await?)
    }
}

/// Values come in binary form, so every type that is not decoded here is selected as text.
impl Decode for Pg {
    fn decode(raw: PgValue<'_>) -> deserialize::Result<Value> {
        let bytes = raw.as_bytes();
        Ok(match Type::from_oid(raw.get_oid().get()) {
            Some(Type::BOOL) => Value::Bool(bytes != [0]),
            Some(Type::INT2) => Value::Integer(i16::from_be_bytes(bytes.try_into()?).into()),
            Some(Type::INT4) => Value::Integer(i32::from_be_bytes(bytes.try_into()?).into()),
            Some(Type::INT8) => Value::Integer(i64::from_be_bytes(bytes.try_into()?)),
            Some(Type::FLOAT4) => Value::from_f32(f32::from_be_bytes(bytes.try_into()?)),
            Some(Type::FLOAT8) => Value::Real(f64::from_be_bytes(bytes.try_into()?)),
            Some(Type::BYTEA) => Value::Bytes(bytes.into()),
            Some(Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME) => Value::from_utf8(bytes),
            _ => return Err("a column changed its type while it was read".into()),
        })
    }
}
