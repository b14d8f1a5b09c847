//! Azure's credentials, from the variables that `az` reads.

use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};

/// What the variables say that the client does not read by itself.
fn settings_in(variable: impl Fn(&str) -> Option<String>) -> Vec<(AzureConfigKey, String)> {
    let connection = variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let part = |name: &str| {
        let mut pairs = connection.split(';').filter_map(|pair| pair.trim().split_once('='));
        pairs.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_owned())
    };
    let suffixed = part("AccountName").zip(part("EndpointSuffix"));
    let endpoint = part("BlobEndpoint").or(suffixed.map(|(name, suffix)| format!("https://{name}.blob.{suffix}")));
    let all = [
        (AzureConfigKey::AccountName, part("AccountName").or(variable("AZURE_STORAGE_ACCOUNT"))),
        (AzureConfigKey::AccessKey, part("AccountKey").or(variable("AZURE_STORAGE_KEY"))),
        (AzureConfigKey::SasKey, part("SharedAccessSignature")),
        (AzureConfigKey::Endpoint, endpoint),
    ];
    all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

pub fn builder() -> MicrosoftAzureBuilder {
    let own = settings_in(|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
    own.into_iter().fold(MicrosoftAzureBuilder::from_env(), |builder, (key, value)| builder.with_config(key, value))
}

pub fn secrets() -> Vec<String> {
    let builder = builder();
    let keys = [AzureConfigKey::AccessKey, AzureConfigKey::ClientSecret, AzureConfigKey::Token];
    let token = builder.get_config_value(&AzureConfigKey::SasKey).unwrap_or_default();
    let signature = token.split(['?', '&']).find_map(|pair| pair.strip_prefix("sig="));
    let decoded = signature.map(|text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned());
    keys.iter()
        .filter_map(|key| builder.get_config_value(key))
        .chain(signature.map(String::from))
        .chain(decoded)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_string_gives_the_account_its_key_and_its_server() {
        let text = "DefaultEndpointsProtocol=https;AccountName=shop;AccountKey=a/b==;EndpointSuffix=core.example";
        let found = settings_in(|name| name.ends_with("STRING").then(|| text.into()));
        let values = Vec::from_iter(found.iter().map(|(_, value)| value.as_str()));
        assert_eq!(values, ["shop", "a/b==", "https://shop.blob.core.example"]);
    }
}
