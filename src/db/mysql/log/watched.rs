//! The tables that are read, and what a statement means for them.

use std::collections::BTreeSet;

use super::cascade::{self, CascadeEffect};
use super::clause::AlterClause;
use super::link::TrackedForeignKey;
use super::schema::{ColumnDigests, TableNameCase, TrackedSchema};
use super::statement::LoggedStatement;
use super::words::QualifiedName;
use crate::db::log::{LogRecord, LoggedTable};
use crate::model::Event;

const WRITTEN: &str = "was written by a session whose binlog_format is not ROW, so its rows were not logged";

pub struct StatementJudge {
    pub tables: Vec<LoggedTable>,
    /// Theirs, as `case` has them.
    names: Vec<QualifiedName>,
    pub case: TableNameCase,
    pub schema: TrackedSchema,
    /// See [`super::schema::CurrentSchema::hidden`].
    pub hidden: BTreeSet<QualifiedName>,
}

/// How a statement ran.
#[derive(Debug, Clone, Copy)]
pub struct BinlogStatementContext {
    pub is_strict: bool,
    /// It failed, or may be about a temporary table.
    pub is_doubtful: bool,
}

#[derive(Debug, Default)]
pub struct StatementEffect {
    pub records: Vec<LogRecord>,
    /// It may have changed the columns or the foreign keys of a table that counts.
    pub changes_schema: bool,
}

impl StatementJudge {
    pub fn new(tables: Vec<LoggedTable>, case: TableNameCase, schema: TrackedSchema) -> Self {
        let names = tables.iter().map(|table| case.name(&table.schema, &table.name)).collect();
        Self { tables, names, case, schema, hidden: BTreeSet::new() }
    }

    pub fn place_of(&self, table: &QualifiedName) -> Option<usize> {
        self.names.iter().position(|own| own == table)
    }

    /// Whether it is watched, or changes to it cascade to one that is.
    pub fn counts(&self, table: &QualifiedName) -> bool {
        self.names.contains(table) || self.schema.links.iter().any(|link| link.parent == *table)
    }

    /// The watched tables that `effect` on `table` may reach, each with what happens there.
    pub fn reach(&self, table: &QualifiedName, effect: CascadeEffect) -> Vec<(usize, Event)> {
        let reached = cascade::reach(&self.schema.links, table, effect);
        reached.into_iter().filter_map(|(name, effect)| Some((self.place_of(name)?, effect.event()))).collect()
    }

    /// Whether `child` is `table`, or some change to `table` cascades to it.
    pub fn leads(&self, table: &QualifiedName, child: &QualifiedName) -> bool {
        let reaches = |effect| cascade::reach(&self.schema.links, table, effect).iter().any(|(own, _)| *own == child);
        table == child || reaches(CascadeEffect::Delete) || reaches(CascadeEffect::Update(None))
    }

    /// Also has the schema follow it.
    pub fn judge(&mut self, statement: LoggedStatement, circumstances: BinlogStatementContext) -> StatementEffect {
        let mut verdict = StatementEffect::default();
        match statement {
            LoggedStatement::Truncate(table) => {
                let table = self.meant(&table);
                match self.place_of(&table) {
                    Some(table) if !circumstances.is_doubtful => verdict.records.push(LogRecord::Truncate { table }),
                    _ => self.suspect(&table, "may have been truncated", &mut verdict),
                }
            }
            LoggedStatement::Create { table, links, is_harmless } => {
                let table = self.meant(&table);
                verdict.changes_schema = self.counts(&table);
                if !is_harmless {
                    self.replace(&table, "was made anew", &mut verdict);
                }
                links.into_iter().for_each(|link| self.add_link(link));
            }
            LoggedStatement::Alter { table, clauses } => {
                let table = self.meant(&table);
                verdict.changes_schema = self.counts(&table);
                for clause in clauses {
                    self.alter(&table, clause, circumstances, &mut verdict);
                }
                if circumstances.is_doubtful {
                    self.replace(&table, "may have been altered", &mut verdict);
                }
            }
            LoggedStatement::Drop(tables) => {
                tables.iter().for_each(|table| self.replace(&self.meant(table), "was dropped", &mut verdict));
            }
            LoggedStatement::DropDatabase(schema) => {
                let schema = self.case.name(&schema, "").schema;
                for table in self.names.clone().iter().filter(|table| table.schema == schema) {
                    self.replace(table, "was dropped with its database", &mut verdict);
                }
            }
            LoggedStatement::Rename(tables) => {
                tables.iter().for_each(|table| self.rename(&self.meant(table), &mut verdict))
            }
            LoggedStatement::Writes(tables) => self.write(&tables, &mut verdict),
            LoggedStatement::Unknown(tables) => {
                let what = "was named by a statement that rowcall does not know to be harmless";
                tables.iter().for_each(|table| self.replace(&self.meant(table), what, &mut verdict));
            }
            _ => {}
        }
        verdict
    }

    fn meant(&self, written: &QualifiedName) -> QualifiedName {
        self.case.name(&written.schema, &written.table)
    }

    fn add_link(&mut self, link: TrackedForeignKey) {
        let link = self.case.link(link);
        if self.counts(&link.child) {
            self.schema.add_link(link);
        }
    }

    /// `what` follows the table's name.
    fn suspect(&self, table: &QualifiedName, what: &str, verdict: &mut StatementEffect) {
        let Some(place) = self.place_of(table) else { return };
        let cause = format!("{} {what}", self.tables[place].name);
        let is_told = |record: &LogRecord| matches!(record, LogRecord::Suspect { table, .. } if *table == place);
        if !verdict.records.iter().any(is_told) {
            verdict.records.push(LogRecord::Suspect { table: place, cause, cascade_from: None });
        }
    }

    /// Makes suspect all that a change to `parent` may cascade to.
    fn suspect_children(&self, parent: &QualifiedName, what: &str, verdict: &mut StatementEffect) {
        for (place, _) in [CascadeEffect::Delete, CascadeEffect::Update(None)]
            .into_iter()
            .flat_map(|effect| self.reach(parent, effect))
        {
            let what = format!("follows {} by a foreign key, and that {what}", parent.table);
            self.suspect(&self.names[place], &what, verdict);
        }
    }

    /// Another table may have its name from here on.
    fn replace(&mut self, table: &QualifiedName, what: &str, verdict: &mut StatementEffect) {
        self.suspect(table, what, verdict);
        self.schema.columns.remove(table);
        verdict.changes_schema |= self.counts(table);
    }

    /// A parent takes its foreign keys along, and may have another name again by now.
    fn rename(&mut self, table: &QualifiedName, verdict: &mut StatementEffect) {
        self.replace(table, "was renamed, or another table took its name", verdict);
        self.suspect_children(table, "was renamed", verdict);
    }

    fn write(&self, tables: &[QualifiedName], verdict: &mut StatementEffect) {
        let tables = BTreeSet::from_iter(tables.iter().map(|table| self.meant(table)));
        for table in &tables {
            self.suspect(table, WRITTEN, verdict);
            self.suspect_children(table, WRITTEN, verdict);
        }
        // It may reach any table there through a view, a function or a database trigger.
        if self.names.iter().any(|own| tables.iter().any(|table| table.schema == own.schema)) {
            let cause = "a session whose binlog_format is not ROW wrote to the database".into();
            verdict.records.push(LogRecord::Gap { kind: "statement", cause });
        }
    }

    fn alter(
        &mut self,
        table: &QualifiedName,
        clause: AlterClause,
        circumstances: BinlogStatementContext,
        verdict: &mut StatementEffect,
    ) {
        let mut unwatched = ColumnDigests::default();
        let columns = match self.names.contains(table) {
            true => self.schema.columns.entry(table.clone()).or_default(),
            false => &mut unwatched,
        };
        let what = match clause {
            AlterClause::AddColumn(new) => {
                let is_empty = new.is_plain && new.is_nullable && !new.has_default && !columns.was_dropped(&new.name);
                columns.set(&new.name, new.is_plain.then_some(&new.declared));
                if is_empty {
                    return;
                }
                format!("got the column {}, which changed the rows that were there", new.name)
            }
            AlterClause::ChangeColumn(former, new) => {
                // In any other type, a NULL that is no longer allowed fails the statement.
                let keeps_nulls = new.is_nullable || !new.declared.starts_with("timestamp");
                let is_same = former == new.name && new.is_plain && columns.can_become(&former, &new.declared);
                columns.remove(&former);
                columns.set(&new.name, new.is_plain.then_some(&new.declared));
                if is_same && keeps_nulls && circumstances.is_strict {
                    return;
                }
                format!("had its column {former} redefined")
            }
            AlterClause::RenameColumn(former, name) => {
                columns.rename(&former, &name);
                format!("had its column {former} renamed")
            }
            AlterClause::DropColumn(name) => return columns.remove(&name),
            AlterClause::AddLink(link) => return self.add_link(link),
            AlterClause::DropConstraint(name) => {
                return self.schema.links.retain(|link| link.child != *table || link.name.as_ref() != Some(&name));
            }
            AlterClause::Rename(names) => {
                self.rename(table, verdict);
                return names.iter().for_each(|name| self.rename(&self.meant(name), verdict));
            }
            AlterClause::Partition(other) => {
                if let Some(other) = other {
                    self.suspect(&self.meant(&other), "was exchanged with a partition", verdict);
                }
                "or a partition of it was dropped, truncated, exchanged or reorganized".into()
            }
            AlterClause::PrimaryKey => "had its primary key changed".into(),
            AlterClause::Ignore => "was altered with IGNORE, which removes rows".into(),
            AlterClause::Unknown => "was altered in a way that rowcall does not know to be harmless".into(),
        };
        self.suspect(table, &what, verdict);
    }
}

#[cfg(test)]
mod tests {
    use super::super::statement::classify;
    use super::super::words::SqlMode;
    use super::*;

    /// What `script` means for `shop.orders`, which has `item varchar(20)`, in a session that uses `shop`.
    fn judged(case: TableNameCase, mode: SqlMode, script: &str) -> String {
        let tables = vec![LoggedTable { schema: "shop".into(), name: "orders".into(), number: None }];
        let mut watched = StatementJudge::new(tables, case, TrackedSchema::default());
        watched.schema.columns.entry(QualifiedName::new("shop", "orders")).or_default().set("item", Some("varchar 20"));
        let circumstances = BinlogStatementContext { is_strict: true, is_doubtful: false };
        let mut last = StatementEffect::default();
        for text in script.split("; ") {
            last = watched.judge(classify(text, "shop", mode, true), circumstances);
        }
        let word = |record: &LogRecord| match record {
            LogRecord::Truncate { .. } => "truncate",
            LogRecord::Suspect { .. } => "suspect",
            _ => "gap",
        };
        last.records.first().map_or("", word).into()
    }

    #[track_caller]
    fn all_are(expected: &str, scripts: &[&str]) {
        for script in scripts {
            assert_eq!(judged(TableNameCase::Counts, SqlMode::default(), script), expected, "{script}");
        }
    }

    #[test]
    fn only_a_truncate_of_the_very_table_is_one() {
        all_are(
            "truncate",
            &[
                "/* by hand */ truncate table `shop` . `orders`",
                "SET STATEMENT a = 1 FOR TRUNCATE orders NOWAIT",
                "/*!40000 TRUNCATE orders */",
                "/*M!100100TRUNCATE*/ -- parts\n .orders",
            ],
        );
        all_are("", &["TRUNCATE other.orders", "TRUNCATE orders.events", "TRUNCATE Orders", "TRUNCATE orders\u{3000}"]);
        assert_eq!(judged(TableNameCase::Ignored, SqlMode::default(), "TRUNCATE SHOP.Orders"), "truncate");
        assert_eq!(judged(TableNameCase::Counts, SqlMode(1 << 2), "TRUNCATE \"orders\""), "truncate");
    }

    #[test]
    fn what_is_not_known_to_be_harmless_is_suspect() {
        all_are(
            "suspect",
            &[
                "ALTER TABLE orders /*!50100 DROP PARTITION p0, p1 */",
                "ALTER TABLE other CONVERT TABLE orders TO PARTITION p VALUES IN (1)",
                "ALTER TABLE other.parts EXCHANGE PARTITION p WITH TABLE orders",
                "ALTER TABLE fresh ADD INDEX (a), RENAME TO orders",
                "RENAME TABLE a TO b, other.c TO orders",
                "ALTER IGNORE TABLE orders ADD UNIQUE (item)",
                "ALTER TABLE orders ADD a INT, ADD b INT DEFAULT 7",
                "ALTER TABLE orders ADD (a INT, b INT NOT NULL)",
                "ALTER TABLE orders ADD a INT AS (id + 1)",
                "ALTER TABLE orders ADD a SERIAL",
                "ALTER TABLE orders DROP item; ALTER TABLE orders ADD item TEXT",
                "ALTER TABLE orders MODIFY item VARCHAR(5)",
                "ALTER TABLE orders COMMENT 'a' ENGINE = BLACKHOLE",
                "ALTER TABLE orders COMMENT `a` ENGINE = BLACKHOLE",
                "ALTER TABLE orders DISCARD TABLESPACE",
                "DROP INDEX `PRIMARY` ON orders",
                "DROP TABLE IF EXISTS parts, orders /* generated by server */",
                "CREATE OR REPLACE TABLE orders LIKE parts",
                "CREATE OR REPLACE DATABASE shop",
                "REPAIR TABLE orders",
                "UPDATE parts, orders SET a = 1--1",
                "ALTER TABLE orders ADD FOREIGN KEY (a) REFERENCES b.c (d) ON DELETE CASCADE; DELETE FROM b.c",
                "SHRED shop.orders",
                "ALTER TABLE orders ADD x INT NULL, ALTER COLUMN X SET DEFAULT 5",
            ],
        );
        assert_eq!(
            judged(TableNameCase::Counts, SqlMode(1 << 20), r"ALTER TABLE orders COMMENT '\', DROP PRIMARY KEY"),
            "suspect"
        );
        all_are("gap", &["UPDATE parts SET a = 'orders'"]);
    }

    #[test]
    fn what_leaves_rows_alone_is_not() {
        all_are(
            "",
            &[
                "ALTER TABLE orders ADD UNIQUE KEY a (item), DROP INDEX b, RENAME INDEX c TO d, ALGORITHM = INPLACE",
                "ALTER TABLE orders ADD COLUMN note DECIMAL(9, 2) UNSIGNED DEFAULT NULL COMMENT 'not null' AFTER id",
                "ALTER TABLE orders MODIFY Item VARCHAR(20) NOT NULL DEFAULT '' COMMENT 'x'",
                "ALTER TABLE orders ALTER item SET DEFAULT 'tea', COMMENT = 'DROP PARTITION' AUTO_INCREMENT = 9",
                "ALTER TABLE orders ADD PARTITION (PARTITION p VALUES LESS THAN (9))",
                "ALTER TABLE orders ENGINE = InnoDB, FORCE, DROP item",
                "ALTER TABLE orders MODIFY item VARCHAR(30); ALTER TABLE orders CHANGE item item MEDIUMTEXT",
                "ALTER TABLE orders ADD a INTEGER(4); ALTER TABLE orders MODIFY a BIGINT UNSIGNED",
                "ALTER TABLE parts ADD orders INT NOT NULL, ADD FOREIGN KEY (a) REFERENCES orders (id)",
                "CREATE TABLE parts LIKE orders",
                "CREATE TABLE IF NOT EXISTS orders (id INT)",
                "CREATE DEFINER=`a`@`%` TRIGGER t AFTER INSERT ON orders FOR EACH ROW DELETE FROM orders",
                "CREATE UNIQUE INDEX a ON orders (item)",
                "DROP TEMPORARY TABLE orders",
                "DROP TABLE orders.parts",
                "DROP DATABASE orders",
                "GRANT SELECT ON orders TO a",
                "OPTIMIZE TABLE orders",
                "REPLACE INTO percona.checksums SELECT COUNT(*) FROM orders",
            ],
        );
    }
}
