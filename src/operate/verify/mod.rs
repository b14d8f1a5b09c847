//! Compares a copy with its source, a chunk at a time, while both are written.
//!
//! A row that differs is only a suspect. It counts once it has stayed as it is in the source, twice over, while all
//! that had changed before was delivered.

mod delivery;

use std::collections::HashMap;
use std::ops::ControlFlow;

use crate::db::{Select, Sql, sql};
use crate::destination::{Print, Twin};
use crate::engine::{self, Runner};
use crate::model::{Doing, Error, Fault, Key, Result, Row};
use crate::source::{Selection, Source};

const CHUNK: usize = 5000;
/// So many suspects are gathered before they are tried.
const SUSPECTS: usize = 20_000;
const ROUNDS: usize = 4;
/// Rows that are mended in one transaction.
const MENDED: usize = 100;

pub enum Kind {
    Missing,
    /// With the names of the columns.
    Differs(Vec<String>),
    Extra,
}

pub struct Difference {
    pub key: Key,
    pub kind: Kind,
    /// If a repair was tried: why it failed.
    pub mended: Option<Result<()>>,
}

#[derive(Default)]
pub struct Tally {
    pub rows: u64,
    /// Suspects that never stood still.
    pub restless: u64,
}

struct Suspect {
    identity: u128,
    in_source: Option<Key>,
    in_copy: Option<Key>,
    /// Whether the walk of the copy found it.
    is_extra: bool,
    /// The source's row when it last stood still and differed.
    struck: Option<Option<Vec<u64>>>,
}

pub struct Comparison<'a> {
    pub runner: &'a Runner,
    pub source: &'a dyn Source,
    pub selection: &'a Selection,
    pub twin: Twin,
    pub repairs: bool,
}

type Prints = HashMap<u128, Vec<u64>>;

fn by_identity(prints: Vec<Print>) -> Prints {
    prints.into_iter().map(|print| (print.identity, print.columns)).collect()
}

impl Comparison<'_> {
    pub async fn run(&self, report: &mut (impl FnMut(Difference) + Send)) -> Result<Tally> {
        let (mut tally, key) = (Tally::default(), &self.twin.source_columns[..self.twin.key_width]);
        for is_extra in [false, true] {
            let (mut last, mut suspects) = (None::<Key>, Vec::new());
            loop {
                let own = match is_extra {
                    true => self.twin.keys_after(last.as_ref(), CHUNK).await?,
                    false => {
                        let after = last
                            .as_ref()
                            .map_or(sql!("1 = 1"), |last| self.selection.table.dialect.after(key, &last.0));
                        self.read_source(self.selection.narrowed(after), Some(CHUNK)).await?
                    }
                };
                tally.rows += if is_extra { 0 } else { own.len() as u64 };
                if own.last().is_some_and(|print| last.replace(print.key.clone()).as_ref() == Some(&print.key)) {
                    return Err(Error::setup(key[0].cannot_be_found_again()));
                }
                let is_last = own.len() < CHUNK;
                suspects.extend(self.suspects_among(own, is_extra).await?);
                if is_last || suspects.len() >= SUSPECTS {
                    tally.restless += self.try_all(std::mem::take(&mut suspects), report).await?;
                }
                if is_last {
                    break;
                }
            }
        }
        Ok(tally)
    }

    /// Leaves out the rows that a status column marks as deleted.
    fn select(&self, filter: Sql) -> Result<Select<'_>> {
        let (table, mut living) = (&self.selection.table, None);
        if let Some(status) = self.source.context().trigger.status() {
            let (column, values) = (&table.column(&status.column)?.reference, status.values);
            let gone = [values.waiting[2]]
                .into_iter()
                .chain(Some(values.deleted).filter(|deleted| *deleted != values.unmodified));
            living = Some(sql!(" AND (", column, " IS NULL OR ", column, " NOT IN (", Sql::join(gone, ", "), "))"));
        }
        Ok(Select::new(table, &self.twin.source_columns, sql!(filter, living)))
    }

    async fn read_source(&self, filter: Sql, limit: Option<usize>) -> Result<Vec<Print>> {
        let key = self.twin.source_columns[..self.twin.key_width].iter().map(|column| column.reference.as_str());
        let (select, mut prints) =
            (self.select(filter)?.order(limit.map(|_| Vec::from_iter(key).join(", "))).limit(limit), Vec::new());
        let take = |row| {
            prints.push(self.twin.print_of_source(row));
            Ok(ControlFlow::Continue(()))
        };
        let read = self.source.context().database.session().await?.read(&select, take).await;
        read.doing(|| format!("reading {}", self.selection.table.name)).map(|()| prints)
    }

    /// The conditions that together pick the suspects in the source.
    fn filters(&self, suspects: &[Suspect]) -> Vec<Sql> {
        let (dialect, key) = (self.selection.table.dialect, &self.twin.source_columns[..self.twin.key_width]);
        let keys = Vec::from_iter(suspects.iter().filter_map(|suspect| suspect.in_source.clone()));
        keys.chunks(dialect.keys_per_statement(key)).map(|keys| dialect.keys_in(key, keys)).collect()
    }

    async fn in_source(&self, suspects: &[Suspect]) -> Result<Prints> {
        let mut prints = Prints::new();
        for filter in self.filters(suspects) {
            prints.extend(by_identity(self.read_source(filter, None).await?));
        }
        Ok(prints)
    }

    async fn in_copy(&self, suspects: &[Suspect]) -> Result<Prints> {
        Ok(by_identity(
            self.twin.rows_with(&Vec::from_iter(suspects.iter().filter_map(|suspect| suspect.in_copy.clone()))).await?,
        ))
    }

    async fn suspects_among(&self, own: Vec<Print>, is_extra: bool) -> Result<Vec<Suspect>> {
        let suspect = |print: &Print| {
            let (in_source, in_copy) = match is_extra {
                true => (self.twin.key_in_source(&print.key), Some(print.key.clone())),
                false => (Some(print.key.clone()), self.twin.key_in_copy(&print.key)),
            };
            Suspect { identity: print.identity, in_source, in_copy, is_extra, struck: None }
        };
        let all = Vec::from_iter(own.iter().map(suspect));
        let others = if is_extra { self.in_source(&all).await? } else { self.in_copy(&all).await? };
        let agrees =
            |print: &Print| others.get(&print.identity).is_some_and(|other| is_extra || *other == print.columns);
        Ok(all.into_iter().zip(&own).filter(|(_, print)| !agrees(print)).map(|(suspect, _)| suspect).collect())
    }

    /// Returns how many never stood still.
    async fn try_all(&self, mut suspects: Vec<Suspect>, report: &mut (impl FnMut(Difference) + Send)) -> Result<u64> {
        for _ in 0..ROUNDS {
            if suspects.is_empty() {
                break;
            }
            let before = self.in_source(&suspects).await?;
            delivery::await_delivery(self.source).await?;
            let (copied, after) = (self.in_copy(&suspects).await?, self.in_source(&suspects).await?);
            let (mut guilty, mut kinds) = (Vec::new(), Vec::new());
            for mut suspect in std::mem::take(&mut suspects) {
                let [before, copied, after] = [&before, &copied, &after].map(|prints| prints.get(&suspect.identity));
                // A row that has come or gone since is the other walk's concern.
                if copied == before || copied == after || after.is_some() == suspect.is_extra {
                    continue;
                }
                let still = (before == after).then(|| after.cloned());
                if still.is_none() || std::mem::replace(&mut suspect.struck, still.clone()) != still {
                    suspects.push(suspect);
                    continue;
                }
                guilty.push(suspect);
                kinds.push(match (after, copied) {
                    (Some(own), Some(copied)) => {
                        let differing = self
                            .twin
                            .source_columns
                            .iter()
                            .zip(own.iter().zip(copied))
                            .filter(|(_, (own, copied))| own != copied);
                        Kind::Differs(differing.map(|(column, _)| column.name.clone()).collect())
                    }
                    (Some(_), None) => Kind::Missing,
                    (None, _) => Kind::Extra,
                });
            }
            let mut mended = if self.repairs { self.repair(&guilty).await? } else { Vec::new() }.into_iter();
            for (suspect, kind) in guilty.into_iter().zip(kinds) {
                let key = if suspect.is_extra { suspect.in_copy } else { suspect.in_source };
                report(Difference { key: key.unwrap_or_default(), kind, mended: mended.next() });
            }
        }
        Ok(suspects.len() as u64)
    }

    /// Gives each an outcome. A part that the copy refuses is tried row by row.
    async fn repair(&self, guilty: &[Suspect]) -> Result<Vec<Result<()>>> {
        let mut outcomes = Vec::new();
        for part in guilty.chunks(MENDED) {
            match self.mend(part).await {
                Err(error) if error.fault == Fault::Rejected && part.len() > 1 => {
                    for one in part.chunks(1) {
                        outcomes.extend(Box::pin(self.repair(one)).await?);
                    }
                }
                Err(error) if error.fault != Fault::Rejected => return Err(error),
                outcome => outcomes.extend(vec![outcome; part.len()]),
            }
        }
        Ok(outcomes)
    }

    /// Under the trigger's lease, so that no newer change is delivered between the read and the write.
    async fn mend(&self, part: &[Suspect]) -> Result<()> {
        let mending = || async {
            let mut rows: Vec<Row> = Vec::new();
            for filter in self.filters(part) {
                rows.extend(self.source.context().database.session().await?.select(&self.select(filter)?).await?);
            }
            let present = by_identity(
                rows.iter().map(|row| self.twin.print_of_source(row[..self.twin.key_width].into())).collect(),
            );
            let surplus = part
                .iter()
                .filter(|suspect| !present.contains_key(&suspect.identity))
                .filter_map(|suspect| suspect.in_copy.clone());
            self.twin.mend(rows, surplus.collect()).await.map(|()| None)
        };
        engine::alone(self.runner, self.source, mending).await
    }
}
