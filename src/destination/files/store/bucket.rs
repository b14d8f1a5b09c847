//! An object store. Each file is one request, which the store takes whole or not at all.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::client::{HttpClient, HttpConnector};
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use tokio::sync::{Mutex, OnceCell};

use super::{FileStore, azure, s3};
use crate::config::{BucketSettings, Cloud, Secret, TlsSettings};
use crate::db::pool::within;
use crate::db::with_causes;
use crate::destination::http;
use crate::destination::redact::{Secrets, without_secret};
use crate::model::{Error, Finding, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CHECK_TIMEOUT: Duration = Duration::from_secs(30);

pub struct BucketStore {
    settings: BucketSettings,
    /// None after a failure, as other credentials may have come to be.
    client: Mutex<Option<Arc<dyn ObjectStore>>>,
    /// The check is the same for each of a trigger's tables.
    checked: OnceCell<Result<Vec<Finding>>>,
}

/// Has the store's client use rowcall's TLS.
#[derive(Debug)]
pub struct SharedConnector(reqwest::Client);

impl HttpConnector for SharedConnector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

impl BucketStore {
    pub fn new(settings: &BucketSettings) -> Self {
        Self { settings: settings.clone(), client: Mutex::default(), checked: OnceCell::new() }
    }

    async fn client(&self) -> Result<Arc<dyn ObjectStore>> {
        let mut known = self.client.lock().await;
        if let Some(client) = &*known {
            return Ok(client.clone());
        }
        let files = TlsSettings { authority: self.settings.ca_file.clone(), ..TlsSettings::default() };
        let client = http::builder(&["https"], files)?.connect_timeout(CONNECT_TIMEOUT).build();
        let connector = SharedConnector(client.map_err(|error| Error::setup(with_causes(&error)))?);
        // The engine tries again too, and tells of it.
        let retry = RetryConfig { max_retries: 2, ..RetryConfig::default() };
        let client = match self.settings.cloud {
            Cloud::S3 => s3::client(&self.settings, connector, retry),
            Cloud::Azure => azure::client(&self.settings, connector, retry),
        };
        Ok(known.insert(client.map_err(|error| Error::setup(self.explained(&error)))?).clone())
    }

    fn path_of(&self, path: &str) -> Result<Path> {
        Path::parse(format!("{}/{path}", self.settings.prefix)).map_err(|error| Error::setup(error.to_string()))
    }

    /// Without secrets, and with the store's own code and message in place of its XML.
    fn explained(&self, error: &object_store::Error) -> String {
        let text = with_causes(error);
        let between = |tag: &str| Some(text.split_once(&format!("<{tag}>"))?.1.split(['<', '\n']).next()?.to_owned());
        let told = between("Code").map(|code| format!("{code}: {}", between("Message").unwrap_or_default()));
        let mut text = told.unwrap_or(text);
        if text.contains("169.254.169.254") {
            text = "no credentials are set, and the machine has no role of its own; see docs/files.md".into();
        }
        let secrets = Secrets::of_store(self.settings.cloud);
        secrets.into_iter().fold(text, |text, secret| without_secret(&text, &Secret::new(secret)))
    }

    async fn try_writing(&self) -> Result<Vec<Finding>> {
        let name = format!(".rowcall-check-{:08x}", fastrand::u32(..));
        self.create(&name, Vec::new()).await?;
        let is_left = self.client().await?.delete(&self.path_of(&name)?).await.is_err();
        Ok(Vec::from_iter(is_left.then(|| Finding::note(format!("it may not delete, so the empty {name} stays")))))
    }
}

#[async_trait]
impl FileStore for BucketStore {
    async fn create(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        let created = self.client().await?.put_opts(&self.path_of(path)?, bytes.into(), PutMode::Create.into()).await;
        if let Err(error) = created {
            *self.client.lock().await = None;
            return Err(Error::outage(self.explained(&error)));
        }
        Ok(())
    }

    async fn check(&self) -> Result<Vec<Finding>> {
        self.checked.get_or_init(|| within(CHECK_TIMEOUT, self.try_writing())).await.clone()
    }
}
