//! The marks that rows carry outside a firing: orphans, waiting values that no trigger watches, and parked rows.

use async_trait::async_trait;

use super::acknowledge::{self, carriers};
use super::operate::SMALL;
use super::{StatusSource, StatusTable, among};
use crate::db::{Select, Sql, sql};
use crate::model::{AckGroup, ChangeRef, ChangeRefs, Error, Event, ExecutionTriple, Key, Result};
use crate::source::AckPlan;
use crate::source::restatus::StatusUpdate;
use crate::source::roles::{RowMark, RowMarks, StrayMarks};
use crate::source::selection::{TableSelection, order_of};

impl StatusSource {
    fn has_column_alone(&self) -> bool {
        self.context.trigger.events.len() + self.settings.unwatched.len() == Event::ALL.len()
    }

    /// For a parked row that the ledger has no record of.
    fn event_of_unknown(&self) -> Event {
        self.plain_event([Event::Update, Event::Insert]).unwrap_or(Event::Delete)
    }

    fn survey_query(&self, watched: &StatusTable) -> Sql {
        let status = &watched.column.reference;
        let (first, last) = self.context.config.pool.ids().into_inner();
        let from = sql!("SELECT DISTINCT ", status, " FROM ", watched.selection.table.aliased(), " WHERE ");
        let unwatched = self.waiting_values(&self.settings.unwatched);
        let unwatched = (!unwatched.is_empty()).then(|| sql!(" UNION ALL ", from, among(status, unwatched)));
        sql!(from, status, " BETWEEN ", first, " AND ", last, unwatched)
    }
}

#[async_trait]
impl RowMarks for StatusSource {
    async fn survey(&self) -> Result<StrayMarks> {
        let mut survey = StrayMarks::default();
        let table = &self.settings.table.name;
        let make = || async {
            let watched = self.watched(&mut self.context.database.session().await?).await?;
            // Saves the first poll a read of the catalog.
            self.poll.keep(watched.poll_query());
            Ok(self.survey_query(&watched))
        };
        for status in self.survey.rows(&self.context, table, make).await?.iter().filter_map(|row| row[0].as_integer()) {
            let unwatched =
                self.settings.unwatched.iter().find(|event| self.settings.values.waiting_for(**event) == status);
            match (unwatched, self.context.config.pool.triple_of(status)) {
                (Some(event), _) => survey.warnings.push(format!(
                    "rows of {table} have the waiting value {status}, which no trigger watches, so they are never sent; add `{event}` to `events`"
                )),
                (None, Some(triple)) => survey.triples.push(triple),
                (None, None) => survey.warnings.push(format!("rows of {table} have the status {status}, which is in the pool but in no triple; mark them again")),
            }
        }
        survey.triples.sort();
        survey.triples.dedup();
        Ok(survey)
    }

    async fn terms_by_id(&self) -> Result<AckPlan> {
        let watched = self.watched(&mut self.context.database.session().await?).await?;
        Ok(AckPlan::Claimed(acknowledge::ClaimAckPlan::new(&watched, self.settings.values)))
    }

    async fn carrying(&self, triple: ExecutionTriple) -> Result<AckGroup> {
        let session = &mut self.context.database.session().await?;
        let StatusTable { selection, column, .. } = self.watched(session).await?;
        let found = carriers(session, &selection.table, &selection.key, &column, triple, None).await?;
        let rows = found.len() as u64;
        let mut items = ChangeRefs::default();
        items.extend_part(found.into_iter().filter(|_| !selection.key.is_empty()));
        Ok(AckGroup { items, rows, ..AckGroup::default() })
    }

    async fn marks_of(&self, keys: &[Key]) -> Result<Vec<(Key, RowMark)>> {
        let session = &mut self.context.database.session().await?;
        let StatusTable { selection, column, .. } = self.watched(session).await?;
        let table = &selection.table;
        let key = &selection.key;
        let (first, last) = self.context.config.pool.ids().into_inner();
        let status = table.dialect.unindexed(&column);
        let own = self.waiting_values(&self.context.trigger.events).into_iter().chain(self.settings.values.failed);
        let marked =
            selection.narrowed(sql!("(", among(&status, own), " OR ", status, " BETWEEN ", first, " AND ", last, ")"));
        let mut found = Vec::new();
        let read = [key.as_slice(), std::slice::from_ref(&column)].concat();
        let shown = self.context.as_shown(key);
        for keys in keys.chunks(table.dialect.keys_per_statement(key)) {
            let select = Select::new(table, &read, sql!(table.dialect.keys_in(key, keys), " AND ", marked));
            for mut row in session.select(&select).await? {
                let mark = match row.pop().and_then(|status| status.as_integer()) {
                    Some(status) if (first..=last).contains(&status) => RowMark::Claimed,
                    status if status == self.settings.values.failed => RowMark::Parked,
                    _ => RowMark::Waiting,
                };
                found.push((shown(Key(row)), mark));
            }
        }
        Ok(found)
    }

    async fn parked(&self, keys: Option<&[Key]>, limit: usize) -> Result<Vec<ChangeRef>> {
        let session = &mut self.context.database.session().await?;
        let StatusTable { selection, column, .. } = self.watched(session).await?;
        let TableSelection { table, key, .. } = &selection;
        let failed = self.settings.values.failed.filter(|_| self.has_column_alone() && !key.is_empty());
        let Some(failed) = failed.filter(|_| keys.is_none_or(|keys| !keys.is_empty())) else { return Ok(Vec::new()) };
        let chosen = keys.map(|keys| sql!(" AND ", table.dialect.keys_in(key, keys)));
        let filter = selection.narrowed(sql!(among(&column.reference, [failed]), chosen));
        let found = session.keys(&Select::new(table, key, filter).order(order_of(key)).limit(limit)).await?;
        let shown = self.context.as_shown(key);
        Ok(found
            .into_iter()
            .map(|key| ChangeRef::new(shown(key), self.event_of_unknown(), ChangeRef::ANY_VERSION))
            .collect())
    }

    async fn unpark(&self, parked: &[ChangeRef], all: bool) -> Result<u64> {
        let Some(failed) = self.settings.values.failed else { return Ok(0) };
        let session = &mut self.context.database.session().await?;
        let StatusTable { selection, column, .. } = self.watched(session).await?;
        let back_to = |event| {
            StatusUpdate::new(
                &selection.table,
                &selection.key,
                &column,
                [failed; 3],
                [self.settings.values.waiting_for(event); 3],
            )
        };
        let mut total = 0;
        let mut locked = 0;
        for event in Event::ALL {
            let keys: Vec<Key> = parked
                .iter()
                .filter(|item| item.event == event && !selection.key.is_empty())
                .map(|item| item.key.clone())
                .collect();
            for keys in keys.chunks(SMALL.min(selection.table.dialect.keys_per_statement(&selection.key))) {
                session.begin().await?;
                total += back_to(event).by_key(session, keys).await?;
                session.commit().await?;
                let still_parked = sql!(
                    selection.table.dialect.keys_in(&selection.key, keys),
                    " AND ",
                    among(&column.reference, [failed])
                );
                locked += session.count(&selection.table, &still_parked).await?;
            }
        }
        if locked > 0 {
            return Err(Error::setup(format!(
                "{total} rows wait again, but the application has locked {locked} others; try again"
            )));
        }
        // Those that the ledger does not know may be another trigger's, on a shared column.
        if all && self.has_column_alone() {
            let mut rest = back_to(self.event_of_unknown());
            rest.condition = Some(selection.narrowed(sql!("1 = 1")));
            loop {
                session.begin().await?;
                let changed = rest.first(session, SMALL, None).await?;
                session.commit().await?;
                total += changed;
                if changed == 0 {
                    break;
                }
            }
        }
        Ok(total)
    }
}
