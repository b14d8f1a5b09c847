//! A capture's gap is each follower's too. Each closes its own, and the capture's goes with the last of them.

use serde::{Deserialize, Serialize};

use super::Journal;
use crate::config::Trigger;
use crate::ledger::{Gap, JournalExtent};
use crate::model::Result;

/// The capture's note of the gaps that its followers were given: each one's ID, and its end then.
const HANDED_ON: &str = "handed-on";

const LAST_GAP: &str = "last-gap";

/// The capture's note of its last gap, for whoever comes to read across that place later.
#[derive(Serialize, Deserialize)]
struct LastGap {
    journal: String,
    /// It lies before the change after this one.
    number: i64,
    id: String,
    cause: String,
}

/// False only if the gap is sure to be about a table that the follower does not take.
fn concerns(gap: &Gap, follower: &Trigger) -> bool {
    let is_of_one_table = gap.is_suspect() && gap.id != Gap::suspect_kind(None);
    let cause = gap.cause.to_lowercase();
    !is_of_one_table
        || follower.source.table_list().iter().any(|table| {
            table.is_wildcard()
                || gap.id == Gap::suspect_kind(Some(&table.plain()))
                || cause.contains(&table.name.text.to_lowercase())
        })
}

impl Journal<'_> {
    async fn note_gap(&self, gap: &Gap) -> Result<()> {
        let Some(extent) = self.ledger.journal(self.capture).await? else { return Ok(()) };
        let last =
            LastGap { journal: extent.id, number: extent.last_number, id: gap.id.clone(), cause: gap.cause.clone() };
        self.ledger.set_note(self.capture, LAST_GAP, &serde_json::to_vec(&last).expect("it serialises")).await
    }

    /// A gap that the changes after the number `after` lead up to, as one that ends now.
    pub async fn gap_after(&self, extent: &JournalExtent, after: i64) -> Result<Option<Gap>> {
        let note = self.ledger.note(self.capture, LAST_GAP).await?;
        let last = note.and_then(|bytes| serde_json::from_slice::<LastGap>(&bytes).ok());
        let Some(last) = last.filter(|last| last.journal == extent.id && last.number > after) else { return Ok(None) };
        Ok(Some(Gap::ended(self.capture, &last.id, None, self.ledger.now().await?, &last.cause)))
    }

    /// One that has not ended is shown with each follower, and handed on once it has.
    pub async fn hand_on_gaps(&self) -> Result<()> {
        let Self { capture, ledger, config, .. } = self;
        let mut gaps = ledger.gaps(Some(capture)).await?;
        gaps.retain(|gap| gap.ended_at.is_some());
        let followers = if gaps.is_empty() { Vec::new() } else { self.follower_names().await? };
        if followers.is_empty() {
            return Ok(());
        }
        let noted = ledger.note(capture, HANDED_ON).await?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let handed: Vec<(String, i64)> = noted.unwrap_or_default();
        let versions = Vec::from_iter(gaps.iter().map(|gap| (gap.id.clone(), gap.ended_at.unwrap_or_default())));
        let all = ledger.gaps(None).await?;
        for (gap, version) in gaps.iter().zip(&versions) {
            if !handed.contains(version) {
                self.note_gap(gap).await?;
                let is_concerned = |name: &&String| config.triggers.get(*name).is_none_or(|own| concerns(gap, own));
                for name in Vec::from_iter(followers.iter().filter(is_concerned)) {
                    self.note_overtaken(name).await?;
                    ledger.add_gap(&Gap { trigger_name: name.clone(), ..gap.clone() }).await?;
                }
            } else if !all.iter().any(|other| other.id == gap.id && followers.contains(&other.trigger_name)) {
                ledger.dismiss_gap(capture, &gap.id, version.1).await?;
            }
        }
        if versions != handed {
            ledger.set_note(capture, HANDED_ON, &serde_json::to_vec(&versions).expect("they serialise")).await?;
        }
        Ok(())
    }
}
