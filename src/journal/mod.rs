//! A capture's journal, which its followers read: what a page holds, how far each follower is, and what may go.

mod gaps;
pub mod page;
mod position;
mod retention;

pub use position::{FollowerPosition, followers_digest};
pub use retention::JournalUsage;

use crate::config::{Config, JournalSettings, Trigger};
use crate::ledger::{JournalExtent, Ledger};
use crate::model::{Error, Finding, Result};

#[derive(Clone, Copy)]
pub struct Journal<'a> {
    pub capture: &'a str,
    settings: &'a JournalSettings,
    config: &'a Config,
    ledger: &'a Ledger,
}

pub struct FollowerProgress {
    pub name: String,
    /// The number of the last change that it needs no more.
    pub passed: i64,
}

impl<'a> Journal<'a> {
    /// The one that `trigger` writes or reads.
    pub fn of(trigger: &'a Trigger, config: &'a Config, ledger: &'a Ledger) -> Option<Self> {
        let capture = trigger.origin();
        Some(Self { capture: &capture.name, settings: capture.journal()?, config, ledger })
    }

    fn missing(&self) -> Error {
        Error::setup(format!("the ledger has no journal for {0}; run `rowcall install {0}`", self.capture))
    }

    pub async fn extent(&self) -> Result<JournalExtent> {
        self.ledger.journal(self.capture).await?.ok_or_else(|| self.missing())
    }

    /// The error for one that is not there.
    pub async fn absence(&self) -> Result<Option<Finding>> {
        Ok(self.ledger.journal(self.capture).await?.is_none().then(|| self.missing().into()))
    }

    /// Those that the ledger knows and this configuration does not. Another runner's may have them.
    async fn unconfigured_followers(&self) -> Result<Vec<String>> {
        let known = self.ledger.subjects_of_table(&followers_digest(self.capture)).await?;
        Ok(known
            .into_iter()
            .map(|row| row.trigger_name)
            .filter(|name| !self.config.triggers.contains_key(name))
            .collect())
    }

    /// One of those that has passed changes which are still kept.
    pub async fn unconfigured_follower_under_way(&self, extent: &JournalExtent) -> Result<Option<String>> {
        for name in self.unconfigured_followers().await? {
            let position = FollowerPosition::load(self.ledger, &name).await?;
            if position.is_some_and(|own| own.is_in(extent) && own.furthest() > extent.expired_number) {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    async fn follower_names(&self) -> Result<Vec<String>> {
        let configured = self.config.followers_of(self.capture).map(|follower| follower.name.clone());
        Ok(configured.chain(self.unconfigured_followers().await?).collect())
    }

    /// The follower that is furthest behind.
    pub async fn slowest(&self, extent: &JournalExtent) -> Result<Option<FollowerProgress>> {
        let mut all = Vec::new();
        for name in self.follower_names().await? {
            let position = FollowerPosition::load(self.ledger, &name).await?.filter(|own| own.is_in(extent));
            all.push(FollowerProgress { name, passed: position.map_or(extent.expired_number, |own| own.passed) });
        }
        all.sort_by_key(|follower| follower.passed);
        Ok(if crate::failpoint::broken("retention") { all.pop() } else { all.into_iter().next() })
    }

    /// For the capture's diagnosis.
    pub async fn findings(&self) -> Result<Vec<Finding>> {
        let capture = self.capture;
        let mut findings = Vec::from_iter(self.absence().await?);
        for name in self.unconfigured_followers().await? {
            findings.push(Finding::warning(format!(
                "the journal keeps changes for the follower `{name}`, which is not configured; if that follower is gone for good, run `rowcall adopt {capture} --from {name} --drop`"
            )));
        }
        if self.follower_names().await?.is_empty() {
            findings.push(Finding::warning(format!(
                "no trigger has `from = {capture}`, so nothing is sent, and nothing leaves the journal"
            )));
        }
        Ok(findings)
    }
}
