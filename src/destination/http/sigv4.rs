//! Signature Version 4.

use std::time::SystemTime;

use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, UriPathNormalizationMode,
};
use aws_sigv4::sign::v4::SigningParams;
use http::{HeaderMap, Method};

use crate::destination::aws::credentials;
use crate::model::{Error, Result};

fn settings_for(service: &str) -> SigningSettings {
    let mut settings = SigningSettings::default();
    if service == "s3" {
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    }
    settings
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
    let parameters = parameters.settings(settings_for(service)).build().map_err(|error| failed(&error))?.into();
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
