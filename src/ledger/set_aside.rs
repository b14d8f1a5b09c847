//! Changes that wait out of the way of their trigger's batches: those that failed alone, those
//! behind them in an ordering key, and those whose batch could not be sorted out.

use std::collections::HashMap;

use diesel::sql_types::{BigInt, Binary, Text};
use diesel::{BoolExpressionMethods, ExpressionMethods, QueryDsl, Queryable};
use diesel_async::RunQueryDsl;

use super::link::{LedgerConnection, run};
use super::schema::rowcall_set_aside::dsl as records;
use super::schema::rowcall_suspect::dsl as suspects;
use super::schema::rowcall_trigger::dsl as triggers;
use super::{Checkpoint, Ledger, counter, ordering_key, position, storable, trigger};
use crate::db::{Sql, sql};
use crate::model::{ChangeRef, ChangeRefs, Error, Result, SentChangeId, SetAsideChange, Value, WaitsFor};

/// The ledger's format that brought these tables.
pub(super) const FORMAT: usize = 3;
/// Rows that one statement writes or looks up.
pub(super) const AT_ONCE: usize = 1000;

const STATEMENT_BYTES: usize = 2 << 20;
/// A parked change is due at no time, so this in `due_at` says that an alert has told of it.
const TOLD: i64 = -1;

/// How many of a trigger's changes are set aside.
#[derive(Debug, Clone, Default)]
pub struct SetAsideSummary {
    /// They go as soon as the trigger gets to them.
    pub queued: u64,
    pub retrying: u64,
    pub held: u64,
    pub parked: u64,
    /// The first failure among the retrying, and among the parked.
    pub retrying_since: Option<i64>,
    pub parked_since: Option<i64>,
    /// The error of one of each.
    pub retrying_error: String,
    pub parked_error: String,
    /// When the first of the retrying may go.
    pub next_try_at: Option<i64>,
    /// Whether some are parked that no alert has told of.
    pub has_untold: bool,
}

/// Which of the changes that wait for their time may go.
#[derive(Debug, Clone, Copy)]
pub struct DueFilter {
    pub time: i64,
    /// A serial number.
    pub after: i64,
    /// Those that were never to blame may, whatever their delay.
    pub with_blameless: bool,
}

#[derive(Queryable)]
struct SetAsideRow {
    _trigger_name: String,
    serial: i64,
    item: Vec<u8>,
    waits_for: String,
    failures: i32,
    attempts: i32,
    successes_before: i64,
    successes_seen: i64,
    since: i64,
    due_at: i64,
    error: String,
    sent_as: String,
}

/// The columns of [`SetAsideRow`] with only the start of its item, which may hold megabytes of its row.
macro_rules! outline {
    () => {
        (
            records::trigger_name,
            records::serial,
            diesel::dsl::sql::<Binary>("SUBSTR(item, 1, 1024)"),
            records::waits_for,
            records::failures,
            records::attempts,
            records::successes_before,
            records::successes_seen,
            records::since,
            records::due_at,
            records::error,
            records::sent_as,
        )
    };
}

/// Records that were read as `outline!`. Where an item's values were cut off, one absent value stands for them.
async fn outlined(
    link: &mut LedgerConnection,
    trigger: &str,
    mut stored: Vec<SetAsideRow>,
) -> Result<Vec<SetAsideChange>> {
    for own in &mut stored {
        while postcard::from_bytes::<ChangeRef>(&own.item).is_err() {
            if let Ok((key, event, version)) = postcard::from_bytes(&own.item) {
                let item = ChangeRef { values: vec![Value::Absent], ..ChangeRef::new(key, event, version) };
                own.item = postcard::to_stdvec(&item).expect("an item serialises into memory");
                break;
            }
            // Its key is longer than the outline.
            let all = records::rowcall_set_aside.filter(records::trigger_name.eq(trigger));
            let whole = all.filter(records::serial.eq(own.serial)).select(records::item);
            match run!(link, |c| whole.load::<Vec<u8>>(c))?.pop() {
                Some(item) if item != own.item => own.item = item,
                Some(_) => break,
                None => {
                    own.item.clear();
                    break;
                }
            }
        }
    }
    stored.retain(|own| !own.item.is_empty());
    unpacked(stored)
}

fn unpacked(stored: Vec<SetAsideRow>) -> Result<Vec<SetAsideChange>> {
    let unpack = |stored: SetAsideRow| {
        let SetAsideRow { serial, failures, attempts, successes_before, successes_seen, since, due_at, error, .. } =
            stored;
        let item = postcard::from_bytes(&stored.item)
            .map_err(|cause| Error::setup(format!("a key in the ledger is damaged: {cause}")))?;
        let waits_for =
            WaitsFor::ALL.into_iter().find(|wait| wait.name() == stored.waits_for).unwrap_or(WaitsFor::Person);
        let ordering_keys = Vec::new();
        Ok(SetAsideChange {
            serial,
            item,
            ordering_keys,
            waits_for,
            failures,
            attempts,
            successes_before,
            successes_seen,
            since,
            due_at,
            error,
            sent_as: SentChangeId::from_hex(&stored.sent_as),
        })
    };
    stored.into_iter().map(unpack).collect()
}

/// Moves `after` up to just before the first record that waits for `wait`. None if there is no such record.
/// SQLite prefers the primary key to the index unless that has all it needs, and would walk over every parked record.
async fn skip_to(link: &mut LedgerConnection, trigger: &str, wait: WaitsFor, after: i64) -> Result<Option<i64>> {
    let own = records::rowcall_set_aside.filter(records::trigger_name.eq(trigger));
    let waiting = own.filter(records::waits_for.eq(wait.name())).filter(records::serial.gt(after));
    let first = waiting.select(records::serial).order(records::serial).limit(1);
    Ok(run!(link, |c| first.load::<i64>(c))?.pop().map(|first| first - 1))
}

impl Ledger {
    /// The first `limit` after the serial number `after`, of all or of those that wait for one thing.
    /// Long values are left out of their items: `numbered` and `due` have them.
    pub async fn set_aside(
        &self,
        trigger: &str,
        only: Option<WaitsFor>,
        after: i64,
        limit: usize,
    ) -> Result<Vec<SetAsideChange>> {
        let Some(mut link) = self.link_from_format(FORMAT).await? else {
            let all = self.suspects(trigger).await?.into_iter();
            let is_wanted =
                |record: &SetAsideChange| record.serial > after && only.is_none_or(|only| record.waits_for == only);
            return Ok(all.filter(is_wanted).take(limit).collect());
        };
        let after = match only {
            Some(only) => skip_to(&mut link, trigger, only, after).await?,
            None => Some(after),
        };
        let Some(after) = after else { return Ok(Vec::new()) };
        let own = records::rowcall_set_aside.filter(records::trigger_name.eq(trigger));
        let page = own.filter(records::serial.gt(after)).order(records::serial).limit(limit as i64);
        let page = page.select(outline!());
        let stored = match only {
            Some(only) => run!(link, |c| page.filter(records::waits_for.eq(only.name())).load(c))?,
            None => run!(link, |c| page.load(c))?,
        };
        outlined(&mut link, trigger, stored).await
    }

    /// Like `set_aside`, of those that have failed or are parked.
    pub async fn failing(&self, trigger: &str, after: i64, limit: usize) -> Result<Vec<SetAsideChange>> {
        let Some(mut link) = self.link_from_format(FORMAT).await? else {
            return self.set_aside(trigger, None, after, limit).await;
        };
        let own = records::rowcall_set_aside.filter(records::trigger_name.eq(trigger));
        let page = own.filter(records::failures.gt(0)).filter(records::serial.gt(after));
        let stored = run!(link, |c| page.order(records::serial).limit(limit as i64).select(outline!()).load(c))?;
        outlined(&mut link, trigger, stored).await
    }

    /// Like `set_aside`, of all that are wanted.
    pub async fn set_aside_where(
        &self,
        trigger: &str,
        is_wanted: impl Fn(&SetAsideChange) -> bool,
    ) -> Result<Vec<SetAsideChange>> {
        let mut found = Vec::new();
        let mut after = Some(0);
        while let Some(serial) = after {
            let page = self.set_aside(trigger, None, serial, ChangeRefs::PART).await?;
            after = page.get(ChangeRefs::PART - 1).map(|last| last.serial);
            found.extend(page.into_iter().filter(&is_wanted));
        }
        Ok(found)
    }

    /// The first `limit` of the parked that no alert has told of.
    pub async fn untold(&self, trigger: &str, limit: usize) -> Result<Vec<SetAsideChange>> {
        let mut link = self.link().await?;
        let own = records::rowcall_set_aside.filter(records::trigger_name.eq(trigger));
        let untold = own.filter(records::waits_for.eq(WaitsFor::Person.name())).filter(records::due_at.ne(TOLD));
        let stored = run!(link, |c| untold.order(records::serial).limit(limit as i64).select(outline!()).load(c))?;
        outlined(&mut link, trigger, stored).await
    }

    /// The first `limit` that may go.
    pub async fn due(&self, trigger: &str, due: DueFilter, limit: usize) -> Result<Vec<SetAsideChange>> {
        let mut link = self.link().await?;
        let Some(after) = skip_to(&mut link, trigger, WaitsFor::Time, due.after).await? else { return Ok(Vec::new()) };
        let own = records::rowcall_set_aside.filter(records::trigger_name.eq(trigger));
        let is_due = records::due_at.le(due.time).or(records::attempts.lt(i32::from(due.with_blameless)));
        let all = own.filter(records::waits_for.eq(WaitsFor::Time.name())).filter(is_due);
        let page = all.filter(records::serial.gt(after)).order(records::serial).limit(limit as i64);
        unpacked(run!(link, |c| page.load(c))?)
    }

    /// How many of the first `limit` that may go fit in `bytes`. The first always does.
    pub async fn due_within(&self, trigger: &str, due: DueFilter, limit: usize, bytes: u64) -> Result<usize> {
        let mut link = self.link().await?;
        let own = records::rowcall_set_aside.filter(records::trigger_name.eq(trigger));
        let is_due = records::due_at.le(due.time).or(records::attempts.lt(i32::from(due.with_blameless)));
        let all = own.filter(records::waits_for.eq(WaitsFor::Time.name())).filter(is_due);
        let page = all.filter(records::serial.gt(due.after)).order(records::serial).limit(limit as i64);
        // The sum makes it a bigint on each database.
        let lengths = page.select(diesel::dsl::sql::<BigInt>("LENGTH(item) + 0 * serial"));
        let mut total = 0;
        let fits = |length: &i64| {
            total += length.unsigned_abs();
            total <= bytes
        };
        Ok(run!(link, |c| lengths.load::<i64>(c))?.into_iter().take_while(fits).count().max(1))
    }

    pub async fn numbered(&self, trigger: &str, serials: &[i64]) -> Result<Vec<SetAsideChange>> {
        let mut link = self.link().await?;
        let mut found = Vec::new();
        let own = records::rowcall_set_aside.filter(records::trigger_name.eq(trigger));
        for serials in serials.chunks(AT_ONCE) {
            found.extend(unpacked(run!(link, |c| own.filter(records::serial.eq_any(serials)).load(c))?)?);
        }
        Ok(found)
    }

    /// For each trigger that has any.
    pub async fn set_aside_counts(&self) -> Result<HashMap<String, SetAsideSummary>> {
        let query = match self.link_from_format(FORMAT).await? {
            Some(_) => {
                "SELECT trigger_name, waits_for, CASE WHEN failures > 0 THEN 'failed' ELSE '' END, COUNT(*), MIN(since), MIN(due_at), MAX(due_at), MAX(error) FROM rowcall_set_aside GROUP BY 1, 2, 3"
            }
            None => {
                "SELECT trigger_name, CASE WHEN parked THEN 'person' ELSE 'time' END, 'failed', COUNT(*), MIN(since), MIN(due_at), MAX(due_at), MAX(error) FROM rowcall_suspect GROUP BY 1, 2"
            }
        };
        let (mut link, mut all) = (self.link().await?, HashMap::<_, SetAsideSummary>::new());
        let query = || diesel::dsl::sql::<(Text, Text, Text, BigInt, BigInt, BigInt, BigInt, Text)>(query);
        type Group = (String, String, String, i64, i64, i64, i64, String);
        let groups: Vec<Group> = run!(link, |c| query().load(c))?;
        for (trigger, waits_for, past, rows, since, first_due, last_due, error) in groups {
            let counts = all.entry(trigger).or_default();
            let rows = rows.unsigned_abs();
            match waits_for.as_str() {
                "person" => {
                    counts.parked += rows;
                    (counts.parked_since, counts.parked_error) = (Some(since), error);
                    counts.has_untold |= last_due != TOLD;
                }
                "turn" => counts.held += rows,
                _ if past == "failed" => {
                    counts.retrying += rows;
                    (counts.retrying_since, counts.retrying_error) = (Some(since), error);
                    counts.next_try_at = Some(first_due);
                }
                _ => counts.queued += rows,
            }
        }
        Ok(all)
    }

    pub async fn change_set_aside(&self, trigger: &str, put: &[SetAsideChange], remove: &[i64]) -> Result<()> {
        let mut link = self.transaction_on(trigger).await?;
        change(&mut link, trigger, put, remove).await?;
        link.commit().await
    }

    /// Ends the delay of all that wait for their time, or only of those that were never to blame.
    pub async fn hurry(&self, trigger: &str, only_blameless: bool) -> Result<()> {
        let mut link = self.link().await?;
        let own = records::rowcall_set_aside.filter(records::trigger_name.eq(trigger));
        let delayed = own.filter(records::waits_for.eq(WaitsFor::Time.name())).filter(records::due_at.gt(0));
        let delayed = delayed.filter(records::attempts.le(if only_blameless { 0 } else { i32::MAX }));
        run!(link, |c| diesel::update(delayed).set(records::due_at.eq(0)).execute(c)).map(drop)
    }

    /// Lets these go at once, and the parked among them with a clean record.
    pub async fn requeue(&self, trigger: &str, serials: &[i64]) -> Result<()> {
        let mut link = self.transaction_on(trigger).await?;
        for these in numbered_in(trigger, serials) {
            let afresh = "waits_for = 'time', failures = 0, attempts = 0, due_at = 0";
            link.execute(sql!("UPDATE rowcall_set_aside SET ", afresh, these, " AND waits_for = 'person'")).await?;
            link.execute(sql!("UPDATE rowcall_set_aside SET due_at = 0", these, " AND due_at > 0")).await?;
        }
        link.commit().await
    }

    /// What a ledger before format 3 has set aside.
    async fn suspects(&self, trigger: &str) -> Result<Vec<SetAsideChange>> {
        let mut link = self.link().await?;
        let own = suspects::rowcall_suspect.filter(suspects::trigger_name.eq(trigger)).order(suspects::since);
        let own = own.select((suspects::item, suspects::parked, suspects::attempts, suspects::since, suspects::error));
        let found: Vec<(Vec<u8>, bool, i32, i64, String)> = run!(link, |c| own.load(c))?;
        let stored = (1..).zip(found).map(|(serial, (item, is_parked, attempts, since, error))| SetAsideRow {
            _trigger_name: String::new(),
            waits_for: if is_parked { WaitsFor::Person } else { WaitsFor::Time }.name().into(),
            failures: attempts.max(1),
            successes_before: 0,
            successes_seen: 0,
            due_at: 0,
            sent_as: String::new(),
            serial,
            item,
            attempts,
            since,
            error,
        });
        unpacked(stored.collect())
    }
}

/// The parked changes with `serials`, or all.
pub(super) async fn mark_as_told(link: &mut LedgerConnection, trigger: &str, serials: Option<&[i64]>) -> Result<()> {
    let all = || vec![sql!(" WHERE trigger_name = ", Value::text(trigger))];
    for these in serials.map_or_else(all, |serials| numbered_in(trigger, serials)) {
        let untold = sql!(these, " AND waits_for = 'person' AND due_at <> ", TOLD);
        link.execute(sql!("UPDATE rowcall_set_aside SET due_at = ", TOLD, untold)).await?;
    }
    Ok(())
}

/// WHERE clauses that together pick a trigger's rows with `serials`.
fn numbered_in(trigger: &str, serials: &[i64]) -> Vec<Sql> {
    let own = sql!(" WHERE trigger_name = ", Value::text(trigger), " AND serial ");
    let is_run = |serials: &[i64]| serials.windows(2).all(|pair| pair[0] + 1 == pair[1]);
    let clause = |serials: &[i64]| match serials {
        [first, .., last] if is_run(serials) => sql!(own, "BETWEEN ", first, " AND ", last),
        _ => sql!(own, "IN (", Sql::join(serials, ","), ")"),
    };
    serials.chunks(AT_ONCE).map(clause).collect()
}

/// Adds or replaces `put` and removes `remove`, within `link`'s transaction. Changes that were held
/// behind a removed one wait for their time again.
pub(super) async fn change(
    link: &mut LedgerConnection,
    trigger: &str,
    put: &[SetAsideChange],
    remove: &[i64],
) -> Result<()> {
    if put.is_empty() && remove.is_empty() {
        return Ok(());
    }
    trigger::lock(link, trigger).await?;
    delete(link, trigger, &Vec::from_iter(put.iter().map(|record| record.serial).filter(|serial| *serial > 0))).await?;
    insert(link, trigger, put).await?;
    let own = records::rowcall_set_aside.filter(records::trigger_name.eq(trigger)).select(records::serial).limit(1);
    if !remove.is_empty() {
        let held = own.filter(records::waits_for.eq(WaitsFor::Turn.name()));
        if !run!(link, |c| held.load::<i64>(c))?.is_empty() {
            release_held(link, trigger, remove).await?;
        }
        delete(link, trigger, remove).await?;
        position::checkpoint(link, trigger, &Checkpoint { remove: vec![position::WATERMARK], ..Checkpoint::default() })
            .await?;
    }
    let has_any = !put.is_empty() || !run!(link, |c| own.load::<i64>(c))?.is_empty();
    let flag = triggers::has_set_aside.eq(has_any);
    run!(link, |c| diesel::update(triggers::rowcall_trigger.find(trigger)).set(flag).execute(c)).map(drop)
}

async fn release_held(link: &mut LedgerConnection, trigger: &str, removed: &[i64]) -> Result<()> {
    let own = sql!(" WHERE trigger_name = ", Value::text(trigger));
    for these in numbered_in(trigger, removed) {
        let behind =
            sql!("SELECT serial FROM rowcall_lane", own, " AND lane IN (SELECT lane FROM rowcall_lane", these, ")");
        let held = sql!(own, " AND waits_for = 'turn' AND serial IN (", behind, ")");
        link.execute(sql!("UPDATE rowcall_set_aside SET waits_for = 'time'", held)).await?;
    }
    Ok(())
}

async fn delete(link: &mut LedgerConnection, trigger: &str, serials: &[i64]) -> Result<()> {
    for these in numbered_in(trigger, serials) {
        link.execute(sql!("DELETE FROM rowcall_set_aside", these)).await?;
        link.execute(sql!("DELETE FROM rowcall_lane", these)).await?;
    }
    Ok(())
}

/// Diesel's own inserts of many rows take a statement a row on SQLite.
async fn insert(link: &mut LedgerConnection, trigger: &str, put: &[SetAsideChange]) -> Result<()> {
    let new = put.iter().filter(|record| record.serial == 0).count();
    let mut serials = if new > 0 { counter::serials(link, trigger, new).await? } else { 0 }..;
    let name = Value::text(trigger);
    // A record may hold its row.
    let largest = put.iter().flat_map(|record| &record.item.values).map(Value::size).max().unwrap_or(1);
    for put in put.chunks((STATEMENT_BYTES / largest).clamp(1, AT_ONCE)) {
        let mut rows = Vec::new();
        let mut ordering_keys = Vec::new();
        for record in put {
            let serial = if record.serial > 0 { record.serial } else { serials.next().unwrap_or_default() };
            let item = Value::Bytes(postcard::to_stdvec(&record.item).expect("an item serialises into memory").into());
            let numbers = [
                record.failures.into(),
                record.attempts.into(),
                record.successes_before,
                record.successes_seen,
                record.since,
                record.due_at,
            ];
            let wait = record.waits_for.name();
            let error = Value::text(storable(&record.error));
            rows.push(sql!(
                "(",
                name,
                ",",
                serial,
                ",",
                item,
                ",'",
                wait,
                "',",
                Sql::join(numbers, ","),
                ",",
                error,
                ",'",
                record.sent_as.map(SentChangeId::to_hex),
                "')"
            ));
            ordering_keys.extend(
                record
                    .ordering_keys
                    .iter()
                    .map(|own| sql!("(", name, ",'", ordering_key::text(*own), "',", serial, ")")),
            );
        }
        link.execute(sql!("INSERT INTO rowcall_set_aside VALUES ", Sql::join(rows, ","))).await?;
        for ordering_keys in ordering_keys.chunks(AT_ONCE) {
            link.execute(sql!("INSERT INTO rowcall_lane VALUES ", Sql::join(ordering_keys, ","))).await?;
        }
    }
    Ok(())
}
