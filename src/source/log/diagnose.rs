//! What keeps a log from being read, or its changes from being in it.

use std::time::Duration;

use super::position::{InstalledLog, LogPosition};
use super::{LogSource, log_of};

use crate::db::Session;
use crate::db::log::{LogRequirements, LoggedTable, ReplicationNames};
use crate::ledger::StoredDiagnosis;
use crate::model::{Event, FaultKind, Finding, Result, Severity};
use crate::source::Diagnosis;

/// A slot that retains more is warned of.
const MUCH: u64 = 1 << 30;

impl LogSource {
    /// The ledger's position, or why the log cannot be read on from it. None if it has none.
    pub(super) async fn resumable(
        &self,
        session: &mut Session,
        names: &ReplicationNames,
    ) -> Result<Option<Result<LogPosition, String>>> {
        // In this order, as a reader moves the ledger first and the server after it.
        let log = log_of(session);
        let beginning = log.beginning(session, names).await?;
        let Some(position) = LogPosition::load(&self.context, self.name()).await? else { return Ok(None) };
        let point = &position.point;
        let why = match beginning {
            Err(why) => why,
            Ok(beginning) if point.covers(&beginning) => {
                for _ in 0..20 {
                    if log.end(session).await?.covers(point) {
                        let why = format!(
                            "the server's log has other changes up to the ledger's position ({point}) than it had, as when it was reset, or another server answers"
                        );
                        return Ok(Some(if log.continues(session, point).await? { Ok(position) } else { Err(why) }));
                    }
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                // The next run takes it back to where the two histories part.
                if self.has_parted_from(&position).await {
                    return Ok(Some(Ok(position)));
                }
                format!(
                    "the server's log does not reach the ledger's position ({point}), as when another server answers, or this one was restored"
                )
            }
            Ok(_) if log.keeps_place() => {
                format!("the slot {} was made anew, or read past the ledger's position ({point})", names.slot)
            }
            Ok(_) => format!("the server has purged its binlog past the ledger's position ({point})"),
        };
        Ok(Some(Err(why)))
    }

    pub(super) async fn diagnosis(&self, before: &StoredDiagnosis) -> Result<Diagnosis> {
        let session = &mut self.context.database.session().await?;
        let installed = InstalledLog::load(&self.context, self.name()).await?;
        let log = log_of(session);
        let names = self.names(session).await?;
        let wanted = match self.wanted(session).await {
            Err(error)
                if error.fault == FaultKind::Missing
                    && installed.is_some()
                    && !error.to_string().contains("has no column") =>
            {
                return Ok(Diagnosis::of([Finding::from(error).missing_changes()]));
            }
            wanted => wanted?,
        };
        let needs = self.needs(&names, &wanted)?;
        let mut diagnosis = Diagnosis::of(log.obstacles(session, &needs).await?);
        diagnosis.findings.extend(self.left_out(session).await?);
        if let Some(filter) = log.filter(session, &names).await? {
            let before = before.capture.as_deref().filter(|_| installed.is_some());
            diagnosis.see_publication(before, &names.publication, filter);
        }
        let Some(installed) = installed else {
            // `install` is asked for anyway.
            diagnosis.findings.retain(|finding| !finding.is_drift);
            diagnosis.findings.iter_mut().for_each(|finding| finding.misses_changes = false);
            let has_slot = log.keeps_place() && log.beginning(session, &names).await?.is_ok();
            diagnosis.findings.extend((!has_slot).then(|| Finding::error("the log is not read yet").drift()));
            return Ok(diagnosis);
        };
        for wanted in &wanted {
            let prefix = self.member(wanted).map(|member| member.shown + ".").unwrap_or_default();
            diagnosis
                .columns
                .extend(wanted.table().columns.iter().map(|column| format!("{prefix}{}", column.with_type())));
        }
        let findings = &mut diagnosis.findings;
        let is_sound = findings.iter().all(|finding| finding.severity != Severity::Error);
        match self.resumable(session, &installed.names).await {
            Ok(Some(Ok(position))) if log.keeps_place() => {
                findings.extend(log.holdup(session, &installed.names).await?.map(Finding::error));
                let retained = log.lag(session, &installed.names, &position.point).await?.retained;
                findings.extend((retained > MUCH).then(|| {
                    Finding::warning(format!("the server retains over {} GiB of its log for this trigger; keep a runner going so that the log is read, or run `rowcall uninstall {}`", 1 << (retained / MUCH).ilog2(), self.name()))
                }));
            }
            Ok(Some(Err(why))) => findings.push(Finding::error(why).missing_changes().drift()),
            Err(error) if is_sound || error.fault != FaultKind::Setup => return Err(error),
            _ => {}
        }
        let is_listed = |own: &LoggedTable| installed.tables.iter().any(|listed| listed.tapped == *own);
        let new = Vec::from_iter(
            wanted
                .iter()
                .filter(|wanted| !is_listed(&LoggedTable::of(wanted.table())))
                .map(|wanted| wanted.shown.as_str()),
        );
        if !new.is_empty() {
            findings.push(
                Finding::error(format!(
                    "changes to {} are not read, because the trigger was installed without them",
                    new.join(", ")
                ))
                .missing_changes()
                .drift(),
            );
        } else if wanted.len() < installed.tables.len() || names != installed.names {
            findings.push(
                Finding::error(
                    "the tables that `table` matches, or the `log.` settings, have changed since `install` ran",
                )
                .drift(),
            );
        } else {
            findings.extend(log.drift(session, &needs).await?);
        }
        Ok(diagnosis)
    }

    /// The changes that would lack a value of their URL or topic. It breaks no trigger, as none may ever come.
    pub(super) async fn unroutable(&self, session: &mut Session, needs: &LogRequirements<'_>) -> Result<Vec<Finding>> {
        let columns_for = |event| {
            let address = self.context.trigger.destination.address_for(event).filter(|_| needs.events.contains(&event));
            let (pattern, setting) = address?;
            Some((Vec::from_iter(pattern.columns().cloned()), setting)).filter(|(columns, _)| !columns.is_empty())
        };
        let mut findings = Vec::new();
        if let Some((columns, setting)) = columns_for(Event::Delete) {
            findings = log_of(session).lacking_in_deletes(session, needs, &columns, setting).await?;
        }
        if let Some((columns, setting)) = columns_for(Event::Truncate) {
            findings.push(Finding::error(format!(
                "a truncate has no {}, which `{setting}` needs, and so would hold up every change behind it; leave `truncate` out of `events`",
                columns[0]
            )));
        }
        Ok(findings)
    }

    pub(super) async fn remarks(&self) -> Result<Vec<Finding>> {
        let session = &mut self.context.database.session().await?;
        let names = self.names(session).await?;
        let wanted = self.wanted(session).await?;
        let slots = self.all_slots(session).await?;
        let needs = self.needs(&names, &wanted)?;
        let mut findings = log_of(session).costs(session, &needs, &slots).await?;
        for mut finding in self.unroutable(session, &needs).await? {
            if finding.is_drift {
                finding.message += &format!("; `rowcall install {}` sets REPLICA IDENTITY FULL for that", self.name());
            }
            findings.push(finding);
        }
        for wanted in &wanted {
            match wanted.selection.try_reading(session).await {
                Err(error) if error.fault == FaultKind::Setup => findings.push(Finding::warning(format!(
                    "`backfill`, and values that the log leaves out, need the table itself: {error}"
                ))),
                tried => tried?,
            }
        }
        Ok(findings)
    }
}
