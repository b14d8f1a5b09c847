//! Acknowledges a failing change as a success would, without sending it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::batch::{Batch, BatchKind};
use super::send::SendReport;
use super::watch::TriggerLoop;
use super::{Runner, failing_row, once};
use crate::config::Trigger;
use crate::ledger::{DiscardStage, Firing};
use crate::model::{
    AckAction, ChangeHeader, ChangeIndexes, ChangeRefs, Error, Event, Outcome, Receipt, Result, SetAsideChange,
    Unsendable,
};
use crate::policy::SendOutcome;
use crate::source;
use crate::source::named_row::NamedRow;

/// How long a request waits for the trigger to be free.
const PATIENCE: Duration = Duration::from_secs(20);
pub const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Asks for it, and waits. With no runner up it serves the request itself.
pub async fn discard(runner: &Arc<Runner>, trigger: &Arc<Trigger>, key: &str) -> Result<()> {
    let ledger = runner.ledger();
    let name = &trigger.name;
    let began = Instant::now();
    let is_attended = ledger.has_runner(name).await?;
    let own = (!is_attended).then(|| TriggerLoop::new(runner, trigger));
    if own.is_some() {
        once::outwait(runner, |row| row.trigger_name == *name, usize::MAX).await?;
    }
    let request = ledger.ask_discard(name, key, PATIENCE).await?;
    ledger.call_for_requests(name).await?;
    loop {
        if let Some(watch) = &own {
            watch.note_call();
            watch.source.stop_at_present();
            let served = serve_asked(watch).await;
            watch.source.close().await;
            served?;
        }
        if let Some(served) = ledger.served_discard(&request).await? {
            return served.error.map_or(Ok(()), |error| Err(Error::setup(error)));
        } else if began.elapsed() > PATIENCE
            && ledger.move_discard(&request, DiscardStage::Asked, DiscardStage::Withdrawn).await?
        {
            let mend =
                format!("`rowcall status {name}` shows what it is at, and `rowcall interrupt {name}` ends a firing");
            return Err(Error::setup(format!("nothing was discarded, as {name} did not come free")).advise(mend));
        } else if began.elapsed() > 3 * PATIENCE {
            return Err(Error::setup(format!(
                "the runner gave no answer; `rowcall history {name}` shows if it was discarded"
            )));
        }
        sleep(LOOK_EVERY).await;
    }
}

/// Serves the trigger's requests. Returns a delay if some must wait for it to be free.
pub async fn serve_asked(watch: &TriggerLoop) -> Result<Option<Duration>> {
    if !watch.may_have_discards.swap(false, Relaxed) {
        return Ok(None);
    }
    let served = Box::pin(serve_all(watch)).await;
    watch.may_have_discards.fetch_or(!matches!(served, Ok(true)), Relaxed);
    Ok((!served?).then_some(LOOK_EVERY))
}

async fn serve_all(watch: &TriggerLoop) -> Result<bool> {
    let ledger = watch.ledger();
    for mut request in ledger.discards(watch.name()).await? {
        if watch.source.commit_order().is_some() && watch.source.poll().await.is_ok() && watch.source.is_standing_by() {
            return Ok(false);
        } else if !ledger.move_discard(&request, DiscardStage::Asked, DiscardStage::Taken).await? {
            continue;
        }
        match serve(watch, &request.row_key).await {
            Ok(false) => {
                return ledger.move_discard(&request, DiscardStage::Taken, DiscardStage::Asked).await.map(|_| false);
            }
            served => request.error = served.err().map(|error| error.to_string()),
        }
        ledger.move_discard(&request, DiscardStage::Taken, DiscardStage::Served).await?;
    }
    Ok(true)
}

/// False if the trigger is not free.
async fn serve(watch: &TriggerLoop, key: &str) -> Result<bool> {
    let ledger = watch.ledger();
    let name = watch.name();
    // Its own, as the one that delivers may be reading a log.
    let source = source::of(&watch.trigger, &watch.runner.config, &watch.runner.databases, ledger);
    let row = NamedRow::in_source(&*source, key).await;
    let record = failing_row::records_of(&*source, &row).await?.into_iter().next();
    // Without a record it can only be among the rows of a batch that fails as a whole.
    if record.is_none() && ledger.trigger_state(name).await?.0.failures == 0 {
        return Err(unknown(watch, &row).await);
    }
    let ask = record.as_ref().map_or(BatchKind::Fresh { resume: false }, BatchKind::Discarded);
    let Ok(mut batch) = Batch::take(watch, ask).await? else { return Ok(false) };
    let concluded = match as_if_delivered(&batch, &row).await {
        Ok(sending) => batch.conclude(sending, false).await,
        Err(error) => Err(error),
    };
    match concluded {
        Ok((acknowledgement, _)) => batch.acknowledge(acknowledgement).await?,
        Err(error) => return Err(batch.abandon(error).await),
    }
    tracing::warn!(trigger = name, key, "discarded a change, as a person asks");
    Ok(true)
}

async fn unknown(watch: &TriggerLoop, row: &NamedRow) -> Error {
    let message = format!("no change with the key `{}` is parked or failing", row.shown());
    failing_row::unknown(&*watch.source, row, message).await
}

/// Whether the row is no longer as it was when it failed, where its newer state would be acknowledged with it.
async fn is_untried(batch: &Batch<'_>, label: &ChangeHeader, record: Option<&SetAsideChange>) -> Result<bool> {
    Ok(match record {
        _ if !batch.reads_newest_states() => false,
        Some(record) => record.sent_as.is_some_and(|sent| sent.content != label.stamp.content),
        None => !batch.watch.ledger().has_tried(batch.watch.name(), label.stamp.content).await?,
    })
}

/// Of the batch's first change of `row`. All others are left unsent.
async fn as_if_delivered(batch: &Batch<'_>, row: &NamedRow) -> Result<SendReport> {
    let key = row.shown();
    let record = batch.due.as_ref().and_then(|due| due.first());
    let name = batch.watch.name();
    let labels = batch.spool.labels()?;
    let place = labels.iter().position(|label| row.is(&label.item.key)).filter(|_| batch.policy().rules.has_key);
    let mut ending = SendOutcome { successes: 1, ..SendOutcome::default() };
    let item = match (place, record) {
        (Some(place), _) if let Some(Unsendable::Unclaimable(error)) = &labels[place].unfit => {
            return Err(Error::setup(format!("the database refuses rowcall's writes to that row: {error}")));
        }
        (Some(place), _) if is_untried(batch, &labels[place], record).await? => {
            let command = if record.is_some() { "requeue" } else { "fire" };
            let newer = format!("the row `{key}` has a change that has not been tried yet, which would be lost too");
            return Err(Error::setup(newer).advise(format!("`rowcall {command} {name}` tries it now")));
        }
        (Some(place), _) => {
            ending.receipts.add(ChangeIndexes::from_iter([place]), Receipt::Delivered);
            if batch.policy().decide(labels, &ending).verdicts[place] != AckAction::Done {
                return Err(Error::setup(format!(
                    "`{key}` waits behind other changes, the first of which has the key `{}`",
                    labels[0].item.key
                )));
            }
            &labels[place].item
        }
        (None, Some(record)) if batch.has_found_gone(record) => &record.item,
        (None, Some(_)) => return Err(Error::setup(format!("the row `{key}` is locked or being sent; try again"))),
        (None, None) => return Err(unknown(batch.watch, row).await),
    };
    let error = record.map(|record| &record.error).or(batch.trigger_state.last_error.as_ref());
    let [inserts, updates, deletes] = Event::ALL.map(|event| i64::from(event == item.event.min(Event::Delete)));
    let firing = Firing {
        id: uuid::Uuid::now_v7().to_string(),
        trigger_name: name.into(),
        outcome: Outcome::Discarded.name().into(),
        reason: format!("a person discarded it, after: {}", error.map_or("", String::as_str)),
        inserts,
        updates,
        deletes,
        ..Firing::default()
    };
    let mut items = ChangeRefs::default();
    items.extend_part([item.clone()]);
    Ok(SendReport { ending, firings: vec![(firing, items)], ..SendReport::default() })
}
