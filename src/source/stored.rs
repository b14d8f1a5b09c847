//! A source's position as the ledger keeps it: a format number, then postcard.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::{Error, Result};

const FORMAT: u8 = 1;

pub fn encode(position: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(position, vec![FORMAT]).expect("a position serialises into memory")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8], trigger: &str) -> Result<T> {
    let known = bytes.strip_prefix(&[FORMAT]).and_then(|bytes| postcard::from_bytes(bytes).ok());
    known.ok_or_else(|| foreign(trigger))
}

/// Of a pair, whose second part is missing in what an earlier release wrote.
pub fn decode_extended<T: DeserializeOwned, More: DeserializeOwned + Default>(
    bytes: &[u8],
    trigger: &str,
) -> Result<(T, More)> {
    decode(bytes, trigger).or_else(|_| Ok((decode(bytes, trigger)?, More::default())))
}

pub fn foreign(trigger: &str) -> Error {
    Error::setup(format!(
        "the position in the ledger was saved with different settings; choose a new position with `rowcall cursor {trigger} --set`"
    ))
}
