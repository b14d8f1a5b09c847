#!/usr/bin/env python3
"""Loads rowcall's Parquet files into DuckDB: load-file.py DATABASE FILE…

`load` is what a function would call for each new file. It is safe to call twice, and in any order. Each table gets
TABLE_changes, with every change once, and the view TABLE, with the newest state of each `id`.
"""

import sys
from pathlib import Path
from urllib.parse import unquote

import duckdb

KEY = "id"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def load(warehouse: duckdb.DuckDBPyConnection, file: Path) -> None:
    table = unquote(file.parent.parent.name.rpartition(".")[2])
    changes = quoted(f"{table}_changes")
    arrived = warehouse.read_parquet(str(file), hive_partitioning=False)
    arrived.create_view("arrived")
    warehouse.execute(f"CREATE TABLE IF NOT EXISTS {changes} AS FROM arrived LIMIT 0")
    for name, kind in zip(arrived.columns, arrived.types, strict=True):
        warehouse.execute(f"ALTER TABLE {changes} ADD COLUMN IF NOT EXISTS {quoted(name)} {kind}")
    warehouse.execute(f"INSERT INTO {changes} BY NAME FROM arrived WHERE _id NOT IN (SELECT _id FROM {changes})")
    warehouse.execute(f"""
        CREATE OR REPLACE VIEW {quoted(table)} AS
        SELECT * EXCLUDE (_event, _id, _sequence, _committed_at, _absent) FROM {changes}
        QUALIFY row_number() OVER (PARTITION BY {KEY} ORDER BY _sequence DESC) = 1
            AND _event IN ('insert', 'update')
            AND _sequence > coalesce(max(_sequence) FILTER (_event = 'truncate') OVER (), 0)
    """)
    warehouse.execute("DROP VIEW arrived")


if __name__ == "__main__":
    with duckdb.connect(sys.argv[1]) as connection:
        for path in sys.argv[2:]:
            load(connection, Path(path))
