//! What became of a row: the one answer of the dashboard's search and of `history --key`.

mod caveats;
mod judge;
mod waiting;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures_util::future::try_join_all;
use serde::Serialize;

pub use judge::{RowFate, RowState};

use crate::config::{Config, Trigger};
use crate::db::Databases;
use crate::ledger::{Firing, HistoryFilter, KeyMatches, KeySearch, Ledger};
use crate::model::{Result, SetAsideChange, counted};
use crate::source::named_row::{KeyShape, NamedRow};
use crate::source::{self, SourceContext};
use judge::RowEvidence;

/// A row's newest firings, of each trigger, that its answer goes by.
const MOST_FIRINGS: usize = 1000;
/// A search of all triggers answers for so many, and asks their databases.
const MOST_TRIGGERS: usize = 20;
/// Similar keys are only a hint, and are looked for among so many lists of keys.
const LISTS_FOR_SIMILAR: usize = 20_000;
const MOST_SIMILAR: usize = 5;

pub struct RowFinder<'a> {
    pub config: &'a Arc<Config>,
    pub databases: &'a Databases,
    pub ledger: &'a Ledger,
}

#[derive(Serialize)]
pub struct RowAnswer {
    /// A capture comes before its followers.
    pub rows: Vec<RowFate>,
    /// Of other rows, if nothing is known of this one.
    pub similar: BTreeSet<SimilarKey>,
    /// Sentences on what the answer leaves out.
    pub remarks: Vec<String>,
    /// Those that carried it and meet the filter, newest first.
    #[serde(skip)]
    pub firings: Vec<Firing>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct SimilarKey {
    pub trigger: String,
    pub key: String,
}

/// The typed key, as each trigger's columns have it.
struct RowQuestion {
    by_trigger: HashMap<String, NamedRow>,
    as_typed: NamedRow,
    /// None for all triggers.
    scope: Option<Vec<String>>,
}

impl RowQuestion {
    fn row_of(&self, trigger: &str) -> &NamedRow {
        self.by_trigger.get(trigger).unwrap_or(&self.as_typed)
    }

    async fn firings(&self, ledger: &Ledger, filter: HistoryFilter) -> Result<KeyMatches> {
        let fragments = self.by_trigger.values().chain([&self.as_typed]).flat_map(NamedRow::fragments).collect();
        let search = KeySearch { fragments, triggers: self.scope.as_deref(), filter, most_lists: usize::MAX };
        ledger.search_keys(&search, |trigger, key| self.row_of(trigger).recognise(key)).await
    }

    async fn similar(&self, ledger: &Ledger, typed: &str) -> Result<BTreeSet<SimilarKey>> {
        let search = KeySearch {
            fragments: NamedRow::fragments_of_similar(typed).into_iter().collect(),
            triggers: self.scope.as_deref(),
            filter: HistoryFilter { limit: MOST_FIRINGS, ..HistoryFilter::default() },
            most_lists: LISTS_FOR_SIMILAR,
        };
        let found = ledger.search_keys(&search, |trigger, key| self.row_of(trigger).resembles(key).then(|| key.into()));
        let of_firing = |(firing, keys): (Firing, BTreeSet<String>)| {
            keys.into_iter().map(move |key| SimilarKey { trigger: firing.trigger_name.clone(), key })
        };
        let all: BTreeSet<_> = found.await?.firings.into_iter().flat_map(of_firing).collect();
        Ok(all.into_iter().take(MOST_SIMILAR).collect())
    }
}

impl RowFinder<'_> {
    /// Among the triggers that `filter.trigger` is a part of, or among all.
    pub async fn find(&self, typed: &str, filter: &HistoryFilter) -> Result<RowAnswer> {
        let question = self.question(typed, filter.trigger.as_deref()).await?;
        let unfiltered = HistoryFilter { limit: MOST_FIRINGS.max(filter.limit), ..HistoryFilter::default() };
        let began = self.ledger.now().await?;
        let found = question.firings(self.ledger, unfiltered.clone()).await?;
        let mut evidence = self.evidence(&question, &found).await?;
        let mut remarks = Vec::new();
        let names = question.scope.clone().unwrap_or_else(|| self.most_relevant(&evidence, found.is_cut, &mut remarks));
        let judged = names.iter().map(|name| {
            let own = evidence.remove(name).unwrap_or_default();
            self.judge(name, question.row_of(name), own, found.is_cut, began)
        });
        let mut rows = Vec::from_iter(try_join_all(Vec::from_iter(judged)).await?.into_iter().flatten());
        self.note_changes_at_captures(&mut rows);
        let is_known = rows.iter().any(|row| row.state != RowState::Unknown);
        if is_known && question.scope.is_none() {
            let before = rows.len();
            rows.retain(|row| row.state != RowState::Unknown);
            let others = counted(before - rows.len(), "other trigger");
            remarks.extend((rows.len() < before).then(|| format!("There is no record of that key in {others}.")));
        }
        let similar = if is_known { BTreeSet::new() } else { question.similar(self.ledger, typed).await? };
        let is_filtered =
            !filter.outcomes.is_empty() || filter.since.or(filter.until).is_some() || filter.before.is_some();
        let listed = match is_filtered && !found.firings.is_empty() {
            true => question.firings(self.ledger, HistoryFilter { limit: unfiltered.limit, ..filter.clone() }).await?,
            false => found,
        };
        let is_listed = |firing: &Firing| filter.trigger.as_ref().is_none_or(|name| firing.trigger_name == *name);
        let firings = listed.firings.into_iter().map(|(firing, _)| firing).filter(is_listed);
        Ok(RowAnswer { rows, similar, remarks, firings: firings.take(filter.limit).collect() })
    }

    /// A follower knows nothing yet of a change that its capture has not taken.
    fn note_changes_at_captures(&self, rows: &mut [RowFate]) {
        let pending = rows.iter().filter(|row| row.state.is_pending());
        let pending = Vec::from_iter(pending.map(|row| (row.trigger.clone(), row.key.clone())));
        for row in rows.iter_mut().filter(|row| !row.state.is_pending()) {
            let Some(capture) = self.config.triggers.get(&row.trigger).and_then(|own| own.followed()) else { continue };
            if pending.iter().any(|(trigger, key)| *trigger == capture.name && key.ends_with(&row.key)) {
                row.answer += &format!(" A newer change may wait, as {} is yet to capture one.", capture.name);
            }
        }
    }

    fn source_of(&self, trigger: &Arc<Trigger>) -> Box<dyn source::Source> {
        source::of(trigger, self.config, self.databases, self.ledger)
    }

    /// A follower with its capture, or a capture with its followers.
    fn family_of(&self, name: &str) -> Vec<String> {
        let capture = self.config.triggers.get(name).and_then(|trigger| trigger.followed());
        let followers = self.config.followers_of(name).map(|follower| follower.name.clone());
        capture.map(|capture| capture.name.clone()).into_iter().chain([name.into()]).chain(followers).collect()
    }

    async fn question(&self, typed: &str, trigger: Option<&str>) -> Result<RowQuestion> {
        let scope = trigger.map(|name| self.family_of(name));
        let is_meant = |trigger: &&Arc<Trigger>| scope.as_ref().is_none_or(|names| names.contains(&trigger.name));
        let triggers = Vec::from_iter(self.config.triggers.values().filter(is_meant));
        let mut rows = Vec::new();
        if scope.is_some() || triggers.len() <= MOST_TRIGGERS {
            let sources = Vec::from_iter(triggers.iter().map(|trigger| self.source_of(trigger)));
            let reading = Vec::from_iter(sources.iter().map(|source| NamedRow::in_source(&**source, typed)));
            rows = futures_util::future::join_all(reading).await;
        } else {
            let mut noted = KeyShape::all_noted(self.ledger).await?;
            for trigger in &triggers {
                let context = SourceContext::new(trigger, self.config, self.databases, self.ledger);
                rows.push(
                    NamedRow::with_shapes(&context, noted.remove(&trigger.name).unwrap_or_default(), typed).await,
                );
            }
        }
        let by_trigger = triggers.iter().map(|trigger| trigger.name.clone()).zip(rows).collect();
        Ok(RowQuestion { by_trigger, as_typed: NamedRow::as_typed(typed), scope })
    }

    /// What the ledger has, by trigger and by key.
    async fn evidence(
        &self,
        question: &RowQuestion,
        found: &KeyMatches,
    ) -> Result<BTreeMap<String, BTreeMap<String, RowEvidence>>> {
        let mut all = BTreeMap::<String, BTreeMap<String, RowEvidence>>::new();
        for (firing, keys) in &found.firings {
            for key in keys {
                all.entry(firing.trigger_name.clone())
                    .or_default()
                    .entry(key.clone())
                    .or_default()
                    .firings
                    .push(firing.clone());
            }
        }
        for name in self.ledger.with_set_aside().await? {
            if question.scope.as_ref().is_some_and(|names| !names.contains(&name)) {
                continue;
            }
            let row = question.row_of(&name);
            // A change of its key is listed by the new one.
            let keys: HashMap<_, _> = row.typed_keys().into_iter().map(|own| (own.ordering_key(), own.shown)).collect();
            let members = self.ledger.ordering_key_members(&name, &keys.keys().copied().collect(), i64::MAX).await?;
            let by_serial: HashMap<_, _> = members.iter().map(|(own, serial)| (*serial, &keys[own])).collect();
            let key_of = |record: &SetAsideChange| {
                row.recognise(&record.item.key.to_string()).or_else(|| Some((*by_serial.get(&record.serial)?).clone()))
            };
            for record in self.ledger.set_aside_where(&name, |record| key_of(record).is_some()).await? {
                let key = key_of(&record).unwrap_or_default();
                all.entry(name.clone()).or_default().entry(key).or_default().set_aside.push(record);
            }
        }
        Ok(all)
    }

    /// The triggers that a search of all answers for. Those whose rows fail come first, and then the last that sent it.
    fn most_relevant(
        &self,
        evidence: &BTreeMap<String, BTreeMap<String, RowEvidence>>,
        is_cut: bool,
        remarks: &mut Vec<String>,
    ) -> Vec<String> {
        let urgency = |name: &&String| {
            let own = || evidence[*name].values();
            let last = own().filter_map(|row| row.firings.first()).map(|firing| firing.ended_at).max();
            std::cmp::Reverse((own().any(|row| !row.set_aside.is_empty()), last))
        };
        let mut names = Vec::from_iter(evidence.keys());
        names.sort_by_cached_key(urgency);
        if names.len() > MOST_TRIGGERS || is_cut {
            remarks
                .push("More triggers may have had that key than are shown. Name a trigger to get its answer.".into());
            names.truncate(MOST_TRIGGERS);
        }
        if self.config.triggers.len() <= MOST_TRIGGERS {
            names.extend(self.config.triggers.keys().filter(|name| !evidence.contains_key(*name)));
        } else if remarks.is_empty() {
            let which = if names.is_empty() { "No trigger" } else { "No other trigger" };
            remarks.push(format!(
                "{which} has a record of that key. Name a trigger to learn whether the row waits there."
            ));
        }
        let origin =
            |name: &String| self.config.triggers.get(name).map_or(name.clone(), |own| own.origin().name.clone());
        names.sort_by_cached_key(|name| (origin(name), origin(name) != **name, (*name).clone()));
        names.into_iter().cloned().collect()
    }
}
