//! A table in memory, for the engine's simulation. Each thread has one, and each step on it takes time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;

use super::roles::Diagnose;
use super::{AckPlan, Backlog, BatchBuilder, BatchReader, Diagnosis, ReadQuery, Source, SourceContext};
use crate::db::Column;
use crate::ledger::{Checkpoint, Lease, StoredDiagnosis};
use crate::model::Progress;
use crate::model::{
    AckAction, Acknowledgement, Change, ChangeIdentity, ChangeRef, Error, Event, Finding, Key, Result,
    SourceCapabilities, Value,
};
use crate::spool::RowLayout;

#[derive(Default)]
pub struct SimulatedTable {
    /// The key of each change that the table has, by the change's number.
    pub keys: BTreeMap<i64, i64>,
    pub is_down: bool,
}

impl SimulatedTable {
    /// Makes the last of the changes whose keys are `written`.
    pub fn write(&mut self, kind: SimulatedKind, written: &[i64]) {
        let key = written[written.len() - 1];
        self.keys.retain(|_, other| *other != key || kind.keeps_every_write());
        self.keys.insert(written.len() as i64, key);
    }
}

thread_local! {
    pub static ROWS: RefCell<SimulatedTable> = RefCell::default();
}

/// Rows with this in common agree in `order-key`.
pub fn customer_of(key: i64) -> i64 {
    key % 3
}

fn change(item: ChangeRef, number: i64, key: i64) -> Change {
    Change::new(item, [number, customer_of(key)].map(Value::Integer).into())
}

async fn step() -> Result<()> {
    tokio::time::sleep(Duration::from_millis(30)).await;
    if ROWS.with_borrow(|rows| rows.is_down) { Err(Error::outage("the database is down")) } else { Ok(()) }
}

pub async fn acknowledge(lease: &Lease, acknowledgement: &mut Acknowledgement) -> Result<bool> {
    step().await?;
    lease.confirm().await?;
    for portion in acknowledgement.0.iter().filter(|portion| portion.verdict == AckAction::Done) {
        for part in portion.items.parts() {
            ROWS.with_borrow_mut(|rows| {
                part.iter().flatten().for_each(|item| _ = rows.keys.remove(&(item.version as i64)))
            });
        }
    }
    step().await.map(|()| true)
}

/// The source that it behaves like. Between them they have every kind of [`Progress`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SimulatedKind {
    Shadow,
    Queue,
    Cursor,
    Log,
    /// A status column whose `key-columns` are not unique.
    SharedKeys,
    /// A status column with no key.
    Keyless,
}

impl SimulatedKind {
    pub const ALL: [Self; 6] = [Self::Shadow, Self::Queue, Self::Cursor, Self::Log, Self::SharedKeys, Self::Keyless];

    /// Whether a write is a row of its own, and leaves the earlier ones of its key.
    pub fn keeps_every_write(self) -> bool {
        !matches!(self, Self::Queue | Self::Cursor)
    }

    fn has_position(self) -> bool {
        matches!(self, Self::Cursor | Self::Log)
    }

    fn rules(self, context: &SourceContext) -> Result<SourceCapabilities> {
        let per_row = context.rules(&[()])?;
        let in_turn = context.rules_in_turn(&[()])?;
        Ok(match self {
            Self::Shadow => SourceCapabilities { identity: ChangeIdentity::Sequence, reads_ahead: true, ..per_row },
            Self::Queue => SourceCapabilities { reads_ahead: true, ..per_row },
            Self::Cursor => in_turn,
            Self::Log => SourceCapabilities {
                identity: ChangeIdentity::Sequence,
                keeps_rows: true,
                reads_ahead: true,
                can_set_aside: in_turn.may_pass,
                ..in_turn
            },
            Self::SharedKeys => {
                SourceCapabilities { identity: ChangeIdentity::KeyAlone, progress: Progress::PerKey, ..per_row }
            }
            Self::Keyless => SourceCapabilities { progress: Progress::WholeBatch, ..context.rules::<()>(&[])? },
        })
    }
}

pub struct SimulatedSource {
    pub context: SourceContext,
    pub kind: SimulatedKind,
}

struct SimulatedReader<'a> {
    context: &'a SourceContext,
    kind: SimulatedKind,
    rules: SourceCapabilities,
    checkpoint: Option<Checkpoint>,
}

impl SimulatedSource {
    async fn position(context: &SourceContext) -> Result<i64> {
        let stored = context.ledger.position(&context.trigger.name, 0).await?;
        stored.map_or(Ok(0), |bytes| super::stored::decode(&bytes, ""))
    }
}

#[async_trait]
impl Source for SimulatedSource {
    fn context(&self) -> &SourceContext {
        &self.context
    }

    async fn poll(&self) -> Result<bool> {
        let at = Self::position(&self.context).await?;
        Ok(ROWS.with_borrow(|rows| rows.keys.keys().any(|number| *number > at)))
    }

    async fn open(&self) -> Result<Box<dyn BatchReader + '_>> {
        let rules = self.kind.rules(&self.context)?;
        Ok(Box::new(SimulatedReader { context: &self.context, kind: self.kind, rules, checkpoint: None }))
    }

    async fn backlog(&self) -> Result<Backlog> {
        Ok(Backlog { waiting: ROWS.with_borrow(|rows| rows.keys.len() as u64), ..Backlog::default() })
    }
}

#[async_trait]
impl Diagnose for SimulatedSource {
    async fn diagnose(&self, _: &StoredDiagnosis) -> Result<Diagnosis> {
        Ok(Diagnosis::default())
    }

    async fn check(&self) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }
}

#[async_trait]
impl BatchReader for SimulatedReader<'_> {
    fn layout(&self) -> RowLayout {
        RowLayout::of(&["number", "customer"].map(Column::for_tests))
    }

    fn terms(&self) -> AckPlan {
        if self.kind.has_position() { AckPlan::Position { control: None } } else { AckPlan::Simulated }
    }

    fn key(&self) -> Vec<Column> {
        Vec::new()
    }

    fn rules(&self) -> SourceCapabilities {
        self.rules
    }

    async fn read(&mut self, pick: &ReadQuery<'_>, sink: &mut BatchBuilder<'_>) -> Result<()> {
        step().await?;
        let at = match pick.after.and_then(|before| before.part(0)) {
            Some(bytes) => super::stored::decode(bytes, "")?,
            None => SimulatedSource::position(self.context).await?,
        };
        let moves = self.kind.has_position() && pick.only.is_none();
        let mut rows = ROWS.with_borrow(|rows| rows.keys.clone());
        rows.retain(|number, _| !self.kind.has_position() || (*number > at) == moves);
        let has_key = self.rules.has_key;
        let item_of = |number: i64, key: i64| {
            let key = Key(Vec::from_iter(has_key.then_some(Value::Integer(key))));
            ChangeRef::new(key, Event::Update, number.unsigned_abs().into())
        };
        if self.kind == SimulatedKind::SharedKeys && pick.only.is_none() {
            // The rows of one key go together, however many that makes.
            rows.retain(|number, key| !pick.skip.covers(&item_of(*number, *key)));
            let first = Vec::from_iter(rows.values().copied().take(pick.limit.unwrap_or(usize::MAX)));
            let waiting = rows.len();
            rows.retain(|_, key| first.contains(key));
            sink.lift_limits();
            for (number, key) in &rows {
                sink.push(change(item_of(*number, *key), *number, *key)).map(drop)?;
            }
            sink.more = rows.len() < waiting;
            return Ok(());
        }
        for (number, key) in rows {
            if sink.push(change(item_of(number, key), number, key))?.is_break() || sink.more {
                break;
            }
            self.checkpoint =
                moves.then(|| Checkpoint { put: vec![(0, super::stored::encode(&number))], ..Checkpoint::default() });
        }
        Ok(())
    }

    fn checkpoint(&mut self) -> Option<Checkpoint> {
        self.checkpoint.clone()
    }
}
