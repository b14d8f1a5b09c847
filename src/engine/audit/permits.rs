//! What an audit may do to one table of a copy.

use super::Audit;

use crate::destination::TablePair;
use crate::model::{Result, are_many_deletions, may_be_many_deletions};
use crate::source::SourceTable;

/// Who asks for a pass.
#[derive(Clone, Copy, PartialEq)]
pub enum AuditRequester {
    Runner,
    Verify,
    VerifyAndRepair,
}

pub struct RepairPermissions {
    /// Why no row may be written.
    pub no_writes: Option<String>,
    /// Why no row may be deleted, beyond that.
    pub no_deletes: Option<String>,
    /// Whether a row that is missing is written, and else is no problem.
    pub is_loaded: bool,
    /// Whether a row that only the copy has is no problem.
    pub is_archive: bool,
}

impl Audit<'_> {
    pub(super) async fn permits(
        &self,
        table: &SourceTable,
        twin: &TablePair,
        asker: AuditRequester,
        is_loaded: bool,
    ) -> Result<RepairPermissions> {
        let trigger = self.trigger();
        let repair = trigger.destination.copy().and_then(|copy| copy.repair);
        let no_writes = match (asker, repair) {
            (AuditRequester::VerifyAndRepair, _) | (AuditRequester::Runner, Some(true)) => None,
            (AuditRequester::Verify, _) => Some("`verify` found that".into()),
            (AuditRequester::Runner, Some(false)) => Some("`copy.repair` is false".into()),
            (AuditRequester::Runner, None) if twin.is_own() => None,
            (AuditRequester::Runner, None) => Some("the table counts as yours until `copy.repair = true`".into()),
        };
        let is_told_to = asker == AuditRequester::VerifyAndRepair || repair == Some(true);
        let original = &table.selection.table;
        let session = &mut self.source.context().database.session().await?;
        let hidden = original.dialect.hidden_rows(session, original, &["SELECT"]).await?;
        let no_deletes = match hidden {
            Some(hidden) => Some(format!("a repair could delete good rows from the copy: {}", hidden.message)),
            None if is_told_to => None,
            None if !trigger.source.sees_deletes() => {
                Some("the copy may be an archive, so deleting needs `copy.repair = true`".into())
            }
            None if twin.is_shared() => {
                Some("another trigger writes it too, so deleting needs `copy.repair = true`".into())
            }
            None => None,
        };
        let is_archive = !trigger.source.tells_events() && !is_told_to;
        Ok(RepairPermissions {
            no_writes,
            no_deletes,
            is_loaded: is_loaded || asker == AuditRequester::VerifyAndRepair,
            is_archive,
        })
    }

    /// Why the `count` surplus rows may not go by themselves.
    pub(super) async fn objection(&self, twin: &TablePair, count: u64) -> Result<Option<String>> {
        Ok(if twin.source.is_empty().await? {
            Some("the source is empty".into())
        } else if may_be_many_deletions(count) && are_many_deletions(count, twin.copy.count().await?) {
            Some("more than a tenth of its rows would be deleted".into())
        } else {
            None
        })
    }
}
