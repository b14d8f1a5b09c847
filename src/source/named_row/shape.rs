//! The columns of a trigger's keys. The ledger has a note of them, so that a search needs no database.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::key_type::KeyType;
use crate::config::Trigger;
use crate::db::pool::within;
use crate::ledger::Ledger;
use crate::model::{Key, Result};
use crate::source::{Source, rules};
use crate::spool::RowLayout;

const NOTE: &str = "key-shapes";
/// How long a person's question waits for the watched database.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyShape {
    pub table: String,
    /// Whether its keys begin with that name, as they do among several tables.
    pub is_labelled: bool,
    pub(super) columns: Vec<KeyColumnShape>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct KeyColumnShape {
    pub name: String,
    pub kind: KeyType,
}

fn decoded(note: &[u8]) -> Vec<KeyShape> {
    serde_json::from_slice(note).unwrap_or_default()
}

impl KeyShape {
    /// Of those that have a key. `layouts` are as they are sent.
    pub fn all_of(trigger: &Trigger, layouts: &[RowLayout]) -> Vec<Self> {
        let shape = |layout: &RowLayout| Self {
            table: layout.member.as_ref().map_or_else(|| trigger.table_name(), |member| member.shown.clone()),
            is_labelled: layout.member.is_some(),
            columns: layout
                .key
                .iter()
                .map(|own| KeyColumnShape { name: own.name.clone(), kind: KeyType::of(own) })
                .collect(),
        };
        layouts.iter().filter(|layout| !layout.key.is_empty()).map(shape).collect()
    }

    /// Empty if the database gives no answer.
    pub async fn in_catalog(source: &dyn Source) -> Vec<Self> {
        let layouts = within(PATIENCE, Box::pin(rules::sent_layouts(source))).await;
        Self::all_of(&source.context().trigger, &layouts.unwrap_or_default())
    }

    pub async fn noted(ledger: &Ledger, trigger: &str) -> Result<Vec<Self>> {
        Ok(decoded(&ledger.note(trigger, NOTE).await?.unwrap_or_default()))
    }

    /// By trigger.
    pub async fn all_noted(ledger: &Ledger) -> Result<HashMap<String, Vec<Self>>> {
        Ok(ledger.notes_named(NOTE).await?.into_iter().map(|(trigger, note)| (trigger, decoded(&note))).collect())
    }

    /// Puts `shapes` in the place of what the note has for their tables, and returns all that it has then.
    pub async fn note(ledger: &Ledger, trigger: &str, shapes: Vec<Self>) -> Result<Vec<Self>> {
        let mut noted = Self::noted(ledger, trigger).await?;
        if shapes.iter().any(|shape| !noted.contains(shape)) {
            let is_still_there = |old: &Self, new: &Self| old.is_labelled && new.is_labelled && old.table != new.table;
            noted.retain(|old| shapes.iter().all(|new| is_still_there(old, new)));
            noted.extend(shapes);
            ledger.set_note(trigger, NOTE, &serde_json::to_vec(&noted).expect("shapes serialise")).await?;
        }
        Ok(noted)
    }

    pub fn column_names(&self) -> Vec<&str> {
        self.columns.iter().map(|column| column.name.as_str()).collect()
    }

    pub fn is_hashed(&self) -> bool {
        self.columns.iter().any(|column| column.kind == KeyType::Hashed)
    }

    /// The schema may be left out on either side.
    pub fn is_named(&self, typed: &str) -> bool {
        let [own, typed] = [&self.table, typed].map(|name| name.trim().to_lowercase());
        own == typed || own.ends_with(&format!(".{typed}")) || typed.ends_with(&format!(".{own}"))
    }

    /// Each way to take `typed` apart into a text for each column. A follower's key may be given as its capture lists it.
    pub(super) fn parts_of(&self, typed: &str, is_of_follower: bool) -> Vec<Vec<String>> {
        let width = self.columns.len();
        let may_have_label = self.is_labelled || is_of_follower;
        let labelled = Key::split(typed, width + 1).filter(|parts| may_have_label && self.is_named(&parts[0]));
        labelled.map(|parts| parts[1..].to_vec()).into_iter().chain(Key::split(typed, width)).collect()
    }
}
