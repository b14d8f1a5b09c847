//! Puts a trigger's database triggers in place, and removes them.

mod plan;

pub use plan::InstallPlan;

use super::SourceContext;
use crate::config::WakeMode;
use crate::db::ddl::{
    CaptureAction, CaptureSpec, Ddl, DdlStep, ExistingTrigger, InstalledState, TriggerEnabled, TriggerPurpose, stem,
};
use crate::db::{Column, Session, Table};
use crate::model::{Error, Event, Finding, Result, TableName};

/// Whose database triggers are meant.
pub struct TriggerOwner<'a> {
    /// The watched table, which need not exist.
    pub table: &'a Table,
    pub stem: String,
    /// That of the name which the trigger had before.
    pub former_stem: Option<String>,
    /// For a status column, quoted. Its triggers are named after the table, which may have been renamed since.
    pub marked: Option<String>,
}

impl TriggerOwner<'_> {
    /// Those of `found` that are its own: by their names, on whichever table they are by now.
    pub fn among(&self, found: &[ExistingTrigger]) -> Vec<ExistingTrigger> {
        let is_on_table =
            |trigger: &ExistingTrigger| trigger.table.reference.eq_ignore_ascii_case(&self.table.reference);
        let marks = |trigger: &&ExistingTrigger| {
            let assigns =
                |column| [format!("NEW.{column} :="), format!("SET NEW.{column} ="), format!("SET {column} =")];
            is_on_table(trigger)
                && self.marked.iter().flat_map(assigns).any(|assignment| trigger.definition.contains(&assignment))
        };
        let earlier = found.iter().filter(marks).filter_map(ExistingTrigger::role).map(|(stem, _)| stem);
        let earlier: Vec<String> = earlier.chain(self.former_stem.clone()).collect();
        let is_own = |trigger: &&ExistingTrigger| {
            let is_near = trigger.schema == self.table.schema || is_on_table(trigger);
            trigger.role().is_some_and(|(stem, _)| {
                stem == self.stem && is_near || earlier.contains(&stem) && is_on_table(trigger)
            })
        };
        found.iter().filter(is_own).cloned().collect()
    }
}

impl InstallPlan {
    /// Drops the owner's database triggers, and returns them.
    pub async fn drop_triggers(
        &mut self,
        session: &mut Session,
        owner: &TriggerOwner<'_>,
    ) -> Result<Vec<ExistingTrigger>> {
        let own = self.lock_triggers_but(session, owner, &[]).await?;
        self.exclusive.extend(self.ddl.drop_triggers(&own));
        Ok(own)
    }

    /// Returns the owner's database triggers, and keeps writers out of their tables.
    async fn lock_triggers_but(
        &mut self,
        session: &mut Session,
        owner: &TriggerOwner<'_>,
        kept: &[String],
    ) -> Result<Vec<ExistingTrigger>> {
        let mut own = owner.among(&self.ddl.triggers(session, None).await?);
        if own.is_empty() && self.ddl.caveat().is_some() && !self.ddl.shows_triggers(session, owner.table).await? {
            self.notes
                .push("This user may not see the database triggers, so none that are there will be dropped.".into());
        }
        own.retain(|trigger| !kept.contains(&trigger.name) || trigger.table.reference != owner.table.reference);
        let (on_table, elsewhere): (Vec<&ExistingTrigger>, Vec<_>) =
            own.iter().partition(|trigger| trigger.table.reference == owner.table.reference);
        // On PostgreSQL the others may be its partitions, which its lock covers.
        let locked =
            on_table.iter().chain(elsewhere.iter().filter(|_| on_table.is_empty() || !self.ddl.is_transactional()));
        for trigger in locked.filter(|trigger| !trigger.table.name.is_empty()).collect::<Vec<_>>() {
            self.lock(&trigger.table);
        }
        Ok(own)
    }

    /// Whether some database trigger, other than `own`, names `table`. Dropping the table would
    /// then lose changes, or make the application's writes fail.
    pub async fn is_still_written(
        &self,
        session: &mut Session,
        table: &Table,
        own: &[ExistingTrigger],
    ) -> Result<bool> {
        let is_own =
            |trigger: &ExistingTrigger| own.iter().any(|own| own.name == trigger.name && own.schema == trigger.schema);
        // rowcall's triggers name the schema of a table that is not beside them.
        let can_reach = |trigger: &ExistingTrigger| {
            trigger.role().is_none()
                || trigger.schema == table.schema
                || table.schema.as_ref().is_none_or(|schema| trigger.mentions(schema))
        };
        let writes = |trigger: &ExistingTrigger| !trigger.table.name.is_empty() && trigger.mentions(&table.name);
        let all = self.ddl.triggers(session, None).await?;
        Ok(all.iter().any(|trigger| !is_own(trigger) && writes(trigger) && can_reach(trigger)))
    }

    /// From quoted names and their definitions.
    pub fn create_table(&mut self, table: &Table, columns: &[(String, String)]) {
        let lines: Vec<_> =
            columns.iter().map(|(name, definition)| format!("    {name} {definition}").trim_end().to_owned()).collect();
        let create = format!("CREATE TABLE {} (\n{}\n)", table.reference, lines.join(",\n"));
        self.preparing.push(DdlStep::new(create, format!("DROP TABLE {}", table.reference)));
    }

    /// Drops one of rowcall's own tables, in the same step as the triggers that write to it.
    pub fn drop_table(&mut self, table: &Table) {
        self.lock(table);
        self.exclusive.push(DdlStep::lasting(format!("DROP TABLE {}", table.reference)));
    }
}

impl SourceContext {
    /// The owner of the database triggers that are named after this trigger.
    pub(super) fn owner<'a>(&self, table: &'a Table) -> TriggerOwner<'a> {
        let stem_of = |name: &str| stem(&[self.trigger.source.name(), name]);
        TriggerOwner {
            table,
            stem: stem_of(&self.trigger.name),
            former_stem: self.former_name.as_deref().map(stem_of),
            marked: None,
        }
    }

    /// Whether its table has database triggers that are named after `former_name`.
    pub async fn has_triggers_of_former_name(&self) -> Result<bool> {
        let session = &mut self.database.session().await?;
        let (Some(settings), Some(ddl)) = (self.trigger.table(), session.dialect().ddl()) else { return Ok(false) };
        let Some(table) = session.find_table(&settings.name).await? else { return Ok(false) };
        let former = self.owner(&table).former_stem;
        let found = ddl.triggers(session, Some(&table)).await?;
        Ok(found.iter().filter_map(ExistingTrigger::role).any(|(stem, _)| Some(stem) == former))
    }

    /// For database triggers that are this trigger's alone.
    pub(super) fn capture<'a>(
        &self,
        table: &'a Table,
        settings: &serde_json::Value,
        work: CaptureAction<'a>,
    ) -> Result<CaptureSpec<'a>> {
        let events = self.row_events();
        let watched = Self::watched_columns(&self.trigger, table)?;
        Ok(CaptureSpec { stem: self.owner(table).stem, table, events, watched, settings: settings.to_string(), work })
    }

    /// Those of `events` that befall one row.
    pub(super) fn row_events(&self) -> Vec<Event> {
        self.trigger.events.iter().copied().filter(|event| *event != Event::Truncate).collect()
    }

    /// The columns of `watch-columns`.
    pub(super) fn watched_columns(trigger: &crate::config::Trigger, table: &Table) -> Result<Option<Vec<Column>>> {
        let Some(names) = trigger.watch_columns_of(&table.exact_name()) else { return Ok(None) };
        let columns = table.columns_named(names).map_err(|error| error.advise("mend `watch-columns`"))?;
        if let Some(column) = columns.iter().find(|column| column.is_generated()) {
            return Err(Error::setup(format!(
                "`watch-columns` names {}, which is generated; name the columns that it is made from",
                column.name
            )));
        }
        Ok(Some(columns))
    }

    /// What is around the owner's table now, and what its new triggers would be given.
    pub(super) async fn site(
        &self,
        session: &mut Session,
        ddl: &dyn Ddl,
        owner: &TriggerOwner<'_>,
    ) -> Result<InstalledState> {
        let triggers = ddl.triggers(session, Some(owner.table)).await?;
        let members = ddl.members(session, owner.table).await?;
        let settings = &self.trigger.capture;
        // What a DBA has switched to ALWAYS stays so.
        let insists = settings.replicated == Some(true)
            || members.iter().any(|member| member.is_subscribed)
            || owner.among(&triggers).iter().any(|trigger| trigger.enabled == TriggerEnabled::Always);
        let enabled =
            if insists || settings.replicated.is_none() { TriggerEnabled::Always } else { TriggerEnabled::Yes };
        let cascades = ddl.cascades(session, owner.table).await?;
        Ok(InstalledState {
            members,
            triggers,
            cascades,
            enabled,
            insists,
            definer: settings.definer.clone(),
            signatures: Vec::new(),
        })
    }

    /// Puts the triggers for `capture`, if any, in the place of the owner's, as one step.
    pub(super) async fn set_triggers(
        &self,
        session: &mut Session,
        plan: &mut InstallPlan,
        owner: &TriggerOwner<'_>,
        capture: Option<&CaptureSpec<'_>>,
        wake: WakeMode,
    ) -> Result<()> {
        let ddl = plan.ddl;
        let signatures = plan.ddl.signatures(session, owner.table).await?;
        let site = InstalledState { signatures, ..self.site(session, ddl, owner).await? };
        plan.replaced.get_or_insert_with(|| (owner.table.clone(), Vec::new())).1.extend(owner.among(&site.triggers));
        if !ddl.is_transactional() {
            plan.lock(owner.table);
        }
        if capture.is_some() {
            plan.exclusive.extend(ddl.rehearsal(owner.table, &site));
        }
        let roles = capture.filter(|_| ddl.replaces_triggers()).map(|capture| ddl.roles(capture, &site));
        let replaced = Vec::from_iter(roles.iter().flatten().map(|role| role.name(&owner.stem)));
        let old = plan.lock_triggers_but(session, owner, &replaced).await?;
        if let Some(capture) = capture {
            ddl.further_tables(capture, &site).iter().for_each(|table| plan.lock(table));
            for note in ddl.notes(session, capture, &site).await? {
                if !plan.notes.contains(&note) {
                    plan.notes.push(note);
                }
            }
            plan.exclusive.extend(ddl.renew_triggers(&old, capture, &site)?);
        } else {
            plan.exclusive.extend(ddl.drop_triggers(&old));
        }
        if wake == WakeMode::Notify {
            plan.exclusive.extend(ddl.notifier(owner.table, &owner.stem));
        }
        Ok(())
    }

    /// Says so if `wake = notify` may wait in vain.
    pub async fn check_notifier(&self) -> Result<Option<Finding>> {
        let Some(settings) = self.trigger.table().filter(|_| self.trigger.wake == WakeMode::Notify) else {
            return Ok(None);
        };
        self.database.listen().await?;
        let session = &mut self.database.session().await?;
        let Some(table) = session.find_table(&settings.name).await? else { return Ok(None) };
        let triggers = InstallPlan::new(session)?.ddl.triggers(session, Some(&table)).await?;
        let sends = |trigger: &ExistingTrigger| {
            trigger.is(TriggerPurpose::Notify) || trigger.definition.to_lowercase().contains("notify")
        };
        let is_sent = triggers.iter().any(|trigger| sends(trigger) && trigger.enabled != TriggerEnabled::No);
        Ok((!is_sent).then(|| {
            Finding::warning(format!(
                "no database trigger on {} sends a NOTIFY, so unless the application does, rows wait for `interval`; `rowcall install {}` adds one",
                table.name, self.trigger.name
            ))
        }))
    }

    /// For a source that needs nothing in the database but perhaps to be woken.
    pub(super) async fn plan_notifier(&self) -> Result<InstallPlan> {
        let session = &mut self.database.session().await?;
        let mut plan = InstallPlan::new(session)?;
        if let Some(settings) = self.trigger.table() {
            let table = session.table(&settings.name).await?;
            self.set_triggers(session, &mut plan, &self.owner(&table), None, self.trigger.wake).await?;
        }
        Ok(plan)
    }

    /// Once the watched table has been dropped, drops the triggers that captured cascades into it. A write to their
    /// tables under LOCK TABLES would fail. Returns whether there were any.
    pub async fn drop_orphans(&self) -> Result<bool> {
        let Some(settings) = self.trigger.table().filter(|_| self.trigger.source.has_database_triggers()) else {
            return Ok(false);
        };
        let mut session = self.database.session().await?;
        let (table, is_gone) = found_or_planned(&mut session, &settings.name).await?;
        let Some(ddl) = session.dialect().ddl().filter(|_| is_gone) else { return Ok(false) };
        let mut found = ddl.triggers(&mut session, None).await?;
        found.retain(|trigger| trigger.schema == table.schema);
        let roles: Vec<(String, TriggerPurpose)> = found.iter().filter_map(ExistingTrigger::role).collect();
        let is_alone = |stem: &str| roles.iter().all(|(other, role)| other != stem || *role == TriggerPurpose::Cascade);
        let orphans: Vec<String> = found
            .iter()
            .filter(|trigger| trigger.mentions(&table.name))
            .filter_map(|trigger| Some(trigger.role()?.0))
            .filter(|stem| is_alone(stem))
            .collect();
        found.retain(|trigger| trigger.role().is_some_and(|(stem, _)| orphans.contains(&stem)));
        let mut plan = InstallPlan::new(&session)?;
        found.iter().for_each(|trigger| plan.lock(&trigger.table));
        plan.exclusive = ddl.drop_triggers(&found);
        drop(session);
        plan.apply(&self.database).await.map(|()| !found.is_empty())
    }

    /// A plan that drops the database triggers that are named after this trigger, and those triggers.
    pub(super) async fn plan_removal(&self, session: &mut Session) -> Result<(InstallPlan, Vec<ExistingTrigger>)> {
        let mut plan = InstallPlan::new(session)?;
        let Some(settings) = self.trigger.table() else { return Ok((plan, Vec::new())) };
        let (table, _) = found_or_planned(session, &settings.name).await?;
        let own = plan.drop_triggers(session, &self.owner(&table)).await?;
        Ok((plan, own))
    }
}

/// The table, and whether it is yet to be created.
pub async fn found_or_planned(session: &mut Session, name: &TableName) -> Result<(Table, bool)> {
    match session.find_table(name).await? {
        Some(table) => Ok((table, false)),
        None => Ok((session.planned_table(name).await?, true)),
    }
}
