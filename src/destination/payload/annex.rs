//! The files that go with a payload: its long values, and the script's report.

use std::io::{self, Write};

use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// A private folder that is made when its first file comes.
#[derive(Default)]
pub struct LargeValueFolder {
    folder: Option<TempDir>,
    files: Vec<PathBuf>,
    pub(super) bytes: u64,
}

impl LargeValueFolder {
    /// Returns the new file's path.
    pub fn add(&mut self, bytes: &[u8]) -> io::Result<String> {
        let folder = match &mut self.folder {
            Some(folder) => folder,
            none => none.insert(crate::platform::private_temporary_folder("rowcall-")?),
        };
        let (mut file, path) = tempfile::Builder::new().prefix("file-").tempfile_in(folder.path())?.keep()?;
        file.write_all(bytes)?;
        self.bytes += bytes.len() as u64;
        self.files.push(path.clone());
        Ok(path.display().to_string())
    }

    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_ref().map(TempDir::path)
    }

    /// The folder and its files.
    pub fn paths(&self) -> impl DoubleEndedIterator<Item = &Path> {
        self.folder().into_iter().chain(self.files.iter().map(PathBuf::as_path))
    }
}
