//! Files, and who may read them.

use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use tempfile::TempDir;

use crate::platform::FileAccess;

pub const NULL_DEVICE: &str = "/dev/null";
/// The variable that names the folder for temporary files.
pub const TEMPORARY_VARIABLE: &str = "TMPDIR";
/// Whether the files that SQLite makes beside a database get its permissions.
pub const SIDE_FILES_INHERIT: bool = true;

fn mode_of(access: FileAccess) -> u32 {
    match access {
        FileAccess::Owner => 0o600,
        FileAccess::Group => 0o640,
        FileAccess::Everyone => 0o644,
        FileAccess::Program => 0o755,
    }
}

/// Fails if it exists.
pub fn create_file(path: &Path, access: FileAccess) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(mode_of(access)).open(path)
}

pub fn create_folder(path: &Path, access: FileAccess) -> io::Result<()> {
    let mode = mode_of(access);
    DirBuilder::new().recursive(true).mode(mode | (mode & 0o444) >> 2).create(path)
}

pub fn private_temporary_folder(prefix: &str) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir()
}

pub fn make_private(path: &Path, found: &Metadata) -> io::Result<()> {
    match has_loose_mode(found) {
        true => std::fs::set_permissions(path, Permissions::from_mode(found.mode() & 0o700)).map_err(|error| {
            io::Error::new(error.kind(), format!("{error}; have its owner run chmod 600 {}", path.display()))
        }),
        false => Ok(()),
    }
}

pub fn has_loose_mode(found: &Metadata) -> bool {
    found.mode() & 0o077 != 0
}

/// Whether new files in it get its group.
pub fn hands_group_down(folder: &Path) -> bool {
    folder.metadata().is_ok_and(|folder| folder.mode() & 0o2000 != 0)
}

pub fn require_writable(folder: &Path) -> io::Result<()> {
    nix::unistd::access(folder, nix::unistd::AccessFlags::W_OK).map_err(|error| io::Error::other(error.desc()))
}

/// Makes its new names last.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// For a path where someone else could have put a link or a pipe.
pub fn open_plain_file(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK).open(path)
}

/// For a file that is only ever written at its end.
pub fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(bytes, offset)
}

/// What changes when another file takes the place of one that is open.
pub fn file_identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// A file with no name, so that not even a crash leaves it behind.
pub fn nameless_file(in_memory: bool) -> io::Result<File> {
    #[cfg(any(target_os = "linux", target_os = "freebsd"))]
    if in_memory {
        return Ok(nix::sys::memfd::memfd_create("rowcall-payload", nix::sys::memfd::MFdFlags::MFD_CLOEXEC)?.into());
    }
    let _ = in_memory;
    tempfile::tempfile()
}
