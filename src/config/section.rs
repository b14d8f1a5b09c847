//! Typed reading of the keys under one prefix. A bad value is reported and read as absent, so
//! that one pass finds every mistake.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use config::ValueKind;
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned};

use super::SettingErrors;
use super::files::PropertyValues;
use super::problem::shortened;
use crate::model::{Identifier, did_you_mean, parse_duration};

const YEAR_SECONDS: f64 = 365.0 * 86_400.0;

/// Keys, by the settings that they are for.
pub type KeysByPurpose = [(&'static str, &'static [&'static str])];

pub struct ConfigSection<'a> {
    prefix: String,
    values: PropertyValues,
    asked: Vec<String>,
    /// The keys that come from `defaults.`, and those of them that were rejected, with the reason.
    inherited: HashSet<String>,
    unusable: RefCell<Vec<(String, String)>>,
    pub folder: &'a Path,
    problems: &'a SettingErrors,
}

impl<'a> ConfigSection<'a> {
    pub fn new(prefix: String, values: PropertyValues, folder: &'a Path, problems: &'a SettingErrors) -> Self {
        Self {
            prefix,
            values,
            asked: Vec::new(),
            inherited: HashSet::new(),
            unusable: RefCell::default(),
            folder,
            problems,
        }
    }

    pub fn inheriting(self, inherited: HashSet<String>) -> Self {
        Self { inherited, ..self }
    }

    pub fn take_unusable(&self) -> Vec<(String, String)> {
        self.unusable.take()
    }

    pub fn asked(&self) -> &[String] {
        &self.asked
    }

    pub fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    pub fn is_inherited(&self, key: &str) -> bool {
        self.inherited.contains(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    /// Where `key` is set, or else where the section begins.
    pub fn place(&self, key: &str) -> &str {
        let own = |key: &String| !self.inherited.contains(key);
        let value =
            self.values.get(key).or_else(|| self.values.iter().find(|(key, _)| own(key)).map(|(_, value)| value));
        value.and_then(|value| value.origin()).unwrap_or_default()
    }

    /// For a key that does not go with the other settings. That is no mistake in a default.
    pub fn reject(&self, key: &str, message: impl Into<String>) {
        match self.inherited.contains(key) {
            true => self.unusable.borrow_mut().push((key.into(), message.into())),
            false => self.report(key, message),
        }
    }

    /// Rejects those of `keys` that are set.
    pub fn refuse<'k>(&mut self, keys: impl IntoIterator<Item = &'k str>, why: &str) {
        for key in keys {
            if self.text(key).is_some() {
                self.reject(key, why);
            }
        }
    }

    /// For a value that is wrong in itself.
    pub fn report(&self, key: &str, message: impl Into<String>) {
        let prefix = if self.inherited.contains(key) { "defaults." } else { &self.prefix };
        self.problems.add(self.place(key), Some(&format!("{prefix}{key}")), message);
    }

    /// Reports `key` if it is absent. `example` shows a likely value.
    pub fn require(&mut self, key: &str, example: &str) -> &mut Self {
        if !self.has(key) {
            self.reject(key, format!("is missing; add a line such as `{}{key} = {example}`", self.prefix));
        }
        self
    }

    /// The value as it is, which may be empty.
    pub fn text(&mut self, key: &str) -> Option<String> {
        #[cfg(test)]
        super::manual::ASKED.with_borrow_mut(|asked| asked.insert(format!("{}{key}", self.prefix)));
        self.asked.push(key.into());
        match &self.values.get(key)?.kind {
            ValueKind::String(text) => Some(text.clone()),
            ValueKind::Array(pair) => pair.first().map(ToString::to_string),
            _ => None,
        }
    }

    /// The value before its variables were replaced, if it has any.
    pub fn as_written(&self, key: &str) -> Option<String> {
        let ValueKind::Array(pair) = &self.values.get(key)?.kind else { return None };
        pair.last().map(ToString::to_string)
    }

    /// Reads a value through `parse`, whose error must not repeat a secret.
    pub fn parse<T, E: Display>(&mut self, key: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
        let text = self.text(key)?;
        if text.is_empty() {
            self.report(key, "is empty; give a value or remove the line");
            return None;
        }
        parse(&text).map_err(|error| self.report(key, format!("{error}{}", likely_slip(&text)))).ok()
    }

    /// Like `parse`, with the value shown in the error.
    pub fn shown<T, E: Display>(&mut self, key: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
        self.parse(key, |text| parse(text).map_err(|error| format!("`{}`: {error}", shortened(text))))
    }

    pub fn value<T: FromStr<Err: Display>>(&mut self, key: &str) -> Option<T> {
        self.shown(key, str::parse)
    }

    pub fn number<T: FromStr + PartialOrd + Display>(&mut self, key: &str, range: RangeInclusive<T>) -> Option<T> {
        self.shown(key, |text| {
            let number = text.parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| format!("give a whole number from {} to {}", range.start(), range.end()))
        })
    }

    pub fn seconds(&mut self, key: &str, least: f64) -> Option<Duration> {
        self.shown(key, |text| {
            let time = parse_duration(text).filter(|time| (least..=YEAR_SECONDS).contains(&time.as_secs_f64()));
            time.ok_or_else(|| {
                format!("give seconds, or a time with its unit such as 250ms, 5m or 2h, from {least} s up to a year")
            })
        })
    }

    pub fn bytes(&mut self, key: &str) -> Option<u64> {
        self.shown(key, |text| {
            let size = text.parse::<bytesize::ByteSize>().ok().map(|size| size.0).filter(|size| *size > 0);
            size.ok_or("give a size above 0, such as 1000000 or 64 MiB")
        })
    }

    pub fn flag(&mut self, key: &str) -> Option<bool> {
        self.shown(key, |text| config::Value::from(text).try_deserialize().map_err(|_| "write true or false"))
    }

    /// One of an enum's fixed words, in any letter case.
    pub fn word<T: DeserializeOwned>(&mut self, key: &str) -> Option<T> {
        self.shown(key, word)
    }

    pub fn words<T: DeserializeOwned>(&mut self, key: &str) -> Option<Vec<T>> {
        self.shown(key, |text| {
            let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
            let words: Vec<T> = words.map(word).collect::<Result<_, _>>()?;
            if words.is_empty() { Err(UnknownWordError("give at least one".into())) } else { Ok(words) }
        })
    }

    pub fn names(&mut self, key: &str) -> Option<Vec<Identifier>> {
        self.shown(key, |text| Identifier::parse_list(text, ','))
    }

    pub fn path(&mut self, key: &str) -> Option<PathBuf> {
        let folder = self.folder;
        self.parse(key, |text| path_in(folder, text))
    }

    /// The keys that start with `prefix`, without it, and their values.
    pub fn family(&mut self, prefix: &str) -> Vec<(String, String)> {
        #[cfg(test)]
        super::manual::ASKED.with_borrow_mut(|asked| asked.insert(format!("{}{prefix}", self.prefix)));
        let names: Vec<String> =
            self.values.keys().filter_map(|key| key.strip_prefix(prefix)).map(String::from).collect();
        names
            .into_iter()
            .filter_map(|name| Some((self.text(&format!("{prefix}{name}"))?, name)))
            .map(|(value, name)| (name, value))
            .collect()
    }

    /// Leaves the other keys unreported, after a mistake on which their meaning depends.
    pub fn give_up(&mut self) {
        self.values.clear();
    }

    /// Reports the keys that nobody asked for. `known` are those that other settings would use.
    pub fn finish(self, known: &KeysByPurpose) {
        for key in self.values.keys().filter(|key| !self.asked.contains(key) && !self.inherited.contains(*key)) {
            let is_it =
                |known: &&str| known == key || known.strip_suffix("NAME").is_some_and(|family| key.starts_with(family));
            let message = if let Some((purpose, _)) = known.iter().find(|(_, keys)| keys.iter().any(is_it)) {
                format!("does nothing with the other settings; it is for {purpose}")
            } else if self.problems.is_full() {
                String::new()
            } else {
                format!("unknown key{}", self.mend_for(key, known))
            };
            self.reject(key, message);
        }
    }

    fn mend_for(&self, key: &str, known: &KeysByPurpose) -> String {
        let known = known.iter().flat_map(|(_, keys)| keys.iter().copied());
        let mut names: Vec<String> = self.asked.iter().map(String::as_str).chain(known).map(String::from).collect();
        if self.prefix.is_empty() {
            let tail = key.split_once('.').map_or("", |(_, tail)| tail);
            names.extend(
                ["trigger", "connection"]
                    .into_iter()
                    .filter(|_| tail.contains('.'))
                    .map(|group| format!("{group}.{tail}")),
            );
            names.push(format!("defaults.{tail}"));
        }
        names.sort();
        names.dedup();
        match did_you_mean(key, names.iter()) {
            hint if hint.is_empty() => "; remove it, or see docs/configuration.md for the keys".into(),
            hint => hint,
        }
    }
}

/// What may have spoilt a value that was refused.
fn likely_slip(text: &str) -> &'static str {
    if text.contains(" #") {
        " (a comment needs a line of its own)"
    } else if ['"', '\''].iter().any(|quote| text.starts_with(*quote) && text.ends_with(*quote)) {
        " (quotes are read as part of the value)"
    } else if text.contains(|c| ('！'..='～').contains(&c)) {
        " (it has full-width characters)"
    } else {
        ""
    }
}

pub fn path_in(folder: &Path, text: &str) -> Result<PathBuf, String> {
    if text.contains(char::is_control) {
        return Err("a backslash in this path was read as an escape, such as `\\t`; write `/` or `\\\\`".into());
    }
    Ok(folder.join(text))
}

fn word<T: DeserializeOwned>(text: &str) -> Result<T, UnknownWordError> {
    T::deserialize(StrDeserializer::new(&text.to_lowercase().replace(['_', ' '], "-")))
}

#[derive(Debug)]
struct UnknownWordError(String);

impl de::Error for UnknownWordError {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string())
    }

    fn unknown_variant(word: &str, expected: &'static [&'static str]) -> Self {
        Self(format!("choose from {}{}", expected.join(", "), did_you_mean(word, expected)))
    }
}

impl Display for UnknownWordError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UnknownWordError {}
