"""How soon rowcall wakes, what it costs at rest, and how often it can fire."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise, product
from pathlib import Path
from statistics import median, quantiles

import psycopg
from drains import graphile_command
from rig import WORKER, Database, measure, peak_of, running

SAMPLES = 300
ADD_JOB = "SELECT graphile_worker.add_job('row', json_build_object('id', %s::int))"
NOTIFY = """
CREATE OR REPLACE FUNCTION wake() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM pg_notify('rowcall', TG_TABLE_NAME); RETURN NULL; END $$;
CREATE TRIGGER wake AFTER INSERT ON orders FOR EACH STATEMENT EXECUTE FUNCTION wake();
"""
# The smallest program that notes when it started.
STAMP = """
#include <stdio.h>
#include <time.h>
int main(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return fprintf(fopen("stamps", "a"), "%ld%09ld\\n", now.tv_sec, now.tv_nsec) < 0;
}
"""


def report(name: str, starts: list[int], work: Path) -> None:
    stamps = map(int, (work / "stamps").read_text().split())
    delays = [(stamp - start) / 1e6 for start, stamp in zip(starts, stamps, strict=True)][20:]
    print(f"{name:37}median {median(delays):5.1f} ms  p99 {quantiles(delays, n=100)[98]:5.1f} ms", flush=True)
    (work / "stamps").unlink()


def commits(db: Database, command: list[str], statement: str) -> list[int]:
    """The times at which each COMMIT was sent."""
    starts = []
    with running(command, db.work), psycopg.connect(db.url) as connection:
        time.sleep(2)
        for number in range(SAMPLES):
            connection.execute(statement, [number])
            starts.append(time.monotonic_ns())
            connection.commit()
            time.sleep(0.04)
        time.sleep(0.5)
    return starts


def wake(db: Database, _: int) -> None:
    """From commit to the script's start, with `wake = notify`."""
    db.build("stamp", STAMP)
    db.build("worker", WORKER)
    starts = []
    for _ in range(SAMPLES):
        starts.append(time.monotonic_ns())
        subprocess.run([db.work / "stamp"], cwd=db.work, check=True)
        time.sleep(0.01)
    report("one spawn", starts, db.work)
    measure(graphile_command(db, "migrate"), db.work)
    report("graphile-worker, commit to handler", commits(db, graphile_command(db, "clock"), ADD_JOB), db.work)
    for claim, name in product(("execution-id", "optimistic"), ("stamp", "worker")):
        db.create()
        db.sql(NOTIFY)
        db.configure({"wake": "notify", "script": name, "args": "now", "claim": claim, "worker": str(name == "worker")})
        starts = commits(db, db.rowcall("run"), "INSERT INTO orders (id, status) VALUES (%s, 1)")
        report(f"rowcall, {claim}, {'spawned' if name == 'stamp' else name}", starts, db.work)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def many_triggers(db: Database, settings: str = "") -> Iterator[None]:
    """Configures 3,333 triggers, each on an empty table of its own."""
    names = [f"idle_{number}" for number in range(3333)]
    db.sql("".join(f"CREATE TABLE IF NOT EXISTS {name} (id bigint PRIMARY KEY, status integer);" for name in names))
    db.configure({})
    keys = ("connection = db", "table = {0}", "status-column = status", "script = script.sh")
    lines = (f"trigger.{name}.{key.format(name)}\n" for name in names for key in keys)
    (db.work / "t.properties").write_text(f"connection.db.url = {db.url}\n{settings}{''.join(lines)}")
    yield
    db.sql("".join(f"DROP TABLE {name};" for name in names))


def idle(db: Database, _: int) -> None:
    """3,333 triggers with nothing to do, for a minute."""
    with (
        many_triggers(db),
        running(db.rowcall("run"), db.work) as process,
        psycopg.connect(db.url, autocommit=True) as connection,
    ):
        time.sleep(15)
        before, connections = cpu_seconds(process.pid), 0
        each_second = []
        for _ in range(60):
            each_second.append(cpu_seconds(process.pid))
            time.sleep(1)
            own = connection.execute("SELECT pid FROM pg_stat_activity WHERE application_name = 'rowcall'")
            connections = max(connections, own.rowcount)
        share = (cpu_seconds(process.pid) - before) / 60
        busiest = max(later - earlier for earlier, later in pairwise(each_second))
        peak = peak_of(process.pid)
    print(
        f"3,333 idle triggers: {peak:.0f} MiB, {share:.1%} of a core ({busiest:.0%} in the busiest second), {connections} connections"
    )


def polls(db: Database, name: str) -> None:
    """Prints what the configured trigger's idle polls cost the server, and that they write nothing."""
    counters = """SELECT seq_tup_read, n_tup_upd, (SELECT active_time FROM pg_stat_database WHERE datname = current_database())
                  FROM pg_stat_user_tables WHERE relname = 'orders';"""
    time.sleep(1)
    before = [float(number) for number in db.sql(counters).split("|")]
    with running(db.rowcall("run"), db.work):
        time.sleep(5)
    time.sleep(1)
    scanned, written, active = (
        float(after) - first for after, first in zip(db.sql(counters).split("|"), before, strict=True)
    )
    count = (db.work / "log").read_text().count("polled")
    print(
        f"{name}: {active / count:.2f} ms of the server's time a poll, {scanned:.0f} rows scanned, {written:.0f} written",
        flush=True,
    )


POLLING = {"interval": "0.05", "log-level": "trace"}


def poll(db: Database, _: int) -> None:
    """An idle poll of a million settled rows, just after their drain and with its stale statistics."""
    db.load(1_000_000)
    db.sql("ALTER TABLE orders SET (autovacuum_enabled = false);")
    db.drain(1_000_000, POLLING)
    polls(db, "just after the drain")
    db.sql("VACUUM ANALYZE orders;")
    polls(db, "after VACUUM ANALYZE")


def firings(db: Database, _: int) -> None:
    """Scripts of 20 ms and an empty worker, with `max-rows = 1`."""
    db.build("worker", WORKER)
    sleeping = {"script": "/bin/sleep", "args": "0.02"}
    for name, rows, settings in (
        ("a script of 20 ms", 300, sleeping),
        ("the same, concurrency = 8", 2000, sleeping | {"concurrency": "8"}),
        ("an empty worker", 2000, {"script": "worker", "worker": "true"}),
    ):
        db.load(rows)
        db.configure({"max-rows": "1"} | settings)
        run = measure(db.rowcall("run", "--once"), db.work)
        assert db.count("status <> 0") == 0
        print(f"{db.kind:9}{name}: {rows / run.seconds:.0f} firings/s", flush=True)
