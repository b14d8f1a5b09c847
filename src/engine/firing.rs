//! The steps of a firing that holds a lease.

use std::time::{Duration, Instant};

use tokio::sync::SemaphorePermit;

use super::fire::{Ask, Fired, Hold, Report, Role};
use super::judge::{Delivered, Judge};
use super::settle::{self, Unsettled};
use super::watch::Watch;
use crate::config::Delivery;
use crate::destination::Parcel;
use crate::failpoint;
use crate::ledger::{self, Conclusion, Lease, Suspect, TriggerState};
use crate::model::{Answer, Error, Event, Fault, Item, Outcome, Result, Settlement, Verdict};
use crate::source::{Batch, Filled, Pick, Sink, Skip, State};

pub struct Firing<'a> {
    watch: &'a Watch,
    ask: Ask<'a>,
    id: String,
    began: Instant,
    batch: Box<dyn Batch + 'a>,
    state: State,
    lease: Lease,
    /// What the ledger said once the lease was held, and its time then.
    standing: TriggerState,
    now: i64,
    suspects: Vec<Suspect>,
    skip: Skip,
    refused: Vec<(Item, Error)>,
    /// Whether more waits, where no script runs to say so.
    more: bool,
    _permit: SemaphorePermit<'a>,
}

impl<'a> Firing<'a> {
    pub async fn lease(watch: &'a Watch, ask: Ask<'a>) -> Result<Result<Self, Fired>> {
        let (trigger, runner) = (&watch.trigger, &watch.runner);
        let Some(Ok(_permit)) = runner.stop.run_until_cancelled(runner.process.scripts.acquire()).await else {
            return Ok(Err(Fired::Held(Hold::Stopping)));
        };
        let began = Instant::now();
        let batch = watch.source.open().await?;
        let state = State::new(trigger, &runner.databases[&trigger.connection], batch.terms());
        Ok(match watch.ledger().lease(state.request(trigger), runner.config.pool, trigger.concurrency).await? {
            Err(refusal) => Err(Fired::Held(Hold::Refused(refusal))),
            Ok(lease) => Ok(Self {
                id: uuid::Uuid::now_v7().to_string(),
                standing: TriggerState::default(),
                now: 0,
                suspects: Vec::new(),
                skip: Skip::default(),
                refused: Vec::new(),
                more: false,
                watch,
                ask,
                began,
                batch,
                state,
                lease,
                _permit,
            }),
        })
    }

    fn pick<'s>(ask: &Ask<'s>, skip: &'s Skip) -> Pick<'s> {
        Pick { limit: ask.limit, only: ask.only, skip, resume: matches!(ask.role, Role::Batch { resume: true }) }
    }

    pub async fn claim(&mut self) -> Result<()> {
        // Read under the lease, as the runner before may have changed all this.
        let (ledger, name) = (self.watch.ledger(), self.watch.name());
        (self.standing, self.now) = ledger.trigger_state(name).await?;
        if self.standing.has_suspects {
            self.suspects = ledger.suspects(name).await?;
        }
        let own =
            |suspect: &&Suspect| matches!(self.ask.role, Role::Retry) && !suspect.parked && self.is_asked_for(suspect);
        let others: Vec<Suspect> = self.suspects.iter().filter(|suspect| !own(suspect)).cloned().collect();
        self.skip = Skip::of_suspects(&self.watch.trigger, &others);
        self.ask.except.iter().for_each(|item| self.skip.add(item, false));
        if self.lease.follows_unsettled && !self.state.terms.marks_rows() {
            self.skip.add_unsettled(ledger, name).await?;
        }
        self.refused = self.batch.claim(&self.lease, &Self::pick(&self.ask, &self.skip)).await?;
        Ok(())
    }

    fn is_asked_for(&self, suspect: &Suspect) -> bool {
        self.ask.only.is_some_and(|only| only.iter().any(|item| item.key == suspect.item.key))
    }

    pub async fn write_payload(&mut self) -> Result<Filled> {
        let mut sink = Sink::new(&self.watch.trigger, &self.batch.layout(), self.ask.limit)?;
        self.batch.read(&Self::pick(&self.ask, &self.skip), &mut sink).await?;
        if sink.rows() > 0 {
            self.watch.source.context().confirm_unaltered(&*self.batch).await?;
        }
        self.more = sink.more;
        if sink.more && self.watch.trigger.concurrency > 1 {
            self.watch.wake.notify_one();
        }
        sink.finish()
    }

    /// None if there is nothing to deliver.
    pub async fn run(&mut self, filled: Filled) -> Result<Option<Delivered>> {
        let Filled { payload, items, counts, more } = filled;
        let (trigger, process) = (&self.watch.trigger, &self.watch.runner.process);
        if items.is_empty() {
            return Ok(None);
        }
        let lone =
            if counts.total() == 1 { items.parts().next().transpose()?.and_then(|mut part| part.pop()) } else { None };
        let suspect = lone.as_ref().and_then(|item| self.judge().suspect(&item.key));
        let attempt = suspect.map_or(self.standing.failures, |suspect| suspect.failures) + 1;
        let successes = suspect.map_or(self.standing.successes, |suspect| suspect.successes_before);
        let names: Vec<String> = self.batch.layout().fields.into_iter().map(|field| field.name).collect();
        let facts = vec![
            ("TRIGGER", trigger.name.clone()),
            ("TABLE", trigger.table().map(|table| table.name.plain()).unwrap_or_default()),
            ("FIRING_ID", self.id.clone()),
            ("EXECUTION_IDS", self.lease.triple.to_string()),
            ("COLUMNS", serde_json::json!(names).to_string()),
            ("ROW_COUNT", counts.total().to_string()),
            ("PAYLOAD_BYTES", payload.bytes.to_string()),
            ("FORMAT", trigger.format.name().into()),
            ("ATTEMPT", attempt.to_string()),
            ("LAST_BATCH", u8::from(!more && !matches!(self.ask.role, Role::Part { .. })).to_string()),
        ];
        let (bytes, abort) = (payload.bytes, process.force.child_token());
        let generation = format!("{} {successes} {:?}", self.standing.created_at, self.lease.slot);
        let parcel =
            Parcel { firing: &self.id, payload, facts, generation, abort: &abort, shutdown: &process.shutdown };

        if self.watch.runner.stop.is_cancelled() {
            return Err(Error::new(Fault::Stopping, "rowcall is stopping"));
        }
        if trigger.delivery == Delivery::AtMostOnce {
            // From here on the script may have run, whatever happens to this runner.
            let parked = Settlement { verdict: Verdict::Park, items: items.clone(), rows: counts.total() };
            self.lease.record(&parked, &Conclusion::default()).await?;
        } else {
            self.lease.confirm().await?;
        }
        let started = Instant::now();
        let on_loss = async {
            self.lease.lost.cancelled().await;
            abort.cancel();
            std::future::pending::<Answer>().await
        };
        let ending = tokio::select! {
            ending = self.watch.destination.deliver(parcel) => ending,
            never = on_loss => never,
        };
        Ok(Some(Delivered { ending, items, lone, counts, more, bytes, attempt, took: started.elapsed() }))
    }

    fn judge(&self) -> Judge<'_> {
        let Self { watch, ask, standing, now, suspects, .. } = self;
        let now = now + ledger::millis(self.began.elapsed());
        Judge {
            trigger: &watch.trigger,
            role: ask.role,
            standing,
            now,
            suspects,
            passing: self.batch.passing(),
            has_key: self.batch.has_key(),
        }
    }

    pub async fn settle_and_release(mut self, delivery: Result<Option<Delivered>>) -> Result<Fired> {
        let concluded = match delivery {
            Ok(Some(delivered)) => self.conclude(delivered).await,
            Ok(None) => self.conclude_empty().await.map(|fired| (Settlement::default(), fired)),
            Err(error) => Err(error),
        };
        let (settlement, result) = match concluded {
            Ok((settlement, fired)) => (settlement, Ok(fired)),
            // Whatever is recorded stands, for whoever has the lease next.
            Err(error) if matches!(error.fault, Fault::LeaseLost | Fault::Unrecorded) => return Err(error),
            Err(error) if error.fault == Fault::Taken => return self.lease.release().await.and(Err(error)),
            Err(error) if error.fault == Fault::Stopping => (Settlement::default(), Ok(Fired::Held(Hold::Stopping))),
            Err(error) => (Settlement::default(), Err(error)),
        };
        let database = &self.watch.runner.databases[&self.watch.trigger.connection];
        let unsettled = Unsettled { lease: self.lease, state: &self.state, settlement, tries: 0 };
        let settled = unsettled.settle(&self.watch.runner, database, self.batch.table()).await;
        result.and_then(|fired| settled.map(|_| fired))
    }

    async fn conclude(&mut self, delivered: Delivered) -> Result<(Settlement, Fired)> {
        let (mut verdict, mut conclusion) = self.judge().of_delivery(&delivered)?;
        let Delivered { ending, items, counts, more, .. } = &delivered;
        if verdict == Verdict::Done {
            conclusion.advance = self.batch.advance();
        } else if verdict == Verdict::Back && ending.outcome.may_blame_rows() && self.state.terms.notes_failure() {
            verdict = Verdict::Failed;
        }
        let flows = matches!(verdict, Verdict::Done | Verdict::Park) || !conclusion.blame.is_empty();
        let firing = self.entry(&delivered);
        log(&firing, &delivered, &conclusion);
        self.watch.runner.process.tallies.add(&firing, delivered.took);
        conclusion.blame.extend(self.blame_refused(true).await.unwrap_or_default());
        (conclusion.firing, conclusion.keys) =
            (Some(firing), if self.batch.has_key() { items.clone() } else { Default::default() });
        let settlement = Settlement {
            verdict,
            items: if self.state.terms.needs_items(verdict) { items.clone() } else { Default::default() },
            rows: counts.total(),
        };
        self.record(&settlement, &conclusion).await?;
        let report = Report {
            outcome: ending.outcome,
            succeeded: ending.outcome == Outcome::Success,
            flows,
            more: *more,
            rows: counts.total() as usize,
            passing: self.batch.passing(),
            pace: conclusion.pace.unwrap_or(ledger::Backoff::CLEAR),
            retry_after: ending.retry_after.unwrap_or_default(),
            summary: ending.summary(),
            items: delivered.items,
        };
        Ok((settlement, Fired::Ran(report)))
    }

    /// No script ran, but a position may move, and a suspect may be gone or refused.
    async fn conclude_empty(&mut self) -> Result<Fired> {
        let mut conclusion = Conclusion {
            blame: self.blame_refused(false).await?,
            advance: self.batch.advance(),
            ..Conclusion::default()
        };
        if let (Role::Retry, Some([item]), []) = (self.ask.role, self.ask.only, self.refused.as_slice()) {
            // It may also be locked, or parked by another runner just now.
            let (mut batch, skip) = (self.watch.source.open().await?, Skip::default());
            let mut sink = Sink::new(&self.watch.trigger, &batch.layout(), None)?;
            batch.read(&Self::pick(&self.ask, &skip), &mut sink).await?;
            conclusion
                .clear
                .extend((sink.rows() == 0 && self.judge().suspect(&item.key).is_some()).then(|| item.key.clone()));
        }
        let moved = conclusion.advance.is_some() || !conclusion.blame.is_empty();
        if moved || !conclusion.clear.is_empty() {
            self.record(&Settlement::default(), &conclusion).await?;
        }
        match self.refused.first() {
            Some((item, error)) if matches!(self.ask.role, Role::Batch { .. }) => Err(Error::setup(format!("claiming the row {}: {error}", item.key))
                .advise("if a constraint keeps execution IDs out of the status column, let it allow them, or set `claim = optimistic`")),
            _ => Ok(Fired::Nothing { more: self.more && moved }),
        }
    }

    /// Rows that the database would not let be claimed fail like rows that a script rejects.
    async fn blame_refused(&self, proven: bool) -> Result<Vec<Suspect>> {
        let (judge, mut blamed) = (self.judge(), Vec::new());
        for (item, error) in self.refused.iter().filter(|(item, _)| proven || judge.may_set_aside(&item.key)) {
            let mut suspect = judge.charge(item, format!("the database refuses to claim it: {error}"), false, proven);
            suspect.parked = suspect.parked && self.batch.park_unclaimed(&self.lease, item).await?;
            log_blame(self.watch.name(), &suspect);
            blamed.push(suspect);
        }
        Ok(blamed)
    }

    /// The outcome is known only here, so the ledger is waited for.
    async fn record(&self, settlement: &Settlement, conclusion: &Conclusion) -> Result<()> {
        let recorded =
            settle::insist(&self.watch.runner, self.watch.name(), || self.lease.record(settlement, conclusion)).await;
        if !conclusion.blame.is_empty() {
            self.watch.has_suspects.store(true, std::sync::atomic::Ordering::Relaxed);
        }
        failpoint::reach("recorded");
        match (recorded, &conclusion.firing) {
            // An earlier try did commit.
            (Err(error), _) if error.fault == Fault::Rejected => Ok(()),
            (Err(error), Some(firing)) if error.fault == Fault::LeaseLost => {
                self.watch.ledger().add_firing(firing, &conclusion.keys).await.and(Err(error))
            }
            (Err(error), _) if error.fault != Fault::LeaseLost => {
                Err(Error::new(Fault::Unrecorded, format!("recording the firing: {error}")))
            }
            (recorded, _) => recorded,
        }
    }

    fn entry(&self, delivered: &Delivered) -> ledger::Firing {
        let [inserts, updates, deletes] = Event::ALL.map(|event| delivered.counts.of(event) as i64);
        ledger::Firing {
            id: self.id.clone(),
            trigger_name: self.watch.name().into(),
            ended_at: 0,
            milliseconds: ledger::millis(self.began.elapsed()),
            outcome: delivered.ending.outcome.name().into(),
            bytes: delivered.bytes as i64,
            attempt: delivered.attempt,
            reason: delivered.ending.reason.clone(),
            output: delivered.ending.output.clone(),
            inserts,
            updates,
            deletes,
        }
    }
}

/// The one line of a firing.
fn log(entry: &ledger::Firing, delivered: &Delivered, conclusion: &Conclusion) {
    let ledger::Firing { trigger_name, id, inserts, updates, deletes, milliseconds: ms, .. } = entry;
    let (trigger, firing, outcome) = (trigger_name.as_str(), id.as_str(), delivered.ending.outcome.name());
    if delivered.ending.outcome == Outcome::Success {
        return tracing::info!(trigger, firing, inserts, updates, deletes, outcome, ms, "fired");
    }
    let retry =
        conclusion.pace.map(|pace| pace.delay).filter(|delay| *delay > Duration::ZERO).map(|delay| delay.as_secs_f64());
    tracing::warn!(
        trigger,
        firing,
        inserts,
        updates,
        deletes,
        outcome,
        ms,
        reason = entry.reason,
        attempt = entry.attempt,
        retry_s = retry,
        "fired"
    );
    if conclusion.done {
        tracing::warn!(trigger, firing, "its rows are given up, as `end-option = always` asks");
    }
    match conclusion.blame.as_slice() {
        [] => {}
        [suspect] => log_blame(trigger, suspect),
        all => tracing::error!(
            trigger,
            firing,
            "parked {} rows whose script may have run, as `delivery = at-most-once` asks",
            all.len()
        ),
    }
}

fn log_blame(trigger: &str, suspect: &Suspect) {
    let (key, attempts, error) = (suspect.item.key.to_string(), suspect.attempts, &suspect.error);
    if suspect.parked {
        tracing::error!(trigger, key, attempts, "parked a row ({error}); `rowcall requeue {trigger}` sends it again");
    } else {
        tracing::warn!(
            trigger,
            key,
            attempts,
            "a row failed alone ({error}); it is tried again later, and the others go on"
        );
    }
}
