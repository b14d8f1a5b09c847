//! A file's rows, before they are encoded and compressed.

use std::io::Write;

use super::cell::CellType;
use super::parquet::ParquetFile;
use super::text::TextFile;
use crate::config::FileCompression;
use crate::model::{Error, Result};

#[derive(Clone)]
pub struct FileColumn {
    pub name: String,
    pub kind: CellType,
    /// Whether JSON lines have its text as the JSON that it holds.
    pub is_nested: bool,
}

pub enum FileDraft {
    Parquet(ParquetFile),
    Text(TextFile),
}

impl FileDraft {
    pub fn encoded(self, compression: FileCompression) -> Result<Vec<u8>> {
        match (self, compression) {
            (Self::Parquet(file), _) => {
                file.encoded(compression).map_err(|error| Error::outage(format!("encoding a Parquet file: {error}")))
            }
            (Self::Text(file), FileCompression::None) => Ok(file.bytes),
            (Self::Text(file), FileCompression::Zstd) => Ok(zstd::bulk::compress(&file.bytes, 1)?),
            (Self::Text(file), FileCompression::Gzip) => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(&file.bytes)?;
                Ok(encoder.finish()?)
            }
        }
    }
}
