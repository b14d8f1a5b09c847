"""The log against the servers' own readers of it."""

import subprocess
import time
from urllib.parse import urlparse

from drains import ROWS, graphile_command
from pace import ADD_JOB, commits, report
from rig import WORKER, Database, Run, measure, summary
from sources import source

INSERTS = 500_000
LOG = {"source": "log", "format": "json"}


def install(db: Database, settings: dict[str, str], rows: int = 0) -> None:
    """On a new table with so many rows, from now on."""
    db.create()
    if rows:
        db.fill(rows)
        db.analyse()
    db.configure(settings)
    if db.kind == "postgres":
        db.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;")
    subprocess.run(db.rowcall("install", "t"), check=True, stdout=subprocess.DEVNULL)


def insert(db: Database, rows: int, each: int) -> None:
    db.sql("".join(db.insertion(each, first) for first in range(1, rows + 1, each)))
    db.analyse()


def own_reader(db: Database) -> Run:
    """Writes the rows, and has the server's own program read them."""
    if db.kind == "postgres":
        db.sql("SELECT pg_create_logical_replication_slot('peer', 'pgoutput');")
        insert(db, INSERTS, 1000)
        end, publication = db.sql("SELECT pg_current_wal_lsn(); SELECT pubname FROM pg_publication;").split()
        options = ["-o", "proto_version=1", "-o", f"publication_names={publication}", "-f", "-"]
        return measure(["pg_recvlogical", "-d", db.url, "-S", "peer", "--start", "-E", end, *options], db.work)
    file, offset = db.sql("SHOW MASTER STATUS;").split()[:2]
    insert(db, INSERTS, 1000)
    server = ["-h127.0.0.1", f"-P{urlparse(db.url).port}", "-uadmin", "-psecret"]
    return measure(["mariadb-binlog", "--no-defaults", "-v", "-R", *server, "-t", "-j", offset, file], db.work)


def log(db: Database, rounds: int) -> None:
    """500,000 inserts, 1,000 a transaction, against pg_recvlogical or mariadb-binlog."""
    results = []
    for _ in range(rounds):
        install(db, LOG)
        results.append((own_reader(db), db.drain(INSERTS, LOG)))
    peer, own, ratio, peak = summary(INSERTS, results)
    print(f"{db.kind:9}{own:9,.0f} rows/s {peak:4.0f} MiB; its own reader {peer:9,.0f}; {ratio:.2f} x", flush=True)


def log_rules(db: Database, rounds: int) -> None:
    """500,000 inserts with a filter that every row meets and a hashed column, against the same without rules."""
    ruled = LOG | {"where": "id > 0 AND total >= 0", "mask.customer": "hash", "mask-secret": "0123456789abcdef"}

    def drain(settings: dict[str, str]) -> Run:
        install(db, settings)
        insert(db, INSERTS, 1000)
        return db.drain(INSERTS, settings)

    plain, own, ratio, peak = summary(INSERTS, [(drain(LOG), drain(ruled)) for _ in range(rounds)])
    print(f"{db.kind:9}{own:9,.0f} rows/s {peak:4.0f} MiB; without rules {plain:9,.0f}; {ratio:.2f} x", flush=True)


def log_large(db: Database, _: int) -> None:
    """One transaction of 5,000,000 rows."""
    install(db, LOG)
    insert(db, 10 * INSERTS, 10 * INSERTS)
    run = db.drain(10 * INSERTS, LOG)
    print(f"{db.kind:9}{10 * INSERTS / run.seconds:9,.0f} rows/s {run.mib:4.0f} MiB", flush=True)


def log_wake(db: Database, _: int) -> None:
    """From commit to a worker."""
    db.build("worker", WORKER)
    install(db, LOG | {"script": "worker", "args": "stamp", "worker": "true"})
    report("rowcall", commits(db, db.rowcall("run"), "INSERT INTO orders (id) VALUES (%s)"), db.work)
    measure(graphile_command(db, "migrate"), db.work)
    report("graphile-worker", commits(db, graphile_command(db, "clock"), ADD_JOB), db.work)


def log_backfill(db: Database, rounds: int) -> None:
    """A backfill of 200,000 rows, against the cursor source."""
    results = []
    for _ in range(rounds):
        db.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;")
        cursor = source("cursor")(db)
        for ledger in db.work.glob("rowcall-ledger.db*"):
            ledger.unlink()
        db.configure({"source": "log"})
        subprocess.run(db.rowcall("install", "t"), check=True, stdout=subprocess.DEVNULL)
        time.sleep(1)
        results.append((cursor, measure(db.rowcall("backfill", "t"), db.work)))
        assert sum(int(line.split()[0]) for line in (db.work / "firings").read_text().splitlines()) == ROWS
    cursor_rate, own, ratio, peak = summary(ROWS, results)
    print(f"backfill {own:9,.0f} rows/s {peak:4.0f} MiB; cursor {cursor_rate:9,.0f}; {ratio:.2f} x")
