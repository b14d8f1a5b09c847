//! Signature Version 4, with credentials from the environment.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings};
use aws_sigv4::sign::v4::SigningParams;
use http::{HeaderMap, Method};

use crate::model::{Error, Result};

pub fn credentials() -> Result<Credentials> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let required = |name| {
        variable(name).ok_or_else(|| Error::setup(format!("`http.aws-region` needs {name} in rowcall's environment")))
    };
    Ok(Credentials::new(
        required("AWS_ACCESS_KEY_ID")?,
        required("AWS_SECRET_ACCESS_KEY")?,
        variable("AWS_SESSION_TOKEN"),
        None,
        "environment",
    ))
}

/// About what `sign` adds to the headers.
pub fn header_bytes() -> usize {
    600 + credentials().map_or(0, |credentials| credentials.session_token().map_or(0, str::len))
}

/// Adds the signature of a request whose body has the SHA-256 `digest`.
pub fn sign(
    method: &Method,
    url: &str,
    headers: &mut HeaderMap,
    digest: String,
    region: &str,
    service: &str,
) -> Result<()> {
    let failed = |error: &dyn std::error::Error| Error::setup(format!("signing the request: {error}"));
    let identity = credentials()?.into();
    let parameters = SigningParams::builder().identity(&identity).region(region).name(service).time(SystemTime::now());
    let parameters = parameters.settings(SigningSettings::default()).build().map_err(|error| failed(&error))?.into();
    let signed = headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let request = SignableRequest::new(method.as_str(), url, signed, SignableBody::Precomputed(digest))
        .map_err(|error| failed(&error))?;
    let (instructions, _) =
        aws_sigv4::http_request::sign(request, &parameters).map_err(|error| failed(&error))?.into_parts();
    for header in instructions.into_parts().0 {
        headers.insert(header.name(), header.value().parse().map_err(|error| failed(&error))?);
    }
    Ok(())
}
