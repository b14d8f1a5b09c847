//! How the rows of a related table are paired with a trigger's own.

use crate::config::RelatedSettings;
use crate::db::{Column, ColumnKind, Session, Table};
use crate::model::{Error, Identifier, Key, Result, Value};

pub struct RelatedLink {
    pub table: Table,
    /// Its columns, which must equal the trigger's that `own` names.
    pub theirs: Vec<Column>,
    pub own: Vec<Identifier>,
    /// Whether a row has one related row at most.
    pub is_parent: bool,
}

impl RelatedLink {
    /// `watched` is the trigger's own table, if it has one.
    pub async fn resolve(settings: &RelatedSettings, session: &mut Session, watched: Option<&Table>) -> Result<Self> {
        let table = session.table(&settings.table).await?;
        let mut to_parents = Vec::new();
        let mut from_children = Vec::new();
        if let Some(watched) = watched {
            let to_table = session.foreign_keys(watched, &table).await?.into_iter();
            to_parents.extend(to_table.map(|key| Vec::from_iter(key.into_iter().map(|(own, theirs)| (theirs, own)))));
            if settings.on.is_none() {
                from_children = session.foreign_keys(&table, watched).await?;
            }
        }
        let pairs = match &settings.on {
            Some(pairs) => pairs.clone(),
            None => only_key(&[to_parents.clone(), from_children].concat(), &table, &settings.name)?,
        };
        let (theirs, own): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let theirs = table
            .columns_named(&theirs)
            .map_err(|error| error.advise(format!("in `.on`, the column of {} comes before the `=`", table.name)))?;
        let is_linked =
            |(name, _): &(String, String)| theirs.iter().any(|column| column.name.eq_ignore_ascii_case(name));
        let is_parent = table.is_unique(&theirs) || to_parents.iter().any(|key| key.iter().all(is_linked));
        Ok(Self { table, theirs, own, is_parent })
    }
}

/// The values of one side of a link, as the `columns` of the other side hold them. None if no row there can have them.
pub fn fitted<'a>(columns: &[Column], values: impl Iterator<Item = Option<&'a Value>>) -> Option<Key> {
    columns.iter().zip(values).map(|(column, value)| fit(column, value?)).collect::<Option<_>>().map(Key)
}

fn fit(column: &Column, value: &Value) -> Option<Value> {
    let value = match value {
        Value::Null | Value::Absent | Value::TooLarge => return None,
        value if column.kind == ColumnKind::Integer && value.as_integer().is_none() => {
            let number = value.to_text().parse::<bigdecimal::BigDecimal>().ok().filter(|number| number.is_integer());
            let number = bigdecimal::ToPrimitive::to_i128(&number?)?;
            number.try_into().map_or_else(|_| Value::Number(number.to_string().into()), Value::Integer)
        }
        value => column.adapted(value.clone()),
    };
    let fits = match (&column.range, value.as_integer()) {
        (Some(range), Some(number)) => range.contains(&number),
        // Only an unsigned column holds more than its range tells.
        (Some(range), None) => column.kind != ColumnKind::Integer || *range == (0..=i64::MAX),
        (None, _) => true,
    };
    fits.then_some(value)
}

/// `keys` are the foreign keys between the two tables, with the related one's columns first.
fn only_key(keys: &[Vec<(String, String)>], table: &Table, name: &str) -> Result<Vec<(Identifier, Identifier)>> {
    let spelt = |key: &Vec<(String, String)>| {
        format!("`{}`", Vec::from_iter(key.iter().map(|(theirs, own)| format!("{theirs} = {own}"))).join(", "))
    };
    match keys {
        [key] => Ok(key.iter().map(|(theirs, own)| (Identifier::exact(theirs), Identifier::exact(own))).collect()),
        [] => Err(Error::setup(format!(
            "no foreign key is found that links {} with the trigger's rows; pair their columns, as in `related.{name}.on = order_id = id`",
            table.name
        ))),
        _ => Err(Error::setup(format!(
            "{} is linked in several ways; set `related.{name}.on` to {}",
            table.name,
            Vec::from_iter(keys.iter().map(spelt)).join(" or ")
        ))),
    }
}
