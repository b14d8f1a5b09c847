//! Changes to related rows, from when a watcher has seen them until the rows that hold them are sent again.
//!
//! They are parts of the holder's position, so that a batch removes them in the transaction that records it.

use diesel::{ExpressionMethods, QueryDsl};
use diesel_async::RunQueryDsl;
use serde::{Deserialize, Serialize};

use super::link::run;
use super::position::{RELATED_CHANGES, checkpoint};
use super::schema::rowcall_position::dsl as positions;
use super::{Checkpoint, Ledger};
use crate::model::{Error, Key, Result};

#[derive(Clone, Serialize, Deserialize)]
pub struct RelatedChanges {
    /// The `NAME` in `related.NAME`.
    pub relation: String,
    /// The values by which the changed rows are linked to their holders.
    pub links: Vec<Key>,
    /// How far the holders are sent, in the order of their keys.
    pub after: Option<Key>,
}

impl RelatedChanges {
    /// The links of one record are all in one statement.
    pub const MOST_LINKS: usize = 500;

    pub fn stored(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("it serialises into memory")
    }
}

impl Ledger {
    pub async fn add_related_changes(&self, holder: &str, all: &[RelatedChanges]) -> Result<()> {
        let mut link = self.transaction_on(holder).await?;
        let parts = positions::rowcall_position.filter(positions::trigger_name.eq(holder)).select(positions::part);
        let lowest = run!(link, |c| parts.order(positions::part.asc()).limit(1).load::<i64>(c))?.pop();
        // By the time, so that no number comes again once its record is gone: the IDs of changes are made from it.
        let by_time = RELATED_CHANGES - (link.now().await? << 12);
        let first = by_time.min(lowest.unwrap_or(0)) - 1;
        let put = all.iter().zip(0..).map(|(changes, place)| (first - place, changes.stored())).collect();
        checkpoint(&mut link, holder, &Checkpoint { put, ..Checkpoint::default() }).await?;
        link.commit().await
    }

    /// The oldest ones, each with its part.
    pub async fn related_changes(&self, holder: &str, most: i64) -> Result<Vec<(i64, RelatedChanges)>> {
        let mut link = self.link().await?;
        let own = positions::rowcall_position
            .filter(positions::trigger_name.eq(holder))
            .filter(positions::part.lt(RELATED_CHANGES))
            .order(positions::part.desc())
            .limit(most);
        let rows = run!(link, |c| own.select((positions::part, positions::data)).load::<(i64, Vec<u8>)>(c))?;
        let unreadable = |_| Error::setup(format!("the ledger's changes to the related rows of {holder} are damaged"));
        rows.into_iter().map(|(part, data)| Ok((part, postcard::from_bytes(&data).map_err(unreadable)?))).collect()
    }
}
