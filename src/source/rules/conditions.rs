//! Refuses a `where` that could not be tried on changes as a SELECT would try it.

use crate::config::SourceSettings;
use crate::db::lexer::Token;
use crate::db::{Column, Dialect, Table};
use crate::model::{Error, Identifier, Result, TableName};
use crate::rules::filter;
use crate::source::SourceContext;

pub fn confirm_triable(context: &SourceContext, name: &TableName, table: &Table) -> Result<()> {
    let trigger = &context.trigger;
    let dialect = table.dialect;
    let settings = trigger.settings_of(name);
    let Some(condition) = &settings.filter else { return Ok(()) };
    let is_among = |names: &[Identifier], column: &Column| names.iter().any(|own| dialect.means(own, &column.name));
    let shadow = if let SourceSettings::Shadow(shadow) = trigger.source.origin() { Some(shadow) } else { None };
    let shadow = shadow.filter(|shadow| shadow.managed);
    let watched = shadow.and(trigger.watch_columns_of(name)).filter(|_| trigger.deletes_rows_that_leave());
    let captured = shadow.and_then(|shadow| shadow.table.columns.as_deref());
    for column in table.columns.iter().filter(|column| filter::names(dialect, condition, &column.name)) {
        let is_key = table.primary_key.contains(column);
        let why = match () {
            () if !is_key && captured.is_some_and(|names| !is_among(names, column)) => {
                "which the shadow does not capture; add it to `columns`, and to `exclude-columns` if it is not to be sent"
            }
            () if watched.is_some_and(|names| !is_among(names, column)) => {
                "whose updates the shadow does not capture, so a row could leave unseen; add it to `watch-columns`"
            }
            () if context.judges_changes(table) && is_taken_for_its_number(dialect, condition, column) => {
                "as a number, which a change does not have; compare it with its values as they are printed, such as 'open' or 2020, or use FIND_IN_SET"
            }
            () => continue,
        };
        return Err(Error::setup(format!("`where` names {}, {why}", column.name)));
    }
    Ok(())
}

/// MySQL compares an ENUM or a SET with a number by its place in the list, and takes 20 for the YEAR 2020.
fn is_taken_for_its_number(dialect: &dyn Dialect, condition: &str, column: &Column) -> bool {
    let longest = match column.declared.split('(').next() {
        Some("enum" | "set") => usize::MAX,
        Some("year") => 2,
        _ => return false,
    };
    let tokens = dialect.lexis().tokens(condition);
    let is_operator = |token: &&Token| {
        matches!(token, Token::Blank(_) | Token::Symbol(_))
            || ["NOT", "IN", "BETWEEN"].iter().any(|word| token.is_word(word))
    };
    let is_number =
        |token: &Token| token.text().len() <= longest && token.text().starts_with(|c: char| c.is_ascii_digit());
    let is_column = |token: &Token| token.name().is_some_and(|name| name.eq_ignore_ascii_case(&column.name));
    let operands = Vec::from_iter(
        tokens
            .split(|token| [")", ","].contains(&token.text()))
            .map(|run| Vec::from_iter(run.iter().filter(|token| !is_operator(token)))),
    );
    let mut pairs = operands.iter().flat_map(|run| run.windows(2));
    pairs.any(|pair| is_column(pair[0]) && is_number(pair[1]) || is_number(pair[0]) && is_column(pair[1]))
}
