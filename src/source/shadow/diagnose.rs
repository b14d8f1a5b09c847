//! What keeps a shadow table from being filled, and the gaps that its triggers have noted in it.

use super::install::TIME;
use super::{ShadowSource, named};
use crate::db::ddl::{CaptureAction, ShadowInsert, ShadowStorage};
use crate::db::{Column, RowWrite, Select, Session, Table, TargetRows, WriteAction, sql};
use crate::ledger::{Gap, StoredDiagnosis};
use crate::model::{ChangeRefs, FaultKind, Finding, Result, Value};
use crate::source::Diagnosis;
use crate::source::diagnosis::{InstallEvidence, TriggerInspection};
use crate::source::selection::TableSelection;

impl ShadowSource {
    pub(super) async fn diagnosis(&self, before: &StoredDiagnosis) -> Result<Diagnosis> {
        let session = &mut self.context.database.session().await?;
        let shadow = self.find_shadow(session).await?;
        let mut diagnosis = if self.settings.managed {
            self.capturing(session, shadow.as_ref(), before).await?
        } else {
            Diagnosis::default()
        };
        if diagnosis.problem().is_none() {
            // What a firing would meet.
            self.waiting(session).await?;
        }
        let Some(shadow) = shadow else { return Ok(diagnosis) };
        diagnosis.findings.extend(shadow.dialect.hidden_rows(session, &shadow, &["SELECT", "UPDATE", "DELETE"]).await?);
        if named(&shadow, ShadowInsert::LAYOUT).is_some() && self.settings.managed {
            self.find_losses(session, &shadow, &mut diagnosis).await?;
        }
        if self.settings.managed
            && !self.is_shared()
            && session.exists(&shadow, sql!("NOT (", self.own_rows(&shadow)?, ")"), None).await?
        {
            diagnosis.findings.push(Finding::warning(format!(
                "{} holds changes of another table than {}, and no configured trigger delivers them; restore the previous `table` setting until they are delivered, or delete them",
                shadow.name, self.settings.table.name
            )));
        }
        Ok(diagnosis)
    }

    async fn capturing(
        &self,
        session: &mut Session,
        shadow: Option<&Table>,
        before: &StoredDiagnosis,
    ) -> Result<Diagnosis> {
        if session.find_table(&self.settings.table.name).await?.is_none() {
            return Ok(Diagnosis::of([self.unseen_table(session).await?]));
        }
        let selection = TableSelection::resolve(session, &self.settings.table).await?;
        let table = &selection.table;
        let owner = self.context.owner(&selection.table);
        let inspection = TriggerInspection::begin(&self.context, session, &owner, before).await?;
        let (Some(shadow), Some(ddl)) = (shadow, session.dialect().ddl()) else {
            let gone = Finding::error(format!(
                "the shadow table {} is gone, with the changes that waited in it",
                self.settings.shadow
            ));
            return Ok(Diagnosis::of(
                inspection.filter(TriggerInspection::was_installed).map(|_| gone.missing_changes().drift()),
            ));
        };
        if let Some(inspection) = &inspection {
            self.take_labels(session, &inspection.own).await?;
        }
        let storage = if inspection.as_ref().is_some_and(TriggerInspection::is_format_1) {
            ShadowStorage::Copies
        } else {
            ddl.storage()
        };
        let capture = self.capture(ddl, storage, &selection, shadow)?;
        let expected = if self.is_shared() { InstallEvidence::Needed } else { InstallEvidence::Installed };
        let mut diagnosis = match &inspection {
            Some(inspection) => inspection.finish(session, &capture, expected).await?,
            None => Diagnosis::default(),
        };
        let CaptureAction::Copy(ShadowInsert { copies, .. }) = &capture.work else { unreachable!("a shadow copies") };
        // Format 1 kept any text as Unicode.
        let holds = |copy: &Column, column: &Column| {
            ddl.holds(copy, column) || copy.charset.is_some() && column.charset.is_some()
        };
        let fits = |copy: &crate::db::ddl::ShadowColumn| {
            copy.names.iter().all(|name| named(shadow, name).is_some_and(|own| holds(own, &copy.column)))
        };
        if diagnosis.problem().is_none() && !copies.iter().all(fits) {
            diagnosis
                .findings
                .push(Finding::error(format!("{} has changed under its shadow table", table.name)).after_migration());
        }
        if let Some(inspection) = &inspection {
            inspection.keep_definer(session, &mut diagnosis).await?;
        }
        match self.try_when(session, table).await {
            Err(error) if error.fault == FaultKind::Missing => {
                diagnosis.findings.push(error.advise("mend it, and run `install`").into())
            }
            Err(error) if error.fault != FaultKind::Setup => return Err(error),
            // This user need not be allowed to read the table.
            _ => {}
        }
        Ok(diagnosis)
    }

    /// MySQL hides a table from a user with no right on it.
    async fn unseen_table(&self, session: &mut Session) -> Result<Finding> {
        let table = session.planned_table(&self.settings.table.name).await?;
        let is_sure = match session.dialect().ddl() {
            Some(ddl) => ddl.shows_triggers(session, &table).await?,
            None => false,
        };
        Ok(if let Some(renamed) = self.renamed_table(session).await? {
            Finding::error(format!(
                "there is no table `{}` any more, as it was renamed to {}; its changes still flow, but change `table`, and run `install`",
                self.settings.table.name, renamed.name
            ))
        } else if is_sure {
            Finding::error(format!(
                "there is no table `{}` any more; if it was renamed, change `table`, and run `install`",
                self.settings.table.name
            ))
        } else {
            Finding::warning(format!(
                "this user may not see {}, so it cannot tell whether changes are captured; grant it SELECT and TRIGGER there",
                table.name
            ))
        })
    }

    async fn find_losses(&self, session: &mut Session, shadow: &Table, diagnosis: &mut Diagnosis) -> Result<()> {
        let trigger = &self.context.trigger.name;
        let table = &self.settings.table.name;
        let sequence = self.sequence(shadow)?;
        let [_, event, ..] = self.own_names(shadow);
        let (Some(event), Some(time)) = (named(shadow, &event), named(shadow, TIME)) else { return Ok(()) };
        let Some(layout) = named(shadow, ShadowInsert::LAYOUT) else { return Ok(()) };
        let columns = [sequence, event.clone(), time.clone(), layout.clone()];
        let notes = Select::new(shadow, &columns, sql!(self.is_loss(shadow)?, " AND ", self.own_rows(shadow)?));
        let note = |row: Vec<Value>| {
            let time = row[2].to_text().parse::<jiff::Timestamp>().map_or(0, jiff::Timestamp::as_millisecond);
            let (kind, cause) = match &*row[1].to_text() {
                ShadowInsert::TRUNCATED | ShadowInsert::EMPTIED => {
                    (Gap::TRUNCATED.into(), format!("{table} was truncated, and none of its rows was sent as deleted"))
                }
                ShadowInsert::SUSPECT => (Gap::suspect_kind(None), row[3].to_text().into_owned()),
                _ => (
                    "keyless".into(),
                    format!("changes to {table} could not be captured, as its key no longer fitted the shadow table"),
                ),
            };
            diagnosis.losses_through = diagnosis.losses_through.max(row[0].as_integer().unwrap_or(0));
            match diagnosis.losses.iter_mut().find(|gap| gap.id == kind) {
                Some(gap) => {
                    (gap.began_at, gap.ended_at) = (gap.began_at.min(Some(time)), gap.ended_at.max(Some(time)))
                }
                None => diagnosis.losses.push(Gap::ended(trigger, &kind, Some(time), time, &cause)),
            }
            Ok(std::ops::ControlFlow::Continue(()))
        };
        session.read(&notes, note).await
    }

    pub(super) async fn delete_losses(&self, through: i64) -> Result<()> {
        let session = &mut self.context.database.session().await?;
        let table = &self.shadow(session).await?;
        let guard = &sql!(
            self.is_loss(table)?,
            " AND ",
            self.own_rows(table)?,
            " AND ",
            self.sequence(table)?.reference,
            " <= ",
            through
        );
        loop {
            session.begin().await?;
            let deleted = session
                .change(&RowWrite {
                    table,
                    action: &WriteAction::Delete,
                    rows: TargetRows::First(ChangeRefs::PART, None),
                    guard,
                })
                .await?;
            session.commit().await?;
            if deleted < ChangeRefs::PART as u64 {
                return Ok(());
            }
        }
    }
}
