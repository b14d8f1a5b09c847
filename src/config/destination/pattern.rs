//! A topic or a URL with places for a change's values.

use std::str::FromStr;

use crate::config::Secret;
use crate::model::Identifier;

#[derive(Debug, Clone, PartialEq)]
pub enum Piece {
    Text(Secret),
    Column(Identifier),
    Event,
    Table,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Pattern(pub Vec<Piece>);

impl Pattern {
    /// Whether two changes of one table may fill it differently.
    pub fn varies(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Column(_) | Piece::Event))
    }

    /// For one that holds no secret.
    pub fn shown(&self) -> String {
        let shown = |piece: &Piece| match piece {
            Piece::Text(text) => text.expose().to_owned(),
            Piece::Column(name) => format!("{{{{ row.{name} }}}}"),
            Piece::Event => "{{ event }}".into(),
            Piece::Table => "{{ table }}".into(),
        };
        self.0.iter().map(shown).collect()
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        let mend = "between {{ and }} write `row.COLUMN`, `event` or `table`";
        let mut pieces = Vec::new();
        while let Some((before, rest)) = text.split_once("{{") {
            let (name, after) = rest.split_once("}}").ok_or("a {{ has no }}")?;
            let (word, column) = name.trim().split_once('.').unwrap_or((name.trim(), ""));
            pieces.push(Piece::Text(Secret::new(before)));
            pieces.push(match (word.to_lowercase().as_str(), column) {
                ("event", "") => Piece::Event,
                ("table", "") => Piece::Table,
                ("row", column) if !column.contains('|') => Piece::Column(column.parse().map_err(|_| mend)?),
                _ => return Err(mend.into()),
            });
            text = after;
        }
        pieces.push(Piece::Text(Secret::new(text)));
        Ok(Self(pieces))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_are_read_as_people_type_them() {
        let pattern: Pattern = "a.{{row.region}}.{{  Event }}.{{ table }}".parse().unwrap();
        assert_eq!(pattern.shown(), "a.{{ row.region }}.{{ event }}.{{ table }}");
        assert!(pattern.varies() && !"{{ table }}".parse::<Pattern>().unwrap().varies());
        for text in ["{{ region }}", "{{ row }}", "{{ row.a | lower }}", "{{ event", "{{ event.x }}"] {
            assert!(text.parse::<Pattern>().is_err(), "{text}");
        }
    }
}
