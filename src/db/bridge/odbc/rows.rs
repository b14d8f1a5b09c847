//! Reads a result.

use odbc_api::{ColumnDescription, Cursor, CursorRow, Nullable, ResultSetMetadata, sys};

use super::OdbcResult;
use crate::db::bridge::{DriverColumn, DriverValueType};
use crate::model::{Row, Value};

/// The national types, and Microsoft's and IBM's own, which narrow characters may not hold.
const WIDE_TYPES: [i32; 11] = [-8, -9, -10, -150, -152, -95, -96, -97, -99, -350, -370];

pub fn columns(result: &mut impl ResultSetMetadata, most: usize) -> OdbcResult<Vec<DriverColumn>> {
    let describe = |place: u16| {
        let mut found = ColumnDescription::default();
        result.describe_col(place, &mut found)?;
        Ok(DriverColumn {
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
struct FetchBuffers {
    bytes: Vec<u8>,
    units: Vec<u16>,
}

/// As text where the driver's text is exact. It would round a float, and spell a date by its locale.
fn cell(
    row: &mut CursorRow,
    place: u16,
    (class, is_wide): (DriverValueType, bool),
    buffers: &mut FetchBuffers,
) -> OdbcResult<Option<Value>> {
    macro_rules! fixed {
        ($type:ty) => {{
            let mut value = Nullable::<$type>::null();
            row.get_data(place, &mut value)?;
            value.into_opt()
        }};
    }
    let FetchBuffers { bytes, units } = buffers;
    // odbc-api panics if a buffer for text is full, as a binary value leaves it.
    bytes.clear();
    Ok(match class {
        DriverValueType::Single => fixed!(f32).map(Value::from_f32),
        DriverValueType::Double => fixed!(f64).map(Value::Real),
        DriverValueType::Date => {
            fixed!(sys::Date).map(|date| Value::text(format!("{:04}-{:02}-{:02}", date.year, date.month, date.day)))
        }
        DriverValueType::Timestamp => {
            fixed!(sys::Timestamp).map(|sys::Timestamp { year, month, day, hour, minute, second, fraction }| {
                Value::text(format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{fraction:09}"))
            })
        }
        DriverValueType::Binary => row.get_binary(place, bytes)?.then(|| Value::Bytes(bytes.as_slice().into())),
        _ if is_wide => row.get_wide_text(place, units)?.then(|| class.value(&String::from_utf16_lossy(units))),
        _ => row
            .get_text(place, bytes)?
            .then(|| str::from_utf8(bytes).map_or_else(|_| Value::from_utf8(bytes), |text| class.value(text))),
    })
}

pub fn read(mut cursor: impl Cursor, width: usize, take: &mut dyn FnMut(Row) -> bool) -> OdbcResult<()> {
    let width = width.min(cursor.num_result_cols()?.unsigned_abs().into());
    // On Windows narrow characters are those of the system's code page.
    let is_wide = |found: &DriverColumn| cfg!(windows) || WIDE_TYPES.contains(&found.code);
    let classes: Vec<_> = columns(&mut cursor, width)?.iter().map(|found| (found.class(), is_wide(found))).collect();
    let mut buffers = FetchBuffers::default();
    while let Some(mut row) = cursor.next_row()? {
        let cells = (1..)
            .zip(&classes)
            .map(|(place, class)| Ok(cell(&mut row, place, *class, &mut buffers)?.unwrap_or(Value::Null)));
        if !take(cells.collect::<OdbcResult<Row>>()?) {
            break;
        }
    }
    Ok(())
}
