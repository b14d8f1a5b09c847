//! The ODBC transport.

use odbc_api::handles::{AsStatementRef, Statement as _};
use odbc_api::parameter::{InputParameter, VarBinaryBox, VarCharBox, WithDataType};
use odbc_api::sys::{self, HStmt, SqlReturn, StatementAttribute};
use odbc_api::{
    Bit, ColumnDescription, ConnectionOptions, Cursor, CursorImpl, CursorRow, DataType, Nullable, ResultSetMetadata,
    escape_attribute_value,
};

use super::parameter::as_sql;
use super::transport::Product;
use super::{Class, Described, Failure, Lookup, Parameter, Statement, Transport};
use crate::config::Bridge;
use crate::db::Limits;
use crate::model::{Isolation, Row, Value};

type Outcome<T> = Result<T, odbc_api::Error>;

/// Longer texts and binaries are bound as the long types.
const SHORT_BYTES: usize = 4000;

#[expect(unsafe_code, reason = "odbc-api lacks this call; the signature is that of sql.h")]
unsafe extern "system" {
    fn SQLStatistics(
        statement: HStmt,
        catalog: *const u8,
        catalog_length: i16,
        schema: *const u8,
        schema_length: i16,
        table: *const u8,
        table_length: i16,
        unique: u16,
        accuracy: u16,
    ) -> SqlReturn;
}

pub struct Odbc {
    connection: odbc_api::Connection<'static>,
    catalog: String,
    /// What sets the isolation back once the transaction is over.
    reset: Option<String>,
}

impl From<odbc_api::Error> for Failure {
    fn from(error: odbc_api::Error) -> Self {
        let odbc_api::Error::Diagnostics { record, .. } = &error else { return Self::other(error.to_string()) };
        let message = odbc_api::handles::slice_to_cow_utf8(&record.message).into();
        Self { state: record.state.as_str().into(), code: record.native_error, message, fault: None }
    }
}

impl Odbc {
    pub fn connect(settings: &Bridge, password: Option<&str>, limits: Limits) -> Result<Self, Failure> {
        // Of two attributes with one name, the first counts.
        let given = [("UID", settings.user.as_deref()), ("PWD", password)];
        let given =
            given.into_iter().filter_map(|(name, value)| Some(format!("{name}={};", escape_attribute_value(value?))));
        // MariaDB's driver reads on past the length that it is given, up to a NUL.
        let terminated = given.collect::<String>() + settings.text.expose() + "\0";
        let text = &terminated[..terminated.len() - 1];
        let options = ConnectionOptions {
            login_timeout_sec: Some(limits.silence.as_secs().clamp(1, 3600) as u32),
            packet_size: None,
        };
        let environment = odbc_api::environment()?;
        let connection = environment.connect_with_connection_string(text, options).map_err(|error| {
            let failure = Failure::from(error);
            if !failure.state.starts_with("IM") && !failure.message.contains("Can't open lib") {
                return failure;
            }
            let drivers: Vec<_> = environment.drivers().unwrap_or_default().into_iter().map(|driver| driver.description).collect();
            let installed = if drivers.is_empty() { "none".into() } else { drivers.join(", ") };
            Failure::setup(format!(
                "{}; install the ODBC driver, and name it in `Driver={{…}}` or name a `DSN=…` from odbc.ini (installed: {installed})",
                failure.message
            ))
        })?;
        Ok(Self { catalog: connection.current_catalog().unwrap_or_default(), connection, reset: None })
    }

    fn prepare(&self, statement: &Statement) -> Outcome<odbc_api::Preallocated<odbc_api::handles::StatementImpl<'_>>> {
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

fn bound(parameter: &Parameter) -> Box<dyn InputParameter> {
    let length = |bytes: usize| std::num::NonZeroUsize::new(bytes.max(1));
    let text = |text: String, data_type| Box::new(WithDataType { value: VarCharBox::from_string(text), data_type });
    match parameter {
        Parameter::Boolean(flag) => Box::new(Bit::from_bool(*flag)),
        Parameter::Integer(number) => Box::new(*number),
        Parameter::Single(number) => Box::new(*number),
        Parameter::Double(number) => Box::new(*number),
        Parameter::Decimal(digits) => {
            let scale = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i16);
            text(
                digits.clone(),
                DataType::Decimal { precision: digits.bytes().filter(u8::is_ascii_digit).count(), scale },
            )
        }
        Parameter::Text(words) if words.is_ascii() && words.len() <= SHORT_BYTES => {
            text(words.clone(), DataType::Varchar { length: length(words.len()) })
        }
        Parameter::Text(words) => Box::new(odbc_api::parameter::VarWCharBox::from_str_slice(words)),
        Parameter::Binary(bytes) => {
            let length = length(bytes.len());
            let data_type = if bytes.len() > SHORT_BYTES {
                DataType::LongVarbinary { length }
            } else {
                DataType::Varbinary { length }
            };
            Box::new(WithDataType { value: VarBinaryBox::from_vec(bytes.to_vec()), data_type })
        }
        Parameter::Temporal(class, iso_8601) => {
            let precision = iso_8601.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i16);
            let data_type = match class {
                Class::Date => DataType::Date,
                Class::Timestamp => DataType::Timestamp { precision },
                // ODBC's own time has no fraction, and none of its types has a zone.
                _ => DataType::Varchar { length: length(40) },
            };
            text(as_sql(iso_8601), data_type)
        }
    }
}

fn columns(result: &mut impl ResultSetMetadata, most: usize) -> Outcome<Vec<Described>> {
    let describe = |place: u16| {
        let mut found = ColumnDescription::default();
        result.describe_col(place, &mut found)?;
        Ok(Described {
            name: found.name_to_string().unwrap_or_default(),
            code: found.data_type.data_type().0.into(),
            type_name: String::new(),
            size: found.data_type.column_size().map_or(0, |size| size.get() as i64),
            scale: found.data_type.decimal_digits().into(),
        })
    };
    (1..=u16::MAX).take(most).map(describe).collect()
}

#[derive(Default)]
struct Buffers {
    bytes: Vec<u8>,
    units: Vec<u16>,
}

/// As text where the driver's text is exact. It would round a float, and spell a date by its locale.
fn cell(
    row: &mut CursorRow,
    place: u16,
    (class, is_wide): (Class, bool),
    buffers: &mut Buffers,
) -> Outcome<Option<Value>> {
    macro_rules! fixed {
        ($type:ty) => {{
            let mut value = Nullable::<$type>::null();
            row.get_data(place, &mut value)?;
            value.into_opt()
        }};
    }
    let Buffers { bytes, units } = buffers;
    Ok(match class {
        Class::Single => fixed!(f32).map(Value::from_f32),
        Class::Double => fixed!(f64).map(Value::Real),
        Class::Date => {
            fixed!(sys::Date).map(|date| Value::text(format!("{:04}-{:02}-{:02}", date.year, date.month, date.day)))
        }
        Class::Timestamp => {
            fixed!(sys::Timestamp).map(|sys::Timestamp { year, month, day, hour, minute, second, fraction }| {
                Value::text(format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{fraction:09}"))
            })
        }
        Class::Binary => row.get_binary(place, bytes)?.then(|| Value::Bytes(bytes.as_slice().into())),
        _ if is_wide => row.get_wide_text(place, units)?.then(|| class.value(&String::from_utf16_lossy(units))),
        _ => row
            .get_text(place, bytes)?
            .then(|| str::from_utf8(bytes).map_or_else(|_| Value::from_utf8(bytes), |text| class.value(text))),
    })
}

fn read(mut cursor: impl Cursor, width: usize, take: &mut dyn FnMut(Row) -> bool) -> Outcome<()> {
    let width = width.min(cursor.num_result_cols()?.unsigned_abs().into());
    let classes: Vec<_> =
        columns(&mut cursor, width)?.iter().map(|found| (found.class(), (-10..=-8).contains(&found.code))).collect();
    let mut buffers = Buffers::default();
    while let Some(mut row) = cursor.next_row()? {
        let cells = (1..)
            .zip(&classes)
            .map(|(place, class)| Ok(cell(&mut row, place, *class, &mut buffers)?.unwrap_or(Value::Null)));
        if !take(cells.collect::<Outcome<Row>>()?) {
            break;
        }
    }
    Ok(())
}

impl Transport for Odbc {
    fn product(&mut self) -> Result<Product, Failure> {
        let quote = self.connection.identifier_quote_char().ok().flatten();
        Ok(Product { name: self.connection.database_management_system_name()?, quote })
    }

    fn query(&mut self, statement: &Statement, take: &mut dyn FnMut(Row) -> bool) -> Result<(), Failure> {
        let (mut handle, parameters) =
            (self.prepare(statement)?, Vec::from_iter(statement.parameters.iter().map(bound)));
        Ok(handle
            .execute(&statement.text, parameters.as_slice())?
            .map_or(Ok(()), |cursor| read(cursor, usize::MAX, take))?)
    }

    fn execute(&mut self, statement: &Statement) -> Result<u64, Failure> {
        let (mut handle, parameters) =
            (self.prepare(statement)?, Vec::from_iter(statement.parameters.iter().map(bound)));
        handle.execute(&statement.text, parameters.as_slice())?;
        Ok(handle.row_count().ok().flatten().unwrap_or(0) as u64)
    }

    fn run(&mut self, statement: &str) -> Result<(), Failure> {
        Ok(self.connection.execute(statement, (), None).map(drop)?)
    }

    fn describe(&mut self, query: &str) -> Result<Vec<Described>, Failure> {
        let mut prepared = self.connection.prepare(query)?;
        let width = prepared.num_result_cols()?.unsigned_abs().into();
        Ok(columns(&mut prepared, width)?)
    }

    fn look_up(&mut self, lookup: &Lookup) -> Result<Vec<Row>, Failure> {
        let (mut handle, mut rows, width) = (self.connection.preallocate()?, Vec::new(), lookup.width());
        let (catalog, keep) = (self.catalog.as_str(), &mut |row| {
            rows.push(row);
            true
        });
        let given = Some(catalog).filter(|catalog| !catalog.is_empty());
        match lookup {
            Lookup::Schema => {}
            Lookup::Tables(pattern) => read(handle.tables_cursor(catalog, "", pattern, "")?, width, keep)?,
            Lookup::Columns(schema, table) => {
                read(handle.columns_cursor(catalog, schema.as_deref().unwrap_or_default(), table, "%")?, width, keep)?
            }
            Lookup::PrimaryKey(schema, table) => {
                read(handle.primary_keys_cursor(given, schema.as_deref(), table)?, width, keep)?
            }
            Lookup::Indexes(schema, table) => {
                let text =
                    |text: Option<&str>| text.map_or((std::ptr::null(), 0), |text| (text.as_ptr(), text.len() as i16));
                let ([catalog, schema, table], handle) =
                    ([given, schema.as_deref(), Some(table)].map(text), handle.into_handle());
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
                    [SqlReturn::SUCCESS, SqlReturn::SUCCESS_WITH_INFO].contains(&done).then(|| CursorImpl::new(handle))
                };
                cursor.map_or(Ok(()), |cursor| read(cursor, width, keep))?
            }
        }
        Ok(rows)
    }

    fn begin(&mut self, isolation: Option<Isolation>, as_sql: fn(Isolation) -> String) -> Result<(), Failure> {
        self.connection.set_autocommit(false)?;
        self.reset = isolation.map(|_| as_sql(Isolation::ReadCommitted));
        isolation.map_or(Ok(()), |level| self.run(&as_sql(level)))
    }

    fn end(&mut self, commit: bool) -> Result<(), Failure> {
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

impl Drop for Odbc {
    fn drop(&mut self) {
        self.connection.rollback().ok();
    }
}
