//! Triggers that would write one copy from different tables.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::DestinationSettings;
use crate::config::{ConnectionSettings, Trigger};
use crate::model::TableName;

/// Another trigger whose rows, from another table, may go to the same copy.
#[derive(Debug, Clone, PartialEq)]
pub struct CopySharer {
    pub trigger: String,
    /// That copy's name, without its schema and in lower case. None for a wildcard, whose tables are not known here.
    pub table: Option<String>,
}

/// One entry of a trigger's `table`, on its way to a copy.
struct CopyRoute {
    /// The trigger's place among all.
    place: usize,
    /// The source's server and schema, and its name unless that is a wildcard.
    from: (String, Option<String>),
    rival: CopySharer,
}

impl CopyRoute {
    fn clashes_with(&self, other: &Self) -> bool {
        let may_share = match (&self.rival.table, &other.rival.table) {
            (Some(own), Some(theirs)) => own == theirs,
            _ => true,
        };
        // A wildcard's table has the name of the copy that they share.
        let source = |route: &Self, other: &Self| route.from.1.clone().or(other.rival.table.clone());
        may_share
            && self.place != other.place
            && (self.from.0 != other.from.0 || source(self, other) != source(other, self))
    }
}

/// Gives each copy its rivals.
pub fn find(triggers: &mut [Trigger], connections: &BTreeMap<String, Arc<ConnectionSettings>>) {
    let mut schemas = HashMap::<String, Vec<CopyRoute>>::new();
    for (place, trigger) in triggers.iter().enumerate().filter(|(_, trigger)| trigger.enabled) {
        let Some(copy) = trigger.destination.copy() else { continue };
        let schema_of = |connection: &str, table: Option<&TableName>| {
            let endpoint = &connections.get(connection)?.endpoint;
            let schema = table.and_then(|table| table.schema.as_ref()).map(|schema| schema.text.as_str());
            Some(format!("{endpoint} {}", schema.unwrap_or(endpoint.default_schema()).to_lowercase()))
        };
        let name_of = |table: &TableName| (!table.is_wildcard()).then(|| table.name.text.to_lowercase());
        let tables = match trigger.source.table_list() {
            [] => vec![trigger.table().map(|table| &table.name)],
            listed => Vec::from_iter(listed.iter().map(Some)),
        };
        for table in tables {
            let from = schema_of(&trigger.connection, table).unwrap_or_default();
            let named =
                copy.table.as_ref().or_else(|| trigger.rules.setting_of(table?, |rule| rule.copy_table.as_ref()));
            let rival = CopySharer { trigger: trigger.name.clone(), table: named.or(table).and_then(name_of) };
            // A query's rows are from a source that no other trigger has.
            let source = table.map_or_else(|| Some(format!("query {}", trigger.name)), name_of);
            let routes = schemas.entry(schema_of(&copy.connection, named).unwrap_or_default());
            routes.or_default().push(CopyRoute { place, from: (from, source), rival });
        }
    }
    for routes in schemas.values() {
        for route in routes {
            let DestinationSettings::Copy(copy) = &mut triggers[route.place].destination else { continue };
            let others = routes.iter().filter(|other| route.clashes_with(other));
            copy.rivals.extend(others.map(|other| other.rival.clone()));
        }
    }
}
