//! The application's ordinary writes, of which every source captures each.

use super::setup::pick;
use super::tables::{Column, quoted};
use super::world::{Step, World};
use crate::rig::Engine;

pub const STEPS: [Step; 10] =
    [insert, update, update, update_many, delete, change_key, delete_and_insert, upsert, transaction, in_another_role];

impl World {
    fn literal(&mut self, column: &Column) -> String {
        let literals = column.kind.literals(self.setup.copy == Some(self.setup.engine) || self.setup.has_files);
        let is_null = !column.is_required && self.random.u8(..6) == 0;
        if is_null { "NULL".into() } else { pick(&mut self.random, &literals).into() }
    }

    fn parent_literal(&mut self, table: usize) -> String {
        let parent = self.any_row(table - 1).filter(|_| self.random.u8(..5) > 0);
        parent.map_or("NULL".into(), |n| self.tables[table - 1].key.literals(self.setup.engine, n).remove(0))
    }

    /// An INSERT of the rows with these numbers.
    pub fn insertion(&mut self, table: usize, numbers: &[i64]) -> String {
        let drawn = self.tables[table].clone();
        let mut rows = Vec::new();
        for n in numbers {
            let mut values = drawn.key.literals(self.setup.engine, *n);
            values.extend([n.to_string(), self.random.u32(..1 << 30).to_string()]);
            values.extend(drawn.on_delete.map(|_| self.parent_literal(table)));
            values.extend(drawn.columns.iter().map(|column| self.literal(column)));
            rows.push(format!("({})", values.join(", ")));
        }
        format!("INSERT INTO {} ({}) VALUES {}", drawn.name, drawn.column_list(self.setup.engine), rows.join(", "))
    }

    /// Into the first table: as many rows as it takes for each column to have had each of its type's values.
    pub fn insert_every_value(&mut self) {
        let table = self.tables[0].clone();
        let longest = table.columns.iter().map(|column| column.kind.literals(true).len()).max().unwrap();
        for place in 0..longest {
            let n = self.next_number();
            let mut values = table.key.literals(self.setup.engine, n);
            values.extend([n.to_string(), "0".into()]);
            values.extend(
                table.columns.iter().map(|column| column.kind.literals(true).get(place).unwrap_or(&"NULL").to_string()),
            );
            self.sql(&format!(
                "INSERT INTO {} ({}) VALUES ({})",
                table.name,
                table.column_list(self.setup.engine),
                values.join(", ")
            ));
        }
    }

    /// Returns the new rows' numbers.
    pub fn insert(&mut self, table: usize, count: usize) -> Vec<i64> {
        let numbers = Vec::from_iter((0..count).map(|_| self.next_number()));
        let insertion = self.insertion(table, &numbers);
        self.sql(&insertion);
        numbers
    }

    /// A new version, and new values for some columns.
    fn assignments(&mut self, table: usize) -> String {
        let mut assignments = format!("version = {}", self.random.u32(..1 << 30));
        for column in self.tables[table].columns.clone() {
            if self.random.u8(..3) == 0 {
                assignments += &format!(", {} = {}", quoted(self.setup.engine, column.name()), self.literal(&column));
            }
        }
        if self.tables[table].on_delete.is_some() && self.random.u8(..4) == 0 {
            assignments += &format!(", parent = {}", self.parent_literal(table));
        }
        assignments
    }

    pub fn update(&mut self, table: usize, condition: &str) {
        let assignments = self.assignments(table);
        self.sql(&format!("UPDATE {} SET {assignments} WHERE {condition}", self.tables[table].name));
    }

    pub fn delete(&mut self, table: usize, n: i64) {
        self.sql(&format!("DELETE FROM {} WHERE n = {n}", self.tables[table].name));
    }

    pub fn change_key(&mut self, table: usize, n: i64) {
        let new = self.next_number();
        let drawn = &self.tables[table];
        let pairs = drawn.key_columns.iter().zip(drawn.key.literals(self.setup.engine, new));
        let key: String = pairs.map(|(column, literal)| format!("{} = {literal}, ", column.name())).collect();
        self.sql(&format!("UPDATE {} SET {key}n = {new} WHERE n = {n}", drawn.name));
    }

    /// An insert, an update or a delete, none of which cascades.
    pub fn write_plainly(&mut self, table: usize) {
        let rows = self.rows(table);
        let n = pick(&mut self.random, &rows);
        match self.random.u8(..3) {
            0 => drop(self.insert(table, 1)),
            1 if !self.tables[table].is_parent && rows.len() > 1 => self.delete(table, n),
            _ => self.update(table, &format!("n = {n}")),
        }
    }

    /// A row whose key may go. What cascades on MySQL is neither logged nor fires a trigger, so that is no ordinary write.
    fn removable_row(&mut self, table: usize) -> Option<i64> {
        let cascades_unseen = self.is(Engine::Mysql) && self.tables[table].is_parent;
        self.any_row(table).filter(|_| !cascades_unseen)
    }
}

fn insert(world: &mut World, table: usize) -> Option<()> {
    let count = world.random.usize(1..5);
    world.insert(table, count);
    Some(())
}

fn update(world: &mut World, table: usize) -> Option<()> {
    let n = world.any_row(table)?;
    world.update(table, &format!("n = {n}"));
    Some(())
}

fn update_many(world: &mut World, table: usize) -> Option<()> {
    let remainder = world.random.u8(..3);
    world.update(table, &format!("n % 3 = {remainder}"));
    Some(())
}

fn delete(world: &mut World, table: usize) -> Option<()> {
    let n = world.removable_row(table)?;
    world.delete(table, n);
    Some(())
}

fn change_key(world: &mut World, table: usize) -> Option<()> {
    let n = world.removable_row(table)?;
    world.change_key(table, n);
    Some(())
}

fn delete_and_insert(world: &mut World, table: usize) -> Option<()> {
    let n = world.removable_row(table)?;
    world.delete(table, n);
    let insertion = world.insertion(table, &[n]);
    world.sql(&insertion);
    Some(())
}

fn upsert(world: &mut World, table: usize) -> Option<()> {
    let numbers = [world.removable_row(table)?, world.next_number()];
    let insertion = world.insertion(table, &numbers);
    let assignments = world.assignments(table);
    let statement = match world.setup.engine {
        Engine::Mysql if world.random.bool() => insertion.replacen("INSERT", "REPLACE", 1),
        Engine::Mysql => format!("{insertion} ON DUPLICATE KEY UPDATE {assignments}"),
        _ => format!("{insertion} ON CONFLICT ({}) DO UPDATE SET {assignments}", world.tables[table].key_list()),
    };
    world.sql(&statement);
    Some(())
}

fn transaction(world: &mut World, _: usize) -> Option<()> {
    let simple: [Step; 5] = [insert, update, delete, change_key, delete_and_insert];
    let ending = pick(&mut world.random, &["COMMIT", "COMMIT", "ROLLBACK"]);
    let middle = pick(&mut world.random, &["RELEASE SAVEPOINT s", "ROLLBACK TO SAVEPOINT s"]);
    world.sql(if world.is(Engine::Sqlite) { "BEGIN IMMEDIATE" } else { "BEGIN" });
    for statement in ["SAVEPOINT s", middle, ending] {
        while world.try_one(&simple).is_none() {}
        world.sql(statement);
    }
    Some(())
}

/// In a session that one way of capturing does not see, and this seed's must.
fn in_another_role(world: &mut World, table: usize) -> Option<()> {
    let [before, after] = match world.setup.engine {
        Engine::Postgres => ["SET session_replication_role = replica", "RESET session_replication_role"],
        Engine::Mysql if !world.setup.is_log() => ["SET sql_log_bin = 0", "SET sql_log_bin = 1"],
        _ => return None,
    };
    world.sql(before);
    world.write_plainly(table);
    world.sql(after);
    Some(())
}
