//! A circular buffer of keys, which many tables and readers may share.

mod buffer;
mod install;
mod reader;

use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use super::roles::{Diagnose, Install, Seek};
use super::selection::TableSelection;
use super::{Backlog, BatchReader, Diagnosis, Source, SourceContext, stored};
use crate::config::{RingSettings, StartPosition};
use crate::db::{Database, Session};
use crate::ledger::{Checkpoint, StoredDiagnosis};
use crate::model::{Error, ErrorContext, Finding, Result};
use buffer::{RingBuffer, RingPosition};

const PART: i64 = 0;

pub struct RingSource {
    context: SourceContext,
    settings: RingSettings,
    /// Where the ring's own tables are.
    database: Arc<Database>,
    /// Kept between polls, so that an idle one reads only HEAD and the last slot taken.
    buffer: Mutex<Option<RingBuffer>>,
}

impl RingSource {
    pub fn new(context: SourceContext, settings: &RingSettings, database: Arc<Database>) -> Self {
        Self { context, settings: settings.clone(), database, buffer: Mutex::default() }
    }

    async fn ring_session(&self) -> Result<Session> {
        self.database.session().await
    }

    async fn buffer(&self) -> Result<RingBuffer> {
        RingBuffer::resolve(&mut self.ring_session().await?, &self.settings).await.doing(|| "opening the ring".into())
    }

    async fn selection(&self) -> Result<Option<TableSelection>> {
        let Some(settings) = &self.settings.table else { return Ok(None) };
        TableSelection::resolve(&mut self.context.database.session().await?, settings).await.map(Some)
    }

    async fn stored(&self, buffer: &RingBuffer) -> Result<Option<RingPosition>> {
        let name = &self.context.trigger.name;
        let Some(bytes) = self.context.ledger.position(name, PART).await? else { return Ok(None) };
        let position: RingPosition = stored::decode(&bytes, name)?;
        if position.identity == buffer.slots.name { Ok(Some(position)) } else { Err(stored::foreign(name)) }
    }

    /// The position as of now, or None after an overrun.
    async fn current(&self, buffer: &RingBuffer, stored: Option<&RingPosition>) -> Result<Option<RingPosition>> {
        let session = &mut self.ring_session().await?;
        match stored {
            Some(position) => buffer.catch_up(session, position).await,
            None => buffer.start(session, self.settings.start == StartPosition::Beginning).await.map(Some),
        }
    }
}

#[async_trait]
impl Source for RingSource {
    fn context(&self) -> &SourceContext {
        &self.context
    }

    async fn poll(&self) -> Result<bool> {
        let kept = self.buffer.lock().expect("no panic under the lock").take();
        let buffer = match kept {
            Some(buffer) => buffer,
            None => self.buffer().await?,
        };
        let Some(stored) = self.stored(&buffer).await? else { return Ok(true) };
        let current = self.current(&buffer, Some(&stored)).await?;
        *self.buffer.lock().expect("no panic under the lock") = Some(buffer);
        Ok(current.is_none_or(|position| position.behind > 0 || position.resync.is_some()))
    }

    async fn open(&self) -> Result<Box<dyn BatchReader + '_>> {
        Ok(Box::new(reader::RingReader::new(self, self.buffer().await?, self.selection().await?).await?))
    }

    /// The unread slots, other tables' among them.
    async fn backlog(&self) -> Result<Backlog> {
        let buffer = self.buffer().await?;
        let stored = self.stored(&buffer).await?;
        let behind = self.current(&buffer, stored.as_ref()).await?.map(|position| position.behind);
        Ok(Backlog {
            waiting: behind.or(stored.map(|position| position.head.size)).unwrap_or(0).unsigned_abs(),
            ..Backlog::default()
        })
    }

    fn installer(&self) -> &dyn Install {
        self
    }

    fn seeker(&self) -> Option<&dyn Seek> {
        Some(self)
    }
}

#[async_trait]
impl Diagnose for RingSource {
    async fn diagnose(&self, before: &StoredDiagnosis) -> Result<Diagnosis> {
        let Some(selection) = self.selection().await? else { return Ok(Diagnosis::default()) };
        let mut diagnosis = match self.settings.connection {
            None => self.diagnose_writers(&selection, before).await?,
            Some(_) => Diagnosis::default(),
        };
        let table = &selection.table;
        let session = &mut self.context.database.session().await?;
        diagnosis.findings.extend(table.dialect.hidden_rows(session, table, &["SELECT"]).await?);
        Ok(diagnosis)
    }

    async fn check(&self) -> Result<Vec<Finding>> {
        let buffer = self.buffer().await?;
        let selection = self.selection().await?;
        reader::RingReader::new(self, buffer.clone(), selection.clone()).await?;
        let slots = TableSelection::whole(buffer.slots.clone(), Vec::new());
        let mut findings = Vec::from_iter(slots.table.missing_index(buffer.index(), "every poll reads the whole ring"));
        if self.current(&buffer, self.stored(&buffer).await?.as_ref()).await?.is_none() {
            findings.push(Finding::warning("the ring filled up and unread slots were overwritten, so changes are lost; `ring.on-overrun` decides what happens next"));
        }
        if !buffer.has_counter() {
            findings.push(Finding::note(
                "this ring has no counter, so an overrun cannot be seen if it rewrites the last slot that rowcall read with the same contents",
            ));
        }
        if let Some(selection) = &selection {
            selection.try_reading(&mut self.context.database.session().await?).await?;
        }
        Ok(findings)
    }
}

#[async_trait]
impl Seek for RingSource {
    async fn position(&self) -> Result<Option<String>> {
        Ok(self
            .stored(&self.buffer().await?)
            .await?
            .map(|position| if position.seal.is_some() { position.slot(0).to_string() } else { "beginning".into() }))
    }

    /// Its writers start now, and so must its reader.
    async fn installed_position(&self) -> Result<Option<Checkpoint>> {
        self.first_position(None).await
    }

    async fn first_position(&self, start: Option<&StartPosition>) -> Result<Option<Checkpoint>> {
        let buffer = self.buffer().await?;
        let start = match start {
            Some(StartPosition::After(_)) => {
                return Err(Error::setup("a ring's position can be set to `now` or `beginning`"));
            }
            None if self.stored(&buffer).await?.is_some() => return Ok(None),
            start => start.unwrap_or(&self.settings.start),
        };
        let position = buffer.start(&mut self.ring_session().await?, *start == StartPosition::Beginning).await?;
        Ok(Some(Checkpoint { put: vec![(PART, stored::encode(&position))], afresh: true, ..Checkpoint::default() }))
    }
}
