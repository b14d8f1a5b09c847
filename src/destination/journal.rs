//! A capture's destination. Its pages go into the ledger with the record of their batch, so that a change is in the
//! journal exactly if its source counts it as through.

use std::sync::Arc;

use async_trait::async_trait;

use super::payload::{PayloadLayout, PayloadSize};
use super::{Destination, FiringRequest, FiringResult};
use crate::config::{Config, Trigger};
use crate::journal::{Journal, page};
use crate::ledger::Ledger;
use crate::model::{DestinationAnswer, Finding, Outcome, Result};

pub struct JournalDestination {
    pub trigger: Arc<Trigger>,
    pub config: Arc<Config>,
}

#[async_trait]
impl Destination for JournalDestination {
    /// The capture's diagnosis looks at the journal.
    async fn check(&self, _: Option<&PayloadLayout>) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    async fn make_room(&self, ledger: &Ledger) -> Result<()> {
        Journal::of(&self.trigger, &self.config, ledger).expect("its trigger has `keep`").make_room().await
    }

    async fn send(&self, parcel: &FiringRequest<'_>) -> Result<Vec<FiringResult>> {
        let pages = page::write(parcel.contents.spool, parcel.places, self.trigger.table().map(|table| &table.name))?;
        let size =
            PayloadSize { rows: parcel.places.len(), bytes: pages.iter().map(|page| page.data.len() as u64).sum() };
        crate::failpoint::reach("written");
        Ok(vec![FiringResult { answer: DestinationAnswer::new(Outcome::Success, ""), size, pages }])
    }
}
