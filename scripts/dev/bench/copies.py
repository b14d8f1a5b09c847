"""A copy on PostgreSQL, against the server's own ways to keep and to load one."""

import shlex
from collections.abc import Callable
from contextlib import AbstractContextManager

from log import INSERTS, insert, install
from rig import Database, Run, database, measure, summary

UPDATES = 200_000
CHECKSUM = "SELECT count(*), sum(hashtextextended(orders::text, 0)) FROM orders;"
# The clock starts once the subscription's worker is up, which the server may put off for seconds.
APPLY = """
    ALTER SUBSCRIPTION peer ENABLE;
    DO $$ BEGIN
        WHILE NOT EXISTS (SELECT FROM pg_stat_subscription WHERE pid IS NOT NULL) LOOP
            PERFORM pg_sleep(0.005); COMMIT;
        END LOOP;
    END $$;
    SELECT extract(epoch FROM clock_timestamp());
    DO $$ BEGIN
        WHILE NOT EXISTS (SELECT FROM orders WHERE id = 0) LOOP PERFORM pg_sleep(0.01); COMMIT; END LOOP;
    END $$;
    SELECT extract(epoch FROM clock_timestamp());
    DROP SUBSCRIPTION peer;
"""

Write = Callable[[Database], None]


def second_server(db: Database) -> AbstractContextManager[Database]:
    """On the same server, each reader of the log would have to pass over the copy's own writes too."""
    folder = db.work / "far"
    folder.mkdir(mode=0o755)
    return database("postgres", folder, has_log=False)


def install_copy(db: Database, far: Database, rows: int = 0) -> None:
    far.sql("DROP TABLE IF EXISTS orders;")
    install(db, {"source": "log", "script": "", "connection.far.url": far.url, "copy.connection": "far"}, rows)


def create_like_copy(far: Database) -> None:
    far.create()
    far.sql("DROP INDEX orders_status;")


def inserts(db: Database) -> None:
    insert(db, INSERTS, 1000)


def updates(db: Database) -> None:
    """Of keys all over the table, 1,000 a transaction. No key comes twice."""
    keys = "SELECT n * 7919::bigint % {rows} + 1 FROM generate_series({first}, {first} + 999) n"
    statement = f"UPDATE orders SET total = total + 1 WHERE id = ANY (ARRAY({keys}));"
    db.sql("".join(statement.format(rows=INSERTS, first=first) for first in range(0, UPDATES, 1000)))
    db.analyse()


def by_subscription(db: Database, far: Database, write: Write) -> Run:
    db.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots; DROP PUBLICATION IF EXISTS peer;")
    db.create()
    create_like_copy(far)
    if write is updates:
        inserts(db)
        far.fill(INSERTS)
    db.sql("CREATE PUBLICATION peer FOR TABLE orders; SELECT pg_create_logical_replication_slot('peer', 'pgoutput');")
    options = "create_slot = false, copy_data = false, enabled = false, binary = true"
    far.sql(f"CREATE SUBSCRIPTION peer CONNECTION '{db.url}' PUBLICATION peer WITH ({options});")
    write(db)
    db.sql("INSERT INTO orders (id) VALUES (0);")
    began, ended = (float(time) for time in far.sql(APPLY).split())
    assert db.sql(CHECKSUM) == far.sql(CHECKSUM)
    return Run(ended - began, 0)


def by_rowcall(db: Database, far: Database, write: Write) -> Run:
    """With no audit, as a single run would end with one and the subscription makes none."""
    install_copy(db, far)
    drain = db.rowcall("-D", "trigger.t.copy.audit=off", "run", "--once")
    if write is updates:
        inserts(db)
        measure(drain, db.work)
        far.analyse()
    write(db)
    run = measure(drain, db.work)
    assert db.sql(CHECKSUM) == far.sql(CHECKSUM)
    return run


def report(name: str, rows: int, peer: str, pairs: list[tuple[Run, Run]]) -> None:
    theirs, own, ratio, peak = summary(rows, pairs)
    print(f"{name:9}{own:9,.0f} rows/s {peak:4.0f} MiB; {peer} {theirs:9,.0f}; {ratio:.2f} x", flush=True)


def log_copy(db: Database, rounds: int) -> None:
    """500,000 inserts, and 200,000 scattered updates, from the log to a copy, against CREATE SUBSCRIPTION."""
    with second_server(db) as far:
        for write, rows in ((inserts, INSERTS), (updates, UPDATES)):
            pairs = [(by_subscription(db, far, write), by_rowcall(db, far, write)) for _ in range(rounds)]
            report(write.__name__, rows, "the subscription", pairs)


def load_both_ways(db: Database, far: Database) -> tuple[Run, Run]:
    install_copy(db, far, INSERTS)
    own = measure(db.rowcall("-D", "trigger.t.copy.audit=off", "backfill", "t"), db.work)
    assert db.sql(CHECKSUM) == far.sql(CHECKSUM)
    create_like_copy(far)
    far.analyse()
    reading = shlex.join([*db.client(), "-c", "COPY orders TO STDOUT"])
    writing = shlex.join([*far.client(), "-c", "COPY orders FROM STDIN"])
    return measure(["sh", "-c", f"{reading} | {writing}"], db.work), own


def first_load(db: Database, rounds: int) -> None:
    """A backfill of 500,000 rows into a copy, against COPY piped into COPY."""
    with second_server(db) as far:
        report("backfill", INSERTS, "COPY", [load_both_ways(db, far) for _ in range(rounds)])
