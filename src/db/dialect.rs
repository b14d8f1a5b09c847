use std::fmt::Debug;

use async_trait::async_trait;

use super::ddl::Ddl;
use super::keys::one_of;
use super::lexer::QuotingRules;
use super::log::LogDialect;
use super::mirror::CopyDialect;
use super::sample::SampleType;
use super::{
    Column, DatabaseIdentity, DuplicateRowWrite, GivenRows, RowWrite, Select, Session, Sql, Table, TargetRows, sql,
};
use crate::model::makeup::{StoragePart, TableStructure};
use crate::model::{Error, Finding, Identifier, Key, Result, TableName, Value};

/// What a read calls the result of the user's own query.
pub(super) const RESULT: &str = "rowcall_result";

/// One database's catalog and SQL. The defaults are the plainest SQL.
#[async_trait]
pub trait Dialect: Debug + Send + Sync {
    /// As in `connection.C.dialect`.
    fn name(&self) -> &'static str;

    async fn describe(&self, session: &mut Session, name: &TableName) -> Result<Option<Table>>;

    /// The schema and name of the tables that this user sees, for suggesting one. The schema is
    /// NULL where the bare name finds the table.
    async fn tables(&self, session: &mut Session) -> Result<Vec<Vec<Value>>>;

    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    /// Whether what the user wrote means the column that the catalog calls `actual`.
    fn means(&self, written: &Identifier, actual: &str) -> bool {
        written.text.to_lowercase() == actual.to_lowercase()
    }

    /// The catalog's name for something that is created as `written`.
    fn fold(&self, written: &Identifier) -> String {
        written.text.clone()
    }

    /// The schema in which a table with a bare name is created, if tables have schemas.
    async fn current_schema(&self, _session: &mut Session) -> Result<Option<String>> {
        Ok(None)
    }

    /// The columns of a query's result, which can be read from it as `derived` gives it.
    async fn result_columns(&self, session: &mut Session, query: &str) -> Result<Vec<Column>> {
        session.ask_result_columns(query).await
    }

    /// A query as a table that keeps its rows' order, where at most `limit` of them are read.
    /// None if the database promises no such thing: the query is then only ever read whole.
    fn derived(&self, query: &str, _limit: Option<usize>) -> Option<String> {
        Some(format!("({query}\n) {}", self.quote(RESULT)))
    }

    /// A table as a statement names it whose columns are qualified.
    fn aliased(&self, table: &Table) -> String {
        table.reference.clone()
    }

    fn lexis(&self) -> QuotingRules {
        QuotingRules::default()
    }

    /// What goes before a statement to have it checked but not run.
    fn explain(&self) -> Option<&'static str> {
        None
    }

    fn ddl(&self) -> Option<&'static dyn Ddl> {
        None
    }

    /// For a database that can hold a copy.
    fn mirror(&self) -> Option<&'static dyn CopyDialect> {
        None
    }

    /// For a database whose log of changes can be read.
    fn log(&self) -> Option<&'static dyn LogDialect> {
        None
    }

    /// A text for DDL, where nothing can be bound.
    fn literal(&self, text: &str) -> String {
        format!("'{}'", text.replace('\'', "''"))
    }

    /// A value as `column` would hold it, always through a placeholder.
    fn bound(&self, column: &Column, value: &Value) -> Sql {
        column.placeholder(value)
    }

    /// A value to compare `column` with.
    fn operand(&self, column: &Column, value: &Value) -> Sql {
        column.bind(value)
    }

    /// The integer `subject`, with each first number of `moves` replaced by the second.
    fn translated(&self, subject: &str, moves: &[(i64, i64)]) -> Sql {
        case_of(subject, moves)
    }

    /// A column of any type as trimmed text in upper case.
    fn in_upper_case(&self, column: &Column) -> String {
        format!("UPPER(TRIM(CAST({} AS VARCHAR(255))))", column.reference)
    }

    /// How the user would write the catalog's `name`.
    fn spelling(&self, name: &str) -> String {
        let bare = Identifier { text: name.into(), quoted: false };
        if self.means(&bare, name) && !name.contains(['.', ',']) {
            name.into()
        } else {
            Identifier::exact(name).to_string()
        }
    }

    /// Puts SELECT before `rest`, and limits its rows.
    fn limited(&self, rest: Sql, limit: Option<usize>) -> Sql {
        sql!("SELECT ", rest, limit.map(|limit| sql!(" LIMIT ", limit)))
    }

    fn equals(&self, column: &Column, value: &Value) -> Sql {
        equals(self, column, value)
    }

    /// Like `equals`, but byte for byte, whatever the collation.
    fn identical(&self, column: &Column, value: &Value) -> Sql {
        self.equals(column, value)
    }

    fn above(&self, column: &Column, value: &Value) -> Sql {
        sql!(column.reference, " > ", self.operand(column, value))
    }

    fn up_to(&self, column: &Column, value: &Value) -> Sql {
        sql!(column.reference, " <= ", self.operand(column, value))
    }

    /// The condition that a row sorts after `values`, none of which is NULL.
    fn after(&self, columns: &[Column], values: &[Value]) -> Sql {
        let above = self.above(&columns[0], &values[0]);
        if columns.len() == 1 {
            return above;
        }
        let tied = sql!(self.equals(&columns[0], &values[0]), " AND ", self.after(&columns[1..], &values[1..]));
        sql!("(", above, " OR ", tied, ")")
    }

    /// The opposite of `after`, in a form that an index answers.
    fn through(&self, columns: &[Column], values: &[Value]) -> Sql {
        let up_to = self.up_to(&columns[0], &values[0]);
        if columns.len() == 1 {
            return up_to;
        }
        let tied = self.equals(&columns[0], &values[0]);
        sql!("(", up_to, " AND (NOT (", tied, ") OR ", self.through(&columns[1..], &values[1..]), "))")
    }

    /// The most keys that `keys_in` takes.
    fn keys_per_statement(&self, key: &[Column]) -> usize;

    /// The condition that a row has one of `keys`, of which there is at least one.
    fn keys_in(&self, key: &[Column], keys: &[Key]) -> Sql {
        one_of(self, key, keys)
    }

    /// The condition that an integer column holds one of `values`, in a form that an ORDER BY on
    /// the column keeps on its index.
    fn indexed_among(&self, column: &Column, values: &[i64]) -> Sql {
        sql!(column.reference, " IN (", Sql::join(values, ", "), ")")
    }

    /// An integer column in a form that keeps the planner off its index, for a read by key.
    fn unindexed(&self, column: &Column) -> String {
        format!("{} + 0", column.reference)
    }

    /// The length in bytes of a column that can be very long, if the database can tell it.
    fn length_of(&self, _column: &Column) -> Option<String> {
        None
    }

    /// An integer that changes whenever the row does, if the database keeps one.
    fn row_version(&self, _table: &Table) -> Option<Column> {
        None
    }

    /// Makes `change` within a transaction, passing over locked rows if the database can.
    /// Returns the number of rows changed.
    async fn change(&self, session: &mut Session, change: &RowWrite<'_>) -> Result<u64>;

    /// Like `change`. Also returns how many rows it had locked for that, if it knows.
    async fn lock_and_change(&self, session: &mut Session, change: &RowWrite<'_>) -> Result<(Option<u64>, u64)> {
        Ok((None, self.change(session, change).await?))
    }

    /// Like `change`, for rows that are known by all that they hold.
    async fn change_copies(&self, session: &mut Session, copies: &DuplicateRowWrite<'_>) -> Result<u64> {
        let DuplicateRowWrite { table, action, count, .. } = *copies;
        self.change(
            session,
            &RowWrite { table, action, rows: TargetRows::First(count, None), guard: &copies.condition() },
        )
        .await
    }

    /// For a row that was looked for by `values` in vain: an error if it is there after all, because
    /// the driver does not hand back a value as it is stored.
    async fn require_findable(
        &self,
        _session: &mut Session,
        _table: &Table,
        _columns: &[Column],
        _values: &[Value],
    ) -> Result<()> {
        Ok(())
    }

    /// The statement after which the rest of a transaction counts as the application's writes.
    fn as_application(&self) -> Option<&'static str> {
        None
    }

    /// Whether a SERIALIZABLE transaction can be had.
    fn has_isolation(&self) -> bool {
        true
    }

    /// A type for each kind of value, as `check --probe` tries them.
    fn sample_type(&self, sample: SampleType) -> Option<&'static str> {
        Some(sample.standard_type())
    }

    /// A read by key that locks its rows, passing over locked ones if the database can.
    fn locking(&self, select: &Select<'_>, key: &[Column]) -> Sql;

    /// A query for a text on each other session that may hold locks on rows of `table`, the oldest first.
    fn lock_holders(&self, _table: &TableName) -> Option<Sql> {
        None
    }

    /// The statement that indexes `column` with the least harm to the application.
    fn create_index(&self, table: &Table, column: &str, name: &str) -> String {
        format!("CREATE INDEX {} ON {} ({column})", self.quote(name), table.reference)
    }

    /// What a trigger gives up on a table with no key, beyond what it does everywhere.
    fn keyless_drawback(&self) -> Option<&'static str> {
        None
    }

    /// Which database this is. `origin` knows it by its endpoint alone.
    async fn origin(&self, _session: &mut Session, origin: DatabaseIdentity) -> Result<DatabaseIdentity> {
        Ok(origin)
    }

    /// A query for one text that differs once `describe` would, or for none if there is no such table.
    fn table_stamp(&self, _name: &TableName) -> Option<Sql> {
        None
    }

    /// Rows that differ once a table, a database trigger or a right has changed. Empty where there are none such.
    async fn catalog_stamp(&self, _session: &mut Session) -> Result<Vec<Vec<Value>>> {
        Ok(Vec::new())
    }

    /// Says so if rows of `table` may be hidden from this user's `commands`, such as SELECT.
    async fn hidden_rows(&self, _session: &mut Session, _table: &Table, _commands: &[&str]) -> Result<Option<Finding>> {
        Ok(None)
    }

    /// The number that the database will give `column` next, if it numbers the rows and will tell.
    async fn next_number(&self, _session: &mut Session, _table: &Table, _column: &Column) -> Result<Option<i64>> {
        Ok(None)
    }

    /// A query for the foreign keys of `table` that refer to `parent`, in order: one row a column, with
    /// something that names its key, its own name, and its name in `parent`.
    fn foreign_keys(&self, _table: &Table, _parent: &Table) -> Option<Sql> {
        None
    }

    /// A query for the schema and the name of each table that a foreign key of `table` refers to.
    fn parents(&self, _table: &Table) -> Option<Sql> {
        None
    }

    /// The names of the columns that hold JSON though their type does not say so.
    async fn disguised_json(&self, _session: &mut Session, _table: &Table) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// None where the catalog does not tell.
    async fn makeup(&self, _session: &mut Session, _table: &Table) -> Result<Option<TableStructure>> {
        Ok(None)
    }

    /// A query for two truths: that no ALTER TABLE has written rows of `part` anew since a makeup's `moment`, and that
    /// its rows are as old as its storage.
    fn unaltered_since(&self, _part: &StoragePart, _moment: &str) -> Option<Sql> {
        None
    }

    /// A name for each other transaction that may yet commit a row. None if they cannot be seen.
    async fn open_transactions(&self, _session: &mut Session) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    /// A query for `given`, with each row's number, and with the types and collations of their table.
    async fn given_rows(&self, _session: &mut Session, _given: GivenRows<'_>) -> Result<Sql> {
        Err(Error::setup(format!("the dialect {} cannot try it on a change; give it to the capture", self.name())))
    }

    /// How many rows of so many columns that takes.
    fn most_given_rows(&self, _columns: usize) -> usize {
        usize::MAX
    }

    /// The most bytes in a name.
    fn longest_name(&self) -> usize {
        usize::MAX
    }

    /// A setting of the server under which every write of rowcall's fails, with the mend.
    async fn refuses_writes(&self, _session: &mut Session) -> Result<Option<String>> {
        Ok(None)
    }

    /// What `check` should say of the database as a whole.
    async fn remarks(&self, _session: &mut Session) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

pub(super) fn case_of(subject: &str, moves: &[(i64, i64)]) -> Sql {
    let case =
        |(from, to): &(i64, i64)| sql!(" WHEN ", subject, " = ", Value::Integer(*from), " THEN ", Value::Integer(*to));
    let cases = Sql::join(moves.iter().map(case), "");
    sql!("CASE", cases, " ELSE ", subject, " END")
}

pub(super) fn equals(dialect: &(impl Dialect + ?Sized), column: &Column, value: &Value) -> Sql {
    match value {
        Value::Null => sql!(column.reference, " IS NULL"),
        _ => sql!(column.reference, " = ", dialect.operand(column, value)),
    }
}
