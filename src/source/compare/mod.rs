//! Finds changes with SELECT alone, by holding each row against its hash in the ledger.

mod ahead;
mod deletes;
mod difference;
mod pace;
mod ranges;
mod reader;
mod stored;
mod table;
mod walk;

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::roles::{Diagnose, RowHashes, Seek, Snapshot};
use super::{Backlog, BatchReader, Diagnosis, Source, SourceContext, TableSelection};
use crate::config::{CompareSettings, StartPosition};
use crate::db::{TableKind, sql};
use crate::ledger::{Checkpoint, Gap, StoredDiagnosis};
use crate::model::{Error, FaultKind, Finding, Result, counted};
use crate::spool::MemberTable;
use deletes::DeleteLimit;
use pace::PassPace;
use stored::Pass;
use table::ComparedTable;
use walk::{Walk, stored_head};

/// A poll or a batch compares for about so long at most. The pass then goes on from the ledger.
const SLICE: Duration = Duration::from_secs(2);
/// The changes that wait are counted for so long.
const COUNTING: Duration = Duration::from_millis(500);
/// The bytes of hashes that one batch gives the ledger.
const MOST_UNWRITTEN: usize = 6 << 20;

pub struct CompareSource {
    context: SourceContext,
    settings: CompareSettings,
    pace: Mutex<PassPace>,
}

impl CompareSource {
    pub fn new(context: SourceContext, settings: &CompareSettings) -> Self {
        Self { context, settings: settings.clone(), pace: Mutex::default() }
    }

    fn pace(&self) -> MutexGuard<'_, PassPace> {
        self.pace.lock().expect("no panic under the lock")
    }

    async fn walk(&self) -> Result<Walk<'_>> {
        Walk::resume(ComparedTable::resolve(&self.context).await?, &self.settings.start).await
    }

    /// Goes as far as nothing has changed. False if that is the whole table.
    async fn search(&self, mut walk: Walk<'_>) -> Result<bool> {
        let began = Instant::now();
        self.pace().go_on(&mut walk);
        loop {
            let before = walk.head.pass.clone();
            let is_unchanged = walk.step(&mut |_, _, _| Ok(false)).await?;
            if !is_unchanged || walk.has_news() || !walk.is_over() && began.elapsed() > SLICE {
                self.pace().note_search(walk.head.revision, before);
                return Ok(true);
            } else if walk.is_over() {
                return Ok(!self.pace().end(walk.head.revision));
            }
        }
    }

    async fn count_changes(&self, waiting: &mut u64) -> Result<()> {
        let began = Instant::now();
        let mut walk = self.walk().await?;
        let mut count = |_, attempt: stored::Attempt, _| {
            *waiting += u64::from(!attempt.is_backfill);
            Ok(true)
        };
        while !walk.is_over() && !walk.head.pass.is_silent && began.elapsed() < COUNTING {
            walk.step(&mut count).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Source for CompareSource {
    fn context(&self) -> &SourceContext {
        &self.context
    }

    async fn poll(&self) -> Result<bool> {
        let walk = self.walk().await?;
        if walk.is_afresh() || walk.has_requests() {
            return Ok(true);
        } else if self.pace().rests(&walk, self.context.trigger.interval) {
            return Ok(false);
        }
        Box::pin(self.search(walk)).await
    }

    async fn woken(&self) {
        let until = self.pace().put_off_until;
        match until {
            Some(until) => tokio::time::sleep_until(until).await,
            None => std::future::pending().await,
        }
        self.pace().put_off_until = None;
    }

    fn hurry(&self) {
        self.pace().hurry();
    }

    fn stop_at_present(&self) {
        self.pace().stop_at_present();
    }

    async fn open(&self) -> Result<Box<dyn BatchReader + '_>> {
        let table = ComparedTable::resolve(&self.context).await?;
        let rules = self.context.rules_with_rows(&table.selection.key)?;
        Ok(Box::new(reader::CompareReader::new(self, table, rules)))
    }

    async fn backlog(&self) -> Result<Backlog> {
        let mut waiting = 0;
        match Box::pin(self.count_changes(&mut waiting)).await {
            Err(error) if error.fault != FaultKind::Altered => Err(error),
            _ => Ok(Backlog { waiting, ..Backlog::default() }),
        }
    }

    fn snapshot(&self) -> &dyn Snapshot {
        self
    }

    fn seeker(&self) -> Option<&dyn Seek> {
        Some(self)
    }

    fn row_hashes(&self) -> Option<&dyn RowHashes> {
        Some(self)
    }
}

#[async_trait]
impl Snapshot for CompareSource {
    async fn selections(&self) -> Result<Vec<(Option<MemberTable>, TableSelection)>> {
        self.context.selections().await
    }

    /// The pass itself sends a backfill's rows, so that their hashes are of what was sent.
    async fn is_ready_for_chunk(&self) -> Result<bool> {
        Ok(false)
    }
}

#[async_trait]
impl Diagnose for CompareSource {
    async fn diagnose(&self, _: &StoredDiagnosis) -> Result<Diagnosis> {
        let selection = ComparedTable::resolve(&self.context).await?.selection;
        let table = &selection.table;
        let head = stored_head(&self.context).await?;
        let held = head.and_then(|head| head.pass.deletes.problem(&self.context.trigger.name, &table.name));
        let session = &mut self.context.database.session().await?;
        let mut findings = Vec::from_iter(table.dialect.hidden_rows(session, table, &["SELECT"]).await?);
        for column in selection.key.iter().filter(|column| column.nullable) {
            if session.exists(table, selection.narrowed(sql!(column.reference, " IS NULL")), None).await? {
                findings.push(Finding::error(format!(
                    "some rows of {} have no {}, and so are not sent; fill it in, or leave them out with `where`",
                    table.name, column.name
                )));
            }
        }
        findings.extend(held.map(Finding::error));
        Ok(Diagnosis::of(findings))
    }

    async fn check(&self) -> Result<Vec<Finding>> {
        let selection = ComparedTable::resolve(&self.context).await?.selection;
        let is_uninstalled = stored_head(&self.context).await?.is_none();
        self.backlog().await?;
        let session = &mut self.context.database.session().await?;
        selection.try_reading(session).await?;
        super::backfill::require_unique_key(session, &selection).await?;
        let unindexed =
            selection.table.missing_index(&selection.key[0], "a pass reads the whole table again for each range");
        let uninstalled = is_uninstalled.then(|| {
            Finding::warning(format!(
                "the ledger has no hashes for it, so its first run would open a gap; run `rowcall install {}`, which writes only to the ledger",
                self.context.trigger.name
            ))
        });
        Ok(unindexed.filter(|_| selection.table.shape != TableKind::View).into_iter().chain(uninstalled).collect())
    }
}

#[async_trait]
impl Seek for CompareSource {
    async fn position(&self) -> Result<Option<String>> {
        Ok(stored_head(&self.context).await?.map(|head| format!("hashes of {}", counted(head.rows as usize, "row"))))
    }

    async fn first_position(&self, start: Option<&StartPosition>) -> Result<Option<Checkpoint>> {
        let SourceContext { trigger, ledger, .. } = &self.context;
        let mut walk = match start {
            Some(StartPosition::After(_)) => {
                return Err(Error::setup(
                    "a comparison cannot start from a particular value; use `now` or `beginning`",
                ));
            }
            Some(start) => Walk::afresh(ComparedTable::resolve(&self.context).await?, start),
            None => self.walk().await?,
        };
        if start.is_some() && ledger.position(&trigger.name, stored::HEAD).await?.is_some() {
            let cause = "the hashes were dropped, and with them any delete that was not sent yet";
            walk.gap = Some(Gap::ended(&trigger.name, "unplaced", None, ledger.now().await?, cause));
        }
        Ok(walk.is_afresh().then(|| walk.checkpoint()))
    }

    /// Whoever runs `install` for the first time knows that nothing was compared before.
    async fn installed_position(&self) -> Result<Option<Checkpoint>> {
        let is_first = stored_head(&self.context).await?.is_none();
        self.first_position(is_first.then_some(&self.settings.start)).await
    }
}

#[async_trait]
impl RowHashes for CompareSource {
    async fn are_being_taken(&self) -> Result<bool> {
        Ok(stored_head(&self.context).await?.is_some_and(|head| head.pass.is_silent))
    }

    async fn take_more(&self) -> Result<Option<Checkpoint>> {
        let mut walk = self.walk().await?;
        while walk.head.pass.is_silent && walk.unwritten_bytes() < MOST_UNWRITTEN {
            walk.step(&mut |_, _, _| Ok(false)).await?;
        }
        Ok(Some(walk.checkpoint()))
    }

    async fn held_deletes(&self) -> Result<Option<u64>> {
        Ok(stored_head(&self.context).await?.and_then(|head| head.pass.deletes.held()))
    }

    async fn confirm_deletes(&self) -> Result<Option<Checkpoint>> {
        let mut walk = self.walk().await?;
        let is_holding = walk.head.pass.deletes.held().is_some();
        walk.head.pass = Pass::new(DeleteLimit::confirmed(walk.head.rows));
        Ok(is_holding.then(|| walk.checkpoint()))
    }
}
