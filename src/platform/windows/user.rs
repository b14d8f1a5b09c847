//! This process's user. No script runs as another.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::null_mut;

use tokio::process::Command;
use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::ConvertSidToStringSidA;
use windows_sys::Win32::Security::{GetTokenInformation, TOKEN_QUERY, TOKEN_USER, TokenUser};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::succeeded;

pub fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or_default()
}

pub fn user_name() -> Option<String> {
    std::env::var("USERNAME").ok()
}

/// As an access list spells it.
pub(super) fn own_security_id() -> io::Result<String> {
    let (mut token, mut text, mut needed) = (null_mut(), null_mut(), 0);
    let mut facts = [0_u64; 32];
    unsafe {
        succeeded(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        let token = OwnedHandle::from_raw_handle(token);
        let size = size_of_val(&facts) as u32;
        succeeded(GetTokenInformation(token.as_raw_handle(), TokenUser, facts.as_mut_ptr().cast(), size, &mut needed))?;
        succeeded(ConvertSidToStringSidA((*facts.as_ptr().cast::<TOKEN_USER>()).User.Sid, &mut text))?;
        let id = std::ffi::CStr::from_ptr(text.cast()).to_string_lossy().into_owned();
        LocalFree(text.cast());
        Ok(id)
    }
}

pub enum ScriptUser {}

impl ScriptUser {
    pub fn named(_name: &str) -> Result<Option<Self>, String> {
        Err("Windows starts no process as another user without that user's password; remove the line, and let the service log on as that user".into())
    }

    pub fn name(&self) -> &str {
        match *self {}
    }

    pub fn run(&self, _command: &mut Command) {
        match *self {}
    }

    pub fn give<'a>(&self, _file: &File, _paths: impl IntoIterator<Item = &'a Path>) -> io::Result<()> {
        match *self {}
    }
}
