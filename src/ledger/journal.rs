//! Each capture's journal: numbered changes, in pages whose bytes are their writer's own.

use diesel::{ExpressionMethods, Insertable, QueryDsl, Queryable};
use diesel_async::RunQueryDsl;
use tokio::sync::watch;

use super::Ledger;
use super::link::{LedgerConnection, inserted, run};
use super::schema::rowcall_journal::dsl as journals;
use super::schema::rowcall_journal_page::dsl as pages;
use crate::model::{Error, Result};

/// The ledger's format that brought journals.
const FORMAT: usize = 6;
/// A larger page takes several rows, as MySQL limits the size of a statement.
const PART_BYTES: usize = 1 << 20;
/// One transaction removes at most so many pages.
const REMOVED_AT_ONCE: i64 = 200;

/// Which changes a journal holds: those after `expired_number`, up to `last_number`.
#[derive(Debug, Clone, Default, Queryable, Insertable)]
#[diesel(table_name = super::schema::rowcall_journal)]
pub struct JournalExtent {
    pub trigger_name: String,
    /// A journal that is made anew has another.
    pub id: String,
    pub last_number: i64,
    pub expired_number: i64,
    pub written_bytes: i64,
    pub expired_bytes: i64,
}

impl JournalExtent {
    pub fn bytes(&self) -> u64 {
        (self.written_bytes - self.expired_bytes).unsigned_abs()
    }
}

/// A page that is yet to get its numbers.
#[derive(Debug)]
pub struct NewPage {
    pub changes: i64,
    pub data: Vec<u8>,
}

pub struct StoredPage {
    pub first_number: i64,
    pub last_number: i64,
    pub data: Vec<u8>,
}

impl Ledger {
    pub async fn journal(&self, capture: &str) -> Result<Option<JournalExtent>> {
        let Some(mut link) = self.link_from_format(FORMAT).await? else { return Ok(None) };
        Ok(run!(link, |c| journals::rowcall_journal.find(capture).load(c))?.pop())
    }

    /// False if there is one.
    pub async fn create_journal(&self, capture: &str) -> Result<bool> {
        if self.journal(capture).await?.is_some() {
            return Ok(false);
        }
        self.remove_journal(capture).await?;
        let mut link = self.link().await?;
        let id = uuid::Uuid::now_v7().to_string();
        let row = JournalExtent { trigger_name: capture.into(), id, ..JournalExtent::default() };
        inserted(run!(link, |c| diesel::insert_into(journals::rowcall_journal).values(&row).execute(c)))
    }

    pub async fn remove_journal(&self, capture: &str) -> Result<()> {
        self.expire_pages(capture, i64::MAX, i64::MAX).await?;
        let mut link = self.link().await?;
        run!(link, |c| diesel::delete(journals::rowcall_journal.find(capture)).execute(c)).map(drop)
    }

    /// Changes whenever this process has written to the journal.
    pub fn journal_growth(&self, capture: &str) -> watch::Sender<()> {
        self.0.growing.lock().expect("no panic under the lock").entry(capture.into()).or_default().clone()
    }

    /// The oldest that has a change after the number `after`.
    pub async fn page_after(&self, capture: &str, after: i64) -> Result<Option<StoredPage>> {
        let mut link = self.link().await?;
        let own = pages::rowcall_journal_page.filter(pages::trigger_name.eq(capture));
        let next = own.filter(pages::last_number.gt(after)).order((pages::last_number, pages::part)).limit(1);
        let next = next.select((pages::first_number, pages::last_number, pages::parts, pages::data));
        let Some((first_number, last_number, parts, mut data)) =
            run!(link, |c| next.load::<(i64, i64, i32, Vec<u8>)>(c))?.pop()
        else {
            return Ok(None);
        };
        for part in 1..parts {
            let further = pages::rowcall_journal_page.find((capture, last_number, part)).select(pages::data);
            let further = run!(link, |c| further.load::<Vec<u8>>(c))?.pop();
            data.extend(
                further.ok_or_else(|| Error::outage(format!("a page in the journal of {capture} lacks a part")))?,
            );
        }
        Ok(Some(StoredPage { first_number, last_number, data }))
    }

    /// The number of the first change that was written at `time` or later, and when that was.
    pub async fn first_change_since(&self, capture: &str, time: i64) -> Result<Option<(i64, i64)>> {
        let mut link = self.link().await?;
        let own = pages::rowcall_journal_page.filter(pages::trigger_name.eq(capture));
        let first = own.filter(pages::written_at.ge(time)).order(pages::last_number).limit(1);
        Ok(run!(link, |c| first.select((pages::first_number, pages::written_at)).load(c))?.pop())
    }

    /// When the change after the number `after` was captured.
    pub async fn captured_at(&self, capture: &str, after: i64) -> Result<Option<i64>> {
        let mut link = self.link().await?;
        let own = pages::rowcall_journal_page.filter(pages::trigger_name.eq(capture));
        let next = own.filter(pages::last_number.gt(after)).order(pages::last_number).limit(1);
        Ok(run!(link, |c| next.select(pages::written_at).load(c))?.pop())
    }

    /// The bytes of the pages that have a change after the number `after`.
    pub async fn journal_bytes_after(&self, journal: &JournalExtent, after: i64) -> Result<u64> {
        let mut link = self.link().await?;
        let own = pages::rowcall_journal_page.filter(pages::trigger_name.eq(&journal.trigger_name));
        let before = own.filter(pages::last_number.le(after)).order(pages::last_number.desc()).limit(1);
        let before = run!(link, |c| before.select(pages::bytes_through).load::<i64>(c))?.pop();
        Ok((journal.written_bytes - before.unwrap_or(journal.expired_bytes)).max(0).unsigned_abs())
    }

    /// Removes the oldest pages that end by the number `through`, until `expired_bytes` is more than `enough`.
    pub async fn expire_pages(&self, capture: &str, through: i64, enough: i64) -> Result<()> {
        let own = pages::rowcall_journal_page.filter(pages::trigger_name.eq(capture));
        loop {
            let mut link = self.link().await?;
            let oldest = own.filter(pages::last_number.le(through)).order(pages::last_number).limit(REMOVED_AT_ONCE);
            let oldest: Vec<(i64, i64)> =
                run!(link, |c| oldest.select((pages::last_number, pages::bytes_through)).load(c))?;
            let Some(&(number, bytes)) = oldest.iter().find(|(_, bytes)| *bytes > enough).or(oldest.last()) else {
                return Ok(());
            };
            link.begin().await?;
            let journal = journals::rowcall_journal.find(capture).filter(journals::expired_number.lt(number));
            let expired = (journals::expired_number.eq(number), journals::expired_bytes.eq(bytes));
            run!(link, |c| diesel::update(journal).set(expired).execute(c))?;
            run!(link, |c| diesel::delete(own.filter(pages::last_number.le(number))).execute(c))?;
            link.commit().await?;
            if bytes > enough {
                return Ok(());
            }
        }
    }
}

/// Within the transaction that records the batch, and so under the capture's lease.
pub(super) async fn append(link: &mut LedgerConnection, capture: &str, new: &[NewPage]) -> Result<()> {
    let own = journals::rowcall_journal.find(capture);
    let journal = run!(link, |c| own.load::<JournalExtent>(c))?.pop();
    let JournalExtent { mut last_number, mut written_bytes, .. } =
        journal.ok_or_else(|| Error::setup("the journal was removed meanwhile"))?;
    let now = link.now().await?;
    for NewPage { changes, data } in new {
        let first_number = last_number + 1;
        last_number += changes;
        written_bytes += data.len() as i64;
        let parts = data.chunks(PART_BYTES);
        let count = parts.len() as i32;
        for (part, data) in (0..).zip(parts) {
            let row = (
                pages::trigger_name.eq(capture),
                pages::last_number.eq(last_number),
                pages::part.eq::<i32>(part),
                pages::parts.eq(count),
                pages::first_number.eq(first_number),
                pages::written_at.eq(now),
                pages::bytes_through.eq(written_bytes),
                pages::data.eq(data),
            );
            run!(link, |c| diesel::insert_into(pages::rowcall_journal_page).values(row).execute(c))?;
        }
    }
    let grown = (journals::last_number.eq(last_number), journals::written_bytes.eq(written_bytes));
    run!(link, |c| diesel::update(own).set(grown).execute(c)).map(drop)
}
