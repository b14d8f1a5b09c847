//! What keeps a status column from being marked, and what else rowcall's own writes set off.

use super::StatusSource;
use super::install::{INDEX, INDEX_ON_OWN_COLUMN};
use crate::db::ddl::{ExistingTrigger, TriggerPurpose};
use crate::db::{AutoFill, Column, Table};
use crate::ledger::StoredDiagnosis;
use crate::model::{Finding, Result};
use crate::source::Diagnosis;
use crate::source::diagnosis::{InstallEvidence, TriggerInspection};

impl StatusSource {
    pub(super) async fn diagnosis(&self, before: &StoredDiagnosis) -> Result<Diagnosis> {
        let session = &mut self.context.database.session().await?;
        let selection = self.selection_to_install(session).await?;
        let table = &selection.table;
        let owner = self.owner(&selection.table);
        let inspection = TriggerInspection::begin(&self.context, session, &owner, before).await?;
        let column = match table.column(&self.settings.column) {
            Err(_) if inspection.as_ref().is_some_and(TriggerInspection::was_installed) => {
                let harm = if inspection.is_some_and(|found| found.is_format_1()) {
                    "writes to it fail"
                } else {
                    "changes are not captured"
                };
                let gone = format!("table {} has no column `{}` any more, so {harm}", table.name, self.settings.column);
                return Ok(Diagnosis::of([Finding::error(gone).missing_changes().drift()]));
            }
            found => found.map_err(|error| error.advise("`rowcall install` can add a status column"))?,
        };
        selection.require_writable()?;
        self.require_room(&selection, column)?;
        let mut diagnosis = Diagnosis::default();
        if let Some(inspection) = &inspection {
            // An index of `install`'s outlives the triggers, also in a table that was made LIKE this one.
            let is_own = |index: &String| {
                [INDEX, INDEX_ON_OWN_COLUMN]
                    .iter()
                    .any(|end| index.eq_ignore_ascii_case(&format!("{}{end}", owner.stem)))
            };
            let expected = match () {
                () if inspection.was_installed() => InstallEvidence::Installed,
                () if column.indexed && inspection.ddl.indexes(session, table).await?.iter().any(is_own) => {
                    InstallEvidence::Installed
                }
                () if self.context.trigger.capture.watch_columns.is_some() => InstallEvidence::Needed,
                () => InstallEvidence::No,
            };
            let others = self.other_columns(inspection.ddl, table);
            let capture = self.capture(inspection.ddl, &selection, &owner, others)?;
            diagnosis = inspection.finish(session, &capture, expected).await?;
            diagnosis
                .findings
                .extend(inspection.site.triggers.iter().filter_map(|other| acting(inspection, other, column)));
            diagnosis.findings.dedup_by(|one, other| one.message == other.message);
        }
        diagnosis.findings.extend(stamped(table));
        diagnosis.findings.extend(table.dialect.hidden_rows(session, table, &["SELECT", "UPDATE"]).await?);
        Ok(diagnosis)
    }
}

/// Names one of the user's database triggers if it acts on rowcall's writes of `status`.
fn acting(inspection: &TriggerInspection<'_>, other: &ExistingTrigger, status: &Column) -> Option<Finding> {
    if !other.fires_for(status) {
        return None;
    }
    let ddl = inspection.ddl;
    let triggers = &inspection.site.triggers;
    let later = triggers.iter().skip_while(|trigger| !std::ptr::eq(*trigger, other));
    let is_restored = later
        .filter(|later| later.is(TriggerPurpose::Restore))
        .any(|later| inspection.own.iter().any(|own| own.name == later.name));
    let acts = format!("the database trigger {} also fires when rowcall writes a status", other.name);
    // Where a trigger fires after the row is written, only rowcall's own connection can undo its changes.
    let is_passed_over = ddl.can_undo(other) && !other.is_before && !inspection.own.is_empty();
    match () {
        () if other.is_before && is_restored => None,
        () if is_passed_over => {
            Some(Finding::note(format!("{acts}; any change that it would make to that row is ignored")).side_effect())
        }
        () if other.mentions(&status.name) => Some(Finding::note(acts).side_effect()),
        () if ddl.can_undo(other) && other.name.as_str() < TriggerPurpose::LAST => Some(
            Finding::warning(format!(
                "{acts}, so it may change values such as a time of update; `rowcall install` keeps them as they are"
            ))
            .side_effect(),
        ),
        () => Some(
            Finding::warning(format!(
                "{acts}, so it may change values such as a time of update; have it act only when NEW.{0} = OLD.{0}",
                status.name
            ))
            .side_effect(),
        ),
    }
}

/// MySQL's `ON UPDATE` columns that this user cannot keep as they are.
fn stamped(table: &Table) -> impl Iterator<Item = Finding> {
    let unkept = table.columns.iter().filter(|column| column.automatic == AutoFill::OnUpdate { may_assign: false });
    unkept.map(|column| {
        Finding::warning(format!(
            "{} is set ON UPDATE whenever rowcall writes a status; to keep its value, give this user: GRANT UPDATE ({}) ON {}",
            column.name, column.quoted, table.reference
        ))
        .side_effect()
    })
}
