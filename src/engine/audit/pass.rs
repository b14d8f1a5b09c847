//! One pass over a trigger's tables, by a runner or by `verify`.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::permits::AuditRequester;
use super::state::{AuditPass, AuditState, GapVersion};
use super::table::{TableAudit, TableAuditProgress, TableAuditResult};
use super::{Audit, AuditCounts, RowDifference};
use crate::config::Trigger;
use crate::engine::Runner;
use crate::engine::delivery::DeliveringRunner;
use crate::failpoint;
use crate::ledger::Gap;
use crate::model::{Error, FaultKind, Result};
use crate::source::SourceTable;
use crate::source::{self, backfill};

/// How often a pass records how far it is.
const SAVE_EVERY: Duration = Duration::from_secs(10);

/// Is told what a pass finds.
pub trait AuditObserver: Send {
    /// So many rows of the table at hand.
    fn has_compared(&mut self, _rows: u64) {}

    fn differs(&mut self, _table: &str, _difference: &RowDifference) {}

    fn table_ended(&mut self, _table: &str, _tally: &AuditCounts) {}
}

/// Sees a pass through.
#[async_trait::async_trait]
pub(super) trait PassDriver: AuditObserver {
    fn asker(&self) -> AuditRequester;

    /// After a step that took so long. False puts the pass off.
    async fn rest(&mut self, _worked: Duration) -> Result<bool> {
        Ok(true)
    }

    /// Writes how far the pass is into what is about to be stored.
    fn keep(&self, _state: &mut AuditState, _pass: &AuditPass) -> Result<()> {
        Ok(())
    }
}

impl Audit<'_> {
    /// A pass over `only`, or over all tables. It closes those of `gaps` that are about no other table.
    pub(super) async fn plan(
        &self,
        tables: &[SourceTable],
        only: Option<Vec<String>>,
        gaps: &[Gap],
    ) -> Result<AuditPass> {
        let all = Vec::from_iter(tables.iter().map(|table| table.name.clone()));
        // A table that is not audited may lack changes for all that this pass finds.
        let has_rules = self.trigger().rule_chain().any(|rules| !rules.tables.is_empty());
        let has_all = !has_rules || self.source.snapshot().selections().await?.len() == tables.len();
        let can_close = |gap: &&Gap| has_all || all.iter().any(|name| gap.id == Gap::suspect_kind(Some(name)));
        let gaps = gaps
            .iter()
            .filter(can_close)
            .filter_map(|gap| Some((GapVersion::of(gap)?, concerned(tables, gap))))
            .collect();
        let mut chosen = all.clone();
        chosen.retain(|name| only.as_ref().is_none_or(|only| only.contains(name)));
        AuditState::update(self.ledger(), self.trigger(), |state| {
            state.set_tables(&all);
            Ok(())
        })
        .await?;
        let began_at = self.ledger().now().await?;
        Ok(AuditPass { began_at, gaps, is_whole: chosen == all, tables: chosen, ..AuditPass::default() })
    }

    /// False if it was put off.
    pub(super) async fn see_through(
        &self,
        tables: &[SourceTable],
        pass: &mut AuditPass,
        keeper: &mut (impl PassDriver + Sync),
    ) -> Result<bool> {
        while let Some(name) = pass.tables.first().cloned() {
            let ending = match tables.iter().find(|table| table.name == name) {
                Some(table) => match Box::pin(self.audit_table(table, pass, keeper)).await {
                    Ok(None) => return Ok(false),
                    // One table that cannot be audited holds up no other.
                    Err(error) if keeper.asker() == AuditRequester::Runner && error.fault.is_lasting() => {
                        self.confirm_unaltered(table).await?;
                        Some(Err(error))
                    }
                    ended => ended?.map(Ok),
                },
                None => None,
            };
            pass.tables.remove(0);
            pass.progress = TableAuditProgress::default();
            if let Some(Ok(TableAuditResult { tally, problem, is_loaded })) = &ending {
                keeper.table_ended(&name, tally);
                pass.agreeing.extend((problem.is_none() && *is_loaded).then(|| name.clone()));
                pass.has_mended |= tally.mended > 0;
                pass.has_refusal |= tally.refusal.is_some();
            }
            let is_recorded = self.trigger().obstacle_to_audit().is_none();
            let record = |state: &mut AuditState| {
                match ending.as_ref().filter(|_| is_recorded) {
                    Some(Ok(ending)) => state.note_ending(&name, ending, pass.began_at),
                    Some(Err(error)) => {
                        let cause = format!("the copy of {name} cannot be audited: {error}");
                        state.set_trouble(&name, Some((cause, Vec::new())), pass.began_at);
                    }
                    None => {}
                }
                keeper.keep(state, pass)
            };
            AuditState::update(self.ledger(), self.trigger(), record).await?;
        }
        for (gap, _) in pass.gaps.iter().filter(|(_, tables)| tables.iter().all(|name| pass.agreeing.contains(name))) {
            if self.ledger().dismiss_gap(self.name(), &gap.id, gap.ended_at).await? {
                tracing::info!(trigger = self.name(), "the copy agrees with its source, which closes a gap");
            }
        }
        Ok(true)
    }

    /// A migration since the pass began is no trouble of the copy's: the pass goes on with the table as it is now.
    async fn confirm_unaltered(&self, table: &SourceTable) -> Result<()> {
        let now = SourceTable::all(&*self.source).await.unwrap_or_default();
        match now.iter().any(|now| now.name == table.name && now.layout != table.layout) {
            true => Err(Error::new(FaultKind::Altered, format!("{} was altered while it was audited", table.name))),
            false => Ok(()),
        }
    }

    /// None if it was put off.
    async fn audit_table(
        &self,
        table: &SourceTable,
        pass: &mut AuditPass,
        keeper: &mut (impl PassDriver + Sync),
    ) -> Result<Option<TableAuditResult>> {
        let asker = keeper.asker();
        backfill::require_key(&mut self.source.context().database.session().await?, &table.selection).await?;
        let is_in_gap = pass.gaps.iter().any(|(_, tables)| tables.contains(&table.name));
        let twin = self.twin(table, asker != AuditRequester::Verify, is_in_gap).await?;
        let state = AuditState::load(self.ledger(), self.trigger()).await?;
        let is_loaded = state.is_loaded || state.tables.get(&table.name).is_some_and(|own| own.is_loaded);
        let permits = self.permits(table, &twin, asker, is_loaded).await?;
        let why = pass.why.clone();
        let mut audit = TableAudit::new(self, (table, &twin), permits, &why, pass.progress.clone());
        audit.without_limit(asker)?;
        let save_every = if failpoint::broken("audit-saves-rarely") { Duration::ZERO } else { SAVE_EVERY };
        let mut saved = Instant::now();
        loop {
            let began = Instant::now();
            if let Some(ending) = audit.step(keeper).await? {
                return Ok(Some(ending));
            }
            let goes_on = keeper.rest(began.elapsed()).await?;
            if asker == AuditRequester::Runner && (!goes_on || saved.elapsed() >= save_every) {
                pass.progress = audit.progress(keeper).await?;
                AuditState::update(self.ledger(), self.trigger(), |state| keeper.keep(state, pass)).await?;
                saved = Instant::now();
                failpoint::reach("audited");
            }
            if !goes_on {
                return Ok(None);
            }
        }
    }
}

/// The names of the tables whose changes a gap may have missed.
pub(super) fn concerned(tables: &[SourceTable], gap: &Gap) -> Vec<String> {
    let is_named = |table: &&SourceTable| gap.id == Gap::suspect_kind(Some(&table.name));
    match tables.iter().find(is_named) {
        Some(table) => vec![table.name.clone()],
        None => tables.iter().map(|table| table.name.clone()).collect(),
    }
}

struct ManualPass<'a> {
    asker: AuditRequester,
    observer: &'a mut (dyn AuditObserver + Sync),
}

impl AuditObserver for ManualPass<'_> {
    fn has_compared(&mut self, rows: u64) {
        self.observer.has_compared(rows);
    }

    fn differs(&mut self, table: &str, difference: &RowDifference) {
        self.observer.differs(table, difference);
    }

    fn table_ended(&mut self, table: &str, tally: &AuditCounts) {
        self.observer.table_ended(table, tally);
    }
}

impl PassDriver for ManualPass<'_> {
    fn asker(&self) -> AuditRequester {
        self.asker
    }
}

/// A pass that a person asks for, over `table` or over all. Its outcome is recorded like a runner's.
pub async fn verify(
    runner: &Runner,
    trigger: &Arc<Trigger>,
    table: Option<&str>,
    repairs: bool,
    observer: &mut (dyn AuditObserver + Sync),
) -> Result<()> {
    let audit = Audit::new(runner, trigger, DeliveringRunner::Others);
    let name = &trigger.name;
    if !audit.ledger().backfills(name).await?.is_empty() {
        return Err(Error::setup(format!("a backfill of {name} is under way; try again once it is done")));
    }
    let gaps = audit.ledger().gaps(Some(name)).await?;
    let tables = SourceTable::all(&*audit.source).await?;
    let named = || tables.iter().map(|table| (table.layout.member.clone(), table.name.clone())).collect();
    let only = table.map(|wanted| source::choose(named(), wanted)).transpose()?.map(|(_, name)| vec![name]);
    let mut pass = AuditPass { why: "as `verify --repair` asked".into(), ..audit.plan(&tables, only, &gaps).await? };
    let asker = if repairs { AuditRequester::VerifyAndRepair } else { AuditRequester::Verify };
    audit.see_through(&tables, &mut pass, &mut ManualPass { asker, observer }).await?;
    let conclude = |state: &mut AuditState| {
        if pass.is_whole {
            state.failure = None;
        }
        Ok(())
    };
    AuditState::update(audit.ledger(), trigger, conclude).await
}
