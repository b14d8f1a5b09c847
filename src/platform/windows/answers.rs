//! The pipe on which a worker answers.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, DuplexStream, ReadBuf};
use tokio::net::windows::named_pipe::ServerOptions;
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;

use super::ScriptUser;

pub struct AnswerPipe {
    pub name: String,
    pub reader: AnswerReader,
}

/// All that is written to the pipe, however often that is opened.
pub struct AnswerReader {
    answers: DuplexStream,
    _serving: AbortOnDropHandle<io::Result<()>>,
}

impl AnswerPipe {
    /// Windows lets only this user, the administrators and the system write to it.
    pub fn attach(_command: &mut Command, _user: Option<&ScriptUser>) -> io::Result<Self> {
        let name = format!(r"\\.\pipe\rowcall-{}", uuid::Uuid::new_v4());
        let mut waiting = ServerOptions::new().first_pipe_instance(true).create(&name)?;
        let (answers, mut passed_on) = tokio::io::duplex(64 << 10);
        let own_name = name.clone();
        let serving = tokio::spawn(async move {
            loop {
                // A writer that has closed it already has still left its words.
                waiting.connect().await.ok();
                let mut opened = std::mem::replace(&mut waiting, ServerOptions::new().create(&own_name)?);
                tokio::io::copy(&mut opened, &mut passed_on).await?;
            }
        });
        Ok(Self { name, reader: AnswerReader { answers, _serving: AbortOnDropHandle::new(serving) } })
    }
}

impl AsyncRead for AnswerReader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.answers).poll_read(context, buffer)
    }
}
