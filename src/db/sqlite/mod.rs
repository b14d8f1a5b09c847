//! The bundled SQLite, through diesel-async's wrapper.

mod ddl;
mod dialect;
mod given;
mod hazards;
mod mirror;
mod triggers;

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use diesel::connection::DefaultLoadingMode;
use diesel::deserialize;
use diesel::sqlite::{Sqlite, SqliteConnection, SqliteType, SqliteValue};
use diesel_async::sync_connection_wrapper::SyncConnectionWrapper;
use diesel_async::{AsyncConnection, SimpleAsyncConnection};
use futures_util::TryFutureExt;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

pub(super) use dialect::{Sqlite as SqliteDialect, untagged};
pub use mirror::planned_table;

use super::pages::{self, RowPageSender};
use super::session::RowStream;
use super::statement::{AnyRow, Decode, PreparedStatementCache, Statement};
use super::{Dialect, Driver, Sql, TimeLimits};
use crate::model::{Error, FaultKind, Isolation, Result, Row, Value};

pub type AsyncSqliteConnection = SyncConnectionWrapper<SqliteConnection>;

/// Opens the file. Without `create`, a mistyped path makes no new database.
pub async fn connect(path: &Path, create: bool, lock_wait: Duration) -> Result<AsyncSqliteConnection> {
    if !create && !path.is_file() {
        return Err(Error::setup(
            "there is no such file; check the path, which is relative to the properties file's folder",
        ));
    }
    let mode = if create { "rwc" } else { "rw" };
    let uri = format!("file:{}?mode={mode}", percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC));
    let unopened =
        |error| Error::setup(format!("{error}; check that the folder exists and that this user may write to it"));
    let mut connection = AsyncSqliteConnection::establish(&uri).await.map_err(unopened)?;
    connection.batch_execute(&format!("PRAGMA busy_timeout = {}", lock_wait.as_millis())).await?;
    Ok(connection)
}

/// It has no caveat and no directive, and so adds nothing to a plan that has no steps.
pub fn plainest_ddl() -> &'static dyn super::ddl::Ddl {
    SqliteDialect::Bundled.ddl().expect("SQLite has triggers")
}

/// Diesel passes on SQLite's message, but not its code.
pub(super) fn fault_of(message: &str) -> Option<FaultKind> {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    Some(match () {
        () if says(&["database is locked", "table is locked", "schema is locked"]) => FaultKind::Busy,
        () if says(&["no such table", "no such column"]) => FaultKind::Missing,
        () if says(&["constraint failed", "datatype mismatch", "cannot store", "too big"]) => FaultKind::Rejected,
        () if says(&["disk is full", "disk I/O error", "unable to open", "out of memory", "malformed"]) => {
            FaultKind::Outage
        }
        () if says(&[
            "readonly",
            "not a database",
            "syntax error",
            "no such ",
            "cannot modify",
            "cannot UPDATE",
            "unrecognized token",
            "incomplete input",
        ]) =>
        {
            FaultKind::Setup
        }
        () => return None,
    })
}

/// A writer locks the whole file, so waiting for one is the ordinary case here.
pub(super) fn lock_wait(limits: TimeLimits) -> Duration {
    (limits.silence / 2).min(Duration::from_secs(5))
}

pub struct Connection {
    inner: AsyncSqliteConnection,
    preparer: PreparedStatementCache,
    path: PathBuf,
    /// The file that was at the path when it was opened.
    file: Option<(u64, u64)>,
}

impl Connection {
    pub async fn open(path: &Path, limits: TimeLimits) -> Result<Self> {
        let file = crate::platform::file_identity(path);
        let inner = connect(path, false, lock_wait(limits)).await?;
        Ok(Self { inner, preparer: PreparedStatementCache::default(), path: path.into(), file })
    }
}

/// Any other message is the user's own, from RAISE in a database trigger, or an error in their SQL.
fn classed(otherwise: FaultKind) -> impl Fn(diesel::result::Error) -> Error {
    move |error| match fault_of(&error.to_string()) {
        None if otherwise == FaultKind::Rejected => Error::rejected(format!("{}{error}", Error::RAISED)),
        fault => Error::new(fault.unwrap_or(otherwise), error.to_string()),
    }
}

#[async_trait]
impl Driver for Connection {
    fn dialect(&self) -> &'static dyn Dialect {
        &dialect::Sqlite::Bundled
    }

    /// The wrapper's own stream would collect every row first.
    async fn query<'a>(&'a mut self, sql: Sql) -> Result<RowStream<'a>> {
        let statement = self.preparer.statement(sql);
        Ok(pages::stream(|pages| {
            self.inner
                .spawn_blocking(move |connection| read(connection, statement, pages))
                .map_err(classed(FaultKind::Setup))
        }))
    }

    async fn execute(&mut self, sql: Sql) -> Result<u64> {
        let statement = self.preparer.statement(sql);
        let changed = self.inner.spawn_blocking(move |connection| diesel::RunQueryDsl::execute(statement, connection));
        Ok(changed.await.map_err(classed(FaultKind::Rejected))? as u64)
    }

    async fn begin(&mut self, _: Option<Isolation>) -> Result<()> {
        Ok(self.inner.batch_execute("BEGIN IMMEDIATE").await?)
    }

    async fn end(&mut self, commit: bool) -> Result<()> {
        match self.inner.batch_execute(if commit { "COMMIT" } else { "ROLLBACK" }).await {
            // Some errors roll the transaction back by themselves.
            Err(error) if !commit && error.to_string().contains("no transaction is active") => Ok(()),
            result => Ok(result?),
        }
    }

    async fn run(&mut self, statement: &str) -> Result<()> {
        self.inner.batch_execute(statement).await.map_err(classed(FaultKind::Setup))
    }

    async fn ping(&mut self) -> Result<()> {
        Ok(())
    }

    /// As after a restore.
    fn is_stale(&self) -> bool {
        crate::platform::file_identity(&self.path) != self.file
    }
}

fn read(
    connection: &mut SqliteConnection,
    statement: Statement,
    mut pages: RowPageSender,
) -> diesel::QueryResult<Vec<Row>> {
    for row in diesel::RunQueryDsl::load_iter::<AnyRow, DefaultLoadingMode>(statement, connection)? {
        if !pages.push(row?.0) {
            break;
        }
    }
    Ok(pages.last())
}

impl Decode for Sqlite {
    fn decode(mut raw: SqliteValue<'_, '_, '_>) -> deserialize::Result<Value> {
        Ok(match raw.value_type() {
            None => Value::Null,
            Some(SqliteType::Binary) => Value::Bytes(raw.read_blob().into()),
            Some(SqliteType::Float | SqliteType::Double) => Value::Real(raw.read_double()),
            Some(SqliteType::Text) => match raw.read_text() {
                // Reading as text replaces what is not UTF-8.
                text if text.contains('\u{FFFD}') => Value::from_utf8(raw.read_blob()),
                text => Value::text(text),
            },
            Some(_) => Value::Integer(raw.read_long()),
        })
    }
}
