//! The rules for triggers that share a status column, a copy, or a place for files.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::{ConnectionSettings, Endpoint, FilesPlace, SettingErrors, SourceSettings, Trigger};
use crate::model::{Event, TableName};

pub fn check(
    triggers: &mut [Trigger],
    connections: &BTreeMap<String, Arc<ConnectionSettings>>,
    problems: &SettingErrors,
) {
    name_sharers(triggers);
    super::destination::rivals::find(triggers, connections);
    check_files(triggers, connections, problems);
    let places: HashMap<&str, String> =
        connections.iter().map(|(name, connection)| (name.as_str(), connection.endpoint.to_string())).collect();
    let mut columns: HashMap<_, Vec<&mut Trigger>> = HashMap::new();
    for trigger in triggers.iter_mut().filter(|trigger| trigger.enabled) {
        let (Some(status), Some(connection)) = (trigger.status(), connections.get(&trigger.connection)) else {
            continue;
        };
        let table = &status.table.name;
        let column = (
            &places[trigger.connection.as_str()],
            schema_of(table, &connection.endpoint),
            table.name.folded(),
            status.column.folded(),
        );
        columns.entry(column).or_default().push(trigger);
    }
    for sharers in columns.into_values() {
        for (place, trigger) in sharers.iter().enumerate() {
            if let Some((key, message)) = sharers[..place].iter().find_map(|other| conflict(trigger, other)) {
                problems.add(&trigger.place, Some(&format!("trigger.{}.{key}", trigger.name)), message);
            }
        }
        let unwatched: Vec<Event> = Event::ALL
            .into_iter()
            .filter(|event| !sharers.iter().any(|trigger| trigger.events.contains(event)))
            .collect();
        for trigger in sharers {
            if let SourceSettings::Status(status) = &mut trigger.source {
                status.unwatched.clone_from(&unwatched);
            }
        }
    }
}

fn schema_of(table: &TableName, endpoint: &Endpoint) -> String {
    table.schema.as_ref().map_or(endpoint.default_schema().into(), |schema| schema.folded())
}

/// Files are named after their schema and table, and say nothing of their database.
fn check_files(
    triggers: &[Trigger],
    connections: &BTreeMap<String, Arc<ConnectionSettings>>,
    problems: &SettingErrors,
) {
    let writers = triggers.iter().filter(|trigger| trigger.enabled).filter_map(|trigger| {
        Some((trigger, &trigger.destination.files()?.place, &connections.get(&trigger.connection)?.endpoint))
    });
    let writers = Vec::from_iter(writers);
    for (count, (trigger, place, endpoint)) in writers.iter().enumerate() {
        let clashes = |(other, other_place, other_endpoint): &&(&Trigger, &FilesPlace, &Endpoint)| {
            let may_be_one = |own: &TableName, theirs: &TableName| {
                schema_of(own, endpoint) == schema_of(theirs, other_endpoint)
                    && (own.is_wildcard() || theirs.is_wildcard() || own.name.folded() == theirs.name.folded())
            };
            place.shown() == other_place.shown()
                && endpoint.to_string() != other_endpoint.to_string()
                && trigger.tables().iter().any(|own| other.tables().iter().any(|theirs| may_be_one(own, theirs)))
        };
        if let Some((other, ..)) = writers[..count].iter().find(clashes) {
            let message = format!(
                "trigger `{}` may write a table of the same name there, from another database, and their rows could not be told apart; give each its own folder or prefix",
                other.name
            );
            problems.add(&trigger.place, Some(&format!("trigger.{}.files.url", trigger.name)), message);
        }
    }
}

fn name_sharers(triggers: &mut [Trigger]) {
    let mut columns: HashMap<_, Vec<&mut Trigger>> = HashMap::new();
    for trigger in triggers {
        let Some(status) = trigger.status() else { continue };
        let column = [&status.table.name.plain(), &status.column.text].map(|name| name.to_ascii_lowercase());
        columns.entry((trigger.connection.clone(), column)).or_default().push(trigger);
    }
    for sharers in columns.into_values() {
        let mut names = Vec::from_iter(sharers.iter().map(|trigger| trigger.name.clone()));
        names.sort();
        for trigger in sharers {
            if let SourceSettings::Status(status) = &mut trigger.source {
                status.sharers.clone_from(&names);
            }
        }
    }
}

fn conflict(trigger: &Trigger, other: &Trigger) -> Option<(&'static str, String)> {
    let name = &other.name;
    if let Some(event) = trigger.events.iter().find(|event| other.events.contains(event)) {
        return Some((
            "events",
            format!(
                "trigger `{name}` already watches `{event}` on this status column; give each event to one trigger, or use another column"
            ),
        ));
    }
    let values = |trigger: &Trigger| trigger.status().map(|status| status.values);
    (values(trigger) != values(other)).then(|| {
        (
            "status-column",
            format!("trigger `{name}` uses this column with other status values; give both the same `status.*` keys"),
        )
    })
}
