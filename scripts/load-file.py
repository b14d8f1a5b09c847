#!/usr/bin/env python3
"""Loads rowcall's Parquet files into DuckDB: load-file.py DATABASE FILE…

`load` is what a function would call for each new file. It is safe to call twice, and in any order. Each table gets
TABLE_changes, with every change once, and the view TABLE, with the newest state of each `id`.
"""

import re
import sys
from pathlib import Path
from urllib.parse import unquote

import duckdb

KEY = "id"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def holding_both(one: str, other: str) -> str:
    """A type that alters no value of either. DuckDB would round, or drop a date's era, to fit the first."""
    sizes = [re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", kind) for kind in (one, other)]
    digits = [(int(size[1]) - int(size[2]), int(size[2])) for size in sizes if size]
    if len(digits) == 2:
        whole, scale = map(max, zip(*digits, strict=True))
        if whole + scale <= 38:
            return f"DECIMAL({whole + scale},{scale})"
    return "VARCHAR"


def require_one_source(warehouse: duckdb.DuckDBPyConnection, table: str, folder: str) -> None:
    warehouse.execute("CREATE TABLE IF NOT EXISTS loaded_folders (name TEXT PRIMARY KEY, folder TEXT)")
    warehouse.execute("INSERT OR IGNORE INTO loaded_folders VALUES (?, ?)", [table, folder])
    if warehouse.execute("FROM loaded_folders WHERE name = ? AND folder <> ?", [table, folder]).fetchall():
        raise ValueError(f"{table} is loaded from another schema already; load {folder} into another database")


def load(warehouse: duckdb.DuckDBPyConnection, file: Path) -> None:
    table = unquote(file.parent.parent.name.rpartition(".")[2])
    require_one_source(warehouse, table, file.parent.parent.name)
    changes = quoted(f"{table}_changes")
    arrived = warehouse.read_parquet(str(file), hive_partitioning=False)
    arrived.create_view("arrived")
    warehouse.execute(f"CREATE TABLE IF NOT EXISTS {changes} AS FROM arrived LIMIT 0")
    held = {name.lower(): kind for name, kind, *_ in warehouse.execute(f"DESCRIBE {changes}").fetchall()}
    for name, kind in zip(arrived.columns, map(str, arrived.types), strict=True):
        if name.lower() not in held:
            warehouse.execute(f"ALTER TABLE {changes} ADD COLUMN {quoted(name)} {kind}")
        elif held[name.lower()] != kind:
            warehouse.execute(
                f"ALTER TABLE {changes} ALTER {quoted(name)} TYPE {holding_both(held[name.lower()], kind)}"
            )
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
