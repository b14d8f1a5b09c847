//! Has the watched database try `where` on the values of changes.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::db::{Column, Database, Dialect, GivenRows, Session};
use crate::model::{Change, ChangeIndexes, Error, Event, FaultKind, Identifier, Result, Row, TableName, Value, digest};
use crate::spool::Spool;

/// One statement takes values of so many bytes, which any server allows.
const STATEMENT_BYTES: usize = 2 << 20;

/// What becomes of a change.
#[derive(Clone, Copy, PartialEq)]
pub enum FilterVerdict {
    Meets,
    /// Its row meets the filter, and is known not to have done before.
    Enters,
    Misses,
    /// Its row does not meet the filter, and did or may have done before.
    Leaves,
}

/// Whether some word of `filter` could stand for the column.
pub fn names(dialect: &dyn Dialect, filter: &str, column: &str) -> bool {
    let column = column.to_lowercase();
    dialect
        .lexis()
        .tokens(filter)
        .into_iter()
        .filter_map(|token| token.name())
        .any(|name| name.to_lowercase() == column)
}

/// `chosen`, and then those others of `columns` that `filter` needs.
pub fn with_needed<'a>(
    dialect: &dyn Dialect,
    chosen: &[Identifier],
    filter: Option<&str>,
    columns: impl IntoIterator<Item = &'a Column>,
) -> Vec<Identifier> {
    let mut all = chosen.to_vec();
    for column in columns.into_iter().filter(|column| filter.is_some_and(|filter| names(dialect, filter, &column.name)))
    {
        if !all.iter().any(|known| dialect.means(known, &column.name)) {
            all.push(Identifier::exact(&column.name));
        }
    }
    all
}

/// The rows that are to be tried, each once.
#[derive(Default)]
struct DistinctRows {
    rows: Vec<Row>,
    places: HashMap<u128, usize>,
}

impl DistinctRows {
    /// Returns the place of the row's values at `needed`. None if some are not known.
    fn add(&mut self, row: &[Value], needed: &[usize]) -> Option<usize> {
        let is_known = |value: &&Value| !matches!(value, Value::Absent | Value::TooLarge | Value::BadText(_));
        let values: Row =
            needed.iter().map(|place| row.get(*place).filter(is_known).cloned()).collect::<Option<_>>()?;
        Some(match self.places.entry(digest(&values)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                self.rows.push(values);
                *new.insert(self.rows.len() - 1)
            }
        })
    }
}

/// Whether each of `given` meets `filter`.
pub async fn meeting(session: &mut Session, given: GivenRows<'_>, filter: &str) -> Result<Vec<bool>> {
    let mut meets = Vec::new();
    let mut left = given.rows;
    while !left.is_empty() {
        let mut bytes = 0;
        let fits = |row: &&Row| {
            bytes += row.iter().map(Value::size).sum::<usize>();
            bytes <= STATEMENT_BYTES
        };
        let (rows, rest) = left.split_at(left.iter().take_while(fits).count().max(1));
        meets.extend(GivenRows { rows, ..given }.meeting(session, filter).await?);
        left = rest;
    }
    Ok(meets)
}

/// Writes the verdicts on the changes of the spool's layout at `table`. One whose values are not known meets any filter.
pub async fn judge(
    database: &Database,
    (spool, table): (&Spool, usize),
    name: Option<&TableName>,
    filter: &str,
    verdicts: &mut [FilterVerdict],
) -> Result<()> {
    let session = &mut database.session().await?;
    let dialect = session.dialect();
    let layout = &spool.layouts[table];
    let present = match name {
        Some(name) => session.find_table(name).await?,
        None => None,
    };
    let is_needed = |column: &&Column| names(dialect, filter, &column.name);
    let is_lacking = |column: &Column| !layout.names().any(|name| name == column.name);
    // These changes are older than a column that the filter needs.
    if present.iter().flat_map(|present| &present.columns).filter(is_needed).any(is_lacking) {
        return Ok(());
    }
    let (needed, columns): (Vec<usize>, Vec<Column>) = layout
        .columns
        .iter()
        .enumerate()
        .filter(|(_, column)| is_needed(column))
        .map(|(place, column)| (place, column.clone()))
        .unzip();
    let mut distinct = DistinctRows::default();
    // For each change: its place, that of its values, and for an update that of its old ones.
    let mut tried = Vec::new();
    spool.replay(&ChangeIndexes::all(spool.len()), |place, change: &Change| {
        let is_judged = change.table == table && change.item.event != Event::Truncate && change.unfit.is_none();
        if let Some(new) = is_judged.then(|| distinct.add(&change.values, &needed)).flatten() {
            let old = (change.item.event == Event::Update).then(|| distinct.add(change.old.as_ref()?, &needed));
            tried.push((place, new, old));
        }
        Ok(true)
    })?;
    let alias = present.as_ref().map(|present| present.name.as_str()).or(name.map(|name| name.name.text.as_str()));
    let given = GivenRows {
        table: present.as_ref(),
        alias: alias.unwrap_or("result"),
        columns: &columns,
        rows: &distinct.rows,
    };
    let meets = meeting(session, given, filter).await.map_err(|error| match error.fault {
        // The server's words may quote a value.
        FaultKind::Rejected => Error::setup(
            "it fails on the values of some row, for example in a cast or a division by zero; change it to handle those values",
        ),
        _ => error,
    })?;
    for (place, new, old) in tried {
        verdicts[place] = match old {
            Some(Some(old)) if meets[new] && !meets[old] => FilterVerdict::Enters,
            _ if meets[new] => FilterVerdict::Meets,
            Some(old) if old.is_none_or(|old| meets[old]) => FilterVerdict::Leaves,
            _ => FilterVerdict::Misses,
        };
    }
    Ok(())
}
