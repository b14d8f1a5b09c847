//! Text in a cell of CSV.

use crate::config::CsvFormulas;

/// Always between quotes, so that it is never taken for a number, or an empty text for NULL.
pub fn quoted(text: &str, formulas: CsvFormulas) -> String {
    let guard = if formulas == CsvFormulas::Quote && is_formula(text) { "'" } else { "" };
    format!("\"{guard}{}\"", text.replace('"', "\"\""))
}

/// Whether a spreadsheet would run it. A negative number it only reads.
fn is_formula(cell: &str) -> bool {
    let is_negative = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit()) && rest.parse::<f64>().is_ok();
    let begins_one = cell.trim_start().starts_with(['=', '+', '-', '@']) || cell.starts_with(['\t', '\r']);
    begins_one && !cell.strip_prefix('-').is_some_and(is_negative)
}
