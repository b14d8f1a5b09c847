//! A connection in replication mode, which tokio-postgres does not have.

use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use postgres_protocol::authentication::{md5_hash, sasl};
use postgres_protocol::message::frontend;
use sha2::{Digest, Sha256, Sha384, Sha512};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc5912;

use crate::config::{ChannelBinding, Host, ServerSettings, TlsMode};
use crate::db::error::{from_sqlstate, plainly};
use crate::db::log::ByteReader;
use crate::db::tls;
use crate::model::{Error, FaultKind, Result};

const READ_BYTES: usize = 256 << 10;

pub trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for T {}

pub struct SocketReader {
    socket: ReadHalf<Box<dyn Socket>>,
    buffer: BytesMut,
}

pub struct SocketWriter(WriteHalf<Box<dyn Socket>>);

impl SocketReader {
    /// The next message that has arrived whole, as its tag and its body. The server's error is one here too.
    pub fn arrived(&mut self) -> Result<Option<(u8, Bytes)>> {
        let mut head = ByteReader(&self.buffer);
        let (Ok(tag), Ok(length)) = (head.byte(), head.big(4)) else { return Ok(None) };
        let length = (length as usize).checked_sub(4).ok_or_else(ByteReader::damaged)?;
        if head.0.len() < length {
            return Ok(None);
        }
        self.buffer.advance(5);
        let body = self.buffer.split_to(length).freeze();
        if tag == b'E' { Err(refusal(&body)) } else { Ok(Some((tag, body))) }
    }

    pub async fn receive(&mut self) -> Result<()> {
        if self.buffer.capacity() - self.buffer.len() < READ_BYTES / 4 {
            self.buffer.reserve(READ_BYTES);
        }
        match self.socket.read_buf(&mut self.buffer).await {
            Ok(0) => Err(Error::outage("connection closed")),
            read => read.map(drop).map_err(|error| Error::outage(plainly(&error.to_string()))),
        }
    }

    pub async fn next(&mut self) -> Result<(u8, Bytes)> {
        loop {
            match self.arrived()? {
                Some(message) => return Ok(message),
                None => self.receive().await?,
            }
        }
    }

    /// Passes over the messages up to one with `wanted` for its tag.
    pub async fn until(&mut self, wanted: u8) -> Result<()> {
        while self.next().await?.0 != wanted {}
        Ok(())
    }
}

impl SocketWriter {
    pub async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>) -> Result<()> {
        let mut message = BytesMut::new();
        write(&mut message)?;
        self.0.write_all(&message).await?;
        Ok(self.0.flush().await?)
    }
}

/// The values of the last row, or else the server's refusal, after which the connection goes on.
pub async fn ask(
    incoming: &mut SocketReader,
    outgoing: &mut SocketWriter,
    command: &str,
) -> Result<Result<Vec<String>>> {
    outgoing.send(|out| frontend::query(command, out)).await?;
    let mut row = Vec::new();
    loop {
        match incoming.next().await {
            Ok((b'D', body)) => row = values(&mut ByteReader(&body))?,
            Ok((b'Z', _)) => return Ok(Ok(row)),
            Ok(_) => {}
            Err(error) => {
                incoming.until(b'Z').await.map_err(|_| error.clone())?;
                return Ok(Err(error));
            }
        }
    }
}

/// NULL is empty.
fn values(row: &mut ByteReader) -> Result<Vec<String>> {
    let count = row.big(2)?;
    let value = |_| {
        let length = usize::try_from(row.big(4)? as i32).unwrap_or(0);
        Ok(String::from_utf8_lossy(row.take(length)?).into_owned())
    };
    (0..count).map(value).collect()
}

/// One field of an error or a notice.
pub fn field(body: &[u8], code: u8) -> std::borrow::Cow<'_, str> {
    let found = body.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[code]));
    String::from_utf8_lossy(found.unwrap_or_default())
}

fn refusal(body: &[u8]) -> Error {
    match (&*field(body, b'C'), field(body, b'M')) {
        ("55006", message) => Error::new(FaultKind::Busy, message),
        (_, message) if message.contains("unsupported startup parameter") => {
            Error::setup("a pooler does not pass the log on; give this trigger a connection to the server itself")
        }
        ("42501", message) => Error::setup(message).advise("`rowcall check` names the right that is missing"),
        (state, message) => from_sqlstate(state, &message),
    }
}

/// Signs in as libpq would. `parameters` name the user first.
pub async fn connect(
    server: &ServerSettings,
    host: &Host,
    parameters: &[(&str, &str)],
) -> Result<(SocketReader, SocketWriter)> {
    let mode = if host.is_socket() { TlsMode::Disable } else { server.tls.mode };
    let attempt = async |wants_tls: bool| {
        let (socket, certificate) = open(server, host, wants_tls).await?;
        let (reading, writing) = tokio::io::split(socket);
        let mut incoming = SocketReader { socket: reading, buffer: BytesMut::new() };
        let mut outgoing = SocketWriter(writing);
        outgoing.send(|out| frontend::startup_message(parameters.iter().copied(), out)).await?;
        let password = || {
            let password = server.password_for(host).map_err(Error::setup)?;
            password.ok_or_else(|| Error::setup("the server asks for a password; set `password` or `password-file`"))
        };
        let binding = certificate.filter(|_| server.tls.channel_binding != ChannelBinding::Disable);
        let is_bound = sign_in(&mut incoming, &mut outgoing, parameters[0].1, password, binding).await?;
        if !is_bound && server.tls.channel_binding == ChannelBinding::Require {
            return Err(Error::setup("`channel_binding=require` needs TLS, and a password that is stored for SCRAM"));
        }
        incoming.until(b'Z').await.map(|()| (incoming, outgoing))
    };
    match attempt(mode >= TlsMode::Prefer).await {
        Err(error)
            if matches!(mode, TlsMode::Allow | TlsMode::Prefer)
                && ["pg_hba.conf", "TLS"].iter().any(|word| error.to_string().contains(word)) =>
        {
            attempt(mode == TlsMode::Allow).await.map_err(|_| error)
        }
        connected => connected,
    }
}

/// With the digest of the server's certificate, if there is TLS.
async fn open(server: &ServerSettings, host: &Host, wants_tls: bool) -> Result<(Box<dyn Socket>, Option<Vec<u8>>)> {
    if host.is_socket() {
        return Ok((
            Box::new(crate::platform::connect_to_socket(&format!("{}/.s.PGSQL.{}", host.name, host.port)).await?),
            None,
        ));
    }
    let mut socket = TcpStream::connect((host.address_or_name(), host.port)).await?;
    socket.set_nodelay(true)?;
    if !wants_tls {
        return Ok((Box::new(socket), None));
    } else if !server.tls.is_direct {
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        socket.write_all(&request).await?;
        if socket.read_u8().await? != b'S' {
            return Err(Error::setup("the server does not offer TLS"));
        }
    }
    let mut config = tls::for_databases(&server.tls)?;
    config.alpn_protocols.extend(server.tls.is_direct.then(|| b"postgresql".to_vec()));
    let name = host.name.clone().try_into().map_err(|_| Error::setup("TLS cannot be had with this host name"))?;
    let secured = TlsConnector::from(Arc::new(config)).connect(name, socket).await;
    let secured = secured.map_err(|error| Error::outage(format!("in the TLS handshake: {error}")))?;
    let digest = secured.get_ref().1.peer_certificates().and_then(|chain| end_point(chain.first()?));
    Ok((Box::new(secured), digest))
}

/// RFC 5929's `tls-server-end-point`. None for a signature that names no digest.
fn end_point(certificate: &[u8]) -> Option<Vec<u8>> {
    Some(match x509_cert::Certificate::from_der(certificate).ok()?.signature_algorithm.oid {
        rfc5912::SHA_1_WITH_RSA_ENCRYPTION | rfc5912::SHA_256_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_256 => {
            Sha256::digest(certificate).to_vec()
        }
        rfc5912::SHA_384_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_384 => Sha384::digest(certificate).to_vec(),
        rfc5912::SHA_512_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_512 => Sha512::digest(certificate).to_vec(),
        _ => return None,
    })
}

/// Returns whether the sign-in was bound to the TLS channel.
async fn sign_in(
    incoming: &mut SocketReader,
    outgoing: &mut SocketWriter,
    user: &str,
    password: impl Fn() -> Result<crate::config::Secret>,
    certificate: Option<Vec<u8>>,
) -> Result<bool> {
    let mut scram = None::<sasl::ScramSha256>;
    let mut is_bound = false;
    let mut is_proven = false;
    loop {
        let (_, body) = incoming.next().await?;
        let mut body = ByteReader(&body);
        match (body.big(4)?, &mut scram) {
            (0, scram) if scram.is_none() || is_proven => return Ok(is_bound),
            (3, None) => {
                let password = password()?;
                outgoing.send(|out| frontend::password_message(password.expose().as_bytes(), out)).await?
            }
            (5, None) => {
                let hash =
                    md5_hash(user.as_bytes(), password()?.expose().as_bytes(), (body.big(4)? as u32).to_be_bytes());
                outgoing.send(|out| frontend::password_message(hash.as_bytes(), out)).await?
            }
            (10, None) => {
                let can_bind = body.0.split(|byte| *byte == 0).any(|name| name == sasl::SCRAM_SHA_256_PLUS.as_bytes());
                is_bound = can_bind && certificate.is_some();
                let (mechanism, binding) = match certificate.clone() {
                    Some(digest) if can_bind => {
                        (sasl::SCRAM_SHA_256_PLUS, sasl::ChannelBinding::tls_server_end_point(digest))
                    }
                    Some(_) => (sasl::SCRAM_SHA_256, sasl::ChannelBinding::unrequested()),
                    None => (sasl::SCRAM_SHA_256, sasl::ChannelBinding::unsupported()),
                };
                let scram = scram.insert(sasl::ScramSha256::new(password()?.expose().as_bytes(), binding));
                outgoing.send(|out| frontend::sasl_initial_response(mechanism, scram.message(), out)).await?
            }
            (11, Some(scram)) => {
                scram.update(body.0)?;
                outgoing.send(|out| frontend::sasl_response(scram.message(), out)).await?
            }
            (12, Some(scram)) => is_proven = scram.finish(body.0).map(|()| true)?,
            _ => return Err(Error::setup("the server asks for a way of signing in that rowcall does not speak")),
        }
    }
}
