//! What a source does apart from capturing. Each role is for a few callers, and most sources have only some.

use std::collections::HashSet;

use async_trait::async_trait;

use super::{AckPlan, Diagnosis, InstallPlan, SourceContext, TableSelection};
use crate::config::StartPosition;
use crate::db::log::LogPoint;
use crate::ledger::{Checkpoint, StoredDiagnosis};
use crate::model::{AckGroup, ChangeRef, ExecutionTriple, Finding, Key, Result, TableName};
use crate::spool::MemberTable;

/// Finds what is wrong though no statement fails. Every source does.
#[async_trait]
pub trait Diagnose: Send + Sync {
    /// What keeps changes from being captured or from moving. It reads little beyond the catalog, as a runner
    /// repeats it. `before` is what the last one found.
    async fn diagnose(&self, before: &StoredDiagnosis) -> Result<Diagnosis>;

    /// Removes the database triggers' own notes of gaps, up to a sequence number, once the ledger has them.
    async fn forget_losses(&self, _through: i64) -> Result<()> {
        Ok(())
    }

    /// What else the user should know beyond what `open` refuses, such as a missing right. Changes nothing.
    async fn check(&self) -> Result<Vec<Finding>>;
}

/// Makes, looks after and removes what a source needs in the database.
#[async_trait]
pub trait Install: Send + Sync {
    async fn install(&self) -> Result<InstallPlan>;

    async fn uninstall(&self) -> Result<InstallPlan>;

    /// Changes what was installed, where a migration has made it refuse the application's writes. Returns what it did.
    async fn protect(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The tables that the settings have come to mean since `install`. None if they mean the same ones as then.
    async fn other_tables(&self) -> Result<Option<Vec<MemberTable>>> {
        Ok(None)
    }
}

/// A source that needs nothing else still gets the database trigger for `wake = notify`.
#[async_trait]
impl Install for SourceContext {
    async fn install(&self) -> Result<InstallPlan> {
        if self.database.session().await?.dialect().ddl().is_none() {
            return Ok(InstallPlan::nothing());
        }
        self.plan_notifier().await
    }

    async fn uninstall(&self) -> Result<InstallPlan> {
        if self.database.session().await?.dialect().ddl().is_none() {
            return Ok(InstallPlan::nothing());
        }
        Ok(self.plan_removal(&mut self.database.session().await?).await?.0)
    }
}

/// For a source that keeps a position in the ledger.
#[async_trait]
pub trait Seek: Send + Sync {
    /// Where it stands, for people. None if it has no position yet.
    async fn position(&self) -> Result<Option<String>>;

    /// What puts it at `start`. With none given, what gives it its first position, if it needs one.
    async fn first_position(&self, start: Option<&StartPosition>) -> Result<Option<Checkpoint>>;

    /// What has it start where the things that `install` has just made do.
    async fn installed_position(&self) -> Result<Option<Checkpoint>>;

    /// Runs once the ledger has that position.
    async fn after_install(&self) -> Result<()> {
        Ok(())
    }
}

/// Reads the rows that the tables hold now, for a backfill or an audit.
#[async_trait]
pub trait Snapshot: Send + Sync {
    /// Its tables as they are now, parents first.
    async fn selections(&self) -> Result<Vec<(Option<MemberTable>, TableSelection)>>;

    /// Those that its wildcards stand for, with the ones that `exclude-tables` leaves out.
    async fn tables_before_rules(&self) -> Result<Vec<TableName>> {
        Ok(Vec::new())
    }

    /// Whether a query now sees all that has been delivered, so that a backfill may read a chunk.
    async fn is_ready_for_chunk(&self) -> Result<bool> {
        Ok(true)
    }

    /// The keys whose changes wait with the values that they had then. None while they cannot all be told.
    async fn pending_keys(&self) -> Result<Option<HashSet<Key>>> {
        Ok(Some(HashSet::new()))
    }
}

/// For a source with one table, whose changes always have a row's present values.
#[async_trait]
impl Snapshot for SourceContext {
    async fn selections(&self) -> Result<Vec<(Option<MemberTable>, TableSelection)>> {
        Ok(vec![(None, self.selection(None).await?)])
    }
}

/// For a source that writes into each row whether it waits, is claimed or is parked.
#[async_trait]
pub trait RowMarks: Send + Sync {
    async fn survey(&self) -> Result<StrayMarks>;

    /// The terms for acknowledging by execution ID, whichever way this trigger claims.
    async fn terms_by_id(&self) -> Result<AckPlan>;

    /// The rows that carry `triple`.
    async fn carrying(&self, triple: ExecutionTriple) -> Result<AckGroup>;

    /// The rows that the database finds by `keys` and that have a mark, each with its key as a listing may show it.
    async fn marks_of(&self, keys: &[Key]) -> Result<Vec<(Key, RowMark)>>;

    /// The first rows that are parked in the table, among `keys` if those are given. The table does not have their
    /// events. Empty where they may be another trigger's.
    async fn parked(&self, keys: Option<&[Key]>, limit: usize) -> Result<Vec<ChangeRef>>;

    /// Lets parked rows wait again: those in `parked`, and with `all` those too that the ledger does not know.
    /// Returns how many.
    async fn unpark(&self, parked: &[ChangeRef], all: bool) -> Result<u64>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowMark {
    Waiting,
    Claimed,
    Parked,
}

/// Marks that no poll would ever take.
#[derive(Default)]
pub struct StrayMarks {
    /// Those that rows carry, leased or not.
    pub triples: Vec<ExecutionTriple>,
    pub warnings: Vec<String>,
}

/// For a source that tells a change by the row's hash in the ledger.
#[async_trait]
pub trait RowHashes: Send + Sync {
    /// Whether it is to start from now, and has yet to see some rows.
    async fn are_being_taken(&self) -> Result<bool>;

    async fn take_more(&self) -> Result<Option<Checkpoint>>;

    /// How many deletes wait for a person's word.
    async fn held_deletes(&self) -> Result<Option<u64>>;

    /// What lets the next pass send them.
    async fn confirm_deletes(&self) -> Result<Option<Checkpoint>>;
}

/// For a source whose changes come in the order of their commits, so that one can tell when a moment is through.
#[async_trait]
pub trait CommitOrder: Send + Sync {
    /// Past every change that a query has seen so far.
    async fn end(&self) -> Result<LogPoint>;

    async fn has_passed(&self, point: &LogPoint) -> Result<bool>;

    /// How far all is acknowledged. None while a query does not see all of that, as when a commit waits for a replica.
    async fn visible_point(&self) -> Result<Option<LogPoint>>;
}
