//! Finds the firings that carried a key.
//!
//! An index would cost a write for each row that is sent. So the ledger's database looks through the short lists of keys
//! itself, which are stored plain for that, and only the long ones are unpacked here.

use std::collections::{BTreeSet, HashMap};

use diesel::sql_types::Bool;
use diesel::{BoolExpressionMethods, ExpressionMethods, QueryDsl};
use diesel_async::RunQueryDsl;
use memchr::memmem::Finder;

use super::history::{BETWEEN, PLAIN, unpacked};
use super::link::run;
use super::schema::rowcall_firing_keys::dsl as keys;
use super::{Firing, HistoryFilter, Ledger};
use crate::model::Result;

/// The search ends after so many firings, of all triggers together.
const MOST_FIRINGS: usize = 10_000;

/// A part of a key, as listings show that.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyFragment {
    pub text: String,
    pub is_at_start: bool,
    pub is_at_end: bool,
}

pub struct KeySearch<'a> {
    /// Only keys with one of these are looked at.
    pub fragments: BTreeSet<KeyFragment>,
    /// None for all.
    pub triggers: Option<&'a [String]>,
    /// Its limit is for each trigger.
    pub filter: HistoryFilter,
    /// The search ends once it has unpacked so many lists.
    pub most_lists: usize,
}

#[derive(Default)]
pub struct KeyMatches {
    /// Newest first, each with the keys that were recognised in it.
    pub firings: Vec<(Firing, BTreeSet<String>)>,
    /// Whether it has ended before the oldest firing, whatever the trigger.
    pub is_cut: bool,
}

impl KeyFragment {
    fn in_a_list(&self) -> Vec<u8> {
        let edge = |is_there: bool| is_there.then_some(BETWEEN);
        edge(self.is_at_start).into_iter().chain(self.text.bytes()).chain(edge(self.is_at_end)).collect()
    }
}

/// A key with several of the fragments comes once for each.
fn keys_with<'l>(list: &'l [u8], finders: &'l [Finder<'_>]) -> impl Iterator<Item = &'l str> {
    finders.iter().flat_map(move |finder| finder.find_iter(list)).filter_map(|place| {
        let start = memchr::memrchr(BETWEEN, &list[..=place])? + 1;
        str::from_utf8(&list[start..start + memchr::memchr(BETWEEN, &list[start..])?]).ok()
    })
}

fn may_have_one(needles: &[Vec<u8>], is_postgres: bool) -> String {
    let literal = |bytes: &[u8]| match is_postgres {
        true => format!("decode('{}', 'hex')", hex::encode(bytes)),
        false => format!("x'{}'", hex::encode(bytes)),
    };
    let has = |needle: &Vec<u8>| match is_postgres {
        true => format!("position({} in data) > 0 OR ", literal(needle)),
        false => format!("instr(data, {}) > 0 OR ", literal(needle)),
    };
    format!("({}substr(data, 1, {}) <> {})", String::from_iter(needles.iter().map(has)), PLAIN.len(), literal(&PLAIN))
}

impl Ledger {
    /// `recognise` is given a trigger's name and a key of its, and says what to keep of that key.
    pub async fn search_keys(
        &self,
        search: &KeySearch<'_>,
        recognise: impl Fn(&str, &str) -> Option<String>,
    ) -> Result<KeyMatches> {
        let needles = Vec::from_iter(search.fragments.iter().map(KeyFragment::in_a_list));
        let finders = Vec::from_iter(needles.iter().map(Finder::new));
        let mut found = KeyMatches::default();
        let mut counts = HashMap::<String, usize>::new();
        let mut places = HashMap::<String, usize>::new();
        let mut before = None;
        let mut lists_seen = 0;
        let mut page = 64;
        while !needles.is_empty() && !found.is_cut {
            let is_full = |(_, count): &(&String, &usize)| **count >= search.filter.limit;
            let full = Vec::from_iter(counts.iter().filter(is_full).map(|(name, _)| name.clone()));
            if search.triggers.is_some_and(|all| all.len() == full.len()) {
                break;
            }
            let lists = self.lists_before(before.take(), &needles, search.triggers, &full, page).await?;
            let mut hits = HashMap::<String, BTreeSet<String>>::new();
            for (id, _, trigger, data) in &lists {
                let list = unpacked(data);
                for key in keys_with(&list, &finders).filter_map(|key| recognise(trigger, key)) {
                    match places.get(id) {
                        Some(place) => found.firings[*place].1.insert(key),
                        None => hits.entry(id.clone()).or_default().insert(key),
                    };
                }
            }
            let among = HistoryFilter { limit: usize::MAX >> 1, ..search.filter.clone() };
            for ids in Vec::from_iter(hits.keys().cloned()).chunks(500) {
                for firing in self.firings(&among, Some(ids)).await? {
                    *counts.entry(firing.trigger_name.clone()).or_default() += 1;
                    places.insert(firing.id.clone(), found.firings.len());
                    let own = hits.remove(&firing.id).unwrap_or_default();
                    found.firings.push((firing, own));
                }
            }
            let Some((id, part, ..)) = lists.get(page - 1) else { break };
            before = Some((id.clone(), *part));
            lists_seen += lists.len();
            found.is_cut =
                lists_seen >= search.most_lists || found.firings.len() >= MOST_FIRINGS.max(search.filter.limit);
            let bytes: usize = lists.iter().map(|list| list.3.len()).sum();
            page = if bytes < 1 << 20 { (page * 2).min(4096) } else { 64 };
        }
        found.firings.sort_by(|(one, _), (other, _)| (other.ended_at, &other.id).cmp(&(one.ended_at, &one.id)));
        Ok(found)
    }

    /// What `recognise` keeps of one firing's keys.
    pub async fn keys_among(
        &self,
        firing: &str,
        fragments: impl Iterator<Item = KeyFragment>,
        recognise: impl Fn(&str) -> Option<String>,
    ) -> Result<BTreeSet<String>> {
        let finders = Vec::from_iter(fragments.map(|own| Finder::new(&own.in_a_list()).into_owned()));
        let mut link = self.link().await?;
        let lists = keys::rowcall_firing_keys.filter(keys::firing_id.eq(firing)).select(keys::data);
        let mut found = BTreeSet::new();
        for data in run!(link, |c| lists.load::<Vec<u8>>(c))? {
            found.extend(keys_with(&unpacked(&data), &finders).filter_map(&recognise));
        }
        Ok(found)
    }

    /// Each with its firing's ID, its part's number and its trigger.
    async fn lists_before(
        &self,
        before: Option<(String, i32)>,
        needles: &[Vec<u8>],
        triggers: Option<&[String]>,
        left_out: &[String],
        limit: usize,
    ) -> Result<Vec<(String, i32, String, Vec<u8>)>> {
        let mut link = self.link().await?;
        let condition = may_have_one(needles, link.is_postgres());
        run!(link, |c| {
            let mut query = keys::rowcall_firing_keys.into_boxed();
            if let Some((id, part)) = &before {
                query = query.filter(keys::firing_id.le(id)).filter(keys::firing_id.lt(id).or(keys::part.lt(part)));
            }
            if let Some(triggers) = triggers {
                query = query.filter(keys::trigger_name.eq_any(triggers));
            }
            let query = query.filter(keys::trigger_name.ne_all(left_out)).filter(diesel::dsl::sql::<Bool>(&condition));
            let query = query.select((keys::firing_id, keys::part, keys::trigger_name, keys::data));
            query.order((keys::firing_id.desc(), keys::part.desc())).limit(limit as i64).load(c)
        })
    }
}
