//! The method and the URL of a request.

use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use crate::config::HttpSettings;
use crate::destination::FiringRequest;
use crate::destination::payload::PayloadLayout;
use crate::destination::route::AddressBuilder;
use crate::model::{Change, Error, Event, Result, Value};

const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct RequestTarget {
    pub method: Method,
    pub url: Url,
    /// Whether the URL holds a value of the row.
    pub names_row: bool,
}

impl RequestTarget {
    /// The requests that the firing's first change takes, in their order. An endpoint that knows a row by its URL is
    /// told of another key by a DELETE and an insert.
    pub fn all(settings: &HttpSettings, firing: &FiringRequest<'_>) -> Result<Vec<Self>> {
        let mut targets = Vec::new();
        firing.contents.spool.replay(firing.places, |_, change| {
            let of = |event, values: &[Value]| Self::of(settings, firing.contents.form_of(change), event, values);
            targets = match Self::vacated_by(change, of)? {
                Some(vacated) => vec![vacated, of(Event::Insert, &change.values)?],
                None => vec![of(change.item.event, &change.values)?],
            };
            Ok(false)
        })?;
        Ok(targets)
    }

    fn vacated_by(update: &Change, of: impl Fn(Event, &[Value]) -> Result<Self>) -> Result<Option<Self>> {
        let old = update.old.as_ref().filter(|_| update.item.event == Event::Update && update.former_key.is_some());
        // Old values that make no URL have never reached the endpoint, or are not known.
        let Some(before) = old.and_then(|old| of(Event::Delete, old).ok()).filter(Self::is_bare_delete) else {
            return Ok(None);
        };
        Ok((before.url != of(Event::Delete, &update.values)?.url).then_some(before))
    }

    fn of(settings: &HttpSettings, form: &PayloadLayout, event: Event, values: &[Value]) -> Result<Self> {
        let url = route(settings, form, event)?.filled(event, values)?;
        Ok(Self {
            method: settings.method_for(event).clone(),
            url: url.parse().map_err(|error| Error::rejected(format!("its URL cannot be used: {error}")))?,
            names_row: settings.url_for(event).columns().next().is_some(),
        })
    }

    /// Its URL says all, so it has no body. Some servers refuse a DELETE with one.
    pub fn is_bare_delete(&self) -> bool {
        self.method == Method::DELETE && self.names_row
    }
}

pub fn route<'a>(settings: &HttpSettings, form: &'a PayloadLayout, event: Event) -> Result<AddressBuilder<'a>> {
    AddressBuilder::new(settings.url_for(event), "http.url", form, |value| match value {
        "." | ".." => Err("would step out of its place in the path"),
        _ => Ok(utf8_percent_encode(value, IN_URL).to_string()),
    })
}
