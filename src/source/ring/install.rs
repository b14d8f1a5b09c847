//! The ring's two tables, and the database triggers that write a table's keys to it.

use async_trait::async_trait;

use super::RingSource;
use super::buffer::{self, COUNTER, KEYS_OF_A_KIND, RingBuffer, key_places, spare_of};
use crate::db::ddl::{
    CaptureAction, CaptureSpec, DdlStep, DdlType, ExistingTrigger, RingInsert, RingKeyColumn, TriggerPurpose,
};
use crate::db::{Session, Table, sql};
use crate::ledger::StoredDiagnosis;
use crate::model::{Error, Finding, Identifier, Result};
use crate::source::Diagnosis;
use crate::source::diagnosis::{InstallEvidence, TriggerInspection};
use crate::source::install::{InstallPlan, found_or_planned};
use crate::source::roles::Install;
use crate::source::selection::TableSelection;

/// One of the ring's own columns, quoted.
fn own(table: &Table, name: &str) -> String {
    buffer::column(table, name).map_or_else(
        |_| table.dialect.quote(&table.dialect.fold(&Identifier::bare(name))),
        |column| column.quoted.clone(),
    )
}

/// Where each part of the key goes. That follows from the columns' names and types, unless the
/// `installed` triggers were made before those changed: unread slots must keep their meaning.
pub fn places(selection: &TableSelection, installed: &[ExistingTrigger]) -> Result<Vec<String>> {
    let kept = installed.iter().find_map(ExistingTrigger::fingerprint).map(|made| made.places);
    kept.filter(|places| places.len() == selection.key.len())
        .map_or_else(|| key_places(&selection.table, &selection.key), Ok)
}

impl RingSource {
    fn require_one_database(&self) -> Result<()> {
        match self.settings.connection {
            Some(_) => Err(Error::setup(
                "a database trigger cannot write to another database, so `install` refuses `ring.connection`; fill that ring by your own means",
            )),
            None => Ok(()),
        }
    }

    /// `install`'s triggers on the table.
    pub(super) async fn installed(&self, session: &mut Session, table: &Table) -> Result<Vec<ExistingTrigger>> {
        match session.dialect().ddl().filter(|_| self.settings.connection.is_none()) {
            Some(ddl) => Ok(self.context.owner(table).among(&ddl.triggers(session, Some(table)).await?)),
            None => Ok(Vec::new()),
        }
    }

    /// A table with no columns is one that is yet to be created.
    fn capture<'a>(
        &self,
        selection: &'a TableSelection,
        head: &'a Table,
        slots: &'a Table,
        installed: &[ExistingTrigger],
    ) -> Result<CaptureSpec<'a>> {
        let table = &selection.table;
        let trigger = &self.context.trigger;
        let has = |table: &Table, name: &str| table.columns.is_empty() || buffer::column(table, name).is_ok();
        let names = places(selection, installed)?;
        let place = |(column, name): (&crate::db::Column, &String)| RingKeyColumn {
            column: column.clone(),
            quoted: own(slots, name),
            spare: spare_of(name)
                .filter(|spare| has(slots, spare) && !names.contains(spare))
                .map(|spare| own(slots, &spare)),
            name: name.clone(),
        };
        let table_settings = trigger.table();
        let slotting = RingInsert {
            head,
            slots,
            head_columns: ["HEADER", "MAXI"].map(|name| own(head, name)),
            slot_columns: ["IND", "TABL", "EVENT"].map(|name| own(slots, name)),
            counter: has(head, COUNTER).then(|| own(head, COUNTER)),
            table_name: table_settings.map(|table| table.name.plain()).unwrap_or_default(),
            key: selection.key.iter().zip(&names).map(place).collect(),
            is_primary_key: table_settings.is_some_and(|table| table.key_columns.is_none()),
        };
        let key = table_settings.map(|table| &table.key_columns);
        let ring = [&self.settings.head, &self.settings.buffer].map(|name| name.plain().to_lowercase());
        let settings = serde_json::json!([
            self.context.row_events(),
            trigger.capture.watch_columns,
            key,
            ring,
            slotting.table_name
        ]);
        self.context.capture(table, &settings, CaptureAction::Slot(slotting))
    }

    /// What keeps the table's keys from reaching the ring.
    pub(super) async fn diagnose_writers(
        &self,
        selection: &TableSelection,
        before: &StoredDiagnosis,
    ) -> Result<Diagnosis> {
        let session = &mut self.context.database.session().await?;
        let table = &selection.table;
        let owner = self.context.owner(&selection.table);
        let Some(inspection) = TriggerInspection::begin(&self.context, session, &owner, before).await? else {
            return Ok(Diagnosis::default());
        };
        let buffer = match RingBuffer::resolve(session, &self.settings).await {
            Err(error) if error.fault == crate::model::FaultKind::Missing && inspection.was_installed() => {
                let gone =
                    format!("the ring is gone, with the changes that waited in it ({error})").replace("; ", ", ");
                return Ok(Diagnosis::of([Finding::error(gone).missing_changes().drift()]));
            }
            found => found?,
        };
        let has_other_writer = inspection
            .site
            .triggers
            .iter()
            .any(|trigger| trigger.role().is_none() && trigger.mentions(&buffer.slots.name));
        let is_needed =
            buffer.has_counter() && !has_other_writer || self.context.trigger.capture.watch_columns.is_some();
        let capture = self.capture(selection, &buffer.head, &buffer.slots, &inspection.own)?;
        let mut diagnosis = inspection
            .finish(session, &capture, if is_needed { InstallEvidence::Needed } else { InstallEvidence::No })
            .await?;

        let is_used = |name: &str| {
            selection
                .key
                .iter()
                .chain(capture.watched.iter().flatten())
                .any(|column| column.name.eq_ignore_ascii_case(name))
        };
        let is_former_key = |name: &String| table.columns.iter().any(|column| column.name == *name) && !is_used(name);
        let has_other_key =
            inspection.own.iter().filter(|trigger| !trigger.is(TriggerPurpose::Cascade)).any(|trigger| {
                trigger.fingerprint().is_some_and(|made| made.places.len() != selection.key.len())
                    || trigger.named_columns().iter().any(is_former_key)
            });
        if has_other_key && diagnosis.is_verified() {
            let message = format!("{} has another key than its database triggers write to the ring", table.name);
            diagnosis.findings.push(Finding::error(message).missing_changes().after_migration());
            inspection.keep_definer(session, &mut diagnosis).await?;
        }
        Ok(diagnosis)
    }
}

#[async_trait]
impl Install for RingSource {
    async fn install(&self) -> Result<InstallPlan> {
        self.require_one_database()?;
        let session = &mut self.context.database.session().await?;
        let mut plan = InstallPlan::new(session)?;
        let ddl = plan.ddl;
        let (head, is_new) = found_or_planned(session, &self.settings.head).await?;
        let (slots, slots_are_new) = found_or_planned(session, &self.settings.buffer).await?;
        let number = ddl.type_of(DdlType::Integer);
        if slots_are_new {
            let fixed = [
                ("IND".into(), format!("{number} NOT NULL PRIMARY KEY")),
                ("TABL".into(), ddl.type_of(DdlType::ShortText).into()),
                ("EVENT".into(), number.into()),
            ];
            let keys = [('S', DdlType::LongText), ('N', DdlType::Decimal)].into_iter().flat_map(|(letter, kind)| {
                (1..=KEYS_OF_A_KIND).map(move |rank| (format!("{letter}K{rank}"), ddl.type_of(kind).into()))
            });
            let columns =
                fixed.into_iter().chain(keys).chain([("TDS_UPDATE".into(), ddl.type_of(DdlType::Now).into())]);
            plan.create_table(
                &slots,
                &columns.map(|(name, kind): (String, String)| (own(&slots, &name), kind)).collect::<Vec<_>>(),
            );
        }
        if is_new {
            // Some servers refuse a table with no key, and a publication refuses its updates.
            let columns = [("HEADER", ""), ("MAXI", " PRIMARY KEY"), (COUNTER, "")];
            plan.create_table(&head, &columns.map(|(name, key)| (own(&head, name), format!("{number} NOT NULL{key}"))));
            plan.preparing.push(DdlStep::harmless(format!(
                "INSERT INTO {} VALUES (0, {}, 0)",
                head.reference, self.settings.size
            )));
        } else {
            buffer::column(&head, "HEADER").map_err(|error| {
                error.advise("that table is not the head table of a ring; choose another `ring.head-table`")
            })?;
        }
        if let Some(settings) = &self.settings.table {
            let selection = TableSelection::resolve(session, settings).await?;
            let installed = if slots_are_new { Vec::new() } else { self.installed(session, &selection.table).await? };
            let capture = self.capture(&selection, &head, &slots, &installed)?;
            let owner = self.context.owner(&selection.table);
            self.context.set_triggers(session, &mut plan, &owner, Some(&capture), self.context.trigger.wake).await?;
        }
        plan.notes.push(format!(
            "Each write locks the one row of {} until it commits, so the application's writers take turns. Two transactions that each write several rows can then deadlock, and on PostgreSQL one at REPEATABLE READ fails if another wrote first. `source = shadow` has none of this.",
            head.name
        ));
        Ok(plan)
    }

    async fn uninstall(&self) -> Result<InstallPlan> {
        self.require_one_database()?;
        let mut session = self.context.database.session().await?;
        let (mut plan, own_triggers) = self.context.plan_removal(&mut session).await?;
        let Some(buffer) = RingBuffer::resolve(&mut session, &self.settings).await.ok().filter(RingBuffer::has_counter)
        else {
            return Ok(plan);
        };
        if plan.is_still_written(&mut session, &buffer.head, &own_triggers).await? {
            plan.notes
                .push(format!("{} and {} stay, as other triggers write to them.", buffer.head.name, buffer.slots.name));
            return Ok(plan);
        }
        drop(session);
        let taken = self.stored(&buffer).await?.map_or(0, |position| position.head.count - position.behind);
        plan.undelivered = Some((buffer.head.clone(), sql!(own(&buffer.head, COUNTER), " > ", taken)));
        plan.drop_table(&buffer.head);
        plan.drop_table(&buffer.slots);
        Ok(plan)
    }
}
