//! Finds a host that answers, among those of one URL.

use std::time::Duration;

use crate::config::BrokerAddress;
use crate::db::pool::within;
use crate::model::{Error, Result};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The first that takes a connection.
pub async fn first_host<'a, C, F: Future<Output = Result<C>>>(
    address: &'a BrokerAddress,
    connect: impl Fn(&'a str, u16) -> F,
) -> Result<C> {
    let mut errors = Vec::new();
    for (host, port) in &address.hosts {
        match within(CONNECT_TIMEOUT, Box::pin(connect(host, *port))).await {
            Ok(client) => return Ok(client),
            Err(error) => errors.push(error.to_string()),
        }
    }
    Err(Error::outage(errors.join("; ")))
}
