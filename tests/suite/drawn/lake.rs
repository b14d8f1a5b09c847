//! The newest state in Parquet files, and every type on its way there.

use std::collections::BTreeMap;

use super::setup::{Sabotage, Setup, Source, Temper};
use super::state::{self, State};
use super::tables::{Column, Table};
use super::world::World;
use crate::rig::{Engine, Lake, LakeRow, Rig};

cases!(native_with_tools: every_type_comes_back_from_parquet_at_its_edges);

pub fn state(lake: &Lake, tables: &[Table]) -> State {
    let rows = lake.rows();
    let mut state = State::new();
    for table in tables {
        let mut newest = BTreeMap::new();
        for row in rows.iter().filter(|row| row.table() == table.name) {
            let key = Vec::from_iter(table.key_columns.iter().map(|column| value(row, column)));
            match row.get("_event") {
                "truncate" => newest.clear(),
                "delete" => drop(newest.remove(&key)),
                _ => drop(newest.insert(key, row)),
            }
        }
        for row in newest.into_values() {
            state::add_row(&mut state, table, table.all_columns().map(|column| value(row, column)).collect());
        }
    }
    state
}

fn value(row: &LakeRow, column: &Column) -> Option<String> {
    let text = column.names.iter().rev().find_map(|name| row.values.get(name)?.as_ref())?;
    Some(state::plain(column.kind.form, text))
}

fn every_type_comes_back_from_parquet_at_its_edges(rig: Rig) {
    for source in rig.by_engine(&[Source::Shadow][..], &[Source::Log, Source::Shadow], &[Source::Log, Source::Shadow]) {
        let drawn = Setup::draw(rig.engine, 1, Sabotage::None);
        let setup = Setup {
            source: *source,
            copy: None,
            has_files: true,
            temper: Temper::Ordinary,
            max_rows: 1000,
            is_followed: false,
            ..drawn
        };
        let mut world = World::with_every_type(setup);
        // The first rows come by a backfill, and the same values then as changes.
        world.insert_every_value();
        world.load().unwrap_or_else(|wrong| panic!("{wrong}"));
        world.insert_every_value();
        world.settle().unwrap_or_else(|wrong| panic!("{wrong}"));
        let types =
            Vec::from_iter(world.lake.as_ref().unwrap().rows().into_iter().flat_map(|row| row.types.into_values()));
        let usual = ["BIGINT", "DOUBLE", "BLOB", "DECIMAL(12,2)", "VARCHAR"];
        let of_servers = ["DATE", "TIMESTAMP"].into_iter().filter(|_| rig.engine != Engine::Sqlite);
        assert!(usual.into_iter().chain(of_servers).all(|kind| types.iter().any(|own| own == kind)));
    }
}
