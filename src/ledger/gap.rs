//! Times in which a trigger may have missed changes. They stay until someone dismisses them.

use diesel::{ExpressionMethods, Insertable, QueryDsl, Queryable};
use diesel_async::RunQueryDsl;

use super::diagnosis::FORMAT;
use super::link::{Link, inserted, run};
use super::schema::rowcall_gap::dsl as gaps;
use super::{Ledger, storable};
use crate::model::Result;

/// The ID of a trigger's gap that has not ended. It can have only one.
const OPEN: &str = "open";

#[derive(Debug, Clone, PartialEq, Queryable, Insertable)]
#[diesel(table_name = super::schema::rowcall_gap, treat_none_as_default_value = false)]
pub struct Gap {
    pub trigger_name: String,
    /// Gaps that share it are kept as one, which spans them all.
    pub id: String,
    /// None if no one knows.
    pub began_at: Option<i64>,
    /// None while it lasts.
    pub ended_at: Option<i64>,
    pub cause: String,
}

impl Gap {
    pub const TRUNCATED: &str = "truncated";

    pub fn open(trigger: &str, began_at: Option<i64>, cause: &str) -> Self {
        Self { trigger_name: trigger.into(), id: OPEN.into(), began_at, ended_at: None, cause: storable(cause) }
    }

    /// One that is over. `kind` is a word that tells its cause from others.
    pub fn ended(trigger: &str, kind: &str, began_at: Option<i64>, ended_at: i64, cause: &str) -> Self {
        Self { id: kind.into(), ended_at: Some(ended_at), ..Self::open(trigger, began_at, cause) }
    }
}

impl Ledger {
    /// Those of one trigger or of all, the oldest first.
    pub async fn gaps(&self, trigger: Option<&str>) -> Result<Vec<Gap>> {
        let Some(mut link) = self.link_from_format(FORMAT).await? else { return Ok(Vec::new()) };
        let mut found: Vec<Gap> = match trigger {
            Some(trigger) => run!(link, |c| gaps::rowcall_gap.filter(gaps::trigger_name.eq(trigger)).load(c))?,
            None => run!(link, |c| gaps::rowcall_gap.load(c))?,
        };
        found.sort_by_key(|gap| gap.began_at);
        Ok(found)
    }

    pub async fn add_gap(&self, gap: &Gap) -> Result<()> {
        add(&mut self.link().await?, gap).await
    }

    /// Ends the trigger's open gap now.
    pub async fn close_gap(&self, trigger: &str) -> Result<()> {
        let mut link = self.link().await?;
        let ended = (gaps::id.eq(uuid::Uuid::now_v7().to_string()), gaps::ended_at.eq(link.now().await?));
        run!(link, |c| diesel::update(gaps::rowcall_gap.find((trigger, OPEN))).set(ended).execute(c)).map(drop)
    }

    /// Removes the gaps that had ended by `time`, and returns how many.
    pub async fn dismiss_gaps(&self, trigger: &str, time: i64) -> Result<usize> {
        let Some(mut link) = self.link_from_format(FORMAT).await? else { return Ok(0) };
        dismiss(&mut link, trigger, time, &[]).await
    }
}

/// A backfill cannot send the rows that a TRUNCATE took.
pub(super) async fn dismiss_backfilled(link: &mut Link, trigger: &str, time: i64) -> Result<usize> {
    dismiss(link, trigger, time, &[Gap::TRUNCATED]).await
}

async fn dismiss(link: &mut Link, trigger: &str, time: i64, kept: &[&str]) -> Result<usize> {
    let ended = gaps::rowcall_gap.filter(gaps::trigger_name.eq(trigger)).filter(gaps::ended_at.le(time));
    run!(link, |c| diesel::delete(ended.filter(gaps::id.ne_all(kept))).execute(c))
}

pub(super) async fn add(link: &mut Link, gap: &Gap) -> Result<()> {
    let own = gaps::rowcall_gap.find((&gap.trigger_name, &gap.id));
    match run!(link, |c| own.load::<Gap>(c))?.pop() {
        Some(known) => {
            let span = (
                gaps::began_at.eq(known.began_at.min(gap.began_at)),
                gaps::ended_at.eq(known.ended_at.max(gap.ended_at)),
            );
            run!(link, |c| diesel::update(own).set(span).execute(c)).map(drop)
        }
        None => inserted(run!(link, |c| diesel::insert_into(gaps::rowcall_gap).values(gap).execute(c))).map(drop),
    }
}
