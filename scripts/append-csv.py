#!/usr/bin/env python3
"""Appends a firing's rows to a CSV file, under a header line.

    trigger.T.script = append-csv.py
    trigger.T.args = orders.csv

NULL and a value that is absent are empty cells, and binary is base64. A text that a spreadsheet
would run as a formula gets a leading apostrophe. After a crash the same rows can come twice, and
are then appended twice. It also runs with `worker = true`.
"""

import csv
import fcntl
import io
import json
import os
import re
import sys
from typing import IO
from xml.etree import ElementTree

NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?(e-?[0-9]+)?")


def as_text(cell: str) -> str:
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if is_formula and not NUMBER.fullmatch(cell) else cell


def append(payload: IO[bytes], columns: list[str]) -> None:
    header = [as_text(name) for name in columns]
    rows = ElementTree.parse(payload).getroot().findall("row")
    # Without a status column, the event is an attribute of the row.
    has_events = any("event" in row.attrib for row in rows)
    header += ["event"] * has_events

    with open(sys.argv[1], "a+", encoding="utf-8", newline="") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        first = file.readline().removeprefix("\ufeff")
        if first and next(csv.reader([first])) != header:
            print(f"{sys.argv[1]} has other columns than the table; move it away to start a new file")
            sys.exit(75)
        text = io.StringIO()
        writer = csv.writer(text)
        if not first:
            writer.writerow(header)
        for row in rows:
            cells = [as_text(column.text or "") for column in row.findall("column")]
            writer.writerow(cells + [row.get("event")] * has_events)
        file.write(text.getvalue())
        file.flush()
        # Exit 0 settles the rows, so they must be on the disk by then.
        os.fsync(file.fileno())


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("give the CSV file's path in the trigger's `args`")
    if "ROWCALL_WORKER" not in os.environ:
        append(sys.stdin.buffer, json.loads(os.environ["ROWCALL_COLUMNS"]))
        return
    with open(3, "w") as answers:
        for firing in map(json.loads, sys.stdin.buffer):
            append(io.BytesIO(sys.stdin.buffer.read(firing["payload_bytes"])), firing["columns"])
            print(json.dumps({"firing_id": firing["firing_id"], "exit": 0}), file=answers, flush=True)


if __name__ == "__main__":
    main()
