//! Creates and migrates the ledger. Its version table is its own, as Diesel's would be shared
//! with an application in the same database.

use diesel::{ExpressionMethods, QueryDsl};
use diesel_async::{RunQueryDsl, SimpleAsyncConnection};

use super::link::{LedgerBackend, on};
use super::schema::rowcall_version::dsl as versions;
use crate::model::{Error, FaultKind, Result};

macro_rules! migration {
    ($name:literal) => {
        [
            include_str!(concat!("../../migrations/sqlite/", $name)),
            include_str!(concat!("../../migrations/postgres/", $name)),
            include_str!(concat!("../../migrations/mysql/", $name)),
        ]
    };
}

/// In order. MySQL cannot roll DDL back, so each must be safe to run again.
const MIGRATIONS: &[[&str; 3]] = &[
    migration!("0001_ledger.sql"),
    migration!("0002_diagnosis.sql"),
    migration!("0003_set_aside.sql"),
    migration!("0004_operation.sql"),
    migration!("0005_note.sql"),
    migration!("0006_journal.sql"),
];

/// 0 for a ledger that is yet to be created. One from a newer rowcall is refused.
pub async fn version(backend: &mut LedgerBackend) -> Result<usize> {
    let newest = versions::rowcall_version.select(diesel::dsl::max(versions::version));
    let found = match on!(backend, |c| newest.get_result::<Option<i32>>(c)).map_err(Error::from) {
        Err(error) if error.fault == FaultKind::Missing => 0,
        found => found?.unwrap_or(0).unsigned_abs() as usize,
    };
    let known = MIGRATIONS.len();
    if found > known {
        let message =
            format!("a newer rowcall wrote it (format {found}; this one reads up to {known}); upgrade rowcall");
        return Err(Error::new(FaultKind::Halt, message));
    }
    Ok(found)
}

/// Runners that start at the same moment take turns. On an error the connection is closed,
/// which frees the lock.
pub async fn bring_up_to_date(backend: &mut LedgerBackend) -> Result<()> {
    if version(backend).await? == MIGRATIONS.len() {
        return Ok(());
    }
    let (place, lock, unlock) = match backend {
        LedgerBackend::Sqlite(_) => (0, "BEGIN IMMEDIATE", "COMMIT"),
        LedgerBackend::Postgres(client) => {
            client.begin(None, "").await?;
            (1, "SELECT pg_advisory_xact_lock(32210693221411948)", "")
        }
        LedgerBackend::Mysql(_) => (2, "DO GET_LOCK('rowcall_migration', 600)", "DO RELEASE_LOCK('rowcall_migration')"),
    };
    for statement in [lock, "CREATE TABLE IF NOT EXISTS rowcall_version (version INTEGER NOT NULL PRIMARY KEY)"] {
        on!(&mut *backend, |c| c.batch_execute(statement)).map_err(|error| match Error::from(error) {
            error if error.fault == FaultKind::Setup => error.advise("the ledger's user must be able to create tables"),
            error => error,
        })?;
    }
    let applied = version(backend).await?;
    for (number, migration) in (1..).zip(MIGRATIONS).skip(applied) {
        on!(&mut *backend, |c| c.batch_execute(migration[place]))?;
        let note = diesel::insert_into(versions::rowcall_version).values(versions::version.eq(number));
        on!(&mut *backend, |c| note.execute(c))?;
    }
    Ok(match backend {
        LedgerBackend::Postgres(client) => client.end(true).await,
        other => on!(other, |c| c.batch_execute(unlock)),
    }?)
}
