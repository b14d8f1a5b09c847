//! Sockets within this host.

use std::io;

use tokio::net::{UnixListener, UnixStream};

use crate::platform::PrivateAddress;

pub async fn connect_to_socket(path: &str) -> io::Result<UnixStream> {
    UnixStream::connect(path).await
}

/// Any process may knock at it, and only this one is let in.
pub struct PrivateListener(UnixListener);

impl PrivateListener {
    pub async fn bind() -> io::Result<(Self, PrivateAddress)> {
        // A name that starts with a NUL is in no folder.
        let path = format!("\0rowcall-{}", uuid::Uuid::now_v7());
        Ok((Self(UnixListener::bind(&path)?), PrivateAddress { socket: Some(path), port: 0 }))
    }

    pub async fn accept(&self) -> io::Result<UnixStream> {
        loop {
            let (stream, _) = self.0.accept().await?;
            if stream.peer_cred()?.pid() == Some(std::process::id().cast_signed()) {
                return Ok(stream);
            }
        }
    }
}
