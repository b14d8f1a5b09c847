//! One firing of a cursor: the rows that came late, then those ahead.

use std::ops::ControlFlow;

use async_trait::async_trait;

use super::Cursor;
use super::control::Control;
use super::position::Move;
use super::view::{Found, Read, View, in_groups};
use crate::db::Table;
use crate::ledger::Advance;
use crate::model::{Item, Result};
use crate::payload::Layout;
use crate::source::{Batch, Passing, Pick, Sink, Terms};

pub struct Step<'a> {
    pub source: &'a Cursor,
    pub view: View,
    pub control: Option<Control>,
    pub passing: Passing,
    pub advance: Option<Advance>,
}

impl Step<'_> {
    /// Also retires each expired stretch in which this last look leaves nothing unsent.
    async fn take_late(&self, moving: &mut Move, pick: &Pick<'_>, sink: &mut Sink) -> Result<()> {
        let position = moving.position.clone();
        let (mut taken, mut retired) = (Vec::new(), Vec::new());
        for group in in_groups(&self.source.to_read(&position, moving.now, &self.view)) {
            let mut found_any = false;
            let take = |found: Found| {
                found_any = true;
                let flow = if pick.skip.covers(&found.item) {
                    ControlFlow::Continue(())
                } else {
                    sink.push(&found.item, &found.values, None)?
                };
                taken.extend((!sink.more).then_some(found.item.version));
                Ok(flow)
            };
            self.view.read_late(&self.source.context, &position, &group, true, take).await?;
            self.source.note(&group, found_any);
            if sink.more {
                break;
            }
            retired.extend(group.iter().filter(|stretch| stretch.expires <= moving.now).map(|stretch| stretch.serial));
        }
        moving.note_late(&taken, self.has_key());
        moving.retire(&retired);
        Ok(())
    }

    async fn take_ahead(&self, moving: &mut Move, pick: &Pick<'_>, sink: &mut Sink) -> Result<()> {
        let (view, context) = (&self.view, &self.source.context);
        let mut passed = Vec::new();
        let read = Read { limit: pick.reach(), ..Read::of(view.after(moving.position.at.as_ref())) };
        let take = |found: Found| {
            let flow = if pick.skip.covers(&found.item) {
                ControlFlow::Continue(())
            } else {
                sink.push(&found.item, &found.values, None)?
            };
            if !sink.more {
                moving.gather(&mut passed, found.place, found.item.version, view.is_numbered());
            }
            Ok(flow)
        };
        view.read(&mut context.database.session().await?, read, take).await?;
        for passed in passed {
            // With no key, rows that tie across a batch's edge are found as late ones.
            if moving.window == 0 && self.has_key() {
                moving.position.at = Some(passed.last);
                continue;
            }
            let growing = match moving.growing() {
                Some(stretch) => context.ledger.position(&context.trigger.name, stretch.serial).await?,
                None => None,
            };
            moving.pass(passed, growing);
        }
        Ok(())
    }

    /// A suspect is behind the cursor, and is fetched by its key.
    async fn take_only(&self, only: &[Item], sink: &mut Sink) -> Result<()> {
        let selection = &self.view.selection;
        let session = &mut self.source.context.database.session().await?;
        for keys in Item::keys(only).chunks(selection.table.dialect.keys_per_statement(&selection.key)) {
            let read = Read::of(selection.narrowed(selection.table.dialect.keys_in(&selection.key, keys)));
            self.view.read(session, read, |found| sink.push(&found.item, &found.values, None)).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Batch for Step<'_> {
    fn layout(&self) -> Layout {
        self.view.selection.layout()
    }

    fn terms(&self) -> Terms {
        Terms::Position { control: self.control.clone() }
    }

    fn table(&self) -> Option<&Table> {
        None
    }

    fn described(&self) -> Vec<&Table> {
        vec![&self.view.selection.table]
    }

    fn has_key(&self) -> bool {
        !self.view.selection.key.is_empty()
    }

    fn passing(&self) -> Passing {
        self.passing
    }

    async fn read(&mut self, pick: &Pick<'_>, sink: &mut Sink) -> Result<()> {
        if let Some(only) = pick.only {
            return self.take_only(only, sink).await;
        }
        let stored = self.source.stored(&self.view).await?;
        let mut moving = self.source.moving(stored.clone().unwrap_or_default()).await?;
        if stored.is_none() {
            // Its digests are not in the ledger yet, so there is nothing to look back at.
            self.source.start(&self.view, self.control.as_ref(), &mut moving).await?;
        } else {
            self.take_late(&mut moving, pick, sink).await?;
        }
        let unchanged_columns = moving.position.columns.0 == self.view.columns_digest();
        if !unchanged_columns {
            moving.position.columns = (self.view.columns_digest(), moving.position.serial + 1);
        }
        if !sink.more {
            self.take_ahead(&mut moving, pick, sink).await?;
        }
        self.advance = (stored.as_ref() != Some(&moving.position)).then(|| moving.finish());
        Ok(())
    }

    fn advance(&mut self) -> Option<Advance> {
        self.advance.take()
    }
}
