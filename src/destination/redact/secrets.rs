//! The secrets that a destination is configured with, in the spellings in which a receiver may repeat them.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::config::{
    BrokerSettings, CacheSettings, Cloud, DestinationSettings, FilesPlace, HttpSettings, PatternPiece,
};
use crate::destination::{aws, azure};

/// A shorter text, such as a header's `1`, is no secret and stands in any sentence.
const SHORTEST: usize = 4;

/// The longest first, as one may hold another.
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(destination: &DestinationSettings) -> Self {
        Self::new(match destination {
            DestinationSettings::Http(settings) => of_endpoint(settings),
            DestinationSettings::Files(settings) => match &settings.place {
                FilesPlace::Folder { .. } => Vec::new(),
                FilesPlace::Bucket(bucket) => Self::of_store(bucket.cloud),
            },
            DestinationSettings::Broker(BrokerSettings { address, .. })
            | DestinationSettings::Cache(CacheSettings { address, .. }) => {
                let password = address.password.as_ref().and_then(|password| password.read().ok());
                Vec::from_iter(password.map(|password| password.expose().to_owned()))
            }
            DestinationSettings::Script(_)
            | DestinationSettings::Copy(_)
            | DestinationSettings::Holder(_)
            | DestinationSettings::Journal(_) => Vec::new(),
        })
    }

    pub fn of_store(cloud: Cloud) -> Vec<String> {
        if cloud == Cloud::S3 { aws::secrets() } else { azure::secrets() }
    }

    pub fn new(secrets: Vec<String>) -> Self {
        let spellings = |secret: String| {
            let in_json = secret.replace('\\', "\\\\").replace('"', "\\\"");
            [
                in_json.replace('/', "\\/"),
                in_json,
                quick_xml::escape::escape(secret.as_str()).into_owned(),
                utf8_percent_encode(&secret, NON_ALPHANUMERIC).to_string(),
                percent_decode_str(&secret).decode_utf8_lossy().into_owned(),
                secret,
            ]
        };
        let mut all = Vec::from_iter(secrets.into_iter().filter(|secret| secret.len() >= SHORTEST).flat_map(spellings));
        all.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(all)
    }

    pub fn strike(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

fn of_endpoint(settings: &HttpSettings) -> Vec<String> {
    let mut secrets = Vec::from_iter(settings.signing_keys.iter().map(|key| key.expose().to_owned()));
    for (_, value) in &settings.headers {
        secrets.extend(of_header(value.expose()));
    }
    secrets.extend(settings.oauth.iter().map(|oauth| oauth.client_secret.expose().to_owned()));
    let urls = settings.by_event.iter().filter_map(|own| own.url.as_ref()).chain([&settings.url]);
    for piece in urls.flat_map(|url| &url.0) {
        if let PatternPiece::Text(text) = piece {
            let parts = text.expose().trim_start_matches(settings.origin.as_str()).split(['/', '?', '&', '=']);
            let is_plain_word = |part: &str| part.len() < 16 && part.bytes().all(|byte| byte.is_ascii_lowercase());
            secrets.extend(parts.filter(|part| !is_plain_word(part)).map(String::from));
            let query = text.expose().split(['?', '&']).skip(1);
            secrets.extend(query.filter_map(|pair| Some(pair.split_once('=')?.1.to_owned())));
        }
    }
    secrets.extend(settings.aws.iter().flat_map(|_| aws::secrets()));
    secrets
}

/// The value, and the credential in it: a token after its scheme, a cookie's value, or a password of `Basic`.
fn of_header(value: &str) -> Vec<String> {
    let credential = value.rsplit(' ').next().unwrap_or(value);
    let basic = BASE64_STANDARD.decode(credential).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let password = basic.as_deref().and_then(|pair| Some(pair.split_once(':')?.1));
    let members = value.split([';', ',']).filter_map(|pair| Some(pair.split_once('=')?.1.trim_matches('"')));
    [value, credential].into_iter().chain(password).chain(members).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_struck_in_each_spelling() {
        let secrets =
            Secrets::new(["Bearer a/b+c", "Basic YW5uOmh1bnRlcjI=", "1"].into_iter().flat_map(of_header).collect());
        assert_eq!(secrets.strike(r"Bearer a/b+c, a\/b+c, a%2Fb%2Bc, ann:hunter2, 1"), "***, ***, ***, ann:***, 1");
    }
}
