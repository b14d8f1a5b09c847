//! Files, and who may read them.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::ptr::null_mut;

use tempfile::TempDir;
use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{DACL_SECURITY_INFORMATION, PROTECTED_DACL_SECURITY_INFORMATION, SetFileSecurityW};
use windows_sys::Win32::Storage::FileSystem::FILE_SHARE_DELETE;

use super::user::own_security_id;
use super::{succeeded, wide};
use crate::platform::FileAccess;

pub const NULL_DEVICE: &str = "NUL";
/// The variable that names the folder for temporary files.
pub const TEMPORARY_VARIABLE: &str = "TMP";
/// Whether the files that SQLite makes beside a database get its permissions.
pub const SIDE_FILES_INHERIT: bool = false;

/// Leaves it to this user and its owner, and to the system and the administrators, who could take it in any case.
fn restrict(path: &Path) -> io::Result<()> {
    let inherited = if path.is_dir() { "OICI" } else { "" };
    let allowed = [own_security_id()?.as_str(), "OW", "SY", "BA"].map(|who| format!("(A;{inherited};FA;;;{who})"));
    let text = wide(format!("D:P{}", allowed.concat()));
    let mut descriptor = null_mut();
    unsafe {
        succeeded(ConvertStringSecurityDescriptorToSecurityDescriptorW(
            text.as_ptr(),
            SDDL_REVISION_1,
            &mut descriptor,
            null_mut(),
        ))?;
        let what = DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION;
        let set = succeeded(SetFileSecurityW(wide(path).as_ptr(), what, descriptor));
        LocalFree(descriptor);
        set
    }
}

/// Fails if it exists. No one can open it before it has its access list.
pub fn create_file(path: &Path, access: FileAccess) -> io::Result<File> {
    let file = File::options().write(true).create_new(true).share_mode(FILE_SHARE_DELETE).open(path)?;
    if access == FileAccess::Owner {
        restrict(path)?;
    }
    Ok(file)
}

pub fn create_folder(path: &Path, access: FileAccess) -> io::Result<()> {
    std::fs::create_dir_all(path)?;
    if access == FileAccess::Owner { restrict(path) } else { Ok(()) }
}

pub fn private_temporary_folder(prefix: &str) -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix(prefix).tempdir()?;
    restrict(folder.path()).map(|()| folder)
}

pub fn make_private(path: &Path, _found: &Metadata) -> io::Result<()> {
    restrict(path)
}

pub fn has_loose_mode(_found: &Metadata) -> bool {
    false
}

/// Whether new files in it get its group.
pub fn hands_group_down(_folder: &Path) -> bool {
    false
}

pub fn require_writable(folder: &Path) -> io::Result<()> {
    tempfile::tempfile_in(folder).map(drop)
}

/// Windows has no call for this. NTFS journals its names.
pub fn sync_folder(_folder: &Path) -> io::Result<()> {
    Ok(())
}

/// No script runs as another user here, so no one else can have put anything at the path.
pub fn open_plain_file(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// For a file that is only ever written at its end.
pub fn read_at(mut file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(bytes)?;
    file.seek(SeekFrom::End(0)).map(drop)
}

/// No file can take the place of one that SQLite has open.
pub fn file_identity(_path: &Path) -> Option<(u64, u64)> {
    None
}

/// A file that Windows removes when it is closed, even by a crash, and that no one else can open.
pub fn nameless_file(_in_memory: bool) -> io::Result<File> {
    tempfile::tempfile()
}
