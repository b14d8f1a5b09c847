//! MySQL and MariaDB, through diesel-async.

mod catalog;
mod connect;
mod ddl;
mod dialect;
mod given;
mod grants;
mod log;
mod makeup;
mod members;
mod mirror;
mod relay;
mod result;
mod server;
mod transactions;
mod triggers;

use async_trait::async_trait;
use diesel::deserialize;
use diesel::mysql::{Mysql, MysqlType, MysqlValue};
use diesel_async::{AsyncMysqlConnection, RunQueryDsl, SimpleAsyncConnection};
use futures_util::StreamExt;

pub use connect::connect;
pub(super) use connect::settings;
pub(super) use dialect::Mysql as MysqlDialect;
pub(super) use log::BinlogReader;

use super::session::RowStream;
use super::statement::{AnyRow, Decode, PreparedStatementCache};
use super::{Dialect, Driver, HostChooser, Sql, TimeLimits};
use crate::config::{Host, ServerSettings};
use crate::model::{Isolation, Result, Value};

pub struct Connection {
    inner: AsyncMysqlConnection,
    preparer: PreparedStatementCache,
    limits: TimeLimits,
    server: ServerSettings,
    host: Host,
}

/// The two timeouts are what frees the locks of a frozen runner. Outside a transaction they
/// would only cut off idle connections and slow readers. By the variable, `install`'s database
/// triggers know rowcall's own writes.
pub fn begin(limits: TimeLimits, isolation: Option<Isolation>) -> String {
    let level = isolation.map(|level| format!("SET TRANSACTION ISOLATION LEVEL {}; ", level.sql())).unwrap_or_default();
    let hold = limits.hold.as_secs();
    format!("SET wait_timeout = {hold}, net_write_timeout = {hold}, @rowcall_writing = 1; {level}START TRANSACTION")
}

pub fn end(commit: bool) -> String {
    let end = if commit { "COMMIT" } else { "ROLLBACK" };
    format!("{end}; SET wait_timeout = DEFAULT, net_write_timeout = DEFAULT, @rowcall_writing = NULL")
}

impl Connection {
    pub async fn open(server: &ServerSettings, hosts: &HostChooser, limits: TimeLimits) -> Result<Self> {
        let (inner, host) = connect(server, hosts, limits).await?;
        Ok(Self { inner, preparer: PreparedStatementCache::default(), limits, server: server.clone(), host })
    }
}

#[async_trait]
impl Driver for Connection {
    fn dialect(&self) -> &'static dyn Dialect {
        &dialect::Mysql
    }

    async fn query<'a>(&'a mut self, sql: Sql) -> Result<RowStream<'a>> {
        let rows = self.preparer.statement(sql).load_stream::<AnyRow>(&mut self.inner).await?;
        Ok(rows.map(|row| Ok(row?.0)).boxed())
    }

    async fn execute(&mut self, sql: Sql) -> Result<u64> {
        Ok(self.preparer.statement(sql).execute(&mut self.inner).await? as u64)
    }

    async fn begin(&mut self, isolation: Option<Isolation>) -> Result<()> {
        Ok(self.inner.batch_execute(&begin(self.limits, isolation)).await?)
    }

    async fn end(&mut self, commit: bool) -> Result<()> {
        Ok(self.inner.batch_execute(&end(commit)).await?)
    }

    async fn result_columns(&mut self, query: &str) -> Result<Vec<super::Column>> {
        result::columns(&self.server, &self.host, query).await
    }

    async fn run(&mut self, statement: &str) -> Result<()> {
        Ok(self.inner.batch_execute(statement).await?)
    }

    async fn ping(&mut self) -> Result<()> {
        Ok(self.inner.batch_execute("DO 0").await?)
    }
}

/// Dates, bits and geometry are selected as text; the driver would panic on the last.
impl Decode for Mysql {
    fn decode(raw: MysqlValue<'_>) -> deserialize::Result<Value> {
        let bytes = raw.as_bytes();
        Ok(match raw.value_type() {
            MysqlType::Tiny | MysqlType::Short | MysqlType::Long | MysqlType::LongLong => {
                Value::Integer(i64::from_le_bytes(bytes.try_into()?))
            }
            MysqlType::UnsignedTiny
            | MysqlType::UnsignedShort
            | MysqlType::UnsignedLong
            | MysqlType::UnsignedLongLong => {
                let number = u64::from_le_bytes(bytes.try_into()?);
                number.try_into().map_or_else(|_| Value::Number(number.to_string().into()), Value::Integer)
            }
            MysqlType::Float => Value::from_f32(f32::from_le_bytes(bytes.try_into()?)),
            MysqlType::Double => Value::Real(f64::from_le_bytes(bytes.try_into()?)),
            MysqlType::Blob => Value::Bytes(bytes.into()),
            MysqlType::Numeric | MysqlType::String | MysqlType::Enum | MysqlType::Set => Value::from_utf8(bytes),
            _ => return Err("a column changed its type while it was read".into()),
        })
    }
}
