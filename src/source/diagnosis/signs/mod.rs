//! The signs that rows have changed with no change captured, whatever the source. Each makes its table suspect.
//!
//! There are two kinds: the catalog differs from the baseline in the ledger, or a remembered key is gone.

mod catalog;
mod keys;
mod remembered;

use serde::{Deserialize, Serialize};

pub use remembered::follow_batch;

use super::Diagnosis;
use crate::config::{SourceSettings, Trigger};
use crate::db::{ColumnKind, DatabaseIdentity, TableKind, sql};
use crate::ledger::Gap;
use crate::model::makeup::{ColumnStructure, StoragePart, TableStructure};
use crate::model::{Event, FaultKind, Result, Value, digest};
use crate::source::{Source, SourceContext, TableSelection, stored};
use crate::spool::MemberTable;
use catalog::{FormerNames, StorageRewrite, SuspectSign};
use keys::SampleKeyCheck;
use remembered::{SampleKeyBasis, SampleKeys, SampleRow};

/// A baseline that still holds is dated anew after so many milliseconds, so that a gap does not reach far back.
const REDATED_AFTER: i64 = 3_600_000;
/// A gap names so many causes.
const MOST_CAUSES: usize = 3;

/// A table as it was last seen.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct TableBaseline {
    /// The source and the table.
    subject: String,
    origin: DatabaseIdentity,

    /// A time up to which all signs have been told.
    since: i64,
    makeup: TableStructure,
    former_names: FormerNames,
    /// See [`SampleKeys::truncations`].
    truncations: u64,
    /// When each of the gaps ended that told of its rows then.
    gaps: Vec<i64>,
}

/// What a diagnosis has seen of one table, and is to keep once its gaps are recorded.
pub struct TableObservation {
    note: String,
    /// The baseline as the ledger had it.
    stored: Option<Vec<u8>>,
    baseline: TableBaseline,
    keys: Option<SampleKeyCheck>,
}

fn note_name(kind: &str, member: Option<&MemberTable>) -> String {
    member.map_or(kind.into(), |member| format!("{kind}-{:032x}", digest(&[Value::text(&member.shown)])))
}

/// Whether a receiver is told of the rows that go.
fn captures_deletes(trigger: &Trigger) -> bool {
    let can = match &trigger.source {
        SourceSettings::Log(_) => true,
        SourceSettings::Shadow(shadow) => shadow.managed,
        SourceSettings::Ring(ring) => ring.table.is_some(),
        _ => false,
    };
    can && trigger.events.iter().any(|event| matches!(event, Event::Delete | Event::Truncate))
}

/// A watcher on a log does not, as rows that go with their holder may go unlogged, and that is no loss.
fn remembers_keys(trigger: &Trigger) -> bool {
    captures_deletes(trigger) && (trigger.holder().is_none() || trigger.log().is_none())
}

/// Whether a receiver is told of the rows that change, and so is wrong once one has changed untold.
fn captures_updates(context: &SourceContext, selection: &TableSelection) -> bool {
    let trigger = &context.trigger;
    let SourceSettings::Cursor(cursor) = &trigger.source else { return trigger.events.contains(&Event::Update) };
    let is_in_key = |name| selection.table.column(name).is_ok_and(|column| selection.key.contains(column));
    context.config.feeds_a_copy(trigger) || !cursor.columns.iter().flatten().all(is_in_key)
}

/// None if the database refuses, as it does a user who may not read the table.
fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.fault, FaultKind::Outage | FaultKind::Busy) => Err(error),
        result => Ok(result.ok()),
    }
}

/// A table that is locked, as by a migration under way, is looked at the next time.
fn unless_locked(result: Result<()>) -> Result<()> {
    result.or_else(|error| if error.fault == FaultKind::Busy { Ok(()) } else { Err(error) })
}

/// Adds a gap to `diagnosis` for each table that is suspect. Changes nothing.
pub async fn read(source: &dyn Source, diagnosis: &mut Diagnosis) -> Result<()> {
    let trigger = &source.context().trigger;
    // A queue's rows and a query's are messages, and stand for no table at the receiver. A follower is told by its capture,
    // and a comparison sees whatever has happened.
    if matches!(
        trigger.source,
        SourceSettings::Queue(_) | SourceSettings::Query(_) | SourceSettings::Follower(_) | SourceSettings::Compare(_)
    ) {
        return Ok(());
    }
    for (member, selection) in unless_refused(source.snapshot().selections().await)?.unwrap_or_default() {
        if selection.table.shape != TableKind::View {
            let table = InspectedTable { source, context: source.context(), member, selection };
            unless_locked(table.read(diagnosis).await)?;
        }
    }
    Ok(())
}

/// Makes what was seen the baseline, and remembers new keys.
pub async fn keep(source: &dyn Source, observed: &[TableObservation]) -> Result<()> {
    let SourceContext { trigger, ledger, .. } = source.context();
    for TableObservation { note, stored, baseline, keys } in observed {
        if let Some(keys) = keys {
            unless_locked(keys.keep(source, &baseline.makeup.parts).await)?;
        }
        let bytes = stored::encode(baseline);
        // If another diagnosis was first, the next one compares with what that one saw.
        if stored.as_ref() != Some(&bytes) {
            ledger.swap_note(&trigger.name, note, stored.as_deref(), &bytes).await?;
        }
    }
    Ok(())
}

/// One of a trigger's tables.
struct InspectedTable<'a> {
    source: &'a dyn Source,
    context: &'a SourceContext,
    member: Option<MemberTable>,
    selection: TableSelection,
}

impl InspectedTable<'_> {
    fn shown(&self) -> &str {
        self.member.as_ref().map_or(&self.selection.table.name, |member| &member.shown)
    }

    async fn read(&self, diagnosis: &mut Diagnosis) -> Result<()> {
        let SourceContext { trigger, ledger, database, .. } = self.context;
        let member = self.member.as_ref();
        // The ledger is read first, so that it is never newer than the catalog.
        let note = note_name("baseline", member);
        let stored = ledger.note(&trigger.name, &note).await?;
        let remembered = match remembers_keys(trigger) {
            true => Some(SampleKeys::load(self.context, member).await?),
            false => None,
        };
        let began = ledger.now().await?;
        let Some(mut makeup) = self.makeup().await? else { return Ok(()) };
        let origin = database.origin().await?;
        let subject = format!("{} {}", trigger.source.name(), self.selection.table.reference);
        let known = stored.as_ref().and_then(|bytes| stored::decode::<TableBaseline>(bytes, &trigger.name).ok());
        let before = match known.filter(|known| known.subject == subject && known.origin.is_same_as(&origin)) {
            Some(known) => known,
            // Nothing is captured yet, as before `install`.
            None if diagnosis.problem().is_some() => return Ok(()),
            None => {
                catalog::number_fields(&mut makeup.fields, &[], &Vec::new());
                TableBaseline {
                    subject,
                    origin: origin.clone(),

                    since: began,
                    makeup: makeup.clone(),
                    former_names: Vec::new(),
                    truncations: 0,
                    gaps: Vec::new(),
                }
            }
        };
        catalog::number_fields(&mut makeup.fields, &before.makeup.fields, &before.former_names);
        let mut renewed = self.renewals(&before.makeup, &makeup).await?;
        let mut causes = self.causes_in_catalog(&before, &makeup, &renewed).await?;

        let truncations = remembered.as_ref().map_or(0, |remembered| remembered.truncations);
        let terms = self.terms(diagnosis, &before);
        let mut keys =
            remembered.map(|own| SampleKeyCheck::new(self.member.clone(), self.selection.clone(), own, terms));
        let mut lost = Vec::new();
        if let Some(keys) = &mut keys {
            renewed.retain(|renewal| truncations == before.truncations && renewal.is_altered != Some(true));
            let unexplained: Vec<&StoragePart> = renewed.iter().map(|renewal| renewal.part).collect();
            keys.look(self.source, &unexplained).await?;
            lost = keys.lost(self.source).await?;
        }

        let known_gaps = ledger.gaps(Some(&trigger.name)).await?;
        // The open gap is about every table, and lasts at least until now.
        let is_in_gap = diagnosis.missing().is_some()
            || diagnosis.interruption.is_some()
            || known_gaps.iter().any(|gap| gap.ended_at.is_none());
        let told: Vec<Gap> =
            known_gaps.iter().chain(&diagnosis.losses).filter(|gap| self.is_in(gap)).cloned().collect();
        let mut gaps: Vec<i64> = told.iter().filter_map(|gap| gap.ended_at).collect();
        let has_new_gap = gaps.iter().any(|end| !before.gaps.contains(end));
        let now = ledger.now().await?;
        if !is_in_gap && !has_new_gap && !lost.is_empty() {
            match told.into_iter().find(|gap| gap.id == Gap::TRUNCATED) {
                // Their inserts still waited when that was recorded.
                Some(gap) => diagnosis.losses.push(Gap { ended_at: Some(now), ..gap }),
                None if causes.is_empty() => causes.push(self.cause_of_loss(&lost, &makeup)),
                None => {}
            }
        }
        let is_suspect = !causes.is_empty() && !is_in_gap;
        if is_suspect {
            let shown = member.map(|member| member.shown.as_str());
            causes.truncate(MOST_CAUSES);
            diagnosis.suspect(&trigger.name, shown, Some(before.since), now, &causes.join(", and "));
        }
        if is_suspect || !lost.is_empty() {
            gaps.push(now);
        }
        if is_suspect || is_in_gap || has_new_gap || !lost.is_empty() {
            keys.iter_mut().for_each(SampleKeyCheck::forget_gone);
        }
        let is_in_doubt = keys.as_ref().is_some_and(SampleKeyCheck::has_gone);
        let is_redated = is_suspect || !is_in_doubt && began - before.since > REDATED_AFTER;
        // The clock alone is no reason to write to the ledger.
        let moment = std::mem::replace(&mut makeup.moment, before.makeup.moment.clone());
        if is_redated || makeup != before.makeup {
            makeup.moment = moment;
        }
        let baseline = TableBaseline {
            since: if is_redated { began } else { before.since },
            former_names: catalog::former_names(&before.makeup, &before.former_names, &makeup),
            makeup,
            truncations,
            gaps,
            ..before
        };
        diagnosis.observed.push(TableObservation { note, stored, baseline, keys });
        Ok(())
    }

    async fn makeup(&self) -> Result<Option<TableStructure>> {
        let table = &self.selection.table;
        let session = &mut self.context.database.session().await?;
        Ok(unless_refused(table.dialect.makeup(session, table).await)?.flatten())
    }

    /// Whether the gap says that rows may be gone from this table.
    fn is_in(&self, gap: &Gap) -> bool {
        let shown = self.member.as_ref().map(|member| member.shown.as_str());
        let is_truncated = gap.id == Gap::TRUNCATED && shown.is_none_or(|shown| gap.cause.contains(shown));
        is_truncated || gap.id == Gap::suspect_kind(shown)
    }

    fn terms(&self, diagnosis: &Diagnosis, baseline: &TableBaseline) -> SampleKeyBasis {
        let trigger = &self.context.trigger;
        let TableSelection { table, key, .. } = &self.selection;
        let is_comparable = |kind: ColumnKind| match trigger.source {
            SourceSettings::Ring(_) => matches!(kind, ColumnKind::Integer | ColumnKind::Text | ColumnKind::Dynamic),
            _ => !matches!(kind, ColumnKind::Float | ColumnKind::Recoded),
        };
        let has_keys = self.selection.has_unique_key()
            && !table.has_row_security
            && key.iter().all(|column| is_comparable(column.kind));
        let captures_all = match &trigger.source {
            SourceSettings::Shadow(shadow) => shadow.when.is_none(),
            // No one knows what the writers of an adopted ring leave out.
            SourceSettings::Ring(_) => diagnosis.seen.is_some(),
            _ => true,
        };
        let reads_all = !self.selection.is_narrowed() || self.context.judges_changes(&self.selection.table);
        let has_all_deletes = has_keys && captures_all && reads_all && trigger.events.contains(&Event::Delete);
        let is_exact = has_all_deletes
            // A log has each change of a key, whichever columns are watched.
            && (trigger.capture.watch_columns.is_none() || trigger.log().is_some())
            && trigger.events.contains(&Event::Update);
        let key = key.iter().filter(|_| has_keys).map(|column| (column.name.clone(), column.kind)).collect();
        SampleKeyBasis {
            subject: format!("{} {:?}", baseline.subject, baseline.origin.names),
            key,
            is_exact,
            has_all_deletes,
        }
    }

    /// Where the catalog does not tell what gave a part its new storage, the rows may.
    async fn renewals<'m>(&self, before: &TableStructure, now: &'m TableStructure) -> Result<Vec<StorageRewrite<'m>>> {
        let mut renewals = catalog::renewals(before, now);
        let dialect = self.selection.table.dialect;
        for renewal in renewals.iter_mut().filter(|renewal| renewal.is_altered.is_none()) {
            if let Some(query) = before.moment.as_ref().and_then(|moment| dialect.unaltered_since(renewal.part, moment))
            {
                let rows = self.context.database.session().await?.rows(query).await;
                if let Some(answers) = unless_refused(rows)?.filter(|_| !self.selection.table.has_row_security) {
                    renewal.is_altered = answers[0][0].is_true().then_some(false);
                    renewal.came_with_rows = answers[0][1].is_true();
                }
            }
        }
        Ok(renewals)
    }

    async fn causes_in_catalog(
        &self,
        before: &TableBaseline,
        now: &TableStructure,
        renewed: &[StorageRewrite<'_>],
    ) -> Result<Vec<String>> {
        let mut causes = Vec::new();
        if now.is_altering_logged && self.context.trigger.log().is_some() {
            return Ok(causes);
        }
        for sign in catalog::compare(&before.makeup, &before.former_names, now, renewed) {
            if causes.len() < MOST_CAUSES && self.wrongs_receiver(&sign).await? {
                causes.push(sign.in_words(self.shown()));
            }
        }
        Ok(causes)
    }

    async fn wrongs_receiver(&self, sign: &SuspectSign<'_>) -> Result<bool> {
        let trigger = &self.context.trigger;
        let table = &self.selection.table;
        let field = match sign {
            SuspectSign::Swapped => return Ok(true),
            SuspectSign::Left(_) => return Ok(captures_deletes(trigger)),
            SuspectSign::Unlogged(_) => return Ok(trigger.log().is_some()),
            SuspectSign::Joined(StoragePart { older_rows: None, .. }) => return Ok(false),
            SuspectSign::Joined(StoragePart { older_rows: Some(query), .. }) => {
                let rows = self.context.database.session().await?.rows(sql!(query)).await;
                return Ok(unless_refused(rows)?.is_none_or(|rows| !rows.is_empty()));
            }
            // Its values are as they were sent, but a copy or a file has them in the wrong column.
            SuspectSign::Renamed(_) if !self.context.config.feeds_columns(trigger) => return Ok(false),
            SuspectSign::Renamed(field)
            | SuspectSign::Retyped(field)
            | SuspectSign::Converted(field)
            | SuspectSign::Filled(field)
            | SuspectSign::Replaced(field) => field,
        };
        if !captures_updates(self.context, &self.selection) || !self.is_data(field) {
            return Ok(false);
        }
        let has_rows = self.context.database.session().await?.exists(table, sql!("1 = 1"), None).await;
        Ok(table.has_row_security || unless_refused(has_rows)?.unwrap_or(true))
    }

    /// Whether it is sent, and is no trigger's status column.
    fn is_data(&self, field: &ColumnStructure) -> bool {
        let TableSelection { table, sent, key, .. } = &self.selection;
        let statuses = self.context.config.triggers.values().filter_map(|trigger| trigger.status());
        let is_status = statuses
            .filter(|status| table.dialect.means(&status.table.name.name, &table.name))
            .any(|status| table.dialect.means(&status.column, &field.name));
        let is_chosen = self.context.trigger.table().is_some_and(|table| table.columns.is_some());
        !is_status && (!is_chosen || sent.iter().chain(key).any(|column| column.name == field.name))
    }

    fn cause_of_loss(&self, lost: &[SampleRow], makeup: &TableStructure) -> String {
        let first = lost.iter().find(|witness| !witness.has_key()).unwrap_or(&lost[0]);
        let part = makeup.parts.iter().find(|part| Some(&part.id) == first.part.as_ref());
        let place = part.map_or(self.shown().into(), |part| catalog::name_of(part, self.shown()));
        match first.has_key() {
            true if self.context.trigger.may_hash_its_key() => {
                format!("rows are gone from {place} with no delete captured")
            }
            true => format!("rows are gone from {place} with no delete captured, such as the row {}", first.key),
            false => format!("{place} was truncated, and none of its rows was sent as deleted"),
        }
    }
}
