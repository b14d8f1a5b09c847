//! This process's user, and the one of `run-as`.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use nix::unistd::{User, geteuid};
use tokio::process::Command;

pub fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into()
}

pub fn user_name() -> Option<String> {
    Some(User::from_uid(geteuid()).ok()??.name)
}

pub struct ScriptUser(User);

impl ScriptUser {
    /// None if it is rowcall's own.
    pub fn named(name: &str) -> Result<Option<Self>, String> {
        let found = name.parse::<u32>().map_or_else(|_| User::from_name(name), |id| User::from_uid(id.into()));
        let user = found.ok().flatten().ok_or_else(|| format!("there is no user `{name}` on this host"))?;
        match geteuid() {
            own if own == user.uid => Ok(None),
            own if own.is_root() => Ok(Some(Self(user))),
            _ => Err(format!("only root may run a script as `{name}`; run rowcall as root or as that user")),
        }
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn run(&self, command: &mut Command) {
        command.uid(self.0.uid.as_raw()).gid(self.0.gid.as_raw());
        command.env("HOME", &self.0.dir).env("USER", &self.0.name).env("LOGNAME", &self.0.name);
    }

    /// Makes it their owner, in this order.
    pub fn give<'a>(&self, file: &impl AsFd, paths: impl IntoIterator<Item = &'a Path>) -> io::Result<()> {
        let (uid, gid) = (Some(self.0.uid.as_raw()), Some(self.0.gid.as_raw()));
        std::os::unix::fs::fchown(file, uid, gid)?;
        paths.into_iter().try_for_each(|path| std::os::unix::fs::chown(path, uid, gid))
    }
}
