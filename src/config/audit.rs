//! Which copies the runner audits.

use std::time::Duration;

use super::section::ConfigSection;
use super::{SourceSettings, Trigger};
use crate::model::Event;

impl Trigger {
    /// How often a whole pass over its copy begins. None if there is no audit.
    pub fn audit_period(&self) -> Option<Duration> {
        self.destination.copy()?.audit.filter(|_| self.obstacle_to_audit().is_none())
    }

    /// Whether it has a copy that is meant to equal a table. Only a comparison closes the gaps of such a one.
    pub fn has_comparable_copy(&self) -> bool {
        self.destination.copy().is_some() && self.obstacle_to_audit().is_none()
    }

    /// Why its copy is not meant to equal a table.
    pub fn obstacle_to_audit(&self) -> Option<&'static str> {
        let has_all_events = Event::ALL.iter().all(|event| self.events.contains(event));
        match self.source.origin() {
            SourceSettings::Queue(_) => Some("a queue keeps no row that it has sent"),
            _ if self.table_name().is_empty() => Some("the source has no table to compare the copy with"),
            source if source.tells_events() && !has_all_events => Some("`events` leaves some changes out"),
            SourceSettings::Shadow(shadow) if shadow.when.is_some() => Some("`shadow.when` leaves some changes out"),
            SourceSettings::Status(status) if status.values.deleted == status.values.unmodified => {
                Some("`status.deleted` does not tell a deleted row from the others")
            }
            _ => None,
        }
    }

    pub(super) fn check_audit(&self, section: &ConfigSection) {
        let Some(copy) = self.destination.copy() else { return };
        let why = match self.obstacle_to_audit() {
            Some(obstacle) => obstacle,
            None if copy.audit.is_none() => "`copy.audit` is off",
            None => return,
        };
        let is_asked_for = section.has("copy.audit") && copy.audit.is_some();
        for (key, is_set) in [("copy.audit", is_asked_for), ("copy.repair", copy.repair.is_some())] {
            if is_set {
                section.reject(key, format!("this copy is not audited, as {why}; remove the line"));
            }
        }
    }
}
