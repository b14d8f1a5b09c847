//! JSON lines and CSV.

use super::draft::FileColumn;
use crate::config::CsvFormulas;
use crate::destination::csv;
use crate::destination::payload::{write_json_name, write_json_value};
use crate::model::Value;

pub struct TextFile {
    pub bytes: Vec<u8>,
    syntax: LineSyntax,
}

enum LineSyntax {
    /// With each column's name as a JSON string, and whether it is nested.
    Json(Vec<(String, bool)>),
    Csv(CsvFormulas),
}

impl TextFile {
    pub fn of_json_lines(columns: &[FileColumn]) -> Self {
        let names = columns.iter().map(|column| (serde_json::json!(column.name).to_string(), column.is_nested));
        Self { bytes: Vec::new(), syntax: LineSyntax::Json(names.collect()) }
    }

    pub fn of_csv(columns: &[FileColumn], formulas: CsvFormulas) -> Self {
        let names = Vec::from_iter(columns.iter().map(|column| csv::quoted(&column.name, formulas)));
        Self { bytes: (names.join(",") + "\n").into_bytes(), syntax: LineSyntax::Csv(formulas) }
    }

    /// One value for each column.
    pub fn add<'a>(&mut self, values: impl Iterator<Item = &'a Value>) -> std::io::Result<()> {
        let out = &mut self.bytes;
        match &self.syntax {
            LineSyntax::Json(names) => {
                out.push(b'{');
                for ((name, is_nested), value) in names.iter().zip(values) {
                    write_json_name(out, name);
                    write_json_value(out, value, *is_nested)?;
                }
                out.push(b'}');
            }
            LineSyntax::Csv(formulas) => {
                for (place, value) in values.enumerate() {
                    out.extend((place > 0).then_some(b','));
                    match value {
                        Value::Text(_) | Value::OneWayText(_) => {
                            out.extend(csv::quoted(&value.to_text(), *formulas).bytes())
                        }
                        // An apostrophe would spoil the base64.
                        Value::Bytes(_) | Value::BadText(_) => {
                            out.extend(csv::quoted(&value.to_text(), CsvFormulas::Keep).bytes())
                        }
                        _ => out.extend(value.to_text().bytes()),
                    }
                }
            }
        }
        out.push(b'\n');
        Ok(())
    }
}
