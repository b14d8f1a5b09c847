//! An XSD or a JSON Schema of a trigger's payload, for mapping tools.

use quick_xml::escape::escape;
use serde_json::{Map, Value, json};

use super::xml::element_name;
use crate::config::{Format, Trigger};
use crate::model::Event;
use crate::spool::{Field, Holds, Layout};

pub fn schema(trigger: &Trigger, layout: &Layout) -> String {
    match trigger.format {
        Format::Json => format!("{:#}", json_schema(trigger, layout)),
        _ => xsd(trigger, layout),
    }
}

fn json_schema(trigger: &Trigger, layout: &Layout) -> Value {
    let wrapped = |name: &str| json!({ "type": "object", "properties": { name: { "type": "string" } }, "required": [name], "additionalProperties": false });
    let column = |field: &Field| {
        let mut kinds = match field.holds {
            Holds::Number => {
                vec![json!({ "type": ["number", "null"] }), json!({ "enum": ["NaN", "Infinity", "-Infinity"] })]
            }
            Holds::Boolean => vec![json!({ "type": ["boolean", "null"] })],
            Holds::Text => vec![json!({ "type": ["string", "null"] })],
            Holds::TextOrBytes => vec![json!({ "type": ["string", "null"] }), wrapped("base64")],
            Holds::Binary => vec![wrapped("base64"), json!({ "type": "null" })],
            Holds::Anything => vec![json!({ "type": ["string", "number", "null"] }), wrapped("base64")],
        };
        kinds.extend(trigger.inline_limit.map(|_| wrapped("file")));
        (field.name.clone(), if kinds.len() == 1 { kinds.remove(0) } else { json!({ "anyOf": kinds }) })
    };
    let columns: Map<String, Value> = layout.fields.iter().map(column).collect();
    let required: Vec<&String> = columns.keys().filter(|_| !layout.may_lack_values).collect();
    let change = json!({
        "type": "object",
        "properties": { "event": { "enum": Event::ALL }, "partial": { "const": true }, "row": { "$ref": "#/$defs/row" }, "old": { "$ref": "#/$defs/row" } },
        "required": ["event", "row"],
        "additionalProperties": false,
    });
    let mut schema = json!({ "$schema": "https://json-schema.org/draft/2020-12/schema", "title": trigger.name });
    let shape = if trigger.each_row { change } else { json!({ "type": "array", "items": change }) };
    shape.as_object().into_iter().flatten().for_each(|(name, value)| schema[name] = value.clone());
    schema["$defs"] = json!({ "row": { "type": "object", "required": required, "properties": columns, "additionalProperties": false } });
    schema
}

fn xsd(trigger: &Trigger, layout: &Layout) -> String {
    let is_field = trigger.format == Format::Field;
    let root = if is_field { element_name(&trigger.xml_root) } else { "table".into() };
    let columns = if is_field {
        let kind = |field: &Field| if field.holds == Holds::Number { "number" } else { "text" };
        layout
            .fields
            .iter()
            .map(|field| {
                format!("      <xs:element name=\"{}\" type=\"{}\"/>\n", element_name(&field.name), kind(field))
            })
            .collect()
    } else {
        let names: Vec<_> =
            layout.fields.iter().map(|field| escape(field.name.replace(char::is_control, " ")).into_owned()).collect();
        format!(
            "      <xs:element name=\"column\" type=\"text\" minOccurs=\"{count}\" maxOccurs=\"{count}\">\n        \
             <xs:annotation><xs:documentation>{}</xs:documentation></xs:annotation>\n      </xs:element>\n",
            names.join(", "),
            count = names.len(),
        )
    };
    let (of_row, of_column) = match trigger.format {
        Format::Field => (
            r#"<xs:attribute name="row" type="xs:positiveInteger" use="required"/>"#,
            r#"<xs:attribute name="type" type="xs:int" use="required"/>"#,
        ),
        Format::Named => ("", r#"<xs:attribute name="name" type="xs:string" use="required"/>"#),
        _ => ("", ""),
    };
    let xsd =
        format!(include_str!("schema.xsd.in"), root = root, columns = columns, of_row = of_row, of_column = of_column);
    xsd.lines().filter(|line| !line.trim().is_empty()).collect::<Vec<_>>().join("\n")
}
