//! The tables that a wildcard has gained, for a trigger that keeps copies of them all, or whose followers do.

use std::sync::Arc;

use crate::config::Trigger;
use crate::destination::TableCopy;
use crate::destination::payload::PayloadLayout;
use crate::engine::watch::TriggerLoop;
use crate::model::{Result, Severity};
use crate::source::backfill::{BackfillFilter, BackfillRequest};
use crate::source::{self, Diagnosis, Source};
use crate::spool::MemberTable;

/// A table that has just got a copy, with the trigger that keeps it.
pub struct NewCopy(Arc<Trigger>, MemberTable);

fn follows_new_tables(trigger: &Arc<Trigger>) -> bool {
    trigger.has_wildcard() && trigger.destination.copy().is_some_and(|copy| copy.follows_source)
}

fn source_of(watch: &TriggerLoop, trigger: &Arc<Trigger>) -> Box<dyn Source> {
    source::of(trigger, &watch.runner.config, &watch.runner.databases, watch.ledger())
}

/// Whether all that is wrong is that the wildcard stands for other tables by now, and a copy is to follow that.
pub async fn are_all_that_is_wrong(watch: &TriggerLoop, found: &Diagnosis) -> bool {
    // Other tables always make one error.
    found.messages(Severity::Error).count() == 1
        && watch.runner.config.senders_for(&watch.trigger).iter().any(follows_new_tables)
        && watch.source.installer().other_tables().await.is_ok_and(|tables| tables.is_some())
}

/// Gives each table that the log is not read for yet a copy of its own.
pub async fn make_copies(watch: &TriggerLoop) -> Result<Vec<NewCopy>> {
    let new = watch.source.installer().other_tables().await?.unwrap_or_default();
    let mut made = Vec::new();
    for sender in watch.runner.config.senders_for(&watch.trigger) {
        let is_wanted = !new.is_empty() && (sender.followed().is_none() || follows_new_tables(&sender));
        let Some(settings) = sender.destination.copy().filter(|_| is_wanted) else { continue };
        let mut forms = Vec::new();
        for layout in source::rules::sent_layouts(&*source_of(watch, &sender)).await? {
            forms.push(PayloadLayout::new(&sender, watch.database(), &layout).await?);
        }
        let copy = TableCopy::new(&sender, settings, &watch.runner.copies);
        copy.require_apart(&forms)?;
        for form in &forms {
            if let Some(member) = form.layout.member.as_ref().filter(|member| new.contains(member)) {
                copy.make_own(form).await?;
                made.push(NewCopy(sender.clone(), member.clone()));
            }
        }
    }
    Ok(made)
}

/// Asks for the rows that the tables got before the log was read for them.
pub async fn load(watch: &TriggerLoop, copies: &[NewCopy]) -> Result<()> {
    for NewCopy(trigger, table) in copies {
        let wish = BackfillFilter { table: Some(&table.shown), condition: None, keys: &[] };
        let (request, rows) = BackfillRequest::new(&*source_of(watch, trigger), wish).await?;
        request.record(watch.ledger(), &trigger.name, rows).await?;
        watch.note_call();
        watch.ledger().call_for_requests(&trigger.name).await?;
        // A request is known by its millisecond.
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    }
    Ok(())
}
