//! What keeps `install`'s triggers from seeing every change, or makes them harm a write.

use super::triggers::is_before;
use crate::db::ddl::{Capture, Found, Role, Site, Work, names};
use crate::db::{Column, Session, Table, sql};
use crate::model::{Event, Finding, Result, Value};

pub async fn all(session: &mut Session, capture: &Capture<'_>, site: &Site) -> Result<Vec<Finding>> {
    let is_own = |trigger: &&Found| trigger.role().is_some_and(|(stem, _)| stem == capture.stem);
    let own: Vec<Found> = site.triggers.iter().filter(is_own).cloned().collect();
    let mut findings = Vec::from_iter(renamed(capture, &own));
    match &capture.work {
        Work::Mark(marking) => findings.extend(set_off_by_marking(capture.table, &marking.column, site)),
        Work::Copy(_) => findings.extend(site.overtaking(capture, |other| !is_before(other)).map(Finding::drift)),
        Work::Slot(_) => {}
    }
    if !matches!(capture.work, Work::Mark(_)) && capture.events.contains(&Event::Delete) {
        findings.extend(replacing(session, &capture.table.name).await?);
    }
    Ok(findings)
}

fn reads(trigger: &Found, column: &Column) -> bool {
    trigger.named_columns().iter().any(|name| name.eq_ignore_ascii_case(&column.name))
}

/// The columns under whose names a shadow's `triggers` keep the values of others. A trigger follows a
/// renamed column, but the list of names that it writes does not.
pub fn reused_names(triggers: &[Found], table: &Table) -> Vec<String> {
    let is_reused = |column: &&Column| {
        let listed = format!("[{}", serde_json::json!(column.name)).replace('\'', "''");
        let is_misread = |trigger: &Found| {
            let named = trigger.named_columns();
            let list = trigger.definition.split_once("{\"copies\":").map_or("", |(_, list)| list);
            let Some((before, _)) = list.split_once(&listed) else { return false };
            // The values come last, as many for each column, and in the order of the list.
            let (place, count) = (before.matches("[\"").count(), list.matches("[\"").count());
            let ages = if trigger.is(Role::Row(Event::Insert)) { 1 } else { 2 };
            let read = named.len().checked_sub((count - place) * ages).map(|place| &named[place]);
            read.is_some_and(|read| !read.eq_ignore_ascii_case(&column.name))
        };
        triggers.iter().any(is_misread)
    };
    table.columns.iter().filter(is_reused).map(|column| column.name.clone()).collect()
}

/// Says so if a name that the `own` triggers were made with now belongs to another column.
fn renamed(capture: &Capture<'_>, own: &[Found]) -> Option<Finding> {
    let on_update = own.iter().find(|trigger| trigger.is(Role::Row(Event::Update)) && trigger.fingerprint().is_some());
    let is_made_for_them = on_update.and_then(Found::fingerprint).is_some_and(|made| made.is_of(capture));
    let watched = capture.watched.iter().flatten().filter(|_| is_made_for_them);
    let unwatched = watched.filter(|column| on_update.is_some_and(|trigger| !reads(trigger, column)));
    let name = unwatched.map(|column| column.name.clone()).chain(reused_names(own, capture.table)).next()?;
    let message = format!(
        "{}.{name} is now another column than the one that the database triggers read under that name",
        capture.table.name
    );
    Some(Finding::error(message).missing_changes().drift())
}

/// A row is marked by a second UPDATE, within the application's statement.
fn set_off_by_marking(table: &Table, status: &Column, site: &Site) -> Vec<Finding> {
    let shield = site.triggers.iter().position(|trigger| trigger.is(Role::Shield));
    let finding = |(place, other): (usize, &Found)| {
        let fires = format!(
            "the database trigger {} also fires when a row is marked, so it can change values twice or make the application's write fail",
            other.name
        );
        if is_before(other) || !table.has_row_id {
            let mend = "give it the columns that it is about, with UPDATE OF, or use `source = shadow`";
            Some(Finding::warning(format!("{fires}; {mend}")))
        } else {
            shield.is_none_or(|shield| place < shield).then(|| Finding::warning(fires).drift())
        }
    };
    site.triggers.iter().enumerate().filter(|(_, other)| other.fires_for(status)).filter_map(finding).collect()
}

async fn replacing(session: &mut Session, table: &str) -> Result<Option<Finding>> {
    let unique =
        sql!("SELECT name FROM pragma_index_list(", Value::text(table), ") WHERE \"unique\" AND origin <> 'pk'");
    Ok(names(session, unique).await?.first().map(|index| {
        Finding::warning(format!(
            "a REPLACE can remove another row of {table} through the unique index {index}, and that delete is missed; have the application set PRAGMA recursive_triggers = ON, or use ON CONFLICT DO UPDATE"
        ))
    }))
}
