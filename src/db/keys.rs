//! Conditions that pick rows by their keys, for the dialects to choose from.

use super::{Column, ColumnKind, Dialect, Sql, sql};
use crate::model::{Key, Value};

/// A statement for this many keys is so small that preparing it costs more than running it.
pub const HANDFUL: usize = 16;

pub(super) fn one_of(dialect: &(impl Dialect + ?Sized), key: &[Column], keys: &[Key]) -> Sql {
    match key {
        [column] if keys.iter().all(|key| key.0[0] != Value::Null) => list_of(column, keys),
        _ => alternatives(dialect, key, keys),
    }
}

/// Many integer keys as a few ranges, if they have few gaps, as those of a backlog do. An index is
/// then walked, and not searched for each.
pub fn ranges_of(key: &[Column], keys: &[Key]) -> Option<Sql> {
    let [column @ Column { kind: ColumnKind::Integer, .. }] = key else { return None };
    let mut runs: Vec<(i64, i64)> = Vec::new();
    for key in keys {
        let Value::Integer(number) = key.0[0] else { return None };
        match runs.last_mut() {
            Some((_, last)) if last.checked_add(1) == Some(number) => *last = number,
            _ => runs.push((number, number)),
        }
        if runs.len() > most_parts(keys) {
            return None;
        }
    }
    let ranges = runs.iter().map(|(first, last)| sql!(column.reference, " BETWEEN ", first, " AND ", last));
    Some(sql!("(", Sql::join(ranges, " OR "), ")"))
}

/// Many keys of several columns as a few groups, if they form such, in which only the last column
/// differs. `of_last` picks that column's values.
pub(super) fn groups_of(
    dialect: &(impl Dialect + ?Sized),
    key: &[Column],
    keys: &[Key],
    of_last: impl Fn(&[Column], &[Key]) -> Sql,
) -> Option<Sql> {
    let shared = key.len().checked_sub(1).filter(|shared| *shared > 0)?;
    let groups = keys.chunk_by(|one, next| one.0[..shared] == next.0[..shared]);
    if groups.clone().nth(most_parts(keys)).is_some() {
        return None;
    }
    let condition = |group: &[Key]| {
        let lasts: Vec<Key> = group.iter().map(|key| Key(key.0[shared..].to_vec())).collect();
        sql!("(", alternatives(dialect, &key[..shared], &group[..1]), " AND ", of_last(&key[shared..], &lasts), ")")
    };
    Some(sql!("(", Sql::join(groups.map(condition), " OR "), ")"))
}

/// How many ranges or groups are still shorter than a list of `keys`.
fn most_parts(keys: &[Key]) -> usize {
    HANDFUL.min(keys.len() / (HANDFUL + 1))
}

pub(super) fn list_of(column: &Column, keys: &[Key]) -> Sql {
    let mut sql = sql!(column.reference, " IN (");
    for (place, key) in keys.iter().enumerate() {
        sql.push(if place == 0 { "" } else { "," });
        match &key.0[0] {
            Value::Integer(number) => sql.push(number),
            value => sql.push(&column.bind(value)),
        };
    }
    sql.push(")");
    sql
}

/// `(a = 1 AND b = 2) OR …`, nested by halves to stay under limits on an expression's depth.
pub(super) fn alternatives(dialect: &(impl Dialect + ?Sized), key: &[Column], keys: &[Key]) -> Sql {
    if let [one] = keys {
        let parts = key.iter().zip(&one.0).map(|(column, value)| dialect.equals(column, value));
        return sql!("(", Sql::join(parts, " AND "), ")");
    }
    let (left, right) = keys.split_at(keys.len() / 2);
    sql!("(", alternatives(dialect, key, left), " OR ", alternatives(dialect, key, right), ")")
}

/// `after` or `through`, as one comparison of rows, which PostgreSQL and SQLite answer from an index.
pub(super) fn compare_rows(columns: &[Column], operator: &str, values: &[Value]) -> Sql {
    let references = Sql::join(columns.iter().map(|column| &column.reference), ", ");
    let values = Sql::join(columns.iter().zip(values).map(|(column, value)| column.bind(value)), ", ");
    sql!("(", references, ") ", operator, " (", values, ")")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranges(kind: ColumnKind, numbers: impl Iterator<Item = i64>) -> Option<String> {
        let column =
            Column { reference: "k".into(), ..Column::new(&crate::db::postgres::Postgres, "t", "k", "", kind) };
        let keys: Vec<_> = numbers.map(|number| Key(vec![Value::Integer(number)])).collect();
        ranges_of(&[column], &keys).map(|sql| sql.text().into())
    }

    #[test]
    fn groups_share_all_but_the_last_column() {
        let dialect = &crate::db::postgres::Postgres;
        let key = ["a", "b"]
            .map(|name| Column { reference: name.into(), ..Column::new(dialect, "t", name, "", ColumnKind::Integer) });
        let grouped = |size: i64| {
            let keys =
                Vec::from_iter((0..40).map(|number| Key([number / size, number % size].map(Value::Integer).into())));
            groups_of(dialect, &key, &keys, |last, keys| ranges_of(last, keys).unwrap()).map(|sql| sql.outline())
        };
        assert_eq!(grouped(20).unwrap().matches("AND (b BETWEEN").count(), 2);
        assert_eq!(grouped(2), None);
    }

    #[test]
    fn ranges_hold_the_keys_and_nothing_between_them() {
        let around_a_gap = || (1..=100).filter(|key| *key != 40);
        assert_eq!(
            ranges(ColumnKind::Integer, around_a_gap()).unwrap(),
            "(k BETWEEN 1 AND 39 OR k BETWEEN 41 AND 100)"
        );
        assert_eq!(ranges(ColumnKind::Dynamic, around_a_gap()), None, "such a column may also hold 1.5");
        assert_eq!(ranges(ColumnKind::Integer, (1..1000).step_by(2)), None);
    }
}
