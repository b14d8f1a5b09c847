//! Payloads that a MiniJinja file writes.

mod escape;
mod exact;
mod rewrite;
mod values;

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, ErrorKind, State, UndefinedBehavior, Value as Object};
use serde::de::IgnoredAny;

use super::form::{PayloadColumn, PayloadWriter};
use super::meta::ChangeMetadata;
use super::related::RelatedTable;
use super::{BatchContents, PayloadLayout, PayloadSize};
use crate::config::{DestinationSettings, TemplateSettings, TemplateSyntax, Trigger};
use crate::db::ColumnKind;
use crate::model::{Change, ChangeIndexes, ChangeRef, Error, Event, FaultKind, Finding, Key, Result, Row, Value};
use values::TemplateRow;

const NAME: &str = "template";
/// A run may take so many of MiniJinja's steps, and one more for each byte that it is given. A step also
/// pays for 64 bytes that the template makes, which bounds its memory.
const STEPS: u64 = 1_000_000;
/// Changes that need more together go in several payloads.
const MAX_SHARED_STEPS: u64 = 4_000_000;
/// A run may write so many bytes, and so many more for each that it is given.
const OUTPUT_BYTES: u64 = 16 << 20;
const OUTPUT_FACTOR: u64 = 8;

/// Fails once it would hold more than `room` bytes.
struct BoundedBuffer {
    bytes: Vec<u8>,
    room: u64,
}

impl Write for BoundedBuffer {
    fn write(&mut self, more: &[u8]) -> std::io::Result<usize> {
        if (self.bytes.len() + more.len()) as u64 > self.room {
            return Err(std::io::ErrorKind::StorageFull.into());
        }
        self.bytes.write(more)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub struct Template {
    settings: TemplateSettings,
    environment: Environment<'static>,
    fields: Arc<[PayloadColumn]>,
    /// Each relation's name, and whether it is a parent.
    related: Vec<(Arc<str>, bool, Arc<[PayloadColumn]>)>,
}

struct TemplateError {
    message: String,
    /// Whether a made-up row would show it as well as a real one.
    is_of_form: bool,
    /// Whether it has run into a limit, which fewer changes may stay within.
    is_too_much: bool,
}

impl Template {
    pub(super) fn new(
        settings: &TemplateSettings,
        fields: &[PayloadColumn],
        relations: &[RelatedTable],
    ) -> Result<Self> {
        let mut environment = Environment::new();
        let syntax = settings.syntax;
        let formulas = settings.formulas;
        environment
            .set_syntax(SyntaxConfig::builder().keep_trailing_newline(true).build().expect("the default is valid"));
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_auto_escape_callback(move |_| AutoEscape::Custom(syntax.name().into()));
        environment.set_formatter(move |out, state, value| {
            Ok(out.write_str(&escape::escaped(state, syntax, formulas, value)?)?)
        });
        environment
            .add_filter("tojson", |state: &State, value: &Object| escape::to_json(state, value).map(Object::from));
        exact::add_to(&mut environment);
        if syntax == TemplateSyntax::Json {
            // Printing does it already.
            environment.add_filter("tojson", |value: Object| value);
        }
        rewrite::rewritten(&settings.text)
            .and_then(|text| environment.add_template_owned(NAME, text))
            .map_err(|error| Error::setup(settings.describe(&error)))?;
        let related =
            relations.iter().map(|own| (own.name.as_str().into(), own.is_parent, own.fields.as_slice().into()));
        Ok(Self { settings: settings.clone(), environment, fields: fields.into(), related: related.collect() })
    }

    /// What the template knows of one change.
    fn given<'a>(
        &self,
        form: &PayloadLayout,
        change: &Change,
        id: String,
        related: impl Iterator<Item = &'a [Row]>,
    ) -> Vec<(&'static str, Object)> {
        let related = self.related.iter().zip(related).map(|((name, is_parent, fields), rows)| {
            let mut rows = rows.iter().map(|row| TemplateRow::object(fields, row, Vec::new()));
            (name.clone(), if *is_parent { rows.next().into() } else { rows.collect() })
        });
        vec![
            ("row", TemplateRow::object(&self.fields, &change.values, related.collect())),
            ("old", change.old.as_ref().map(|old| TemplateRow::object(&self.fields, old, Vec::new())).into()),
            ("event", change.item.event.name().into()),
            ("id", id.into()),
            ("key", form.layout.own_key(&change.item.key).to_string().into()),
            ("table", form.table_name().into()),
            ("partial", change.partial.into()),
            ("meta", meta_of(ChangeMetadata::of(change, &form.layout))),
        ]
    }

    /// `bytes` is the size of the changes' values.
    fn render(&self, trigger: &Trigger, changes: &[Vec<(&str, Object)>], bytes: u64) -> Result<String, TemplateError> {
        let mut given = vec![("trigger", Object::from(&trigger.name))];
        match changes.first().filter(|_| trigger.sends_singly()) {
            Some(only) => given.extend(only.iter().cloned()),
            None => given.push(("table", trigger.table_name().into())),
        }
        given.push(("rows", changes.iter().map(|change| Object::from_pairs(change.iter().cloned())).collect()));
        let mut environment = self.environment.clone();
        environment.set_fuel(Some(if changes.len() > 1 { MAX_SHARED_STEPS.min(STEPS + bytes) } else { STEPS + bytes }));
        let mut output = BoundedBuffer { bytes: Vec::new(), room: OUTPUT_BYTES + OUTPUT_FACTOR * bytes };
        let template = environment.get_template(NAME);
        let rendered =
            template.and_then(|own| own.render_captured_to(Object::from_pairs(given), &mut output).map(drop));
        values::forget_digits();
        rendered.map_err(|error| self.mistake(trigger, &error))?;
        let text = String::from_utf8(output.bytes).expect("a template writes text");
        match (self.settings.syntax == TemplateSyntax::Json).then(|| serde_json::from_str::<IgnoredAny>(&text)) {
            Some(Err(error)) => Err(TemplateError {
                message: format!(
                    "the template {} writes what is not JSON ({error} of the result); look for a stray comma, and write `{{{{ row.name }}}}` without quotes, as it brings its own",
                    self.settings.name
                ),
                is_of_form: true,
                is_too_much: false,
            }),
            _ => Ok(text),
        }
    }

    fn mistake(&self, trigger: &Trigger, error: &minijinja::Error) -> TemplateError {
        let mut causes = std::iter::successors(Some(error), |own| std::error::Error::source(*own)?.downcast_ref());
        let limit = causes.find_map(|cause| match cause.kind() {
            ErrorKind::OutOfFuel => Some(format!("takes more than {STEPS} steps, and one for each byte of the row")),
            ErrorKind::WriteFailure => {
                Some(format!("writes more than {} MiB, and {OUTPUT_FACTOR} times the row's size", OUTPUT_BYTES >> 20))
            }
            _ => None,
        });
        if let Some(limit) = limit {
            let message = format!("the template {} {limit}, which is the limit", self.settings.name);
            return TemplateError { message, is_of_form: true, is_too_much: true };
        }
        use ErrorKind::{UndefinedError, UnknownFilter, UnknownFunction, UnknownMethod, UnknownTest};
        let is_of_form =
            matches!(error.kind(), UndefinedError | UnknownFilter | UnknownFunction | UnknownMethod | UnknownTest);
        let mut message = self.settings.describe(error);
        if error.kind() == UndefinedError {
            let names =
                self.fields.iter().map(|field| &*field.column.name).chain(self.related.iter().map(|own| &*own.0));
            let owner = if trigger.sends_singly() { "it is given" } else { "it is given `rows`, each with" };
            let names = Vec::from_iter(names.take(30)).join(", ");
            message += &format!("; {owner} `row` ({names}), `old` (which may be none), `event`, `id` and `meta`");
        }
        TemplateError { message, is_of_form, is_too_much: false }
    }

    pub(super) fn write(
        &self,
        contents: &BatchContents,
        places: &ChangeIndexes,
        max_bytes: u64,
        out: &mut dyn Write,
    ) -> Result<PayloadSize> {
        let trigger = contents.trigger();
        let mut changes = Vec::new();
        let mut bytes = 0;
        // For each change, the size of it and of those before.
        let mut totals = Vec::new();
        let mut absent = BTreeSet::new();
        if trigger.sends_singly() && places.is_empty() {
            return Ok(PayloadSize::default());
        }
        contents.spool.replay(places, |place, change| {
            let form = contents.form_of(change);
            let PayloadWriter::Template(own) = &form.writer else { unreachable!("a trigger has one format") };
            changes.push(own.given(
                form,
                change,
                contents.id_of(place, change),
                contents.related_to(change)?.into_iter(),
            ));
            bytes += contents.values_of(change).map(|value| value.size() as u64 + 8).sum::<u64>() + 24;
            totals.push(bytes);
            let lacking = own.fields.iter().zip(&change.values).filter(|(_, value)| **value == Value::Absent);
            absent.extend(lacking.map(|(field, _)| field.column.name.clone()));
            Ok(bytes <= max_bytes)
        })?;
        loop {
            let rendered = self.render(trigger, &changes, totals[..changes.len()].last().copied().unwrap_or(0));
            if changes.len() > 1 && rendered.as_ref().is_err_and(|mistake| mistake.is_too_much) {
                changes.truncate(changes.len().div_ceil(4));
                continue;
            }
            let text = rendered.map_err(|TemplateError { message, is_of_form, .. }| {
                // No row is to blame for what fails with any row.
                let fails_all = is_of_form && self.samples(&contents.forms[0]).all(|(_, tried)| tried.is_err());
                let message = if is_of_form && !absent.is_empty() { with_absent(message, &absent) } else { message };
                Error::new(if fails_all { FaultKind::Setup } else { FaultKind::Rejected }, message)
            })?;
            let size = PayloadSize { rows: changes.len(), bytes: text.len() as u64 };
            if size.bytes <= max_bytes || size.rows <= 1 {
                return Ok(out.write_all(text.as_bytes()).map(|()| size)?);
            }
            changes.truncate(((size.rows as u64 * max_bytes / size.bytes) as usize).max(1));
        }
    }

    /// What it makes of made-up rows, for each event that it is run for.
    fn samples(&self, form: &PayloadLayout) -> impl Iterator<Item = (Event, Result<String, TemplateError>)> {
        let related = Vec::from_iter(self.related.iter().map(|(.., fields)| [sample(fields), sample(fields)]));
        let has_body = |event: &&Event| !matches!(&form.trigger.destination, DestinationSettings::Http(http) if http.sends_no_body(**event));
        form.trigger.events.iter().filter(has_body).map(move |event| {
            let old = (form.layout.has_old && *event != Event::Insert).then(|| sample(&self.fields));
            let item = ChangeRef::new(form.layout.labelled(Key(vec![Value::Integer(1)])), *event, 0);
            let mut change = Change { old, ..Change::new(item, sample(&self.fields)) };
            if has_key_alone(*event, form) {
                let is_key = |field: &PayloadColumn| form.layout.key.iter().any(|own| own.name == field.column.name);
                let others = self.fields.iter().zip(&mut change.values).filter(|(field, _)| !is_key(field));
                others.for_each(|(_, value)| *value = Value::Absent);
                change.partial = change.values.contains(&Value::Absent);
            }
            let given = self.given(form, &change, uuid::Uuid::nil().to_string(), related.iter().map(|rows| &rows[..]));
            (*event, self.render(&form.trigger, &vec![given; if form.trigger.sends_singly() { 1 } else { 2 }], 0))
        })
    }

    pub(super) fn check(&self, form: &PayloadLayout) -> Option<Finding> {
        let (event, mistake) = self.samples(form).find_map(|(event, tried)| Some((event, tried.err()?)))?;
        let which = if has_key_alone(event, form) { " that has only its key" } else { "" };
        let message = format!("with a made-up {event}{which}, {}", mistake.message);
        Some(if mistake.is_of_form { Finding::error(message) } else { Finding::warning(message) })
    }
}

/// With no old values, nothing else is known of a row that is gone.
fn has_key_alone(event: Event, form: &PayloadLayout) -> bool {
    event == Event::Delete && form.layout.may_lack_values && !form.layout.has_old
}

fn with_absent(message: String, absent: &BTreeSet<String>) -> String {
    let names = Vec::from_iter(absent.iter().take(30).map(String::as_str)).join(", ");
    format!("{message}; but some changes have no value for {names}, so test for that with `is defined`")
}

/// What is not known is none, so that a template can print it.
fn meta_of(meta: ChangeMetadata) -> Object {
    Object::from_pairs([
        ("committed_at", Object::from(meta.committed_at)),
        ("position", meta.position.into()),
        ("transaction", meta.transaction.into()),
        ("changed", meta.changed.map(Object::from_iter).into()),
        ("backfill", meta.backfill.into()),
    ])
}

fn sample(fields: &[PayloadColumn]) -> Row {
    let value = |PayloadColumn { column, is_nested }: &PayloadColumn| match column.kind {
        _ if *is_nested => values::ANY_DOCUMENT,
        _ if column.is_numeric() => Value::Integer(1),
        ColumnKind::Boolean => Value::Bool(true),
        ColumnKind::Binary => Value::Bytes([1].into()),
        ColumnKind::Temporal => Value::text("2024-03-01T09:30:00"),
        ColumnKind::Utc | ColumnKind::Epoch => Value::text("2024-03-01T09:30:00Z"),
        _ => Value::text("1"),
    };
    fields.iter().map(value).collect()
}
