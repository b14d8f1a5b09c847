//! The binlog's decoders, as a fuzzer calls them.

use std::collections::HashMap;

use super::json;
use super::query::QueryEvent;
use super::rows::{self, RowEventDecoder};
use super::schema::{TableNameCase, TrackedSchema};
use super::statement::classify;
use super::table_map::{BinlogServerVersion, TableMap};
use super::watched::{BinlogStatementContext, StatementJudge};
use super::words::SqlMode;
use crate::db::lexer::QuotingRules;
use crate::db::log::fuzz::FuzzTarget;
use crate::db::log::{ByteReader, GtidSet, LoggedTable};
use crate::model::{Event, Result};

impl FuzzTarget {
    /// The first byte says what the rest is.
    pub const BINLOG: Self = Self { name: "binlog", samples: events, decode: |input| drop(decode_event(input)) };
    /// Each line is a statement, and the first byte chooses how they are quoted.
    pub const STATEMENTS: Self = Self { name: "statements", samples: scripts, decode: read_script };
}

fn events() -> Vec<Vec<u8>> {
    let map = "0100000000000000 017300 017400 0d 01 09 f6 10 0a 11 12 13 0f fe fe f5 04 \
               0f 0e04 0101 03 06 02 0a00 f701 f801 04 04 0000 010180 02012d 0a012d 0603010161 0503010161 080100 041a";
    let map = hex::decode(map.replace(' ', "") + &"0161".repeat(13)).expect("it is hexadecimal");
    let row = [&[0; 2][..], &[1; 34], b"\x01a\x01\x01\x02\0\0\0\x04\x01\0\0\0\0"].concat();
    let map = [&[map.len() as u8][..], &map].concat();
    vec![
        [&[0][..], &map, b"\x0d\xff\xff", &row].concat(),
        [&[1][..], &map, b"\x0d\xff\xff\xff\xff", &row, &row].concat(),
        b"\x03\0\0\0\0\0\0\0\0\x01\0\0\x10\0\x01\0\0\0\0\0\0\0\0\x04\x21\0\x21\0\x21\0s\0TRUNCATE t".into(),
        b"\x04\0\x01\0\x1b\0\x0b\0\x01\0\x02\x0c\0a\x02\0\x0f\0\x05\xff\xff\x0c\x0a\0\x02b\n".into(),
        b"\x04\x0f\xf6\x04\x03\x02\x81\x32".into(),
        b"\x04\x0f\x0c\x08\0\0\0\0\0\x1e\x95\x19".into(),
        b"\x04\x0b\0\0\0\0\0\0\xf8\x3f".into(),
        b"\x05a:1-5:7:night:2,b:3".into(),
        b"\x050-1-100,1-2-3".into(),
    ]
}

fn decode_event(input: &[u8]) -> Result<()> {
    let mut input = ByteReader(input);
    let choice = input.byte()?;
    match choice % 8 {
        3 => QueryEvent::parse(input.0, 0).map(drop),
        4 => json::text(input.0).map(drop),
        5 => GtidSet::parse(&String::from_utf8_lossy(input.0))
            .map(|gtids| drop(gtids.to_string()))
            .ok_or_else(ByteReader::damaged),
        _ => {
            let writer = BinlogServerVersion { is_mariadb: choice & 8 != 0, version: (8, choice >> 4, 0) };
            let fields = TableMap::parse(input.counted()?)?.fields(writer)?.map_err(|_| ByteReader::damaged())?;
            let event = Event::ALL[usize::from(choice % 8 % 3)];
            if event == Event::Update {
                rows::changed(&fields, input)?;
            }
            let charsets = HashMap::from(
                [(8, "latin1"), (45, "utf8mb4"), (54, "utf16")].map(|(number, name)| (number, name.into())),
            );
            let rows = RowEventDecoder::new(0, "t", fields, None, None, &charsets);
            rows.parse(event, input).map(|mut images| drop(rows.questions(&mut images)))
        }
    }
}

fn scripts() -> Vec<Vec<u8>> {
    let scripts = [
        "0/*!40000 TRUNCATE `s`.t WAIT 1 */ -- a\nRENAME TABLE t TO \"u\", [v] TO t # b",
        "1SET STATEMENT a = '\\'' FOR ALTER IGNORE TABLE t EXCHANGE PARTITION p WITH TABLE u",
        "2ALTER TABLE t ADD (a INET6 DEFAULT (1), b INT UNSIGNED NOT NULL), CHANGE a c ENUM('é'), DROP b, ENGINE = InnoDB",
        "3CREATE TABLE t (a INT, CONSTRAINT k FOREIGN KEY (a) REFERENCES p (b) ON DELETE CASCADE ON UPDATE SET NULL)\nDELETE FROM p",
        "4XA COMMIT X'78',X'',1\nROLLBACK TO `a`\nDROP INDEX `PRIMARY` ON t\nINSERT INTO t VALUES ($a$;$a$, E'\\';'); f(x) DESC",
    ];
    scripts.map(Vec::from).into()
}

fn read_script(input: &[u8]) {
    let Some((choice, text)) = input.split_first() else { return };
    let text = String::from_utf8_lossy(text);
    let has = |bit: u8| choice >> bit & 1 == 1;

    let lexis = QuotingRules { mysql: has(0), postgres: has(1), brackets: has(2) };
    let tokens = lexis.tokens(&text);
    assert_eq!(String::from_iter(tokens.iter().map(|token| token.text())), text);
    tokens.iter().for_each(|token| drop(token.name()));
    drop((lexis.statements(&text), lexis.sorted_by(&text), lexis.indented(&text)));

    let mode = SqlMode(u64::from(has(0)) << 2 | u64::from(has(1)) << 10 | u64::from(has(2)) << 20);
    let tables = vec![LoggedTable { schema: "s".into(), name: "t".into(), number: None }];
    let mut watched = StatementJudge::new(
        tables,
        if has(3) { TableNameCase::Ignored } else { TableNameCase::Counts },
        TrackedSchema::default(),
    );
    for line in text.lines() {
        watched.judge(
            classify(line, "s", mode, has(4)),
            BinlogStatementContext { is_strict: has(5), is_doubtful: has(6) },
        );
    }
    assert_eq!(TrackedSchema::decode(&watched.schema.encode()), watched.schema);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_is_an_error() {
        for sample in events() {
            assert!(decode_event(&sample).is_ok(), "{}", hex::encode(sample));
        }
        FuzzTarget::BINLOG.survives_damage();
        FuzzTarget::STATEMENTS.survives_damage();
    }
}
