//! Asks a source whether a change of some row waits in it.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::db::pool::within;
use crate::ledger::Ledger;
use crate::model::{FaultKind, Result, counted};
use crate::source::named_row::NamedRow;
use crate::source::roles::RowMark;
use crate::source::{self, BatchRequest, Source, SourceContext};

pub const PATIENCE: Duration = Duration::from_secs(3);
/// Where a row cannot be asked for by its key, it is looked for among so many of the changes that wait.
const MOST_CHANGES: usize = 10_000;

#[derive(Default)]
pub struct SourceMarks {
    /// By key.
    pub marks: BTreeMap<String, RowMark>,
    /// Why a change may wait that is not among them.
    pub doubt: Option<String>,
    /// Whether the source shows which rows are parked, so that the ledger's record of that may be out of date.
    pub shows_parked: bool,
}

impl SourceMarks {
    pub fn in_doubt(why: impl Into<String>) -> Self {
        Self { doubt: Some(why.into()), ..Self::default() }
    }

    /// It writes nothing, and takes no lock.
    pub async fn of(source: &dyn Source, row: &NamedRow) -> Self {
        let asked = within(PATIENCE, Box::pin(Self::ask(source, row))).await;
        asked.unwrap_or_else(|error| Self::in_doubt(format!("its source could not be asked ({error})")))
    }

    /// Adds the rows that the source has passed already, as it does with `at-most-once`.
    pub async fn add_being_sent(&mut self, ledger: &Ledger, trigger: &str, row: &NamedRow) -> Result<()> {
        for part in ledger.about_to_be_parked(trigger).await?.parts() {
            for key in part?.iter().filter_map(|item| row.recognise(&item.key.to_string())) {
                self.marks.insert(key, RowMark::Claimed);
            }
        }
        Ok(())
    }

    async fn ask(source: &dyn Source, row: &NamedRow) -> Result<Self> {
        let SourceContext { trigger, ledger, .. } = source.context();
        if let Some((table, keys)) = source.row_marks().zip(row.keys_in_table()) {
            let marked = match table.marks_of(&keys).await {
                // No row has a key that is no value of its type.
                Err(error) if error.fault == FaultKind::Rejected => Vec::new(),
                marked => marked?,
            };
            let own = marked.into_iter().filter_map(|(key, mark)| Some((row.recognise(&key.to_string())?, mark)));
            return Ok(Self { marks: own.collect(), doubt: None, shows_parked: true });
        } else if source.row_hashes().is_some() {
            return Ok(Self::in_doubt("only the next pass compares the row again"));
        }
        let unread = || Self::in_doubt("the end of the log is yet to be delivered");
        if let Some(log) = source.commit_order() {
            if log.has_passed(&log.end().await?).await? {
                return Ok(Self::default());
            } else if ledger.has_runner(&trigger.name).await? {
                // A log takes one reader at a time.
                return Ok(unread());
            }
        }
        let has_set_aside = ledger.trigger_state(&trigger.name).await?.0.has_set_aside;
        let want =
            BatchRequest { limit: Some(MOST_CHANGES), has_set_aside, applies_rules: true, ..BatchRequest::default() };
        let Some(first) = source::peek_batch(source, want).await? else { return Ok(unread()) };
        let mut keys = match source.dated_ahead(&row.keys_in_table().unwrap_or_default()).await {
            Err(error) if error.fault == FaultKind::Rejected => Vec::new(),
            keys => keys?,
        };
        for part in first.spool.rows_touched(&first.spool.sent)?.parts() {
            keys.extend(part?.into_iter().map(|item| item.key));
        }
        let keys = keys.iter().filter_map(|key| row.recognise(&key.to_string()));
        let changes = counted(first.spool.len(), "change");
        let doubt = match first.more {
            true => Some(format!("more changes wait than the first {changes}, which were searched")),
            // Some statements change rows, and leave no change of a row in the log.
            false => source.commit_order().and(unread().doubt),
        };
        Ok(Self { marks: keys.map(|key| (key, RowMark::Waiting)).collect(), doubt, shows_parked: false })
    }
}
