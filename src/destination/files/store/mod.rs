//! Where files go.

mod azure;
mod bucket;
mod folder;
mod s3;

use async_trait::async_trait;

use crate::config::FilesPlace;
use crate::model::{Finding, Result};

#[async_trait]
pub trait FileStore: Send + Sync {
    /// The file appears whole or not at all, replaces none, and is durable afterwards. `path` has slashes.
    async fn create(&self, path: &str, bytes: Vec<u8>) -> Result<()>;

    /// Tries the credentials and the right to write, and leaves nothing behind if it may delete.
    async fn check(&self) -> Result<Vec<Finding>>;
}

pub fn at(place: &FilesPlace) -> Box<dyn FileStore> {
    match place {
        FilesPlace::Folder { path, readers } => Box::new(folder::FolderStore::new(path, *readers)),
        FilesPlace::Bucket(settings) => Box::new(bucket::BucketStore::new(settings)),
    }
}
