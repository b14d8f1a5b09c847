//! `query.after` and `query.on-failure`: statements with places for a row's values.

use serde::{Deserialize, Serialize};

use crate::db::lexer::Token;
use crate::db::{Charset, Column, ColumnKind, Dialect, Sql, Table, sql};
use crate::model::{Error, Identifier, Result, Value};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum SqlTemplatePiece {
    Text(String),
    /// `^name`, by its place among the parameters.
    Value(usize),
    /// `?name`.
    Equals(usize),
}

/// What binding a value needs to know of its column.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    kind: ColumnKind,
    jdbc_type: i32,
    cast: (String, String),
    #[serde(default)]
    charset: Option<Charset>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SqlTemplate(Vec<Vec<SqlTemplatePiece>>);

impl SqlTemplate {
    /// Adds the columns of `result` that it names to `parameters`.
    pub fn parse(text: &str, result: &Table, parameters: &mut Vec<Parameter>) -> Result<Self> {
        let mut statements = Vec::new();
        for tokens in result.dialect.lexis().statements(text) {
            let mut pieces = Vec::new();
            let mut rest = tokens.as_slice();
            while let [token, tail @ ..] = rest {
                rest = tail;
                let name = tail
                    .first()
                    .map(|name| name.text())
                    .filter(|name| name.starts_with(|c: char| c.is_alphabetic() || "_\"`[".contains(c)));
                match (token, name, pieces.last_mut()) {
                    (Token::Symbol(sign @ ("^" | "?")), Some(name), _) => {
                        let before = &tokens[..tokens.len() - tail.len() - 1];
                        if *sign == "?" && !starts_a_clause(before) {
                            return Err(Error::setup(format!(
                                "`?{name}` expands to `{name} = value`, which is not valid here; for the value alone write `^{name}`"
                            )));
                        }
                        let column = result.column(&name.parse::<Identifier>().map_err(Error::setup)?)?;
                        let parameter = Parameter {
                            name: column.name.clone(),
                            kind: column.kind,
                            jdbc_type: column.jdbc_type,
                            cast: column.cast.clone(),
                            charset: column.charset.clone(),
                        };
                        let place = parameters.iter().position(|known| *known == parameter).unwrap_or(parameters.len());
                        parameters.extend((place == parameters.len()).then_some(parameter));
                        pieces.push(if *sign == "^" {
                            SqlTemplatePiece::Value(place)
                        } else {
                            SqlTemplatePiece::Equals(place)
                        });
                        rest = &tail[1..];
                    }
                    (_, _, Some(SqlTemplatePiece::Text(text))) => text.push_str(token.text()),
                    _ => pieces.push(SqlTemplatePiece::Text(token.text().into())),
                }
            }
            statements.push(pieces);
        }
        if statements.is_empty() { Err(Error::setup("it holds no statement")) } else { Ok(Self(statements)) }
    }

    /// The statements for one row. `columns` and `values` go by the parameters' places.
    pub fn fill(&self, dialect: &dyn Dialect, columns: &[Column], values: &[Value]) -> Vec<Sql> {
        let piece = |piece: &SqlTemplatePiece| match *piece {
            SqlTemplatePiece::Text(ref text) => sql!(text),
            SqlTemplatePiece::Value(place) => dialect.bound(&columns[place], &values[place]),
            SqlTemplatePiece::Equals(place) if values[place] == Value::Null => sql!(columns[place].quoted, " IS NULL"),
            SqlTemplatePiece::Equals(place) => {
                sql!(columns[place].quoted, " = ", dialect.bound(&columns[place], &values[place]))
            }
        };
        self.0.iter().map(|pieces| Sql::join(pieces.iter().map(piece), "").reusable()).collect()
    }
}

/// Whether a condition or an assignment can follow `before`. Elsewhere `?id` is a slip for `^id`,
/// and a harmful one: on SQLite and MySQL `id = id = 1` holds for every row.
fn starts_a_clause(before: &[Token]) -> bool {
    let last = before.iter().rfind(|token| !matches!(token, Token::Blank(_) | Token::Symbol("(")));
    let openers = ["where", "and", "or", "not", "set", "update", "on", "when", "having", "if", "iif"];
    last.is_some_and(|last| matches!(last, Token::Symbol("," | ".")) || openers.iter().any(|word| last.is_word(word)))
}

impl Parameter {
    pub fn column(&self, dialect: &dyn Dialect) -> Column {
        Column {
            cast: self.cast.clone(),
            charset: self.charset.clone(),
            jdbc_type: self.jdbc_type,
            ..Column::new(dialect, "", &self.name, "", self.kind)
        }
    }
}
