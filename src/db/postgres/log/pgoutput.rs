//! The messages of pgoutput, in version 1 of its protocol.

use crate::db::log::ByteReader;
use crate::model::{Event, Result};

#[derive(Debug, PartialEq)]
pub enum PgoutputMessage<'a> {
    Begin {
        commit: u64,
        /// In microseconds since 2000.
        time: i64,
        number: u32,
    },
    Commit {
        end: u64,
    },
    Relation {
        table: u32,
        schema: &'a [u8],
        name: &'a [u8],
        columns: Vec<RelationColumn<'a>>,
    },
    Row {
        table: u32,
        event: Event,
        new: Option<Tuple<'a>>,
        old: Option<Tuple<'a>>,
    },
    Truncate(Vec<u32>),
    /// A type's name or a transaction's origin.
    Remark,
}

#[derive(Debug, PartialEq)]
pub struct RelationColumn<'a> {
    pub name: &'a [u8],
    pub is_identity: bool,
    pub type_number: u32,
    pub modifier: i32,
}

#[derive(Debug, PartialEq)]
pub struct Tuple<'a> {
    pub fields: Vec<TupleField<'a>>,
    /// The fields outside the replica identity are null for not being logged.
    pub is_identity_alone: bool,
}

#[derive(Debug, PartialEq)]
pub enum TupleField<'a> {
    Null,
    /// A large value that the statement did not touch.
    Unchanged,
    Text(&'a [u8]),
}

pub fn parse(bytes: &[u8]) -> Result<PgoutputMessage<'_>> {
    let input = &mut ByteReader(bytes);
    Ok(match input.byte()? {
        b'B' => PgoutputMessage::Begin {
            commit: input.big(8)?,
            time: input.big(8)?.cast_signed(),
            number: input.big(4)? as u32,
        },
        b'C' => PgoutputMessage::Commit { end: input.take(9).and(input.big(8))? },
        b'R' => {
            let table = input.big(4)? as u32;
            let schema = input.until_nul()?;
            let name = input.until_nul()?;
            let columns = (0..input.take(1).and(input.big(2))?).map(|_| attribute(input)).collect::<Result<_>>()?;
            PgoutputMessage::Relation { table, schema, name, columns }
        }
        tag @ (b'I' | b'U' | b'D') => {
            let table = input.big(4)? as u32;
            let mut new = None;
            let mut old = None;
            while let Ok(side) = input.byte() {
                let fields = (0..input.big(2)?).map(|_| field(input)).collect::<Result<_>>()?;
                *if side == b'N' { &mut new } else { &mut old } =
                    Some(Tuple { fields, is_identity_alone: side == b'K' });
            }
            let event = match (tag, &new, &old) {
                (b'I', Some(_), None) => Event::Insert,
                (b'U', Some(_), _) => Event::Update,
                (b'D', None, Some(_)) => Event::Delete,
                _ => return Err(ByteReader::damaged()),
            };
            PgoutputMessage::Row { table, event, new, old }
        }
        b'T' => {
            let count = input.big(4)?;
            input.take(1)?;
            PgoutputMessage::Truncate((0..count).map(|_| Ok(input.big(4)? as u32)).collect::<Result<_>>()?)
        }
        b'Y' | b'O' => PgoutputMessage::Remark,
        _ => return Err(ByteReader::damaged()),
    })
}

fn attribute<'a>(input: &mut ByteReader<'a>) -> Result<RelationColumn<'a>> {
    let flags = input.byte()?;
    let name = input.until_nul()?;
    Ok(RelationColumn {
        name,
        is_identity: flags & 1 == 1,
        type_number: input.big(4)? as u32,
        modifier: input.big(4)? as i32,
    })
}

fn field<'a>(input: &mut ByteReader<'a>) -> Result<TupleField<'a>> {
    match input.byte()? {
        b'n' => Ok(TupleField::Null),
        b'u' => Ok(TupleField::Unchanged),
        b't' => input.big(4).and_then(|length| input.take(length as usize)).map(TupleField::Text),
        _ => Err(ByteReader::damaged()),
    }
}

#[cfg(any(test, feature = "failpoints"))]
const UPDATE: &[u8] = b"U\0\0\0\x07K\0\x02t\0\0\0\x011nN\0\x02t\0\0\0\x012u";

#[cfg(any(test, feature = "failpoints"))]
impl crate::db::log::fuzz::FuzzTarget {
    pub const PGOUTPUT: Self = Self {
        name: "pgoutput",
        samples: || {
            let relation = b"R\0\0\0\x07public\0t\0d\0\x01\x01id\0\0\0\0\x17\xFF\xFF\xFF\xFF";
            [UPDATE, relation, b"T\0\0\0\x01\0\0\0\0\x07", &[b'B'; 21], &[b'C'; 26]].map(Vec::from).into()
        },
        decode: |input| drop(parse(input)),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_tells_what_was_not_logged() {
        let new = Tuple { fields: vec![TupleField::Text(b"2"), TupleField::Unchanged], is_identity_alone: false };
        let old = Tuple { fields: vec![TupleField::Text(b"1"), TupleField::Null], is_identity_alone: true };
        assert_eq!(
            parse(UPDATE).unwrap(),
            PgoutputMessage::Row { table: 7, event: Event::Update, new: Some(new), old: Some(old) }
        );
        assert!((0..UPDATE.len()).all(|length| parse(&UPDATE[..length]).is_err()));
    }

    #[test]
    fn damage_is_an_error() {
        let target = crate::db::log::fuzz::FuzzTarget::PGOUTPUT;
        assert!((target.samples)().iter().all(|sample| parse(sample).is_ok()));
        target.survives_damage();
    }
}
