//! What a trigger's payload holds, and in which form.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::secret::read_text;
use super::section::{ConfigSection, path_in};
use super::{CacheMode, CsvFormulas, DestinationSettings, FileFormat};
use crate::model::{Identifier, TableName};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Table,
    Named,
    Field,
    Json,
}

/// What a template writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TemplateSyntax {
    Json,
    Xml,
    Csv,
}

impl TemplateSyntax {
    pub fn name(self) -> &'static str {
        ["json", "xml", "csv"][self as usize]
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct TemplateSettings {
    /// As written.
    pub name: String,
    pub text: String,
    pub syntax: TemplateSyntax,
    pub formulas: CsvFormulas,
}

#[derive(Debug, Clone, PartialEq)]
pub struct RelatedSettings {
    pub name: String,
    pub table: TableName,
    /// Its columns, each with the one of the trigger's rows that it must equal.
    pub on: Option<Vec<(Identifier, Identifier)>>,
    pub columns: Option<Vec<Identifier>>,
    pub order_by: Option<String>,
    /// Whether a change to one of its rows sends the row that holds it.
    pub is_watched: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PayloadSettings {
    /// With a template it is `Json`, in which shape the template gets the changes.
    pub format: Format,
    /// The root element of the `field` format.
    pub xml_root: String,
    /// A longer value goes to a file of its own.
    pub inline_limit: Option<u64>,
    pub template: Option<TemplateSettings>,
    pub nests_json: bool,
    /// Whether each change says when it was committed, and so on. A template is always told.
    pub has_metadata: bool,
    pub related: Vec<RelatedSettings>,
}

impl PayloadSettings {
    /// For a destination that takes no payload.
    pub(super) fn none(trigger: &str) -> Self {
        Self {
            format: Format::Json,
            xml_root: trigger.into(),
            inline_limit: None,
            template: None,
            nests_json: false,
            has_metadata: false,
            related: Vec::new(),
        }
    }

    pub(super) fn read(name: &str, section: &mut ConfigSection, destination: Option<&DestinationSettings>) -> Self {
        let is_journal = matches!(destination, Some(DestinationSettings::Journal(_)));
        let related = if is_journal { Vec::new() } else { RelatedSettings::read_all(section) };
        let mut shaping = Self { related, ..Self::none(name) };
        let cache_mode = destination.and_then(DestinationSettings::cache).map(|cache| cache.mode);
        let is_copy = matches!(destination, Some(DestinationSettings::Copy(_)));
        if let Some(files) = destination.and_then(DestinationSettings::files) {
            shaping.nests_json = files.format == FileFormat::Jsonl && section.flag("json.nested").unwrap_or(false);
            return shaping;
        } else if is_journal || is_copy || cache_mode == Some(CacheMode::Invalidate) {
            return shaping;
        }
        let folder = section.folder;
        shaping.template = section.parse("template", |name| TemplateSettings::load(folder, name));
        if let Some(template) = shaping.template.as_mut().filter(|template| template.syntax == TemplateSyntax::Csv) {
            template.formulas = section.word("csv.formulas").unwrap_or_default();
        }
        if !section.has("template") && cache_mode.is_none() {
            shaping.format = section.word("format").unwrap_or(Format::Table);
            shaping.inline_limit = section.bytes("inline-limit");
            shaping.has_metadata = section.flag("metadata").unwrap_or(false);
        }
        match shaping.format {
            Format::Field => shaping.xml_root = section.value("xml.root").unwrap_or(name.into()),
            Format::Json => shaping.nests_json = section.flag("json.nested").unwrap_or(false),
            _ => {}
        }
        if shaping.inline_limit.is_some() && !matches!(destination, None | Some(DestinationSettings::Script(_))) {
            section.reject("inline-limit", "only a script can read rowcall's files; remove the line");
        }
        shaping
    }

    /// As a receiver is told it.
    pub fn format_name(&self) -> &'static str {
        let built_in = ["table", "named", "field", "json"][self.format as usize];
        self.template.as_ref().map_or(built_in, |template| template.syntax.name())
    }

    pub fn content_type(&self) -> &'static str {
        match self.format_name() {
            "json" => "application/json",
            "csv" => "text/csv; charset=utf-8",
            _ => "application/xml; charset=utf-8",
        }
    }
}

impl TemplateSettings {
    fn load(folder: &Path, name: &str) -> Result<Self, String> {
        let lower = name.to_lowercase();
        let stem = [".j2", ".jinja", ".jinja2"].iter().find_map(|own| lower.strip_suffix(own)).unwrap_or(&lower);
        let syntax = [TemplateSyntax::Json, TemplateSyntax::Xml, TemplateSyntax::Csv]
            .into_iter()
            .find(|syntax| stem.rsplit_once('.').is_some_and(|(_, extension)| extension == syntax.name()))
            .ok_or("its name must end in .json, .xml or .csv, which says how values are escaped")?;
        let template = Self {
            name: name.into(),
            text: read_text(&path_in(folder, name)?)?,
            syntax,
            formulas: CsvFormulas::default(),
        };
        let mistake = minijinja::Environment::empty().template_from_str(&template.text).err();
        mistake.map_or(Ok(()), |error| Err(template.describe(&error))).map(|()| template)
    }

    pub fn describe(&self, error: &minijinja::Error) -> String {
        let line = error.line().map(|line| format!(", line {line}")).unwrap_or_default();
        let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
        format!("the template {}{line}: {}{detail}", self.name, error.kind())
    }
}

impl RelatedSettings {
    fn read_all(section: &mut ConfigSection) -> Vec<Self> {
        let mut names: Vec<String> = Vec::new();
        for name in section.keys().filter_map(|key| Some(key.strip_prefix("related.")?.split_once('.')?.0)) {
            if !names.iter().any(|known| known == name) {
                names.push(name.into());
            }
        }
        names.into_iter().filter_map(|name| Self::read(name, section)).collect()
    }

    fn read(name: String, section: &mut ConfigSection) -> Option<Self> {
        let key = |last: &str| format!("related.{name}.{last}");
        let is_word =
            name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        if !is_word || ["column", "old", "row"].contains(&name.as_str()) {
            section.reject(&key("table"), "choose a name that is one word, and not `column`, `old` or `row`");
        }
        let table = section.require(&key("table"), "order_lines").value(&key("table"));
        let on = section.shown(&key("on"), pairs);
        let columns = section.names(&key("columns"));
        let order_by = section.value(&key("order-by"));
        let is_watched = section.flag(&key("watch")).unwrap_or(false);
        Some(Self { table: table?, name, on, columns, order_by, is_watched })
    }
}

fn pairs(text: &str) -> Result<Vec<(Identifier, Identifier)>, String> {
    let pair = |pair: &str| {
        let names = Identifier::parse_list(pair, '=')?.try_into();
        let mend = "write `its_column = own_column`, with commas between several such pairs";
        names.map(|[theirs, own]: [Identifier; 2]| (theirs, own)).map_err(|_| mend.to_owned())
    };
    text.replace(" AND ", ",").replace(" and ", ",").split(',').map(pair).collect()
}
