//! Past firings, each with the keys that it carried.

use std::collections::HashMap;
use std::io::Write;
use std::time::Duration;

use diesel::sql_types::{BigInt, Nullable, Text};
use diesel::{BoolExpressionMethods, ExpressionMethods, Insertable, QueryDsl, Queryable};
use diesel_async::RunQueryDsl;

use super::link::{LedgerConnection, run};
use super::schema::rowcall_firing::dsl as firings;
use super::schema::rowcall_firing_keys::dsl as keys;
use super::{Ledger, millis, storable};
use crate::model::{ChangeRefs, DestinationAnswer, Outcome, Result};

/// Stands between the keys of a list. UTF-8 never holds it.
pub(super) const BETWEEN: u8 = 0xFF;
/// Begins a list that is not compressed, in the place of a compressed one's size.
pub(super) const PLAIN: [u8; 4] = [0; 4];
const MOST_PLAIN_BYTES: usize = 4096;

#[derive(Debug, Clone, Default, Queryable, Insertable)]
#[diesel(table_name = super::schema::rowcall_firing)]
pub struct Firing {
    /// A UUID of version 7, so that IDs sort by time.
    pub id: String,
    pub trigger_name: String,
    /// Set when the firing is recorded.
    pub ended_at: i64,
    pub milliseconds: i64,
    pub outcome: String,
    pub inserts: i64,
    pub updates: i64,
    pub deletes: i64,
    pub bytes: i64,
    pub attempt: i32,
    pub reason: String,
    pub output: String,
}

#[derive(Debug, Clone, Default)]
pub struct HistoryFilter {
    pub trigger: Option<String>,
    /// Any of these, or all if empty.
    pub outcomes: Vec<Outcome>,
    pub since: Option<i64>,
    pub until: Option<i64>,
    /// Only those that are older than the firing with this end and this ID.
    pub before: Option<(i64, String)>,
    pub limit: usize,
}

impl Firing {
    /// What the reason begins with where a receiver has named the rows that it refuses, each with its own error.
    pub const REFUSAL: &str = "the receiver refuses ";

    pub fn is(&self, outcome: Outcome) -> bool {
        self.outcome == outcome.name()
    }

    /// Its reason, with the script's last word where that is about the same rows.
    pub fn cause(&self) -> String {
        let is_explained = self.reason.is_empty() || self.reason.starts_with(Self::REFUSAL);
        DestinationAnswer::with_last_word(&self.reason, if is_explained { "" } else { &self.output })
    }
}

/// One trigger's firings in one stretch of time.
#[derive(Debug, Clone, diesel::QueryableByName)]
pub struct FiringActivity {
    #[diesel(sql_type = Text)]
    pub trigger_name: String,
    #[diesel(sql_type = BigInt)]
    pub start: i64,
    #[diesel(sql_type = BigInt)]
    pub delivered: i64,
    #[diesel(sql_type = BigInt)]
    pub failures: i64,
}

pub(super) async fn add(link: &mut LedgerConnection, firing: &Firing, items: &ChangeRefs) -> Result<()> {
    let reason = storable(&firing.reason);
    let output = storable(&firing.output);
    let row = Firing { ended_at: link.now().await?, reason, output, ..firing.clone() };
    run!(link, |c| diesel::insert_into(firings::rowcall_firing).values(&row).execute(c))?;
    for (part, items) in (0..).zip(items.parts()) {
        let mut list = vec![BETWEEN];
        for item in items? {
            write!(list, "{}", item.key)?;
            list.push(BETWEEN);
        }
        let data = match list.len() {
            ..=MOST_PLAIN_BYTES => [&PLAIN[..], &list].concat(),
            _ => lz4_flex::compress_prepend_size(&list),
        };
        let row = (
            keys::firing_id.eq(&firing.id),
            keys::part.eq::<i32>(part),
            keys::trigger_name.eq(&firing.trigger_name),
            keys::data.eq(&data),
        );
        run!(link, |c| diesel::insert_into(keys::rowcall_firing_keys).values(row).execute(c))?;
    }
    Ok(())
}

pub(super) fn unpacked(data: &[u8]) -> Vec<u8> {
    data.strip_prefix(&PLAIN).map_or_else(|| lz4_flex::decompress_size_prepended(data).unwrap_or_default(), Vec::from)
}

fn keys_in(list: &[u8]) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
    let inner = list.get(1..list.len().saturating_sub(1));
    inner.into_iter().flat_map(|inner| inner.split(|byte| *byte == BETWEEN)).map(String::from_utf8_lossy)
}

impl Ledger {
    pub(super) async fn has_firing(&self, id: &str) -> Result<bool> {
        let mut link = self.link().await?;
        Ok(run!(link, |c| firings::rowcall_firing.find(id).count().get_result::<i64>(c))? > 0)
    }

    /// Records a firing whose lease was lost.
    pub async fn add_firing(&self, firing: &Firing, items: &ChangeRefs) -> Result<()> {
        add(&mut self.link().await?, firing, items).await
    }

    /// Newest first.
    pub async fn history(&self, filter: &HistoryFilter) -> Result<Vec<Firing>> {
        self.firings(filter, None).await
    }

    pub(super) async fn firings(&self, filter: &HistoryFilter, among: Option<&[String]>) -> Result<Vec<Firing>> {
        let mut link = self.link().await?;
        let outcomes: Vec<&str> = filter.outcomes.iter().map(|outcome| outcome.name()).collect();
        run!(link, |c| {
            let mut query = firings::rowcall_firing.into_boxed();
            if let Some(ids) = among {
                query = query.filter(firings::id.eq_any(ids));
            } else if let Some(trigger) = &filter.trigger {
                query = query.filter(firings::trigger_name.eq(trigger));
            }
            if !outcomes.is_empty() {
                query = query.filter(firings::outcome.eq_any(&outcomes));
            }
            if let Some(since) = filter.since {
                query = query.filter(firings::ended_at.ge(since));
            }
            if let Some(until) = filter.until {
                query = query.filter(firings::ended_at.le(until));
            }
            if let Some((ended_at, id)) = &filter.before {
                let is_older = firings::ended_at.lt(ended_at).or(firings::id.lt(id));
                query = query.filter(firings::ended_at.le(ended_at)).filter(is_older);
            }
            let query = query.order((firings::ended_at.desc(), firings::id.desc()));
            query.limit(filter.limit as i64).load::<Firing>(c)
        })
    }

    /// When the trigger's oldest firing that is kept has ended.
    pub async fn history_start(&self, trigger: &str) -> Result<Option<i64>> {
        let mut link = self.link().await?;
        let own = firings::rowcall_firing.filter(firings::trigger_name.eq(trigger));
        Ok(run!(link, |c| own.select(firings::ended_at).order(firings::ended_at).limit(1).load::<i64>(c))?.pop())
    }

    pub async fn firing(&self, id: &str) -> Result<Option<Firing>> {
        let mut link = self.link().await?;
        Ok(run!(link, |c| firings::rowcall_firing.find(id).load::<Firing>(c))?.pop())
    }

    /// Up to `limit` of a firing's keys, after the first `skip`.
    pub async fn keys_of(&self, id: &str, mut skip: usize, limit: usize) -> Result<Vec<String>> {
        let mut link = self.link().await?;
        let mut found = Vec::new();
        for part in 0.. {
            let list = keys::rowcall_firing_keys.find((id, part)).select(keys::data);
            let Some(data) = run!(link, |c| list.load::<Vec<u8>>(c))?.pop().filter(|_| found.len() < limit) else {
                break;
            };
            let list = unpacked(&data);
            found.extend(keys_in(&list).skip(skip).take(limit - found.len()).map(String::from));
            skip = skip.saturating_sub(keys_in(&list).count());
        }
        Ok(found)
    }

    /// Whether a firing has its keys on record, as none of a table without a key does.
    pub async fn has_keys(&self, firing: &str) -> Result<bool> {
        let mut link = self.link().await?;
        Ok(run!(link, |c| keys::rowcall_firing_keys.find((firing, 0)).count().get_result::<i64>(c))? > 0)
    }

    /// For each trigger whose last batch failed: its first failure since a success.
    pub async fn failing_since(&self) -> Result<HashMap<String, Option<i64>>> {
        let mut link = self.link().await?;
        let query = "SELECT t.name, (SELECT f.ended_at FROM rowcall_firing f
            WHERE f.trigger_name = t.name AND f.ended_at >= COALESCE(t.last_success_at, 0) AND f.outcome NOT IN ('success', 'discarded')
            ORDER BY f.ended_at LIMIT 1) FROM rowcall_trigger t WHERE t.failures > 0";
        let found: Vec<_> = run!(link, |c| diesel::dsl::sql::<(Text, Nullable<BigInt>)>(query).load(c))?;
        Ok(found.into_iter().collect())
    }

    /// Rows delivered and firings failed from `since` to `until`, by trigger, in stretches of `step`.
    pub async fn activity(&self, since: i64, until: i64, step: i64) -> Result<Vec<FiringActivity>> {
        let mut link = self.link().await?;
        let whole = if link.is_mysql() { "SIGNED" } else { "BIGINT" };
        let query = format!(
            "SELECT trigger_name, ended_at - ended_at % {step} AS start,
                    CAST(SUM(CASE WHEN outcome = 'success' THEN inserts + updates + deletes ELSE 0 END) AS {whole}) AS delivered,
                    CAST(SUM(CASE WHEN outcome IN ('success', 'discarded') THEN 0 ELSE 1 END) AS {whole}) AS failures
             FROM rowcall_firing WHERE ended_at >= {since} AND ended_at < {until} GROUP BY 2, 1"
        );
        run!(link, |c| diesel::sql_query(&query).load::<FiringActivity>(c))
    }

    /// Removes the firings and the undelivered alerts that are older than `keep`, in small transactions.
    pub async fn prune(&self, keep: Duration) -> Result<()> {
        self.prune_alerts(keep).await?;
        loop {
            let mut link = self.link().await?;
            let old = firings::rowcall_firing.filter(firings::ended_at.lt(link.now().await? - millis(keep)));
            let ids = run!(link, |c| old.select(firings::id).limit(200).load::<String>(c))?;
            if ids.is_empty() {
                return Ok(());
            }
            run!(link, |c| diesel::delete(keys::rowcall_firing_keys.filter(keys::firing_id.eq_any(&ids))).execute(c))?;
            run!(link, |c| diesel::delete(firings::rowcall_firing.filter(firings::id.eq_any(&ids))).execute(c))?;
        }
    }
}
