//! Database errors, classed by SQLSTATE, with no row value left in their text.

use diesel::result::Error as DieselError;

use crate::model::{Error, FaultKind};

/// What PostgreSQL's translations put around a value.
const QUOTES: [char; 9] = ['"', '\'', '«', '»', '„', '“', '”', '「', '」'];

/// `message` from a server, with its SQLSTATE.
pub fn from_sqlstate(state: &str, message: &str) -> Error {
    let fault = fault_of_state(state, message);
    // A constraint's message names only the constraint, but for MySQL's duplicate entry.
    let quotes_values =
        fault == FaultKind::Rejected && (!state.starts_with("23") || message.contains("Duplicate entry"));
    let message = if quotes_values { without_quoted(message) } else { message.into() };
    let heading = if state == "P0001" || state.starts_with("45") { Error::RAISED } else { "" };
    advised(state, Error::new(fault, format!("{heading}{message}")))
}

/// PostgreSQL's words may be in any language, so none is looked for. MySQL's driver hides the error's number, so each
/// session there asks for English.
pub(super) fn fault_of_state(state: &str, message: &str) -> FaultKind {
    let says = |words: &str| message.contains(words);
    match (state.get(..2).unwrap_or_default(), state) {
        (_, "55P03" | "40001" | "40P01") => FaultKind::Busy,
        (_, "42P01" | "42703" | "42S02" | "42S22") => FaultKind::Missing,
        ("28", _) if !says("pg_hba.conf") => FaultKind::Denied,
        // PgBouncer has one state for all its refusals.
        (_, "08P01") if says("authentication failed") => FaultKind::Denied,
        // Through ODBC or JDBC. The built-in driver knows it by a statement that has worked before.
        (_, "0A000") if says("cached plan") => FaultKind::Outage,
        ("22" | "23" | "27" | "44" | "45" | "P0", _) => FaultKind::Rejected,
        ("08" | "25" | "53" | "57" | "58" | "70" | "XX", _) => FaultKind::Outage,
        // MySQL gives many errors this one state.
        (_, "HY000") if says("Lock wait timeout") || says("could not be acquired") => FaultKind::Busy,
        (_, "HY000") if says("is violated") || says("Incorrect ") && says(" value") => FaultKind::Rejected,
        (_, "01000") if says("Data truncated") => FaultKind::Rejected,
        // A row or an index entry that is too large comes with its size and the limit. The same state also says that
        // the server takes no writes at all.
        (_, "54000") if numbers_in(message) >= 2 => FaultKind::Rejected,
        (_, "HY000") => FaultKind::Outage,
        _ => FaultKind::Setup,
    }
}

/// Those in a quoted name do not count.
fn numbers_in(message: &str) -> usize {
    without_quoted(message).split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty()).count()
}

pub(super) fn advised(state: &str, error: Error) -> Error {
    let says = |words: &str| error.to_string().contains(words);
    if state == "42501" && says("for schema") {
        return error.advise("grant this user USAGE on it, and CREATE if rowcall is to make anything there");
    }
    if ["CREATE", "DROP", "ALTER", "INDEX", "TRIGGER"].iter().any(|verb| says(&format!("{verb} command denied"))) {
        return error.advise("grant this user that right");
    }
    if state == "42501" || says("command denied") {
        return error.advise("grant this user SELECT on the table, and permission to update or delete the rows that the trigger acknowledges");
    }
    if error.fault == FaultKind::Denied {
        return error.advise("check the user and the password");
    }
    error
}

/// Drops all from the first quote to the last.
fn without_quoted(message: &str) -> String {
    // MySQL ends with the column's name.
    if let Some((before, column)) = message.rsplit_once(" for column ")
        && column.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with(" at row ")
    {
        return format!("{} for column {column}", without_quoted(before));
    }
    let mut quotes = message.match_indices(QUOTES);
    match (quotes.next(), quotes.next_back()) {
        (Some((first, mark)), Some((last, _))) => format!("{}{mark}…{}", &message[..first], &message[last..]),
        _ => message.into(),
    }
}

/// The error with all its causes.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// A broken connection, without the layers that MySQL's driver and TLS put round it.
pub(super) fn plainly(text: &str) -> String {
    if text.contains("TLS close_notify") {
        "connection closed".into()
    } else {
        text.replace("Input/output error: ", "")
    }
}

impl From<DieselError> for Error {
    fn from(error: DieselError) -> Self {
        let DieselError::DatabaseError(_, info) = &error else {
            return Self::outage(plainly(&with_causes(&error)));
        };
        match info.sqlstate() {
            Some(state) => from_sqlstate(&state.to_string(), info.message()),
            None => {
                Self::new(super::sqlite::fault_of(info.message()).unwrap_or(FaultKind::Outage), plainly(info.message()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advice_names_the_right_that_is_missing() {
        assert!(from_sqlstate("42501", "permission denied for schema public").to_string().contains("CREATE"));
        assert!(from_sqlstate("42000", "DROP command denied to user").to_string().ends_with("that right"));
    }

    #[test]
    fn a_limit_is_told_from_a_server_that_takes_no_writes_in_any_language() {
        let fault = |message| from_sqlstate("54000", message).fault;
        assert_eq!(fault("Zeile ist zu groß: Größe ist 9000, Maximalgröße ist 8160"), FaultKind::Rejected);
        assert_eq!(fault("行が大きすぎます: サイズは9000、上限は8160"), FaultKind::Rejected);
        assert_eq!(fault("database is not accepting commands in database \"growth_2030_01\""), FaultKind::Setup);
    }

    #[test]
    fn a_value_in_a_data_error_stays_out_of_the_message() {
        let error = from_sqlstate("22P02", "ungültige Eingabesyntax für Typ integer: »4111-1111«");
        assert_eq!(error.to_string(), "ungültige Eingabesyntax für Typ integer: »…«");
        let error = from_sqlstate("22P02", "invalid input syntax for type integer: \"4111-1111\"");
        assert_eq!(error.to_string(), "invalid input syntax for type integer: \"…\"");
        let error = from_sqlstate("22007", "Incorrect integer value: 'ann' for column 'age' at row 1");
        assert_eq!(error.to_string(), "Incorrect integer value: '…' for column 'age' at row 1");
        let error = from_sqlstate("23000", "Duplicate entry 'ann@example.org-0' for key 'mail'");
        assert_eq!((error.fault, error.to_string().contains("ann")), (FaultKind::Rejected, false));
    }
}
