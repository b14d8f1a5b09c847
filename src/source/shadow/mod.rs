//! Database triggers fill a side table, which rowcall reads in sequence order and empties.

mod install;

use async_trait::async_trait;

use super::install::Plan;
use super::poll::KeptPoll;
use super::selection::Selection;
use super::unmarked::{Disposal, Events, Unmarked, Version};
use super::{Backlog, Batch, Context, Passing, Source};
use crate::config::ShadowSettings;
use crate::db::{Column, Kind, Session, Sql, Table, sql};
use crate::model::{Error, Fault, Finding, Identifier, Result, Value};

pub struct Shadow {
    context: Context,
    settings: ShadowSettings,
    poll: KeptPoll,
}

impl Shadow {
    pub fn new(context: Context, settings: &ShadowSettings) -> Self {
        Self { context, settings: settings.clone(), poll: KeptPoll::default() }
    }

    async fn batch(&self, session: &mut Session) -> Result<Unmarked<'_>> {
        let (settings, trigger) = (&self.settings, &self.context.trigger);
        let shadow = match session.table(&settings.shadow).await {
            Err(error) if error.fault == Fault::Missing && settings.managed => {
                session.table(&settings.table.name).await?;
                let print =
                    if session.dialect().ddl().is_some_and(|ddl| ddl.caveat().is_some()) { " --print" } else { "" };
                return Err(Error::new(
                    Fault::Missing,
                    format!(
                        "there is no shadow table {} that this user may see; `rowcall install {}{print}` creates it",
                        settings.shadow, trigger.name
                    ),
                ));
            }
            found => found?,
        };
        shadow.require_supported()?;
        let sequence = match (&settings.sequence_column, shadow.primary_key.as_slice()) {
            (Some(name), _) => shadow.column(name)?.clone(),
            (None, [key]) => key.clone(),
            (None, _) => {
                return Err(Error::setup(format!(
                    "{} has no single key to order its changes by; set `shadow.sequence-column`",
                    shadow.name
                )));
            }
        };
        let events = Events::of(settings.event_column.as_ref().map(|name| shadow.column(name)).transpose()?, trigger);
        let filter = sql!(self.own_rows(&shadow)?, " AND ", events.watched(&shadow, trigger));

        // Only the watched table's catalog entry is read, and it need not be there.
        let watched = session.find_table(&settings.table.name).await?;
        let names = self.sent_names(&shadow, &sequence, watched.as_ref())?;
        let column = |name: &str| named(&shadow, name).cloned().unwrap_or_else(|| Column::null(shadow.dialect, name));
        let mut sent: Vec<Column> = names.iter().map(|name| column(name)).collect();
        for (sent, original) in sent
            .iter_mut()
            .filter_map(|sent| named(watched.as_ref()?, &sent.name.clone()).map(|original| (sent, original)))
        {
            sent.jdbc_type = original.jdbc_type;
        }
        let old: Vec<Column> = names.iter().map(|name| column(&self.old_name(name))).collect();
        let key = match &settings.table.key_columns {
            Some(names) => shadow.columns_named(names)?,
            None => watched
                .iter()
                .flat_map(|table| &table.primary_key)
                .map(|key| named(&shadow, &key.name).cloned())
                .collect::<Option<_>>()
                .unwrap_or_default(),
        };
        let passing = self.context.passing(&key, Passing::InTurn)?;
        let selection = Selection::of(shadow, sent, key, &settings.table);
        let filter = selection.narrowed(filter);
        let mut batch = Unmarked::new(&self.context, selection, filter, events, Disposal::Delete, passing);
        batch.version = Version::Sequence(sequence);
        batch.old = if old.iter().all(Column::is_null) { Vec::new() } else { old };
        Ok(batch)
    }

    fn old_name(&self, name: &str) -> String {
        format!("{}{name}", self.settings.old_prefix)
    }

    /// The columns of the payload, by the names that they have among the new values.
    fn sent_names(&self, shadow: &Table, sequence: &Column, watched: Option<&Table>) -> Result<Vec<String>> {
        let settings = &self.settings;
        let is_kept = |name: &str| named(shadow, name).or(named(shadow, &self.old_name(name))).is_some();
        if let Some(names) = &settings.table.columns {
            let resolve = |name: &Identifier| match shadow.column(name) {
                Err(_) if is_kept(&name.text) => Ok(name.text.clone()),
                found => found.map(|column| column.name.clone()),
            };
            return names.iter().map(resolve).collect();
        }
        if let Some(watched) = watched.filter(|_| settings.managed) {
            return Ok(watched.columns.iter().map(|column| column.name.clone()).filter(|name| is_kept(name)).collect());
        }
        let own = [&settings.event_column, &settings.table_column, &settings.polled_column].into_iter().flatten();
        let own: Vec<&Column> = own.map(|name| shadow.column(name)).chain([Ok(sequence)]).collect::<Result<_>>()?;
        let mut names: Vec<String> = Vec::new();
        for column in shadow
            .columns
            .iter()
            .filter(|column| !own.contains(column) && !column.name.eq_ignore_ascii_case(install::TIME))
        {
            let split = column
                .name
                .split_at_checked(settings.old_prefix.len())
                .filter(|(prefix, _)| prefix.eq_ignore_ascii_case(&settings.old_prefix));
            let is_original = watched.is_some_and(|watched| named(watched, &column.name).is_some());
            let name = split.filter(|_| !is_original).map_or(column.name.as_str(), |(_, name)| name);
            if !names.iter().any(|known| known.eq_ignore_ascii_case(name)) {
                names.push(named(shadow, name).map_or(name, |column| &column.name).into());
            }
        }
        Ok(names)
    }

    /// The condition that a row of a shared shadow table is a change to this trigger's table.
    fn own_rows(&self, shadow: &Table) -> Result<Sql> {
        let Some(name) = &self.settings.table_column else { return Ok(sql!("1 = 1")) };
        let (column, table) = (shadow.column(name)?, &self.settings.table.name);
        if self.settings.managed {
            // A planner takes an equality to be rare, and would sort the whole table for each firing.
            let is_own = shadow.dialect.identical(column, &Value::text(table.plain()));
            return Ok(sql!("CASE WHEN ", is_own, " THEN 1 ELSE 0 END <> 0"));
        }
        let names = [table.plain(), table.name.text.clone()].map(|name| Value::text(name.to_ascii_uppercase()));
        Ok(sql!(shadow.dialect.in_upper_case(column), " IN (", Sql::join(names, ", "), ")"))
    }
}

/// The column of this name, or else of this name in another letter case.
fn named<'a>(table: &'a Table, name: &str) -> Option<&'a Column> {
    table
        .columns
        .iter()
        .find(|column| column.name == name)
        .or_else(|| table.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)))
}

#[async_trait]
impl Source for Shadow {
    fn context(&self) -> &Context {
        &self.context
    }

    async fn poll(&self) -> Result<bool> {
        let make = || async { Ok(self.batch(&mut self.context.database.session().await?).await?.existence()) };
        Ok(!self.poll.rows(&self.context, &self.settings.shadow, make).await?.is_empty())
    }

    async fn open(&self) -> Result<Box<dyn Batch + '_>> {
        Ok(Box::new(self.batch(&mut self.context.database.session().await?).await?))
    }

    async fn check(&self) -> Result<Vec<Finding>> {
        let session = &mut self.context.database.session().await?;
        let batch = self.batch(session).await?;
        batch.try_rights(session).await?;
        let Version::Sequence(sequence) = &batch.version else { unreachable!("a shadow table goes by its sequence") };
        if sequence.range.is_none() && sequence.kind != Kind::Decimal {
            return Err(Error::setup(format!(
                "the sequence column {} is {}, not a whole number",
                sequence.name, sequence.declared
            )));
        }
        let mut findings =
            Vec::from_iter(batch.selection.missing_index(sequence, "every firing sorts the whole shadow table"));
        if self.settings.managed && batch.selection.is_narrowed() {
            findings.push(Finding::warning(
                "changes that `where` leaves out stay in the shadow table for ever; `shadow.when` keeps them out of it",
            ));
        }
        findings.extend(self.drift(session, &batch.selection.table).await?);
        Ok(findings)
    }

    async fn backlog(&self) -> Result<Backlog> {
        let session = &mut self.context.database.session().await?;
        self.batch(session).await?.backlog(session).await
    }

    async fn install(&self) -> Result<Plan> {
        self.plan_install().await
    }

    async fn uninstall(&self) -> Result<Plan> {
        self.plan_uninstall().await
    }
}
