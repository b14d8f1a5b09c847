//! What `check` and the log say of a status column, and the search for orphans.

use super::restatus::Restatus;
use super::settle::{self, carriers};
use super::{Status, Watched, among};
use crate::config::{ClaimMode, Orphans};
use crate::db::{Session, Sql, sql};
use crate::model::{Doing, ExecutionTriple, Fault, Finding, Items, Key, Portion, Result, Value};
use crate::source::Terms;

/// Statuses that no trigger would ever take.
#[derive(Default)]
pub struct Survey {
    /// Those that rows carry, leased or not.
    pub triples: Vec<ExecutionTriple>,
    pub warnings: Vec<String>,
}

impl Status {
    fn survey_query(&self, watched: &Watched) -> Sql {
        let (status, (first, last)) = (&watched.column.reference, self.context.config.pool.ids().into_inner());
        let from = sql!("SELECT DISTINCT ", status, " FROM ", watched.selection.table.aliased(), " WHERE ");
        let unwatched = self.waiting_values(&self.settings.unwatched);
        let unwatched = (!unwatched.is_empty()).then(|| sql!(" UNION ALL ", from, among(status, unwatched)));
        sql!(from, status, " BETWEEN ", first, " AND ", last, unwatched)
    }

    pub async fn survey(&self) -> Result<Survey> {
        let (mut survey, table) = (Survey::default(), &self.settings.table.name);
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

    /// The terms for settling by execution ID, whichever way this trigger claims.
    pub async fn terms_by_id(&self) -> Result<Terms> {
        let watched = self.watched(&mut self.context.database.session().await?).await?;
        Ok(Terms::Claimed(settle::Terms::new(&watched, self.settings.values)))
    }

    /// The rows that carry `triple`.
    pub async fn carrying(&self, triple: ExecutionTriple) -> Result<Portion> {
        let session = &mut self.context.database.session().await?;
        let Watched { selection, column, .. } = self.watched(session).await?;
        let found = carriers(session, &selection.table, &selection.key, &column, triple, None).await?;
        let (rows, mut items) = (found.len() as u64, Items::default());
        items.extend_part(found.into_iter().filter(|_| !selection.key.is_empty()));
        Ok(Portion { items, rows, ..Portion::default() })
    }

    pub(super) async fn findings(&self) -> Result<Vec<Finding>> {
        let mut session = self.context.database.session().await?;
        let watched = self.watched(&mut session).await?;
        let Watched { selection, column, .. } = &watched;
        let table = &selection.table;
        selection.try_reading(&mut session).await?;
        let mut findings = self
            .try_writing(&mut session, &watched)
            .await
            .doing(|| format!("trying to update {}.{}", table.name, column.name))?;
        findings.extend(selection.waits_for_locks(&session));
        drop(session);
        findings.extend(selection.table.missing_index(column, "every poll reads the whole table"));
        if selection.key.is_empty() {
            let drawback =
                table.dialect.keyless_drawback().map(|drawback| format!(", and {drawback}")).unwrap_or_default();
            findings.push(Finding::warning(format!(
                "{} has no key, so its rows come in no fixed order, a bad row cannot be parked and holds up the others{drawback}; set `key-columns`",
                table.name
            )));
        }
        let survey = self.survey().await?;
        findings.extend(survey.warnings.into_iter().map(Finding::warning));
        findings.extend(self.orphans(survey.triples).await);
        Ok(findings)
    }

    async fn orphans(&self, mut triples: Vec<ExecutionTriple>) -> Option<Finding> {
        if !triples.is_empty() {
            let leases = self.context.ledger.leases().await.ok()?;
            triples.retain(|triple| !leases.iter().any(|lease| lease.first_id == triple.first()));
        }
        let fate = if self.context.config.orphans == Orphans::Warn {
            "leaves them, as `orphans = warn` asks"
        } else {
            "puts them back to waiting"
        };
        triples.first().map(|triple| {
            Finding::warning(format!(
                "rows carry execution IDs with no lease, such as {}; a runner {fate}",
                triple.first()
            ))
        })
    }

    /// In a transaction that is rolled back. A real row is tried only where no database trigger
    /// could make that felt.
    async fn try_writing(&self, session: &mut Session, watched: &Watched) -> Result<Vec<Finding>> {
        let Watched { selection, column, .. } = watched;
        let (table, values, first_id) = (&selection.table, self.settings.values, self.context.config.pool.min);
        let trial = Restatus::new(table, &selection.key, column, values.waiting, [first_id; 3]);
        let attempt = async {
            session.begin().await?;
            session
                .execute(sql!(
                    "UPDATE ",
                    table.aliased(),
                    " SET ",
                    column.quoted,
                    " = ",
                    column.reference,
                    " WHERE 1 = 0"
                ))
                .await?;
            if !selection.key.is_empty() {
                let nothing = Restatus { condition: Some(sql!("1 = 0")), moves: trial.moves.clone(), ..trial };
                nothing.by_key(session, &[Key(vec![Value::Null; selection.key.len()])]).await?;
            }
            if !table.may_rewrite && self.settings.claim == ClaimMode::ExecutionId {
                trial.first(session, 1, None).await?;
            }
            Ok::<_, crate::model::Error>(())
        };
        let result = attempt.await;
        session.rollback().await?;
        match result {
            Err(error) if error.fault == Fault::Rejected => Ok(vec![Finding::warning(format!(
                "a waiting row would not take the execution ID {first_id}: {error}; let the constraint allow the pool, or set `claim = optimistic`"
            ))]),
            result => result.map(|()| Vec::new()),
        }
    }
}
