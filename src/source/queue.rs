//! The table is a conduit: rows are deleted once they are delivered.

use async_trait::async_trait;

use super::poll::KeptPoll;
use super::selection::Selection;
use super::unmarked::{Disposal, Events, Unmarked};
use super::{Backlog, Batch, Context, Diagnosis, Passing, Source};
use crate::config::QueueSettings;
use crate::db::Session;
use crate::ledger::Diagnosed;
use crate::model::{Finding, Result};

pub struct Queue {
    context: Context,
    settings: QueueSettings,
    poll: KeptPoll,
}

impl Queue {
    pub fn new(context: Context, settings: &QueueSettings) -> Self {
        Self { context, settings: settings.clone(), poll: KeptPoll::default() }
    }

    async fn batch(&self, session: &mut Session) -> Result<Unmarked<'_>> {
        let selection = Selection::resolve(session, &self.settings.table).await?;
        selection.require_writable()?;
        let column = self.settings.event_column.as_ref().map(|name| selection.table.column(name)).transpose()?;
        let events = Events::of(column, &self.context.trigger);
        let filter = selection.narrowed(events.watched(&selection.table, &self.context.trigger));
        let passing = self.context.passing(&selection.key, Passing::Free)?;
        Ok(Unmarked::new(&self.context, selection, filter, events, Disposal::Delete, passing))
    }
}

#[async_trait]
impl Source for Queue {
    fn context(&self) -> &Context {
        &self.context
    }

    async fn poll(&self) -> Result<bool> {
        let make = || async { Ok(self.batch(&mut self.context.database.session().await?).await?.existence()) };
        Ok(!self.poll.rows(&self.context, &self.settings.table.name, make).await?.is_empty())
    }

    async fn open(&self) -> Result<Box<dyn Batch + '_>> {
        Ok(Box::new(self.batch(&mut self.context.database.session().await?).await?))
    }

    async fn diagnose(&self, _: &Diagnosed) -> Result<Diagnosis> {
        let session = &mut self.context.database.session().await?;
        let table = self.batch(session).await?.selection.table;
        // Rows are locked before they are deleted, which a policy takes for an update.
        Ok(Diagnosis::of(table.dialect.hidden_rows(session, &table, &["SELECT", "UPDATE", "DELETE"]).await?))
    }

    async fn check(&self) -> Result<Vec<Finding>> {
        let session = &mut self.context.database.session().await?;
        let batch = self.batch(session).await?;
        batch.try_rights(session).await?;
        let (selection, mut findings) = (&batch.selection, Vec::from_iter(batch.selection.waits_for_locks(session)));
        if selection.order().is_none() {
            findings.push(Finding::warning(format!(
                "{} has no key, so its rows come in no fixed order; set `order-by`",
                selection.table.name
            )));
        }
        if !selection.has_unique_key() {
            let drawback = selection
                .table
                .dialect
                .keyless_drawback()
                .filter(|_| selection.table.is_lockable)
                .map(|drawback| format!(", and {drawback}"))
                .unwrap_or_default();
            findings.push(Finding::note(format!(
                "with no primary key, each row is deleted by a statement of its own, which is slow{drawback}"
            )));
        }
        Ok(findings)
    }

    async fn backlog(&self) -> Result<Backlog> {
        let session = &mut self.context.database.session().await?;
        self.batch(session).await?.backlog(session).await
    }
}
