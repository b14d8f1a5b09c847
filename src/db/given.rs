//! Rows that rowcall holds, as a table that the database can try a condition on.

use super::{Column, Session, Sql, Table, sql};
use crate::model::{Result, Row};

/// The column that counts the rows, from 1.
pub(super) const NUMBER: &str = "rowcall_number";

#[derive(Clone, Copy)]
pub struct GivenRows<'a> {
    /// The table that they are from, if it is still there. Its columns have the collations.
    pub table: Option<&'a Table>,
    /// What a condition may call that.
    pub alias: &'a str,
    pub columns: &'a [Column],
    pub rows: &'a [Row],
}

impl GivenRows<'_> {
    /// Whether each meets the user's `condition`, as it would in its table.
    pub async fn meeting(self, session: &mut Session, condition: &str) -> Result<Vec<bool>> {
        let dialect = session.dialect();
        let mut meets = Vec::new();
        for rows in self.rows.chunks(dialect.most_given_rows(self.columns.len())) {
            let given = dialect.given_rows(session, GivenRows { rows, ..self }).await?;
            let query = sql!(
                "SELECT ",
                NUMBER,
                " FROM (",
                given,
                ") ",
                dialect.quote(self.alias),
                " WHERE ",
                Sql::enclosed(condition)
            );
            let before = meets.len();
            meets.resize(before + rows.len(), false);
            for number in session.rows(query).await?.iter().filter_map(|row| row[0].as_integer()) {
                meets[before + number as usize - 1] = true;
            }
        }
        Ok(meets)
    }
}
