use super::*;
use crate::config::Config;
use crate::model::{ChangeIdentity, Event, Key, Value};

const NOW: i64 = 1_000_000;

struct PolicyCase {
    trigger: Trigger,
    rules: SourceCapabilities,
    trigger_state: TriggerState,
    past: SetAsideContext,
    labels: Vec<ChangeHeader>,
    is_retry: bool,
}

/// A batch of a shadow with a change for each of `keys`, under `settings`.
fn case(keys: &[i64], settings: &[&str]) -> PolicyCase {
    let config = Config::of_one_trigger(
        &[&["source = shadow", "table = t", "park = true", "max-attempts = 2"], settings].concat(),
    );
    let label = |(number, key): (u128, &i64)| {
        let item = ChangeRef::new(Key(vec![Value::Integer(*key)]), Event::Update, number);
        ChangeHeader {
            is_left_out: false,
            ordering_keys: vec![OrderingKey::of_key(&item.key)],
            item,
            stamp: Default::default(),
            unfit: None,
        }
    };
    PolicyCase {
        trigger: (*config.triggers["t"]).clone(),
        rules: SourceCapabilities {
            has_key: true,
            identity: ChangeIdentity::Sequence,
            progress: Progress::PerRow,
            remaining: StillInSource::All,
            can_set_aside: true,
            may_pass: true,
            has_watermark: true,
            reads_ahead: true,
            keeps_rows: false,
        },
        trigger_state: TriggerState::default(),
        past: SetAsideContext::default(),
        labels: (1..).zip(keys).map(label).collect(),
        is_retry: false,
    }
}

fn rejected(is_sure: bool) -> Receipt {
    Receipt::Rejected(Rejection { error: "no".into(), is_sure, after_successes: 0 })
}

impl PolicyCase {
    fn policy(&self) -> BatchPolicy<'_> {
        let Self { trigger, rules, trigger_state, past, is_retry, .. } = self;
        BatchPolicy { trigger, rules: *rules, trigger_state, past, is_retry: *is_retry, more: true, batch: 0 }
    }

    fn decide(&self, receipts: &[Receipt], ending: SendOutcome) -> BatchDecision {
        let mut ending = SendOutcome { now: NOW, ..ending };
        receipts.iter().enumerate().for_each(|(place, receipt)| ending.receipts.add_one(place, receipt.clone()));
        self.policy().decide(&self.labels, &ending)
    }

    fn by_position(mut self) -> Self {
        self.rules = SourceCapabilities {
            identity: ChangeIdentity::Key,
            progress: Progress::Offset,
            remaining: StillInSource::None,
            ..self.rules
        };
        self
    }

    fn with_record(mut self, place: usize, change: impl FnOnce(SetAsideChange) -> SetAsideChange) -> Self {
        self.past.own.insert(
            place,
            change(SetAsideChange { serial: 7, ..SetAsideChange::new(self.labels[place].item.clone(), 0) }),
        );
        self
    }
}

fn stopped(stop: StopReason) -> SendOutcome {
    SendOutcome { stop: Some(stop), ..SendOutcome::default() }
}

fn waits(decision: &BatchDecision) -> Vec<(u128, WaitsFor)> {
    decision.set_aside.iter().map(|record| (record.item.version, record.waits_for)).collect()
}

#[test]
fn a_later_change_of_a_refused_key_comes_again_after_it() {
    let receipts = [rejected(true), Receipt::Delivered, Receipt::Delivered];
    let decision = case(&[1, 2, 1], &[]).decide(&receipts, SendOutcome { successes: 1, ..SendOutcome::default() });
    assert_eq!(decision.verdicts, [AckAction::Failed, AckAction::Done, AckAction::Back]);
    assert_eq!(
        (waits(&decision), decision.backoff),
        (vec![(1, WaitsFor::Time), (3, WaitsFor::Turn)], Some(Backoff::CLEAR))
    );
}

#[test]
fn a_change_is_held_by_an_older_record_in_its_ordering_key_and_not_by_a_younger_one() {
    let mut case = case(&[1, 2, 3], &[]).with_record(2, |record| record);
    case.is_retry = true;
    case.past.heads = [(case.labels[0].ordering_keys[0], 3), (case.labels[2].ordering_keys[0], 9)].into();
    let (free, receipts) = case.policy().screen(&case.labels);
    assert_eq!((Vec::from_iter(free.iter()), receipts.each(3)[0]), (vec![2, 1], &Receipt::Held));
}

#[test]
fn a_failure_counts_only_if_it_is_sure_or_another_change_has_gone_through() {
    for (is_sure, successes, wait) in
        [(false, 4, WaitsFor::Time), (false, 5, WaitsFor::Person), (true, 4, WaitsFor::Person)]
    {
        let mut case = case(&[1], &[]).with_record(0, |record| SetAsideChange {
            failures: 1,
            attempts: 1,
            successes_seen: 4,
            ..record
        });
        (case.is_retry, case.trigger_state.successes) = (true, successes);
        let decision = case.decide(&[rejected(is_sure)], SendOutcome::default());
        assert_eq!(
            (waits(&decision), decision.set_aside[0].due_at, decision.backoff),
            (vec![(1, wait)], NOW + 20_000, None)
        );
    }
}

#[test]
fn a_key_that_fails_has_one_record_with_its_newest_state() {
    let decision = case(&[1, 1, 2], &[])
        .by_position()
        .decide(&[rejected(true), Receipt::Held, Receipt::Delivered], SendOutcome::default());
    assert_eq!((waits(&decision), decision.first_left), (vec![(2, WaitsFor::Time)], None));
}

#[test]
fn a_position_passes_only_what_is_delivered_or_recorded() {
    let receipts = [Receipt::Delivered, Receipt::Failed, Receipt::Delivered, Receipt::Unknown];
    let decision = case(&[1, 2, 3, 4], &[]).by_position().decide(&receipts, stopped(StopReason::Interrupted));
    assert_eq!((waits(&decision), decision.first_left), (vec![(2, WaitsFor::Time)], Some(3)));
}

#[test]
fn a_batch_that_stalls_gets_out_of_the_way_unblamed_unless_the_ledger_is_crowded() {
    for (is_crowded, records) in [(false, 3), (true, 1)] {
        let receipts = [rejected(false), Receipt::Failed, Receipt::Failed];
        let decision =
            case(&[1, 2, 3], &[]).decide(&receipts, SendOutcome { is_crowded, ..stopped(StopReason::Stalled) });
        assert!(decision.set_aside.len() == records && decision.set_aside.iter().all(|record| record.attempts == 0));
        assert_eq!(decision.backoff, Some(Backoff { failures: 1, delay: Duration::from_secs(10) }));
    }
}

#[test]
fn at_most_once_parks_what_may_have_arrived_and_keeps_what_cannot_have() {
    let case = case(&[1, 2, 3], &["delivery = at-most-once"]).by_position();
    let decision = case.decide(
        &[Receipt::Failed, Receipt::Unknown, Receipt::Unsent],
        SendOutcome { is_passed: true, ..stopped(StopReason::Failed) },
    );
    assert_eq!(waits(&decision), [(1, WaitsFor::Person), (2, WaitsFor::Person), (3, WaitsFor::Time)]);
}

#[test]
fn end_option_always_gives_up_what_failed_but_not_what_is_wanted_later() {
    let receipts = [Receipt::Failed, rejected(true), Receipt::Later("busy".into()), Receipt::Unsent];
    let decision = case(&[1, 2, 3, 4], &["end-option = always"]).decide(&receipts, SendOutcome::default());
    assert_eq!(decision.verdicts, [AckAction::Done, AckAction::Done, AckAction::Back, AckAction::Back]);
    assert_eq!((decision.given_up, decision.set_aside[0].attempts), (2, 0));
}

#[test]
fn retry_after_is_obeyed_whether_it_is_shorter_or_longer_than_the_interval() {
    for (asked, delay) in [(0, 1), (1, 1), (120, 120)] {
        let ending = SendOutcome { retry_after: Some(Duration::from_secs(asked)), ..stopped(StopReason::Declined) };
        assert_eq!(case(&[1], &[]).decide(&[Receipt::Unsent], ending).backoff.unwrap().delay.as_secs(), delay);
    }
}

#[test]
fn rows_that_cannot_be_acknowledged_apart_share_a_verdict() {
    let receipts = [Receipt::Delivered, Receipt::Delivered, rejected(true)];
    let mut case = case(&[1, 2, 1], &[]);
    case.rules = SourceCapabilities { identity: ChangeIdentity::Key, progress: Progress::PerKey, ..case.rules };
    assert_eq!(
        case.decide(&receipts, SendOutcome::default()).verdicts,
        [AckAction::Failed, AckAction::Done, AckAction::Failed]
    );
    case.rules = SourceCapabilities { progress: Progress::WholeBatch, can_set_aside: false, ..case.rules };
    assert_eq!(case.decide(&receipts, SendOutcome::default()).verdicts, [AckAction::Back; 3]);
}
