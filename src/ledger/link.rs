//! One connection to the ledger, on whichever database holds it.

use std::borrow::BorrowMut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use diesel::sql_types::BigInt;
use diesel_async::{AsyncMysqlConnection, RunQueryDsl, SimpleAsyncConnection};
use futures_util::FutureExt;

use super::migrate;
use crate::config::{Config, Endpoint};
use crate::db::pool::{Connect, PooledConnection, within};
use crate::db::sqlite::AsyncSqliteConnection;
use crate::db::{HostChooser, SignInGuard, Sql, Statement, TimeLimits, mysql, postgres, sqlite};
use crate::model::{Error, FaultKind, Result};

#[expect(clippy::large_enum_variant, reason = "there are only a few, and they stay in their pool")]
pub enum LedgerBackend {
    Sqlite(AsyncSqliteConnection),
    Postgres(postgres::Client),
    Mysql(AsyncMysqlConnection),
}

/// Nearly every future holds the ledger. With the drivers' types in sight, the compiler proves for each one anew
/// that all their parts are `Send`, which is slow. So connections and queries go by `dyn`.
type OpaqueConnection = Box<dyn BorrowMut<LedgerBackend> + Send>;

impl LedgerBackend {
    async fn begin(&mut self, limits: TimeLimits) -> Result<()> {
        Ok(match self {
            Self::Sqlite(connection) => connection.batch_execute("BEGIN IMMEDIATE").await,
            Self::Postgres(client) => client.begin(None, "").await,
            Self::Mysql(connection) => connection.batch_execute(&mysql::begin(limits, None)).await,
        }?)
    }

    async fn commit(&mut self) -> Result<()> {
        Ok(match self {
            Self::Sqlite(connection) => connection.batch_execute("COMMIT").await,
            Self::Postgres(client) => client.end(true).await,
            Self::Mysql(connection) => connection.batch_execute(&mysql::end(true)).await,
        }?)
    }
}

/// Awaits one Diesel query, written once, on a [`LedgerBackend`].
macro_rules! on {
    ($backend:expr, |$connection:ident| $query:expr) => {
        match $backend {
            $crate::ledger::link::LedgerBackend::Sqlite($connection) => $query.await,
            $crate::ledger::link::LedgerBackend::Postgres(client) => match client.enter().await {
                Ok(is_alone) => {
                    let $connection = &mut client.inner;
                    let result = $query.await;
                    client.leave(is_alone, result).await
                }
                Err(error) => Err(error),
            },
            $crate::ledger::link::LedgerBackend::Mysql($connection) => $query.await,
        }
    };
}

/// Like `on!`, on a [`LedgerConnection`] and within its time limit.
macro_rules! run {
    ($link:expr, |$connection:ident| $query:expr) => {{
        let query = async {
            let (silence, backend) = $link.start();
            let query = async { Ok($crate::ledger::link::on!(backend, |$connection| $query)?) };
            $crate::db::pool::within(silence, query).await
        };
        let result = futures_util::FutureExt::boxed(query).await;
        $link.done(result)
    }};
}
pub(super) use {on, run};

pub struct Connector {
    pub endpoint: Endpoint,
    pub limits: TimeLimits,
    pub synced: Arc<AtomicBool>,
    pub creates: bool,
    pub hosts: HostChooser,
    pub sign_in: SignInGuard,
}

impl Connector {
    pub fn new(config: &Config) -> Self {
        let silence = config.lease.clamp(Duration::from_secs(10), Duration::from_secs(30));
        Self {
            endpoint: config.ledger.clone(),
            limits: TimeLimits { lock_wait: silence / 2, ..TimeLimits::new(silence, config.lease) },
            synced: Arc::new(config.relies_on_every_ledger_write().into()),
            creates: true,
            hosts: HostChooser::default(),
            sign_in: SignInGuard::default(),
        }
    }

    async fn open(&self) -> Result<LedgerBackend> {
        self.sign_in.with(&self.endpoint, self.dial()).await
    }

    async fn dial(&self) -> Result<LedgerBackend> {
        Ok(match &self.endpoint {
            Endpoint::Sqlite(path) => {
                if self.creates {
                    super::private::make_private(path);
                }
                LedgerBackend::Sqlite(sqlite::connect(path, true, self.limits.lock_wait).await?)
            }
            Endpoint::Postgres(server) => {
                LedgerBackend::Postgres(postgres::Client::connect(server, &self.hosts, self.limits).await?)
            }
            Endpoint::Mysql(server) => LedgerBackend::Mysql(mysql::connect(server, &self.hosts, self.limits).await?.0),
            Endpoint::Bridged(_) => unreachable!("`ledger.url` takes no ODBC or JDBC"),
        })
    }

    pub async fn inspect(&self) -> Result<bool> {
        if let Endpoint::Sqlite(path) = &self.endpoint {
            let folder = path.parent().unwrap_or(path);
            if !path.exists() {
                let unwritable =
                    |error| Error::setup(format!("cannot write to {}: {error}; set `ledger.url`", folder.display()));
                return crate::platform::require_writable(folder).map(|()| false).map_err(unwritable);
            }
        }
        within(self.limits.silence, async { Ok(migrate::version(&mut self.open().await?).await? > 0) }).await
    }
}

#[async_trait]
impl Connect for Connector {
    type Connection = OpaqueConnection;

    async fn connect(&self) -> Result<OpaqueConnection> {
        let mut backend: LedgerBackend = match &self.endpoint {
            _ if self.creates => self.open().await?,
            Endpoint::Sqlite(path) if !path.exists() => stand_in().await?,
            // Migrating it would lock out the older runners that may still be at work on it.
            _ if self.inspect().await? => return Ok(Box::new(self.open().await?)),
            _ => stand_in().await?,
        };
        migrate::bring_up_to_date(&mut backend).await?;
        if let LedgerBackend::Sqlite(connection) = &mut backend {
            let sync = if self.synced.load(Relaxed) { "FULL" } else { "NORMAL" };
            let settings = format!("PRAGMA journal_mode = WAL; PRAGMA synchronous = {sync}");
            // Changing the journal mode does not wait for a runner that starts at the same moment.
            while let Err(error) = connection.batch_execute(&settings).await.map_err(Error::from) {
                if error.fault != FaultKind::Busy {
                    return Err(error);
                }
                tokio::time::sleep(Duration::from_millis(fastrand::u64(5..50))).await;
            }
        }
        Ok(Box::new(backend))
    }

    async fn ping(hidden: &mut OpaqueConnection) -> Result<()> {
        let backend = (**hidden).borrow_mut();
        if let LedgerBackend::Sqlite(_) = backend {
            return Ok(());
        }
        // A newer rowcall may have migrated the ledger meanwhile.
        migrate::version(backend).await.map(drop)
    }
}

#[cfg(not(test))]
fn own_clock() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// The runtime's, which a simulation pauses.
#[cfg(test)]
fn own_clock() -> i64 {
    static START: std::sync::LazyLock<std::time::Instant> = std::sync::LazyLock::new(std::time::Instant::now);
    1_000_000 + super::millis(tokio::time::Instant::now().into_std().saturating_duration_since(*START))
}

/// An empty ledger in memory.
async fn stand_in() -> Result<LedgerBackend> {
    let connection = <AsyncSqliteConnection as diesel_async::AsyncConnection>::establish(":memory:").await;
    Ok(LedgerBackend::Sqlite(connection.map_err(|error| Error::outage(error.to_string()))?))
}

/// Dropped within a transaction, it closes its connection, which rolls back.
pub struct LedgerConnection {
    pooled: PooledConnection<Connector>,
    limits: TimeLimits,
    in_transaction: bool,
}

impl LedgerConnection {
    pub fn new(pooled: PooledConnection<Connector>, limits: TimeLimits) -> Self {
        Self { pooled, limits, in_transaction: false }
    }

    pub fn start(&mut self) -> (Duration, &mut LedgerBackend) {
        (self.limits.silence, (**self.pooled.start()).borrow_mut())
    }

    pub fn done<T>(&mut self, result: Result<T>) -> Result<T> {
        self.pooled.done(result).map_err(|error| {
            // A missing table here says nothing of the watched one, and a busy ledger is one that is stuck.
            let fault = if error.fault == FaultKind::Rejected { FaultKind::Rejected } else { FaultKind::Outage };
            self.in_transaction |= error.fault == FaultKind::Missing;
            Error::new(fault, format!("using the ledger: {error}"))
        })
    }

    pub async fn format(&mut self) -> Result<usize> {
        let found = within(self.limits.silence, migrate::version(self.start().1).boxed()).await;
        self.done(found)
    }

    fn backend(&self) -> &LedgerBackend {
        (**self.pooled.connection()).borrow()
    }

    pub fn is_mysql(&self) -> bool {
        matches!(self.backend(), LedgerBackend::Mysql(_))
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.backend(), LedgerBackend::Postgres(_))
    }

    pub async fn now(&mut self) -> Result<i64> {
        let clock = match self.backend() {
            LedgerBackend::Sqlite(_) => return Ok(own_clock()),
            LedgerBackend::Postgres(_) => "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS bigint)",
            LedgerBackend::Mysql(_) => "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000",
        };
        run!(self, |c| diesel::select(diesel::dsl::sql::<BigInt>(clock)).get_result::<i64>(c))
    }

    pub async fn execute(&mut self, sql: Sql) -> Result<usize> {
        run!(self, |c| Statement::once(sql).execute(c))
    }

    pub fn close(mut self) {
        self.pooled.discard();
    }

    pub async fn begin(&mut self) -> Result<()> {
        self.in_transaction = true;
        let limits = self.limits;
        let begun = within(limits.silence, self.start().1.begin(limits).boxed()).await;
        self.done(begun)
    }

    pub async fn commit(mut self) -> Result<()> {
        let committed = within(self.limits.silence, self.start().1.commit().boxed()).await;
        self.done(committed)?;
        self.in_transaction = false;
        Ok(())
    }
}

impl Drop for LedgerConnection {
    fn drop(&mut self) {
        if self.in_transaction {
            self.pooled.discard();
        }
    }
}

/// False if an insert met a row with the same key.
pub fn inserted(result: Result<usize>) -> Result<bool> {
    match result {
        Err(error) if error.fault == FaultKind::Rejected => Ok(false),
        result => result.map(|_| true),
    }
}
