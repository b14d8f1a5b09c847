//! Sends a batch in as many firings as it takes, and gathers a receipt for each change.

use std::collections::HashMap;
use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::batch::Batch;
use super::schema_events::ToldColumns;
use super::{log, underway};
use crate::config::DestinationSettings;
use crate::destination::payload::{BatchContents, PayloadSize};
use crate::destination::{FiringRequest, FiringResult, redact};
use crate::ledger::{Firing, NewPage, millis};
use crate::model::{
    ChangeIds, ChangeIndexes, ChangeRefs, DestinationAnswer, Error, Event, FaultKind, Outcome, Progress, RefusedRow,
    Result, SetAsideContext, StopReason,
};
use crate::policy::SendOutcome;
use crate::policy::{BadRowSearch, ordering_keys};

/// After this long a batch starts no further firing, so that what it has done is recorded and newer
/// changes get their turn.
pub const SLICE: Duration = Duration::from_secs(5);
/// The history names so many of the rows that a firing refused.
const NAMED_KEYS: usize = 20;

#[derive(Default)]
pub struct SendReport {
    pub ending: SendOutcome,
    /// Each with the rows whose keys the history keeps.
    pub firings: Vec<(Firing, ChangeRefs)>,
    /// The places of those that ended the batch, whose lines in the log wait for its delay.
    pub unlogged: Vec<usize>,
    /// See [`FiringResult::pages`].
    pub pages: Vec<NewPage>,
    /// See [`crate::ledger::BatchRecord::delivery_delay`].
    pub delivery_delay: Option<i64>,
    /// What kept it from going on.
    pub error: Option<Error>,
}

/// What the groups of one batch share.
struct BatchSender<'a> {
    batch: &'a Batch<'a>,
    contents: BatchContents<'a>,
    confirmed: Mutex<Option<Instant>>,
    failed: HashMap<usize, (i32, bool)>,
    began: Instant,
    abort: CancellationToken,
    /// Cancelled once one group has met what would stop them all.
    halt: CancellationToken,
    successes: AtomicI64,
    /// The groups that have changes left to start.
    unstarted: AtomicUsize,
}

/// A firing as the history will have it. With `each-row` it goes on until a row fails.
struct OpenFiring {
    id: String,
    began: Instant,
    places: ChangeIndexes,
    bytes: u64,
    /// Each with its place.
    refused: Vec<(usize, RefusedRow)>,
    attempt: i32,
    answer: DestinationAnswer,
}

pub async fn send(batch: &Batch<'_>) -> Result<SendReport> {
    let watch = batch.watch;
    let policy = batch.policy();
    let (free, receipts) = batch.screen()?;
    if free.is_empty() {
        return Ok(SendReport { ending: SendOutcome { receipts, ..SendOutcome::default() }, ..SendReport::default() });
    }
    let contents = BatchContents::read(&watch.trigger, watch.database(), &batch.spool, &free, policy.ids()).await?;
    // One script's place is this trigger's already. Waiting for more could wait for ever.
    let wanted = if watch.trigger.order_key.is_empty() { 1 } else { free.len().min(watch.trigger.concurrency.into()) };
    let permits: Vec<_> = (1..wanted).map_while(|_| watch.places().try_acquire().ok()).collect();
    let groups = if permits.is_empty() {
        vec![free.clone()]
    } else {
        ordering_keys::apart(batch.spool.labels()?, &free, permits.len() + 1)
    };
    let failed = policy
        .past
        .own
        .keys()
        .filter_map(|place| policy.record(*place).map(|own| (*place, (own.failures, own.attempts > 0))));
    let mut failed = HashMap::from_iter(failed);
    if policy.cuts_at_failure() && batch.trigger_state.failures > 0 && policy.was_cut_at(&batch.spool.labels()?[0]) {
        failed.insert(0, (batch.trigger_state.failures, true));
    }
    let sender = BatchSender {
        batch,
        contents,
        confirmed: Mutex::default(),
        failed,
        began: Instant::now(),
        abort: watch.runner.process.force.child_token(),
        halt: watch.runner.stop.child_token(),
        successes: AtomicI64::new(0),
        unstarted: AtomicUsize::new(groups.len()),
    };
    let mut schema_report = SendReport::default();
    let on_loss = async {
        batch.lease.lost.cancelled().await;
        sender.abort.cancel();
        std::future::pending().await
    };
    let all = async {
        let tells_columns = watch.trigger.sends_schema && batch.due.is_none();
        if tells_columns && !Box::pin(sender.tell_columns(&mut schema_report)).await? {
            return Ok::<_, Error>(Vec::new());
        }
        let groups = groups.into_iter().enumerate().map(|(number, group)| sender.group(number, group));
        Ok(futures_util::future::join_all(groups).await)
    };
    let all = underway::with_keys_noted(batch, &free, Box::pin(all));
    let all = tokio::select! { all = all => all?, never = on_loss => never };
    let mut whole = SendReport {
        ending: SendOutcome { receipts, successes: sender.successes.into_inner(), ..SendOutcome::default() },
        ..SendReport::default()
    };
    for SendReport { ending, firings, unlogged, pages, delivery_delay, error } in [schema_report].into_iter().chain(all)
    {
        whole.delivery_delay = whole.delivery_delay.max(delivery_delay);
        whole.pages.extend(pages);
        whole.unlogged.extend(unlogged.iter().map(|place| place + whole.firings.len()));
        whole.firings.extend(firings);
        whole.error = whole.error.or(error);
        whole.ending.receipts.append(ending.receipts);
        whole.ending.stop = whole.ending.stop.max(ending.stop);
        whole.ending.error = ending.error.or(whole.ending.error);
        whole.ending.retry_after = whole.ending.retry_after.max(ending.retry_after);
    }
    Ok(whole)
}

impl BatchSender<'_> {
    /// Sends a `schema` change for each table that has other columns. False if the rows must wait, as one has failed.
    async fn tell_columns(&self, report: &mut SendReport) -> Result<bool> {
        let watch = self.batch.watch;
        let mut told = ToldColumns::load(watch).await?;
        for layout in &self.batch.spool.layouts {
            let Some(spool) = told.news_of(layout)? else { continue };
            let only = ChangeIndexes::all(1);
            let ids = ChangeIds { past: &SetAsideContext::default(), ..self.batch.policy().ids() };
            let contents = BatchContents::read(&watch.trigger, watch.database(), &spool, &only, ids).await?;
            let id = new_id();
            let began = Instant::now();
            let none = ChangeIndexes::default();
            let firing = FiringRequest { places: &only, ..self.parcel(&id, &contents, &none, 0, false)? };
            let Some(FiringResult { answer, size, .. }) = watch.destination.send(&firing).await?.pop() else {
                continue;
            };
            let answer = redact(answer, &contents, &only);
            let is_told = answer.outcome == Outcome::Success && answer.refused.is_empty();
            let of_table = format!("the columns of {}", contents.forms[0].table_name());
            let reason = if is_told { of_table } else { format!("telling of {of_table}: {}", answer.summary()) };
            let outcome = if is_told { Outcome::Success } else { Outcome::TryLater };
            let own = DestinationAnswer { outcome, reason: reason.clone(), ..answer };
            let retry_after = own.retry_after;
            let attempt = firing.attempt;
            let open = OpenFiring {
                id: id.clone(),
                began,
                places: none.clone(),
                bytes: size.bytes,
                refused: Vec::new(),
                attempt,
                answer: own,
            };
            self.close(open, is_told, report);
            if !is_told {
                report.ending = SendOutcome {
                    stop: Some(StopReason::Declined),
                    error: Some(reason),
                    retry_after,
                    ..SendOutcome::default()
                };
                return Ok(false);
            }
            told.store(watch).await?;
        }
        Ok(true)
    }

    async fn group(&self, number: usize, places: ChangeIndexes) -> SendReport {
        let mut search = BadRowSearch::new(&self.batch.spool, places, self.batch.policy().tactics(), &self.failed);
        let mut sending = SendReport::default();
        let mut open = None;
        if let Err(error) = self.fire_all(number, &mut search, &mut open, &mut sending).await {
            (sending.error, search.stop) = (Some(error), Some(StopReason::Interrupted));
        }
        open.into_iter().for_each(|open| self.close(open, true, &mut sending));
        if search.stop > Some(StopReason::OutOfTime) {
            self.halt.cancel();
        }
        (sending.ending.receipts, sending.ending.stop) = (search.receipts, search.stop);
        sending
    }

    async fn fire_all(
        &self,
        group: usize,
        search: &mut BadRowSearch<'_>,
        open: &mut Option<OpenFiring>,
        sending: &mut SendReport,
    ) -> Result<()> {
        let batch = self.batch;
        let mut has_started_all = false;
        let can_stop_early = batch.policy().rules.progress != Progress::WholeBatch;
        // For changes whose related rows did not fit in with those of the batch's first.
        let mut further: Option<BatchContents> = None;
        while let Some(mut wanted) = search.next()? {
            if search.decided > 0 && can_stop_early && self.began.elapsed() > SLICE {
                search.stop = Some(StopReason::OutOfTime);
                break;
            }
            let mut ready = further.as_ref().unwrap_or(&self.contents).ready(&wanted)?;
            if ready == 0 {
                drop(further.take());
                ready = further.insert(Box::pin(self.read_on(&wanted, search)).await?).ready(&wanted)?;
            }
            let contents = further.as_ref().unwrap_or(&self.contents);
            let mut part = wanted.take(ready);
            search.put_back(wanted);
            if !self.wait_for_rate(part.len()).await? {
                search.stop = Some(StopReason::Interrupted);
                break;
            }
            if search.is_through() && !std::mem::replace(&mut has_started_all, true) {
                self.unstarted.fetch_sub(1, Relaxed);
            }
            let is_last = !batch.more && search.is_through() && self.unstarted.load(Relaxed) == 0;
            let id = open.as_ref().map_or_else(new_id, |open| open.id.clone());
            let parcel = self.parcel(&id, contents, &part, group, is_last)?;
            let mut began = Instant::now();
            let attempt = parcel.attempt;
            let span = tracing::debug_span!("firing", firing = id);
            let sending_it = batch.watch.destination.send(&parcel).instrument(span);
            let endings = match underway::shown(batch, &parcel, sending_it).await {
                Err(error) if error.fault == FaultKind::Rejected => FiringResult::of(
                    PayloadSize { rows: part.len(), bytes: 0 },
                    DestinationAnswer::new(Outcome::BadData, error.to_string()),
                ),
                endings => endings?,
            };
            let mut id = Some(id);
            let endings = Vec::from_iter(endings.into_iter().map(|sent| (part.take(sent.size.rows), sent)));
            search.put_back(part);
            for (places, FiringResult { answer, size, pages }) in endings {
                sending.pages.extend(pages);
                let id = id.take().unwrap_or_else(new_id);
                let began = std::mem::replace(&mut began, Instant::now());
                let began = answer.took.and_then(|took| Instant::now().checked_sub(took)).unwrap_or(began);
                let answer = match batch.watch.trigger.destination {
                    // What the user's own script says is theirs to choose.
                    DestinationSettings::Script(_) => answer,
                    _ => redact(answer, contents, &places),
                };
                let refused = answer.refused_among(&places).into_iter().zip(answer.refused.clone()).collect();
                self.note(
                    OpenFiring { id, began, places, bytes: size.bytes, refused, attempt, answer },
                    search,
                    open,
                    sending,
                )?;
            }
        }
        Ok(())
    }

    /// The contents of `first`, and of as many of the pending changes as fit.
    async fn read_on(&self, first: &ChangeIndexes, search: &BadRowSearch<'_>) -> Result<BatchContents<'_>> {
        let Batch { watch, spool, .. } = self.batch;
        let mut places = first.clone();
        places.extend(search.pending().clone());
        BatchContents::read(&watch.trigger, watch.database(), spool, &places, self.batch.policy().ids()).await
    }

    fn note(
        &self,
        mut firing: OpenFiring,
        search: &mut BadRowSearch<'_>,
        open: &mut Option<OpenFiring>,
        sending: &mut SendReport,
    ) -> Result<()> {
        let Batch { watch, spool, .. } = self.batch;
        let OpenFiring { places, answer, began, .. } = &firing;
        let is_success = answer.outcome == Outcome::Success;
        search.note(places.clone(), answer, self.successes.fetch_add(is_success.into(), Relaxed))?;
        let is_news = !self.batch.is_replaying();
        let delay = watch.runner.process.tallies.add(watch.name(), spool, places, answer, began.elapsed(), is_news)?;
        sending.delivery_delay = sending.delivery_delay.max(delay.map(millis));
        let policy = self.batch.policy();
        if !answer.refused.is_empty() && policy.cuts_at_failure() && !policy.tactics().passes {
            search.stop = Some(StopReason::Failed);
        }
        if !is_success {
            let is_of_row = answer.outcome == Outcome::BadData || answer.may_be_the_row;
            let obstacle = places.first().filter(|_| places.len() == 1 && is_of_row && search.stop.is_some());
            sending.ending.error = Some(match obstacle {
                Some(place) => policy.naming(&answer.summary(), &spool.labels()?[place]),
                None => answer.summary(),
            });
            sending.ending.retry_after = answer.retry_after;
            // The history's entry for an ID has one outcome.
            let renamed = open.take().map(|before| OpenFiring { id: id_before(&before.id), ..before });
            renamed.into_iter().for_each(|before| self.close(before, true, sending));
        }
        if let Some(mut before) = open.take() {
            before.places.extend(firing.places);
            before.refused.extend(firing.refused);
            firing = OpenFiring { bytes: before.bytes + firing.bytes, answer: firing.answer, ..before };
        }
        match is_success && watch.trigger.each_row {
            true => *open = Some(firing),
            false => self.close(firing, is_success || search.stop.is_none(), sending),
        }
        Ok(())
    }

    /// False if the batch is to stop instead.
    async fn wait_for_rate(&self, rows: usize) -> Result<bool> {
        let watch = self.batch.watch;
        if let Some(rate) = watch.trigger.max_rate.filter(|_| !self.halt.is_cancelled()) {
            let wait = watch.ledger().book(watch.name(), Duration::from_secs_f64(rows as f64 / rate)).await?;
            if !wait.is_zero() {
                self.halt.run_until_cancelled(sleep(wait)).await;
            }
        }
        Ok(!self.halt.is_cancelled())
    }

    fn parcel<'p>(
        &'p self,
        firing: &'p str,
        contents: &'p BatchContents<'p>,
        places: &'p ChangeIndexes,
        group: usize,
        is_last: bool,
    ) -> Result<FiringRequest<'p>> {
        let Batch { trigger_state, spool, lease, watch, .. } = self.batch;
        let policy = self.batch.policy();
        let lone = places.first().filter(|_| places.len() == 1);
        let own = lone.and_then(|place| policy.record(place)).filter(|own| own.failures > 0);
        let successes = own.map_or(trigger_state.successes + self.successes.load(Relaxed), |own| own.successes_before);
        // Two changes may have equal payloads, and be sent with no success between them.
        let mut identity = group as u128;
        spool.replay(&ChangeIndexes::from_iter(lone), |_, change| {
            identity = policy.rules.identity.of(&change.item);
            Ok(true)
        })?;
        let slot = lease.slot.filter(|_| lone.is_none()).unwrap_or(0).max(0);
        Ok(FiringRequest {
            firing,
            contents,
            places,
            lease,
            confirmed: &self.confirmed,
            attempt: own
                .map_or(if self.successes.load(Relaxed) > 0 { 0 } else { trigger_state.failures }, |own| own.failures)
                + 1,
            is_last,
            generation: format!("{} {successes} {slot} {identity}", trigger_state.created_at),
            process: 0.into(),
            abort: &self.abort,
            shutdown: &watch.runner.process.shutdown,
        })
    }

    fn refusal(&self, refused: &[(usize, RefusedRow)]) -> String {
        let labels = self.batch.spool.labels().unwrap_or_default();
        let keys =
            refused.iter().take(NAMED_KEYS).filter_map(|(place, _)| Some(labels.get(*place)?.item.key.to_string()));
        let more = if refused.len() > NAMED_KEYS { " …" } else { "" };
        let keys = Vec::from_iter(keys).join(" ");
        format!("{}{} of the rows ({keys}{more}), and any behind them come again", Firing::REFUSAL, refused.len())
    }

    /// `firing`, as an entry of the history for the changes at `places`.
    fn entry(&self, firing: Firing, places: &ChangeIndexes) -> (Firing, ChangeRefs) {
        let spool = &self.batch.spool;
        let counts = spool.counts_at(places).unwrap_or_default();
        let [inserts, updates, deletes] = Event::ALL.map(|event| counts.of(event) as i64);
        let items = self.batch.policy().rules.has_key.then(|| spool.rows_touched(places).ok()).flatten();
        (Firing { inserts, updates, deletes, ..firing }, items.unwrap_or_default())
    }

    fn close(&self, open: OpenFiring, is_logged_now: bool, sending: &mut SendReport) {
        let DestinationAnswer { outcome, reason, output, .. } = open.answer;
        let firing = Firing {
            id: open.id,
            trigger_name: self.batch.watch.name().into(),
            milliseconds: millis(open.began.elapsed()),
            outcome: outcome.name().into(),
            bytes: open.bytes as i64,
            attempt: open.attempt,
            reason: if open.refused.is_empty() { reason } else { self.refusal(&open.refused) },
            output,
            ..Firing::default()
        };
        let whole = self.entry(firing, &open.places);
        match is_logged_now {
            true => log::fired(&whole.0, open.refused.len(), None),
            false => sending.unlogged.push(sending.firings.len()),
        }
        match open.refused.is_empty() {
            true => sending.firings.push(whole),
            false => sending.firings.extend(self.split(whole.0, &open.places, &open.refused)),
        }
    }

    /// The rows that a success has refused get an entry of their own, so that the history never shows them as sent.
    fn split(
        &self,
        firing: Firing,
        places: &ChangeIndexes,
        refused: &[(usize, RefusedRow)],
    ) -> Vec<(Firing, ChangeRefs)> {
        let own: HashSet<usize> = refused.iter().map(|(place, _)| *place).collect();
        let [taken, left]: [ChangeIndexes; 2] =
            [false, true].map(|is_own| places.iter().filter(|place| own.contains(place) == is_own).collect());
        let outcome = if refused.iter().all(|(_, line)| line.later) { Outcome::TryLater } else { Outcome::BadData };
        let words = refused.iter().find_map(|(_, line)| line.error.as_ref());
        let reason = format!("{}{}", firing.reason, words.map(|words| format!(": {words}")).unwrap_or_default());
        let id = if taken.is_empty() { firing.id.clone() } else { new_id() };
        let left = self.entry(Firing { id, outcome: outcome.name().into(), reason, ..firing.clone() }, &left);
        let taken = (!taken.is_empty()).then(|| self.entry(Firing { reason: String::new(), ..firing }, &taken));
        taken.into_iter().chain([left]).collect()
    }
}

/// The history then has the two in the order in which they ended, also within one millisecond.
fn id_before(id: &str) -> String {
    uuid::Uuid::from_u128(uuid::Uuid::parse_str(id).expect("`new_id` has made it").as_u128() - 1).to_string()
}

fn new_id() -> String {
    uuid::Uuid::now_v7().to_string()
}
