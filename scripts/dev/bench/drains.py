"""How fast a backlog drains, and in how much memory."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from urllib.parse import urlparse

from rig import DISCARD, HERE, Database, Run, measure

ROWS = 200_000
Contender = Callable[[Database], Run]

# Tuned as graphile-worker's own benchmark is. Its handler does nothing, or notes the time.
GRAPHILE = """
const { run, runMigrations, Logger } = require("graphile-worker");
const [url, mode] = process.argv.slice(1), logger = new Logger(() => () => {});
const tuned = { localQueue: { size: 2000 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };
const worker = { connectionString: url, concurrentJobs: 24, maxPoolSize: 25, ...(mode === "clock" ? {} : tuned) };
(async () => {
  if (mode === "migrate") return runMigrations({ connectionString: url, logger });
  let left = Number(mode);
  const clock = () => require("fs").appendFileSync("stamps", process.hrtime.bigint() + "\\n");
  const count = () => { if (--left === 0) setImmediate(() => runner.stop()); };
  const runner = await run({ preset: { worker }, logger, taskList: { row: mode === "clock" ? clock : count } });
})();
"""


def graphile_command(db: Database, mode: str) -> list[str]:
    return ["node", "-e", GRAPHILE, db.url, mode]


def rowcall(settings: dict[str, str], rows: int = ROWS) -> Contender:
    def contend(db: Database) -> Run:
        db.load(rows)
        run = db.drain(rows, settings)
        return Run(run.seconds * ROWS / rows, run.mib)

    return contend


def tight_batch(kind: str, last: int) -> str:
    """Claims, reads out and settles the 10,000 waiting rows after the key `last`."""
    waiting = f"status = 1 AND id > {last} ORDER BY id LIMIT 10000"
    if kind == "postgres":
        mark = 1000 + last // 10_000
        locked = f"SELECT ctid FROM orders WHERE {waiting} FOR NO KEY UPDATE SKIP LOCKED"
        return f"""UPDATE orders SET status = {mark} WHERE ctid = ANY (ARRAY({locked}));
                   COPY (SELECT * FROM orders WHERE status = {mark} ORDER BY id) TO STDOUT;
                   UPDATE orders SET status = 0 WHERE status = {mark};"""
    # Here the table is kept in the order of its key, so walking that is faster than the index on the status.
    table = "orders FORCE INDEX (PRIMARY)" if kind == "mysql" else "orders NOT INDEXED"
    batch = f"id > {last} AND id <= {last + 10_000}"
    return f"""UPDATE {table} SET status = 1000 WHERE status = 1 AND {batch};
               SELECT * FROM {table} WHERE status = 1000 AND {batch} ORDER BY id;
               UPDATE {table} SET status = 0 WHERE status = 1000 AND {batch};"""


def tight_sql(db: Database) -> Run:
    db.load(ROWS)
    run = measure(db.client(), db.work, "\n".join(tight_batch(db.kind, last) for last in range(0, ROWS, 10_000)))
    assert db.count("status <> 0") == 0
    return run


def tight_sql_twice(db: Database) -> Run:
    """Each half of the rows on a connection of its own: what two cores allow before a row is encoded."""
    db.load(ROWS)
    halves = [
        "\n".join(tight_batch(db.kind, last + half) for last in range(0, ROWS // 2, 10_000)) for half in (0, ROWS // 2)
    ]
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda half: measure(db.client(), db.work, half), halves))
    assert db.count("status <> 0") == 0
    return Run(max(run.seconds for run in runs), sum(run.mib for run in runs))


def graphile(db: Database) -> Run:
    db.load(ROWS)
    db.sql("DROP SCHEMA IF EXISTS graphile_worker CASCADE;")
    measure(graphile_command(db, "migrate"), db.work)
    job = "('row', row_to_json(orders), NULL, NULL, NULL, NULL, NULL, NULL)::graphile_worker.job_spec"
    db.sql(
        f"SELECT COUNT(*) FROM graphile_worker.add_jobs(ARRAY(SELECT {job} FROM orders)); VACUUM ANALYZE; CHECKPOINT;"
    )
    run = measure(graphile_command(db, str(ROWS)), db.work)
    assert db.count("true", "graphile_worker.jobs") == 0
    db.sql("DROP SCHEMA graphile_worker CASCADE;")
    return run


def python_poller(db: Database) -> Run:
    db.load(ROWS)
    run = measure([sys.executable, str(HERE / "poller.py"), db.url], db.work)
    assert db.count("status <> 0") == 0
    return run


def race(db: Database, rounds: int, contenders: dict[str, Contender], against: list[str]) -> None:
    """Runs them in turn, and prints each one's median rate, its paired ratios and its peak memory."""
    results = [{name: contend(db) for name, contend in contenders.items()} for _ in range(rounds)]
    for name in contenders:
        rate = ROWS / median(result[name].seconds for result in results)
        ratios = (
            f"{median(result[other].seconds / result[name].seconds for result in results):5.2f} x {other}"
            for other in against
        )
        peak = max(result[name].mib for result in results)
        print(f"{db.kind:9}{name:28}{rate:9,.0f} rows/s {peak:5.0f} MiB  {'  '.join(ratios)}", flush=True)


def delivers_each_key(db: Database, settings: dict[str, str]) -> None:
    """Untimed, as the timed script only counts."""
    db.load(ROWS)
    (db.work / "keys").write_text("")
    db.drain(ROWS, settings, DISCARD.replace("exec cat > /dev/null", "grep -A1 '<row>' | tr -cd '0-9\\n' >> keys"))
    assert sorted(map(int, (db.work / "keys").read_text().split())) == list(range(1, ROWS + 1))


def drain(db: Database, rounds: int) -> None:
    """200,000 rows of about 150 bytes, against the peers."""
    optimistic = {"claim": "optimistic"}
    delivers_each_key(db, {})
    delivers_each_key(db, optimistic)
    contenders = {"rowcall": rowcall({}), "tight SQL": tight_sql, "rowcall, optimistic": rowcall(optimistic)}
    if db.kind != "sqlite":
        contenders |= {"tight SQL, two connections": tight_sql_twice}
    if db.kind == "postgres":
        contenders |= {"graphile-worker": graphile, "Python poller": python_poller}
    race(db, rounds, contenders, [name for name in ("tight SQL", "graphile-worker") if name in contenders])


def drivers(db: Database, rounds: int) -> None:
    """The same drain over ODBC and JDBC, and one round of ten times the rows."""
    at = urlparse(db.url)
    login = {"connection.db.user": at.username or "", "connection.db.password": at.password or ""}
    odbc = f"odbc:Driver={{PostgreSQL Unicode}};Server={at.hostname};Port={at.port};Database=postgres;SSLmode=disable"
    jdbc = f"jdbc:postgresql://{at.hostname}:{at.port}/postgres?sslmode=disable"
    ways = {
        "native": {},
        "ODBC": login | {"connection.db.url": odbc},
        "JDBC": login | {"connection.db.url": jdbc, "connection.db.classpath": "/usr/share/java/postgresql.jar"},
    }
    race(db, rounds, {name: rowcall(settings) for name, settings in ways.items()}, ["native"])
    tenfold = {f"{name}, 2,000,000": rowcall(settings, ROWS * 10) for name, settings in ways.items()}
    race(db, 1, tenfold, ["native, 2,000,000"])


def scale(db: Database, _: int) -> None:
    """Ten times the rows, in batches and in one firing. One round."""
    whole = {"max-rows": "0", "store-in-memory": "false"}
    contenders = {
        "200,000": rowcall({}),
        "2,000,000": rowcall({}, ROWS * 10),
        "2,000,000 in one firing": rowcall(whole, ROWS * 10),
    }
    race(db, 1, contenders, ["200,000"])


def wide(db: Database, _: int) -> None:
    """500 rows of 1 MB."""
    db.create()
    if db.kind == "mysql":
        db.sql("ALTER TABLE orders MODIFY note MEDIUMTEXT;")
    db.fill(500, note="hex(zeroblob(500000))" if db.kind == "sqlite" else "repeat('0', 1000000)")
    run = db.drain(500, {})
    print(f"{db.kind:9}500 rows of 1 MB in {run.seconds:.1f} s, {run.mib:.0f} MiB", flush=True)
