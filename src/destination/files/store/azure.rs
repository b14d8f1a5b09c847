//! Azure Blob Storage.

use std::sync::Arc;

use object_store::azure::AzureConfigKey;
use object_store::{ObjectStore, RetryConfig};

use super::bucket::SharedConnector;
use crate::config::BucketSettings;
use crate::destination::azure::builder;

pub fn client(
    settings: &BucketSettings,
    connector: SharedConnector,
    retry: RetryConfig,
) -> object_store::Result<Arc<dyn ObjectStore>> {
    let mut builder = builder().with_container_name(&settings.name).with_http_connector(connector).with_retry(retry);
    if let Some(endpoint) = &settings.endpoint {
        builder = builder.with_endpoint(endpoint.clone());
    }
    if builder.get_config_value(&AzureConfigKey::AccountName).is_none() {
        let source = "name the account in AZURE_STORAGE_ACCOUNT or AZURE_STORAGE_CONNECTION_STRING".into();
        return Err(object_store::Error::Generic { store: "Azure", source });
    }
    Ok(Arc::new(builder.build()?))
}
