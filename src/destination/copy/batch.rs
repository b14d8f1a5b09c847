//! Writes one parcel into the copies of its tables, in one transaction.

use std::collections::HashSet;

use super::present::CurrentSourceTable;
use super::writer::{CopyWrite, ModeWriter};
use super::{ExistingCopy, TableCopy, columns};
use crate::config::{CopyMode, SourceSettings};
use crate::db::mirror::{self, CopyTransaction, WriteOccasion};
use crate::destination::flat::ValueOrigin;
use crate::destination::payload::PayloadLayout;
use crate::destination::{FiringRequest, vacated};
use crate::ledger::Gap;
use crate::model::{ErrorContext, Event, FaultKind, Key, Result, Value};
use crate::spool::Spool;

/// So many changes are taken from the spool at a time, or so many bytes.
const PART: (usize, u64) = (1000, 1 << 20);

const OTHER_KEY: &str = "has another key, which some rows or changes from before do not have";
const SHARED_TRUNCATE: &str = "was truncated, and its copy has another trigger's rows too";

#[derive(Clone, Copy, PartialEq)]
enum WriteAttempt {
    /// A shadow's rows are written in their present states, and new rows without an upsert. Either can break a unique
    /// index though no change is to blame.
    WithShortcuts,
    /// Each change as it was captured.
    Plain,
}

struct TargetTable<'a> {
    writer: ModeWriter<'a>,
    origins: Vec<ValueOrigin>,
    taken_again: HashSet<Key>,
    present: Option<CurrentSourceTable>,
    /// Whether a change is passed over that was captured before the table had its key.
    passes_unkeyed: bool,
    is_shared: bool,
    /// Why a change was passed over, if one was.
    passed_over: Option<&'static str>,
    doing: String,
}

impl TargetTable<'_> {
    async fn write(
        &mut self,
        transaction: &mut CopyTransaction,
        write: CopyWrite,
        occasion: Option<WriteOccasion>,
    ) -> Result<()> {
        self.writer.write(transaction, write, occasion).await.doing(|| self.doing.clone())
    }

    async fn flush(&mut self, transaction: &mut CopyTransaction) -> Result<()> {
        self.writer.flush(transaction).await.doing(|| self.doing.clone())
    }
}

impl TableCopy {
    /// All but the commit. Also returns about how many bytes that was.
    pub(super) async fn write(&self, parcel: &FiringRequest<'_>) -> Result<(CopyTransaction, u64)> {
        let mut took_shortcut = false;
        match Box::pin(self.write_states(parcel, WriteAttempt::WithShortcuts, &mut took_shortcut)).await {
            Err(error) if took_shortcut && error.fault == FaultKind::Rejected => {
                Box::pin(self.write_states(parcel, WriteAttempt::Plain, &mut took_shortcut)).await
            }
            written => written,
        }
    }

    /// Sets `took_shortcut` unless a plain attempt would be the same.
    async fn write_states(
        &self,
        parcel: &FiringRequest<'_>,
        attempt: WriteAttempt,
        took_shortcut: &mut bool,
    ) -> Result<(CopyTransaction, u64)> {
        let has_shortcuts = attempt == WriteAttempt::WithShortcuts && self.settings.mode == CopyMode::Mirror;
        let looks_up = has_shortcuts && matches!(self.trigger.source.origin(), SourceSettings::Shadow(_));
        let may_skip_upsert = has_shortcuts && parcel.places.len() >= mirror::WORTH_A_LOOK;
        *took_shortcut = looks_up;
        let forms = &parcel.contents.forms;
        let mut copies = Vec::<ExistingCopy>::new();
        let mut looked_up = Vec::new();
        for (place, form) in forms.iter().enumerate() {
            let found = self.ready(form).await.doing(|| self.doing(form))?;
            if found.has_lost_rows {
                self.suspect(parcel, form, OTHER_KEY).await?;
            }
            let present = if looks_up { CurrentSourceTable::of(&self.watched, form, &found).await? } else { None };
            looked_up.push((vacated::taken_again(parcel, place).await?, present));
            copies.push(found);
        }
        let mut session = self.database.session().await?;
        let mut parents = Vec::new();
        for found in &copies {
            parents.push(session.parents(&found.table).await?);
        }
        let keeps_order = parents.iter().any(|parents| !parents.is_empty());
        let mut transaction = CopyTransaction::begin(session, copies[0].mirror).await?;
        let largest_row = transaction.largest_row;
        let mut targets = Vec::new();
        for (place, (taken_again, present)) in looked_up.into_iter().enumerate() {
            let found = &copies[place];
            let origins = found.writable().iter().map(|(place, _)| found.columns.origins[*place]).collect();
            let mut writer = ModeWriter::new(found, largest_row);
            if let ModeWriter::Mirror(writer) = &mut writer {
                if parents[place].iter().any(|(_, name)| name.eq_ignore_ascii_case(&found.table.name)) {
                    writer.keep_order();
                }
                if may_skip_upsert && found.mirror.is_upsert_slow() && found.is_own && !found.is_shared {
                    writer.write_alone();
                    *took_shortcut = true;
                }
            }
            // SQLite's primary key may be NULL, and such a row is a bad one.
            let layout = &forms[place].layout;
            let has_primary_key =
                layout.table(&self.trigger).is_none_or(|name| self.trigger.settings_of(name).key_columns.is_none());
            let key_is_never_null = has_primary_key && layout.key.iter().all(|column| !column.nullable);
            targets.push(TargetTable {
                writer,
                origins,
                taken_again,
                present,
                passes_unkeyed: found.is_own && self.settings.follows_source && key_is_never_null,
                is_shared: found.is_shared,
                passed_over: None,
                doing: self.doing(&forms[place]),
            });
        }
        let bytes = match write_all(&mut transaction, &mut targets, parcel, keeps_order).await {
            Ok(bytes) => bytes,
            Err(error) => {
                transaction.roll_back().await;
                return Err(error);
            }
        };
        for (place, form) in forms.iter().enumerate() {
            if let Some(why) = targets[place].passed_over {
                self.suspect(parcel, form, why).await?;
            }
        }
        Ok((transaction, bytes))
    }

    /// Has the copy audited, as it lacks a change.
    async fn suspect(&self, parcel: &FiringRequest<'_>, form: &PayloadLayout, why: &str) -> Result<()> {
        let ledger = parcel.lease.ledger();
        let table = form.layout.member.as_ref().map(|member| member.shown.as_str());
        let cause = format!("{} {why}", form.table_name());
        ledger.add_gap(&Gap::suspect(&self.trigger.name, table, None, ledger.now().await?, &cause)).await
    }
}

/// Unless it `keeps_order` for the sake of foreign keys, each table's changes are gathered apart.
async fn write_all(
    transaction: &mut CopyTransaction,
    targets: &mut [TargetTable<'_>],
    parcel: &FiringRequest<'_>,
    keeps_order: bool,
) -> Result<u64> {
    let contents = parcel.contents;
    let mut left = parcel.places.clone();
    let mut bytes = 0;
    let mut last = 0;
    while !left.is_empty() {
        let mut part = Vec::new();
        let before = bytes;
        let mut count = 0;
        contents.spool.replay(&left, |place, change| {
            let target = &mut targets[change.table];
            let layout = &contents.form_of(change).layout;
            let vacated = vacated::by(change)
                .map(|key| layout.own_key(key))
                .filter(|key| change.has_left_filter() || !target.taken_again.contains(key));
            let vacated = vacated.map(|key| key.concealed().into_owned());
            let is_unkeyed = change.item.key.0.iter().any(|value| matches!(value, Value::Null | Value::Absent));
            let write = match change.item.event {
                Event::Truncate if target.is_shared => {
                    target.passed_over = Some(SHARED_TRUNCATE);
                    None
                }
                Event::Truncate => Some(CopyWrite::Truncate),
                Event::Schema => None,
                _ if is_unkeyed && target.passes_unkeyed => {
                    target.passed_over = Some(OTHER_KEY);
                    None
                }
                Event::Delete => vacated.map(CopyWrite::Delete),
                Event::Insert | Event::Update => {
                    Some(CopyWrite::Put(columns::row(&target.origins, contents, change)?, vacated))
                }
            };
            part.extend(write.map(|write| (change.table, write, target.writer.occasion_of(contents, place, change))));
            (bytes, count) = (bytes + Spool::size_of(change), count + 1);
            Ok(count < PART.0 && bytes - before < PART.1)
        })?;
        left.take(count);
        if let [TargetTable { present: Some(present), writer: ModeWriter::Mirror(writer), .. }] = &*targets {
            let writes = present.corrected(writer, part.into_iter().map(|(_, write, _)| write).collect()).await?;
            part = writes.into_iter().map(|write| (0, write, None)).collect();
        }
        for (table, write, occasion) in part {
            if table != last {
                let before = &mut targets[std::mem::replace(&mut last, table)];
                if keeps_order {
                    before.flush(transaction).await?;
                }
                // An error is to name the table whose statement it is about.
                transaction.session().await.doing(|| before.doing.clone())?;
            }
            targets[table].write(transaction, write, occasion).await?;
        }
    }
    targets[last].flush(transaction).await?;
    for target in targets {
        target.flush(transaction).await?;
    }
    Ok(bytes)
}
