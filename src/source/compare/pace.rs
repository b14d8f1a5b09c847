//! When one runner begins a pass, and when it has compared enough.

use std::time::Duration;

use tokio::time::Instant;

use super::stored::Pass;
use super::walk::Walk;

#[derive(Default)]
pub struct PassPace {
    /// When this runner began the pass that is under way.
    began: Option<Instant>,
    /// Someone waits for the changes up to then, which only a later pass has all of.
    wanted: Option<Instant>,
    is_single_run: bool,
    /// The ledger's revision with which the last pass is through, and when it ended.
    ended: Option<(u64, Instant)>,
    /// When a poll that was put off is to be made up for.
    pub put_off_until: Option<Instant>,
    /// Up to where a poll has found nothing, and in which revision.
    searched: Option<(u64, Pass)>,
}

impl PassPace {
    pub fn hurry(&mut self) {
        self.wanted.get_or_insert_with(Instant::now);
    }

    pub fn stop_at_present(&mut self) {
        self.is_single_run = true;
        self.hurry();
    }

    /// Whether no pass is due. The database gets half an interval between two, however long they take.
    pub fn rests(&mut self, walk: &Walk<'_>, interval: Duration) -> bool {
        self.put_off_until = None;
        let ended = self.ended.filter(|(revision, _)| *revision == walk.head.revision && self.wanted.is_none());
        let Some((_, ended_at)) = ended else { return false };
        self.put_off_until =
            Some(ended_at + interval / 2).filter(|until| !self.is_single_run && *until > Instant::now());
        self.is_single_run || self.put_off_until.is_some()
    }

    /// Spares `walk` what a poll has been through.
    pub fn go_on(&mut self, walk: &mut Walk<'_>) {
        self.put_off_until = None;
        if let Some((_, pass)) = self.searched.take().filter(|(revision, _)| *revision == walk.head.revision) {
            walk.head.pass = pass;
        }
        if walk.head.pass.is_at_start() {
            self.began = Some(Instant::now());
        }
    }

    pub fn note_search(&mut self, revision: u64, pass: Pass) {
        self.searched = Some((revision, pass));
    }

    /// False if another pass must follow at once.
    pub fn end(&mut self, revision: u64) -> bool {
        let is_enough = self.began.take().is_some_and(|began| self.wanted <= Some(began));
        if is_enough {
            (self.wanted, self.ended) = (None, Some((revision, Instant::now())));
        }
        is_enough
    }
}
