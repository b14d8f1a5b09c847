//! The destination of a watcher: it notes in the ledger which related rows have changed, for the trigger that holds them.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;

use super::payload::{PayloadLayout, PayloadSize, RelatedLink};
use super::{Destination, FiringRequest, FiringResult};
use crate::config::HolderSettings;
use crate::db::Database;
use crate::ledger::{Gap, RelatedChanges};
use crate::model::{Change, DestinationAnswer, Error, ErrorContext, Event, Finding, Key, Outcome, Result, Value};
use crate::spool::RowLayout;

pub struct HolderDestination {
    pub settings: HolderSettings,
    /// The watched one.
    pub database: Arc<Database>,
}

/// Where a layout has the columns that matter to the holder.
struct WatchedColumns {
    /// None if the layout is from before the link had its present columns.
    link: Option<Vec<usize>>,
    /// Those that the holder's payload depends on.
    sent: Vec<usize>,
}

impl HolderDestination {
    async fn link(&self) -> Result<RelatedLink> {
        let HolderSettings { holder, related } = &self.settings;
        let session = &mut self.database.session().await?;
        let table = session.table(&holder.tables()[0]).await?;
        let link = RelatedLink::resolve(related, session, Some(&table)).await;
        link.doing(|| format!("`related.{}` of {}", related.name, holder.name))
    }

    fn is_hidden(&self, column: &str) -> bool {
        self.settings.holder.rule_chain().any(|rules| rules.hides(Some(&self.settings.related.table), column))
    }

    fn columns(&self, link: &RelatedLink, layout: &RowLayout) -> Result<WatchedColumns> {
        let related = &self.settings.related;
        // The history and the ledger would have them.
        if let Some(hidden) = layout.key.iter().chain(&link.theirs).find(|column| self.is_hidden(&column.name)) {
            return Err(Error::setup(format!(
                "the changes to {} are known by {}, which is masked or excluded; take that rule or `related.{}.watch` away",
                related.table, hidden.name, related.name
            )));
        }
        let place_of = |name: &String| layout.names().position(|own| own == name);
        let link: Option<Vec<usize>> = link.theirs.iter().map(|column| place_of(&column.name)).collect();
        // An order may go by any column.
        let chosen = related.columns.as_ref().filter(|_| related.order_by.is_none());
        let chosen = chosen.and_then(|names| names.iter().map(|name| layout.place_of(name, "columns").ok()).collect());
        let mut sent: Vec<usize> = chosen.unwrap_or_else(|| (0..layout.columns.len()).collect());
        sent.extend(link.iter().flatten());
        Ok(WatchedColumns { link, sent })
    }
}

impl WatchedColumns {
    /// The link that the row had and the one that it has, unless the holder would see no difference. None stands for one
    /// that is not known.
    fn links_of(&self, change: &Change) -> Vec<Option<Key>> {
        let is_update = change.item.event == Event::Update;
        let is_same = |old: &Vec<Value>| {
            self.sent.iter().all(|place| old[*place] == change.values[*place] && old[*place] != Value::Absent)
        };
        if is_update && !change.partial && change.former_key.is_none() && change.old.as_ref().is_some_and(is_same) {
            return Vec::new();
        }
        let link_in = |row: Option<&Vec<Value>>| {
            Some(Key::pick(row?, self.link.as_ref()?)).filter(|link| !link.0.contains(&Value::Absent))
        };
        [Some(&change.values)].into_iter().chain(is_update.then_some(change.old.as_ref())).map(link_in).collect()
    }
}

#[async_trait]
impl Destination for HolderDestination {
    async fn check(&self, form: Option<&PayloadLayout>) -> Result<Vec<Finding>> {
        if let Some(form) = form {
            self.columns(&self.link().await?, &form.layout)?;
        }
        Ok(Vec::new())
    }

    async fn send(&self, firing: &FiringRequest<'_>) -> Result<Vec<FiringResult>> {
        let HolderSettings { holder, related } = &self.settings;
        let link = self.link().await?;
        let forms = &firing.contents.forms;
        let columns: Vec<_> = forms.iter().map(|form| self.columns(&link, &form.layout)).collect::<Result<_>>()?;
        let mut seen = HashSet::new();
        let mut links = Vec::new();
        let mut has_unknown = false;
        firing.contents.spool.replay(firing.places, |_, change| {
            for link in columns[change.table].links_of(change) {
                has_unknown |= link.is_none();
                links.extend(link.filter(|link| !link.0.contains(&Value::Null) && seen.insert(link.clone())));
            }
            Ok(true)
        })?;
        firing.confirm_lease().await?;
        let ledger = firing.lease.ledger();
        if has_unknown {
            let cause = format!(
                "a change to {} came without the columns that link it to {}",
                related.table,
                holder.table_name()
            );
            let watcher = &firing.contents.trigger().name;
            ledger.add_gap(&Gap::ended(watcher, "unlinked", None, ledger.now().await?, &cause)).await?;
        }
        if !links.is_empty() {
            let of =
                |links: &[Key]| RelatedChanges { relation: related.name.clone(), links: links.into(), after: None };
            let all = Vec::from_iter(links.chunks(RelatedChanges::MOST_LINKS).map(of));
            ledger.add_related_changes(&holder.name, &all).await?;
            ledger.call_for_requests(&holder.name).await?;
        }
        let size = PayloadSize { rows: firing.places.len(), bytes: 0 };
        Ok(FiringResult::of(size, DestinationAnswer::new(Outcome::Success, "")))
    }
}
