#!/usr/bin/env python3
"""Keeps a copy of the table in an SQLite database, by upserting and deleting by key.

    trigger.T.script = sync-sqlite.py
    trigger.T.args = copy.db --key id

It creates the copy's table, and adds new columns to it. Values are kept as the text that rowcall
sends, so no digit is lost; binary stays binary. Running twice with the same rows does no harm.
A row that the copy refuses is reported, and the others are kept. It also runs with `worker = true`.
"""

import argparse
import base64
import functools
import io
import json
import os
import sqlite3
import sys
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree

Cell = str | bytes | None
Report = list[dict[str, object]]
TRY_LATER = 75


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def cells(parent: ElementTree.Element, names: list[str]) -> dict[str, Cell]:
    def value(column: ElementTree.Element) -> Cell:
        if column.get("null") == "true":
            return None
        text = column.text or ""
        return base64.b64decode(text) if column.get("encoding") == "base64" else text

    # A value that is absent is not known, so the copy keeps the one that it has.
    columns = zip(names, parent.findall("column"), strict=True)
    return {name: value(column) for name, column in columns if column.get("absent") != "true"}


def rows(payload: IO[bytes]) -> Iterator[ElementTree.Element]:
    """One at a time, so that a payload of any size fits."""
    for _, element in ElementTree.iterparse(payload):
        if element.tag == "row":
            yield element
            element.clear()


def named(wanted: str, names: list[str]) -> str | None:
    return next((name for name in names if name.lower() == wanted.strip().lower()), None)


def sync(copy: sqlite3.Connection, args: argparse.Namespace, payload: IO[bytes], names: list[str], of: str) -> Report:
    status = named(args.status_column, names)
    kept = [name for name in names if name != status]
    key = [named(part, names) or sys.exit(f"--key: no column {part} in {names}") for part in args.key.split(",")]
    table = quoted(args.table or of.rsplit(".", 1)[-1])
    columns, key_columns = (", ".join(map(quoted, group)) for group in (kept, key))

    copy.execute("BEGIN IMMEDIATE")
    copy.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns}, PRIMARY KEY ({key_columns}))")
    present = [column[1] for column in copy.execute(f"PRAGMA table_info({table})")]
    for name in kept:
        if not named(name, present):
            copy.execute(f"ALTER TABLE {table} ADD COLUMN {quoted(name)}")

    @functools.cache
    def upsert(known: tuple[str, ...]) -> str:
        changes = ", ".join(f"{quoted(name)} = excluded.{quoted(name)}" for name in known)
        insert = f"INSERT INTO {table} ({', '.join(map(quoted, known))}) VALUES ({', '.join('?' * len(known))})"
        return f"{insert} ON CONFLICT ({key_columns}) DO UPDATE SET {changes}"

    delete = f"DELETE FROM {table} WHERE " + " AND ".join(f"{quoted(name)} IS ?" for name in key)

    def handle(row: ElementTree.Element) -> None:
        new = cells(row, names)
        if "event" not in row.attrib and status is None:
            sys.exit(f"no column {args.status_column} tells the event; name it with --status-column")
        if any(name not in new for name in key):
            raise sqlite3.IntegrityError(f"the change was captured without {args.key}, as before a rename")
        # A shadow table sends the old values too, which show a key that has changed.
        old = row.find("old")
        old_key = None if old is None else [cells(old, names)[name] for name in key]
        if old_key not in (None, [new[name] for name in key]):
            copy.execute(delete, old_key or [])
        if row.get("event") == "delete" or ("event" not in row.attrib and new[status or ""] == args.deleted):
            copy.execute(delete, [new[name] for name in key])
        else:
            known = tuple(name for name in kept if name in new)
            copy.execute(upsert(known), [new[name] for name in known])

    refused: Report = []
    for number, row in enumerate(rows(payload), 1):
        copy.execute("SAVEPOINT change")
        try:
            handle(row)
        except sqlite3.IntegrityError as error:
            copy.execute("ROLLBACK TO change")
            refused.append({"row": number, "error": str(error)})
        copy.execute("RELEASE change")
    copy.execute("COMMIT")
    return refused


def serve(copy: sqlite3.Connection, args: argparse.Namespace) -> None:
    if "ROWCALL_WORKER" in os.environ:
        with open(3, "w") as answers:
            for firing in map(json.loads, sys.stdin.buffer):
                payload = io.BytesIO(sys.stdin.buffer.read(firing["payload_bytes"]))
                refused = sync(copy, args, payload, firing["columns"], firing["table"])
                answer = {"firing_id": firing["firing_id"], "exit": 0, "rejected": refused}
                print(json.dumps(answer), file=answers, flush=True)
        return
    columns, table = json.loads(os.environ["ROWCALL_COLUMNS"]), os.environ["ROWCALL_TABLE"]
    if refused := sync(copy, args, sys.stdin.buffer, columns, table):
        with open(os.environ["ROWCALL_REPORT"], "w") as report:
            report.writelines(json.dumps(line) + "\n" for line in refused)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("database", help="the SQLite file of the copy")
    parser.add_argument("--key", required=True, help="the key's columns, between commas")
    parser.add_argument("--table", help="the copy's table (default: the watched table's name)")
    parser.add_argument("--status-column", default="status", help="tells the event, and is not copied")
    parser.add_argument("--deleted", default="3", help="the waiting value of a deleted row (default: 3)")
    args = parser.parse_args()
    try:
        serve(sqlite3.connect(args.database, timeout=60, isolation_level=None), args)
    except sqlite3.Error as error:
        print(f"{args.database}: {error}", file=sys.stderr)
        sys.exit(TRY_LATER)


if __name__ == "__main__":
    main()
