//! A folder. A file is written and synced under another name, and then linked into its place.

use std::io::{self, Write};

use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::Duration;

use async_trait::async_trait;

use super::FileStore;
use crate::config::FileReaders;
use crate::model::{Error, Finding, Result};
use crate::platform::{self, FileAccess};

/// Where files are until they are whole. Readers pass over names that begin with a dot.
const INCOMPLETE: &str = ".incomplete";
/// One that is so old is from a runner that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct FolderStore {
    root: PathBuf,
    access: FileAccess,
    tidying: Arc<Once>,
}

impl FolderStore {
    pub fn new(root: &Path, readers: FileReaders) -> Self {
        let access = if readers == FileReaders::Group { FileAccess::Group } else { FileAccess::Owner };
        Self { root: root.into(), access, tidying: Arc::new(Once::new()) }
    }

    fn create_now(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let incomplete = self.root.join(INCOMPLETE);
        self.make_folder(&incomplete)?;
        self.tidying.call_once(|| remove_abandoned(&incomplete));
        let mut file = tempfile::Builder::new().make_in(incomplete, |path| platform::create_file(path, self.access))?;
        file.as_file_mut().write_all(bytes)?;
        file.as_file().sync_all()?;
        let folder = path.parent().expect("it is under the root");
        self.make_folder(folder)?;
        file.persist_noclobber(path)?;
        platform::sync_folder(folder)
    }

    /// A new one lasts only once its parent is synced.
    fn make_folder(&self, folder: &Path) -> io::Result<()> {
        let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
        let parent = if parent.as_os_str().is_empty() { Path::new(".") } else { parent };
        self.make_folder(parent)?;

        let named = |error: io::Error| io::Error::new(error.kind(), format!("creating {}: {error}", folder.display()));
        platform::create_folder(folder, self.access).map_err(named)?;
        platform::sync_folder(parent)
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
