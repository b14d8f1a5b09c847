//! Sets of global transaction IDs, as MySQL and MariaDB each have them.

use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq)]
pub struct Gtid {
    /// MySQL's server UUID with any tag, or MariaDB's domain.
    pub series: CompactString,
    /// MariaDB's, where a number stands for all those before it in its domain.
    pub server: Option<u32>,
    pub number: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct GtidRange {
    series: CompactString,
    first: u64,
    last: u64,
    server: Option<u32>,
}

/// In order, and no two spans touch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GtidSet(Vec<GtidRange>);

impl GtidSet {
    /// Reads `uuid:1-5:7:tag:1,uuid:3`, or `0-1-100,1-2-3`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut all = Self::default();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let Some((uuid, rest)) = part.split_once(':') else {
                let [domain, server, number] = Vec::from_iter(part.split('-')).try_into().ok()?;
                all.add(Gtid {
                    series: domain.into(),
                    server: Some(server.parse().ok()?),
                    number: number.parse().ok()?,
                });
                continue;
            };
            let mut series = CompactString::from(uuid);
            for piece in rest.split(':') {
                let (first, last) = piece.split_once('-').unwrap_or((piece, piece));
                match (first.parse(), last.parse()) {
                    (Ok(first), Ok(last)) => {
                        all.insert(GtidRange { series: series.clone(), first, last, server: None })
                    }
                    _ => series = format!("{uuid}:{piece}").into(),
                }
            }
        }
        Some(all)
    }

    pub fn add(&mut self, Gtid { series, server, number }: Gtid) {
        self.0.retain(|span| server.is_none() || span.series != series);
        self.insert(GtidRange { series, first: if server.is_some() { 0 } else { number }, last: number, server });
    }

    fn insert(&mut self, span: GtidRange) {
        self.0.insert(self.0.partition_point(|other| *other < span), span);
        self.0.dedup_by(|next, span| {
            let touches = next.series == span.series && next.first <= span.last.saturating_add(1);
            if touches {
                span.last = span.last.max(next.last);
            }
            touches
        });
    }

    pub fn covers(&self, other: &Self) -> bool {
        let holds = |own: &GtidRange, span: &GtidRange| {
            own.series == span.series && own.first <= span.first && span.last <= own.last
        };
        other.0.iter().all(|span| self.0.iter().any(|own| holds(own, span)))
    }

    /// Whether each of MariaDB's domains that `other` has stands at the very same transaction.
    pub fn ends_like(&self, other: &Self) -> bool {
        other.0.iter().all(|span| self.0.contains(span))
    }

    /// Whether MariaDB's numbers have gone down, to come to `gtid`.
    pub fn has_passed(&self, gtid: &Gtid) -> bool {
        gtid.server.is_some() && self.0.iter().any(|span| span.series == gtid.series && span.last >= gtid.number)
    }

    /// Whether each of MariaDB's servers has come as far in one of `known`.
    pub fn servers_are_among(&self, known: &[Self]) -> bool {
        let holds = |own: &GtidRange, span: &GtidRange| {
            (&own.series, own.server) == (&span.series, span.server) && own.last >= span.last
        };
        self.0.iter().all(|span| known.iter().flat_map(|known| &known.0).any(|own| holds(own, span)))
    }

    /// The text of each series.
    pub fn series(&self) -> impl Iterator<Item = String> {
        self.0.chunk_by(|span, next| span.series == next.series).map(|spans| match &spans[0] {
            GtidRange { series, last, server: Some(server), .. } => format!("{series}-{server}-{last}"),
            GtidRange { series, .. } => {
                spans.iter().fold(series.to_string(), |text, span| format!("{text}:{}-{}", span.first, span.last))
            }
        })
    }
}

impl fmt::Display for Gtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.server {
            Some(server) => write!(f, "{}-{server}-{}", self.series, self.number),
            None => write!(f, "{}:{}", self.series, self.number),
        }
    }
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.series()).join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mysqls_spans_join_and_mariadbs_domains_move_on() {
        let parsed = |text| GtidSet::parse(text).unwrap();
        let mut own = parsed("b:1-5:7:night:2,\na:3");
        own.add(Gtid { series: "b".into(), server: None, number: 6 });
        assert_eq!(own.to_string(), "a:3-3,b:1-7,b:night:2-2");
        assert!(own.covers(&parsed("b:2-7")) && own.covers(&parsed("")) && !own.covers(&parsed("a:2-3")));

        let mut own = parsed("0-1-100,1-2-3");
        own.add(Gtid { series: "0".into(), server: Some(9), number: 101 });
        assert_eq!(own.to_string(), "0-9-101,1-2-3");
        assert!(own.covers(&parsed("0-1-100")) && !own.covers(&parsed("1-2-4")) && !own.covers(&parsed("2-1-1")));
    }
}
