//! A trigger's `format`, `template`, `json.nested` and `related`, resolved in the catalog.

use std::sync::Arc;

use super::Encoder;
use super::json::{JsonEncoder, JsonShape};
use super::related::RelatedTable;
use super::template::Template;
use super::xml::XmlEncoder;
use crate::config::{Format, Trigger};
use crate::db::{Column, Database, Session, Table};
use crate::model::{ErrorContext, Finding, Result};
use crate::spool::RowLayout;

pub(super) enum PayloadWriter {
    Encoder(Box<dyn Encoder>),
    Template(Box<Template>),
}

/// A column as a payload has it.
#[derive(Debug, Clone)]
pub(super) struct PayloadColumn {
    pub column: Column,
    /// Whether its text is written as the JSON that it holds.
    pub is_nested: bool,
}

pub struct PayloadLayout {
    pub trigger: Arc<Trigger>,
    pub layout: RowLayout,
    pub(super) fields: Vec<PayloadColumn>,
    pub(super) relations: Vec<RelatedTable>,
    pub(super) writer: PayloadWriter,
}

impl PayloadColumn {
    fn plain(column: &Column) -> Self {
        Self { column: column.clone(), is_nested: false }
    }

    pub async fn all(
        trigger: &Trigger,
        session: &mut Session,
        table: Option<&Table>,
        columns: &[Column],
    ) -> Result<Vec<Self>> {
        let nests = trigger.shaping.nests_json;
        let disguised = match table.filter(|_| nests) {
            Some(table) => table.dialect.disguised_json(session, table).await?,
            None => Vec::new(),
        };
        let is_nested =
            |column: &Column| nests && !column.is_masked() && (column.is_json() || disguised.contains(&column.name));
        Ok(columns.iter().map(|column| Self { is_nested: is_nested(column), ..Self::plain(column) }).collect())
    }
}

impl PayloadLayout {
    pub async fn new(trigger: &Arc<Trigger>, database: &Database, layout: &RowLayout) -> Result<Self> {
        let shaping = &trigger.shaping;
        let (fields, relations) = match shaping.nests_json || !shaping.related.is_empty() {
            _ if layout.describes_columns => {
                let nested = |column| PayloadColumn { is_nested: true, ..PayloadColumn::plain(column) };
                (layout.columns.iter().map(nested).collect(), Vec::new())
            }
            true => Box::pin(look_up(trigger, database, layout)).await?,
            false => (layout.columns.iter().map(PayloadColumn::plain).collect(), Vec::new()),
        };
        let writer = match (&shaping.template, shaping.format) {
            (Some(settings), _) => PayloadWriter::Template(Box::new(Template::new(settings, &fields, &relations)?)),
            (None, Format::Json) => {
                PayloadWriter::Encoder(Box::new(JsonEncoder::new(&fields, &relations, JsonShape::of(trigger, layout))))
            }
            (None, format) => {
                PayloadWriter::Encoder(Box::new(XmlEncoder::new(format, &shaping.xml_root, layout, &relations)))
            }
        };
        Ok(Self { trigger: trigger.clone(), layout: layout.clone(), fields, relations, writer })
    }

    /// As a receiver is told it.
    pub fn table_name(&self) -> String {
        self.layout.member.as_ref().map_or_else(|| self.trigger.table_name(), |member| member.shown.clone())
    }

    pub fn related_names(&self) -> impl Iterator<Item = &str> {
        self.relations.iter().map(|relation| relation.name.as_str())
    }

    /// Whether the text of the column at `place` is written as the JSON that it holds.
    pub fn is_nested(&self, place: usize) -> bool {
        self.fields[place].is_nested
    }

    /// Tries the relations and the template, without reading a row.
    pub async fn check(&self, database: &Database) -> Vec<Finding> {
        let mut findings = Vec::new();
        for relation in &self.relations {
            let tried = relation.check(database).await.doing(|| format!("reading `related.{}`", relation.name));
            findings.extend(tried.unwrap_or_else(|error| Some(error.into())));
        }
        let related = self.relations.iter().flat_map(|relation| &relation.fields);
        if self.trigger.shaping.nests_json
            && self.layout.member.is_none()
            && !self.fields.iter().chain(related).any(|field| field.is_nested)
        {
            findings.push(Finding::warning("`json.nested` is set, but no column that is sent has a JSON type"));
        }
        if let PayloadWriter::Template(template) = &self.writer {
            findings.extend(template.check(self));
        }
        findings
    }
}

async fn look_up(
    trigger: &Trigger,
    database: &Database,
    layout: &RowLayout,
) -> Result<(Vec<PayloadColumn>, Vec<RelatedTable>)> {
    let session = &mut database.session().await?;
    let mut relations = Vec::new();
    let table = match layout.table(trigger) {
        Some(name) => session.find_table(name).await?,
        None => None,
    };
    for (place, settings) in trigger.shaping.related.iter().enumerate() {
        let vetted = layout.vetted_related.get(place);
        let relation = RelatedTable::resolve(trigger, settings, session, table.as_ref(), layout, vetted).await;
        relations.push(relation.doing(|| format!("`related.{}`", settings.name))?);
    }
    Ok((PayloadColumn::all(trigger, session, table.as_ref(), &layout.columns).await?, relations))
}
