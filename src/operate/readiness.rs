//! Whether a runner is well, for `/readyz` and the heartbeat.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{LedgerOverview, ProblemKind};
use crate::db::pool::within;
use crate::engine::ActiveConfig;
use crate::ledger::Ledger;

const PATIENCE: Duration = Duration::from_secs(3);

/// It names nothing, as `/readyz` needs no token.
pub async fn why_not_ready((runner, triggers): &ActiveConfig, ledger: &Ledger) -> Option<&'static str> {
    let connections: BTreeSet<&String> = triggers.iter().map(|trigger| &trigger.connection).collect();
    // A trigger with a long interval would be slow to notice that its database is gone.
    let pings = connections.into_iter().map(|name| within(PATIENCE, runner.databases[name].ping()));
    let broken = async {
        let mut overview = LedgerOverview::read(ledger, &runner.config).await?;
        triggers.iter().for_each(|trigger| overview.attend(&trigger.name));
        let mut reports = triggers.iter().map(|own| overview.report(own, runner.outage_of(own).map(Err).as_ref()));
        Ok(reports.any(|report| report.has(ProblemKind::Broken)))
    };
    match tokio::join!(within(PATIENCE, broken), futures_util::future::try_join_all(pings)) {
        (Err(_), _) => Some("the ledger is unreachable"),
        (_, Err(_)) => Some("a database is unreachable"),
        (Ok(is_broken), Ok(_)) => is_broken.then_some("a trigger is broken"),
    }
}
