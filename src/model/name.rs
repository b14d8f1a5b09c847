use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A name as the user wrote it in SQL. The catalog says what it stands for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identifier {
    pub text: String,
    pub quoted: bool,
}

impl Identifier {
    /// A name that comes from the catalog, and so is exact.
    pub fn exact(text: impl Into<String>) -> Self {
        Self { text: text.into(), quoted: true }
    }

    pub fn bare(text: impl Into<String>) -> Self {
        Self { text: text.into(), quoted: false }
    }

    /// The name under PostgreSQL's rule, where a bare name is read in lower case.
    pub fn folded(&self) -> String {
        if self.quoted { self.text.clone() } else { self.text.to_ascii_lowercase() }
    }

    /// Reads names between `separator`s, each bare or in "", `` or [].
    pub fn parse_list(text: &str, separator: char) -> Result<Vec<Self>, String> {
        let mut names = Vec::new();
        let mut rest = text;
        loop {
            let (name, tail) = Self::parse_one(rest.trim_start(), separator)?;
            if name.text.is_empty() {
                return Err(format!("a name is missing; look for a stray `{separator}`"));
            }
            names.push(name);
            let tail = tail.trim_start();
            match tail.strip_prefix(separator) {
                Some(tail) => rest = tail,
                None if tail.is_empty() => return Ok(names),
                None => return Err(format!("`{tail}` follows a quoted name; put `{separator}` between names")),
            }
        }
    }

    /// Reads names such as `a.b.c` between commas.
    pub fn parse_paths(text: &str) -> Result<Vec<Vec<Self>>, String> {
        let mut paths = Vec::new();
        let mut start = 0;
        // A comma within quotes leaves what is before it unreadable.
        for (end, _) in text.match_indices(',') {
            if let Ok(path) = Self::parse_list(&text[start..end], '.') {
                paths.push(path);
                start = end + 1;
            } else if text[start..end].trim().is_empty() {
                return Err("a name is missing; look for a stray `,`".into());
            }
        }
        paths.push(Self::parse_list(&text[start..], '.').map_err(|error| error.replace("`.`", "`.` or `,`"))?);
        Ok(paths)
    }

    fn parse_one(text: &str, separator: char) -> Result<(Self, &str), String> {
        let close = match text.chars().next() {
            Some('"') => '"',
            Some('`') => '`',
            Some('[') => ']',
            _ => {
                let (name, tail) = text.split_at(text.find(separator).unwrap_or(text.len()));
                return Ok((Self { text: name.trim_end().into(), quoted: false }, tail));
            }
        };
        let mut name = String::new();
        let mut rest = &text[1..];
        loop {
            let (part, tail) = rest.split_once(close).ok_or_else(|| format!("the closing {close} is missing"))?;
            name.push_str(part);
            match tail.strip_prefix(close) {
                Some(tail) => rest = tail,
                None => return Ok((Self::exact(name), tail)),
            }
            name.push(close);
        }
    }
}

impl FromStr for Identifier {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let [name] = Self::parse_list(text, ',')?.try_into().map_err(|_| "give one name")?;
        Ok(name)
    }
}

impl fmt::Display for Identifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.quoted { write!(f, "\"{}\"", self.text.replace('"', "\"\"")) } else { f.write_str(&self.text) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableName {
    pub schema: Option<Identifier>,
    pub name: Identifier,
}

impl TableName {
    /// Reads names between commas.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        Identifier::parse_paths(text)?.into_iter().map(Self::of_parts).collect()
    }

    fn of_parts(mut parts: Vec<Identifier>) -> Result<Self, String> {
        match (parts.pop(), parts.pop(), parts.pop()) {
            (Some(name), schema, None) => Ok(Self { schema, name }),
            _ => Err("write `table` or `schema.table`, and quote a name that holds a dot".into()),
        }
    }

    pub fn is_wildcard(&self) -> bool {
        self.name == Identifier::bare("*")
    }

    /// Without quotes.
    pub fn plain(&self) -> String {
        self.schema.iter().chain([&self.name]).map(|part| part.text.as_str()).collect::<Vec<_>>().join(".")
    }
}

impl FromStr for TableName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::of_parts(Identifier::parse_list(text, '.')?)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => self.name.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_names_keep_their_dots_and_doubled_quotes() {
        let table: TableName = r#"Shop . "a.b""c""#.parse().unwrap();
        assert_eq!(table.schema.unwrap().folded(), "shop");
        assert_eq!(table.name, Identifier::exact("a.b\"c"));
        let list = Identifier::parse_list("`a,b`, [c d]", ',').unwrap();
        assert_eq!(list, [Identifier::exact("a,b"), Identifier::exact("c d")]);
    }

    #[test]
    fn a_list_of_tables_is_split_outside_quotes() {
        let names = TableName::parse_list(r#" shop.* ,"a,b", "*""#).unwrap();
        let told = Vec::from_iter(names.iter().map(|name| (name.plain(), name.is_wildcard())));
        assert_eq!(told, [("shop.*".into(), true), ("a,b".into(), false), ("*".into(), false)]);
        assert!(TableName::parse_list("a,,b").is_err() && TableName::parse_list("a,").is_err());
    }

    #[test]
    fn broken_names_are_refused() {
        for text in ["\"open", "a..b", "a.b.c", "\"a\"b", ""] {
            assert!(text.parse::<TableName>().is_err(), "{text}");
        }
    }
}
