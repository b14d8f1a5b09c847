//! A query string or a form, read so that a mistake gets plain words.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;

use super::ErrorResponse;

pub struct RequestParameters(Vec<(String, String)>);

impl<S: Sync> FromRequestParts<S> for RequestParameters {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        Ok(Self::parse(parts.uri.query().unwrap_or_default().as_bytes()))
    }
}

impl RequestParameters {
    pub fn parse(text: &[u8]) -> Self {
        Self(url::form_urlencoded::parse(text).into_owned().collect())
    }

    /// As they were sent.
    pub fn all(&self, name: &str) -> Vec<String> {
        self.0.iter().filter(|(own, _)| own == name).map(|(_, value)| value.clone()).collect()
    }

    /// Trimmed, and empty if it is missing.
    pub fn text(&self, name: &str) -> &str {
        self.0.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value.trim())
    }

    /// None if it is empty.
    pub fn read<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<Option<T>, String> {
        let text = Some(self.text(name)).filter(|text| !text.is_empty());
        text.map(|text| parse(text).map_err(|why| format!("For “{name}”, {why}."))).transpose()
    }

    /// 0 if it is missing.
    pub fn number(&self, name: &str) -> Result<u64, ErrorResponse> {
        let parse =
            |text: &str| text.parse().ok().filter(|number| *number < 1 << 48).ok_or("give a whole number".to_owned());
        self.read(name, parse).map(Option::unwrap_or_default).map_err(|why| ErrorResponse(StatusCode::BAD_REQUEST, why))
    }

    /// Counting from 1.
    pub fn page(&self) -> Result<usize, ErrorResponse> {
        Ok(self.number("page")?.max(1) as usize)
    }

    /// A link to the same page, with another value for `name`.
    pub fn link(&self, name: &str, value: impl ToString) -> String {
        let others = self.0.iter().filter(|(own, value)| own != name && (own == "key" || !value.is_empty()));
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        format!("?{}", query.extend_pairs(others).append_pair(name, &value.to_string()).finish())
    }
}
