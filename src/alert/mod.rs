//! Tells a script or a URL of the problems that `status` shows.
//!
//! It works beside the firings, on a ledger connection of its own. An alert is recorded in one transaction with
//! the fact that it was told, so that one runner makes it. It stays in the ledger until it is delivered.

pub mod heartbeat;
mod message;
mod news;
mod outbox;
mod teller;

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use crate::engine::ActiveConfig;
use crate::ledger::Ledger;
use outbox::AlertOutbox;
use teller::AlertWatcher;

/// Between two looks, unless the lease is short.
const PERIOD: Duration = Duration::from_secs(5);

/// Returns when the runner has stopped.
pub async fn keep_telling((runner, triggers): ActiveConfig) {
    if runner.config.alerts.is_empty() {
        return;
    }
    let ledger = Ledger::new(&runner.config);
    let period = PERIOD.min(runner.config.lease / 6);
    let outboxes = AlertOutbox::all(&runner.config, &ledger);
    let mut teller = AlertWatcher::new(&runner, &triggers, &ledger, 2 * period);
    let looking = async {
        loop {
            sleep(period).await;
            let looked = teller.look().await;
            if let Some(item) = teller.about_the_ledger(looked.err()) {
                let alert = message::of_all(item, &triggers);
                outboxes.iter().for_each(|outbox| outbox.add_unrecorded(&alert));
            }
            outboxes.iter().for_each(AlertOutbox::wake);
        }
    };
    let sending = join_all(outboxes.iter().map(AlertOutbox::keep_sending));
    runner.stop.run_until_cancelled(async { tokio::join!(looking, sending) }).await;
}

/// After a single run, which has no time to see whether a problem lasts.
pub async fn tell_once((runner, triggers): &ActiveConfig) {
    if runner.config.alerts.is_empty() {
        return;
    }
    let ledger = Ledger::new(&runner.config);
    if let Err(error) = AlertWatcher::new(runner, triggers, &ledger, Duration::ZERO).look().await {
        tracing::error!("looking for what to alert of: {error}");
    }
    join_all(AlertOutbox::all(&runner.config, &ledger).iter().map(AlertOutbox::send_all)).await;
}
