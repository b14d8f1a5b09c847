//! The pipe on which a worker answers.

use std::io;

use command_fds::{CommandFdExt, FdMapping};
use tokio::net::unix::pipe;
use tokio::process::Command;

use super::ScriptUser;

pub struct AnswerPipe {
    pub name: String,
    pub reader: pipe::Receiver,
}

impl AnswerPipe {
    /// It is the command's descriptor 3.
    pub fn attach(command: &mut Command, user: Option<&ScriptUser>) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        user.into_iter().try_for_each(|user| user.give(&writer, []))?;
        let mapping = vec![FdMapping { parent_fd: writer.into(), child_fd: 3 }];
        command.as_std_mut().fd_mappings(mapping).expect("one mapping collides with no other");
        Ok(Self { name: "/dev/fd/3".into(), reader: pipe::Receiver::from_owned_fd(reader.into())? })
    }
}
