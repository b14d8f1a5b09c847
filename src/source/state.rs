//! What a lease keeps so that any runner can settle it, whatever the configuration has become.

use serde::{Deserialize, Serialize};

use super::{cursor, query, status, unmarked};
use crate::config::{Delivery, Trigger};
use crate::db::{Database, Origin, Table};
use crate::ledger::{Lease, Request};
use crate::model::{Error, Fault, Identity, Result, Settlement, TableName, Verdict};

const VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct State {
    version: u32,
    pub connection: String,
    /// Where the connection led, without user or password.
    pub endpoint: String,
    /// Which database that was. None in a lease of format 1.
    #[serde(default)]
    pub origin: Option<Origin>,
    #[serde(default)]
    pub identity: Identity,
    pub at_most_once: bool,
    pub terms: Terms,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Terms {
    /// Rows that carry the lease's execution IDs.
    Claimed(status::Terms),
    /// Rows that are known by key and version alone.
    Unmarked(unmarked::Terms),
    /// Rows for which the user's own statements run.
    Query(query::Terms),
    /// Rows that are done with once a position in the ledger has passed them.
    Position { control: Option<cursor::Control> },
    #[cfg(test)]
    Simulated,
}

impl State {
    pub async fn new(trigger: &Trigger, database: &Database, terms: Terms, identity: Identity) -> Result<Self> {
        Ok(Self {
            version: VERSION,
            connection: database.settings.name.clone(),
            endpoint: database.settings.endpoint.to_string(),
            origin: Some(database.origin().await?),
            at_most_once: trigger.delivery == Delivery::AtMostOnce,
            identity,
            terms,
        })
    }

    /// Whether `database` is the one whose rows these are, or a replica of it.
    pub async fn is_in(&self, database: &Database) -> Result<bool> {
        match &self.origin {
            Some(origin) => Ok(origin.is_same_as(&database.origin().await?)),
            None => Ok(true),
        }
    }

    pub fn text(&self) -> String {
        serde_json::to_string(self).expect("a state serialises")
    }

    pub fn parse(text: &str) -> Result<Self> {
        let known = serde_json::from_str::<Self>(text).ok().filter(|state| state.version <= VERSION);
        known.ok_or_else(|| Error::setup("a newer rowcall took this lease; run that version to settle it"))
    }

    pub fn request<'a>(&self, trigger: &'a Trigger) -> Request<'a> {
        Request { trigger: &trigger.name, source: trigger.source.name(), state: self.text() }
    }
}

impl Terms {
    /// Whether settling the same rows twice is harmless. If not, a row that only looks like a
    /// settled one could be lost, so rows in doubt are sent again instead.
    pub fn is_repeatable(&self) -> bool {
        match self {
            Self::Claimed(_) | Self::Position { .. } => true,
            Self::Query(_) => false,
            #[cfg(test)]
            Self::Simulated => true,
            Self::Unmarked(terms) => terms.is_repeatable(),
        }
    }

    /// Whether a row that awaits settling has visibly stopped waiting.
    pub fn marks_rows(&self) -> bool {
        matches!(self, Self::Claimed(_))
    }

    /// Whether rows that await settling by these terms could be read again by `others`.
    pub fn has_table_of(&self, others: &Self) -> bool {
        match (self, others) {
            (Self::Unmarked(own), Self::Unmarked(theirs)) => own.table == theirs.table,
            #[cfg(test)]
            (Self::Simulated, _) => true,
            _ => matches!((self, others), (Self::Query(_), Self::Query(_))),
        }
    }

    /// Whether settling will never get past `error`.
    pub fn gives_up(&self, error: &Error) -> bool {
        matches!(self, Self::Query(_)) && error.fault == Fault::Halt
            || matches!(self, Self::Position { .. }) && error.fault == Fault::Setup
    }

    /// Whether the trigger must wait until all is settled.
    pub fn holds_trigger(&self) -> bool {
        matches!(self, Self::Query(_))
    }

    /// Whether settling by `verdict` needs to know the rows.
    pub fn needs_items(&self, verdict: Verdict) -> bool {
        match verdict {
            Verdict::Back => false,
            Verdict::Failed => matches!(self, Self::Query(terms) if terms.notes_failure()),
            Verdict::Done | Verdict::Park => !matches!(self, Self::Position { .. }),
        }
    }

    /// Settles what it can, and leaves the rest in `settlement`, also on an error. True once
    /// nothing is left and the lease may be released.
    pub async fn settle(
        &self,
        database: &Database,
        table: Option<&Table>,
        lease: &Lease,
        settlement: &mut Settlement,
    ) -> Result<bool> {
        match self {
            Self::Claimed(terms) => terms.settle(database, table, lease, settlement).await,
            Self::Unmarked(terms) => terms.settle(database, table, lease, settlement).await,
            Self::Query(terms) => terms.settle(database, table, lease, settlement).await,
            Self::Position { control: Some(control) } => control.mirror(database, lease).await.map(|()| true),
            Self::Position { control: None } => Ok(true),
            #[cfg(test)]
            Self::Simulated => super::simulated::settle(lease, settlement).await,
        }
    }
}

/// The table that a batch has read already, or else the catalog's word on it.
pub(super) async fn table_of(
    session: &mut crate::db::Session,
    known: Option<&Table>,
    name: &TableName,
) -> Result<Table> {
    match known {
        Some(table) => Ok(table.clone()),
        None => session.table(name).await,
    }
}
