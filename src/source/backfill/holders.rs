//! The rows whose related rows have changed. They are read as a backfill's are, and sent as updates.

use std::collections::HashSet;

use super::BackfillRequest;
use crate::db::{Sql, sql};
use crate::destination::payload::{RelatedLink, fitted};
use crate::ledger::{Checkpoint, RelatedChanges};
use crate::model::{ErrorContext, Key, Result};
use crate::source::SourceContext;

/// So many of the ledger's records may go in one chunk.
const MOST_MERGED: i64 = 100;

#[derive(Clone)]
pub(super) struct HolderRequest {
    changes: RelatedChanges,
    /// The parts of the position that `changes` stand for. The first keeps what is left of them.
    parts: Vec<i64>,
    /// What the holders meet.
    pub condition: Sql,
}

impl HolderRequest {
    /// For the oldest changes that the trigger's watchers have left.
    pub async fn oldest(context: &SourceContext) -> Result<Option<BackfillRequest>> {
        let trigger = &context.trigger;
        let mut records = context.ledger.related_changes(&trigger.name, MOST_MERGED).await?.into_iter();
        let Some((first, mut changes)) = records.next() else { return Ok(None) };
        let mut parts = vec![first];
        let mut links: HashSet<Key> = changes.links.iter().cloned().collect();
        // One that is partly sent takes in no others, whose holders may be among those that it has passed.
        for (part, other) in records.filter(|(_, other)| changes.after.is_none() && other.after.is_none()) {
            if other.relation == changes.relation && links.len() + other.links.len() <= RelatedChanges::MOST_LINKS {
                changes.links.extend(other.links.into_iter().filter(|link| links.insert(link.clone())));
                parts.push(part);
            }
        }
        let condition = condition(context, &changes).await.doing(|| format!("`related.{}`", changes.relation))?;
        Ok(Some(BackfillRequest {
            asked_at: -first,
            tables: vec![None],
            condition: None,
            keys: Vec::new(),
            closes_gaps: false,
            after: changes.after.clone(),
            rows: 0,
            holders: Some(Self { changes, parts, condition }),
        }))
    }

    pub fn checkpoint(&self, request: &BackfillRequest) -> Checkpoint {
        let left = RelatedChanges { after: request.after.clone(), ..self.changes.clone() };
        let put = Vec::from_iter((!request.tables.is_empty()).then(|| (self.parts[0], left.stored())));
        Checkpoint { put, remove: self.parts.clone(), ..Checkpoint::default() }
    }
}

async fn condition(context: &SourceContext, changes: &RelatedChanges) -> Result<Sql> {
    let trigger = &context.trigger;
    let Some(settings) = trigger.watched_relations().find(|related| related.name == changes.relation) else {
        return Ok(sql!("1 = 0"));
    };
    let session = &mut context.database.session().await?;
    let table = session.table(&trigger.tables()[0]).await?;
    let own = table.columns_named(&RelatedLink::resolve(settings, session, Some(&table)).await?.own)?;
    let links = changes.links.iter().filter(|link| link.0.len() == own.len());
    let keys = Vec::from_iter(links.filter_map(|link| fitted(&own, link.0.iter().map(Some))));
    Ok(if keys.is_empty() { sql!("1 = 0") } else { table.dialect.keys_in(&own, &keys) })
}
