//! The versions and settings that rowcall cannot work with.

use crate::model::Value;

/// Whether the binary log is kept as statements.
pub const LOGS_STATEMENTS: &str = "@@log_bin AND @@GLOBAL.binlog_format = 'STATEMENT'";

pub fn statement_logging(logs_statements: &Value) -> Option<String> {
    let why = "the server has binlog_format = STATEMENT, which rejects writes at READ COMMITTED, the level that rowcall uses to avoid gap locks; use SET GLOBAL binlog_format = 'MIXED', or `source = cursor`";
    logs_statements.is_true().then(|| why.into())
}

/// Says so if `version`, as `VERSION()` gives it, has no SKIP LOCKED.
pub fn too_old(version: &str) -> Option<String> {
    let (product, least) = if version.contains("MariaDB") { ("MariaDB", [10, 6]) } else { ("MySQL", [8, 0]) };
    let numbers: Vec<u32> = version.split('.').take(2).map_while(|part| part.parse().ok()).collect();
    (numbers.len() == 2 && numbers.as_slice() < least.as_slice()).then(|| {
        format!(
            "the server is {product} {version}, which cannot skip locked rows; upgrade it to {}.{} or later, or use `source = cursor`",
            least[0], least[1]
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_product_has_its_own_least_version() {
        let versions =
            ["5.7.20-log", "8.0.36", "9.1.0", "10.5.9-MariaDB", "10.11.6-MariaDB-0+deb12u1", "11.4.2-MariaDB"];
        assert_eq!(versions.map(|version| too_old(version).is_some()), [true, false, false, true, false, false]);
    }
}
