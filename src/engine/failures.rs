//! Capped back-off that logs the first failure and the recovery, not every try.

use std::time::{Duration, Instant};

use crate::ledger::Ledger;
use crate::model::{Error, FaultKind, Retry, backoff};

const FIRST_DELAY: Duration = Duration::from_millis(250);
const MAX_DELAY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct FailureTracker {
    trigger: Option<String>,
    /// What is at work, for all but a trigger.
    subject: String,
    trouble: Option<FailureStreak>,
    /// Whether the ledger is known to say that the trigger has no trouble.
    clear: bool,
}

struct FailureStreak {
    since: Instant,
    tries: u32,
    /// The last that was logged.
    logged: Option<(FaultKind, String)>,
    /// The last that the ledger has.
    noted: Option<String>,
}

impl FailureTracker {
    pub fn of(subject: impl Into<String>) -> Self {
        Self { subject: format!("{}: ", subject.into()), clear: true, ..Self::default() }
    }

    pub fn of_trigger(name: &str) -> Self {
        Self { trigger: Some(name.into()), ..Self::default() }
    }

    /// For one write to the ledger. One that is full may still have room for a note of that.
    pub fn of_write(trigger: &str) -> Self {
        Self { clear: true, ..Self::of_trigger(trigger) }
    }

    /// Returns how long to wait before the next try.
    pub async fn failed(&mut self, ledger: &Ledger, error: &Error) -> Duration {
        let trigger = self.trigger.as_deref();
        let subject = &self.subject;
        let message = error.to_string();
        let trouble =
            self.trouble.get_or_insert(FailureStreak { since: Instant::now(), tries: 0, logged: None, noted: None });
        trouble.tries += 1;
        // A lock that is in the way once or twice is no news, and an outage goes by many names.
        let passing = error.fault == FaultKind::Busy && trouble.tries < 3;
        let known = trouble.logged.as_ref().is_some_and(|(fault, logged)| {
            *fault == error.fault && (*fault == FaultKind::Outage || *logged == message)
        });
        if !passing && !known {
            match error.fault.retry() {
                Retry::Never => tracing::error!(
                    trigger,
                    "{subject}stopped: {message}; once the problem is mended, run `rowcall fire` or restart the runner to continue"
                ),
                _ => tracing::error!(trigger, "{subject}{message} (retrying)"),
            }
            trouble.logged = Some((error.fault, message.clone()));
        }
        if let Some(trigger) = trigger.filter(|_| !passing && trouble.noted.as_ref() != Some(&message)) {
            trouble.noted = ledger.set_trouble(trigger, Some(error)).await.ok().map(|()| message);
            self.clear = false;
        }
        backoff(FIRST_DELAY, MAX_DELAY, trouble.tries - 1)
    }

    /// True if there was trouble.
    pub async fn mended(&mut self, ledger: &Ledger) -> bool {
        let trigger = self.trigger.as_deref();
        let trouble = self.trouble.take();
        if let Some(FailureStreak { since, tries, logged: Some(_), .. }) = &trouble {
            tracing::info!(
                trigger,
                "{}recovered after {:.1} s and {tries} failed tries",
                self.subject,
                since.elapsed().as_secs_f64()
            );
        }
        if let Some(trigger) = trigger.filter(|_| !self.clear) {
            self.clear = ledger.set_trouble(trigger, None).await.is_ok();
        }
        trouble.is_some()
    }
}
