//! Proves that a copy equals its source while both are written, and mends what differs.
//!
//! | File | Job |
//! |---|---|
//! | `upkeep` | When a runner audits |
//! | `pass` | One pass over a trigger's tables |
//! | `table` | One table of it |
//! | `walk` | Finds the rows that may differ |
//! | `trial` | Decides whether they do |
//! | `mend` | Writes them, between two firings |

mod mend;
mod pass;
mod permits;
mod remarks;
mod state;
mod table;
mod tally;
mod trial;
mod upkeep;
mod walk;

pub use pass::{AuditObserver, verify};
pub use remarks::{ask_for_pass, note_backfill, note_install, remarks};
pub use state::{AuditProblem, AuditProgress, AuditState};
pub use tally::AuditCounts;
pub use trial::{DifferenceKind, RowDifference};
pub(super) use upkeep::{after_drain, keep_auditing};

use std::sync::Arc;

use super::delivery::{DeliveringRunner, await_delivery};
use super::{Runner, captures};
use crate::config::Trigger;
use crate::destination::payload::PayloadLayout;
use crate::destination::{SourceScope, TableCopy, TablePair};
use crate::ledger::Ledger;
use crate::model::{Error, FaultKind, Result};
use crate::source::{self, Source, SourceTable};

/// What every part of an audit works with.
struct Audit<'a> {
    runner: &'a Runner,
    /// Its own, as looking at what waits would disturb the one that delivers.
    source: Box<dyn Source>,
    copy: TableCopy,
    courier: DeliveringRunner<'a>,
}

impl<'a> Audit<'a> {
    fn new(runner: &'a Runner, trigger: &Arc<Trigger>, courier: DeliveringRunner<'a>) -> Self {
        let settings = trigger.destination.copy().expect("only a copy is audited");
        let copy = TableCopy::new(trigger, settings, &runner.copies);
        let source = source::of(trigger, &runner.config, &runner.databases, runner.ledger());
        Self { runner, source, copy, courier }
    }

    fn trigger(&self) -> &Trigger {
        &self.source.context().trigger
    }

    fn name(&self) -> &str {
        &self.trigger().name
    }

    fn ledger(&self) -> &Ledger {
        self.runner.ledger()
    }

    /// Waits until all that has changed so far has reached the copy. `FaultKind::Busy` says that it does not move.
    async fn await_delivery(&self) -> Result<()> {
        let may_start = matches!(self.courier, DeliveringRunner::Drain(_));
        let mut waited = captures::await_capture(self.runner, self.trigger(), may_start).await?;
        if waited.is_ok() {
            waited = await_delivery(&*self.source, &self.courier).await?;
        }
        waited.map_err(|why| {
            let message =
                format!("rows may differ only because their changes have not been delivered yet, and {why}; try again once they are delivered");
            Error::new(FaultKind::Busy, message)
        })
    }

    /// A table that `is_in_gap` may have changed in any column, and not only in those that are watched.
    async fn twin(&self, table: &SourceTable, may_alter: bool, is_in_gap: bool) -> Result<TablePair> {
        let context = self.source.context();
        let layout = source::rules::sent_layout(&*self.source, table.layout.clone(), true).await?;
        let form = PayloadLayout::new(&context.trigger, &context.database, &layout).await?;
        let original = SourceScope {
            database: &context.database,
            table: &table.selection.table,
            filter: table.selection.narrowed(table.selection.living_rows(self.trigger())?),
            watched: self.trigger().watch_columns_of(&table.selection.table.exact_name()).filter(|_| !is_in_gap),
        };
        Box::pin(self.copy.twin(form, original, may_alter)).await
    }
}
