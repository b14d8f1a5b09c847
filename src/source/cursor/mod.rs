//! A cursor over columns that grow. The table is never written.

mod control;
mod diagnose;
mod position;
mod reader;
mod time;
mod typed;
mod view;
mod window;

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::time::Instant;

use async_trait::async_trait;

pub use control::UserPositionTable;

use super::roles::{Diagnose, Seek};
use super::{Backlog, BatchReader, Diagnosis, Source, SourceContext, TableSelection, stored};
use crate::config::{CursorSettings, StartPosition};
use crate::db::{Select, sql};
use crate::ledger::{Checkpoint, Gap, StoredDiagnosis, millis};
use crate::model::{ErrorContext, Finding, Key, Result};
use position::{CursorPosition, LateCommitRange, PART, PositionUpdate};
use typed::typed;
use view::{CursorTable, in_groups};

/// Each poll looks back over the newest stretches up to this many rows, and over one more.
const RECENT_ROWS: usize = 2000;
/// How many expired stretches get their last look in one firing.
const RETIRED_AT_ONCE: usize = 4;
/// A cursor that starts `now` watches for late rows among this many of the newest.
const SEED_ROWS: usize = 1000;

pub struct CursorSource {
    context: SourceContext,
    settings: CursorSettings,
    /// Kept between polls, so that an idle one reads no catalog.
    view: Mutex<Option<CursorTable>>,
    looks: Mutex<RecheckSchedule>,
    /// A position that is ahead of every row, and the lowest that the highest row has been since.
    lowest_behind: Mutex<Option<(i64, i64)>>,
    asked: Mutex<window::CachedHorizon>,
}

/// Which stretches are to be looked at next. Each gets a last look in any case, so this decides
/// only how soon a late row is found.
#[derive(Default)]
struct RecheckSchedule {
    last: Option<Instant>,
    /// The serial number of the older stretch that was looked at last.
    turn: i64,
    /// Those in which a late row was seen.
    dirty: HashSet<i64>,
}

impl CursorSource {
    pub fn new(context: SourceContext, settings: &CursorSettings) -> Self {
        Self {
            context,
            settings: settings.clone(),
            view: Mutex::default(),
            looks: Mutex::default(),
            lowest_behind: Mutex::default(),
            asked: Mutex::default(),
        }
    }

    async fn view(&self) -> Result<CursorTable> {
        CursorTable::resolve(&mut self.context.database.session().await?, &self.context, &self.settings).await
    }

    async fn control(&self, view: &CursorTable) -> Result<Option<UserPositionTable>> {
        let Some(name) = &self.settings.control else { return Ok(None) };
        UserPositionTable::resolve(&mut self.context.database.session().await?, name, view).await.map(Some)
    }

    async fn stored(&self, view: &CursorTable) -> Result<Option<CursorPosition>> {
        let name = &self.context.trigger.name;
        let Some(bytes) = self.context.ledger.position(name, PART).await? else { return Ok(None) };
        let position: CursorPosition = stored::decode(&bytes, name)?;
        // Where the ledger knows the position's table, `adopt` may have moved it to one of another name.
        let is_own = position.identity == view.identity()
            || position.identity.ends_with(&view.ordering()) && self.context.ledger.subject(name).await?.is_some();
        if is_own { Ok(Some(position)) } else { Err(stored::foreign(name)) }
    }

    async fn moving(&self, position: CursorPosition) -> Result<PositionUpdate> {
        Ok(PositionUpdate {
            position,
            now: self.context.ledger.now().await?,
            window: millis(self.settings.late_window),
            checkpoint: Checkpoint::default(),
        })
    }

    /// Takes the first position: the control table's, or else that of `cursor.start`. With neither, the rows that it
    /// passes over are a gap, as the ledger may have been lost.
    async fn start(
        &self,
        view: &CursorTable,
        control: Option<&UserPositionTable>,
        moving: &mut PositionUpdate,
    ) -> Result<()> {
        self.place(view, &self.settings.start, moving).await?;
        if let Some(control) = control
            && let Some(at) = control.read(&mut self.context.database.session().await?).await?
        {
            (moving.position.at, moving.position.stretches, moving.checkpoint) =
                (Some(at), Vec::new(), Checkpoint::default());
        } else if !self.settings.has_start && moving.position.at.is_some() {
            let cause =
                format!("the cursor had no position, and began after the newest row of {}", view.selection.table.name);
            moving.checkpoint.gaps.push(Gap::ended(&self.context.trigger.name, "unplaced", None, moving.now, &cause));
        }
        Ok(())
    }

    async fn place(&self, view: &CursorTable, start: &StartPosition, moving: &mut PositionUpdate) -> Result<()> {
        let session = &mut self.context.database.session().await?;
        moving.position = CursorPosition {
            identity: view.identity(),
            columns: (view.columns_digest(), 0),
            ..CursorPosition::default()
        };
        match start {
            StartPosition::Beginning => {}
            StartPosition::After(text) => {
                let parts = text.splitn(view.order.len(), ',').enumerate();
                let newest = view.newest(session, 1).await?.pop().map(|(place, _)| place.0).unwrap_or_default();
                let value = |(place, text): (usize, &str)| typed(&view.order[place], text.trim(), newest.get(place));
                let at = Key(parts.map(value).collect::<Result<_>>()?);
                session
                    .exists(&view.selection.table, view.after(Some(&at)), None)
                    .await
                    .doing(|| format!("trying the position `{text}`"))?;
                moving.position.at = Some(at);
            }
            StartPosition::Now => {
                let mut newest = view.newest(session, SEED_ROWS + 1).await?;
                moving.position.at = newest.get(SEED_ROWS).map(|(place, _)| place.clone());
                newest.retain(|(place, _)| Some(place) != moving.position.at.as_ref());
                let mut passed = Vec::new();
                for (place, version) in newest.into_iter().rev() {
                    moving.gather(&mut passed, place, version, view.is_numbered());
                }
                passed.into_iter().for_each(|passed| moving.pass(passed, None));
            }
        }
        Ok(())
    }

    /// The stretches for a routine look: all of them the first time, then the gaps, the newest,
    /// and the older ones in turn, so that a poll after a large drain stays cheap.
    fn routine<'a>(&self, position: &'a CursorPosition) -> Vec<&'a LateCommitRange> {
        let mut looks = self.looks.lock().expect("no panic under the lock");
        if looks.last.replace(Instant::now()).is_none() {
            return position.stretches.iter().collect();
        }
        let mut rows = 0;
        let (mut chosen, older): (Vec<&LateCommitRange>, Vec<_>) =
            position.stretches.iter().rev().partition(|stretch| {
                rows += stretch.rows;
                stretch.rows == 0 || rows <= RECENT_ROWS
            });
        let next = older.iter().find(|stretch| stretch.serial < looks.turn).or(older.first());
        looks.turn = next.map_or(0, |stretch| stretch.serial);
        chosen.extend(next);
        chosen
    }

    /// The stretches that a firing reads, oldest first.
    fn to_read<'a>(
        &self,
        position: &'a CursorPosition,
        closing: &HashSet<i64>,
        view: &CursorTable,
    ) -> Vec<&'a LateCommitRange> {
        let (last, mut serials) = {
            let looks = self.looks.lock().expect("no panic under the lock");
            (looks.last, looks.dirty.clone())
        };
        if last.is_none_or(|last| last.elapsed() >= self.context.trigger.interval) {
            serials.extend(self.routine(position).iter().map(|stretch| stretch.serial));
        }
        let (gaps, others): (Vec<_>, Vec<_>) = position
            .stretches
            .iter()
            .filter(|stretch| closing.contains(&stretch.serial))
            .partition(|stretch| stretch.rows == 0);
        let tied = position.stretches.last().filter(|_| view.selection.key.is_empty());
        serials.extend(
            gaps.into_iter().chain(others.into_iter().take(RETIRED_AT_ONCE)).chain(tied).map(|stretch| stretch.serial),
        );
        position.stretches.iter().filter(|stretch| serials.contains(&stretch.serial)).collect()
    }

    fn note(&self, stretches: &[&LateCommitRange], has_late_rows: bool) {
        let dirty = &mut self.looks.lock().expect("no panic under the lock").dirty;
        dirty.retain(|serial| !stretches.iter().any(|stretch| stretch.serial == *serial));
        dirty.extend(stretches.iter().filter(|_| has_late_rows).map(|stretch| stretch.serial));
    }

    async fn has_news(&self, view: &CursorTable) -> Result<bool> {
        let Some(position) = self.stored(view).await? else { return Ok(true) };
        let ahead = self
            .context
            .database
            .session()
            .await?
            .exists(&view.selection.table, view.after(position.at.as_ref()), view.order.first())
            .await;
        let now = self.context.ledger.now().await?;
        if ahead.doing(|| format!("polling {}", view.selection.table.name))?
            || !self.closing(view, &position, now).await?.is_empty()
        {
            return Ok(true);
        }
        for group in in_groups(&self.routine(&position)) {
            let mut late = false;
            let note = |_, is_late| {
                late |= is_late;
                Ok(ControlFlow::Continue(()))
            };
            view.read_late(&self.context, &position, &group, (Some(1), false), note).await?;
            self.note(&group, late);
        }
        let dirty = &self.looks.lock().expect("no panic under the lock").dirty;
        Ok(position.stretches.iter().any(|stretch| dirty.contains(&stretch.serial)))
    }
}

#[async_trait]
impl Source for CursorSource {
    fn context(&self) -> &SourceContext {
        &self.context
    }

    async fn poll(&self) -> Result<bool> {
        let kept = self.view.lock().expect("no panic under the lock").take();
        let view = match kept {
            Some(view) => view,
            None => self.view().await?,
        };
        let news = self.has_news(&view).await?;
        // After a firing the table may have other columns, and so its rows other digests.
        *self.view.lock().expect("no panic under the lock") = Some(view).filter(|_| !news);
        Ok(news)
    }

    async fn open(&self) -> Result<Box<dyn BatchReader + '_>> {
        let view = self.view().await?;
        let control = self.control(&view).await?;
        let rules = self.context.rules_in_turn(&view.selection.key)?;
        Ok(Box::new(reader::CursorReader { source: self, view, control, rules, checkpoint: None }))
    }

    async fn backlog(&self) -> Result<Backlog> {
        let view = self.view().await?;
        let filter = view.after(self.current(&view).await?.at.as_ref());
        Ok(Backlog {
            waiting: self.context.database.session().await?.count(&view.selection.table, &filter).await?,
            ..Backlog::default()
        })
    }

    async fn dated_ahead(&self, keys: &[Key]) -> Result<Vec<Key>> {
        let view = self.view().await?;
        let TableSelection { table, key, .. } = &view.selection;
        let Some(ahead) = view.dated_ahead().filter(|_| !key.is_empty() && !keys.is_empty()) else {
            return Ok(Vec::new());
        };
        let select = Select::new(table, key, sql!(table.dialect.keys_in(key, keys), " AND ", ahead));
        let found = self.context.database.session().await?.keys(&select).await?;
        Ok(found.into_iter().map(self.context.as_shown(key)).collect())
    }

    fn seeker(&self) -> Option<&dyn Seek> {
        Some(self)
    }
}

#[async_trait]
impl Diagnose for CursorSource {
    async fn diagnose(&self, _: &StoredDiagnosis) -> Result<Diagnosis> {
        self.diagnosis().await
    }

    async fn check(&self) -> Result<Vec<Finding>> {
        let view = self.view().await?;
        self.context.rules_in_turn(&view.selection.key)?;
        let control = self.control(&view).await?;
        self.current(&view).await?;
        let late_rows = self.late_rows(&view).await?;
        let unplaced = self.first_position(None).await?.is_some_and(|first| !first.gaps.is_empty());
        let session = &mut self.context.database.session().await?;
        view.selection.try_reading(session).await?;
        if let Some(control) = control {
            control.try_rights(session).await?;
        }
        let mut findings =
            Vec::from_iter(view.selection.table.missing_index(&view.order[0], "every poll reads the whole table"));
        for column in view.order.iter().filter(|column| column.nullable) {
            if session.exists(&view.selection.table, sql!(column.reference, " IS NULL"), None).await? {
                findings.push(Finding::warning(format!(
                    "some rows have no {}, and the cursor never sees those",
                    column.name
                )));
            }
        }
        findings.extend(unplaced.then(|| {
            Finding::warning(format!(
                "the cursor has no position, so its first run would skip the existing rows and open a gap; run `rowcall install {}` to start from now, or set `cursor.start` to choose where to start",
                self.context.trigger.name
            ))
        }));
        findings.push(Finding::note(format!("{late_rows}, and deletes are not seen")));
        Ok(findings)
    }
}

#[async_trait]
impl Seek for CursorSource {
    async fn position(&self) -> Result<Option<String>> {
        let view = self.view().await?;
        let shown = |at: Key| self.context.as_shown(&view.order)(at).to_string();
        Ok(self.stored(&view).await?.map(|position| position.at.map_or("beginning".into(), shown)))
    }

    async fn first_position(&self, start: Option<&StartPosition>) -> Result<Option<Checkpoint>> {
        let view = self.view().await?;
        let mut moving = self.moving(CursorPosition::default()).await?;
        match start {
            Some(start) => self.place(&view, start, &mut moving).await?,
            None if self.stored(&view).await?.is_some() => return Ok(None),
            None => self.start(&view, self.control(&view).await?.as_ref(), &mut moving).await?,
        }
        Ok(Some(Checkpoint { afresh: true, ..moving.finish() }))
    }

    /// Whoever runs `install` means it to begin now.
    async fn installed_position(&self) -> Result<Option<Checkpoint>> {
        Ok(self.first_position(None).await?.map(|first| Checkpoint { gaps: Vec::new(), ..first }))
    }

    /// It has nothing else installed, and so no diagnosis has given its table a baseline.
    async fn after_install(&self) -> Result<()> {
        Box::pin(super::diagnosis::keep(self, None)).await.map(drop)
    }
}

impl CursorSource {
    /// What becomes of a row that commits behind the cursor, in words.
    async fn late_rows(&self, view: &CursorTable) -> Result<String> {
        let window = self.settings.late_window.as_secs_f64();
        Ok(match self.transactions().await? {
            _ if self.settings.late_window.is_zero() => {
                "a row is missed if it is committed after the cursor has moved past its position".into()
            }
            Some(_) => format!(
                "a row is missed only if its transaction begins more than {window} s after the cursor has passed its place"
            ),
            None if view.is_numbered() => format!(
                "this user cannot see other transactions, so a row that commits more than {window} s late is found only if its key is in one of the newest {} holes in the numbering",
                window::KEPT_HOLES
            ),
            None => format!(
                "this user cannot see other transactions, so a row that commits more than {window} s after the cursor has passed its place is missed"
            ),
        })
    }

    /// The stored position, or the one that a first firing would take.
    async fn current(&self, view: &CursorTable) -> Result<CursorPosition> {
        if let Some(position) = self.stored(view).await? {
            return Ok(position);
        }
        let mut moving = self.moving(CursorPosition::default()).await?;
        self.start(view, self.control(view).await?.as_ref(), &mut moving).await?;
        Ok(moving.position)
    }
}
