//! Calls `alert.heartbeat-url` while the runner is well, so that a monitor notices when it is not.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::config::{AlertUrl, Config};
use crate::destination::notice;
use crate::engine::ActiveConfig;
use crate::ledger::Ledger;
use crate::operate;

/// Unless the lease is short.
const PERIOD: Duration = Duration::from_secs(60);
/// The triggers have had their first poll by then, so that a runner which starts broken is not taken for well.
const FIRST_WAIT: Duration = Duration::from_secs(5);

/// Returns when the runner has stopped.
pub async fn keep_beating(active: ActiveConfig) {
    let config = &active.0.config;
    if config.heartbeat.is_none() {
        return;
    }
    let ledger = Ledger::new(config);
    let period = PERIOD.min(config.lease * 2);
    let beating = async {
        sleep(FIRST_WAIT.min(period)).await;
        loop {
            let next = Instant::now() + period;
            match operate::why_not_ready(&active, &ledger).await {
                None => beat(config).await,
                Some(why) => tracing::warn!("no heartbeat is sent, as {why}"),
            }
            sleep_until(next).await;
        }
    };
    active.0.stop.run_until_cancelled(beating).await;
}

pub async fn beat(config: &Config) {
    if let Some(target) = &config.heartbeat
        && let Err(error) = notice::ping(target).await
    {
        tracing::error!("calling `{}`: {error}", AlertUrl::HEARTBEAT);
    }
}
