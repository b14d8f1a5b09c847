//! Why the last change on record may not be the last that a row has had.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::RowFinder;
use super::waiting::PATIENCE;
use crate::config::{SourceSettings, Trigger};
use crate::db::pool::within;
use crate::model::Result;
use crate::source::named_row::NamedRow;

#[derive(Default)]
pub struct Caveats {
    /// Sentences that hold for each of the trigger's rows.
    general: Vec<String>,
    /// The keys that its table lacks now, and what to say of those.
    gone: BTreeSet<String>,
    of_gone: &'static str,
}

impl Caveats {
    pub fn of(&self, key: &str, was_delivered: bool) -> impl Iterator<Item = String> {
        let gone = (was_delivered && self.gone.contains(key)).then(|| self.of_gone.into());
        gone.into_iter().chain(self.general.iter().cloned())
    }
}

impl RowFinder<'_> {
    /// If the database gives no answer, the source's marks say so.
    pub(super) async fn caveats(&self, trigger: &Arc<Trigger>, row: &NamedRow) -> Result<Caveats> {
        let (missed, gone) =
            tokio::join!(self.why_missed(trigger), within(PATIENCE, Box::pin(self.gone(trigger, row))));
        let settings = trigger.narrowing_settings();
        let left_out = format!("Changes that `{}` leaves out are not on record.", settings.join("` or `"));
        let of_gone = match trigger.source.origin() {
            SourceSettings::Status(_) | SourceSettings::Cursor(_) => {
                "rowcall finds no such row in the table now. This kind of source does not see a row go, so the receiver may still have it."
            }
            _ => "rowcall finds no such row in the table now, so it has been deleted or given another key.",
        };
        let general = missed?.into_iter().chain((!settings.is_empty()).then_some(left_out)).collect();
        Ok(Caveats { general, gone: gone.unwrap_or_default(), of_gone })
    }

    async fn why_missed(&self, trigger: &Arc<Trigger>) -> Result<Option<String>> {
        let capture = trigger.followed().and_then(|capture| self.config.triggers.get(&capture.name));
        for trigger in [trigger].into_iter().chain(capture) {
            let name = &trigger.name;
            let stored = self.ledger.diagnosed(name).await?;
            let state = if self.ledger.gaps(Some(name)).await?.is_empty() {
                let fresh = within(PATIENCE, self.source_of(trigger).diagnose(&stored)).await;
                fresh.map_or(stored.problem.clone(), |found| found.problem()).map(|_| "is broken")
            } else {
                Some("has a gap")
            };
            if let Some(state) = state {
                return Ok(Some(format!(
                    "A change may have been missed, as {name} {state}; see `rowcall status {name}`."
                )));
            }
        }
        Ok(None)
    }

    async fn gone(&self, trigger: &Arc<Trigger>, row: &NamedRow) -> Result<BTreeSet<String>> {
        let mut gone = BTreeSet::new();
        // Their rows are meant to go.
        if matches!(trigger.source.origin(), SourceSettings::Queue(_) | SourceSettings::Query(_)) {
            return Ok(gone);
        }
        let source = self.source_of(trigger);
        let selections = source.snapshot().selections().await?;
        let session = &mut source.context().database.session().await?;
        for typed in row.typed_keys() {
            let own = selections.iter().find(|(member, _)| member.as_ref().map(|own| &own.shown) == typed.label);
            let Some((_, own)) = own.filter(|(_, own)| own.key.len() == typed.key.0.len()) else { continue };
            if !session.exists(&own.table, own.table.dialect.keys_in(&own.key, &[typed.key]), None).await? {
                gone.insert(typed.shown);
            }
        }
        Ok(gone)
    }
}
