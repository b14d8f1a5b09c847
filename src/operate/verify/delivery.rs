//! Waits until all that has changed so far has reached the copy.

use std::time::{Duration, Instant};

use crate::model::{Error, Result};
use crate::source::{self, Source, Want};

const PATIENCE: Duration = Duration::from_secs(60);

pub async fn await_delivery(source: &dyn Source) -> Result<()> {
    let (ledger, name, began) = (&source.context().ledger, &source.context().trigger.name, Instant::now());
    let end = match source.as_log() {
        Some(log) => Some((log, log.end().await?)),
        None => None,
    };
    let successes = ledger.trigger_state(name).await?.0.successes;
    loop {
        let state = ledger.trigger_state(name).await?.0;
        let has_runner = ledger.has_runner(name).await?;
        let is_at_work = has_runner && !state.paused && source.context().trigger.schedule.is_none();
        let is_delivered = match &end {
            Some((log, end)) => {
                log.has_passed(end).await? || !has_runner && nothing_waits(source, state.has_set_aside).await?
            }
            // The second firing from now has begun after now, and has taken all there was.
            None => {
                state.successes >= successes + 2 && state.waiting_since.is_none()
                    || nothing_waits(source, state.has_set_aside).await?
            }
        };
        let is_retrying = ledger.set_aside_counts().await?.get(name).is_some_and(|counts| counts.queued > 0);
        if is_delivered && !is_retrying {
            return Ok(());
        } else if !is_at_work || began.elapsed() > PATIENCE {
            let why = if has_runner {
                format!("`rowcall status {name}` says why they do not move")
            } else {
                "no runner is up".into()
            };
            return Err(Error::setup(format!(
                "rows differ, but their changes may be among those that wait, and {why}; try again once they are delivered"
            )));
        } else if state.failures == 0 {
            ledger.call(name).await?;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn nothing_waits(source: &dyn Source, has_set_aside: bool) -> Result<bool> {
    let waits = source::peek(source, Want { limit: Some(1), has_set_aside, ..Want::default() }).await?;
    let context = source.context();
    Ok(waits.is_some_and(|spool| spool.is_empty()) && context.ledger.leases_of(&context.trigger.name).await?.is_empty())
}
