//! Compares the database triggers that a table has with those that `install` would make now.

use serde::{Deserialize, Serialize};

use super::Diagnosis;
use crate::config::MysqlAccount;
use crate::db::ddl::{
    CaptureAction, CaptureSpec, Ddl, ExistingTrigger, InstalledState, TriggerBody, TriggerEnabled, TriggerFingerprint,
    TriggerPurpose, row_triggers,
};
use crate::db::{Column, Session, Table};
use crate::ledger::StoredDiagnosis;
use crate::model::{Finding, Result};
use crate::source::SourceContext;
use crate::source::install::TriggerOwner;

/// What the ledger keeps of database triggers, or a publication, that were seen at work.
#[derive(Serialize, Deserialize)]
pub struct SeenCapture {
    /// The table and the triggers' stem.
    subject: String,
    definer: Option<String>,
    /// Equal for as long as the triggers are the same ones.
    identity: String,
    /// Equal for as long as nothing has come between them and the table's writes.
    continuity: String,
}

impl Diagnosis {
    /// A publication that looks as it did, yet was altered, has for a while been another.
    pub(in crate::source) fn see_publication(&mut self, before: Option<&str>, name: &str, filter: (String, String)) {
        let seen = SeenCapture { subject: name.into(), definer: None, identity: filter.0, continuity: filter.1 };
        let before = before.and_then(|before| serde_json::from_str::<SeenCapture>(before).ok());
        self.interruption = before
            .filter(|before| before.identity == seen.identity && before.continuity != seen.continuity)
            .map(|_| format!("the publication {name} was altered, and altered back"));
        self.seen = Some(seen);
    }
}

/// What the database shows of whether the table should have the triggers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum InstallEvidence {
    /// The application may do their work itself.
    No,
    Needed,
    /// They were there once.
    Installed,
}

pub struct TriggerInspection<'a> {
    context: &'a SourceContext,
    pub ddl: &'static dyn Ddl,
    pub site: InstalledState,
    /// The owner's, but for a notifier.
    pub own: Vec<ExistingTrigger>,
    table: &'a Table,
    subject: String,
    before: Option<SeenCapture>,
}

impl<'a> TriggerInspection<'a> {
    /// None in a dialect that has no `install`.
    pub async fn begin(
        context: &'a SourceContext,
        session: &mut Session,
        owner: &TriggerOwner<'a>,
        before: &StoredDiagnosis,
    ) -> Result<Option<Self>> {
        let Some(ddl) = session.dialect().ddl() else { return Ok(None) };
        let site = context.site(session, ddl, owner).await?;
        let mut own = owner.among(&site.triggers);
        own.retain(|trigger| !trigger.is(TriggerPurpose::Notify));
        let subject = format!("{} {}", owner.table.name, owner.stem);
        let before = before
            .capture
            .as_ref()
            .and_then(|seen| serde_json::from_str::<SeenCapture>(seen).ok())
            .filter(|seen| seen.subject == subject);
        Ok(Some(Self { context, ddl, site, own, table: owner.table, subject, before }))
    }

    pub fn was_installed(&self) -> bool {
        self.before.is_some() || !self.own.is_empty()
    }

    /// Whether the triggers are those of the first release, which name every column.
    pub fn is_format_1(&self) -> bool {
        !self.own.is_empty()
            && self.own.iter().all(|trigger| !trigger.definition.is_empty() && trigger.fingerprint().is_none())
    }

    /// Whom the triggers run as, or did when they were last seen.
    fn definer(&self) -> Option<MysqlAccount> {
        let last = self.before.as_ref().and_then(|seen| seen.definer.as_ref()?.parse::<MysqlAccount>().ok());
        self.own.iter().find_map(|trigger| trigger.definer.clone()).or(last)
    }

    /// Leaves it to a person to renew triggers that would then run as another account. The application's writes would
    /// come to depend on that one.
    pub async fn keep_definer(&self, session: &mut Session, diagnosis: &mut Diagnosis) -> Result<()> {
        if !diagnosis.findings.iter().any(|finding| finding.is_after_migration) {
            return Ok(());
        }
        let next = self.site.definer.clone().or(self.ddl.own_account(session).await?);
        if next != self.definer() {
            diagnosis.findings.iter_mut().for_each(|finding| finding.is_after_migration = false);
        }
        Ok(())
    }

    pub async fn finish(
        &self,
        session: &mut Session,
        capture: &CaptureSpec<'_>,
        expected: InstallEvidence,
    ) -> Result<Diagnosis> {
        let mut diagnosis = self.findings(session, capture, expected).await?;
        self.keep_definer(session, &mut diagnosis).await?;
        Ok(diagnosis)
    }

    async fn findings(
        &self,
        session: &mut Session,
        capture: &CaptureSpec<'_>,
        expected: InstallEvidence,
    ) -> Result<Diagnosis> {
        let mut diagnosis =
            Diagnosis { columns: self.table.columns.iter().map(Column::with_type).collect(), ..Diagnosis::default() };
        // `uninstall` leaves no shadow table behind.
        let is_shadow_left = expected == InstallEvidence::Installed && matches!(capture.work, CaptureAction::Copy(_));
        let expected = if self.was_installed() { InstallEvidence::Installed } else { expected };
        let definer = self.definer();
        if expected == InstallEvidence::No {
            return Ok(diagnosis);
        } else if self.own.is_empty()
            && self.site.triggers.is_empty()
            && !self.ddl.shows_triggers(session, self.table).await?
        {
            diagnosis.is_unverified = true;
            diagnosis.findings.push(Finding::warning(format!(
                "this user may not see the database triggers on {}, so rowcall would not notice if they were dropped; grant the user TRIGGER on the table",
                self.table.name
            )));
        } else if self.own.is_empty() {
            let lost = Finding::error(format!(
                "the database triggers on {} are missing, so changes are not captured",
                self.table.name
            ))
            .drift();
            let lost = if is_shadow_left && self.was_installed() { lost.after_migration() } else { lost };
            diagnosis.findings.push(if expected == InstallEvidence::Installed { lost.missing_changes() } else { lost });
            return Ok(diagnosis);
        } else {
            diagnosis.findings.extend(self.compare(capture));
        }
        diagnosis.findings.extend(self.ddl.hazards(session, capture, &self.site, definer.as_ref()).await?);
        if !self.own.is_empty() && diagnosis.missing().is_none() {
            let seen = self.seen(capture, definer);
            let was_interrupted = self
                .before
                .as_ref()
                .is_some_and(|before| before.identity == seen.identity && before.continuity != seen.continuity);
            diagnosis.interruption = was_interrupted.then(|| {
                format!(
                    "the database triggers on {} were switched off and on again, or the status column was replaced",
                    self.table.name
                )
            });
            diagnosis.seen = Some(seen);
        }
        Ok(diagnosis)
    }

    fn seen(&self, capture: &CaptureSpec<'_>, definer: Option<MysqlAccount>) -> SeenCapture {
        let on_table = self.own.iter().filter(|trigger| trigger.table.reference == self.table.reference);
        let versions = on_table.filter_map(|trigger| Some((trigger.versions?, trigger.enabled)));
        let (identity, continuity): (String, String) = versions
            .map(|((lasting, changing), enabled)| (format!("{lasting} {enabled:?};"), format!("{changing};")))
            .unzip();
        let column = if let CaptureAction::Mark(marking) = &capture.work { marking.column.number } else { None };
        SeenCapture {
            subject: self.subject.clone(),
            definer: definer.map(|definer| definer.to_string()),
            identity,
            continuity: format!("{continuity}{}", column.unwrap_or_default()),
        }
    }

    fn compare(&self, capture: &CaptureSpec<'_>) -> Vec<Finding> {
        let name = &self.table.name;
        let wanted = TriggerFingerprint::of(self.ddl, capture, &self.site);
        let made: Vec<TriggerFingerprint> = self.own.iter().filter_map(ExistingTrigger::fingerprint).collect();
        let mut findings = Vec::from_iter(self.switched_off());
        if self.is_format_1() {
            findings.extend(
                self.absent(capture, &capture.events.iter().copied().map(TriggerPurpose::Row).collect::<Vec<_>>()),
            );
            findings.push(self.compare_format_1(capture));
            return findings;
        } else if made.iter().any(|made| made.settings != wanted.settings) || self.has_other_options() {
            findings.push(
                Finding::error(format!("the settings have changed since the database triggers on {name} were made"))
                    .drift(),
            );
            return findings;
        }
        findings.extend(self.absent(capture, &self.ddl.roles(capture, &self.site)));
        if let Some(edited) =
            self.own.iter().find(|trigger| !trigger.definition.is_empty() && trigger.fingerprint().is_none())
        {
            findings.push(
                Finding::error(format!(
                    "the database trigger {} differs from the one that `install` created",
                    edited.name
                ))
                .missing_changes()
                .drift(),
            );
        } else if made.iter().any(|made| made.assumptions != wanted.assumptions) {
            findings.push(stale(capture).after_migration());
        }
        findings
    }

    /// Whether `install.definer` or `install.replicated` asks for what the triggers are not.
    fn has_other_options(&self) -> bool {
        let settings = &self.context.trigger.capture;
        self.own.iter().any(|trigger| {
            let has_other_definer =
                settings.definer.as_ref().zip(trigger.definer.as_ref()).is_some_and(|(wanted, own)| wanted != own);
            has_other_definer || settings.replicated == Some(true) && trigger.enabled == TriggerEnabled::Yes
        })
    }

    fn switched_off(&self) -> Option<Finding> {
        let disabled = self.own.iter().find(|trigger| trigger.enabled == TriggerEnabled::No).map(|trigger| {
            format!(
                "the database trigger {} on {} is disabled, so changes are not captured",
                trigger.name, trigger.table.name
            )
        });
        let missed = self.own.iter().find_map(|trigger| {
            Some(format!("a write to {} could not be captured ({})", self.table.name, trigger.missed.as_ref()?))
        });
        let missing = |message: String| Finding::error(message).missing_changes();
        let disabled = disabled.map(missing).map(Finding::drift);
        disabled.or_else(|| missed.or_else(|| self.no_longer_always()).map(missing).map(Finding::after_migration))
    }

    /// ENABLE TRIGGER, as after a bulk load, takes ALWAYS away. Triggers that never had it are not at fault.
    fn no_longer_always(&self) -> Option<String> {
        let seen: Vec<&str> = self.before.iter().flat_map(|before| before.identity.split(';')).collect();
        let had_it = |trigger: &ExistingTrigger| {
            let was_seen_so = |(lasting, _)| seen.contains(&format!("{lasting} {:?}", TriggerEnabled::Always).as_str());
            let has_it =
                |other: &ExistingTrigger| other.name == trigger.name && other.enabled == TriggerEnabled::Always;
            trigger.versions.is_some_and(was_seen_so) || self.own.iter().any(has_it)
        };
        let is_wanted = self.context.trigger.capture.replicated != Some(false);
        let trigger =
            self.own.iter().find(|trigger| is_wanted && trigger.enabled == TriggerEnabled::Yes && had_it(trigger))?;
        Some(format!(
            "the database triggers on {} were switched off and on again, or enabled without ALWAYS, so writes in the replica role are not captured",
            trigger.table.name
        ))
    }

    /// For each of `roles`, the first member that lacks it.
    fn absent(&self, capture: &CaptureSpec<'_>, roles: &[TriggerPurpose]) -> Vec<Finding> {
        let finding = |role: &TriggerPurpose| {
            let needs = |member: &&crate::db::ddl::TableOrPartition| {
                if *role == TriggerPurpose::Truncate {
                    member.takes_truncate_trigger
                } else {
                    member.takes_row_triggers
                }
            };
            let has = |table: &Table| {
                self.own
                    .iter()
                    .any(|trigger| trigger.is(*role) && trigger.table.reference.eq_ignore_ascii_case(&table.reference))
            };
            let name = &self.site.members.iter().filter(needs).find(|member| !has(&member.table))?.table.name;
            Some(match role {
                TriggerPurpose::Row(_) | TriggerPurpose::Data => {
                    let lacked = role.name(&capture.stem);
                    Finding::error(format!(
                        "{name} lacks the database trigger {lacked}, so changes to it are not captured"
                    ))
                    .missing_changes()
                }
                TriggerPurpose::Truncate if *name != self.table.name => {
                    Finding::note(format!("a TRUNCATE of {name} alone would be seen only at the next diagnosis"))
                }
                TriggerPurpose::Truncate => Finding::warning(format!("a TRUNCATE of {name} would not be seen")),
                // The user's triggers that it would undo are named instead.
                TriggerPurpose::Restore | TriggerPurpose::Shield | TriggerPurpose::Notify | TriggerPurpose::Cascade => {
                    return None;
                }
            })
        };
        let drifted = |found: Finding| if found.misses_changes { found.after_migration() } else { found.drift() };
        let mut findings: Vec<Finding> = roles.iter().filter_map(finding).map(drifted).collect();
        findings.dedup_by_key(|finding| finding.severity);
        findings
    }

    fn compare_format_1(&self, capture: &CaptureSpec<'_>) -> Finding {
        let table = &self.table.name;
        let trigger = &self.context.trigger.name;
        let is_there = |name: &String| self.table.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
        if let Some(gone) = self.own.iter().flat_map(ExistingTrigger::named_columns).find(|name| !is_there(name)) {
            return Finding::error(format!(
                "a database trigger names the column {gone}, which is gone, so writes to {table} fail"
            ))
            .drift();
        }
        // A catalog may respell quotes and line breaks.
        let bare = |sql: &str| sql.replace(|c: char| c.is_whitespace() || "'\\".contains(c), "").to_lowercase();
        // The scripts of the other engines have a spelling of their own.
        let is_current = self.ddl.caveat().is_some()
            || row_triggers(self.ddl, capture).iter().all(|wanted| {
                let Some(found) = self.own.iter().find(|found| found.is(TriggerPurpose::Row(wanted.event))) else {
                    return true;
                };
                let has = |sql: &str| {
                    [sql.into(), wanted.resolved(sql, str::to_owned)]
                        .iter()
                        .any(|sql| bare(&found.definition).contains(&bare(sql)))
                };
                let is_conditional = found.mentions("IF") || bare(&found.definition).contains("when(");
                let (work, condition) = match &wanted.body {
                    TriggerBody::Run(statements) => (
                        statements.iter().all(|statement| has(statement)),
                        is_conditional == wanted.condition.is_some(),
                    ),
                    TriggerBody::Assign(_, status) => (has(status), true),
                };
                work && condition && wanted.condition.as_deref().is_none_or(has)
            });
        match (is_current, &capture.work) {
            (true, _) => Finding::warning(format!(
                "the database triggers on {table} come from an older rowcall and refer to every column by name, so after a migration writes could fail or not be captured; `rowcall install {trigger}` upgrades them"
            )),
            (false, CaptureAction::Mark(_)) if capture.watched.is_none() => stale(capture).drift(),
            (false, _) => Finding::error(format!(
                "the settings, or the columns of {table}, have changed since its database triggers were made"
            ))
            .drift(),
        }
    }
}

/// The columns are no longer those that the triggers were made for.
fn stale(capture: &CaptureSpec<'_>) -> Finding {
    let name = &capture.table.name;
    match &capture.work {
        CaptureAction::Mark(_) => Finding::warning(format!(
            "the marking triggers on {name} still mark its rows, but its columns or its other triggers have changed under them, so an update of the status alone may count as a change"
        )),
        CaptureAction::Copy(copying) if copying.key.is_empty() => {
            Finding::error(format!("{name} has changed under its shadow table, and with no key the values that are not captured cannot be looked up")).missing_changes()
        }
        CaptureAction::Copy(_) => Finding::error(format!("{name} has changed under its shadow table, so changes may arrive as partial")),
        CaptureAction::Slot(_) => Finding::error(format!("the key of {name} has changed since its ring was installed")),
    }
}
