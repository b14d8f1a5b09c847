//! An XSD or a JSON Schema of a trigger's payload, for mapping tools.

use quick_xml::escape::escape;
use serde_json::{Map, Value, json};

use super::PayloadLayout;
use super::form::PayloadColumn;
use super::json::JsonShape;
use super::related::RelatedTable;
use super::xml::element_name;
use crate::config::Format;
use crate::model::Event;
use crate::spool::ValueCategory;

/// With a template, it is that of the changes which the template gets.
pub fn schema(form: &PayloadLayout) -> String {
    match form.trigger.shaping.format {
        Format::Json => format!("{:#}", json_schema(form)),
        _ => xsd(form),
    }
}

fn json_schema(PayloadLayout { trigger, layout, fields, relations, .. }: &PayloadLayout) -> Value {
    let wrapped = |name: &str| json!({ "type": "object", "properties": { name: { "type": "string" } }, "required": [name], "additionalProperties": false });
    let column = |field: &PayloadColumn| {
        let mut kinds = match ValueCategory::of(&field.column) {
            _ if field.is_nested => vec![json!({})],
            ValueCategory::Number => {
                vec![json!({ "type": ["number", "null"] }), json!({ "enum": ["NaN", "Infinity", "-Infinity"] })]
            }
            ValueCategory::Boolean => vec![json!({ "type": ["boolean", "null"] })],
            ValueCategory::Text => vec![json!({ "type": ["string", "null"] })],
            ValueCategory::TextOrBytes => vec![json!({ "type": ["string", "null"] }), wrapped("base64")],
            ValueCategory::Binary => vec![wrapped("base64"), json!({ "type": "null" })],
            ValueCategory::Anything => vec![json!({ "type": ["string", "number", "null"] }), wrapped("base64")],
        };
        kinds.extend(trigger.shaping.inline_limit.map(|_| wrapped("file")));
        (field.column.name.clone(), if kinds.len() == 1 { kinds.remove(0) } else { json!({ "anyOf": kinds }) })
    };
    let object = |fields: &[PayloadColumn], is_whole: bool| {
        let columns: Map<String, Value> = fields.iter().map(column).collect();
        let required: Vec<&String> = columns.keys().filter(|_| is_whole).collect();
        json!({ "type": "object", "required": required, "properties": columns, "additionalProperties": false })
    };
    let shape = JsonShape::of(trigger, layout);
    let mut fields = fields.clone();
    if let JsonShape::OneRow { status: Some(place) } = shape {
        fields.remove(place);
    }
    let mut row = object(&fields, !layout.may_lack_values);
    for RelatedTable { name, is_parent, fields, .. } in relations {
        row["properties"][name] = match is_parent {
            true => json!({ "anyOf": [object(fields, true), { "type": "null" }] }),
            false => json!({ "type": "array", "items": object(fields, true) }),
        };
    }
    let events = Vec::from_iter(
        Event::ALL.into_iter().chain(trigger.events.last().copied().filter(|last| *last == Event::Truncate)),
    );
    let mut change = json!({
        "type": "object",
        "properties": { "event": { "enum": events }, "partial": { "const": true }, "row": { "$ref": "#/$defs/row" }, "old": { "$ref": "#/$defs/row" } },
        "required": ["event", "row"],
        "additionalProperties": false,
    });
    if let Some(member) = &layout.member {
        change["properties"]["table"] = json!({ "const": member.shown });
    }
    if trigger.shaping.has_metadata || trigger.shaping.template.is_some() {
        let text = json!({ "type": "string" });
        change["properties"]["meta"] = json!({
            "type": "object",
            "properties": {
                "committed_at": { "type": "string", "format": "date-time" }, "position": text, "transaction": text,
                "changed": { "type": "array", "items": text }, "backfill": { "type": "boolean" },
            },
            "required": ["backfill"],
            "additionalProperties": false,
        });
    }
    let mut schema = json!({ "$schema": "https://json-schema.org/draft/2020-12/schema", "title": trigger.name });
    let shape = match shape {
        JsonShape::ArrayOfChanges => json!({ "type": "array", "items": change }),
        JsonShape::OneChange => change,
        JsonShape::OneRow { .. } => change["properties"]["row"].take(),
    };
    shape.as_object().into_iter().flatten().for_each(|(name, value)| schema[name] = value.clone());
    schema["$defs"] = json!({ "row": row });
    schema
}

fn xsd_columns(format: Format, fields: &[PayloadColumn]) -> String {
    if format == Format::Field {
        let element = |PayloadColumn { column, .. }: &PayloadColumn| {
            let kind = if ValueCategory::of(column) == ValueCategory::Number { "number" } else { "text" };
            format!("      <xs:element name=\"{}\" type=\"{kind}\"/>\n", element_name(&column.name))
        };
        return fields.iter().map(element).collect();
    }
    let names = fields.iter().map(|field| escape(field.column.name.replace(char::is_control, " ")).into_owned());
    format!(
        "      <xs:element name=\"column\" type=\"text\" minOccurs=\"{count}\" maxOccurs=\"{count}\">\n        \
         <xs:annotation><xs:documentation>{}</xs:documentation></xs:annotation>\n      </xs:element>\n",
        Vec::from_iter(names).join(", "),
        count = fields.len(),
    )
}

fn xsd_relation(format: Format, relation: &RelatedTable) -> String {
    let name = element_name(&relation.name);
    let columns = xsd_columns(format, &relation.fields);
    let (start, end) = match relation.is_parent {
        true => (r#"<xs:sequence minOccurs="0">"#, r#"</xs:sequence><xs:attribute name="null" type="xs:boolean"/>"#),
        false => (
            r#"<xs:sequence><xs:element name="row" minOccurs="0" maxOccurs="unbounded"><xs:complexType><xs:sequence>"#,
            "</xs:sequence></xs:complexType></xs:element></xs:sequence>",
        ),
    };
    format!(
        "      <xs:element name=\"{name}\"><xs:complexType>{start}\n{columns}      {end}</xs:complexType></xs:element>\n"
    )
}

fn xsd(form: &PayloadLayout) -> String {
    let format = form.trigger.shaping.format;
    let xml_root = &form.trigger.shaping.xml_root;
    let root = if format == Format::Field { element_name(xml_root) } else { "table".into() };
    let columns = xsd_columns(format, &form.fields);
    let related: String = form.relations.iter().map(|relation| xsd_relation(format, relation)).collect();
    let (of_row, of_column) = match format {
        Format::Field => (
            r#"<xs:attribute name="row" type="xs:positiveInteger" use="required"/>"#,
            r#"<xs:attribute name="type" type="xs:int" use="required"/>"#,
        ),
        Format::Named => ("", r#"<xs:attribute name="name" type="xs:string" use="required"/>"#),
        _ => ("", ""),
    };
    let table = form.layout.member.as_ref().map(|_| r#"<xs:attribute name="table" type="xs:string" use="required"/>"#);
    let attribute = |(name, kind)| format!(r#"<xs:attribute name="{name}" type="xs:{kind}"/>"#);
    let meta = [
        ("committed_at", "dateTime"),
        ("position", "string"),
        ("transaction", "string"),
        ("changed", "string"),
        ("backfill", "boolean"),
    ];
    let meta = String::from_iter(meta.into_iter().filter(|_| form.trigger.shaping.has_metadata).map(attribute));
    let of_row = [of_row, table.unwrap_or_default(), &meta].concat();
    let xsd = format!(
        include_str!("schema.xsd.in"),
        root = root,
        columns = columns,
        related = related,
        truncate =
            if form.trigger.events.contains(&Event::Truncate) { r#"<xs:enumeration value="truncate"/>"# } else { "" },
        of_row = of_row,
        of_column = of_column
    );
    xsd.lines().filter(|line| !line.trim().is_empty()).collect::<Vec<_>>().join("\n")
}
