//! The settings of `source = log`.

use serde::Deserialize;

use super::section::ConfigSection;
use super::{Endpoint, TableSettings};
use crate::model::TableName;

#[derive(Debug, Clone, PartialEq)]
pub struct LogSettings {
    /// As written. A bare `*` stands for all the tables of a schema.
    pub tables: Vec<TableName>,
    /// If that is one table by its name.
    pub table: Option<TableSettings>,
    pub slot: Option<String>,
    pub publication: Option<String>,
    pub server_id: Option<u32>,
    retention: WalRetention,
    replica_identity: ReplicaIdentity,
}

/// How much WAL a new slot may make the server keep.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum WalRetention {
    #[default]
    Limited,
    Unlimited,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ReplicaIdentity {
    #[default]
    Full,
    Keep,
}

impl LogSettings {
    pub(super) fn read(section: &mut ConfigSection) -> Option<Self> {
        let tables = section.require("table", "orders").shown("table", TableName::parse_list);
        let [slot, publication] = ["log.slot", "log.publication"].map(|key| section.shown(key, plain_name));
        let server_id = section.number("log.server-id", 1..=u32::MAX);
        let retention = section.word("log.retention").unwrap_or_default();
        let replica_identity = section.word("log.replica-identity").unwrap_or_default();

        section.refuse(
            ["order-by"],
            "changes from the log are always sent in the order of their commits; remove the line",
        );
        section.refuse(["wake"], "the log wakes its trigger at each commit; remove the line");
        let table = match tables.as_deref() {
            Some([name]) if !name.is_wildcard() => {
                let columns = section.names("columns");
                let key_columns = section.names("key-columns");
                Some(TableSettings { columns, key_columns, ..TableSettings::whole(name.clone()) })
            }
            _ => {
                refuse_keys_of_one_table(section);
                None
            }
        };
        Some(Self { tables: tables?, table, slot, publication, server_id, retention, replica_identity })
    }

    pub fn accepts_unlimited_retention(&self) -> bool {
        self.retention == WalRetention::Unlimited
    }

    pub fn keeps_replica_identity(&self) -> bool {
        self.replica_identity == ReplicaIdentity::Keep
    }

    pub(super) fn check(&self, section: &ConfigSection, endpoint: Option<&Endpoint>) {
        let foreign: &[&str] =
            match endpoint {
                Some(Endpoint::Postgres(_)) => &["log.server-id"],
                Some(Endpoint::Mysql(_)) => &["log.slot", "log.publication", "log.retention", "log.replica-identity"],
                Some(_) => return section.reject(
                    "source",
                    "rowcall reads the log of PostgreSQL, MySQL and MariaDB, without ODBC or JDBC; use `shadow` here",
                ),
                None => &[],
            };
        for key in foreign.iter().filter(|key| section.has(key)) {
            section.reject(key, "it is for another kind of database; remove the line");
        }
    }
}

pub(super) fn refuse_keys_of_one_table(section: &mut ConfigSection) {
    let why = "it is for one table, and this trigger has several; give that table a trigger of its own";
    for key in ["columns", "key-columns", "watch-columns", "copy.table"] {
        section.refuse([key], &format!("it is for one table, and this trigger has several; write `tables.NAME.{key}`"));
    }
    let related = section.keys().find(|key| key.starts_with("related."));
    related.into_iter().for_each(|key| section.reject(key, why));
}

fn plain_name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.len() <= 63 && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_plain.then(|| text.to_ascii_lowercase()).ok_or("give up to 63 letters, digits and underscores")
}
