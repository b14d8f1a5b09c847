//! PostgreSQL, through diesel-async.

mod catalog;
mod client;
mod ddl;
mod dial;
mod dialect;
mod encoding;
mod functions;
mod given;
mod listen;
mod log;
mod makeup;
mod mirror;
mod plpgsql;
mod policies;
mod pooler;
mod record;
pub(super) mod settings;
mod transactions;

use std::collections::HashSet;
use std::hash::BuildHasher;

use async_trait::async_trait;
use diesel::deserialize::{self, QueryableByName};
use diesel::pg::{Pg, PgValue};
use diesel_async::{AsyncConnectionCore, RunQueryDsl, SimpleAsyncConnection};
use futures_util::StreamExt;
use tokio_postgres::types::Type;

pub use client::Client;
pub use dialect::Postgres;
pub use listen::NotifyListener;
pub(super) use log::SlotStream;

use super::session::RowStream;
use super::statement::{AnyRow, Decode, PreparedStatementCache};
use super::{Dialect, Driver, HostChooser, Sql, TimeLimits};
use crate::config::ServerSettings;
use crate::model::{Error, Isolation, Result, Value};

pub struct Connection {
    client: Client,
    preparer: PreparedStatementCache,
    /// The hashes of the reusable queries that have worked on this connection.
    proven: HashSet<u64>,
    limits: TimeLimits,
}

impl Connection {
    pub async fn open(server: &ServerSettings, hosts: &HostChooser, limits: TimeLimits) -> Result<Self> {
        let client = Client::connect(server, hosts, limits).await?;
        Ok(Self { client, preparer: PreparedStatementCache::default(), proven: HashSet::new(), limits })
    }
}

/// A prepared query that has worked is called unsupported once a column of its result has another type. It goes only
/// with its connection, which an outage closes.
fn of_proven_query(error: diesel::result::Error) -> Error {
    match &error {
        diesel::result::Error::DatabaseError(_, info)
            if info.sqlstate().is_some_and(|state| state.to_string() == "0A000") =>
        {
            Error::outage(info.message())
        }
        _ => error.into(),
    }
}

#[async_trait]
impl Driver for Connection {
    fn dialect(&self) -> &'static dyn Dialect {
        &dialect::Postgres
    }

    async fn query<'a>(&'a mut self, sql: Sql) -> Result<RowStream<'a>> {
        let sql = sql.generalised();
        let hash = sql.is_reusable().then(|| self.proven.hasher().hash_one(sql.text()));
        let statement = self.preparer.statement(sql);
        let client = &mut self.client;
        let is_alone = client.enter().await?;
        let rows = match client.inner.load(statement).await {
            Ok(rows) => rows.map(|row| AnyRow::build(&row?).map_err(diesel::result::Error::DeserializationError)),
            Err(error) if hash.is_some_and(|hash| self.proven.contains(&hash)) => {
                return client.leave(is_alone, Err(error)).await.map_err(of_proven_query);
            }
            Err(error) => return Ok(client.leave(is_alone, Err(error)).await?),
        };
        self.proven.extend(hash);
        if !is_alone {
            return Ok(rows.map(|row| Ok(row?.0)).boxed());
        }
        let next = |state: Option<(_, &'a mut Client)>| async move {
            let (mut rows, client) = state?;
            match StreamExt::next(&mut rows).await {
                Some(Ok(AnyRow(row))) => Some((Ok(row), Some((rows, client)))),
                last => {
                    // Closes the statement while its session is still this client's.
                    drop(rows);
                    client.leave(true, last.transpose()).await.err().map(|error| (Err(error.into()), None))
                }
            }
        };
        Ok(futures_util::stream::unfold(Some((rows.boxed(), client)), next).boxed())
    }

    async fn execute(&mut self, sql: Sql) -> Result<u64> {
        let is_alone = self.client.enter().await?;
        let count = self.preparer.statement(sql.generalised()).execute(&mut self.client.inner).await;
        Ok(self.client.leave(is_alone, count).await? as u64)
    }

    async fn begin(&mut self, isolation: Option<Isolation>) -> Result<()> {
        Ok(self.client.begin(isolation, &settings::of_writing(self.limits)).await?)
    }

    async fn end(&mut self, commit: bool) -> Result<()> {
        Ok(self.client.end(commit).await?)
    }

    async fn run(&mut self, statement: &str) -> Result<()> {
        Ok(self.client.run(statement).await?)
    }

    async fn ping(&mut self) -> Result<()> {
        Ok(self.client.inner.batch_execute("").await?)
    }

    fn note(&self) -> Option<&'static str> {
        self.client.is_pooled().then_some("it leads through a pooler, so rowcall keeps nothing in a session")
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
