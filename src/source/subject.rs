//! What a trigger's position and its changes that are set aside are about. They are never applied to
//! another database, table, source or key, unless a person says so.

use serde::{Deserialize, Serialize};

use super::{BatchReader, LeaseState, Source};
use crate::config::Trigger;
use crate::db::DatabaseIdentity;
use crate::ledger::{LeaseRow, SourceIdentityRow};
use crate::model::{Error, Finding, Result, Value, digest};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SourceIdentity {
    source: String,
    table: String,
    /// Each column's name, and the number that it keeps through a rename.
    key: Vec<(String, Option<i64>)>,
    origin: DatabaseIdentity,
}

/// What the ledger holds for a trigger.
#[derive(Clone, Copy)]
pub struct LedgerHoldings {
    pub has_position: bool,
    pub has_set_aside: bool,
    /// Its changes each say what they are about, so it only matters under a former name.
    pub has_journal: bool,
}

impl LedgerHoldings {
    pub async fn of(source: &dyn Source, trigger: &str) -> Result<Self> {
        let ledger = &source.context().ledger;
        let has_set_aside = ledger.trigger_state(trigger).await?.0.has_set_aside;
        let has_journal = ledger.journal(trigger).await?.is_some();
        Ok(Self { has_position: ledger.has_position(trigger).await?, has_set_aside, has_journal })
    }

    /// None if it is nothing.
    pub fn in_words(self) -> Option<String> {
        let all = [
            (self.has_position, "a position"),
            (self.has_set_aside, "rows that are set aside"),
            (self.has_journal, "a journal"),
        ];
        let held = Vec::from_iter(all.into_iter().filter(|(has, _)| *has).map(|(_, words)| words));
        (!held.is_empty()).then(|| held.join(" and "))
    }
}

fn table_of(trigger: &Trigger) -> String {
    trigger.table_name().to_lowercase()
}

fn table_digest(trigger: &Trigger) -> String {
    if let Some(capture) = trigger.followed() {
        return crate::journal::followers_digest(&capture.name);
    }
    format!("{:032x}", digest(&[Value::text(trigger.source.name()), Value::text(table_of(trigger))]))
}

impl SourceIdentity {
    pub async fn of(source: &dyn Source, reader: &dyn BatchReader) -> Result<Self> {
        let trigger = &source.context().trigger;
        Ok(Self {
            source: trigger.source.name().into(),
            // A position in a log or a journal is about all its tables.
            table: if trigger.log().is_some() || trigger.followed().is_some() {
                String::new()
            } else {
                table_of(trigger)
            },
            key: reader.key().into_iter().map(|column| (column.name, column.number)).collect(),
            origin: source.context().database.origin().await?,
        })
    }

    /// None if nothing says what it is about, as in a ledger of an earlier format.
    pub async fn stored(source: &dyn Source, trigger: &str) -> Result<Option<Self>> {
        let row = source.context().ledger.subject(trigger).await?;
        Ok(row.and_then(|row| serde_json::from_str(&row.description).ok()))
    }

    pub fn row(&self, trigger: &Trigger) -> SourceIdentityRow {
        let description = serde_json::to_string(self).expect("a subject serialises");
        SourceIdentityRow { trigger_name: trigger.name.clone(), table_digest: table_digest(trigger), description }
    }

    /// Whether what is stored for this could mean anything at all for `other`.
    pub fn is_shaped_like(&self, other: &Self, holdings: LedgerHoldings) -> bool {
        self.source == other.source && (self.key.len() == other.key.len() || !holdings.has_set_aside)
    }

    /// How `now` differs, in words.
    pub fn difference(&self, now: &Self, holdings: LedgerHoldings) -> Option<String> {
        let is_same_column = |((name, number), (new_name, new_number)): (&(String, _), &(String, Option<i64>))| {
            name.eq_ignore_ascii_case(new_name) || new_number.is_some() && number == new_number
        };
        let has_same_key = self.key.len() == now.key.len() && self.key.iter().zip(&now.key).all(is_same_column);
        let names = |subject: &Self| subject.key.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
        Some(match () {
            () if self.source != now.source => format!("`source = {}`, not `{}`", self.source, now.source),
            () if self.table != now.table => format!("the table {}, not {}", self.table, now.table),
            () if !self.origin.is_same_as(&now.origin) => another_database(&self.origin, &now.origin),
            () if holdings.has_set_aside && !has_same_key => format!("the key ({}), not ({})", names(self), names(now)),
            () => return None,
        })
    }

    /// Fails if the ledger holds something for the trigger that is about another subject. A position
    /// does not count if it is about to be replaced.
    pub async fn verify(&self, source: &dyn Source, keeps_position: bool) -> Result<()> {
        let name = &source.context().trigger.name;
        let Some(stored) = Self::stored(source, name).await?.filter(|stored| stored != self) else { return Ok(()) };
        let mut holdings = LedgerHoldings::of(source, name).await?;
        holdings.has_position &= keeps_position;
        holdings.has_journal = false;
        let (Some(held), Some(difference)) = (holdings.in_words(), stored.difference(self, holdings)) else {
            return Ok(());
        };
        let keeping = match stored.is_shaped_like(self, holdings) {
            true => format!("if these are the same rows, run `rowcall adopt {name}` to keep this state"),
            false => "to keep this state, put the settings back".into(),
        };
        Err(Error::setup(format!(
            "the ledger has {held} for {difference}; {keeping}; to discard it, run `rowcall adopt {name} --drop`"
        )))
    }
}

fn another_database(stored: &DatabaseIdentity, now: &DatabaseIdentity) -> String {
    match stored.endpoint == now.endpoint {
        true => format!("another database than the one that is now at {}", now.endpoint),
        false => format!("the database {}, not {}", stored.endpoint, now.endpoint),
    }
}

/// The trigger's leases whose rows are in another database than the one that it has now.
pub async fn foreign_leases(source: &dyn Source, trigger: &str) -> Result<Vec<(LeaseRow, LeaseState)>> {
    let context = source.context();
    let mut found = Vec::new();
    for row in context.ledger.leases_of(trigger).await? {
        if let Ok(state) = LeaseState::parse(&row.state)
            && state.connection == context.trigger.connection
            && !state.is_in(&context.database).await?
        {
            found.push((row, state));
        }
    }
    Ok(found)
}

/// What the ledger holds that is not about this trigger as it is now, or is under a name that it may have had.
pub(super) async fn findings(source: &dyn Source) -> Result<Vec<Finding>> {
    let context = source.context();
    let mut findings = Vec::new();
    let name = &context.trigger.name;
    if context.ledger.subject(name).await?.is_some()
        && let Err(error) = SourceIdentity::of(source, &*source.open().await?).await?.verify(source, true).await
    {
        findings.push(if error.fault == crate::model::FaultKind::Setup { error.into() } else { return Err(error) });
    } else if let Some((_, LeaseState { origin: Some(origin), .. })) = foreign_leases(source, name).await?.first() {
        findings.push(Finding::error(format!(
            "a firing is unsettled in {}; if these are the same rows, `rowcall adopt {name}` settles it here, and `rowcall adopt {name} --drop` forgets it",
            another_database(origin, &context.database.origin().await?)
        )));
    }
    findings.extend(under_former_names(source).await?.into_iter().map(|(_, told)| Finding::warning(told)));
    Ok(findings)
}

/// What the ledger holds for triggers that watched this table and are gone, each with what to do about it.
pub async fn under_former_names(source: &dyn Source) -> Result<Vec<(LedgerHoldings, String)>> {
    let context = source.context();
    let mut found = Vec::new();
    for row in context.ledger.subjects_of_table(&table_digest(&context.trigger)).await? {
        let name = &context.trigger.name;
        let former = &row.trigger_name;
        if context.config.triggers.contains_key(former) {
            continue;
        }
        let holdings = LedgerHoldings::of(source, former).await?;
        // A follower that has its own place is not another one under a new name.
        if context.trigger.followed().is_some() && !holdings.has_set_aside && context.ledger.has_position(name).await? {
            continue;
        }
        found.extend(holdings.in_words().map(|held| (holdings, format!(
            "the ledger has {held} of the trigger `{former}`, which watched this table and is no longer configured; if you renamed that trigger, run `rowcall adopt {name} --from {former}`; otherwise run the same command with `--drop`"
        ))));
    }
    Ok(found)
}
