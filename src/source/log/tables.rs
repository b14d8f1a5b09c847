//! The tables that `table` stands for, as the catalog has them now.

use super::LogSource;
use super::position::InstalledTable;
use crate::db::log::{LogRequirements, LoggedTable, ReplicationNames, changes_rows};
use crate::db::{Column, Session, Table};
use crate::model::{Error, Finding, Identifier, Result, TableName};
use crate::source::SourceContext;
use crate::source::selection::TableSelection;
use crate::spool::MemberTable;

pub struct ConfiguredTable {
    /// As a receiver is told it.
    pub shown: String,
    pub selection: TableSelection,
}

impl ConfiguredTable {
    pub fn table(&self) -> &Table {
        &self.selection.table
    }

    pub fn listed(&self) -> InstalledTable {
        let key = self.selection.key.iter().map(|column| column.name.clone()).collect();
        InstalledTable { tapped: LoggedTable::of(self.table()), shown: self.shown.clone(), key }
    }
}

impl LogSource {
    pub(super) fn member(&self, wanted: &ConfiguredTable) -> Option<MemberTable> {
        self.settings
            .table
            .is_none()
            .then(|| MemberTable { shown: wanted.shown.clone(), name: wanted.table().exact_name() })
    }

    /// Parents come before their children.
    pub(super) async fn wanted(&self, session: &mut Session) -> Result<Vec<ConfiguredTable>> {
        if let Some(settings) = &self.settings.table {
            return Ok(vec![ConfiguredTable {
                shown: settings.name.plain(),
                selection: TableSelection::resolve(session, settings).await?,
            }]);
        }
        let mut all: Vec<(ConfiguredTable, Vec<(String, String)>)> = Vec::new();
        for written in &self.settings.tables {
            for name in expanded(session, written).await? {
                let table = session.table(&name).await?;
                let trigger = &self.context.trigger;
                let is_excluded = trigger.rules.excludes_table(&table.exact_name());
                if !is_excluded && !all.iter().any(|(known, _)| known.table().reference == table.reference) {
                    let parents = session.parents(&table).await?;
                    let settings = trigger.settings_of(&table.exact_name());
                    all.push((
                        ConfiguredTable { shown: name.plain(), selection: TableSelection::within(table, &settings)? },
                        parents,
                    ));
                }
            }
        }
        if all.is_empty() {
            return Err(Error::setup("`exclude-tables` leaves no table to read"));
        }
        let mut ordered = Vec::new();
        while !all.is_empty() {
            let is_parent = |parents: &[(String, String)], other: &Table| {
                parents.iter().any(|(schema, name)| Some(schema) == other.schema.as_ref() && *name == other.name)
            };
            let waits = |place: &usize| {
                all.iter()
                    .enumerate()
                    .any(|(other, (wanted, _))| other != *place && is_parent(&all[*place].1, wanted.table()))
            };
            // Tables that refer to each other in a circle go as they are listed.
            ordered.push(all.remove((0..all.len()).find(|place| !waits(place)).unwrap_or(0)).0);
        }
        Ok(ordered)
    }

    /// Those that the wildcards stand for.
    pub(super) async fn wildcard_tables(&self, session: &mut Session) -> Result<Vec<TableName>> {
        let mut names = Vec::new();
        for written in self.settings.tables.iter().filter(|written| written.is_wildcard()) {
            let schema = session.planned_table(written).await?.schema.unwrap_or_default();
            let log = super::log_of(session);
            let unlogged = log.unlogged_in(session, &schema).await?.into_iter().map(|(name, _)| name);
            names.extend(
                log.tables_in(session, &schema).await?.into_iter().chain(unlogged).map(|name| in_schema(&schema, name)),
            );
        }
        Ok(names)
    }

    pub(super) fn needs<'a>(
        &'a self,
        names: &'a ReplicationNames,
        wanted: &'a [ConfiguredTable],
    ) -> Result<LogRequirements<'a>> {
        let trigger = &self.context.trigger;
        let compared = |wanted: &'a ConfiguredTable| -> Result<(&Table, Vec<Column>)> {
            let table = wanted.table();
            let layout = wanted.selection.layout();
            let mut columns = wanted.selection.key.clone();
            // A watcher must know which row held one that has changed, whatever they are linked by.
            columns.extend(wanted.selection.sent.iter().filter(|_| trigger.holder().is_some()).cloned());
            columns.extend(SourceContext::watched_columns(trigger, table)?.unwrap_or_default());
            for name in &trigger.order_key {
                columns.push(
                    layout.columns[layout
                        .place_of(name, "order-key")
                        .map_err(|error| error.advise(format!("every table needs it, and {} lacks it", table.name)))?]
                    .clone(),
                );
            }
            Ok((table, columns))
        };
        Ok(LogRequirements {
            names,
            events: &trigger.events,
            tables: wanted.iter().map(compared).collect::<Result<_>>()?,
            accepts_unlimited_retention: self.settings.accepts_unlimited_retention(),
            sets_full_identity: self.sets_full_identity(),
        })
    }

    pub(super) fn sets_full_identity(&self) -> bool {
        !self.settings.keeps_replica_identity() && changes_rows(&self.context.trigger.events)
    }

    /// Names each table that a wildcard would stand for, if its changes were in the log.
    pub(super) async fn left_out(&self, session: &mut Session) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for written in self.settings.tables.iter().filter(|written| written.is_wildcard()) {
            let schema = session.planned_table(written).await?.schema.unwrap_or_default();
            for (name, why) in super::log_of(session).unlogged_in(session, &schema).await? {
                if self.context.trigger.rules.excludes_table(&in_schema(&schema, name.clone())) {
                    continue;
                }
                findings.push(Finding::warning(format!(
                    "`{written}` leaves out {name}, which is {why}, so its changes are not in the log; to silence this warning, add it to `exclude-tables`"
                )));
            }
        }
        Ok(findings)
    }
}

fn in_schema(schema: &str, name: String) -> TableName {
    TableName { schema: Some(Identifier::exact(schema)), name: Identifier::exact(name) }
}

/// A wildcard leaves out rowcall's own tables.
async fn expanded(session: &mut Session, written: &TableName) -> Result<Vec<TableName>> {
    if !written.is_wildcard() {
        return Ok(vec![written.clone()]);
    }
    let schema = session.planned_table(written).await?.schema.unwrap_or_default();
    let mut names = super::log_of(session).tables_in(session, &schema).await?;
    names.retain(|name| !name.starts_with("rowcall_"));
    if names.is_empty() {
        return Err(Error::setup(format!("`{written}` matches no table that this user may see")));
    }
    Ok(names
        .into_iter()
        .map(|name| TableName { schema: written.schema.clone(), name: Identifier::exact(name) })
        .collect())
}
