//! Finds a host that answers, among those of one URL.

use std::time::Duration;

use crate::config::BrokerAddress;
use crate::model::{Error, Result};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The first that takes a connection.
pub async fn first_host<'a, C, F: Future<Output = Result<C>>>(
    address: &'a BrokerAddress,
    connect: impl Fn(&'a str, u16) -> F,
) -> Result<C> {
    let mut errors = Vec::new();
    for (host, port) in &address.hosts {
        match tokio::time::timeout(CONNECT_TIMEOUT, Box::pin(connect(host, *port))).await {
            Ok(Ok(client)) => return Ok(client),
            Ok(Err(error)) => errors.push(error.to_string()),
            Err(_) => errors.push(format!("no answer within {} s", CONNECT_TIMEOUT.as_secs())),
        }
    }
    Err(Error::outage(errors.join("; ")))
}
