//! Leases on triples of execution IDs. Every use of one compares its token.

use std::time::Duration;

use diesel::{ExpressionMethods, Insertable, QueryDsl, Queryable};
use diesel_async::RunQueryDsl;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::link::{LedgerConnection, inserted, run};
use super::schema::rowcall_lease::dsl as leases;
use super::schema::rowcall_lease_part::dsl as parts;
use super::{Ledger, millis};
use crate::model::{
    AckAction, AckGroup, Acknowledgement, ChangeRefs, Error, ExecutionTriple, FaultKind, IdPool, Result,
};

#[derive(Debug, Clone, Queryable, Insertable)]
#[diesel(table_name = super::schema::rowcall_lease, treat_none_as_default_value = false)]
pub struct LeaseRow {
    pub first_id: i64,
    pub trigger_name: String,
    /// Which of the trigger's batches under way this is. One that was read ahead has a negative slot,
    /// which keeps other runners from them all. None once only acknowledging is left.
    pub slot: Option<i32>,
    pub token: String,
    pub expires_at: i64,
    pub source: String,
    /// All that acknowledging needs, as the source wrote it.
    pub state: String,
    /// Of the first portion, which for a table with no key is the only one.
    pub verdict: String,
    pub row_count: i64,
    /// Its last holder left it in order, so its keys are exactly those yet to be acknowledged.
    pub handed_over: bool,
    /// How often it was handed over.
    pub tries: i32,
}

pub struct LeaseRequest<'a> {
    pub trigger: &'a str,
    pub source: &'a str,
    pub state: String,
}

#[derive(Clone, Copy)]
pub enum ConcurrencySlot<'a> {
    /// One of so many that the trigger has.
    Among(u16),
    /// For the batch after this lease's.
    After(&'a Lease),
}

/// A batch is read while one is sent and one is acknowledged.
const SLOTS_AHEAD: std::ops::Range<i32> = -3..0;
/// In the place of a verdict, for the parts that only say which rows are being sent.
const BEING_SENT: &str = "being-sent";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeaseRefusal {
    /// As many scripts run as `concurrency` allows.
    Busy,
    PoolExhausted,
}

/// A lease that was taken over, with what was recorded for it.
pub struct ExpiredLease {
    pub lease: Lease,
    pub acknowledgement: Acknowledgement,
    /// See [`Lease::note_being_sent`].
    pub being_sent: ChangeRefs,
}

/// A lease that this process holds. It is renewed until dropped, and lapses after that.
pub struct Lease {
    pub(super) ledger: Ledger,
    pub triple: ExecutionTriple,
    pub trigger: String,
    pub slot: Option<i32>,
    /// Whether other leases of the trigger had rows left to acknowledge when this one was taken.
    pub follows_unacknowledged: bool,
    pub token: String,
    /// Cancelled when a renewal finds the lease gone.
    pub lost: CancellationToken,
    _renewing: AbortOnDropHandle<()>,
}

impl Ledger {
    pub async fn leases(&self) -> Result<Vec<LeaseRow>> {
        let mut link = self.link().await?;
        run!(link, |c| leases::rowcall_lease.load::<LeaseRow>(c))
    }

    pub async fn leases_of(&self, trigger: &str) -> Result<Vec<LeaseRow>> {
        let mut link = self.link().await?;
        run!(link, |c| leases::rowcall_lease.filter(leases::trigger_name.eq(trigger)).load::<LeaseRow>(c))
    }

    pub fn holds(&self, lease: &LeaseRow) -> bool {
        self.0.held.lock().expect("no panic under the lock").contains_key(&lease.token)
    }

    /// Whether this process holds a lease of a trigger whose name `is_wanted`.
    pub fn holds_any(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.0.held.lock().expect("no panic under the lock").values().any(|trigger| is_wanted(trigger))
    }

    /// Leases a free triple and one of the trigger's slots. The table's two unique keys decide
    /// between runners that race.
    pub async fn lease(
        &self,
        request: LeaseRequest<'_>,
        pool: IdPool,
        slots: ConcurrencySlot<'_>,
    ) -> Result<Result<Lease, LeaseRefusal>> {
        let mut link = self.link().await?;
        let is_ahead = |slot: &Option<i32>| slot.is_some_and(|slot| slot < 0);
        for _ in 0..20 {
            let all = leases::rowcall_lease.select((leases::first_id, leases::trigger_name, leases::slot));
            let all = run!(link, |c| all.load::<(i64, String, Option<i32>)>(c))?;
            let own: Vec<_> = all.iter().filter(|lease| lease.1 == request.trigger).map(|lease| lease.2).collect();
            let mut open = match slots {
                ConcurrencySlot::Among(_) if own.iter().any(is_ahead) => 0..0,
                ConcurrencySlot::Among(count) => 0..count.into(),
                ConcurrencySlot::After(_) => SLOTS_AHEAD,
            };
            let Some(slot) = open.find(|slot| !own.contains(&Some(*slot))) else { return Ok(Err(LeaseRefusal::Busy)) };
            let taken: Vec<_> = all.iter().map(|lease| ExecutionTriple::starting_at(lease.0)).collect();
            let Some(triple) = pool.pick_free(&taken, &mut fastrand::Rng::new()) else {
                return Ok(Err(LeaseRefusal::PoolExhausted));
            };
            let Some(mut lease) = self.insert(&mut link, &request, triple, Some(slot)).await? else { continue };
            // No key keeps a runner that reads ahead from one that starts, so each looks again.
            let others = leases::rowcall_lease.filter(leases::trigger_name.eq(request.trigger));
            let others = others.filter(leases::first_id.ne(triple.first())).select((leases::slot, leases::token));
            let others = run!(link, |c| others.load::<(Option<i32>, String)>(c))?;
            drop(link);
            let has_its_turn = match slots {
                ConcurrencySlot::Among(_) => !others.iter().any(|(slot, _)| is_ahead(slot)),
                ConcurrencySlot::After(before) => others.iter().any(|(_, token)| *token == before.token),
            };
            lease.follows_unacknowledged = others.iter().any(|(slot, _)| slot.is_none());
            return if has_its_turn { Ok(Ok(lease)) } else { lease.release().await.map(|()| Err(LeaseRefusal::Busy)) };
        }
        Ok(Err(LeaseRefusal::Busy))
    }

    /// Leases this very triple, for its orphans, unless someone has it.
    pub async fn lease_triple(&self, request: LeaseRequest<'_>, triple: ExecutionTriple) -> Result<Option<Lease>> {
        if self.leases().await?.iter().any(|lease| triple.overlaps(ExecutionTriple::starting_at(lease.first_id))) {
            return Ok(None);
        }
        self.insert(&mut self.link().await?, &request, triple, None).await
    }

    async fn insert(
        &self,
        link: &mut LedgerConnection,
        request: &LeaseRequest<'_>,
        triple: ExecutionTriple,
        slot: Option<i32>,
    ) -> Result<Option<Lease>> {
        let row = LeaseRow {
            first_id: triple.first(),
            trigger_name: request.trigger.into(),
            slot,
            token: uuid::Uuid::now_v7().to_string(),
            expires_at: link.now().await? + millis(self.0.lease),
            source: request.source.into(),
            state: request.state.clone(),
            verdict: AckAction::Back.name().into(),
            row_count: 0,
            handed_over: false,
            tries: 0,
        };
        let won = inserted(run!(link, |c| diesel::insert_into(leases::rowcall_lease).values(&row).execute(c)))?;
        Ok(won.then(|| self.hold(&row, row.token.clone())))
    }

    /// Replaces the token of a lease that has not been renewed since `row` was read.
    pub async fn take_over(&self, row: &LeaseRow) -> Result<Option<ExpiredLease>> {
        let mut link = self.link().await?;
        let token = uuid::Uuid::now_v7().to_string();
        let expires_at = link.now().await? + millis(self.0.lease);
        let unchanged = leases::rowcall_lease
            .find(row.first_id)
            .filter(leases::token.eq(&row.token))
            .filter(leases::expires_at.eq(row.expires_at));
        let taken = (leases::token.eq(&token), leases::expires_at.eq(expires_at), leases::handed_over.eq(false));
        if run!(link, |c| diesel::update(unchanged).set(taken).execute(c))? == 0 {
            return Ok(None);
        }
        let lease = self.hold(row, token.clone());
        let own = parts::rowcall_lease_part.filter(parts::first_id.eq(row.first_id)).order(parts::part);
        let first = AckGroup {
            verdict: AckAction::named(&row.verdict),
            rows: row.row_count.unsigned_abs(),
            ..AckGroup::default()
        };
        let mut acknowledgement = Acknowledgement(vec![first]);
        let stored = run!(link, |c| own.select((parts::verdict, parts::data)).load::<(String, Vec<u8>)>(c))?;
        let (being_sent, judged): (Vec<_>, Vec<_>) = stored.into_iter().partition(|(verdict, _)| verdict == BEING_SENT);
        let being_sent = ChangeRefs::from_parts(being_sent.into_iter().map(|(_, data)| data).collect());
        for (verdict, data) in judged {
            let verdict = AckAction::named(&verdict);
            let items = ChangeRefs::from_parts(vec![data]);
            match acknowledgement.0.last_mut().filter(|last| last.verdict == verdict) {
                Some(last) => last.items.append(items),
                None => acknowledgement.0.push(AckGroup { verdict, items, rows: 0 }),
            }
        }
        Ok(Some(ExpiredLease { lease, acknowledgement, being_sent }))
    }

    /// Lets a trigger go on past a lapsed lease that this runner cannot acknowledge.
    pub async fn free_slot(&self, row: &LeaseRow) -> Result<()> {
        let mut link = self.link().await?;
        let unchanged = leases::rowcall_lease.find(row.first_id).filter(leases::expires_at.eq(row.expires_at));
        run!(link, |c| diesel::update(unchanged).set(leases::slot.eq(None::<i32>)).execute(c)).map(drop)
    }

    /// The rows that a trigger has dealt with but not yet acknowledged, with their leases' states.
    pub async fn unacknowledged(&self, trigger: &str) -> Result<Vec<(String, ChangeRefs)>> {
        let Some(mut link) = self.link_from_format(super::set_aside::FORMAT).await? else { return Ok(Vec::new()) };
        let own = leases::rowcall_lease.filter(leases::trigger_name.eq(trigger));
        let own = own.filter(leases::verdict.ne(AckAction::Back.name())).select((leases::first_id, leases::state));
        let mut all = Vec::new();
        for (first_id, state) in run!(link, |c| own.load::<(i64, String)>(c))? {
            let own = parts::rowcall_lease_part.filter(parts::first_id.eq(first_id));
            let data = own.filter(parts::verdict.ne(BEING_SENT)).select(parts::data);
            all.push((state, ChangeRefs::from_parts(run!(link, |c| data.load::<Vec<u8>>(c))?)));
        }
        Ok(all)
    }

    /// The rows that are parked should their firing not end well, which with `at-most-once` is all that are being sent.
    pub async fn about_to_be_parked(&self, trigger: &str) -> Result<ChangeRefs> {
        let Some(mut link) = self.link_from_format(super::set_aside::FORMAT).await? else {
            return Ok(ChangeRefs::default());
        };
        let own = leases::rowcall_lease.filter(leases::trigger_name.eq(trigger)).select(leases::first_id);
        let own = run!(link, |c| own.load::<i64>(c))?;
        let all = parts::rowcall_lease_part.filter(parts::first_id.eq_any(own));
        let data = all.filter(parts::verdict.eq(AckAction::Park.name())).select(parts::data);
        Ok(ChangeRefs::from_parts(run!(link, |c| data.load::<Vec<u8>>(c))?))
    }

    fn hold(&self, row: &LeaseRow, token: String) -> Lease {
        self.0.held.lock().expect("no panic under the lock").insert(token.clone(), row.trigger_name.clone());
        let lost = CancellationToken::new();
        let renewing = tokio::spawn(self.clone().keep_renewing(row.first_id, token.clone(), lost.clone()));
        Lease {
            ledger: self.clone(),
            triple: ExecutionTriple::starting_at(row.first_id),
            trigger: row.trigger_name.clone(),
            slot: row.slot,
            follows_unacknowledged: false,
            token,
            lost,
            _renewing: AbortOnDropHandle::new(renewing),
        }
    }

    async fn keep_renewing(self, first_id: i64, token: String, lost: CancellationToken) {
        let mut wait = self.0.lease / 3;
        loop {
            tokio::time::sleep(wait).await;
            let renewed = Box::pin(async { self.renew(&mut self.link().await?, first_id, &token).await });
            wait = match renewed.await {
                Ok(()) => self.0.lease / 3,
                Err(error) if error.fault == FaultKind::LeaseLost => return lost.cancel(),
                Err(_) => (self.0.lease / 10).min(Duration::from_secs(1)),
            };
        }
    }

    /// A lease that has lapsed but was not taken over is still its holder's.
    async fn renew(&self, link: &mut LedgerConnection, first_id: i64, token: &str) -> Result<()> {
        let expires_at = link.now().await? + millis(self.0.lease);
        let own =
            leases::rowcall_lease.find(first_id).filter(leases::token.eq(token)).filter(leases::handed_over.eq(false));
        match run!(link, |c| diesel::update(own).set(leases::expires_at.eq(expires_at)).execute(c))? {
            0 => Err(lease_lost()),
            _ => Ok(()),
        }
    }
}

fn lease_lost() -> Error {
    Error::new(FaultKind::LeaseLost, "the lease lapsed and another runner took it over")
}

impl Lease {
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Fails with `LeaseLost` unless the lease is still this holder's. Nine tenths of it are left afterwards.
    pub async fn confirm(&self) -> Result<()> {
        let mut link = self.ledger.link().await?;
        let first_id = self.triple.first();
        let own = leases::rowcall_lease.find(first_id).filter(leases::token.eq(&self.token));
        let expiry = own.filter(leases::handed_over.eq(false)).select(leases::expires_at);
        // A read spares the ledger a commit, and the locked rows the wait for it.
        match run!(link, |c| expiry.load::<i64>(c))?.pop() {
            Some(expiry) if expiry - link.now().await? > millis(self.ledger.0.lease) / 10 * 9 => Ok(()),
            _ => self.ledger.renew(&mut link, first_id, &self.token).await,
        }
    }

    /// For the history, should this runner die before it records their fate. That record replaces the note.
    pub async fn note_being_sent(&self, items: &ChangeRefs) -> Result<()> {
        let mut link = self.ledger.transaction().await?;
        let first_id = self.triple.first();
        self.ledger.renew(&mut link, first_id, &self.token).await?;
        // Below the numbers of the parts that have a verdict.
        for (part, data) in (i32::MIN..).zip(items.raw_parts()) {
            let row = (
                parts::first_id.eq(first_id),
                parts::part.eq(part),
                parts::verdict.eq(BEING_SENT),
                parts::data.eq(data),
            );
            run!(link, |c| diesel::insert_into(parts::rowcall_lease_part).values(row).execute(c))?;
        }
        link.commit().await
    }

    /// Confirms the lease and replaces what is recorded for it, within `link`'s transaction.
    pub(super) async fn store(&self, link: &mut LedgerConnection, acknowledgement: &Acknowledgement) -> Result<()> {
        let first_id = self.triple.first();
        let own = leases::rowcall_lease.find(first_id).filter(leases::token.eq(&self.token));
        let (verdict, rows) =
            acknowledgement.0.first().map_or((AckAction::Back, 0), |first| (first.verdict, first.rows));
        let recorded = (
            leases::verdict.eq(verdict.name()),
            leases::row_count.eq(rows as i64),
            leases::expires_at.eq(link.now().await? + millis(self.ledger.0.lease)),
        );
        if run!(link, |c| diesel::update(own).set(recorded).execute(c))? == 0 {
            return Err(lease_lost());
        }
        run!(link, |c| diesel::delete(parts::rowcall_lease_part.filter(parts::first_id.eq(first_id))).execute(c))?;
        let all = acknowledgement
            .0
            .iter()
            .flat_map(|portion| portion.items.raw_parts().iter().map(|data| (portion.verdict, data)));
        for (part, (verdict, data)) in (0..).zip(Vec::from_iter(all)) {
            let row = (
                parts::first_id.eq(first_id),
                parts::part.eq::<i32>(part),
                parts::verdict.eq(verdict.name()),
                parts::data.eq(data),
            );
            run!(link, |c| diesel::insert_into(parts::rowcall_lease_part).values(row).execute(c))?;
        }
        Ok(())
    }

    /// Records what is left to acknowledge, and lets the lease lapse after `delay`, for whichever
    /// runner finds it then. Unless `keep_slot`, the trigger goes on meanwhile.
    pub async fn hand_over(&self, left: &Acknowledgement, delay: Duration, keep_slot: bool) -> Result<()> {
        let mut link = self.ledger.transaction().await?;
        self.store(&mut link, left).await?;
        let handed = (
            leases::slot.eq(self.slot.filter(|_| keep_slot)),
            leases::expires_at.eq(link.now().await? + millis(delay)),
            leases::handed_over.eq(true),
            leases::tries.eq(leases::tries + 1),
        );
        run!(link, |c| diesel::update(leases::rowcall_lease.find(self.triple.first())).set(handed).execute(c))?;
        link.commit().await
    }

    /// Replaces all that acknowledging needs, and leaves the lease to recovery.
    pub async fn restate_and_lapse(&self, state: &str, handed_over: bool) -> Result<()> {
        let mut link = self.ledger.link().await?;
        let own = leases::rowcall_lease.find(self.triple.first()).filter(leases::token.eq(&self.token));
        let lapsed = (leases::state.eq(state), leases::expires_at.eq(0), leases::handed_over.eq(handed_over));
        run!(link, |c| diesel::update(own).set(lapsed).execute(c)).map(drop)
    }

    /// Gives the triple back to the pool. No row may carry it any more.
    pub async fn release(&self) -> Result<()> {
        let mut link = self.ledger.transaction().await?;
        let first_id = self.triple.first();
        let own = leases::rowcall_lease.find(first_id).filter(leases::token.eq(&self.token));
        if run!(link, |c| diesel::delete(own).execute(c))? == 1 {
            run!(link, |c| diesel::delete(parts::rowcall_lease_part.filter(parts::first_id.eq(first_id))).execute(c))?;
        }
        link.commit().await
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.ledger.0.held.lock().expect("no panic under the lock").remove(&self.token);
    }
}
