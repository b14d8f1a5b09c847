//! What `check` says of a status column.

use super::{StatusSource, StatusTable};
use crate::config::{ClaimMode, OrphanPolicy};
use crate::db::{Session, sql};
use crate::model::{ErrorContext, ExecutionTriple, FaultKind, Finding, Key, Result, Value};
use crate::source::restatus::StatusUpdate;
use crate::source::roles::RowMarks;

impl StatusSource {
    pub(super) async fn findings(&self) -> Result<Vec<Finding>> {
        let mut session = self.context.database.session().await?;
        let watched = self.watched(&mut session).await?;
        let StatusTable { selection, column, .. } = &watched;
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
        let fate = if self.context.config.orphans == OrphanPolicy::Warn {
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
    async fn try_writing(&self, session: &mut Session, watched: &StatusTable) -> Result<Vec<Finding>> {
        let StatusTable { selection, column, .. } = watched;
        let table = &selection.table;
        let values = self.settings.values;
        let first_id = self.context.config.pool.min;
        let trial = StatusUpdate::new(table, &selection.key, column, values.waiting, [first_id; 3]);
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
                let nothing = StatusUpdate { condition: Some(sql!("1 = 0")), moves: trial.moves.clone(), ..trial };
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
            Err(error) if error.fault == FaultKind::Rejected => Ok(vec![Finding::warning(format!(
                "rowcall could not write the execution ID {first_id} to a waiting row: {error}; change the constraint to allow the pool of execution IDs, or set `claim = optimistic`"
            ))]),
            result => result.map(|()| Vec::new()),
        }
    }
}
