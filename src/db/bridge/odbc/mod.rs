//! The ODBC transport.

mod bind;
mod rows;

use odbc_api::handles::{
    AsStatementRef, Record, SqlChar, SqlResult, SqlText, Statement as _, StatementImpl, StatementRef,
};
use odbc_api::sys::{self, HStmt, SqlReturn, StatementAttribute};
use odbc_api::{ConnectionOptions, CursorImpl, Environment, Preallocated, ResultSetMetadata, escape_attribute_value};

use super::transport::DatabaseProduct;
use super::{BlockingDriver, CatalogLookup, DriverColumn, DriverError, Statement};
use crate::config::BridgeSettings;
use crate::db::TimeLimits;
use crate::model::{Isolation, Row};
use bind::bound;
use rows::{columns, read};

type OdbcResult<T> = Result<T, odbc_api::Error>;

#[expect(unsafe_code, reason = "odbc-api lacks this call; the signature is that of sql.h")]
unsafe extern "system" {
    #[cfg_attr(windows, link_name = "SQLStatisticsW")]
    fn SQLStatistics(
        statement: HStmt,
        catalog: *const SqlChar,
        catalog_length: i16,
        schema: *const SqlChar,
        schema_length: i16,
        table: *const SqlChar,
        table_length: i16,
        unique: u16,
        accuracy: u16,
    ) -> SqlReturn;
}

pub struct OdbcConnection {
    connection: odbc_api::Connection<'static>,
    catalog: String,
    /// False for MySQL, whose statements have one result, and whose driver can crash if asked for more.
    has_several_results: bool,
    is_free_tds: bool,
    /// What sets the isolation back once the transaction is over.
    reset: Option<String>,
}

impl From<odbc_api::Error> for DriverError {
    fn from(error: odbc_api::Error) -> Self {
        let odbc_api::Error::Diagnostics { record, .. } = &error else { return Self::other(error.to_string()) };
        record.into()
    }
}

impl From<&Record> for DriverError {
    fn from(record: &Record) -> Self {
        let message = odbc_api::handles::slice_to_cow_utf8(&record.message).into();
        Self { state: record.state.as_str().into(), code: record.native_error, message, fault: None }
    }
}

impl OdbcConnection {
    pub fn connect(settings: &BridgeSettings, password: Option<&str>, limits: TimeLimits) -> Result<Self, DriverError> {
        let environment = odbc_api::environment()?;
        if settings.text.expose().contains("libdb2.so") {
            return Err(DriverError::setup("libdb2.so has 32-bit lengths, and would garble values; name libdb2o.so"));
        }
        let is_free_tds = is_free_tds(environment, settings.text.expose());
        let charset = if is_free_tds { "ClientCharset=UTF-8;" } else { "" };
        // Of two attributes with one name, the first counts.
        let given = [("UID", settings.user.as_deref()), ("PWD", password)];
        let given =
            given.into_iter().filter_map(|(name, value)| Some(format!("{name}={};", escape_attribute_value(value?))));
        // MariaDB's driver reads on past the length that it is given, up to a NUL.
        let terminated = given.collect::<String>() + charset + settings.text.expose() + "\0";
        let text = &terminated[..terminated.len() - 1];
        let options = ConnectionOptions {
            login_timeout_sec: Some(limits.silence.as_secs().clamp(1, 3600) as u32),
            packet_size: None,
        };
        let connection = environment.connect_with_connection_string(text, options).map_err(|error| {
            let failure = DriverError::from(error);
            if !failure.state.starts_with("IM") && !failure.message.contains("Can't open lib") {
                return failure;
            }
            let drivers: Vec<_> = environment.drivers().unwrap_or_default().into_iter().map(|driver| driver.description).collect();
            let installed = if drivers.is_empty() { "none".into() } else { drivers.join(", ") };
            DriverError::setup(format!(
                "{}; install the ODBC driver, and name it in `Driver={{…}}` or name a `DSN=…` from odbc.ini (installed: {installed})",
                failure.message
            ))
        })?;
        let product = connection.database_management_system_name()?.to_lowercase();
        // FreeTDS would look for the catalog's procedures in it. Without one, SQL Server means the current.
        let catalog = connection.current_catalog().ok().filter(|_| !product.contains("sql server")).unwrap_or_default();
        let has_several_results = !product.contains("mysql") && !product.contains("mariadb");
        Ok(Self { catalog, has_several_results, is_free_tds, connection, reset: None })
    }

    /// Takes all the results of a statement. `ran` tells whether its first has rows.
    fn last_count(&self, ran: OdbcResult<bool>, mut statement: StatementRef<'_>) -> Result<u64, DriverError> {
        let mut last = 0;
        let mut has_rows = ran.map_err(|error| first_error(&statement).unwrap_or(error.into()))?;
        loop {
            if !has_rows && let SqlResult::Success(count @ 0..) = statement.row_count() {
                last = count as u64;
            }
            if !self.has_several_results {
                return Ok(last);
            }
            #[expect(unsafe_code, reason = "no buffer is bound to a result")]
            match unsafe { statement.more_results() } {
                SqlResult::NoData => return Ok(last),
                SqlResult::Success(()) => {}
                SqlResult::SuccessWithInfo(()) => first_error(&statement).map_or(Ok(()), Err)?,
                _ => return first_error(&statement).filter(|failure| failure.state != "IM001").map_or(Ok(last), Err),
            }
            has_rows = matches!(statement.num_result_cols(), SqlResult::Success(1..));
        }
    }

    fn prepare(&self, statement: &Statement) -> OdbcResult<Preallocated<StatementImpl<'_>>> {
        let mut handle = self.connection.preallocate()?;
        // A driver may lack either limit. rowcall keeps both by itself too.
        if statement.seconds > 0 {
            handle.set_query_timeout_sec(statement.seconds.into()).ok();
        }
        if let Some(most) = statement.most {
            #[expect(
                unsafe_code,
                reason = "the handle is live, and this attribute is an integer in the pointer's place"
            )]
            let _ = unsafe {
                sys::SQLSetStmtAttr(
                    handle.as_stmt_ref().as_sys(),
                    StatementAttribute::MaxRows,
                    std::ptr::without_provenance_mut(most),
                    0,
                )
            };
        }
        Ok(handle)
    }
}

/// FreeTDS speaks ISO 8859-1 unless it is told otherwise. Its name may stand in odbc.ini or odbcinst.ini.
fn is_free_tds(environment: &Environment, text: &str) -> bool {
    let is_it = |name: &str| name.to_lowercase().contains("tds");
    let drivers = environment.drivers().unwrap_or_default().into_iter();
    let drivers = drivers.filter(|driver| driver.attributes.get("Driver").is_some_and(|path| is_it(path)));
    let mut names = Vec::from_iter(drivers.map(|driver| driver.description));
    let sources = environment.data_sources().unwrap_or_default().into_iter();
    let sources = Vec::from_iter(sources.filter(|source| is_it(&source.driver) || names.contains(&source.driver)));
    names.extend(sources.into_iter().map(|source| source.server_name));
    is_it(text) || names.iter().any(|name| text.to_lowercase().contains(&name.to_lowercase()))
}

/// The first error that the last call has left. Messages and warnings may stand before it, and a
/// call that has a result too counts as a success.
fn first_error(statement: &impl odbc_api::handles::Statement) -> Option<DriverError> {
    let mut record = Record::default();
    for number in 1..i16::MAX {
        if !record.fill_from(statement, number) {
            break;
        } else if !["00", "01", "02"].iter().any(|class| record.state.as_str().starts_with(class)) {
            return Some(DriverError::from(&record));
        }
    }
    None
}

/// A cursor that is dropped would discard the results behind it.
fn has_rows(cursor: Option<CursorImpl<StatementRef<'_>>>) -> bool {
    cursor.map(CursorImpl::into_stmt).is_some()
}

impl BlockingDriver for OdbcConnection {
    fn product(&mut self) -> Result<DatabaseProduct, DriverError> {
        let quote = self.connection.identifier_quote_char().ok().flatten();
        Ok(DatabaseProduct { name: self.connection.database_management_system_name()?, quote, driver: "ODBC".into() })
    }

    fn query(&mut self, statement: &Statement, take: &mut dyn FnMut(Row) -> bool) -> Result<(), DriverError> {
        let mut handle = self.prepare(statement)?;
        let parameters = Vec::from_iter(statement.parameters.iter().map(bound));
        Ok(handle
            .execute(&statement.text, parameters.as_slice())?
            .map_or(Ok(()), |cursor| read(cursor, usize::MAX, take))?)
    }

    fn execute(&mut self, statement: &Statement) -> Result<u64, DriverError> {
        // With no parameter, FreeTDS gives only the first count, unless the statement is prepared.
        if self.is_free_tds && statement.parameters.is_empty() {
            let mut prepared = self.connection.prepare(&statement.text)?;
            prepared.set_query_timeout_sec(statement.seconds.into())?;
            return self.last_count(prepared.execute(()).map(has_rows), prepared.as_stmt_ref());
        }
        let mut handle = self.prepare(statement)?;
        let parameters = Vec::from_iter(statement.parameters.iter().map(bound));
        self.last_count(handle.execute(&statement.text, parameters.as_slice()).map(has_rows), handle.as_stmt_ref())
    }

    fn run(&mut self, statement: &str) -> Result<(), DriverError> {
        let mut handle = self.connection.preallocate()?;
        self.last_count(handle.execute(statement, ()).map(has_rows), handle.as_stmt_ref()).map(drop)
    }

    fn describe(&mut self, query: &str) -> Result<Vec<DriverColumn>, DriverError> {
        let mut prepared = self.connection.prepare(query)?;
        let width = prepared.num_result_cols()?.unsigned_abs().into();
        Ok(columns(&mut prepared, width)?)
    }

    fn look_up(&mut self, lookup: &CatalogLookup) -> Result<Vec<Row>, DriverError> {
        let mut handle = self.connection.preallocate()?;
        let mut rows = Vec::new();
        let width = lookup.width();
        let catalog = self.catalog.as_str();
        let keep = &mut |row| {
            rows.push(row);
            true
        };
        let given = Some(catalog).filter(|catalog| !catalog.is_empty());
        match lookup {
            CatalogLookup::Schema => {}
            CatalogLookup::Tables(pattern) => read(handle.tables_cursor(catalog, "", pattern, "")?, width, keep)?,
            CatalogLookup::Columns(schema, table) => {
                read(handle.columns_cursor(catalog, schema.as_deref().unwrap_or_default(), table, "%")?, width, keep)?
            }
            CatalogLookup::PrimaryKey(schema, table) => {
                read(handle.primary_keys_cursor(given, schema.as_deref(), table)?, width, keep)?
            }
            CatalogLookup::Indexes(schema, table) => {
                let names = [given, schema.as_deref(), Some(table)].map(|name| name.map(SqlText::new));
                let text = |text: &Option<SqlText>| {
                    text.as_ref().map_or((std::ptr::null(), 0), |text| (text.ptr(), text.len_char() as i16))
                };
                let [catalog, schema, table] = names.each_ref().map(text);
                let handle = handle.into_handle();
                #[expect(
                    unsafe_code,
                    reason = "each pointer has its length, and success leaves the handle with a cursor"
                )]
                let cursor = unsafe {
                    // All indexes, and no fresh statistics.
                    let done = SQLStatistics(
                        handle.as_sys(),
                        catalog.0,
                        catalog.1,
                        schema.0,
                        schema.1,
                        table.0,
                        table.1,
                        1,
                        0,
                    );
                    if ![SqlReturn::SUCCESS, SqlReturn::SUCCESS_WITH_INFO].contains(&done) {
                        return Err(
                            first_error(&handle).unwrap_or(DriverError::other("the driver did not list the indexes"))
                        );
                    }
                    CursorImpl::new(handle)
                };
                read(cursor, width, keep)?
            }
        }
        Ok(rows)
    }

    fn begin(&mut self, isolation: Option<Isolation>, as_sql: fn(Isolation) -> String) -> Result<(), DriverError> {
        self.connection.set_autocommit(false)?;
        self.reset = isolation.map(|_| as_sql(Isolation::ReadCommitted));
        isolation.map_or(Ok(()), |level| self.run(&as_sql(level)))
    }

    fn end(&mut self, commit: bool) -> Result<(), DriverError> {
        if commit { self.connection.commit() } else { self.connection.rollback() }?;
        self.connection.set_autocommit(true)?;
        // Only some engines keep a level beyond its transaction, and the others may refuse this.
        self.reset.take().map(|reset| self.run(&reset));
        Ok(())
    }

    fn is_alive(&mut self) -> bool {
        !self.connection.is_dead().unwrap_or(false)
    }
}

impl Drop for OdbcConnection {
    fn drop(&mut self) {
        self.connection.rollback().ok();
    }
}
