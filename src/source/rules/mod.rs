//! Turns what a source has read into what its trigger's rules let it send.
//!
//! The batch keeps its length, as a source acknowledges by place. A change that is not to be sent stays in it, marked
//! and without its values.

mod conditions;
mod guard;
mod review;

pub use guard::VettedTables;
pub use review::{findings, review};

use super::{BatchReader, Source};
use crate::config::{RuleSettings, SourceSettings, Trigger};
use crate::db::Column;
use crate::model::{Change, ChangeRef, ErrorContext, Event, Key, Result, Value};
use crate::rules::ColumnPlan;
use crate::rules::filter::{self, FilterVerdict};
use crate::spool::{RowLayout, Spool};

/// Which of the rules a reader's changes have been through.
#[derive(Clone, Copy, PartialEq)]
pub enum RulesApplied {
    /// Those of the capture, if there is one. `where` is yet to be tried on them.
    BeforeOwn,
    /// Those that choose rows, and a capture's masks.
    ChoiceOfRows,
    /// Those that choose rows. They are straight from the table, and so have had no capture's masks.
    ChoiceOfRowsInTable,
}

/// Fails while it is in doubt whether the rules still hide what they were to. `remembers` lets it write to the ledger.
pub async fn apply(source: &dyn Source, reader: &dyn BatchReader, mut spool: Spool, remembers: bool) -> Result<Spool> {
    let applied = reader.rules_applied();
    if let Some(capture) = source.capture().filter(|_| applied == RulesApplied::ChoiceOfRowsInTable) {
        spool = Box::pin(apply_own(capture, spool, false, false, true)).await?;
    }
    Box::pin(apply_own(source, spool, applied == RulesApplied::BeforeOwn, remembers, false)).await
}

/// `is_for_follower` has it drop the keys that were hashed, as a journal does.
async fn apply_own(
    source: &dyn Source,
    spool: Spool,
    chooses: bool,
    remembers: bool,
    is_for_follower: bool,
) -> Result<Spool> {
    let context = source.context();
    let trigger = &*context.trigger;
    let filter_of = |layout: &RowLayout| own_filter(trigger, layout).filter(|_| chooses);
    if spool.is_empty() || trigger.rules.is_empty() && spool.layouts.iter().all(|layout| filter_of(layout).is_none()) {
        return Ok(spool);
    }
    let mut verdicts = vec![FilterVerdict::Meets; spool.len()];
    let mut plans = Vec::new();
    for (table, layout) in spool.layouts.iter().enumerate() {
        let name = layout.table(trigger);
        let filter = filter_of(layout);
        // Behind the chosen columns come those that only the filter needs.
        let chosen = trigger.own_columns_of(name).filter(|_| filter.is_some()).map_or(usize::MAX, <[_]>::len);
        plans.push(guard::plan(source, layout, chosen, remembers).await?);
        if let Some(filter) = filter {
            let judging = filter::judge(&context.database, (&spool, table), name, &filter, &mut verdicts).await;
            judging.doing(|| format!("trying `where` on {}", name.map_or("the rows".into(), |name| name.plain())))?;
        }
    }
    let takes = |layout: &RowLayout, event| {
        !chooses || layout.table(trigger).is_none_or(|name| trigger.table_takes(name, event))
    };
    let events = Vec::from_iter(spool.layouts.iter().map(|layout| {
        [Event::Insert, Event::Update, Event::Delete, Event::Truncate].map(|event| takes(layout, event))
    }));
    let deletes_leavers = trigger.deletes_rows_that_leave() && spool.layouts[0].has_old;
    let inserts_newcomers = trigger.inserts_rows_that_enter();
    let layouts = plans.iter().map(|plan| plan.layout.clone()).collect();
    spool.rewritten(layouts, |place, change| {
        let plan = &plans[change.table];
        let takes = |event: Event| events[change.table][event as usize];
        let mut sent = match verdicts[place] {
            FilterVerdict::Enters if inserts_newcomers && takes(Event::Insert) => plan.change(change).into_insert(),
            FilterVerdict::Enters if takes(Event::Update) => Change { has_crossed_filter: true, ..plan.change(change) },
            FilterVerdict::Meets if takes(change.item.event) => plan.change(change),
            FilterVerdict::Leaves if deletes_leavers && takes(Event::Delete) => {
                as_delete(plan.change(change), &plan.layout)
            }
            _ => left_out(plan, change),
        };
        if is_for_follower {
            sent.item.key = sent.item.key.concealed().into_owned();
        }
        sent
    })
}

/// The `where` that the trigger tries on changes itself, if its reader leaves that to it.
fn own_filter(trigger: &Trigger, layout: &RowLayout) -> Option<String> {
    match &trigger.source {
        SourceSettings::Shadow(shadow) => shadow.table.filter.clone(),
        _ => trigger.rules.filter_of(layout.table(trigger)),
    }
}

fn left_out(plan: &ColumnPlan, change: &Change) -> Change {
    let item = ChangeRef::new(plan.key(&change.item.key), change.item.event, change.item.version);
    Change { is_left_out: true, table: change.table, ..Change::new(item, Vec::new()) }
}

/// Of the row as it was. Its new values are not for this receiver.
fn as_delete(update: Change, layout: &RowLayout) -> Change {
    let only_key = |(column, value): (&Column, &Value)| match layout.key.iter().any(|own| own.name == column.name) {
        true => value.clone(),
        false => Value::Absent,
    };
    let values = update.old.unwrap_or_else(|| layout.columns.iter().zip(&update.values).map(only_key).collect());
    Change {
        item: ChangeRef { event: Event::Delete, key: update.former_key.unwrap_or(update.item.key), ..update.item },
        partial: values.contains(&Value::Absent),
        old: Some(values.clone()),
        former_key: None,
        has_crossed_filter: true,
        values,
        ..update
    }
}

/// What a receiver gets of the rows of `layout`, which are as their table has them.
pub async fn sent_layout(source: &dyn Source, mut layout: RowLayout, remembers: bool) -> Result<RowLayout> {
    if let Some(capture) = source.capture() {
        layout = guard::plan(capture, &layout, usize::MAX, false).await?.layout;
    }
    Ok(guard::plan(source, &layout, usize::MAX, remembers).await?.layout)
}

/// The same for each of the source's tables.
pub async fn sent_layouts(source: &dyn Source) -> Result<Vec<RowLayout>> {
    let mut layouts = Vec::new();
    for layout in source.layouts().await? {
        layouts.push(sent_layout(source, layout, false).await?);
    }
    Ok(layouts)
}

/// Gives a key of the table the form that a follower's changes have it in.
pub fn key_as_captured(trigger: &Trigger, layout: &RowLayout) -> impl Fn(Key) -> Key + use<> {
    let chain: Vec<&RuleSettings> = Vec::from_iter(trigger.followed().map(|capture| &capture.rules));
    let plan =
        Some(ColumnPlan::new(&chain, layout.table(trigger), layout, |_, _| false)).filter(ColumnPlan::hashes_key);
    move |key| plan.as_ref().map(|plan| plan.key(&key).concealed().into_owned()).unwrap_or(key)
}
