//! What each protocol takes as a topic.

use crate::config::{BrokerProtocol, BrokerSettings};
use crate::destination::payload::PayloadLayout;
use crate::destination::route::{AddressBuilder, percent_encoded};
use crate::model::{Error, Result};

pub fn route<'a>(settings: &BrokerSettings, form: &'a PayloadLayout) -> Result<AddressBuilder<'a>> {
    let protocol = &settings.address.protocol;
    let escape = if matches!(protocol, BrokerProtocol::Kafka { .. }) { for_kafka } else { percent_encoded };
    let route = AddressBuilder::new(&settings.topic, "broker.topic", form, escape)?;
    check(protocol, &route.sample()).map_err(|why| Error::setup(format!("`broker.topic` {why}")))?;
    Ok(route)
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_".contains(c)
}

/// Its topics have no character to escape with.
fn for_kafka(value: &str) -> Result<String, &'static str> {
    value.chars().all(is_plain).then(|| value.into()).ok_or("has other characters than ASCII letters, digits, - and _")
}

pub fn check(protocol: &BrokerProtocol, topic: &str) -> Result<(), &'static str> {
    let is_token = |token: &str| !["", "*", ">"].contains(&token) && !token.contains(char::is_whitespace);
    match protocol {
        BrokerProtocol::Amqp { .. } if topic.len() > 255 => Err("is longer than AMQP's 255 bytes"),
        BrokerProtocol::Nats if topic.len() > 1024 => Err("is longer than 1,024 bytes"),
        BrokerProtocol::Nats if !topic.split('.').all(is_token) => {
            Err("has a space, a wildcard or an empty part, which NATS refuses")
        }
        BrokerProtocol::Kafka { .. } if topic.len() > 249 || !topic.chars().all(|c| is_plain(c) || c == '.') => {
            Err("must be at most 249 ASCII letters, digits, dots, - and _ for Kafka")
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_one_segment() {
        assert_eq!(percent_encoded("a.b *>#%:\n東-_").unwrap(), "a%2Eb%20%2A%3E%23%25%3A%0A東-_");
        assert!(for_kafka("eu-1").is_ok() && for_kafka("a.b").is_err());
        assert!(check(&BrokerProtocol::Nats, "a.b").is_ok());
        assert!(["a.*", "a..b", "a b", ">"].iter().all(|topic| check(&BrokerProtocol::Nats, topic).is_err()));
    }
}
