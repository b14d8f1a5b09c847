//! What a receiver can be told about a change, beside its values.

use serde::Serialize;

use crate::model::{Change, Event, Value, digest};
use crate::spool::RowLayout;

/// What the source cannot know is left out.
#[derive(Serialize)]
pub(super) struct ChangeMetadata<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub committed_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transaction: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed: Option<Vec<&'a str>>,
    pub backfill: bool,
}

impl<'a> ChangeMetadata<'a> {
    pub fn of(change: &'a Change, layout: &'a RowLayout) -> Self {
        let commit = change.commit.as_deref();
        let time = commit.and_then(|commit| jiff::Timestamp::from_microsecond(commit.time?).ok());
        Self {
            committed_at: time.map(|time| time.to_string()),
            position: commit.and_then(|commit| commit.position.as_deref()),
            transaction: commit.and_then(|commit| commit.transaction.as_deref()),
            changed: changed(change, layout),
            backfill: commit.is_some_and(|commit| commit.is_backfill),
        }
    }

    /// For XML. The list of columns is JSON, as a name may hold any character.
    pub fn attributes(&self) -> impl Iterator<Item = (&'static str, String)> {
        let all = [
            ("committed_at", self.committed_at.clone()),
            ("position", self.position.map(String::from)),
            ("transaction", self.transaction.map(String::from)),
            ("changed", self.changed.as_ref().map(|names| serde_json::json!(names).to_string())),
            ("backfill", Some(self.backfill.to_string())),
        ];
        all.into_iter().filter_map(|(name, text)| Some((name, text?)))
    }
}

/// The columns whose values, as they are sent, an update has changed. None unless it has all of them, before and after.
fn changed<'a>(change: &Change, layout: &'a RowLayout) -> Option<Vec<&'a str>> {
    let old = change.old.as_ref().filter(|_| change.item.event == Event::Update && !change.partial)?;
    // By digest too, so that a NaN equals itself.
    let differs =
        |old: &Value, new: &Value| old != new && digest(std::slice::from_ref(old)) != digest(std::slice::from_ref(new));
    let columns = layout.names().zip(old.iter().zip(&change.values));
    (!old.contains(&Value::Absent))
        .then(|| columns.filter(|(_, (old, new))| differs(old, new)).map(|(name, _)| name).collect())
}
