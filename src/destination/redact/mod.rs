//! Keeps row values and secrets out of a receiver's words, which reach the log, the listings and the alerts.
//! What is struck for its values stays in the firing's own record.

mod secrets;
mod words;

use serde_json::Value as Json;

use super::payload::BatchContents;
use crate::config::Secret;
use crate::model::{ChangeIndexes, DestinationAnswer, Error, FaultKind, Outcome};
pub use secrets::Secrets;
use words::{MatchStrictness, RedactableText};

/// No more of a receiver's words are recorded.
const MAX_RECORDED_BYTES: usize = 4096;
const MAX_GIST_BYTES: usize = 200;
/// Where APIs put their message, the likeliest first.
const MESSAGE_MEMBERS: [&str; 8] =
    ["message", "msg", "errorMessage", "error_description", "detail", "title", "error", "errors"];

struct Redactor<'a> {
    contents: &'a BatchContents<'a>,
    secrets: Secrets,
    /// The texts that were not fit to be shown, a line each.
    recorded: String,
}

/// `answer` is to the changes at `places`. Its `output` is the body of a response, if there was one.
pub fn redact(mut answer: DestinationAnswer, contents: &BatchContents, places: &ChangeIndexes) -> DestinationAnswer {
    let is_receivers = !matches!(answer.outcome, Outcome::TimedOut | Outcome::Interrupted | Outcome::NotStarted);
    if !is_receivers || answer.outcome == Outcome::Success && answer.refused.is_empty() {
        return answer;
    }
    let secrets = Secrets::of(&contents.trigger().destination);
    let body = secrets.strike(&answer.output);
    let mut redactor = Redactor { contents, secrets, recorded: String::new() };
    if !answer.is_status {
        let rigour = if answer.outcome == Outcome::BadData {
            MatchStrictness::AboutRows
        } else {
            MatchStrictness::AboutAnything
        };
        answer.reason = redactor.shown(&answer.reason, places, rigour);
    }
    if let Some(gist) = gist(&body) {
        answer.reason += &format!(": {}", redactor.without_values(&gist, places, MatchStrictness::Foreign));
    }
    for (place, refused) in answer.refused_among(places).into_iter().zip(&mut answer.refused) {
        let own = ChangeIndexes::from_iter([place]);
        refused.error = refused.error.take().map(|error| redactor.shown(&error, &own, MatchStrictness::AboutRows));
    }
    let recorded = redactor.recorded + &body;
    let recorded = recorded[..recorded.floor_char_boundary(MAX_RECORDED_BYTES)].trim_end();
    answer.output =
        if recorded.is_empty() { String::new() } else { format!("{}{recorded}", DestinationAnswer::UNLISTED) };
    answer
}

/// For a secret that no setting holds, or where there are no rows.
pub fn without_secret(text: &str, secret: &Secret) -> String {
    Secrets::new(vec![secret.expose().into()]).strike(text)
}

/// For a copy's error outside any firing, which has no record for the full words.
pub fn redact_error(error: &Error, contents: &BatchContents, places: &ChangeIndexes) -> Error {
    let redactor =
        Redactor { contents, secrets: Secrets::of(&contents.trigger().destination), recorded: String::new() };
    let rigour =
        if error.fault == FaultKind::Rejected { MatchStrictness::AboutRows } else { MatchStrictness::AboutAnything };
    let said = error.to_string();
    let shown = match said.split_once(Error::RAISED) {
        Some((before, _)) => format!("{before}{}an error, whose words may hold values", Error::RAISED),
        None => redactor.without_values(&said, places, rigour),
    };
    Error::new(error.fault, shown)
}

impl Redactor<'_> {
    fn shown(&mut self, text: &str, places: &ChangeIndexes, rigour: MatchStrictness) -> String {
        let said = self.secrets.strike(text);
        // A database trigger may speak of values that the change does not have, such as the copy's old ones.
        let shown = match said.split_once(Error::RAISED) {
            Some((before, _)) => format!("{before}{}an error, which the firing's record has", Error::RAISED),
            None => self.without_values(&said, places, rigour),
        };
        if shown != said && self.recorded.len() < MAX_RECORDED_BYTES {
            self.recorded += &format!("{said}\n");
        }
        shown
    }

    fn without_values(&self, text: &str, places: &ChangeIndexes, rigour: MatchStrictness) -> String {
        let mut words = RedactableText::of(text, rigour);
        let replayed = self.contents.spool.replay(places, |_, change| {
            let values = self.contents.values_of(change).filter(|value| !change.item.key.0.contains(value));
            values.for_each(|value| words.strike(&value.to_text()));
            Ok(true)
        });
        self.contents.forms.iter().flat_map(|form| form.layout.names()).for_each(|name| words.spare(name));
        if replayed.is_ok() { words.rest() } else { "…".into() }
    }
}

/// The sentence in a body that says what is wrong.
fn gist(body: &str) -> Option<String> {
    let body = body.trim();
    let document = serde_json::from_str::<Json>(body);
    let message = match &document {
        Ok(document) => message_in(document)?,
        Err(_) if body.starts_with(['<', '{', '[']) => return None,
        Err(_) => body,
    };
    let line = message.lines().next()?.replace(char::is_control, " ");
    if line.len() <= MAX_GIST_BYTES {
        return Some(line).filter(|line| !line.is_empty());
    }
    // Half of a word would not be known for a value.
    let start = line[..line.floor_char_boundary(MAX_GIST_BYTES)].trim_end_matches(char::is_alphanumeric);
    Some(format!("{start}…"))
}

fn message_in(document: &Json) -> Option<&str> {
    match document {
        Json::String(text) => Some(text),
        Json::Array(items) => message_in(items.first()?),
        _ => MESSAGE_MEMBERS.iter().find_map(|name| message_in(document.get(name)?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gist_of_a_body_is_its_message_and_not_its_echo() {
        let fast_api = r#"{"detail": [{"loc": ["body"], "msg": "Field required", "input": {"name": "Ann"}}]}"#;
        assert_eq!(gist(fast_api).unwrap(), "Field required");
        assert_eq!(gist("\nno such customer\nAnn").unwrap(), "no such customer");
        assert_eq!(gist(&format!("bad {}", "x".repeat(500))).unwrap(), "bad …");
        assert_eq!([gist("<html>Ann"), gist(r#"{"name": "Ann"}"#), gist("")], [None, None, None]);
    }
}
