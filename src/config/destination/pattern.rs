//! A topic or a URL with places for a change's values.

use std::str::FromStr;

use crate::config::Secret;
use crate::model::Identifier;

#[derive(Debug, Clone, PartialEq)]
pub enum PatternPiece {
    Text(Secret),
    Column(Identifier),
    Event,
    Table,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AddressPattern(pub Vec<PatternPiece>);

impl AddressPattern {
    /// Whether two changes of one table may fill it differently.
    pub fn varies(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, PatternPiece::Column(_) | PatternPiece::Event))
    }

    pub fn columns(&self) -> impl Iterator<Item = &Identifier> {
        self.0.iter().filter_map(|piece| if let PatternPiece::Column(name) = piece { Some(name) } else { None })
    }

    /// For one that holds no secret.
    pub fn shown(&self) -> String {
        let shown = |piece: &PatternPiece| match piece {
            PatternPiece::Text(text) => text.expose().to_owned(),
            PatternPiece::Column(name) => format!("{{{{ row.{name} }}}}"),
            PatternPiece::Event => "{{ event }}".into(),
            PatternPiece::Table => "{{ table }}".into(),
        };
        self.0.iter().map(shown).collect()
    }
}

impl FromStr for AddressPattern {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        let mend = "between {{ and }} write `row.COLUMN`, `event` or `table`";
        let mut pieces = Vec::new();
        while let Some((before, rest)) = text.split_once("{{") {
            let (name, after) = rest.split_once("}}").ok_or("a {{ has no }}")?;
            let (word, column) = name.trim().split_once('.').unwrap_or((name.trim(), ""));
            pieces.push(PatternPiece::Text(Secret::new(before)));
            pieces.push(match (word.to_lowercase().as_str(), column) {
                ("event", "") => PatternPiece::Event,
                ("table", "") => PatternPiece::Table,
                ("row", column) if !column.contains('|') => PatternPiece::Column(column.parse().map_err(|_| mend)?),
                _ => return Err(mend.into()),
            });
            text = after;
        }
        pieces.push(PatternPiece::Text(Secret::new(text)));
        Ok(Self(pieces))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_are_read_as_people_type_them() {
        let pattern: AddressPattern = "a.{{row.region}}.{{  Event }}.{{ table }}".parse().unwrap();
        assert_eq!(pattern.shown(), "a.{{ row.region }}.{{ event }}.{{ table }}");
        assert!(pattern.varies() && !"{{ table }}".parse::<AddressPattern>().unwrap().varies());
        for text in ["{{ region }}", "{{ row }}", "{{ row.a | lower }}", "{{ event", "{{ event.x }}"] {
            assert!(text.parse::<AddressPattern>().is_err(), "{text}");
        }
    }
}
