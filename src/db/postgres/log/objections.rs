//! What stands against publishing a table, and what its replica identity leaves out of the log.

use super::member::{FULL, PublishedTable, bar_to_full};
use crate::db::Column;
use crate::db::log::LogRequirements;
use crate::model::Finding;

/// So many tables are named in one finding.
const NAMED: usize = 3;

/// An error that a full replica identity would mend: drift if `install` sets that, and else with the SQL.
fn wants_full(
    needs: &LogRequirements<'_>,
    family: &[PublishedTable],
    member: &PublishedTable,
    message: String,
    other_mend: &str,
) -> Finding {
    match bar_to_full(family) {
        None if needs.sets_full_identity => Finding::error(message).drift(),
        None => Finding::error(format!("{message}; run {}, or {other_mend}", member.set_identity(FULL))),
        Some(bar) => Finding::error(format!("{message}, and {bar}; {other_mend}")),
    }
}

/// Why `member` cannot be published, or its changes would lack the old values of `compared`.
pub fn against(
    needs: &LogRequirements<'_>,
    family: &[PublishedTable],
    member: &PublishedTable,
    compared: &[Column],
) -> Option<Finding> {
    let name = &member.name;
    if !member.has_rows {
        return None;
    } else if !member.is_logged {
        let message = format!("{name} is a view, a foreign table or unlogged, so its changes are not in the log");
        return Some(Finding::error(message));
    } else if member.has_heirs {
        return Some(Finding::error(format!(
            "other tables inherit from {name}, and the log reports their changes under their own names; list those tables in `table`, and leave {name} out"
        )));
    } else if !needs.changes_rows() {
        return None;
    }
    let failing = format!("the application's UPDATE and DELETE on {name} fail");
    let by_key = format!("run {}", member.set_identity("DEFAULT"));
    if let Some(why) = member.refusal(&member.identity, member.publisher(&needs.names.publication)) {
        let message = format!("while it is published, {failing}, as {why}");
        return Some(match member.is_full() {
            true => Finding::error(format!("{message}; {by_key}")),
            false => wants_full(needs, family, member, message, "give it a primary key that is not deferrable"),
        });
    }
    if let Some(column) = compared.iter().find(|column| !member.logs_old_value_of(&column.name)) {
        let message = format!("the log lacks the old values of {name}.{}, which this trigger needs", column.name);
        return Some(wants_full(needs, family, member, message, "go by its key alone"));
    }
    let why = member.any_refusal(&member.identity)?;
    Some(Finding::warning(format!("{failing}, as {why}")))
}

/// Why a delete would not say what `column` held, which `setting` is filled with.
pub fn to_routing(
    needs: &LogRequirements<'_>,
    family: &[PublishedTable],
    column: &Column,
    setting: &str,
    version: u64,
) -> Option<Finding> {
    let is_unlogged = column.is_generated() && (version < 18 || column.automatic == crate::db::AutoFill::Virtual);
    let mut with_rows = family.iter().filter(|member| member.has_rows);
    let member = with_rows.find(|member| is_unlogged || !member.logs_old_value_of(&column.name))?;
    let message = format!(
        "a delete from {} comes without its {}, which `{setting}` needs, and so would hold up every change behind it",
        member.name, column.name
    );
    let mend = "leave `delete` out of `events`";
    Some(match is_unlogged {
        true => Finding::error(format!("{message}; name the columns that it is generated from, or {mend}")),
        false => wants_full(needs, family, member, message, mend),
    })
}

fn first_few(all: &[String], separator: &str) -> String {
    let named = all[..all.len().min(NAMED)].join(separator);
    if all.len() > NAMED { format!("{named}, and so on for {} more", all.len() - NAMED) } else { named }
}

/// Of the tables whose replica identity a migration can take away.
pub fn notes(needs: &LogRequirements<'_>, members: &[PublishedTable]) -> Vec<Finding> {
    let risk = "if a migration drops the primary key, the application's UPDATE and DELETE fail";
    let mut notes = Vec::new();
    let mut by_key = Vec::new();
    for family in PublishedTable::families(members).filter(|_| needs.changes_rows()) {
        let Some(last) = family.iter().rfind(|member| !member.is_full()) else { continue };
        match bar_to_full(family) {
            Some(bar) => notes.push(format!(
                "{} keeps its replica identity, as {bar}. So its deletes have only their key, and {risk} until a runner takes it out of the publication",
                last.name
            )),
            None => by_key.extend(family.iter().filter(|member| !member.is_full())),
        }
    }
    let names = Vec::from_iter(by_key.iter().map(|member| member.name.clone()));
    let statements = Vec::from_iter(by_key.iter().map(|member| member.set_identity(FULL)));
    let is_owned = by_key.iter().all(|member| member.is_owned);
    notes.extend((!by_key.is_empty()).then(|| match needs.sets_full_identity && is_owned {
        true => format!(
            "`install` sets REPLICA IDENTITY FULL on {}, unless `log.replica-identity = keep`. That costs more WAL; without it there are no old values, and {risk}",
            first_few(&names, ", ")
        ),
        false => format!(
            "{risk} on a published table. To prevent that, and to get old values, at the cost of more WAL, its owner can run {}",
            first_few(&statements, "; ")
        ),
    }));
    notes.into_iter().map(Finding::note).collect()
}
