//! `defaults.KEY`: for every trigger that can use the key and does not set it.

use std::collections::{HashMap, HashSet};

use super::files::PropertyValues;
use super::following::Captures;
use super::section::ConfigSection;
use super::{Config, SettingErrors, Trigger, trigger};

/// A trigger that sets one key of a group takes no default for the others.
const RIVALS: [&[&str]; 9] = [
    &["script", "http.url", "broker.url", "cache.url", "files.url", "copy.connection", "keep"],
    &["from", "keep"],
    &["from", "connection"],
    &["from", "source"],
    &["format", "template"],
    &["schedule", "interval"],
    &["schedule", "wake"],
    &["broker.password", "broker.password-file"],
    &["cache.password", "cache.password-file"],
];
/// To pass over one of these in silence would change what is promised.
const BINDING: [&str; 1] = ["delivery"];

pub struct Defaults {
    values: PropertyValues,
    /// Those that some trigger has a use for.
    used: HashSet<String>,
    /// Why one of the triggers could not use a key.
    obstacles: HashMap<String, String>,
}

impl Defaults {
    pub fn new(values: PropertyValues) -> Self {
        Self { values, used: HashSet::new(), obstacles: HashMap::new() }
    }

    /// The keys in `layered` that come from here.
    pub fn inherited(&self, layered: &PropertyValues) -> HashSet<String> {
        self.values.iter().filter(|(key, value)| layered.get(*key) == Some(value)).map(|(key, _)| key.clone()).collect()
    }

    /// A name with only one key of its own may be another's, misspelt.
    pub fn has_several_own(&self, layered: &PropertyValues) -> bool {
        layered.len() - self.inherited(layered).len() > 1
    }

    /// Captures are read before the triggers that may follow them.
    pub fn turn_of(&self, layered: &PropertyValues) -> (bool, bool) {
        let has_own_journal = layered.contains_key("keep") && !self.inherited(layered).contains("keep");
        (!has_own_journal, layered.contains_key("from"))
    }

    /// Reads a trigger, and again without the defaults that turn out not to go with its other settings.
    pub fn read_trigger(
        &mut self,
        name: &str,
        mut layered: PropertyValues,
        config: &Config,
        connections: &[String],
        captures: &Captures,
        problems: &SettingErrors,
    ) -> Option<Trigger> {
        let mut inherited = self.inherited(&layered);
        for rivals in RIVALS {
            if rivals.iter().any(|key| layered.contains_key(*key) && !inherited.contains(*key)) {
                self.used.extend(rivals.iter().map(ToString::to_string));
                layered.retain(|key, _| !(inherited.contains(key) && rivals.contains(&key.as_str())));
            }
        }
        loop {
            let found = problems.blank();
            let section = ConfigSection::new(format!("trigger.{name}."), layered.clone(), &config.folder, &found);
            let mut section = section.inheriting(inherited.clone());
            let trigger = Trigger::read(name, &mut section, config, connections, captures);
            let mut unusable = section.take_unusable();
            for (key, why) in unusable.extract_if(.., |(key, _)| BINDING.contains(&key.as_str())) {
                section.report(&key, format!("for the trigger {name}: {why}"));
            }
            if unusable.is_empty() {
                self.used.extend(section.asked().iter().filter(|key| self.values.contains_key(*key)).cloned());
                section.finish(trigger::KEYS);
                problems.absorb(found);
                return trigger;
            }
            for (key, why) in unusable {
                layered.shift_remove(&key);
                inherited.remove(&key);
                self.obstacles.insert(key, why);
            }
        }
    }

    /// Reports the keys that no trigger has a use for.
    pub fn finish(self, config: &Config, problems: &SettingErrors) {
        let mut section = ConfigSection::new("defaults.".into(), self.values, &config.folder, problems);
        for (key, why) in self.obstacles.iter().filter(|(key, _)| !self.used.contains(*key)) {
            section.reject(key, format!("no trigger can use it: {why}"));
        }
        for key in self.used.iter().chain(self.obstacles.keys()).map(String::as_str).chain(trigger::COMMON_KEYS) {
            section.text(key);
        }
        section.finish(trigger::KEYS);
    }
}
