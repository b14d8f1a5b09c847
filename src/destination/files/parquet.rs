//! Parquet, with one row group.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as PhysicalType};
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, Int32Type, Int64Type,
};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;

use super::cell::{Cell, CellType};
use super::draft::FileColumn;
use crate::config::FileCompression;

/// A decimal of so many digits fits in 64 bits.
const NARROW_DIGITS: u32 = 18;
const WIDE_BYTES: i32 = 16;
/// Values are converted for the writer so many at a time.
const AT_ONCE: usize = 1024;

pub struct ParquetFile(Vec<ColumnValues>);

struct ColumnValues {
    column: FileColumn,
    /// For each row: 1 if it has a value, and 0 for NULL.
    levels: Vec<i16>,
    /// For each value: the number, a float's bits, or where it ends in `bytes`.
    numbers: Vec<i64>,
    bytes: Vec<u8>,
}

impl ParquetFile {
    pub fn new(columns: Vec<FileColumn>) -> Self {
        let empty = |column| ColumnValues { column, levels: Vec::new(), numbers: Vec::new(), bytes: Vec::new() };
        Self(columns.into_iter().map(empty).collect())
    }

    /// One cell for each column, in its type.
    pub fn add(&mut self, cells: Vec<Cell>) {
        self.0.iter_mut().zip(cells).for_each(|(values, cell)| values.add(&cell));
    }

    pub fn encoded(self, compression: FileCompression) -> Result<Vec<u8>> {
        let fields = self.0.iter().map(|values| field(&values.column).map(Arc::new)).collect::<Result<_>>()?;
        let schema = Type::group_type_builder("change").with_fields(fields).build()?;
        let properties = WriterProperties::builder()
            .set_compression(match compression {
                FileCompression::None => Compression::UNCOMPRESSED,
                FileCompression::Gzip => Compression::GZIP(Default::default()),
                FileCompression::Zstd => Compression::ZSTD(Default::default()),
            })
            // Trying a dictionary takes longer than compressing, which finds the same repeats.
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::Chunk);
        let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), properties.build().into())?;
        let mut group = file.next_row_group()?;
        for values in self.0 {
            let mut writer = group.next_column()?.expect("the schema has one for each");
            values.write(&mut writer)?;
            writer.close()?;
        }
        group.close()?;
        file.into_inner()
    }
}

fn physical_type(kind: CellType) -> PhysicalType {
    match kind {
        CellType::Boolean => PhysicalType::BOOLEAN,
        CellType::Date => PhysicalType::INT32,
        CellType::Decimal { precision, .. } if precision > NARROW_DIGITS => PhysicalType::FIXED_LEN_BYTE_ARRAY,
        CellType::Integer | CellType::Decimal { .. } | CellType::Time | CellType::Timestamp | CellType::Instant => {
            PhysicalType::INT64
        }
        CellType::Float => PhysicalType::DOUBLE,
        CellType::Text | CellType::UntypedText | CellType::Binary => PhysicalType::BYTE_ARRAY,
    }
}

fn field(column: &FileColumn) -> Result<Type> {
    let physical = physical_type(column.kind);
    let mut field = Type::primitive_type_builder(&column.name, physical).with_repetition(Repetition::OPTIONAL);
    if physical == PhysicalType::FIXED_LEN_BYTE_ARRAY {
        field = field.with_length(WIDE_BYTES);
    }
    let logical = match column.kind {
        CellType::Boolean | CellType::Integer | CellType::Float | CellType::Binary => None,
        CellType::Decimal { precision, scale } => {
            field = field.with_precision(precision as i32).with_scale(scale as i32);
            Some(LogicalType::decimal(scale as i32, precision as i32))
        }
        CellType::Date => Some(LogicalType::Date),
        CellType::Time => Some(LogicalType::time(false, TimeUnit::MICROS)),
        CellType::Timestamp => Some(LogicalType::timestamp(false, TimeUnit::MICROS)),
        CellType::Instant => Some(LogicalType::timestamp(true, TimeUnit::MICROS)),
        CellType::Text | CellType::UntypedText => Some(LogicalType::String),
    };
    field.with_logical_type(logical).build()
}

impl ColumnValues {
    fn add(&mut self, cell: &Cell) {
        self.levels.push(i16::from(!matches!(cell, Cell::Null)));
        let mut append = |bytes: &[u8]| {
            self.bytes.extend_from_slice(bytes);
            self.bytes.len() as i64
        };
        self.numbers.push(match cell {
            Cell::Null => return,
            Cell::Integer(number) => *number,
            Cell::Float(number) => number.to_bits().cast_signed(),
            Cell::WideInteger(number) if physical_type(self.column.kind) == PhysicalType::INT64 => *number as i64,
            Cell::WideInteger(number) => append(&number.to_be_bytes()),
            Cell::Bytes(bytes) => append(bytes),
        });
    }

    fn write(mut self, writer: &mut SerializedColumnWriter) -> Result<()> {
        let bytes = Bytes::from(std::mem::take(&mut self.bytes));
        let mut start = 0;
        let mut piece =
            |end: i64| ByteArray::from(bytes.slice(std::mem::replace(&mut start, end as usize)..end as usize));
        match physical_type(self.column.kind) {
            PhysicalType::BOOLEAN => self.write_as::<BoolType>(writer, |flag| flag != 0),
            PhysicalType::INT32 => self.write_as::<Int32Type>(writer, |days| days as i32),
            PhysicalType::INT64 => self.write_as::<Int64Type>(writer, |number| number),
            PhysicalType::DOUBLE => self.write_as::<DoubleType>(writer, |bits| f64::from_bits(bits.cast_unsigned())),
            PhysicalType::FIXED_LEN_BYTE_ARRAY => {
                self.write_as::<FixedLenByteArrayType>(writer, |end| piece(end).into())
            }
            _ => self.write_as::<ByteArrayType>(writer, piece),
        }
    }

    fn write_as<T: DataType>(
        &self,
        writer: &mut SerializedColumnWriter,
        mut value: impl FnMut(i64) -> T::T,
    ) -> Result<()> {
        let mut numbers = self.numbers.iter().copied();
        for levels in self.levels.chunks(AT_ONCE) {
            let count = levels.iter().filter(|level| **level > 0).count();
            let values = Vec::from_iter(numbers.by_ref().take(count).map(&mut value));
            writer.typed::<T>().write_batch(&values, Some(levels), None)?;
        }
        Ok(())
    }
}
