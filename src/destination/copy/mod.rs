//! Keeps a table in another database equal to the source's.

mod batch;
mod columns;
mod twin;
mod vacated;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;

pub use twin::{Print, Twin};

use super::payload::{Form, Size};
use super::{Destination, Parcel, Sent};
use crate::config::{CopySettings, Endpoint, OnDrift, Trigger};
use crate::db::mirror::{self, Mirror, Wanted};
use crate::db::{Column, Database, Databases, Table, sql, sqlite};
use crate::model::{Answer, Doing, Error, Event, Fault, Finding, Identifier, Outcome, Result, TableName};
use columns::Columns;

pub struct TableCopy {
    trigger: Arc<Trigger>,
    settings: CopySettings,
    database: Arc<Database>,
    /// Only asked what it is.
    watched: Arc<Database>,
}

/// The copy as it is now.
struct Found {
    mirror: &'static dyn Mirror,
    columns: Columns,
    /// With no columns, if it does not exist.
    table: Table,
}

impl Found {
    fn lacking(&self) -> impl Iterator<Item = &Wanted> {
        self.columns.wanted.iter().filter(|wanted| !wanted.is_gone && wanted.find_in(&self.table).is_none())
    }

    /// The statements that give it all that it lacks.
    fn mend(&self) -> Vec<String> {
        match self.table.columns.is_empty() {
            true => vec![mirror::create(self.mirror, &self.table, &self.columns.wanted, &self.columns.key)],
            false => self.lacking().map(|wanted| wanted.add_to(self.mirror, &self.table)).collect(),
        }
    }

    /// The places of the wanted columns that can be written, with the table's own. The key's come first.
    fn writable(&self) -> Vec<(usize, &Column)> {
        let Columns { wanted, key, .. } = &self.columns;
        let places = key.iter().copied().chain((0..wanted.len()).filter(|place| !key.contains(place)));
        let found = places.filter_map(|place| Some((place, wanted[place].find_in(&self.table)?)));
        found.filter(|(place, column)| key.contains(place) || !column.is_generated()).collect()
    }

    fn pairs(&self) -> Vec<(&Wanted, &Column)> {
        self.writable().into_iter().map(|(place, column)| (&self.columns.wanted[place], column)).collect()
    }
}

impl TableCopy {
    /// It changes their sessions' settings, so no source may use `databases`.
    pub fn new(trigger: &Arc<Trigger>, settings: &CopySettings, databases: &Databases) -> Self {
        let (database, watched) = (databases[&settings.connection].clone(), databases[&trigger.connection].clone());
        Self { trigger: trigger.clone(), settings: settings.clone(), database, watched }
    }

    /// One of several keeps its name, without its schema.
    pub fn name_of(&self, form: &Form) -> TableName {
        let own = |member: &crate::spool::Member| {
            // As for a column's name.
            let quoted = matches!(self.watched.settings.endpoint, Endpoint::Postgres(_));
            TableName { schema: None, name: Identifier { text: member.name.name.text.clone(), quoted } }
        };
        form.layout
            .member
            .as_ref()
            .map(own)
            .or(self.settings.table.clone())
            .expect("the configuration names the copy of one table")
    }

    fn doing(&self, form: &Form) -> String {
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
    async fn is_the_source(&self, form: &Form, table: &Table) -> Result<bool> {
        let Some(name) = form.layout.table(&self.trigger).filter(|_| !table.columns.is_empty()) else {
            return Ok(false);
        };
        if !self.database.origin().await?.is_same_as(&self.watched.origin().await?) {
            return Ok(false);
        }
        let watched = self.watched.session().await?.find_table(name).await?;
        Ok(watched.is_some_and(|watched| watched.reference == table.reference))
    }

    async fn find(&self, form: &Form) -> Result<Found> {
        let (table, from) = (self.table(&self.name_of(form)).await?, &self.watched.settings.endpoint);
        let mirror = table.dialect.mirror().expect("the configuration allows no other database");
        let columns = Columns::of(form, from, &self.database.settings.endpoint)?;
        let found = Found { mirror, columns, table };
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
            found.columns.key.iter().find(|place| lacks_key(place) && !found.table.columns.is_empty())
        {
            let name = &found.columns.wanted[*place].name.text;
            return Err(Error::setup(format!(
                "it lacks {name}, which is part of the key; rename its column, or name another `copy.table`"
            )));
        }
        Ok(found)
    }

    /// The statements that `install` would run.
    pub async fn plan(&self, form: &Form) -> Result<Vec<String>> {
        Ok(self.find(form).await.doing(|| self.doing(form))?.mend())
    }

    pub async fn install(&self, plan: &[String]) -> Result<()> {
        if let Some(path) = self.missing_file() {
            File::options().append(true).create(true).open(path).doing(|| format!("creating {}", path.display()))?;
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

    fn drift(&self, found: &Found) -> Option<String> {
        let (name, lacking) =
            (&self.trigger.name, Vec::from_iter(found.lacking().map(|wanted| wanted.name.text.as_str())));
        match found.table.columns.is_empty() {
            true => Some(format!("the table does not exist; `rowcall install {name}` creates it")),
            false if lacking.is_empty() => None,
            false => Some(format!(
                "the table lacks {}; `rowcall install {name}` adds that, and so does `on-drift = repair`",
                lacking.join(", ")
            )),
        }
    }

    async fn findings(&self, form: &Form) -> Result<Vec<Finding>> {
        let (found, mut findings) = (self.find(form).await?, Vec::new());
        let unwatched = [Event::Update, Event::Delete].into_iter().filter(|event| !self.trigger.events.contains(event));
        let unwatched = Vec::from_iter(unwatched.map(Event::name)).join(" and ");
        if !unwatched.is_empty() && self.trigger.source.tells_events() {
            findings
                .push(Finding::warning(format!("`events` leaves out {unwatched}, so the copy will not follow those")));
        }
        if let Some(drift) = self.drift(&found) {
            return match self.settings.on_drift {
                OnDrift::Repair => Ok([
                    findings,
                    vec![Finding::note(format!(
                        "{}: the first firing will alter or create the table",
                        self.doing(form)
                    ))],
                ]
                .concat()),
                _ => Err(Error::setup(drift)),
            };
        }
        let (table, columns) =
            (&found.table, Vec::from_iter(found.writable().into_iter().map(|(_, column)| column.clone())));
        let (key, last) = (&columns[..found.columns.key.len()], &columns[columns.len() - 1].quoted);
        let (all, never) = (mirror::names(&Vec::from_iter(&columns)), " WHERE 1 = 0");
        let insert = sql!("INSERT INTO ", table.reference, " (", all, ")", found.mirror.overriding(), " SELECT ", all);
        let session = &mut self.database.session().await?;
        session.try_statement(sql!("DELETE FROM ", table.reference, never)).await?;
        session.try_statement(sql!(insert, " FROM ", table.reference, never)).await?;
        if key.len() < columns.len() {
            session.try_statement(sql!("UPDATE ", table.reference, " SET ", last, " = ", last, never)).await?;
        }
        if table.primary_key.len() != key.len() || !table.is_unique(key) {
            findings.push(Finding::warning(format!(
                "the primary key of {} is not the rows' key, so they are written one by one, and some may be refused; if the source's key has changed, alter this one too",
                table.name
            )));
        }
        Ok(findings)
    }

    /// With all that it needs, or else an error.
    async fn ready(&self, form: &Form) -> Result<Found> {
        let mut found = self.find(form).await?;
        if self.drift(&found).is_some() && self.settings.on_drift == OnDrift::Repair {
            self.install(&found.mend()).await?;
            let (doing, resend) = (self.doing(form), self.trigger.how_to_resend());
            tracing::warn!("{doing}: altered or created the table, as `on-drift = repair` asks; {resend}");
            found = self.find(form).await?;
        }
        self.drift(&found).map_or(Ok(found), |drift| Err(Error::setup(drift)))
    }
}

#[async_trait]
impl Destination for TableCopy {
    async fn check(&self, form: Option<&Form>) -> Result<Vec<Finding>> {
        let Some(form) = form else { return Ok(Vec::new()) };
        self.findings(form).await.doing(|| self.doing(form))
    }

    async fn send(&self, parcel: &Parcel<'_>) -> Result<Vec<Sent>> {
        let mut size = Size { rows: parcel.places.len(), bytes: 0 };
        let failed = |error: Error| {
            let outcome = if error.fault == Fault::Rejected { Outcome::BadData } else { Outcome::TryLater };
            Answer::new(outcome, error.to_string())
        };
        let answer = match parcel.in_time(Box::pin(self.write(parcel))).await {
            Ok(Ok((mut session, bytes))) => {
                size.bytes = bytes;
                parcel.confirm_lease().await?;
                let committed = session.commit().await.doing(|| format!("committing on {}", self.settings.connection));
                committed.map_or_else(
                    |error| Answer { may_have_arrived: true, ..failed(error) },
                    |()| Answer::new(Outcome::Success, ""),
                )
            }
            Ok(Err(error)) => failed(error),
            Err(cut_short) => cut_short,
        };
        Ok(Sent::of(size, answer))
    }
}
