//! Writes a copy that keeps every state of each row, with the times between which it held.
//!
//! A state's row names the changes that opened and closed it, by which a repeat is known. A key's times never go back:
//! a change that claims to be older than the one before it gets that one's time.

use std::collections::{HashMap, HashSet};

use super::occasion::{WriteOccasion, time_as_value, time_of};
use super::{CopyDialect, CopyTransaction, CopyWriter, RequiredColumn};
use crate::db::{Column, Select, Sql, Table, sql};
use crate::model::{Key, Result, Row, Value, digest};

const MAX_STEPS: usize = 500;
const MAX_BYTES: usize = 1 << 20;

/// Its rows have the source's key, `_opened_by`, the other values, and then `_valid_from`, `_valid_to` and `_closed_by`.
pub struct HistoryWriter<'a> {
    rows: CopyWriter<'a>,
    /// Writes only the first and the last of those columns, of a state that is there.
    closings: CopyWriter<'a>,
    /// That of the source's key, and so the place of `_opened_by`.
    key_width: usize,
    /// The place of `_valid_from`.
    from: usize,
    waiting: Vec<HistoryStep>,
    bytes: usize,
}

struct HistoryStep {
    /// As the copy holds it.
    key: Row,
    /// None for a delete.
    row: Option<Row>,
    /// The identity of the key that the row had before.
    former: Option<u128>,
    occasion: WriteOccasion,
}

/// What is known of one key.
#[derive(Default)]
struct KeyHistory {
    /// The place of its newest state among those at hand.
    newest: Option<usize>,
    latest_time: i64,
    /// The IDs of the changes that it has had.
    changes: HashSet<String>,
}

struct RowState {
    row: Row,
    is_stored: bool,
    is_changed: bool,
}

impl<'a> HistoryWriter<'a> {
    pub fn new(
        mirror: &'static dyn CopyDialect,
        table: &'a Table,
        columns: &[(&RequiredColumn, &Column)],
        key_width: usize,
        largest_row: usize,
    ) -> Self {
        let from = columns.len() - 3;
        let of_closing = [&columns[..=key_width], &columns[from..]].concat();
        Self {
            rows: CopyWriter::new(mirror, table, columns, key_width + 1, largest_row),
            closings: CopyWriter::new(mirror, table, &of_closing, key_width + 1, largest_row),
            key_width,
            from,
            waiting: Vec::new(),
            bytes: 0,
        }
    }

    /// An absent value is taken from the state before, under the `former` key if there is one.
    pub async fn put(
        &mut self,
        transaction: &mut CopyTransaction,
        row: Row,
        former: Option<Key>,
        occasion: WriteOccasion,
    ) -> Result<()> {
        if self.waiting.len() >= MAX_STEPS || self.bytes > MAX_BYTES {
            self.flush(transaction).await?;
        }
        let former = former.map(|former| self.close(former, occasion)).transpose()?;
        self.bytes += row.iter().map(Value::size).sum::<usize>();
        let key = self.rows.fitted(row[..self.key_width].into())?;
        self.waiting.push(HistoryStep { key, row: Some(row), former, occasion });
        Ok(())
    }

    pub async fn delete(&mut self, transaction: &mut CopyTransaction, key: Key, occasion: WriteOccasion) -> Result<()> {
        if self.waiting.len() >= MAX_STEPS {
            self.flush(transaction).await?;
        }
        self.close(key, occasion).map(drop)
    }

    /// Returns the key's identity.
    fn close(&mut self, key: Key, occasion: WriteOccasion) -> Result<u128> {
        let key = self.rows.fitted(key.0)?;
        let identity = self.identity(&key);
        self.waiting.push(HistoryStep { key, row: None, former: None, occasion });
        Ok(identity)
    }

    pub async fn truncate(&mut self, transaction: &mut CopyTransaction, occasion: WriteOccasion) -> Result<()> {
        self.flush(transaction).await?;
        let [from, to, closed_by] = [0, 1, 2].map(|offset| self.column(self.from + offset));
        let id = closed_by.bind(&id_of(occasion));
        let session = transaction.session().await?;
        if session.exists(self.rows.table, sql!(closed_by.reference, " = ", id), None).await? {
            return Ok(());
        }
        let time = self.bound_time(occasion.time)?;
        let end = sql!("CASE WHEN ", from.quoted, " > ", time, " THEN ", from.quoted, " ELSE ", time, " END");
        let set = sql!(" SET ", closed_by.quoted, " = ", id, ", ", to.quoted, " = ", end);
        session
            .execute(sql!("UPDATE ", self.rows.table.reference, set, " WHERE ", to.quoted, " IS NULL"))
            .await
            .map(drop)
    }

    pub async fn flush(&mut self, transaction: &mut CopyTransaction) -> Result<()> {
        let steps = std::mem::take(&mut self.waiting);
        self.bytes = 0;
        if steps.is_empty() {
            return Ok(());
        }
        let (mut histories, mut states) = self.read(transaction, &steps).await?;
        for step in steps {
            self.take(step, &mut histories, &mut states)?;
        }
        for RowState { row, is_stored, .. } in states.into_iter().filter(|state| state.is_changed) {
            match is_stored {
                true => {
                    self.closings.put(transaction, [&row[..=self.key_width], &row[self.from..]].concat(), None).await?
                }
                false => self.rows.put(transaction, row, None).await?,
            }
        }
        self.closings.flush(transaction).await?;
        self.rows.flush(transaction).await
    }

    fn take(
        &self,
        step: HistoryStep,
        histories: &mut HashMap<u128, KeyHistory>,
        states: &mut Vec<RowState>,
    ) -> Result<()> {
        let HistoryStep { key, row, former, occasion } = step;
        let of_former = former.and_then(|former| histories.get(&former)?.newest);
        let history = histories.entry(self.identity(&key)).or_default();
        let id = id_of(occasion);
        let open = history.newest.filter(|place| states[*place].row[self.from + 1] == Value::Null);
        let is_as_before = match (&row, open) {
            (Some(row), Some(open)) => self.are_same(row, &states[open].row)?,
            (row, open) => row.is_none() && open.is_none(),
        };
        if !history.changes.insert(id.to_text().into()) || occasion.is_reading && is_as_before {
            return Ok(());
        }
        history.latest_time = history.latest_time.max(occasion.time);
        let time = time_as_value(history.latest_time);
        if let Some(state) = open.map(|open| &mut states[open]) {
            state.row[self.from + 1..].clone_from_slice(&[time.clone(), id.clone()]);
            state.is_changed = true;
        }
        let mut row = match row {
            Some(row) => row,
            None if open.is_some() => return Ok(()),
            // A state that never held, so that a repeat of this delete is known too.
            None => {
                let mut row = key;
                row.resize(self.from + 1, Value::Null);
                row.extend([time.clone(), id.clone()]);
                row
            }
        };
        if let Some(before) = of_former.or(open) {
            let absent = row.iter_mut().zip(&states[before].row).filter(|(own, _)| **own == Value::Absent);
            absent.for_each(|(own, known)| own.clone_from(known));
        }
        row[self.key_width] = id;
        row[self.from] = time;
        history.newest = Some(states.len());
        states.push(RowState { row, is_stored: false, is_changed: true });
        Ok(())
    }

    fn are_same(&self, given: &[Value], held: &[Value]) -> Result<bool> {
        for place in (self.key_width + 1..self.from).filter(|place| given[*place] != Value::Absent) {
            let target = &self.rows.targets[place];
            let meaning = |value: &Value| target.fitted(value.clone()).map(|value| target.canonical(&value));
            if meaning(&given[place])? != meaning(&held[place])? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The open states of the steps' keys, and what those keys have had that could bear on the steps.
    async fn read(
        &self,
        transaction: &mut CopyTransaction,
        steps: &[HistoryStep],
    ) -> Result<(HashMap<u128, KeyHistory>, Vec<RowState>)> {
        let table = self.rows.table;
        let columns = |writer: &CopyWriter| Vec::from_iter(writer.targets.iter().map(|target| target.column.clone()));
        let all = columns(&self.rows);
        let of_closing = columns(&self.closings);
        let mut seen = HashSet::new();
        let keys = steps.iter().filter(|step| seen.insert(self.identity(&step.key)));
        let keys = Vec::from_iter(keys.map(|step| Key(step.key.clone())));
        let mut histories = HashMap::<u128, KeyHistory>::new();
        let mut states = Vec::new();
        let session = transaction.session().await?;
        for keys in keys.chunks(table.dialect.keys_per_statement(&all[..self.key_width])) {
            let own = |condition: Sql| {
                sql!("(", table.dialect.keys_in(&all[..self.key_width], keys), ") AND (", condition, ")")
            };
            let is_open = sql!(self.column(self.from + 1).reference, " IS NULL");
            let closed = session.select(&Select::new(table, &of_closing, own(self.bearing_on(steps)?))).await?;
            let open = session.select(&Select::new(table, &all, own(is_open))).await?;
            for row in closed.iter().chain(&open) {
                let [from, to, closed_by] = row.last_chunk().expect("the mode adds them");
                let history = histories.entry(self.identity(row)).or_default();
                history.latest_time = history.latest_time.max(time_of(if *to == Value::Null { from } else { to })?);
                history.changes.extend([&row[self.key_width], closed_by].map(|id| id.to_text().into_owned()));
            }
            for mut row in open {
                histories.entry(self.identity(&row)).or_default().newest = Some(states.len());
                row[self.from] = time_as_value(time_of(&row[self.from])?);
                states.push(RowState { row, is_stored: true, is_changed: false });
            }
        }
        Ok((histories, states))
    }

    /// The closed states that a repeat has made, or that end later than some step. A repeat with a commit's time made
    /// none that end before that time, which spares a look at a key's whole past.
    fn bearing_on(&self, steps: &[HistoryStep]) -> Result<Sql> {
        let earliest = steps.iter().map(|step| step.occasion.time).min().unwrap_or_default();
        let mut conditions = vec![sql!(self.column(self.from + 1).reference, " >= ", self.bound_time(earliest)?)];
        let untimed = steps.iter().filter(|step| !step.occasion.is_committed_then && !step.occasion.is_reading);
        let ids = Vec::from_iter(untimed.map(|step| Key(vec![id_of(step.occasion)])));
        for place in [self.key_width, self.from + 2].into_iter().filter(|_| !ids.is_empty()) {
            conditions.push(self.rows.table.dialect.keys_in(std::slice::from_ref(self.column(place)), &ids));
        }
        Ok(Sql::join(conditions, " OR "))
    }

    fn column(&self, place: usize) -> &Column {
        &self.rows.targets[place].column
    }

    fn bound_time(&self, time: i64) -> Result<Sql> {
        Ok(self.column(self.from).bind(&self.rows.targets[self.from].fitted(time_as_value(time))?))
    }

    /// Of the source's key.
    fn identity(&self, row: &[Value]) -> u128 {
        let targets = self.rows.targets[..self.key_width].iter();
        digest(&Vec::from_iter(targets.zip(row).map(|(target, value)| target.canonical(value))))
    }
}

fn id_of(occasion: WriteOccasion) -> Value {
    Value::text(occasion.id.to_string())
}
