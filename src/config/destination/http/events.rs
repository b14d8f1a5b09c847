//! `http.method.EVENT` and `http.url.EVENT`: a request of its own for each kind of change.

use http::Method;

use super::HttpSettings;
use crate::config::section::ConfigSection;
use crate::config::{AddressPattern, PatternPiece, Trigger};
use crate::model::Event;

/// What stands in for `http.method` and `http.url`.
#[derive(Debug, Clone, PartialEq)]
pub struct EventRequest {
    pub method: Option<Method>,
    pub url: Option<AddressPattern>,
}

impl EventRequest {
    /// `origin` is that of `http.url`.
    pub(super) fn read(section: &mut ConfigSection, event: Event, origin: Option<&str>) -> Self {
        let method = section.shown(&format!("http.method.{event}"), |text| {
            let known = [Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
            let named = known.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(text));
            named.ok_or("use POST, PUT, PATCH or DELETE")
        });
        let url = section.parse(&format!("http.url.{event}"), |text| match HttpSettings::url(text)? {
            (_, own) if origin.is_some_and(|origin| origin != own) => {
                Err("this URL is sent the same credentials as `http.url`, so it must have the scheme, host and port of `http.url`".to_owned())
            }
            (url, _) => Ok(url),
        });
        Self { method, url }
    }
}

impl HttpSettings {
    pub fn method_for(&self, event: Event) -> &Method {
        self.by_event.get(event.index()).and_then(|own| own.method.as_ref()).unwrap_or(&self.method)
    }

    pub fn url_for(&self, event: Event) -> &AddressPattern {
        self.by_event.get(event.index()).and_then(|own| own.url.as_ref()).unwrap_or(&self.url)
    }

    /// Whether a delete has a request of its own, which shows that the endpoint keeps the rows that it gets.
    pub fn removes_rows(&self) -> bool {
        let own = &self.by_event[Event::Delete.index()];
        own.method.is_some() || own.url.is_some()
    }

    /// Whether the URL of its request says all, so that it has no body. Some servers refuse a DELETE with one.
    pub fn sends_no_body(&self, event: Event) -> bool {
        self.method_for(event) == http::Method::DELETE && self.url_for(event).columns().next().is_some()
    }

    pub(in crate::config) fn check(&self, trigger: &Trigger, section: &ConfigSection) {
        let names_table = trigger.has_several_tables() && self.url.0.contains(&PatternPiece::Table);
        if !trigger.each_row && (self.url.varies() || names_table) {
            section.reject(
                "http.url",
                "a URL that contains a row's value, event or table needs a separate request for each row; add `each-row = true`",
            );
        }
        for event in Event::ALL {
            let keys = [format!("http.method.{event}"), format!("http.url.{event}")];
            for key in keys.iter().filter(|key| section.has(key)) {
                if !trigger.each_row {
                    section.reject(key, "a batch may hold several events; add `each-row = true`");
                } else if !trigger.events.contains(&event) {
                    section.reject(key, format!("the trigger does not take `{event}`; add it to `events`"));
                }
            }
        }
    }
}
