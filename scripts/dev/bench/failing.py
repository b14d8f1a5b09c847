"""What bad, parked and late rows cost."""

import random
import time
from statistics import median

from drains import ROWS, Contender, race
from rig import DISCARD, WORKER, Database, Run, measure, peak_of, running
from sources import SOURCES, prepare, source

PARKED = 50_000
PARKING = {"park": "true", "max-attempts": "1"}
REPORTING = """#!/bin/sh
echo >> firings
awk '/<row/ { row++ } />bad</ { print "{\\"row\\": " row "}" }' > "$ROWCALL_REPORT"
"""
REFUSING = "#!/bin/sh\necho >> firings\n! grep -q '>bad<' || exit 65\n"


def settings_of(name: str) -> dict[str, str]:
    return {"status.failed": "9", "max-attempts": "1"} if name == "status" else SOURCES[name] | PARKING


def park(db: Database, name: str, rows: int) -> None:
    """Makes the table anew, with so many rows parked."""
    prepare(db, settings_of(name), name == "shadow")
    if rows:
        db.fill(rows, note="'bad'")
        db.configure(settings_of(name), REPORTING)
        measure(db.rowcall("run", "--once"), db.work, status=1)
        db.analyse()


def firing_among(db: Database, name: str, rows: int) -> Run:
    """The mean time of a firing of one row, each of which waits in the table from the start."""
    park(db, name, rows)
    db.fill(1000, first=PARKED + 1)
    db.configure(settings_of(name) | {"max-rows": "1", "script": "worker", "args": "now", "worker": "true"})
    stamps = db.work / "stamps"
    stamps.write_text("")
    with running(db.rowcall("run"), db.work) as process:
        while len(times := stamps.read_text().split()) < 1000:
            time.sleep(0.2)
        return Run((int(times[-1]) - int(times[0])) / 999e9, peak_of(process.pid))


def parked(db: Database, rounds: int) -> None:
    """A firing of one row, with none and with 50,000 parked."""
    db.build("worker", WORKER)
    for name in ("status", "queue", "shadow", "cursor"):
        pairs = [(firing_among(db, name, 0), firing_among(db, name, PARKED)) for _ in range(rounds)]
        alone, among = (median(pair[side].seconds * 1000 for pair in pairs) for side in (0, 1))
        ratio, peak = median(b.seconds / a.seconds for a, b in pairs), max(b.mib for _, b in pairs)
        print(f"{db.kind:9}{name:8}{alone:5.1f} ms, {among:5.1f} ms: {ratio:.2f} x, {peak:.0f} MiB", flush=True)


def requeued(name: str) -> Contender:
    def contend(db: Database) -> Run:
        park(db, name, PARKED)
        requeueing = measure(db.rowcall("requeue", "t"), db.work)
        run = db.drain(PARKED, settings_of(name))
        return Run((requeueing.seconds + run.seconds) * ROWS / PARKED, max(requeueing.mib, run.mib))

    return contend


def requeue(db: Database, rounds: int) -> None:
    """`requeue` of 50,000 parked rows and their drain, against a plain drain of as many."""
    for name in ("status", "queue", "shadow", "cursor"):
        race(db, rounds, {name: source(name, PARKED), f"{name}, requeued": requeued(name)}, [name])


def behind(db: Database, rounds: int) -> None:
    """A shadow's drain behind one parked change."""

    def contend(db: Database) -> Run:
        park(db, "shadow", 1)
        db.fill(ROWS, first=2)
        return db.drain(ROWS, settings_of("shadow"))

    race(db, rounds, {"shadow": source("shadow"), "behind a parked change": contend}, ["shadow"])


def late(db: Database, rounds: int) -> None:
    """200,000 rows that commit behind a cursor."""

    def contend(db: Database) -> Run:
        prepare(db, SOURCES["cursor"], False)
        db.fill(1, first=0)
        db.fill(1, first=ROWS + 1)
        db.drain(2, SOURCES["cursor"])
        db.fill(ROWS)
        return db.drain(ROWS, SOURCES["cursor"])

    race(db, rounds, {"cursor": source("cursor"), "late rows": contend}, ["cursor"])


def bad(db: Database, _: int) -> None:
    """1% of 20,000 rows are bad."""
    for name, script in (("by exit 65", REFUSING), ("by a report", REPORTING)):
        db.load(20_000)
        db.sql(f"UPDATE orders SET note = 'bad' WHERE id IN {tuple(random.Random(1).sample(range(1, 20_001), 200))};")
        db.configure(settings_of("status"), script)
        run = measure(db.rowcall("run", "--once"), db.work, status=1)
        assert (db.count("status = 0"), db.count("status = 9 AND note = 'bad'")) == (19_800, 200)
        runs = (db.work / "firings").read_text().count("\n")
        print(f"{db.kind:9}{name}: {runs:,} runs in {run.seconds:.1f} s", flush=True)


def huge(db: Database, _: int) -> None:
    """One value of 200 MB, sent and refused."""
    for limit, status in (("1 GiB", 0), ("10 MiB", 1)):
        db.load(2)
        value = "hex(zeroblob(100000000))" if db.kind == "sqlite" else "repeat('0', 200000000)"
        if db.kind == "mysql":
            db.sql("ALTER TABLE orders MODIFY note LONGTEXT; SET GLOBAL max_allowed_packet = 1 << 30;")
        db.sql(f"UPDATE orders SET note = {value} WHERE id = 1;")
        db.configure(settings_of("status") | {"max-row-bytes": limit, "store-in-memory": "false"}, DISCARD)
        run = measure(db.rowcall("run", "--once"), db.work, status=status)
        assert db.count("status = 0") == 2 - status
        print(f"{db.kind:9}max-row-bytes = {limit}: {run.mib:.0f} MiB", flush=True)
