//! Keeps an SQLite ledger to its owner, as it may hold the values of parked rows.

use std::path::Path;
use std::sync::Mutex;

use crate::platform::{self, FileAccess};

/// Closing a file drops the process's locks on it, so no connection may open it while it is being created.
static CREATING: Mutex<()> = Mutex::new(());

/// Creates the file if there is none, and its side files too where they would not be as private.
pub fn make_private(path: &Path) {
    let create = |path: &Path| {
        let _alone = CREATING.lock().expect("no panic under the lock");
        // What is wrong with the path, SQLite says when it opens it.
        platform::create_file(path, FileAccess::Owner).ok();
    };
    create(path);
    let Ok(path) = path.canonicalize() else { return };
    for suffix in ["", "-wal", "-shm", "-journal"] {
        let mut name = path.clone().into_os_string();
        name.push(suffix);
        let file = Path::new(&name);
        if suffix == "-wal" && !platform::SIDE_FILES_INHERIT {
            create(file);
        }
        let Some(found) = file.symlink_metadata().ok().filter(|found| found.is_file()) else { continue };
        if let Err(error) = platform::make_private(file, &found) {
            tracing::warn!("others may read the ledger's {}: {error}", file.display());
        }
    }
}
