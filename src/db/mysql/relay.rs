//! TLS for MySQL's driver, which cannot be given rowcall's check of certificates. The driver talks
//! to a socket in this process, and the relay passes that on to the server, encrypted.

use std::sync::Arc;

use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::config::{Host, TlsMode, TlsSettings};
use crate::db::error::plainly;
use crate::db::tls;
use crate::model::{Error, Result};
use crate::platform::{PrivateAddress, PrivateListener};

/// The bit of `CLIENT_SSL`, in the second byte of the capabilities.
const HAS_TLS: u8 = 0x08;
/// A request for TLS is this much of the answer to the greeting.
const REQUEST_BYTES: usize = 32;
const BUFFER_BYTES: usize = 64 << 10;
const OK: u8 = 0x00;
const REFUSED: u8 = 0xFF;
/// Asks for MariaDB's ed25519, and is followed by a random challenge.
const ASKS_FOR_ED25519: &[u8] = b"\xFEclient_ed25519\0";
const CHALLENGE_BYTES: usize = 32;
/// What caching_sha2_password says. OK follows the first.
const KNOWS_PASSWORD: &[u8] = &[1, 3];
const ASKS_FOR_PASSWORD: &[u8] = &[1, 4];

pub struct TlsRelay {
    server: TcpStream,
    greeting: Packet,
    connector: TlsConnector,
    name: ServerName<'static>,
    listener: PrivateListener,
    /// Where the driver is to connect.
    pub address: PrivateAddress,
}

struct Packet {
    number: u8,
    payload: Vec<u8>,
}

impl Packet {
    async fn read(from: &mut (impl AsyncRead + Unpin)) -> std::io::Result<Self> {
        let header = from.read_u32_le().await?;
        let mut payload = vec![0; header as usize & 0xFF_FFFF];
        from.read_exact(&mut payload).await?;
        Ok(Self { number: (header >> 24) as u8, payload })
    }

    /// The request for TLS takes a number that the driver knows nothing of, so later ones shift.
    async fn write(&self, to: &mut (impl AsyncWrite + Unpin), shift: i8) -> std::io::Result<()> {
        let header = self.payload.len() as u32 | u32::from(self.number.wrapping_add_signed(shift)) << 24;
        to.write_all(&[&header.to_le_bytes(), self.payload.as_slice()].concat()).await?;
        to.flush().await
    }

    /// The driver takes a last NUL off every challenge. One of ed25519's in 256 ends in one of its own, and the right
    /// password would then be refused.
    fn with_terminated_challenge(mut self) -> Self {
        if self.payload.strip_prefix(ASKS_FOR_ED25519).is_some_and(|challenge| challenge.len() == CHALLENGE_BYTES) {
            self.payload.push(0);
        }
        self
    }

    /// In a greeting, the capabilities come 13 bytes after the server's version.
    fn offers_tls(&self) -> bool {
        let version_end = self.payload.iter().position(|byte| *byte == 0).unwrap_or(self.payload.len());
        self.payload.get(version_end + 15).is_some_and(|capabilities| capabilities & HAS_TLS != 0)
    }
}

impl TlsRelay {
    /// None if the server has no TLS, and the mode can do without.
    pub async fn to(host: &Host, tls: &TlsSettings) -> Result<Option<Self>> {
        let mut server = TcpStream::connect((host.address_or_name(), host.port)).await?;
        server.set_nodelay(true)?;
        let greeting = Packet::read(&mut server).await?;
        match greeting.payload.as_slice() {
            [REFUSED, _, _, message @ ..] => return Err(Error::outage(String::from_utf8_lossy(message))),
            _ if greeting.offers_tls() => {}
            _ if tls.mode < TlsMode::Require => return Ok(None),
            _ => return Err(Error::setup("the server does not offer TLS, which `ssl-mode` asks for")),
        }
        let name = host.name.clone().try_into().map_err(|_| Error::setup("TLS cannot be had with this host name"))?;
        let (listener, address) = PrivateListener::bind().await?;
        let connector = Arc::new(tls::for_databases(tls)?).into();
        Ok(Some(Self { server, greeting, connector, name, listener, address }))
    }

    /// Returns after the sign-in. The relaying goes on until either side closes.
    pub async fn start(mut self, password: &str) -> Result<()> {
        let mut driver = self.listener.accept().await?;
        self.greeting.write(&mut driver, 0).await?;
        let mut answer = Packet::read(&mut driver).await?;
        answer.payload[1] |= HAS_TLS;
        Packet { number: answer.number, payload: answer.payload[..REQUEST_BYTES].into() }
            .write(&mut self.server, 0)
            .await?;
        let mut server =
            self.connector.connect(self.name, self.server).await.map_err(|error| match error.to_string() {
                text if text.contains("certificate") => Error::setup(text).advise("check `ssl-ca` and the host name"),
                text => Error::outage(format!("in the TLS handshake: {}", plainly(&text))),
            })?;
        answer.write(&mut server, 1).await?;
        let mut shift = -1;
        loop {
            let said = Packet::read(&mut server).await.map_err(|error| Error::outage(plainly(&error.to_string())))?;
            let said = said.with_terminated_challenge();
            // Through a port the driver would encrypt the password, which the server does not expect within TLS.
            if said.payload == ASKS_FOR_PASSWORD && self.address.socket.is_none() {
                Packet { number: said.number, payload: [password.as_bytes(), &[0]].concat() }
                    .write(&mut server, 1)
                    .await?;
                Packet { number: said.number, payload: KNOWS_PASSWORD.into() }.write(&mut driver, shift).await?;
                shift -= 1;
                continue;
            }
            said.write(&mut driver, shift).await?;
            match said.payload.as_slice() {
                [OK | REFUSED, ..] => break,
                KNOWS_PASSWORD => {}
                _ => Packet::read(&mut driver).await?.write(&mut server, 1).await?,
            }
        }
        tokio::spawn(async move {
            tokio::io::copy_bidirectional_with_sizes(&mut driver, &mut server, BUFFER_BYTES, BUFFER_BYTES).await.ok()
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_challenge_of_ed25519_gains_a_nul_for_the_driver_to_take_off() {
        let gained = |start: &[u8]| {
            let payload = [start, &[0; CHALLENGE_BYTES]].concat();
            Packet { number: 2, payload: payload.clone() }.with_terminated_challenge().payload.len() - payload.len()
        };
        assert_eq!([ASKS_FOR_ED25519, b"\xFEmysql_native_password\0", &[OK]].map(gained), [1, 0, 0]);
    }
}
