//! A payload as a request: its headers, its signatures and its body.

use std::fs::File;
use std::io::{Read, Seek};

use super::sigv4;
use super::target::RequestTarget;
use crate::config::{HttpSettings, Secret};
use crate::destination::payload::Payload;
use crate::destination::{FiringRequest, as_text};
use crate::model::{Error, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::{Body, Request};
use sha2::{Digest, Sha256};

/// Common servers take 8 KiB for all the headers together. This leaves room for a proxy's own.
const MAX_HEAD_BYTES: usize = 7168;
/// A smaller body is sent from memory, with the headers.
const SMALL_BODY: u64 = 64 << 10;

const IN_HEADER: &AsciiSet = &CONTROLS.add(b'%');
/// What tells the first `rows` changes from others with equal content. A follower's keep their IDs through a replay.
fn occasion(parcel: &FiringRequest<'_>, rows: usize) -> Result<String> {
    let contents = parcel.contents;
    if contents.trigger().followed().is_none() {
        return Ok(parcel.generation.clone());
    }
    let mut ids = Sha256::new();
    contents.spool.replay(&parcel.places.clone().take(rows), |place, change| {
        ids.update(contents.id_of(place, change));
        Ok(true)
    })?;
    Ok(hex::encode(ids.finalize()))
}

pub fn build(
    settings: &HttpSettings,
    target: &RequestTarget,
    token: Option<&Secret>,
    parcel: &FiringRequest<'_>,
    payload: &Payload,
) -> Result<Request> {
    let trigger = parcel.contents.trigger();
    let RequestTarget { method, url, .. } = target;
    let mut file = payload.file.try_clone()?;
    let digest = digest_of(&mut file)?;
    let size = payload.size;
    let mut key = format!("{} {} {digest}", trigger.name, occasion(parcel, size.rows)?);
    if target.is_bare_delete() {
        // One change may take two of them.
        key += url.as_str();
    }
    let key = Sha256::digest(key);
    let key = uuid::Builder::from_custom_bytes(std::array::from_fn(|place| key[place])).into_uuid().to_string();

    let mut headers = HeaderMap::new();
    if !target.is_bare_delete() {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(trigger.shaping.content_type()));
    }
    headers.insert(USER_AGENT, HeaderValue::from_static(concat!("rowcall/", env!("CARGO_PKG_VERSION"))));
    let facts = parcel
        .facts(size)
        .into_iter()
        .map(|(name, value)| (format!("rowcall-{}", name.replace('_', "-")), in_ascii(name, &as_text(&value))));
    let own = settings.headers.iter().map(|(name, value)| (name.clone(), value.expose().to_owned()));
    let bearer = token.map(|token| (AUTHORIZATION.to_string(), format!("Bearer {}", token.expose())));
    let signature = signature(&settings.signing_keys, &key, &mut file)?;
    for (name, value) in facts.chain(own).chain(bearer).chain(signature).chain([("idempotency-key".into(), key)]) {
        let unfit = || Error::setup(format!("the header {name} cannot be sent"));
        headers.insert(name.parse::<HeaderName>().map_err(|_| unfit())?, value.parse().map_err(|_| unfit())?);
    }
    let head: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
    if head + url.as_str().len() + settings.aws.as_ref().map_or(0, |_| sigv4::header_bytes()) > MAX_HEAD_BYTES {
        headers.remove("rowcall-columns");
    }
    if let Some((region, service)) = &settings.aws {
        sigv4::sign(method, url.as_str(), &mut headers, digest, region, service)?;
    }
    headers.insert(CONTENT_LENGTH, size.bytes.into());

    let mut request = Request::new(method.clone(), url.clone());
    *request.headers_mut() = headers;
    *request.body_mut() = Some(if size.bytes <= SMALL_BODY {
        let mut bytes = Vec::new();
        read_through(&mut file, |part| bytes.extend_from_slice(part))?;
        Body::from(bytes)
    } else {
        Body::from(tokio::fs::File::from_std(file))
    });
    Ok(request)
}

fn digest_of(file: &mut File) -> std::io::Result<String> {
    let mut hasher = Sha256::new();
    read_through(file, |bytes| hasher.update(bytes))?;
    Ok(hex::encode(hasher.finalize()))
}

/// From its start, where it also leaves it.
fn read_through(file: &mut File, mut take: impl FnMut(&[u8])) -> std::io::Result<()> {
    let mut buffer = [0; 16 << 10];
    file.rewind()?;
    while let count @ 1.. = file.read(&mut buffer)? {
        take(&buffer[..count]);
    }
    file.rewind()
}

/// The headers of Standard Webhooks.
fn signature(keys: &[Secret], id: &str, body: &mut File) -> Result<Vec<(String, String)>> {
    let now = jiff::Timestamp::now().as_second();
    let mut signatures = Vec::new();
    for key in keys {
        let key = BASE64_STANDARD.decode(key.expose()).expect("checked with the configuration");
        let mut mac = Hmac::<Sha256>::new_from_slice(&key).expect("HMAC takes a key of any length");
        mac.update(format!("{id}.{now}.").as_bytes());
        read_through(body, |bytes| mac.update(bytes))?;
        signatures.push(format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes())));
    }
    let headers = [("id", id.to_owned()), ("timestamp", now.to_string()), ("signature", signatures.join(" "))];
    Ok(headers
        .into_iter()
        .filter(|_| !keys.is_empty())
        .map(|(name, value)| (format!("webhook-{name}"), value))
        .collect())
}

/// A header holds only ASCII. The list of columns stays JSON; other text is percent-encoded.
fn in_ascii(name: &str, value: &str) -> String {
    if name != "columns" {
        return utf8_percent_encode(value, IN_HEADER).to_string();
    }
    let escaped = |unit: u16| {
        char::from_u32(unit.into())
            .filter(|c| matches!(c, ' '..='~'))
            .map_or_else(|| format!("\\u{unit:04x}"), String::from)
    };
    value.encode_utf16().map(escaped).collect()
}
