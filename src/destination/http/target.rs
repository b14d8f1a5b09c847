//! The method and the URL of a request.

use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use crate::config::HttpSettings;
use crate::destination::payload::PayloadLayout;
use crate::destination::route::{AddressBuilder, identifying_places};
use crate::destination::{FiringRequest, vacated};
use crate::model::{Change, Error, Event, Key, Result, Value};

const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct RequestTarget {
    pub method: Method,
    pub url: Url,
    /// Whether the URL holds a value of the row.
    pub names_row: bool,
    has_no_body: bool,
}

impl RequestTarget {
    /// The requests that the firing's first change takes, in their order. An endpoint that knows a row by its URL is
    /// told of another URL by a DELETE and an insert.
    pub async fn all(settings: &HttpSettings, firing: &FiringRequest<'_>) -> Result<Vec<Self>> {
        let contents = firing.contents;
        let mut targets = Vec::new();
        let mut moved = None;
        contents.spool.replay(firing.places, |_, change| {
            let form = contents.form_of(change);
            let of = |event, values: &[Value]| Self::of(settings, form, event, values);
            match Self::vacated_by(change, of)? {
                Some(vacated) => {
                    let places = identifying_places(settings.url_for(Event::Delete), "http.url", form)?;
                    let old = Key::pick(change.old.as_deref().unwrap_or_default(), &places);
                    targets = vec![vacated, of(Event::Delete, &change.values)?, of(Event::Insert, &change.values)?];
                    moved = Some((change.table, places, old));
                }
                None => targets.push(of(change.item.event, &change.values)?),
            }
            Ok(false)
        })?;
        let Some((table, places, old)) = moved else { return Ok(targets) };
        let form = &contents.forms[table];
        // Where rows can swap their URLs, the endpoint may have another under the new one, and the old may be another's.
        if !vacated::may_be_swapped(&form.layout, &places) {
            targets.remove(1);
        } else if !vacated::held_by_others(contents, form, &places, &[old]).await?.is_empty() {
            targets.remove(0);
        }
        Ok(targets)
    }

    fn vacated_by(update: &Change, of: impl Fn(Event, &[Value]) -> Result<Self>) -> Result<Option<Self>> {
        let old = update.old.as_ref().filter(|_| update.item.event == Event::Update);
        // Old values that make no URL have never reached the endpoint, or are not known.
        let Some(before) = old.and_then(|old| of(Event::Delete, old).ok()).filter(Self::is_bare_delete) else {
            return Ok(None);
        };
        let after = of(Event::Delete, &update.values)?.url;
        // A query may hold such as a version, which tells no row from another.
        let has_moved = before.url.path() != after.path() || update.former_key.is_some() && before.url != after;
        Ok(has_moved.then_some(before))
    }

    fn of(settings: &HttpSettings, form: &PayloadLayout, event: Event, values: &[Value]) -> Result<Self> {
        let url = route(settings, form, event)?.filled(event, values)?;
        Ok(Self {
            method: settings.method_for(event).clone(),
            url: url.parse().map_err(|error| Error::rejected(format!("its URL cannot be used: {error}")))?,
            names_row: settings.url_for(event).columns().next().is_some(),
            has_no_body: settings.sends_no_body(event),
        })
    }

    pub fn is_bare_delete(&self) -> bool {
        self.has_no_body
    }
}

pub fn route<'a>(settings: &HttpSettings, form: &'a PayloadLayout, event: Event) -> Result<AddressBuilder<'a>> {
    if event == Event::Delete && settings.removes_rows() {
        identifying_places(settings.url_for(event), "http.url", form)?;
    }
    AddressBuilder::new(settings.url_for(event), "http.url", form, |value| match value {
        "." | ".." => Err("would step out of its place in the path"),
        _ => Ok(utf8_percent_encode(value, IN_URL).to_string()),
    })
}
