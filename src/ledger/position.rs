//! Where a cursor, a ring's reader or a log's stands, in the parts from 0 up. The bytes are the source's own.

use diesel::{ExpressionMethods, QueryDsl};
use diesel_async::RunQueryDsl;

use super::link::{Link, run};
use super::schema::rowcall_position::dsl as positions;
use super::{Gap, Ledger, gap};
use crate::model::Result;

/// The part that tells how far a queue or a shadow holds only changes that are set aside. It goes
/// whenever one of those does. Each part below it is a request for a backfill.
pub const FLOOR: i64 = -1;

/// Changes to the numbered parts of a trigger's position.
#[derive(Debug, Clone, Default)]
pub struct Advance {
    /// Every part goes first, but for the backfills.
    pub afresh: bool,
    pub put: Vec<(i64, Vec<u8>)>,
    pub remove: Vec<i64>,
    /// What it passes over that was never captured.
    pub gaps: Vec<Gap>,
    /// The gaps that had ended by this time are made good.
    pub closes_gaps: Option<i64>,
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
        let own =
            positions::rowcall_position.filter(positions::trigger_name.eq(trigger)).filter(positions::part.lt(FLOOR));
        run!(link, |c| own.order(positions::part.desc()).select(positions::data).load(c))
    }

    /// Without a lease, so only for a part that no batch has yet.
    pub async fn advance(&self, trigger: &str, new: &Advance) -> Result<()> {
        let mut link = self.transaction_on(trigger).await?;
        advance(&mut link, trigger, new).await?;
        link.commit().await
    }
}

pub(super) async fn advance(link: &mut Link, trigger: &str, advance: &Advance) -> Result<()> {
    for gap in &advance.gaps {
        gap::add(link, gap).await?;
    }
    if let Some(time) = advance.closes_gaps {
        gap::dismiss_backfilled(link, trigger, time).await?;
    }
    if advance.afresh {
        let own = positions::rowcall_position.filter(positions::trigger_name.eq(trigger));
        run!(link, |c| diesel::delete(own.filter(positions::part.ge(FLOOR))).execute(c))?;
    }
    for part in advance.remove.iter().chain(advance.put.iter().map(|(part, _)| part)) {
        run!(link, |c| diesel::delete(positions::rowcall_position.find((trigger, part))).execute(c))?;
    }
    for (part, data) in &advance.put {
        let row = (positions::trigger_name.eq(trigger), positions::part.eq(part), positions::data.eq(data));
        run!(link, |c| diesel::insert_into(positions::rowcall_position).values(row).execute(c))?;
    }
    Ok(())
}
