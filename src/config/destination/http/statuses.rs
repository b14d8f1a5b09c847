//! `http.accept`, `http.reject` and `http.retry`: what an endpoint means by a status.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::config::section::ConfigSection;
use crate::model::Outcome;

const LISTS: [(&str, Outcome); 3] =
    [("http.accept", Outcome::Success), ("http.reject", Outcome::BadData), ("http.retry", Outcome::TryLater)];

/// They say nothing of the rows, so only a list that names one by itself changes its meaning.
const NEVER_IN_A_RANGE: [u16; 5] = [401, 403, 407, 408, 429];

/// A status that is in no list keeps its usual meaning.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct StatusMeanings(BTreeMap<u16, Outcome>);

impl StatusMeanings {
    pub(super) fn read(section: &mut ConfigSection) -> Self {
        let mut entries = Vec::new();
        for (key, outcome) in LISTS {
            entries.extend(section.shown(key, ranges).into_iter().flatten().map(|range| (range, key, outcome)));
        }
        // A narrower entry makes an exception to a wider one, so it is entered after it.
        entries.sort_by_key(|(range, ..)| std::cmp::Reverse(range.len()));
        for (place, (range, key, _)) in entries.iter().enumerate() {
            let is_rival = |(other, other_key, _): &&(RangeInclusive<u16>, &str, Outcome)| {
                let overlaps = other.start() <= range.end() && range.start() <= other.end();
                let is_exception = other != range && other.contains(range.start()) && other.contains(range.end());
                other_key != key && overlaps && !is_exception
            };
            if let Some((other, other_key, _)) = entries[..place].iter().find(is_rival) {
                let status = range.start().max(other.start());
                section.reject(key, format!("{status} is in `{other_key}` too; keep it in one list"));
            }
        }
        let each = |(range, _, outcome): (RangeInclusive<u16>, _, Outcome)| {
            let is_single = range.len() == 1;
            range
                .filter(move |status| is_single || !NEVER_IN_A_RANGE.contains(status))
                .map(move |status| (status, outcome))
        };
        Self(entries.into_iter().flat_map(each).collect())
    }

    pub fn of(&self, status: u16) -> Option<Outcome> {
        self.0.get(&status).copied()
    }

    pub fn meaning(&self, outcome: Outcome) -> Vec<u16> {
        self.0.iter().filter(|(_, own)| **own == outcome).map(|(status, _)| *status).collect()
    }
}

fn ranges(text: &str) -> Result<Vec<RangeInclusive<u16>>, &'static str> {
    let status = |text: &str| text.parse().ok().filter(|status| (200..600).contains(status));
    let range = |word: &str| match word.split_once('-') {
        Some((first, last)) => Some(status(first)?..=status(last)?).filter(|range| !range.is_empty()),
        None => Some(status(&word.replace('x', "0"))?..=status(&word.replace('x', "9"))?),
    };
    let text = text.to_lowercase();
    let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
    let is_plain = |word: &&str| !word.trim_end_matches('x').contains('x');
    let ranges: Option<Vec<_>> = words.map(|word| range(Some(word).filter(is_plain)?)).collect();
    ranges.filter(|ranges| !ranges.is_empty()).ok_or("list statuses from 200 to 599, such as `409, 502-504` or `5xx`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_takes_statuses_ranges_and_classes() {
        assert_eq!(ranges("409,  502-504 5XX").unwrap(), [409..=409, 502..=504, 500..=599]);
        for text in ["conflict", "100", "504-502", "4x9", "xxx", ","] {
            assert!(ranges(text).is_err(), "{text}");
        }
    }
}
