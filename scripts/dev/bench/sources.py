"""The other capture techniques."""

import subprocess
from statistics import median

from drains import ROWS, Contender, race
from pace import POLLING, polls
from rig import Database, Run, measure

SOURCES: dict[str, dict[str, str]] = {
    "status": {},
    "queue": {"source": "queue"},
    "cursor": {"source": "cursor", "cursor.start": "beginning"},
    "cursor by time": {"source": "cursor", "cursor.start": "beginning", "cursor.columns": "placed"},
    "shadow": {"source": "shadow"},
    "ring": {"source": "ring", "ring.size": "1000000"},
    "query": {
        "source": "query",
        "table": "",
        "query.sql": "SELECT * FROM orders WHERE status = 1 ORDER BY id",
        "query.after": "UPDATE orders SET status = 0 WHERE ?id",
    },
}


def prepare(db: Database, settings: dict[str, str], install: bool) -> None:
    db.sql("DROP TABLE IF EXISTS rowcall_t, head, trb;")
    db.create()
    db.configure(settings)
    if "cursor.columns" in settings:
        db.sql("CREATE INDEX ON orders (placed, id);")
    if install:
        subprocess.run(db.rowcall("install", "t"), check=True, stdout=subprocess.DEVNULL)


def source(name: str, rows: int = ROWS) -> Contender:
    def contend(db: Database) -> Run:
        prepare(db, SOURCES[name], name in ("shadow", "ring"))
        if name == "ring":
            # One transaction that updates HEAD's row so often would take minutes.
            db.sql("ALTER TABLE orders DISABLE TRIGGER USER;")
            slots = f"SELECT n, 'orders', 1, n FROM generate_series(1, {rows}) n"
            db.sql(f"INSERT INTO trb (ind, tabl, event, nk1) {slots}; UPDATE head SET header = {rows};")
        db.fill(rows)
        run = db.drain(rows, SOURCES[name])
        return Run(run.seconds * ROWS / rows, run.mib)

    return contend


def sources(db: Database, rounds: int) -> None:
    """200,000 rows through each source."""
    race(db, rounds, {name: source(name) for name in SOURCES}, ["status"])


def sources10(db: Database, _: int) -> None:
    """Ten times the rows through a queue, a cursor and a shadow. One round."""
    race(db, 1, {name: source(name, ROWS * 10) for name in ("queue", "cursor", "shadow")}, [])


def cursor(db: Database, _: int) -> None:
    """A cursor's idle poll just after a drain of 200,000 rows."""
    for name in ("cursor", "cursor by time"):
        source(name)(db)
        db.configure(SOURCES[name] | POLLING)
        polls(db, name)


def writes(db: Database, rounds: int) -> None:
    """What `install`'s triggers add to 5,000 inserts and 5,000 updates, each its own transaction."""
    inserts = (f"INSERT INTO orders VALUES ({n}, 'a customer', 'a note', 1, now(), 0);" for n in range(5000))
    updates = (f"UPDATE orders SET total = 2 WHERE id = {n};" for n in range(5000))
    script = "\n".join(["SET synchronous_commit = off;", *inserts, *updates])

    def seconds(name: str) -> float:
        prepare(db, SOURCES.get(name, {}) | {"events": "insert, update"}, name in SOURCES)
        return measure(db.client(), db.work, script).seconds

    names = ("no triggers", "status", "shadow", "ring")
    results = [{name: seconds(name) for name in names} for _ in range(rounds)]
    for name in names:
        added = median(result[name] / result["no triggers"] - 1 for result in results)
        print(f"{name:12}{median(result[name] for result in results) * 100:5.0f} microseconds a write, {added:+.0%}")
