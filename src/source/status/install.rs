//! The status column, its index, and database triggers that mark the application's changes.

use std::sync::Arc;

use async_trait::async_trait;

use super::{StatusSource, among};
use crate::config::{ClaimMode, Trigger, WakeMode};
use crate::db::ddl::{CaptureAction, CaptureSpec, Ddl, DdlStep, DdlType, StatusMarking, TriggerPurpose, stem};
use crate::db::{Column, ColumnKind, Session, Sql, Table, TableKind, sql};
use crate::model::{Error, Event, Result};
use crate::source::SourceContext;
use crate::source::install::{InstallPlan, TriggerOwner, found_or_planned};
use crate::source::roles::Install;
use crate::source::selection::TableSelection;

/// The index's name is also the record of whether `install` added the column.
pub const INDEX_ON_OWN_COLUMN: &str = "_added";
pub const INDEX: &str = "_index";

impl StatusSource {
    /// The status column, as it is or as `install` would add it.
    pub(super) fn column_of(&self, table: &Table) -> Column {
        let planned = |_| {
            Column::new(table.dialect, &table.name, &table.dialect.fold(&self.settings.column), "", ColumnKind::Integer)
        };
        table.column(&self.settings.column).cloned().unwrap_or_else(planned)
    }

    /// Triggers that share a column share its database triggers.
    pub(super) fn owner<'a>(&self, table: &'a Table) -> TriggerOwner<'a> {
        let column = self.column_of(table);
        TriggerOwner { table, stem: stem(&[&table.name, &column.name]), former_stem: None, marked: Some(column.quoted) }
    }

    /// `columns` may name the status column before it is there.
    pub(super) async fn selection_to_install(&self, session: &mut Session) -> Result<TableSelection> {
        let mut settings = self.settings.table.clone();
        settings
            .columns
            .iter_mut()
            .for_each(|names| names.retain(|name| !name.text.eq_ignore_ascii_case(&self.settings.column.text)));
        TableSelection::resolve(session, &settings).await
    }

    /// One source for each of the table's other status columns, where their triggers must know of each other.
    fn neighbours(&self, ddl: &dyn Ddl) -> Vec<Self> {
        let SourceContext { trigger: own, config, database, ledger, .. } = &self.context;
        let mut neighbours: Vec<Self> = Vec::new();
        for trigger in
            config.triggers.values().filter(|other| !ddl.tells_own_writes() && other.connection == own.connection)
        {
            let Some(settings) = trigger.status() else { continue };
            let is_on_table = settings.table.name.name.text.eq_ignore_ascii_case(&self.settings.table.name.name.text);
            let is_known = |known: &Self| known.settings.column.text.eq_ignore_ascii_case(&settings.column.text);
            if is_on_table && !is_known(self) && !neighbours.iter().any(is_known) {
                let context = SourceContext {
                    trigger: trigger.clone(),
                    config: config.clone(),
                    database: database.clone(),
                    ledger: ledger.clone(),
                    former_name: None,
                    vetted: Default::default(),
                };
                neighbours.push(Self::new(context, settings));
            }
        }
        neighbours
    }

    /// Those of the neighbours' columns that `table` has.
    pub(super) fn other_columns(&self, ddl: &dyn Ddl, table: &Table) -> Vec<Column> {
        self.neighbours(ddl).iter().filter_map(|other| table.column(&other.settings.column).ok().cloned()).collect()
    }

    /// Renews the neighbours' marking triggers for a table that will have this status `column`, or will not.
    async fn renew_neighbours(
        &self,
        session: &mut Session,
        plan: &mut InstallPlan,
        column: &Column,
        stays: bool,
    ) -> Result<()> {
        let ddl = plan.ddl;
        for neighbour in self.neighbours(ddl) {
            let mut selection = neighbour.selection_to_install(session).await?;
            selection.table.columns.retain(|own| own.name != column.name);
            selection.table.columns.extend(stays.then(|| column.clone()));
            let table = &selection.table;
            let owner = neighbour.owner(table);
            let capture = neighbour.capture(ddl, &selection, &owner, neighbour.other_columns(ddl, table))?;
            let found = owner.among(&ddl.triggers(session, Some(table)).await?);
            // Triggers that are missing, or were made for other settings, are for its own `install` to replace.
            let is_there = |event: &Event| found.iter().any(|trigger| trigger.is(TriggerPurpose::Row(*event)));
            let is_as_set = found.iter().all(|trigger| trigger.fingerprint().is_some_and(|made| made.is_of(&capture)));
            if is_as_set && capture.events.iter().all(is_there) {
                neighbour.context.set_triggers(session, plan, &owner, Some(&capture), WakeMode::Poll).await?;
            }
        }
        Ok(())
    }

    /// The triggers on this column, this one included.
    fn sharers(&self) -> impl Iterator<Item = &Arc<Trigger>> {
        self.settings.sharers.iter().filter_map(|name| self.context.config.triggers.get(name))
    }

    fn watches(&self, event: Event) -> bool {
        self.context.trigger.events.contains(&event)
            || self.context.trigger.enabled && !self.settings.unwatched.contains(&event)
    }

    pub(super) fn capture<'a>(
        &self,
        ddl: &dyn Ddl,
        selection: &'a TableSelection,
        owner: &TriggerOwner<'_>,
        others: Vec<Column>,
    ) -> Result<CaptureSpec<'a>> {
        let table = &selection.table;
        let own = &self.context.trigger;
        let column = self.column_of(table);
        let of_updates =
            self.sharers().find(|other| other.enabled && other.events.contains(&Event::Update)).unwrap_or(own);
        let watched = SourceContext::watched_columns(of_updates, table)?;
        if watched.iter().flatten().any(|watched| *watched == column) {
            return Err(Error::setup(format!("`watch-columns` names the status column {}; leave it out", column.name)));
        }
        let chosen = self.settings.table.columns.as_ref().filter(|_| self.sharers().count() == 1 && watched.is_none());
        let is_data = |other: &&Column| {
            **other != column
                && !others.contains(other)
                && (chosen.is_none() || selection.sent.contains(other) || selection.key.contains(other))
        };
        let data = table.columns.iter().filter(is_data).cloned().collect();
        let marking = StatusMarking { others, ..self.marking(ddl, column.clone(), data, chosen.is_none()) };
        let events: Vec<Event> =
            self.watches(Event::Insert).then_some(Event::Insert).into_iter().chain([Event::Update]).collect();
        let settings =
            serde_json::json!([events, marking.on_insert, marking.on_update, chosen, of_updates.capture.watch_columns])
                .to_string();
        Ok(CaptureSpec {
            stem: owner.stem.clone(),
            table,
            events,
            watched,
            settings,
            work: CaptureAction::Mark(marking),
        })
    }

    fn marking(&self, ddl: &dyn Ddl, column: Column, data: Vec<Column>, is_all_data: bool) -> StatusMarking {
        let values = self.settings.values;
        let pool = self.context.config.pool;
        let new = format!("NEW.{}", column.quoted);
        let old = format!("OLD.{}", column.quoted);
        let [insert, update, delete] = values.waiting;
        let watched = |events: &[Event]| -> Vec<i64> {
            events.iter().filter(|event| self.watches(**event)).map(|event| values.waiting_for(*event)).collect()
        };
        let deleting =
            if self.watches(Event::Delete) { format!(" WHEN {new} = {delete} THEN {delete}") } else { String::new() };
        let unless_deleting =
            |value: String| if deleting.is_empty() { value } else { format!("CASE{deleting} ELSE {value} END") };

        // An update that is not watched must still not wipe out a mark with a stale status.
        let mut on_update = unless_deleting(old.clone());
        if self.watches(Event::Update) {
            let kept = among(&old, watched(&[Event::Insert]).into_iter().chain([delete, values.deleted]));
            let (first, last) = pool.ids().into_inner();
            let claimed_delete = format!(
                " OR {old} BETWEEN {first} AND {last} AND {} = 2",
                ddl.remainder(&format!("{old} - {first}"), 3)
            );
            let writes_ids =
                self.sharers().filter_map(|other| other.status()).any(|other| other.claim == ClaimMode::ExecutionId);
            let claimed_delete = if writes_ids { &claimed_delete } else { "" };
            on_update = format!("CASE{deleting} WHEN {}{claimed_delete} THEN {old} ELSE {update} END", kept.text());
        }
        // A mark on a row whose delete was delivered brings it back.
        let reviving = watched(&[Event::Insert, Event::Update]);
        if !reviving.is_empty() {
            let is_revived = among(&new, reviving);
            on_update = format!(
                "CASE WHEN {old} = {} AND {} THEN {new} ELSE {on_update} END",
                values.deleted,
                is_revived.text()
            );
        }
        let is_marked = among(&new, watched(&Event::ALL)).text().to_owned();
        let at_rest = among(&old, [values.unmodified, values.deleted].into_iter().chain(values.failed));
        let on_other_update = format!(
            "CASE{deleting} WHEN {is_marked} AND ({old} IS NULL OR {}) THEN {new} ELSE {old} END",
            at_rest.text()
        );
        StatusMarking {
            on_insert: unless_deleting(insert.to_string()),
            watches_updates: self.watches(Event::Update),
            column,
            on_update,
            on_other_update,
            is_marked,
            data,
            is_all_data,
            others: Vec::new(),
        }
    }

    /// The condition that a row has work left. As ranges it is answered from the index, while the application waits.
    fn unacknowledged(&self, column: &Column) -> Sql {
        let status = &column.reference;
        let values = self.settings.values;
        let low = values.unmodified.min(values.deleted);
        let high = values.unmodified.max(values.deleted);
        sql!(
            "(", status, " < ", low, " OR ", status, " > ", low, " AND ", status, " < ", high, " OR ", status, " > ",
            high, ")"
        )
    }
}

pub async fn has_index(ddl: &dyn Ddl, session: &mut Session, table: &Table, name: &str) -> Result<bool> {
    Ok(ddl.indexes(session, table).await?.iter().any(|index| index.eq_ignore_ascii_case(name)))
}

#[async_trait]
impl Install for StatusSource {
    async fn install(&self) -> Result<InstallPlan> {
        let session = &mut self.context.database.session().await?;
        let mut plan = InstallPlan::new(session)?;
        let selection = self.selection_to_install(session).await?;
        selection.require_writable()?;
        let table = &selection.table;
        let ddl = plan.ddl;
        let column = self.column_of(table);
        let owner = self.owner(table);
        let is_new = !table.columns.contains(&column);
        if is_new {
            if let Some(copier) =
                ddl.triggers(session, Some(table)).await?.iter().find(|other| other.copies_whole_rows())
            {
                return Err(Error::setup(format!(
                    "the database trigger {} copies whole rows of {}, so adding a column could make the application's writes fail; use `source = shadow`, or add the column {} yourself, both to this table and to the tables that the rows are copied to, and run `install` again",
                    copier.name, table.name, column.name
                )));
            }
            let is_wide = self
                .settings
                .values
                .all()
                .chain([*self.context.config.pool.ids().end()])
                .any(|value| value > i32::MAX.into());
            let kind = if is_wide { ddl.type_of(DdlType::Integer) } else { ddl.status_type() };
            plan.lock(table);
            plan.preparing.push(ddl.add_column(
                table,
                &column.quoted,
                &format!("{kind} DEFAULT {} NOT NULL", self.settings.values.unmodified),
            ));
            plan.notes.push(format!(
                "{} gets a new column, so an INSERT that names no columns will need one more value.",
                table.name
            ));
            // The other engines have notes of their own on what a migration does.
            plan.notes.extend(ddl.caveat().is_none().then(|| format!(
                "A tool that makes the schema match an ORM's models, such as Alembic's autogenerate, drops {} unless it is told to leave what begins with rowcall_ alone. Writes then go on, but the trigger is broken and misses changes until `install` runs again.",
                column.name
            )));
        } else {
            self.require_room(&selection, &column)?;
        }
        let wakes = self.sharers().any(|trigger| trigger.wake == WakeMode::Notify);
        let capture = self.capture(ddl, &selection, &owner, self.other_columns(ddl, table))?;
        self.context
            .set_triggers(
                session,
                &mut plan,
                &owner,
                Some(&capture),
                if wakes { WakeMode::Notify } else { WakeMode::Poll },
            )
            .await?;
        self.renew_neighbours(session, &mut plan, &column, true).await?;
        if !column.indexed {
            let added =
                is_new || has_index(ddl, session, table, &format!("{}{INDEX_ON_OWN_COLUMN}", owner.stem)).await?;
            let name = format!("{}{}", owner.stem, if added { INDEX_ON_OWN_COLUMN } else { INDEX });
            plan.finishing.extend(ddl.index(table, &column.quoted, &name));
            plan.notes.extend(
                (table.shape == TableKind::Partitioned)
                    .then(|| format!("Writes to {} wait while its index is built.", table.name)),
            );
        }
        if self.watches(Event::Delete) {
            let value = self.settings.values.waiting_for(Event::Delete);
            plan.notes.push(format!("A DELETE leaves no row to mark: the application must set {} to {value} instead, or use `source = shadow`.", column.name));
        }
        Ok(plan)
    }

    async fn uninstall(&self) -> Result<InstallPlan> {
        let session = &mut self.context.database.session().await?;
        let mut plan = InstallPlan::new(session)?;
        let (named, is_gone) = found_or_planned(session, &self.settings.table.name).await?;
        let owner = self.owner(&named);
        let own = plan.drop_triggers(session, &owner).await?;
        // A table that was renamed has taken its column, its index and its triggers along.
        let renamed = match own
            .iter()
            .find(|trigger| is_gone && !trigger.table.name.is_empty() && !trigger.is(TriggerPurpose::Cascade))
        {
            Some(trigger) => session.find_table(&trigger.table.exact_name()).await?,
            None => None,
        };
        let table = renamed.as_ref().unwrap_or(&named);
        let stems: Vec<String> =
            own.iter().filter_map(|trigger| Some(trigger.role()?.0)).chain([owner.stem.clone()]).collect();
        if let Ok(column) = table.column(&self.settings.column) {
            for index in plan.ddl.indexes(session, table).await?.into_iter().collect::<std::collections::BTreeSet<_>>()
            {
                let is = |suffix: &str| stems.iter().any(|stem| index.eq_ignore_ascii_case(&format!("{stem}{suffix}")));
                if is(INDEX) || is(INDEX_ON_OWN_COLUMN) {
                    plan.lock(table);
                    plan.exclusive.push(DdlStep::lasting(plan.ddl.drop_index(table, &index)));
                }
                if is(INDEX_ON_OWN_COLUMN) {
                    if !is_gone {
                        self.renew_neighbours(session, &mut plan, column, false).await?;
                    }
                    plan.exclusive.extend(plan.ddl.drop_column(table, column).into_iter().map(DdlStep::lasting));
                    plan.undelivered = Some((table.clone(), self.unacknowledged(column)));
                }
            }
        }
        let others: Vec<&str> =
            self.sharers().map(|other| other.name.as_str()).filter(|name| *name != self.context.trigger.name).collect();
        plan.notes.extend(
            (!others.is_empty() && !plan.is_empty())
                .then(|| format!("This also ends the marking for {}, on the same column.", others.join(", "))),
        );
        Ok(plan)
    }
}
