"""Each destination from a queue, against the slower of the queue alone and the destination's own bare rate."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from drains import ROWS, Contender
from rig import HERE, ROWCALL, Database, Run, measure
from sources import source

BARE = str(Path(ROWCALL).parent / "examples" / "bare")
PEER = str(HERE.parents[2] / "tests" / "peers" / "broker.py")
CONCURRENCY = 8
UPSERT = """
    BEGIN; CREATE TEMPORARY TABLE arrived (LIKE twin); \\copy arrived FROM 'rows'
    INSERT INTO twin SELECT * FROM arrived ON CONFLICT (id) DO UPDATE SET customer = excluded.customer,
        note = excluded.note, total = excluded.total, placed = excluded.placed, status = excluded.status;
    COMMIT;
"""


@contextmanager
def receiver(kind: str) -> Iterator[str]:
    """A new and empty one, by its URL."""
    if kind in ("http", "kafka"):
        with subprocess.Popen([BARE, "serve", kind], stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                yield server.stdout.readline().strip()
            finally:
                server.terminate()
        return
    with tempfile.TemporaryDirectory(prefix="rowcall-bench-") as folder:
        url = subprocess.check_output([HERE.parent / "broker", "start", kind, folder], text=True).split()[0]
        try:
            subprocess.run(["/usr/bin/python3", PEER, "declare", url, "t"], check=True)
            yield url
        finally:
            subprocess.run([HERE.parent / "broker", "crash", kind, folder], check=True)


def drain(db: Database, settings: dict[str, str]) -> Run:
    db.load(ROWS)
    db.configure({"source": "queue", "script": ""} | settings)
    if "copy.table" in settings:
        db.sql("DROP TABLE IF EXISTS twin;")
        subprocess.run(db.rowcall("install", "t"), check=True, stdout=subprocess.DEVNULL)
    run = measure(db.rowcall("run", "--once"), db.work)
    assert db.count("true") == 0, "not every row was settled"
    return run


def compare(db: Database, rounds: int, name: str, ours: Contender, bare: Contender) -> None:
    results = [(ours(db), bare(db), source("queue")(db)) for _ in range(rounds)]
    own, alone, queue = (ROWS / median(run.seconds for run in runs) for runs in zip(*results, strict=True))
    ratio = median(max(other.seconds for other in others) / run.seconds for run, *others in results)
    peak = max(run.mib for run, *_ in results)
    print(
        f"{name:7}{own:9,.0f} rows/s {peak:4.0f} MiB; bare {alone:9,.0f}; queue {queue:9,.0f}; {ratio:.2f} x the slower"
    )


def send(db: Database, rounds: int, kind: str, key: str, settings: dict[str, str]) -> None:
    def ours(db: Database) -> Run:
        with receiver(kind) as url:
            return drain(db, {key: url, "format": "json"} | settings)

    def bare(db: Database) -> Run:
        with receiver(kind) as url:
            return measure([BARE, "send", url, str(ROWS), str(CONCURRENCY)], db.work)

    compare(db, rounds, kind, ours, bare)


def brokers(db: Database, rounds: int) -> None:
    """200,000 rows to each broker. Kafka is librdkafka's mock cluster."""
    for kind in ("amqp", "nats", "redis", "kafka"):
        send(db, rounds, kind, "broker.url", {})


def requests(db: Database, rounds: int) -> None:
    """200,000 rows over HTTP, one a request and eight at a time."""
    send(db, rounds, "http", "http.url", {"each-row": "true", "order-key": "id", "concurrency": str(CONCURRENCY)})


def copy(db: Database, rounds: int) -> None:
    """200,000 rows into another table, against COPY into a temporary table and one upsert."""

    def ours(db: Database) -> Run:
        run = drain(db, {"copy.connection": "db", "copy.table": "twin"})
        assert db.count("true", "twin") == ROWS
        return run

    def bare(db: Database) -> Run:
        db.sql(f"\\copy twin TO '{db.work}/rows'\nTRUNCATE twin; CHECKPOINT;")
        return measure(db.client(), db.work, UPSERT)

    compare(db, rounds, "copy", ours, bare)
