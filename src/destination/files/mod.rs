//! Writes each firing as files, one for each table, and succeeds once they are all durable.

mod cell;
mod draft;
mod parquet;
mod sequence;
mod store;
mod table;
mod text;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::payload::{PayloadLayout, PayloadSize};
use super::{Destination, FiringRequest, FiringResult, vacated};
use crate::config::FilesSettings;
use crate::db::Database;
use crate::model::{DestinationAnswer, Error, Finding, Outcome, Result};
use draft::FileDraft;
use sequence::SequenceNumbers;
use store::FileStore;
use table::TableFiles;

/// So many files are encoded and stored side by side.
const AT_ONCE: usize = 8;

pub struct FilesDestination {
    settings: FilesSettings,
    /// The watched one.
    database: Arc<Database>,
    store: Box<dyn FileStore>,
    /// Each table's folder, by the name that a receiver is told.
    folders: Mutex<HashMap<String, String>>,
}

impl FilesDestination {
    pub fn new(settings: &FilesSettings, database: Arc<Database>) -> Self {
        Self { settings: settings.clone(), database, store: store::at(&settings.place), folders: Mutex::default() }
    }

    fn named(&self, error: impl std::fmt::Display) -> String {
        format!("writing to {}: {error}", self.settings.place.shown())
    }

    /// The table's name with its schema, as the catalog spells both. A query has its trigger's name.
    async fn folder_of(&self, form: &PayloadLayout) -> Result<String> {
        let folders = || self.folders.lock().expect("no panic under the lock");
        let known = folders().get(&form.table_name()).cloned();
        if let Some(folder) = known {
            return Ok(folder);
        }
        let parts = match form.layout.table(&form.trigger) {
            None => vec![form.trigger.name.clone()],
            Some(name) => {
                let has_exact_name = form.layout.member.is_some() && name.schema.is_some();
                let found = if has_exact_name { None } else { self.database.session().await?.find_table(name).await? };
                let written = name.schema.as_ref().map(|schema| schema.text.clone());
                let (schema, table) =
                    found.map_or((written, name.name.text.clone()), |table| (table.schema, table.name));
                vec![schema.unwrap_or(self.database.settings.endpoint.default_schema().into()), table]
            }
        };
        let folder = table::segment(&parts);
        folders().insert(form.table_name(), folder.clone());
        Ok(folder)
    }

    /// Each with its path.
    async fn drafts(&self, firing: &FiringRequest<'_>) -> Result<Vec<(String, FileDraft)>> {
        let contents = firing.contents;
        let mut tables = Vec::new();
        for (place, form) in contents.forms.iter().enumerate() {
            let taken_again = vacated::taken_again(firing, place).await?;
            tables.push(TableFiles::new(&self.settings, form, self.folder_of(form).await?, taken_again));
        }
        let mut ids = Vec::with_capacity(firing.places.len());
        contents.spool.replay(firing.places, |place, change| {
            ids.push(contents.uuid_of(place, change));
            Ok(true)
        })?;
        let sequence = SequenceNumbers::give(firing.lease.ledger(), &contents.trigger().name, &ids).await?;
        let mut numbered = ids.iter().zip(&sequence.numbers);
        contents.spool.replay(firing.places, |_, change| {
            let (id, number) = numbered.next().expect("one for each change");
            tables[change.table].add(contents, change, *id, *number).map(|()| true)
        })?;
        Ok(tables.into_iter().flat_map(|table| table.into_drafts(sequence.time)).collect())
    }

    /// Returns their bytes.
    async fn store_all(&self, drafts: Vec<(String, FileDraft)>) -> Result<u64> {
        let compression = self.settings.compression;
        let store = |(path, draft): (String, FileDraft)| async move {
            let encoding = tokio::task::spawn_blocking(move || draft.encoded(compression));
            let bytes = encoding.await.map_err(|panic| Error::outage(format!("a bug in rowcall: {panic}")))??;
            let size = bytes.len() as u64;
            self.store.create(&path, bytes).await.map(|()| size)
        };
        let sizes = stream::iter(drafts).map(store).buffer_unordered(AT_ONCE);
        sizes.try_fold(0, async |all, size| Ok(all + size)).await
    }
}

#[async_trait]
impl Destination for FilesDestination {
    async fn check(&self, form: Option<&PayloadLayout>) -> Result<Vec<Finding>> {
        let mut findings = self.store.check().await.map_err(|error| Error::new(error.fault, self.named(error)))?;
        findings.extend(form.into_iter().flat_map(table::renamed_columns));
        Ok(findings)
    }

    async fn send(&self, firing: &FiringRequest<'_>) -> Result<Vec<FiringResult>> {
        let drafts = Box::pin(self.drafts(firing)).await?;
        // Not from memory: a runner that has lost its lease may have numbered old states after another's newer ones.
        firing.lease.confirm().await?;
        crate::failpoint::reach("written");
        let stored = firing.in_time_or_unknown(Box::pin(self.store_all(drafts)), |reason| self.named(reason)).await;
        let size = PayloadSize { rows: firing.places.len(), bytes: *stored.as_ref().unwrap_or(&0) };
        Ok(FiringResult::of(size, stored.err().unwrap_or(DestinationAnswer::new(Outcome::Success, ""))))
    }
}
