//! One batch of a comparison: the changes of as many ranges as there is room and time for.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;

use super::deletes::DeleteLimit;
use super::stored::{Attempt, Pass};
use super::table::ComparedTable;
use super::walk::Walk;
use super::{CompareSource, MOST_UNWRITTEN, SLICE};
use crate::db::{Column, Table};
use crate::ledger::{Checkpoint, Lease};
use crate::model::{Change, ChangeRef, Commit, Key, Result, Row, SourceCapabilities, Value, digest};
use crate::source::{AckPlan, BatchBuilder, BatchReader, ReadQuery};
use crate::spool::RowLayout;

pub struct CompareReader<'a> {
    source: &'a CompareSource,
    table: ComparedTable<'a>,
    rules: SourceCapabilities,
    has_lease: bool,
    /// Once it is read, if it has anything to record.
    walk: Option<Walk<'a>>,
}

impl<'a> CompareReader<'a> {
    pub fn new(source: &'a CompareSource, table: ComparedTable<'a>, rules: SourceCapabilities) -> Self {
        Self { source, table, rules, has_lease: false, walk: None }
    }

    async fn walk(&self) -> Result<Walk<'a>> {
        Walk::resume(self.table.clone(), &self.source.settings.start).await
    }

    /// Without a lease it records nothing, and so goes on until it has found some change or is through.
    async fn fill(&self, walk: &mut Walk<'_>, limit: Option<usize>, sink: &mut BatchBuilder<'_>) -> Result<()> {
        let began = Instant::now();
        let of_backfill = Arc::new(Commit { is_backfill: true, ..Commit::default() });
        loop {
            let mut take = |key: Key, attempt: Attempt, values: Option<Row>| {
                let values = values.unwrap_or_else(|| self.table.key_alone(&key));
                let version = digest(&key.0) ^ u128::from(attempt.occasion);
                let before = sink.rows();
                let change = Change {
                    entry: Some(version),
                    partial: values.contains(&Value::Absent),
                    commit: attempt.is_backfill.then(|| of_backfill.clone()),
                    ..Change::new(ChangeRef::new(key, attempt.event, version), values)
                };
                sink.push(change).map(|_| sink.rows() > before)
            };
            let has_room = walk.step(&mut take).await? && Some(sink.rows()) != limit;
            let is_enough = began.elapsed() > SLICE || walk.unwritten_bytes() > MOST_UNWRITTEN;
            if walk.is_over() || !has_room || is_enough && (self.has_lease || sink.rows() > 0) {
                return Ok(());
            }
        }
    }

    async fn look(&self, limit: Option<usize>, sink: &mut BatchBuilder<'_>) -> Result<()> {
        let mut walk = self.walk().await?;
        let Pass { is_silent, deletes, .. } = walk.head.pass;
        let has_begun = !walk.head.pass.is_at_start();
        if is_silent {
            return Ok(());
        }
        self.fill(&mut walk, limit, sink).await?;
        if has_begun && sink.rows() == 0 {
            walk = self.walk().await?;
            walk.head.pass =
                Pass::new(if deletes.held().is_some() { deletes } else { DeleteLimit::free(walk.head.rows) });
            self.fill(&mut walk, limit, sink).await?;
        }
        sink.more = !walk.is_over();
        Ok(())
    }
}

#[async_trait]
impl BatchReader for CompareReader<'_> {
    fn layout(&self) -> RowLayout {
        RowLayout { may_lack_values: true, ..self.table.selection.layout() }
    }

    fn terms(&self) -> AckPlan {
        AckPlan::Position { control: None }
    }

    fn described(&self) -> Vec<&Table> {
        vec![&self.table.selection.table]
    }

    fn key(&self) -> Vec<Column> {
        self.table.selection.key.clone()
    }

    fn rules(&self) -> SourceCapabilities {
        self.rules
    }

    async fn claim(&mut self, _: &Lease, _: &ReadQuery<'_>) -> Result<()> {
        self.has_lease = true;
        Ok(())
    }

    async fn read(&mut self, pick: &ReadQuery<'_>, sink: &mut BatchBuilder<'_>) -> Result<()> {
        // A change that is set aside has its values with it.
        if pick.only.is_some() {
            return Ok(());
        } else if !self.has_lease {
            return self.look(pick.limit, sink).await;
        }
        let mut walk = self.walk().await?;
        let was_holding = walk.head.pass.deletes.held().is_some();
        self.source.pace().go_on(&mut walk);
        self.fill(&mut walk, pick.limit, sink).await?;
        let name = &self.source.context.trigger.name;
        if let Some(problem) = walk.head.pass.deletes.problem(name, self.table.name()).filter(|_| !was_holding) {
            tracing::warn!(trigger = name, "{problem}");
        }
        let has_news = walk.has_news() || !walk.is_over();
        let revision = if has_news { walk.last_revision } else { walk.head.revision };
        sink.more = !walk.is_over() || !self.source.pace().end(revision) || walk.wants_another_pass();
        self.walk = (has_news || sink.more).then_some(walk);
        Ok(())
    }

    fn before_sending(&mut self) -> Option<Checkpoint> {
        self.walk.as_mut()?.before_sending()
    }

    fn checkpoint(&mut self) -> Option<Checkpoint> {
        self.walk.as_ref().map(Walk::checkpoint)
    }

    fn checkpoint_after(&mut self, count: usize) -> Option<Checkpoint> {
        self.walk.as_ref().map(|walk| walk.checkpoint_after(count))
    }
}
