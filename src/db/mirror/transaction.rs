//! The transaction that a copy is written in. Its server can run one statement while the next is being made.

use tokio_util::task::AbortOnDropHandle;

use super::CopyDialect;
use crate::db::{Session, Sql, sql};
use crate::model::{Error, Result};

/// Dropped, it rolls back.
pub struct CopyTransaction {
    /// None while `running` has it.
    session: Option<Session>,
    running: Option<AbortOnDropHandle<(Session, Result<u64>)>>,
    /// The most bytes that a row may have.
    pub largest_row: usize,
}

/// Begins a transaction in which values are written, and read, as a copy has them.
pub async fn begin(session: &mut Session, mirror: &dyn CopyDialect) -> Result<()> {
    session.begin().await?;
    for statement in mirror.preamble().into_iter().chain(session.dialect().as_application()) {
        session.execute(sql!(statement)).await?;
    }
    Ok(())
}

impl CopyTransaction {
    pub async fn begin(mut session: Session, mirror: &dyn CopyDialect) -> Result<Self> {
        begin(&mut session, mirror).await?;
        let largest_row = match mirror.largest_statement() {
            Some(query) => session.value(sql!(query)).await?.as_integer().map_or(usize::MAX, |bytes| bytes as usize),
            None => usize::MAX,
        };
        Ok(Self { session: Some(session), running: None, largest_row })
    }

    /// Waits for the statement that runs, and fails if that has.
    pub async fn session(&mut self) -> Result<&mut Session> {
        if let Some(running) = self.running.take()
            && let Ok((session, executed)) = running.await
        {
            self.session = Some(session);
            executed?;
        }
        self.session.as_mut().ok_or_else(|| Error::outage("a bug in rowcall has ended the copy's transaction"))
    }

    /// Returns before `statement` has ended.
    pub(super) async fn start(&mut self, statement: Sql) -> Result<()> {
        self.session().await?;
        let mut session = self.session.take().expect("it was just there");
        self.running = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let executed = session.execute(statement).await;
            (session, executed)
        })));
        // Else the new task would wait on this thread, behind the work that it is to go beside.
        tokio::task::yield_now().await;
        Ok(())
    }

    pub async fn commit(mut self) -> Result<()> {
        self.session().await?.commit().await
    }

    /// Keeps the connection, as the search for a bad row goes on.
    pub async fn roll_back(mut self) {
        self.session().await.ok();
        if let Some(mut session) = self.session {
            session.rollback().await.ok();
        }
    }
}
