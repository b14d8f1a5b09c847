//! What a trigger's position and its changes that are set aside are about, in the source's own words.

use diesel::{ExpressionMethods, Insertable, QueryDsl, Queryable};
use diesel_async::RunQueryDsl;

use super::link::{LedgerConnection, run};
use super::schema::rowcall_position::dsl as positions;
use super::schema::rowcall_subject::dsl as subjects;
use super::set_aside::FORMAT;
use super::{Gap, Ledger, gap};
use crate::db::{Sql, sql};
use crate::model::{Result, Value};

/// The tables of a trigger's changes that are set aside.
const SET_ASIDE: [&str; 2] = ["rowcall_set_aside", "rowcall_lane"];

#[derive(Debug, Clone, PartialEq, Queryable, Insertable)]
#[diesel(table_name = super::schema::rowcall_subject)]
pub struct SourceIdentityRow {
    pub trigger_name: String,
    /// Of the source and the table as they are configured, to find a trigger's former name by.
    pub table_digest: String,
    pub description: String,
}

impl Ledger {
    /// None if nothing was stored for the trigger, or only by a rowcall that did not say.
    pub async fn subject(&self, trigger: &str) -> Result<Option<SourceIdentityRow>> {
        let Some(mut link) = self.link_from_format(FORMAT).await? else { return Ok(None) };
        Ok(run!(link, |c| subjects::rowcall_subject.find(trigger).load(c))?.pop())
    }

    pub async fn subjects_of_table(&self, table_digest: &str) -> Result<Vec<SourceIdentityRow>> {
        let Some(mut link) = self.link_from_format(FORMAT).await? else { return Ok(Vec::new()) };
        run!(link, |c| subjects::rowcall_subject.filter(subjects::table_digest.eq(table_digest)).load(c))
    }

    /// Gives all that have one digest another.
    pub async fn regroup_subjects(&self, former_digest: &str, digest: &str) -> Result<()> {
        let mut link = self.link().await?;
        let group = subjects::rowcall_subject.filter(subjects::table_digest.eq(former_digest));
        run!(link, |c| diesel::update(group).set(subjects::table_digest.eq(digest)).execute(c)).map(drop)
    }

    pub async fn has_position(&self, trigger: &str) -> Result<bool> {
        let mut link = self.link().await?;
        let own = positions::rowcall_position.filter(positions::trigger_name.eq(trigger));
        let parts = own.filter(positions::part.ge(0)).select(positions::part).limit(1);
        Ok(!run!(link, |c| parts.load::<i64>(c))?.is_empty())
    }

    pub async fn set_subject(&self, subject: &SourceIdentityRow) -> Result<()> {
        let mut link = self.transaction_on(&subject.trigger_name).await?;
        set(&mut link, subject).await?;
        link.commit().await
    }

    /// Removes a trigger's position and its changes that are set aside.
    pub async fn forget(&self, trigger: &str) -> Result<()> {
        let mut link = self.transaction_on(trigger).await?;
        for table in SET_ASIDE.into_iter().chain(["rowcall_position", "rowcall_subject", "rowcall_note"]) {
            link.execute(sql!("DELETE FROM ", table, of(trigger))).await?;
        }
        link.execute(flag_set_aside(trigger)).await?;
        link.commit().await
    }

    /// Gives `trigger` what is stored for `former`, with its history and its gaps. The position of `former`
    /// replaces its own, and it must have no change set aside. So does a journal, and its own must be empty.
    pub async fn rename(&self, former: &str, trigger: &str) -> Result<()> {
        let has_position = self.has_position(former).await?;
        let has_journal = self.journal(former).await?.is_some();
        let gaps = self.gaps(Some(former)).await?;
        let mut link = self.transaction_on(trigger).await?;
        for gap in gaps {
            gap::add(&mut link, &Gap { trigger_name: trigger.into(), ..gap }).await?;
        }
        link.execute(sql!("DELETE FROM rowcall_gap", of(former))).await?;
        let replaced = ["rowcall_subject", "rowcall_counter", "rowcall_note"]
            .into_iter()
            .chain(has_position.then_some("rowcall_position"))
            .chain(["rowcall_journal", "rowcall_journal_page"].into_iter().filter(move |_| has_journal));
        for table in replaced.clone() {
            link.execute(sql!("DELETE FROM ", table, of(trigger))).await?;
        }
        for table in replaced.chain(SET_ASIDE).chain(["rowcall_firing", "rowcall_firing_keys"]) {
            link.execute(sql!("UPDATE ", table, " SET trigger_name = ", Value::text(trigger), of(former))).await?;
        }
        link.execute(sql!("DELETE FROM rowcall_position", of(former))).await?;
        for name in [former, trigger] {
            link.execute(flag_set_aside(name)).await?;
        }
        link.commit().await
    }
}

fn of(trigger: &str) -> Sql {
    sql!(" WHERE trigger_name = ", Value::text(trigger))
}

fn flag_set_aside(trigger: &str) -> Sql {
    let any = sql!("EXISTS (SELECT 1 FROM rowcall_set_aside", of(trigger), ")");
    sql!("UPDATE rowcall_trigger SET has_suspects = ", any, " WHERE name = ", Value::text(trigger))
}

pub(super) async fn set(link: &mut LedgerConnection, subject: &SourceIdentityRow) -> Result<()> {
    let own = subjects::rowcall_subject.find(&subject.trigger_name);
    if run!(link, |c| own.load::<SourceIdentityRow>(c))?.first() == Some(subject) {
        return Ok(());
    }
    super::trigger::lock(link, &subject.trigger_name).await?;
    run!(link, |c| diesel::delete(own).execute(c))?;
    run!(link, |c| diesel::insert_into(subjects::rowcall_subject).values(subject).execute(c)).map(drop)
}
