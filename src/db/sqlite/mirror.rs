use super::dialect::Sqlite;
use crate::db::lexer::Token;
use crate::db::mirror::{CopyDialect, TableAlteration, TypeClass};
use crate::db::{Column, Dialect, Sql, Table, sql};
use crate::model::{TableName, Value};

/// A table of a file that is yet to be created.
pub fn planned_table(name: &TableName) -> Table {
    Table::new(&Sqlite::Bundled, None, &name.name.text)
}

impl CopyDialect for Sqlite {
    fn type_for(&self, class: TypeClass, _: Option<usize>) -> String {
        match class {
            TypeClass::Boolean => "BOOLEAN",
            TypeClass::Integer => "INTEGER",
            // A float holds so many digits, and no more.
            TypeClass::Decimal(Some((..=15, _))) => "NUMERIC",
            TypeClass::Float => "REAL",
            TypeClass::Binary => "BLOB",
            TypeClass::Any => "",
            _ => "TEXT",
        }
        .into()
    }

    /// Outside a STRICT table, ANY would turn text into numbers.
    fn can_have_types_of(&self, columns: &[&Column]) -> Vec<bool> {
        let is_plain = |declared: &str| declared.chars().all(|c| c.is_ascii_alphanumeric() || " _(),".contains(c));
        columns
            .iter()
            .map(|column| is_plain(&column.declared) && !column.declared.eq_ignore_ascii_case("any"))
            .collect()
    }

    fn has_class_type(&self, column: &Column) -> bool {
        ["BOOLEAN", "INTEGER", "NUMERIC", "REAL", "BLOB", "TEXT", ""].contains(&column.declared.as_str())
    }

    fn indexed_columns(&self, table: &Table) -> Sql {
        sql!(
            "SELECT i.name, c.name FROM pragma_index_list(",
            Value::text(&table.name),
            ") i, pragma_index_info(i.name) c WHERE NOT i.partial ORDER BY i.name, c.seqno"
        )
    }

    fn create_index(&self, table: &Table, name: &str, parts: &str) -> String {
        format!("CREATE INDEX {} ON {} ({parts})", table.beside(name), self.quote(&table.name))
    }

    fn class_in(&self, column: &Column) -> TypeClass {
        if column.declared == "NUMERIC" { TypeClass::Decimal(Some((15, 0))) } else { TypeClass::of(column) }
    }

    /// All the types for exact numbers store a value in one way, and a BLOB column stores any as it comes.
    fn holds(&self, class: TypeClass, wanted: TypeClass, _: Option<usize>) -> bool {
        let types = [class, wanted].map(|class| self.type_for(class, None));
        let is_exact_number = |declared: &String| ["BOOLEAN", "INTEGER", "NUMERIC"].contains(&declared.as_str());
        types[0] == types[1] || class == TypeClass::Binary || types.iter().all(is_exact_number)
    }

    fn create(&self, table: &Table, body: &str, comment: &str) -> String {
        format!("CREATE TABLE {} /* {comment} */ ({body})", table.reference)
    }

    fn comment_of(&self, table: &Table) -> Sql {
        sql!("SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ", Value::text(&table.name)).reusable()
    }

    /// The statements that made the table, and then its indexes and triggers.
    fn needed_to_alter(&self, table: &Table) -> Option<Sql> {
        let name = Value::text(&table.name);
        Some(sql!(
            "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL AND tbl_name = ",
            name,
            " COLLATE NOCASE ORDER BY type <> 'table', rowid"
        ))
    }

    /// SQLite alters no column, so the table is made anew. What refers to it goes on naming the new one.
    fn alter(&self, table: &Table, alteration: &TableAlteration, needed: &[String]) -> String {
        let Some((create, dependents)) = needed.split_first() else { return String::new() };
        let name = &table.reference;

        let stored = table.columns.iter().filter(|column| !column.is_generated()).map(|column| column.quoted.as_str());
        let stored = Vec::from_iter(stored).join(", ");
        let mut statements = vec![
            "PRAGMA foreign_keys = OFF".into(),
            "PRAGMA legacy_alter_table = ON".into(),
            "BEGIN IMMEDIATE".into(),
            format!("ALTER TABLE {name} RENAME TO rowcall_former"),
            self.redefined(create, alteration),
            format!("INSERT INTO {name} ({stored}) SELECT {stored} FROM rowcall_former"),
            "DROP TABLE rowcall_former".into(),
        ];
        statements.extend_from_slice(dependents);
        statements.push("COMMIT".into());
        statements.join(";\n")
    }
}

impl Sqlite {
    /// The CREATE TABLE statement `create`, with `alteration` made in it.
    fn redefined(&self, create: &str, alteration: &TableAlteration) -> String {
        let tokens = self.lexis().tokens(create);
        let text = |tokens: &[Token]| String::from_iter(tokens.iter().map(|token| token.text()));
        let open = tokens.iter().position(|token| *token == Token::Symbol("(")).unwrap_or_default();
        let close = tokens.iter().rposition(|token| *token == Token::Symbol(")")).unwrap_or(tokens.len());
        let mut depth = 0;
        let parts = tokens[open + 1..close].split(|token| {
            depth += i32::from(*token == Token::Symbol("(")) - i32::from(*token == Token::Symbol(")"));
            depth == 0 && *token == Token::Symbol(",")
        });
        let mut definitions = Vec::new();
        let mut unmet = Vec::from_iter(&alteration.columns);
        for part in parts {
            let Some(first) = part.iter().find(|token| !matches!(token, Token::Blank(_))) else { continue };
            let quoted = first.name().map(|name| self.quote(&name));
            match unmet.iter().position(|column| Some(&column.quoted) == quoted.as_ref()).map(|at| unmet.remove(at)) {
                _ if first.is_word("PRIMARY") && alteration.key.is_some() => {}
                Some(column) => definitions.push(format!("\n  {}", column.definition(self))),
                None => definitions.push(text(part)),
            }
        }
        // Those of a new key that are added just before.
        definitions.extend(unmet.iter().map(|column| format!("\n  {}", column.definition(self))));
        definitions.extend(alteration.key.iter().map(|key| format!("\n  PRIMARY KEY ({key})\n")));
        [text(&tokens[..=open]), definitions.join(","), text(&tokens[close..])].concat()
    }
}
