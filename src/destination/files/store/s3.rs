//! S3, with its credentials from where AWS's own tools look.

use std::sync::Arc;

use async_trait::async_trait;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential};
use object_store::{CredentialProvider, ObjectStore, RetryConfig};

use super::bucket::SharedConnector;
use crate::config::BucketSettings;
use crate::destination::aws;

/// Keys in the environment or in a file, which is read anew for each request.
#[derive(Debug)]
struct WrittenKeys;

#[async_trait]
impl CredentialProvider for WrittenKeys {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let keys = aws::credentials()
            .map_err(|error| object_store::Error::Generic { store: "S3", source: error.to_string().into() })?;
        Ok(Arc::new(AwsCredential {
            key_id: keys.access_key_id().into(),
            secret_key: keys.secret_access_key().into(),
            token: keys.session_token().map(String::from),
        }))
    }
}

pub fn client(
    settings: &BucketSettings,
    connector: SharedConnector,
    retry: RetryConfig,
) -> object_store::Result<Arc<dyn ObjectStore>> {
    let mut builder = AmazonS3Builder::from_env()
        .with_bucket_name(&settings.name)
        .with_http_connector(connector)
        .with_retry(retry)
        // Not every store that speaks S3 has it.
        .with_disable_bulk_delete(true);
    if let Some(endpoint) = &settings.endpoint {
        builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint);
    }
    let named = builder.get_config_value(&AmazonS3ConfigKey::Region);
    if let Some(region) = settings.region.clone().or(named).or_else(aws::region_in_profile) {
        builder = builder.with_region(region);
    }
    // Without those it takes the role of its pod, its container or its machine, and renews that itself.
    if aws::has_written_keys() {
        builder = builder.with_credentials(Arc::new(WrittenKeys));
    }
    Ok(Arc::new(builder.build()?))
}
