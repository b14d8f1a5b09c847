//! Sockets within this host.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};

use crate::platform::PrivateAddress;

const IPV4: u32 = 2;
const CONNECTIONS_WITH_PROCESS_IDS: u32 = 4;
const BUFFER_TOO_SMALL: u32 = 122;
/// Under Wine a connection has an owner only once that has begun to read.
const LOOKS: usize = 100;
const LOOK_EVERY: Duration = Duration::from_millis(5);

#[link(name = "iphlpapi")]
unsafe extern "system" {
    fn GetExtendedTcpTable(
        table: *mut u32,
        bytes: *mut u32,
        is_sorted: i32,
        family: u32,
        class: u32,
        reserved: u32,
    ) -> u32;
}

pub async fn connect_to_socket(_path: &str) -> io::Result<TcpStream> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "on Windows, name a host and a port in place of a socket"))
}

/// The process that has the connection between these ports of the loopback address.
fn owner_of(from: u16, to: u16) -> io::Result<Option<u32>> {
    let mut table = vec![0; 4096];
    loop {
        let mut bytes = size_of_val(table.as_slice()) as u32;
        match unsafe { GetExtendedTcpTable(table.as_mut_ptr(), &mut bytes, 0, IPV4, CONNECTIONS_WITH_PROCESS_IDS, 0) } {
            0 => break,
            BUFFER_TOO_SMALL => table.resize(bytes as usize, 0),
            error => return Err(io::Error::from_raw_os_error(error.cast_signed())),
        }
    }
    // The number of rows comes first. A row is a state, two addresses that each have a port, and a process.
    let mut rows = table[1..].as_chunks::<6>().0.iter().take(table[0] as usize);
    let end = |address: u32, port: u32| (Ipv4Addr::from(u32::from_be(address)), u16::from_be(port as u16));
    let wanted = [from, to].map(|port| (Ipv4Addr::LOCALHOST, port));
    Ok(rows.find(|row| [end(row[1], row[2]), end(row[3], row[4])] == wanted).map(|row| row[5]).filter(|id| *id != 0))
}

/// Any process may knock at it, and only this one is let in.
pub struct PrivateListener(TcpListener);

impl PrivateListener {
    pub async fn bind() -> io::Result<(Self, PrivateAddress)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        Ok((Self(listener), PrivateAddress { socket: None, port }))
    }

    pub async fn accept(&self) -> io::Result<TcpStream> {
        loop {
            let (stream, peer) = self.0.accept().await?;
            let port = self.0.local_addr()?.port();
            let mut owner = None;
            for _ in 0..LOOKS {
                owner = owner_of(peer.port(), port)?;
                if owner.is_some() {
                    break;
                }
                tokio::time::sleep(LOOK_EVERY).await;
            }
            if peer.ip() == Ipv4Addr::LOCALHOST && owner == Some(std::process::id()) {
                return stream.set_nodelay(true).map(|()| stream);
            }
        }
    }
}
