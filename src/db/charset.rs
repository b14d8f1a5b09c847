//! Text in character sets that Unicode does not match one for one, such as cp932 and EUC-JP.
//!
//! The server converts what it can. A read gives a letter, and then:
//!
//! | Letter | Then | For |
//! |---|---|---|
//! | `t` | the text | Text that converts back to the same bytes. |
//! | `b` | the bytes in hexadecimal | Text that does not convert. |
//! | `b` | the same, `:` and the text | Text that converts one way, unless the server put in `?` for a part. |
//! | `u` | the bytes in hexadecimal | Bytes of no known character set, which may be UTF-8. |

use serde::{Deserialize, Serialize};

use crate::model::{OneWayText, Value};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Charset {
    /// As the database calls it.
    pub name: String,
    /// What goes before and after hexadecimal digits to make them text in it.
    pub(super) around_hex: (String, String),
}

impl Charset {
    pub(super) fn literal(&self, bytes: &[u8]) -> String {
        format!("{}{}{}", self.around_hex.0, hex::encode(bytes), self.around_hex.1)
    }
}

pub(super) fn decode(read: &[u8]) -> Value {
    let bytes = |digits: &[u8]| hex::decode(digits).unwrap_or_default();
    let question_marks = |bytes: &[u8]| memchr::memchr_iter(b'?', bytes).count();
    match read {
        [b'u', digits @ ..] => Value::from_utf8(&bytes(digits)),
        [b'b', rest @ ..] => {
            let mut parts = rest.splitn(2, |byte| *byte == b':');
            let stored = bytes(parts.next().unwrap_or_default());
            match parts.next().and_then(|text| std::str::from_utf8(text).ok()) {
                Some(text) if question_marks(text.as_bytes()) <= question_marks(&stored) => {
                    Value::OneWayText(Box::new(OneWayText { text: text.into(), stored }))
                }
                _ => Value::BadText(stored.into()),
            }
        }
        _ => Value::from_utf8(read.get(1..).unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_unless_the_server_has_guessed() {
        assert_eq!(decode("t茶:?".as_bytes()), Value::text("茶:?"));
        assert_eq!(decode(b"bFBFC8740:??"), Value::BadText([0xfb, 0xfc, 0x87, 0x40].into()));
        assert_eq!(decode(b"u636166e9"), Value::BadText((*b"caf\xe9").into()));
        let one_way = decode("bED403F:纊?".as_bytes());
        assert_eq!((one_way.as_text(), one_way.stored_bytes()), (Some("纊?"), Some([0xed, 0x40, b'?'].as_slice())));
    }
}
