"""The log to files, against the log to a script that discards its payload."""

import json
import shutil
import subprocess

from log import INSERTS, LOG, insert, install
from rig import Database, Run, measure, summary

TABLES = 200


def spread(db: Database, settings: dict[str, str]) -> None:
    """Installs on 200 tables, and fills them evenly: each transaction adds five rows to each."""
    names = [f"part_{number}" for number in range(TABLES)]
    db.create()
    db.sql("".join(f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} (LIKE orders INCLUDING ALL);" for name in names))
    db.configure(settings)
    db.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;")
    subprocess.run(db.rowcall("install", "t"), check=True, stdout=subprocess.DEVNULL)
    for first in range(1, INSERTS // TABLES, 5 * 50):
        rounds = (db.insertion(5, start) for start in range(first, first + 5 * 50, 5))
        db.sql("".join(f"BEGIN; {''.join(one.replace('orders', name) for name in names)} COMMIT;" for one in rounds))
    db.analyse()


def log_files(db: Database, rounds: int) -> None:
    """500,000 inserts to Parquet in a folder, into one table and into 200."""
    lake = db.work / "lake"

    def drain(tables: int, settings: dict[str, str]) -> Run:
        if tables == 1:
            install(db, settings)
            insert(db, INSERTS, 1000)
        else:
            settings = settings | {"table": "*"}
            spread(db, settings)
        if "files.url" not in settings:
            return db.drain(INSERTS, settings)
        shutil.rmtree(lake, ignore_errors=True)
        run = measure(db.rowcall("run", "--once"), db.work)
        history = subprocess.check_output(db.rowcall("history", "--json", "--limit", "1000"), text=True)
        assert sum(firing["inserts"] for firing in json.loads(history)) == INSERTS, "not every row was written once"
        return run

    to_files = {"source": "log", "script": "", "files.url": str(lake)}
    for tables in (1, TABLES):
        plain, own, ratio, peak = summary(
            INSERTS, [(drain(tables, LOG), drain(tables, to_files)) for _ in range(rounds)]
        )
        made = f"{len(list(lake.rglob('*.parquet')))} files"
        print(
            f"{tables:3} tables {own:9,.0f} rows/s {peak:4.0f} MiB, {made}; to a script {plain:9,.0f}; {ratio:.2f} x",
            flush=True,
        )
