//! Reads properties files and `-D` as sources for the config crate, which layers them into one tree.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use config::{ConfigError, Map, Source, Value, ValueKind};
use java_properties::{LineContent, PropertiesIter};

use super::SettingErrors;
use super::backslashes::stray_backslashes;
use super::connection::DEFAULT_LEDGER;
use super::interpolate::interpolate;
use super::variables::SecretVariables;

const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_NAME_BYTES: usize = 100;
/// The place of a value from the command line.
const OVERRIDE: &str = "-D";

/// Values by key. Each has `FILE:LINE` as its origin, and is nil if it was already reported. One with
/// variables is a pair: as it reads, and as it was written.
pub type PropertyValues = Map<String, Value>;

/// Where a call's settings come from.
#[derive(Debug, Clone)]
pub struct ConfigInputs {
    pub path: PathBuf,
    /// Each is `KEY=VALUE`.
    pub overrides: Vec<String>,
}

pub struct PropertyTree {
    pub folder: PathBuf,
    /// False if a file could not be read.
    pub is_whole: bool,
    pub global: PropertyValues,
    pub defaults: PropertyValues,
    pub connections: Map<String, PropertyValues>,
    /// With the defaults under their own values.
    pub triggers: Map<String, PropertyValues>,
    pub variables: SecretVariables,
}

/// One layer's values, by group (`global`, `defaults`, `connection`, `trigger`), name and key.
#[derive(Debug, Clone, Default)]
struct PropertyLayer(Map<String, Map<String, PropertyValues>>);

impl PropertyLayer {
    /// Later layers override earlier ones, key by key.
    fn merged(layers: Vec<Self>) -> Result<Self, ConfigError> {
        let merged = config::Config::builder().add_source(layers).build()?.cache.into_table()?;
        let named = |group: Value| -> Result<Map<String, PropertyValues>, ConfigError> {
            group.into_table()?.into_iter().map(|(name, values)| Ok((name, values.into_table()?))).collect()
        };
        let groups = merged.into_iter().map(|(name, group)| named(group).map(|named| (name, named)));
        groups.collect::<Result<_, ConfigError>>().map(Self)
    }

    fn take(&mut self, group: &str) -> Map<String, PropertyValues> {
        self.0.swap_remove(group).unwrap_or_default()
    }

    /// Of a group that has no names.
    fn take_values(&mut self, group: &str) -> PropertyValues {
        self.take(group).swap_remove("").unwrap_or_default()
    }

    /// Takes out the keys that `-D` has given no value.
    fn drop_removed(&mut self) {
        let is_removed = |value: &Value| value.origin() == Some(OVERRIDE) && value.kind == "".into();
        self.0.values_mut().flat_map(Map::values_mut).for_each(|values| values.retain(|_, value| !is_removed(value)));
    }
}

impl Source for PropertyLayer {
    fn clone_into_box(&self) -> Box<dyn Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<PropertyValues, ConfigError> {
        let table = |values: PropertyValues| Value::new(None, ValueKind::Table(values));
        let group = |named: &Map<String, PropertyValues>| {
            table(named.iter().map(|(name, values)| (name.clone(), table(values.clone()))).collect())
        };
        Ok(self.0.iter().map(|(name, named)| (name.clone(), group(named))).collect())
    }
}

struct PropertiesReader<'a> {
    problems: &'a SettingErrors,
    /// Each key's value and place, for finding one that is given twice.
    seen: HashMap<(&'static str, String, String), (String, String)>,
    variables: SecretVariables,
}

pub fn read(inputs: &ConfigInputs, problems: &SettingErrors) -> Option<PropertyTree> {
    let report = |message: String| problems.add(inputs.path.display(), None, message);
    let (folder, paths) = list(&inputs.path).map_err(report).ok()?;
    let mut reader = PropertiesReader::new(problems);
    let mut layers = Vec::new();
    for path in &paths {
        match decode(path) {
            Ok(text) => layers.push(reader.parse(path, &text)),
            Err(message) => problems.add(path.display(), None, message),
        }
    }
    let is_whole = layers.len() == paths.len();
    layers.push(reader.overrides(&inputs.overrides));

    let mut all = PropertyLayer::merged(layers).map_err(|error| report(error.to_string())).ok()?;
    all.drop_removed();
    let global = all.take_values("global");
    let defaults = all.take_values("defaults");
    if !defaults.is_empty() {
        let under = all.0.get("trigger").into_iter().flat_map(Map::keys).map(|name| (name.clone(), defaults.clone()));
        let under = PropertyLayer(Map::from_iter([("trigger".to_owned(), under.collect())]));
        all = PropertyLayer::merged(vec![under, all]).map_err(|error| report(error.to_string())).ok()?;
    }
    if !global.contains_key("ledger.url")
        && !inputs.path.is_dir()
        && let Some(other) = names_ledger(&folder)
    {
        let message = format!(
            "on its own, this file would use another ledger than the one set in {}; pass the whole folder with --config {}, or set `ledger.url` in this file too",
            other.display(),
            folder.display()
        );
        problems.add(inputs.path.display(), Some("ledger.url"), message);
    }
    let connections = all.take("connection");
    let triggers = all.take("trigger");
    Some(PropertyTree { folder, is_whole, global, defaults, connections, triggers, variables: reader.variables })
}

/// The file that sets `ledger.url` for all of `folder`. One with triggers of its own may be a configuration
/// apart, which the default ledger beside it then shows.
fn names_ledger(folder: &Path) -> Option<PathBuf> {
    list(folder).ok()?.1.into_iter().find(|path| {
        let ignored = SettingErrors::default();
        let mut file = PropertiesReader::new(&ignored).parse(path, &decode(path).unwrap_or_default());
        let is_apart = file.0.contains_key("trigger") && folder.join(DEFAULT_LEDGER).exists();
        file.take_values("global").contains_key("ledger.url") && !is_apart
    })
}

fn list(path: &Path) -> Result<(PathBuf, Vec<PathBuf>), String> {
    let unreadable = |error: std::io::Error| {
        format!(
            "{error}; name a properties file or a folder of them with --config (the service's is /etc/rowcall), or write one with `rowcall init`"
        )
    };
    let absolute = std::path::absolute(path).map_err(unreadable)?;
    if !path.metadata().map_err(unreadable)?.is_dir() {
        return Ok((absolute.parent().unwrap_or(&absolute).into(), vec![path.into()]));
    }
    let mut paths = Vec::new();
    for entry in path.read_dir().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if name.ends_with(".properties") && !name.starts_with('.') {
            paths.push(entry.path());
        }
    }
    if paths.is_empty() {
        return Err("this folder has no *.properties file".into());
    }
    paths.sort();
    Ok((absolute, paths))
}

fn decode(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!(
            "the file is larger than the limit of {} MiB; split it into several in one folder",
            MAX_FILE_BYTES >> 20
        ));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        let line = text.lines().position(|line| line.contains(['\u{FFFD}', '\0'])).unwrap_or(0) + 1;
        return Err(format!("line {line} is not UTF-8; save the file as UTF-8"));
    }
    Ok(with_pairs_joined(&text))
}

/// Java writes a character beyond U+FFFF as two `\u` escapes, which the parser would take one by one.
fn with_pairs_joined(text: &str) -> String {
    let unit = |escape: &str| u16::from_str_radix(escape.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let pair = |rest: &str| {
        let joined = char::decode_utf16([unit(rest)?, unit(rest.get(6..)?)?]).next()?.ok();
        joined.filter(|character| character.len_utf16() == 2)
    };
    let mut result = String::new();
    let mut rest = text;
    while let Some(start) = rest.find('\\') {
        result.push_str(&rest[..start]);
        rest = &rest[start..];
        let length = match pair(rest) {
            Some(character) => {
                result.push(character);
                12
            }
            None => {
                let length = if rest.starts_with("\\\\") { 2 } else { 1 };
                result.push_str(&rest[..length]);
                length
            }
        };
        rest = &rest[length..];
    }
    result + rest
}

impl<'a> PropertiesReader<'a> {
    fn new(problems: &'a SettingErrors) -> Self {
        Self { problems, seen: HashMap::new(), variables: SecretVariables::default() }
    }

    fn overrides(&mut self, overrides: &[String]) -> PropertyLayer {
        let mut layer = PropertyLayer::default();
        let in_files = std::mem::take(&mut self.seen);
        let is_unset = |key: &str| {
            split(key).is_ok_and(|(group, name, field)| !in_files.contains_key(&(group, name.into(), field)))
        };
        for text in overrides {
            match text.split_once('=') {
                Some((key, value)) if value.trim().is_empty() && is_unset(key.trim()) => {
                    self.problems.add(OVERRIDE, Some(key.trim()), "no file sets it, so there is nothing to remove");
                }
                Some((key, value)) => self.add(&mut layer, OVERRIDE.into(), key.trim(), value),
                None => self.problems.add(OVERRIDE, None, "write KEY=VALUE, as in -D log.level=debug"),
            }
        }
        layer
    }

    fn parse(&mut self, path: &Path, text: &str) -> PropertyLayer {
        let mut file = PropertyLayer::default();
        let place = |line: usize| format!("{}:{line}", path.display());
        let stray = stray_backslashes(text);
        for line in &stray {
            let message =
                "a single backslash is an escape here, and would be lost; write `\\\\` for each, or `/` in a path";
            self.problems.add(place(*line), None, message);
        }
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
            match line {
                Ok(line) => {
                    let place = place(line.line_number());
                    if let LineContent::KVPair(key, value) = line.consume_content() {
                        self.add(&mut file, place, key.trim(), &value);
                    }
                }
                Err(error) if error.line_number().is_some_and(|line| stray.contains(&line)) => {}
                Err(error) => {
                    let message = "a `\\u` escape is broken; write the character itself, or `\\\\` for a backslash";
                    self.problems.add(place(error.line_number().unwrap_or(1)), None, message);
                }
            }
        }
        file
    }

    fn add(&mut self, file: &mut PropertyLayer, place: String, key: &str, raw: &str) {
        if key.is_empty() && raw.trim().is_empty() {
            return;
        }
        let report = |message: String| self.problems.add(&place, Some(key), message);
        let Ok((group, name, field)) = split(key).map_err(report) else {
            return;
        };
        let identity = (group, name.to_owned(), field.clone());
        if let Some((earlier, at)) = self.seen.get(&identity) {
            if earlier != raw.trim() {
                report(format!("is also set at {at}, to another value; remove one of the two"));
            }
            return;
        }
        self.seen.insert(identity, (raw.trim().into(), place.clone()));

        let value = interpolate(raw.trim(), |name| {
            std::env::var(name).ok().inspect(|value| self.variables.note(group, &field, name, value))
        });
        let kind = value.map_err(report).map_or(ValueKind::Nil, |text| match text == raw.trim() {
            true => text.into(),
            false => vec![text.trim(), raw.trim()].into(),
        });
        let values = file.0.entry(group.into()).or_default().entry(name.into()).or_default();
        values.insert(field, Value::new(Some(&place), kind));
    }
}

/// Splits a key into group, name and field. Only the user's own names keep their letter case.
fn split(key: &str) -> Result<(&'static str, &str, String), String> {
    let (first, rest) = key.split_once('.').unwrap_or((key, ""));
    if first.eq_ignore_ascii_case("defaults") {
        return Ok(("defaults", "", field_name(rest)));
    }
    let Some(group) = ["connection", "trigger"].into_iter().find(|group| first.eq_ignore_ascii_case(group)) else {
        return Ok(("global", "", key.to_lowercase()));
    };
    let (name, field) =
        rest.split_once('.').ok_or_else(|| format!("write `{group}.NAME.KEY = VALUE`, with no space in the key"))?;
    if name.is_empty() || name.len() > MAX_NAME_BYTES || !name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
    {
        return Err(format!(
            "a {group}'s name is made of letters, digits, `-` and `_`, at most {MAX_NAME_BYTES} bytes"
        ));
    }
    Ok((group, name, field_name(field)))
}

fn field_name(field: &str) -> String {
    match field.split_once('.') {
        Some((env, variable)) if env.eq_ignore_ascii_case("env") => format!("env.{variable}"),
        Some((related, rest))
            if related.eq_ignore_ascii_case("related")
                && let Some((name, last)) = rest.split_once('.') =>
        {
            format!("related.{name}.{}", last.to_lowercase())
        }
        _ => field.to_lowercase(),
    }
}
