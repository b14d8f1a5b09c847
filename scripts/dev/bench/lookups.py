"""How quick the history and the dashboard stay with a large ledger."""

import socket
import subprocess
import time
from dataclasses import replace
from statistics import median
from urllib.request import ProxyHandler, build_opener

from pace import many_triggers
from rig import Database, measure, running

# Five keys for each firing, as the ledger lists them. The key 7 is in every tenth. Each trigger has the note of its key.
KEYS = """
INSERT INTO rowcall_firing_keys
SELECT id, 0, trigger_name,
       CAST(x'00000000ff' || iif(id % 10 = 1, 7, id * 5 + 10) || x'ff' || (id * 5 + 11) || x'ff' || (id * 5 + 12) || x'ff'
            || (id * 5 + 13) || x'ff' || (id * 5 + 14) || x'ff' AS BLOB)
FROM rowcall_firing ORDER BY id;
INSERT INTO rowcall_note
SELECT DISTINCT trigger_name, 'key-shapes',
       CAST('[{"table":"t","is_labelled":false,"columns":[{"name":"id","kind":"integer"}]}]' AS BLOB)
FROM rowcall_firing;"""
SEARCHES = [
    (["--key", "4711"], ": sent."),
    (["--key", "99999999"], "No trigger has a record"),
    (["idle_1", "--key", "4716"], ": sent."),
    (["idle_1", "--key", "7"], "at least"),
    (["idle_1", "--key", "99999999"], ": unknown."),
]


def history(db: Database, rounds: int) -> None:
    """Finding one key among ten million."""
    db.create()
    db.fill(10_000_000, note="''")
    db.drain(10_000_000, {"source": "cursor", "cursor.start": "beginning"})
    command = db.rowcall("history", "t", "--key", "4711")
    assert subprocess.check_output(command, text=True).count("success") == 1
    seconds = median(measure(command, db.work).seconds for _ in range(rounds))
    size = (db.work / "rowcall-ledger.db").stat().st_size / 2**20
    print(f"one key among 10,000,000: {seconds:.2f} s, in a ledger of {size:.0f} MiB", flush=True)


def dashboard(db: Database, rounds: int) -> None:
    """The pages and the search for a key, with 3,333 triggers and a million firings in the last day."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with many_triggers(db, f"web.listen = {address}\n"):
        measure(db.rowcall("pause", "idle_0"), db.work)
        replace(db, kind="sqlite", url=f"sqlite:{db.work}/rowcall-ledger.db").sql(
            """INSERT INTO rowcall_firing
               SELECT printf('%036d', value), 'idle_' || iif(value % 2, 1, value % 3333), unixepoch() * 1000 - value * 80,
                      20, iif(value % 101, 'success', 'failure'), 5, 0, 0, 900, 1, '', ''
               FROM generate_series(1, 1000000);"""
            + KEYS
        )
        for arguments, words in SEARCHES:
            command = db.rowcall("history", *arguments)
            assert words in subprocess.check_output(command, text=True), arguments
            seconds = median(measure(command, db.work).seconds for _ in range(rounds))
            print(f"history {' '.join(arguments):24}median {seconds * 1000:4.0f} ms", flush=True)
        with running(db.rowcall("run"), db.work):
            time.sleep(15)
            searches = [f"{page}?key={key}" for page in ("/", "/triggers/idle_1") for key in (4711, 7, 99999999)]
            for route in ("/", "/triggers/idle_1", "/metrics", *searches):
                times = []
                for _ in range(rounds):
                    start = time.perf_counter()
                    build_opener(ProxyHandler({})).open(f"http://{address}{route}").read()
                    times.append(time.perf_counter() - start)
                    time.sleep(1)
                print(f"{route:32}median {median(times) * 1000:4.0f} ms, slowest {max(times) * 1000:4.0f} ms")
