//! Holds the rows of one range against its entries. It talks to no database.

use std::collections::{HashMap, HashSet};

use super::stored::{Attempt, Entry, Known, PackedKey};
use super::table::ReadRow;
use crate::model::{Event, Key, Result, Row};

/// The rows that were read, each with what is known of it, and the entries that no row has met.
pub struct MatchedRows {
    pub rows: Vec<(ReadRow, Option<Known>)>,
    pub unmet: Vec<Entry>,
}

impl MatchedRows {
    /// Of two entries for one key, the later counts.
    pub fn of(rows: Vec<ReadRow>, entries: impl Iterator<Item = Entry>) -> Self {
        let mut known: HashMap<_, _> =
            entries.enumerate().map(|(place, entry)| (entry.key, (place, entry.known))).collect();
        let with_known = |row: ReadRow| {
            let own = known.remove(&row.packed).map(|(_, known)| known);
            (row, own)
        };
        let rows = rows.into_iter().map(with_known).collect();
        let mut unmet = Vec::from_iter(known);
        unmet.sort_unstable_by_key(|(_, (place, _))| *place);
        Self { rows, unmet: unmet.into_iter().map(|(key, (_, known))| Entry { key, known }).collect() }
    }

    /// A key that two of the rows have. The second of them is never known.
    pub fn repeated_key(&self) -> Option<&Key> {
        self.rows.iter().find(|(_, known)| known.is_none())?;
        let mut seen = HashSet::new();
        self.rows.iter().find(|(row, _)| !seen.insert(&row.packed)).map(|(row, _)| &row.key)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum GoneRows {
    Send,
    Hold,
    Forget,
}

/// All else that decides what a range sends.
pub struct DifferenceRules<'a> {
    /// Whether the rows are all that the range has.
    pub is_whole: bool,
    /// What a search for the unmet keys has found.
    pub found: &'a HashSet<PackedKey>,
    pub gone: GoneRows,
    pub events: &'a [Event],
    /// Those that a backfill asks for.
    pub asked: &'a HashSet<PackedKey>,
}

/// A change, with its row's values unless that is gone. False if there is no room for it.
pub type TakeChange<'a> = dyn FnMut(Key, Attempt, Option<Row>) -> Result<bool> + Send + 'a;

#[derive(Default)]
pub struct RangeDifference {
    /// The rows that are dealt with, from the first. Those that were taken have lost their values.
    pub passed: Vec<ReadRow>,
    /// The changes that were taken.
    pub taken: Vec<Entry>,
    /// The entries whose deletes must wait.
    pub held: Vec<Entry>,
    /// The entries that are not dealt with.
    pub left: Vec<Entry>,
    /// Some change has found no room.
    pub is_cut: bool,
}

/// The event, and whether it is only for a backfill.
fn change_of(row: &ReadRow, known: Option<Known>, rules: &DifferenceRules<'_>) -> Option<(Event, bool)> {
    let event = match known {
        Some(Known::Sent(hash)) if hash == row.hash => None,
        Some(Known::InDoubt(attempt)) if attempt.is_backfill => return Some((Event::Insert, true)),
        None | Some(Known::InDoubt(Attempt { event: Event::Insert | Event::Delete, .. })) => Some(Event::Insert),
        Some(_) => Some(Event::Update),
    };
    let live = event.filter(|event| rules.events.contains(event)).map(|event| (event, false));
    live.or_else(|| rules.asked.contains(&row.packed).then_some((Event::Insert, true)))
}

impl RangeDifference {
    /// The deletes go first, as a receiver may take `ABC` for the `abc` that it has replaced.
    pub fn find(matched: MatchedRows, rules: &DifferenceRules<'_>, take: &mut TakeChange<'_>) -> Result<Self> {
        let mut difference = Self::default();
        for entry in matched.unmet {
            difference.settle_unmet(entry, rules, take)?;
        }
        let has_deleted = !difference.taken.is_empty();
        for (mut row, mut known) in matched.rows {
            // It was found in the place of a key that is deleted, and may go with that at the receiver.
            if has_deleted && matches!(known, Some(Known::Sent(_))) && rules.found.contains(&row.packed) {
                known = Some(Known::Unsure);
            }
            if let Some((event, is_backfill)) = change_of(&row, known, rules).filter(|_| !difference.is_cut) {
                let attempt = Attempt::after(known, event, is_backfill, row.hash);
                difference.offer(&row.packed, row.key.clone(), attempt, Some(std::mem::take(&mut row.values)), take)?;
            }
            match difference.is_cut {
                true => difference.left.extend(known.map(|known| Entry { key: row.packed, known })),
                false => difference.passed.push(row),
            }
        }
        Ok(difference)
    }

    fn settle_unmet(&mut self, entry: Entry, rules: &DifferenceRules<'_>, take: &mut TakeChange<'_>) -> Result<()> {
        match (rules.found.contains(&entry.key), rules.gone) {
            (true, _) if !rules.is_whole => self.left.push(entry),
            // The database has come to sort it into another range, which by the second time has taken it.
            (true, _) if entry.known == Known::Unsure => {}
            (true, _) => self.left.push(Entry { known: Known::Unsure, ..entry }),
            (false, GoneRows::Forget) => {}
            (false, GoneRows::Hold) => self.held.push(entry),
            (false, GoneRows::Send) => {
                if !self.is_cut {
                    let attempt = Attempt::after(Some(entry.known), Event::Delete, false, 0);
                    self.offer(&entry.key, entry.key.unpacked(), attempt, None, take)?;
                }
                self.left.extend(self.is_cut.then_some(entry));
            }
        }
        Ok(())
    }

    fn offer(
        &mut self,
        packed: &PackedKey,
        key: Key,
        attempt: Attempt,
        values: Option<Row>,
        take: &mut TakeChange<'_>,
    ) -> Result<()> {
        self.is_cut = !take(key, attempt, values)?;
        self.taken.extend((!self.is_cut).then(|| Entry { key: packed.clone(), known: Known::InDoubt(attempt) }));
        Ok(())
    }

    pub fn count_taken(&self, is_meant: impl Fn(Attempt) -> bool) -> u64 {
        self.taken.iter().filter(|entry| matches!(entry.known, Known::InDoubt(attempt) if is_meant(attempt))).count()
            as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Value;

    fn packed(key: &str) -> PackedKey {
        PackedKey::of(&Key(vec![Value::text(key)]))
    }

    /// What is sent, and the keys of the entries that are left.
    fn compare(
        rows: &[(&str, u64)],
        entries: &[(&str, Known)],
        found: &[&str],
        room: usize,
    ) -> (Vec<String>, Vec<String>) {
        let row = |(key, hash): &(&str, u64)| ReadRow {
            key: packed(key).unpacked(),
            packed: packed(key),
            values: Vec::new(),
            hash: *hash,
            share_of_sum: 0,
            bytes: 0,
        };
        let entries = entries.iter().map(|(key, known)| Entry { key: packed(key), known: *known });
        let found = &found.iter().map(|key| packed(key)).collect();
        let rules = DifferenceRules {
            is_whole: true,
            found,
            gone: GoneRows::Send,
            events: &Event::ALL,
            asked: &HashSet::new(),
        };
        let mut sent = Vec::new();
        let mut take = |key: Key, attempt: Attempt, _: Option<Row>| {
            let has_room = sent.len() < room;
            sent.extend(has_room.then(|| format!("{} {key}", attempt.event)));
            Ok(has_room)
        };
        let difference =
            RangeDifference::find(MatchedRows::of(rows.iter().map(row).collect(), entries), &rules, &mut take).unwrap();
        (sent, difference.left.iter().map(|entry| entry.key.unpacked().to_string()).collect())
    }

    #[test]
    fn deletes_go_first_and_what_has_no_room_keeps_its_entry() {
        let rows = [("a", 1), ("b", 2), ("c", 9), ("d", 4)];
        let entries = [("b", Known::Sent(2)), ("c", Known::Sent(3)), ("d", Known::Sent(4)), ("e", Known::Sent(5))];
        assert_eq!(compare(&rows, &entries, &[], 9).0, ["delete e", "insert a", "update c"]);
        assert_eq!(compare(&rows, &entries, &[], 2).1, ["c", "d"]);
    }

    #[test]
    fn a_change_in_doubt_is_undone_though_the_row_is_as_before() {
        let doubt = |event| Known::InDoubt(Attempt::after(None, event, false, 7));
        let entries = [
            ("a", Known::Sent(1)),
            ("a", doubt(Event::Update)),
            ("b", doubt(Event::Delete)),
            ("c", doubt(Event::Insert)),
        ];
        assert_eq!(compare(&[("a", 1), ("b", 2)], &entries, &[], 9).0, ["delete c", "update a", "insert b"]);
    }

    #[test]
    fn a_row_that_is_found_by_its_key_is_not_deleted_and_its_twin_is_sent_again() {
        assert_eq!(compare(&[], &[("a", Known::Sent(1))], &["a"], 9), (vec![], vec!["a".into()]));
        assert_eq!(compare(&[], &[("a", Known::Unsure)], &["a"], 9), (vec![], vec![]));
        let entries = [("A", Known::Sent(1)), ("a", Known::Sent(1))];
        assert_eq!(compare(&[("A", 1)], &entries, &["A"], 9).0, ["delete a", "update A"]);
    }
}
