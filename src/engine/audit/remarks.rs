//! What `install`, `backfill`, `replay` and `check` have to do with the audit.

use super::state::AuditState;
use crate::config::Trigger;
use crate::db::{Databases, sql};
use crate::destination::TableCopy;
use crate::destination::payload::PayloadLayout;
use crate::ledger::Ledger;
use crate::model::{Finding, Result};
use crate::source::SourceTable;
use crate::source::{self, Source, SourceContext};

/// Tables that are empty once their changes are captured need no backfill.
pub async fn note_install(source: &dyn Source) -> Result<()> {
    let SourceContext { trigger, database, ledger, .. } = source.context();
    if trigger.audit_period().is_none() {
        return Ok(());
    }
    let mut names = Vec::new();
    let mut empty = Vec::new();
    for table in SourceTable::all(source).await? {
        if !database.session().await?.exists(&table.selection.table, sql!("1 = 1"), None).await? {
            empty.push(table.name.clone());
        }
        names.push(table.name);
    }
    let note = |state: &mut AuditState| {
        state.set_tables(&names);
        state.set_loaded(&empty);
        Ok(())
    };
    AuditState::update(ledger, trigger, note).await
}

/// A backfill of all the rows of `table`, or of every table, has been asked for. An audit follows it.
pub async fn note_backfill(source: &dyn Source, table: Option<&str>) -> Result<()> {
    let SourceContext { trigger, ledger, .. } = source.context();
    if trigger.destination.copy().is_none() {
        return Ok(());
    }
    let tables =
        Vec::from_iter(SourceTable::all(source).await?.into_iter().map(|table| (table.layout.member, table.name)));
    let names = Vec::from_iter(tables.iter().map(|(_, name)| name.clone()));
    let loaded = match table {
        // One that is not among them is not audited.
        Some(wanted) => Vec::from_iter(source::choose(tables, wanted).map(|(_, name)| name)),
        None => names.clone(),
    };
    let note = |state: &mut AuditState| {
        state.set_tables(&names);
        state.set_loaded(&loaded);
        state.is_asked_for = true;
        Ok(())
    };
    AuditState::update(ledger, trigger, note).await
}

/// Has the runner audit the trigger's copy at once, if it audits one.
pub async fn ask_for_pass(ledger: &Ledger, trigger: &Trigger) -> Result<()> {
    let ask = |state: &mut AuditState| {
        state.is_asked_for = true;
        Ok(())
    };
    if trigger.audit_period().is_some() { AuditState::update(ledger, trigger, ask).await } else { Ok(()) }
}

/// What `check` says of the audit.
pub async fn remarks(source: &dyn Source, copies: &Databases, forms: &[PayloadLayout]) -> Result<Vec<Finding>> {
    let SourceContext { trigger, ledger, .. } = source.context();
    let Some(settings) = trigger.destination.copy() else { return Ok(Vec::new()) };
    if let Some(obstacle) = trigger.obstacle_to_audit() {
        return Ok(vec![Finding::note(format!("the copy is not audited, as {obstacle}"))]);
    }
    // The ledger and each table have lines of their own.
    let state = AuditState::load(ledger, trigger).await.unwrap_or_default();
    let troubles = state.differences().chain(state.failure());
    let mut findings = Vec::from_iter(troubles.map(|trouble| Finding::warning(&trouble.cause)));
    findings.extend(state.lack_of_load(&trigger.name).map(Finding::note));
    let copy = TableCopy::new(trigger, settings, copies);
    for form in forms.iter().filter(|_| settings.audit.is_some() && settings.repair.is_none()) {
        if matches!(copy.is_own(form).await, Ok(Some(false))) {
            findings.push(Finding::note(format!(
                "the copy of {} counts as yours, because it lacks the mark that `install` puts on the tables it creates; the audit therefore reports differences but does not fix them, unless you set `copy.repair = true`",
                form.table_name()
            )));
        }
    }
    Ok(findings)
}
