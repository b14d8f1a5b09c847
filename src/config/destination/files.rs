//! `files.`: changes as files, in a folder or an object store.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::HttpSettings;
use crate::config::section::{ConfigSection, path_in};

#[derive(Debug, Clone, PartialEq)]
pub struct FilesSettings {
    pub place: FilesPlace,
    pub format: FileFormat,
    pub compression: FileCompression,
    pub formulas: CsvFormulas,
    /// How long changes gather for one file.
    pub max_wait: Duration,
    /// They go sooner once they take so much memory.
    pub max_bytes: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub enum FilesPlace {
    Folder { path: PathBuf, readers: FileReaders },
    Bucket(BucketSettings),
}

/// An S3 bucket, or an Azure container.
#[derive(Debug, Clone, PartialEq)]
pub struct BucketSettings {
    pub cloud: Cloud,
    pub name: String,
    /// With no slash at either end.
    pub prefix: String,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub ca_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cloud {
    S3,
    Azure,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileFormat {
    Parquet,
    #[serde(alias = "ndjson")]
    Jsonl,
    Csv,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileCompression {
    None,
    Gzip,
    Zstd,
}

/// Who may read a folder's files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileReaders {
    Owner,
    Group,
}

/// What becomes of text that a spreadsheet would run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CsvFormulas {
    #[default]
    Quote,
    Keep,
}

impl FilesSettings {
    pub(super) fn read(section: &mut ConfigSection) -> Option<Self> {
        let folder = section.folder;
        let mut place = section.parse("files.url", |text| match BucketSettings::parse(text)? {
            Some(bucket) => Ok::<_, String>(FilesPlace::Bucket(bucket)),
            None => {
                let path = path_in(folder, text.strip_prefix("file://").unwrap_or(text))?;
                Ok(FilesPlace::Folder { path, readers: FileReaders::Owner })
            }
        });
        match &mut place {
            Some(FilesPlace::Folder { readers, .. }) => *readers = section.word("files.readers").unwrap_or(*readers),
            Some(FilesPlace::Bucket(bucket)) => bucket.read_server(section),
            None => ["files.readers", "files.endpoint", "files.region", "files.ca-file"]
                .iter()
                .for_each(|key| drop(section.text(key))),
        }
        let format = section.word("files.format").unwrap_or(FileFormat::Parquet);
        let usual = if format == FileFormat::Parquet { FileCompression::Zstd } else { FileCompression::None };
        let compression = section.word("files.compression").unwrap_or(usual);
        let formulas = (format == FileFormat::Csv).then(|| section.word("csv.formulas")).flatten().unwrap_or_default();
        let max_wait = section.seconds("files.max-wait", 0.0).unwrap_or(Duration::from_secs(60));
        let max_bytes = section.bytes("files.max-bytes").unwrap_or(32 << 20);
        section.refuse(["max-bytes"], "for files, write `files.max-bytes`");
        section.refuse(
            ["concurrency"],
            "files are numbered in a single sequence, so they must be written by one firing at a time",
        );
        Some(Self { place: place?, format, compression, formulas, max_wait, max_bytes })
    }
}

impl FilesPlace {
    /// It holds no secret.
    pub fn shown(&self) -> String {
        match self {
            Self::Folder { path, .. } => path.display().to_string(),
            Self::Bucket(BucketSettings { cloud, name, prefix, .. }) => {
                let scheme = if *cloud == Cloud::S3 { "s3" } else { "az" };
                format!("{scheme}://{name}/{prefix}").trim_end_matches('/').into()
            }
        }
    }
}

impl BucketSettings {
    /// None for a folder. No error quotes `text`, into which a secret may have been written.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        let Some((scheme, rest)) = text.split_once("://") else { return Ok(None) };
        let cloud = match scheme.to_lowercase().as_str() {
            "file" => return Ok(None),
            "s3" => Cloud::S3,
            "az" => Cloud::Azure,
            _ => return Err("give a folder, s3://bucket/prefix or az://container/prefix".into()),
        };
        let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let prefix = prefix.trim_matches('/');
        let is_fit = |part: &str| !["", ".", ".."].contains(&part) && !part.contains(char::is_control);
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
            return Err("after :// comes the name of a bucket or a container; a server goes in `files.endpoint`, and credentials in the environment".into());
        } else if prefix.contains(['?', '#']) || !prefix.is_empty() && !prefix.split('/').all(is_fit) {
            return Err("the prefix takes no ? or #, and no empty part, `.` or `..`; a SAS token goes in AZURE_STORAGE_SAS_TOKEN".into());
        }
        Ok(Some(Self { cloud, name: name.into(), prefix: prefix.into(), endpoint: None, region: None, ca_file: None }))
    }

    fn read_server(&mut self, section: &mut ConfigSection) {
        self.endpoint = section.parse("files.endpoint", |text| match text.contains(['?', '{', '@']) {
            true => Err("give the server's URL alone, and its credentials in the environment".into()),
            false => HttpSettings::url(text).map(|_| text.trim_end_matches('/').to_owned()),
        });
        self.region = (self.cloud == Cloud::S3).then(|| section.value("files.region")).flatten();
        self.ca_file = section.path("files.ca-file");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_a_bucket_and_a_prefix_and_nothing_else() {
        let bucket = BucketSettings::parse("S3://lake/raw/shop/").unwrap().unwrap();
        assert_eq!((bucket.cloud, &*bucket.name, &*bucket.prefix), (Cloud::S3, "lake", "raw/shop"));
        assert_eq!(BucketSettings::parse("out/lake").unwrap(), None);
        for text in ["gs://lake", "s3://key:hunter2@lake", "az://lake/a?sig=hunter2", "s3://lake/a/../b", "s3://"] {
            assert!(!BucketSettings::parse(text).unwrap_err().contains("hunter2"), "{text}");
        }
    }
}
