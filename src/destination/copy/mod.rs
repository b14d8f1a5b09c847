//! Keeps a table in another database equal to the source's.

mod batch;
mod columns;
mod indexes;
mod new_table;
mod ownership;
mod present;
mod shape;
mod twin;
mod writer;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;

pub use twin::{ComparableRow, ComparedTable, SourceScope, TablePair};

use super::payload::{PayloadLayout, PayloadSize};
use super::{Destination, FiringRequest, FiringResult};
use crate::config::{CopySettings, Endpoint, OnDrift, Trigger};
use crate::db::mirror::{self, CopyDialect, OwnershipMark, RequiredColumn};
use crate::db::{AutoFill, Column, Database, Databases, Table, sql, sqlite};
use crate::model::{
    DestinationAnswer, Error, ErrorContext, Event, FaultKind, Finding, Identifier, Outcome, Result, TableName,
};
use crate::platform::{self, FileAccess};
use columns::CopyColumns;
use shape::{ColumnWidening, CopyMigration};

pub struct TableCopy {
    trigger: Arc<Trigger>,
    settings: CopySettings,
    database: Arc<Database>,
    /// Only read.
    watched: Arc<Database>,
}

/// The copy as it is now.
struct ExistingCopy {
    mirror: &'static dyn CopyDialect,
    columns: CopyColumns,
    /// With no columns, if it does not exist.
    table: Table,
    /// Its comment says that `install` made it.
    is_own: bool,
    /// Another trigger writes the rows of another table to it.
    is_shared: bool,
    /// `ready` has just given it another key, and taken out the rows that this does not tell apart.
    has_lost_rows: bool,
}

impl ExistingCopy {
    fn lacks(&self, wanted: &RequiredColumn) -> bool {
        !wanted.is_gone && wanted.find_in(&self.table).is_none()
    }

    fn lacking(&self) -> impl Iterator<Item = &RequiredColumn> {
        self.columns.wanted.iter().filter(|wanted| self.lacks(wanted))
    }

    /// The places of the wanted columns that can be written, with the table's own. The key's come first.
    fn writable(&self) -> Vec<(usize, &Column)> {
        let CopyColumns { wanted, key, .. } = &self.columns;
        let places = key.iter().copied().chain((0..wanted.len()).filter(|place| !key.contains(place)));
        let found = places.filter_map(|place| Some((place, wanted[place].find_in(&self.table)?)));
        found.filter(|(place, column)| key.contains(place) || !column.is_generated()).collect()
    }

    fn pairs(&self) -> Vec<(&RequiredColumn, &Column)> {
        self.writable().into_iter().map(|(place, column)| (&self.columns.wanted[place], column)).collect()
    }
}

impl TableCopy {
    /// It changes their sessions' settings, so no source may use `databases`.
    pub fn new(trigger: &Arc<Trigger>, settings: &CopySettings, databases: &Databases) -> Self {
        let database = databases[&settings.connection].clone();
        let watched = databases[&trigger.connection].clone();
        Self { trigger: trigger.clone(), settings: settings.clone(), database, watched }
    }

    /// One of several keeps its name, without its schema, unless a rule gives it another.
    pub fn name_of(&self, form: &PayloadLayout) -> TableName {
        let own = |member: &crate::spool::MemberTable| {
            // As for a column's name.
            let quoted = matches!(self.watched.settings.endpoint, Endpoint::Postgres(_));
            let plain = TableName { schema: None, name: Identifier { text: member.name.name.text.clone(), quoted } };
            self.trigger.rules.setting_of(&member.name, |rule| rule.copy_table.clone()).unwrap_or(plain)
        };
        form.layout
            .member
            .as_ref()
            .map(own)
            .or(self.settings.table.clone())
            .expect("the configuration names the copy of one table")
    }

    fn doing(&self, form: &PayloadLayout) -> String {
        format!("copying to {} on {}", self.name_of(form).plain(), self.settings.connection)
    }

    /// The SQLite file that the copy is to be in, if that is yet to be created.
    fn missing_file(&self) -> Option<&Path> {
        let Endpoint::Sqlite(path) = &self.database.settings.endpoint else { return None };
        Some(path.as_path()).filter(|path| !path.exists())
    }

    async fn table(&self, name: &TableName) -> Result<Table> {
        if self.missing_file().is_some() {
            return Ok(sqlite::planned_table(name));
        }
        let session = &mut self.database.session().await?;
        match session.find_table(name).await? {
            Some(table) => Ok(table),
            None => session.planned_table(name).await,
        }
    }

    /// Two URLs may lead to one database.
    async fn is_the_source(&self, form: &PayloadLayout, table: &Table) -> Result<bool> {
        let Some(name) = form.layout.table(&self.trigger).filter(|_| !table.columns.is_empty()) else {
            return Ok(false);
        };
        if !self.database.origin().await?.is_same_as(&self.watched.origin().await?) {
            return Ok(false);
        }
        let watched = self.watched.session().await?.find_table(name).await?;
        Ok(watched.is_some_and(|watched| watched.reference == table.reference))
    }

    async fn find(&self, form: &PayloadLayout) -> Result<ExistingCopy> {
        let table = self.table(&self.name_of(form)).await?;
        let from = &self.watched.settings.endpoint;
        let mirror = table.dialect.mirror().expect("the configuration allows no other database");
        let columns = CopyColumns::of(form, &self.settings, mirror, from, &self.database.settings.endpoint)?;
        let mut mark = None;
        if !table.columns.is_empty() {
            mark = OwnershipMark::of(&mut self.database.session().await?, mirror, &table).await?;
        }
        if mark.is_some() {
            columns.require_mode_of(&table)?;
        }
        let is_shared = self.is_shared(form, &table, mark.as_ref()).await?;
        let found = ExistingCopy { mirror, columns, table, is_own: mark.is_some(), is_shared, has_lost_rows: false };
        let is_gone = |place: &usize| found.exists() && found.columns.wanted[*place].is_gone;
        let keeps_its_key = found.exists() && (!found.is_own || is_shared);
        let lacks_key = |place: &usize| found.columns.wanted[*place].find_in(&found.table).is_none();
        if let Some(why) = &found.table.unwritable {
            return Err(Error::setup(why));
        } else if self.is_the_source(form, &found.table).await? {
            return Err(Error::setup("the table would be copied onto itself; name another in `copy.table`"));
        } else if let Some(long) =
            found.lacking().find(|wanted| wanted.name.text.len() > found.table.dialect.longest_name())
        {
            return Err(Error::setup(format!(
                "the name {} is too long for that database; leave it out of `columns`",
                long.name.text
            )));
        } else if let Some(place) =
            found.columns.key.iter().find(|place| lacks_key(place) && (keeps_its_key || is_gone(place)))
        {
            let name = &found.columns.wanted[*place].name.text;
            return Err(Error::setup(format!(
                "it lacks {name}, which is part of the key; rename its column, or name another `copy.table`"
            )));
        }
        Ok(found)
    }

    async fn reshaping(&self, form: &PayloadLayout, widening: ColumnWidening) -> Result<CopyMigration> {
        let found = self.find(form).await?;
        if !found.exists() {
            return Ok(found.creation(&self.mark(form).await?));
        }
        found.reshaping(&mut self.database.session().await?, widening).await
    }

    /// The statements that `install` would run.
    pub async fn plan(&self, form: &PayloadLayout) -> Result<Vec<String>> {
        Ok(self.reshaping(form, ColumnWidening::Closest).await.doing(|| self.doing(form))?.statements)
    }

    pub async fn install(&self, plan: &[String]) -> Result<()> {
        if let Some(path) = self.missing_file() {
            let creating = || format!("creating {}", path.display());
            match platform::create_file(path, FileAccess::Owner) {
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
                created => drop(created.doing(creating)?),
            }
            // In any other mode its readers and rowcall would lock each other out.
            self.database.session().await?.run("PRAGMA journal_mode = WAL").await.doing(creating)?;
        }
        for statement in plan {
            self.database
                .session()
                .await?
                .run(statement)
                .await
                .doing(|| format!("changing the schema on {}", self.settings.connection))?;
        }
        Ok(())
    }

    fn drift(&self, found: &ExistingCopy) -> Option<String> {
        let name = &self.trigger.name;
        let lacking = Vec::from_iter(found.lacking().map(|wanted| wanted.name.text.as_str()));
        match found.table.columns.is_empty() {
            true => Some(format!("the table does not exist; `rowcall install {name}` creates it")),
            false if lacking.is_empty() => None,
            false => Some(format!(
                "the table lacks {}; to add what is missing, run `rowcall install {name}` or set `on-drift = repair`",
                lacking.join(", ")
            )),
        }
    }

    async fn findings(&self, form: &PayloadLayout) -> Result<Vec<Finding>> {
        let found = self.find(form).await?;
        let mut findings = Vec::new();
        self.require_types_matched(std::slice::from_ref(form), false)?;
        if self.settings.has_indexes
            && let Some(lacking @ 1..) = self.lacking_indexes(form).await?.map(|statements| statements.len())
        {
            let note = format!(
                "{}: it lacks {lacking} of its source's indexes, which a runner makes once it has caught up",
                self.doing(form)
            );
            findings.push(Finding::note(note));
        }
        let unwatched = [Event::Update, Event::Delete].into_iter().filter(|event| !self.trigger.events.contains(event));
        let unwatched = Vec::from_iter(unwatched.map(Event::name)).join(" and ");
        if !unwatched.is_empty() && self.trigger.source.tells_events() {
            findings
                .push(Finding::warning(format!("`events` leaves out {unwatched}, so the copy will not follow those")));
        }
        if found.is_shared {
            findings.push(Finding::warning(format!(
                "{}: another trigger writes another table's rows there, so rows with equal keys overwrite each other",
                self.doing(form)
            )));
        }
        if self.is_to_be_reshaped(&found) {
            let note = format!("{}: the first firing will alter or create the table", self.doing(form));
            findings.push(Finding::note(note));
            return Ok(findings);
        } else if let Some(drift) = self.drift(&found) {
            return Err(Error::setup(drift));
        } else if !found.is_in_shape() {
            findings.push(Finding::warning(format!(
                "{}: the source's column types or key have changed; `rowcall install {}` alters the table to match",
                self.doing(form),
                self.trigger.name
            )));
        }
        let table = &found.table;
        let columns = Vec::from_iter(found.writable().into_iter().map(|(_, column)| column.clone()));
        let others = &columns[found.columns.key.len()..];
        let all = mirror::names(&Vec::from_iter(&columns));
        let never = " WHERE 1 = 0";
        let insert = sql!("INSERT INTO ", table.reference, " (", all, ")", found.mirror.overriding(), " SELECT ", all);
        let session = &mut self.database.session().await?;
        session.try_statement(sql!("DELETE FROM ", table.reference, never)).await?;
        session.try_statement(sql!(insert, " FROM ", table.reference, never)).await?;
        if let Some(Column { quoted: last, .. }) =
            others.iter().rfind(|column| column.automatic != AutoFill::AlwaysNumbered)
        {
            session.try_statement(sql!("UPDATE ", table.reference, " SET ", last, " = ", last, never)).await?;
        }
        if !found.has_sources_key() {
            findings.push(Finding::warning(format!(
                "the primary key of {} is not the rows' key, so they are written one by one, and some may be refused; if the source's key has changed, alter this one too",
                table.name
            )));
        }
        Ok(findings)
    }

    /// Whether the runner is to create or alter it by itself.
    fn is_to_be_reshaped(&self, found: &ExistingCopy) -> bool {
        let may = self.settings.on_drift == OnDrift::Repair || found.is_own && self.settings.follows_source;
        may && (self.drift(found).is_some() || !found.is_in_shape())
    }

    async fn reshape(&self, form: &PayloadLayout, widening: ColumnWidening) -> Result<CopyMigration> {
        let reshaping = self.reshaping(form, widening).await?;
        if let Some(unkeyed) = &reshaping.unkeyed {
            let doing = self.doing(form);
            tracing::warn!("{doing}: the rows that the source's new key does not tell apart are moved to {unkeyed}");
        }
        self.install(&reshaping.statements).await.map(|()| reshaping)
    }

    /// With all that it needs, or else an error.
    async fn ready(&self, form: &PayloadLayout) -> Result<ExistingCopy> {
        let mut found = self.find(form).await?;
        if self.is_to_be_reshaped(&found) {
            let has_lost_rows = match self.reshape(form, ColumnWidening::Closest).await {
                Err(error) if error.fault == FaultKind::Rejected => {
                    self.reshape(form, ColumnWidening::ToText).await?;
                    !found.has_sources_key()
                }
                reshaped => reshaped?.unkeyed.is_some(),
            };
            tracing::info!("{}: altered or created the table, to follow its source", self.doing(form));
            found = ExistingCopy { has_lost_rows, ..self.find(form).await? };
        }
        self.drift(&found).map_or(Ok(found), |drift| Err(Error::setup(drift)))
    }
}

#[async_trait]
impl Destination for TableCopy {
    async fn check(&self, form: Option<&PayloadLayout>) -> Result<Vec<Finding>> {
        let Some(form) = form else { return Ok(Vec::new()) };
        self.findings(form).await.doing(|| self.doing(form))
    }

    async fn send(&self, parcel: &FiringRequest<'_>) -> Result<Vec<FiringResult>> {
        let mut size = PayloadSize { rows: parcel.places.len(), bytes: 0 };
        let failed = |error: Error| {
            let outcome = if error.fault == FaultKind::Rejected { Outcome::BadData } else { Outcome::TryLater };
            DestinationAnswer::new(outcome, error.to_string())
        };
        let mut answer = match parcel.in_time(Box::pin(self.write(parcel))).await {
            Ok(Ok((transaction, bytes))) => {
                size.bytes = bytes;
                parcel.confirm_lease().await?;
                let committed =
                    transaction.commit().await.doing(|| format!("committing on {}", self.settings.connection));
                committed.map_or_else(
                    |error| DestinationAnswer { may_have_arrived: true, ..failed(error) },
                    |()| DestinationAnswer::new(Outcome::Success, ""),
                )
            }
            Ok(Err(error)) => failed(error),
            Err(cut_short) => cut_short,
        };
        // Were it set aside as a bad row is, later rows would pass it, and it would remove them.
        if matches!(answer.outcome, Outcome::BadData | Outcome::TimedOut) && begins_with_truncation(parcel)? {
            answer.outcome = Outcome::TryLater;
        }
        Ok(FiringResult::of(size, answer))
    }
}

/// A truncation shares its batch with no row.
fn begins_with_truncation(parcel: &FiringRequest<'_>) -> Result<bool> {
    let mut is_truncation = false;
    parcel.contents.spool.replay(parcel.places, |_, change| {
        is_truncation = change.item.event == Event::Truncate;
        Ok(false)
    })?;
    Ok(is_truncation)
}
