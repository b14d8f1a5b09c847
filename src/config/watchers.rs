//! `related.NAME.watch`: a further trigger, on the related table, that has the rows which hold its changes sent again.

use std::sync::Arc;

use super::section::ConfigSection;
use super::shaping::PayloadSettings;
use super::{
    DeliveryGuarantee, DestinationSettings, EndOption, RelatedSettings, RuleSettings, SettingErrors, SourceSettings,
    TableSettings, Trigger,
};
use crate::model::{Event, Identifier, TableName};

/// The destination of a watcher.
#[derive(Debug, Clone, PartialEq)]
pub struct HolderSettings {
    /// The trigger whose rows hold the related ones.
    pub holder: Arc<Trigger>,
    pub related: RelatedSettings,
}

/// Adds a watcher for each relation that asks for one.
pub(super) fn add(triggers: &mut Vec<Trigger>, problems: &SettingErrors) {
    let holders = triggers.iter().filter(|trigger| trigger.has_watchers()).cloned().map(Arc::new);
    for holder in Vec::from_iter(holders) {
        for related in holder.watched_relations() {
            let watcher = watcher_of(&holder, related);
            if triggers.iter().any(|other| other.name.eq_ignore_ascii_case(&watcher.name)) {
                let key = format!("trigger.{}.related.{}.watch", holder.name, related.name);
                let mend = format!("it needs the trigger name `{}`, which is taken; rename one", watcher.name);
                problems.add(&holder.place, Some(&key), mend);
            }
            triggers.push(watcher);
        }
    }
}

/// It captures as its holder does, but takes every change to its table, at once, and never gives one up.
fn watcher_of(holder: &Arc<Trigger>, related: &RelatedSettings) -> Trigger {
    let mut watcher = holder.origin().clone();
    watcher.name = format!("{}-{}", holder.name, related.name);
    let table = TableSettings::whole(related.table.clone());
    let suffix = format!("_{}", related.name.replace('-', "_"));
    match &mut watcher.source {
        SourceSettings::Log(log) => {
            log.tables = vec![related.table.clone()];
            log.table = Some(table);
            log.slot.iter_mut().chain(&mut log.publication).for_each(|name| *name += &suffix);
            log.server_id = None;
        }
        SourceSettings::Shadow(shadow) => {
            let name = Identifier::bare(format!("rowcall_{}", watcher.name.replace('-', "_")));
            let schema = if shadow.has_default_name { &related.table.schema } else { &shadow.shadow.schema };
            shadow.shadow = TableName { schema: schema.clone(), name };
            shadow.table = table;
            shadow.when = None;
        }
        _ => {}
    }
    watcher.capture.watch_columns = None;
    Trigger {
        place: holder.place.clone(),
        destination: DestinationSettings::Holder(HolderSettings { holder: holder.clone(), related: related.clone() }),
        rules: RuleSettings::default(),
        shaping: PayloadSettings::none(&watcher.name),
        events: Event::ALL.into(),
        events_are_narrowed: false,
        sends_schema: false,
        earlier_events: Event::ALL.into(),
        schedule: None,
        end_option: EndOption::OnSuccess,
        delivery: DeliveryGuarantee::AtLeastOnce,
        max_rows: Some(Trigger::DEFAULT_MAX_ROWS),
        max_row_bytes: Trigger::DEFAULT_MAX_ROW_BYTES,
        each_row: false,
        order_key: Vec::new(),
        max_rate: None,
        timeout: None,
        concurrency: 1,
        park: false,
        enabled: holder.enabled,
        owner: holder.owner.clone(),
        description: Some(format!("Has {} send a row again when its `{}` change", holder.name, related.name)),
        ..watcher
    }
}

impl Trigger {
    pub fn watched_relations(&self) -> impl Iterator<Item = &RelatedSettings> {
        self.shaping.related.iter().filter(|related| related.is_watched)
    }

    pub fn has_watchers(&self) -> bool {
        self.watched_relations().next().is_some()
    }

    /// For a watcher: the trigger that it serves.
    pub fn holder(&self) -> Option<&Trigger> {
        if let DestinationSettings::Holder(settings) = &self.destination { Some(&settings.holder) } else { None }
    }

    pub fn is_watcher_of(&self, holder: &Trigger) -> bool {
        self.holder().is_some_and(|own| own.name == holder.name)
    }

    pub(super) fn check_watching(&self, section: &ConfigSection) {
        let can_watch = match self.source.origin() {
            SourceSettings::Shadow(shadow) => shadow.managed,
            source => matches!(source, SourceSettings::Log(_)),
        };
        for related in self.watched_relations() {
            let key = format!("related.{}.watch", related.name);
            if !can_watch {
                section.reject(&key, "only `source = log` and a managed `shadow` can watch a second table");
            } else if !self.events.contains(&Event::Update) {
                section.reject(
                    &key,
                    "when a related row changes, the main row is sent again as an `update`; add that to `events`",
                );
            } else if !related.name.is_ascii() {
                section.reject(
                    &key,
                    "the relation's name becomes part of a trigger's name, so it must use only ASCII characters",
                );
            }
        }
    }
}

impl super::Config {
    pub fn watchers_of<'a>(&'a self, holder: &'a Trigger) -> impl Iterator<Item = &'a Arc<Trigger>> {
        holder.watched_relations().map(|related| &self.triggers[&format!("{}-{}", holder.name, related.name)])
    }
}
