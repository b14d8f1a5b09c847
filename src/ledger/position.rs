//! Where a cursor, a ring's reader or a log's stands, in the parts from 0 up. The bytes are the source's own.

use diesel::{ExpressionMethods, QueryDsl};
use diesel_async::RunQueryDsl;

use super::link::{LedgerConnection, run};
use super::schema::rowcall_position::dsl as positions;
use super::{Gap, Ledger, gap};
use crate::model::Result;

/// The part that tells how far a queue or a shadow holds only changes that are set aside. It goes
/// whenever one of those does. Each part below it is a request for a backfill.
pub const WATERMARK: i64 = -1;
/// Each part below this holds changes to related rows instead.
pub(super) const RELATED_CHANGES: i64 = -1 << 60;

/// Changes to the numbered parts of a trigger's position.
#[derive(Debug, Clone, Default)]
pub struct Checkpoint {
    /// Every part goes first, but for the backfills and the changes to related rows.
    pub afresh: bool,
    pub put: Vec<(i64, Vec<u8>)>,
    pub remove: Vec<i64>,
    /// What it passes over that was never captured.
    pub gaps: Vec<Gap>,
    /// The gaps that had ended by this time are made good.
    pub closes_gaps: Option<i64>,
}

impl Checkpoint {
    /// What it gives the part `part`.
    pub fn part(&self, part: i64) -> Option<&[u8]> {
        self.put.iter().find(|(own, _)| *own == part).map(|(_, data)| data.as_slice())
    }
}

impl Ledger {
    pub async fn position(&self, trigger: &str, part: i64) -> Result<Option<Vec<u8>>> {
        let mut link = self.link().await?;
        let stored = positions::rowcall_position.find((trigger, part)).select(positions::data);
        Ok(run!(link, |c| stored.load::<Vec<u8>>(c))?.pop())
    }

    /// The oldest first.
    pub async fn backfills(&self, trigger: &str) -> Result<Vec<Vec<u8>>> {
        let mut link = self.link().await?;
        let own = positions::rowcall_position
            .filter(positions::trigger_name.eq(trigger))
            .filter(positions::part.between(RELATED_CHANGES, WATERMARK - 1));
        run!(link, |c| own.order(positions::part.desc()).select(positions::data).load(c))
    }

    /// Without a lease, so only for a part that no batch has yet.
    pub async fn checkpoint(&self, trigger: &str, new: &Checkpoint) -> Result<()> {
        let mut link = self.transaction_on(trigger).await?;
        checkpoint(&mut link, trigger, new).await?;
        link.commit().await
    }
}

pub(super) async fn checkpoint(link: &mut LedgerConnection, trigger: &str, checkpoint: &Checkpoint) -> Result<()> {
    for gap in &checkpoint.gaps {
        gap::add(link, gap).await?;
    }
    if let Some(time) = checkpoint.closes_gaps {
        gap::dismiss_backfilled(link, trigger, time).await?;
    }
    if checkpoint.afresh {
        let own = positions::rowcall_position.filter(positions::trigger_name.eq(trigger));
        run!(link, |c| diesel::delete(own.filter(positions::part.ge(WATERMARK))).execute(c))?;
    }
    for part in checkpoint.remove.iter().chain(checkpoint.put.iter().map(|(part, _)| part)) {
        run!(link, |c| diesel::delete(positions::rowcall_position.find((trigger, part))).execute(c))?;
    }
    for (part, data) in &checkpoint.put {
        let row = (positions::trigger_name.eq(trigger), positions::part.eq(part), positions::data.eq(data));
        run!(link, |c| diesel::insert_into(positions::rowcall_position).values(row).execute(c))?;
    }
    Ok(())
}
