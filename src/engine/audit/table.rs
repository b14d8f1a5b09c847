//! The audit of one table, a step at a time.
//!
//! Surplus rows are only counted at first, as nothing may be deleted before it is known how much would go.

use serde::{Deserialize, Serialize};

use super::Audit;
use super::pass::AuditObserver;
use super::permits::{AuditRequester, RepairPermissions};
use super::tally::{AuditCounts, UnmendedRows};
use super::trial::{DifferenceKind, RowDifference};
use super::walk::{CopyComparisonScan, ScanPosition, SuspectRow};
use crate::destination::TablePair;
use crate::model::FEW_DELETIONS;
use crate::model::{Error, Result};
use crate::source::SourceTable;

/// How far one table is, as the ledger keeps it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TableAuditProgress {
    position: ScanPosition,
    tally: AuditCounts,
    /// In the second walk, which deletes: how many rows may still go.
    allowance: Option<u64>,
}

impl TableAuditProgress {
    pub fn rows(&self) -> u64 {
        self.position.rows
    }
}

/// How a table's audit has ended.
pub struct TableAuditResult {
    pub tally: AuditCounts,
    /// Its cause and some keys.
    pub problem: Option<(String, Vec<String>)>,
    pub is_loaded: bool,
}

pub struct TableAudit<'a> {
    audit: &'a Audit<'a>,
    table: &'a SourceTable,
    twin: &'a TablePair,
    permits: RepairPermissions,
    why: &'a str,
    walk: CopyComparisonScan<'a>,
    tally: AuditCounts,
    allowance: Option<u64>,
    suspects: Vec<SuspectRow>,
    /// The surplus rows that were counted, while they are few enough to spare a second walk.
    surplus: Vec<RowDifference>,
}

impl<'a> TableAudit<'a> {
    pub fn new(
        audit: &'a Audit<'a>,
        (table, twin): (&'a SourceTable, &'a TablePair),
        permits: RepairPermissions,
        why: &'a str,
        progress: TableAuditProgress,
    ) -> Self {
        let TableAuditProgress { position, tally, allowance } = progress;
        let walk = CopyComparisonScan::new(twin, position);
        Self { audit, table, twin, permits, why, walk, tally, allowance, suspects: Vec::new(), surplus: Vec::new() }
    }

    /// A person who asks for a repair has seen to it that the source is right.
    pub fn without_limit(&mut self, asker: AuditRequester) -> Result<()> {
        if asker == AuditRequester::VerifyAndRepair {
            self.permits.no_deletes.as_ref().map_or(Ok(()), |why| Err(Error::setup(why)))?;
            self.allowance = Some(u64::MAX);
        }
        Ok(())
    }

    /// Returns its ending once it has one.
    pub async fn step(&mut self, observer: &mut dyn AuditObserver) -> Result<Option<TableAuditResult>> {
        if !self.walk.is_done() {
            let suspects = Box::pin(self.walk.step()).await?;
            if self.suspects.len() + suspects.len() > self.walk.most_rows() {
                self.judge(observer).await?;
            }
            self.suspects.extend(suspects);
            observer.has_compared(self.walk.position.rows);
            return Ok(None);
        }
        self.judge(observer).await?;
        let counted = self.tally.surplus.rows;
        let mut objection = None;
        if counted > 0 && self.allowance.is_none() && self.may_delete() {
            objection = Box::pin(self.audit.objection(self.twin, counted)).await?;
            if objection.is_none() {
                self.tally.surplus = UnmendedRows::default();
                self.allowance = Some(counted);
                let known = std::mem::take(&mut self.surplus);
                if known.len() as u64 == counted {
                    self.deal_with(known, observer).await?;
                } else {
                    self.walk = CopyComparisonScan::new(self.twin, ScanPosition::default());
                    self.tally = AuditCounts { mended: self.tally.mended, ..AuditCounts::default() };
                    return Ok(None);
                }
            }
        }
        self.tally.rows = self.walk.position.rows;
        let problem = self.tally.problem(&self.table.name, &self.permits, objection.as_deref());
        let is_loaded = self.permits.is_loaded || self.tally.missing.rows == 0;
        Ok(Some(TableAuditResult { tally: self.tally.clone(), problem, is_loaded }))
    }

    /// Judges what it has gathered, as that is not kept.
    pub async fn progress(&mut self, observer: &mut dyn AuditObserver) -> Result<TableAuditProgress> {
        self.judge(observer).await?;
        Ok(TableAuditProgress {
            position: self.walk.position.clone(),
            tally: self.tally.clone(),
            allowance: self.allowance,
        })
    }

    fn may_delete(&self) -> bool {
        self.permits.no_writes.is_none() && self.permits.no_deletes.is_none()
    }

    async fn judge(&mut self, observer: &mut dyn AuditObserver) -> Result<()> {
        if self.suspects.is_empty() {
            return Ok(());
        }
        let suspects = std::mem::take(&mut self.suspects);
        let verdicts = Box::pin(self.audit.try_suspects(self.table, self.twin, suspects)).await?;
        self.tally.restless += verdicts.restless;
        self.tally.held += verdicts.held;
        self.deal_with(verdicts.differences, observer).await
    }

    /// Whether it is to be written. A deletion uses up some of the allowance.
    fn takes_on(&mut self, difference: &RowDifference) -> bool {
        match (&difference.discrepancy, &mut self.allowance) {
            _ if self.permits.no_writes.is_some() => false,
            (DifferenceKind::Changed(_), _) => true,
            (DifferenceKind::Missing, _) => self.permits.is_loaded,
            (DifferenceKind::Surplus, Some(allowance @ 1..)) => {
                *allowance -= 1;
                true
            }
            (DifferenceKind::Surplus, _) => false,
        }
    }

    async fn deal_with(&mut self, differences: Vec<RowDifference>, observer: &mut dyn AuditObserver) -> Result<()> {
        let (wanted, mut all): (Vec<_>, Vec<_>) = differences.into_iter().partition(|own| self.takes_on(own));
        if !wanted.is_empty() {
            all.extend(Box::pin(self.audit.mend(self.table, self.twin, wanted, self.why)).await?);
        }
        for difference in all {
            self.tally.add(&difference);
            observer.differs(&self.table.name, &difference);
            let is_counted = difference.discrepancy == DifferenceKind::Surplus && self.allowance.is_none();
            if is_counted && (self.surplus.len() as u64) < FEW_DELETIONS {
                self.surplus.push(difference);
            }
        }
        Ok(())
    }
}
