//! A folder. A file is written and synced under another name, and then linked into its place.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::Duration;

use async_trait::async_trait;

use super::FileStore;
use crate::config::FileReaders;
use crate::model::{Error, Finding, Result};

/// Where files are until they are whole. Readers pass over names that begin with a dot.
const INCOMPLETE: &str = ".incomplete";
/// One that is so old is from a runner that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct FolderStore {
    root: PathBuf,
    readers: FileReaders,
    tidying: Arc<Once>,
}

impl FolderStore {
    pub fn new(root: &Path, readers: FileReaders) -> Self {
        Self { root: root.into(), readers, tidying: Arc::new(Once::new()) }
    }

    fn create_now(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let incomplete = self.root.join(INCOMPLETE);
        self.make_folder(&incomplete)?;
        self.tidying.call_once(|| remove_abandoned(&incomplete));
        let mode = if self.readers == FileReaders::Group { 0o640 } else { 0o600 };
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(incomplete)?;
        file.as_file_mut().write_all(bytes)?;
        file.as_file().sync_all()?;
        let folder = path.parent().expect("it is under the root");
        self.make_folder(folder)?;
        file.persist_noclobber(path)?;
        File::open(folder)?.sync_all()
    }

    /// A new one lasts only once its parent is synced.
    fn make_folder(&self, folder: &Path) -> io::Result<()> {
        let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
        let parent = if parent.as_os_str().is_empty() { Path::new(".") } else { parent };
        self.make_folder(parent)?;
        let mode = if self.readers == FileReaders::Group { 0o750 } else { 0o700 };
        let named = |error: io::Error| io::Error::new(error.kind(), format!("creating {}: {error}", folder.display()));
        DirBuilder::new().recursive(true).mode(mode).create(folder).map_err(named)?;
        File::open(parent)?.sync_all()
    }
}

fn remove_abandoned(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|facts| facts.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age > ABANDONED_AFTER) {
            std::fs::remove_file(entry.path()).ok();
        }
    }
}

#[async_trait]
impl FileStore for FolderStore {
    async fn create(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        let store = self.clone();
        let path = self.root.join(path);
        let creating = tokio::task::spawn_blocking(move || store.create_now(&path, &bytes));
        Ok(creating.await.map_err(|panic| Error::outage(format!("a bug in rowcall: {panic}")))??)
    }

    async fn check(&self) -> Result<Vec<Finding>> {
        let nearest = self.root.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
        tempfile::tempfile_in(nearest)?.write_all(b"-")?;
        let is_missing = nearest != self.root;
        Ok(Vec::from_iter(is_missing.then(|| Finding::note(format!("the first file creates {}", self.root.display())))))
    }
}
