//! Which runners are up, and which triggers each has.

use std::time::Duration;

use diesel::{ExpressionMethods, Insertable, QueryDsl, Queryable};
use diesel_async::RunQueryDsl;

use super::link::run;
use super::schema::rowcall_runner::dsl as runners;
use super::{Ledger, millis};
use crate::model::Result;

#[derive(Debug, Clone, Queryable, Insertable)]
#[diesel(table_name = super::schema::rowcall_runner)]
pub struct RunnerRow {
    pub id: String,
    /// The host's name and the process ID.
    pub host: String,
    /// Names, between spaces.
    pub triggers: String,
    pub expires_at: i64,
}

/// A runner that fell silent stays on record for so long, unless another stops in order.
const REMEMBERED: i64 = 86_400_000;

impl RunnerRow {
    pub fn own_host() -> String {
        format!("{}:{}", crate::platform::host_name(), std::process::id())
    }

    pub fn has(&self, trigger: &str) -> bool {
        self.triggers.split(' ').any(|name| name == trigger)
    }

    /// When it last said that it is up.
    pub fn seen_at(&self, lease: Duration) -> i64 {
        self.expires_at - millis(lease)
    }

    /// By its own host's clock.
    pub fn started_at(&self) -> Option<i64> {
        let (seconds, nanoseconds) = uuid::Uuid::parse_str(&self.id).ok()?.get_timestamp()?.to_unix();
        Some(millis(Duration::new(seconds, nanoseconds)))
    }

    pub fn new<'a>(triggers: impl Iterator<Item = &'a str>) -> Self {
        Self {
            id: uuid::Uuid::now_v7().to_string(),
            host: Self::own_host(),
            triggers: triggers.collect::<Vec<_>>().join(" "),
            expires_at: 0,
        }
    }
}

impl Ledger {
    /// Says that `runner` is up, for the length of a lease.
    pub async fn announce(&self, runner: &RunnerRow) -> Result<()> {
        let mut link = self.link().await?;
        let now = link.now().await?;
        let expires_at = now + millis(self.0.lease);
        let own = runners::rowcall_runner.find(&runner.id);
        if run!(link, |c| diesel::update(own).set(runners::expires_at.eq(expires_at)).execute(c))? == 0 {
            run!(link, |c| diesel::delete(runners::rowcall_runner.filter(runners::expires_at.lt(now - REMEMBERED)))
                .execute(c))?;
            let row = RunnerRow { expires_at, ..runner.clone() };
            run!(link, |c| diesel::insert_into(runners::rowcall_runner).values(&row).execute(c))?;
        }
        Ok(())
    }

    pub async fn withdraw(&self, runner: &RunnerRow) -> Result<()> {
        let mut link = self.link().await?;
        let silent = runners::expires_at.lt(link.now().await? - 2 * millis(self.0.lease));
        let gone = runners::rowcall_runner.filter(runners::id.eq(&runner.id)).or_filter(silent);
        run!(link, |c| diesel::delete(gone).execute(c)).map(drop)
    }

    /// Whether one that is up has the trigger.
    pub async fn has_runner(&self, trigger: &str) -> Result<bool> {
        Ok(self.runners().await?.0.iter().any(|runner| runner.has(trigger)))
    }

    /// Those that are up, and those that fell silent, the latest first.
    pub async fn runners(&self) -> Result<(Vec<RunnerRow>, Vec<RunnerRow>)> {
        let mut link = self.link().await?;
        let now = link.now().await?;
        let all = run!(link, |c| runners::rowcall_runner.order(runners::expires_at.desc()).load::<RunnerRow>(c))?;
        Ok(all.into_iter().partition(|runner| runner.expires_at > now))
    }
}
