"""One capture with several followers."""

import json
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from copies import CHECKSUM, second_server
from destinations import receiver
from log import INSERTS, insert
from rig import DISCARD, Database, Run, peak_of, running, summary

NAMES = ("a", "b", "c")
LOG = {"connection": "db", "source": "log", "table": "orders"}
SCRIPT = {"script": "script.sh", "format": "json"}
CHANGES = 1_000_000
KILLS = 10
UNCONFIRMED = "SELECT pg_current_wal_lsn() - confirmed_flush_lsn FROM pg_replication_slots;"

Triggers = dict[str, dict[str, str]]


def install(db: Database, triggers: Triggers, connections: str = "") -> None:
    db.create()
    db.configure({}, DISCARD)
    lines = (f"trigger.{name}.{key} = {value}\n" for name, keys in triggers.items() for key, value in keys.items())
    (db.work / "t.properties").write_text(f"connection.db.url = {db.url}\n{connections}{''.join(lines)}")
    db.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;")
    subprocess.run(db.rowcall("install", "--all"), check=True, stdout=subprocess.DEVNULL)


def drain(db: Database, triggers: Triggers) -> Run:
    """By a runner that stays, as a single run serves the followers only after their capture."""
    install(db, triggers)
    insert(db, INSERTS, 1000)
    firings = db.work / "firings"
    firings.write_text("")
    began = time.perf_counter()
    with running(db.rowcall("run"), db.work) as runner:
        wait_until(lambda: sum(map(int, firings.read_text().split()[::2])) == len(NAMES) * INSERTS, every=0.05)
        run = Run(time.perf_counter() - began, peak_of(runner.pid))
    return run


def followers(db: Database, rounds: int) -> None:
    """500,000 inserts to three scripts: followers of one log, against triggers with a slot each."""
    apart = {name: LOG | SCRIPT for name in NAMES}
    together = {"log": LOG | {"keep": "1h"}} | {name: {"from": "log"} | SCRIPT for name in NAMES}
    theirs, own, ratio, peak = summary(INSERTS, [(drain(db, apart), drain(db, together)) for _ in range(rounds)])
    print(f"followers{own:9,.0f} rows/s {peak:4.0f} MiB; a slot each {theirs:9,.0f}; {ratio:.2f} x", flush=True)


class Webhook(BaseHTTPRequestHandler):
    """Notes the ID of each row, unless it is down."""

    is_down = True
    ids: list[int] = []  # noqa: RUF012

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        is_down = Webhook.is_down
        if not is_down:
            Webhook.ids.extend(change["row"]["id"] for change in json.loads(body))
        self.send_response(503 if is_down else 200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def webhook() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def wait_until(is_done: Callable[[], bool], every: float = 0.3) -> float:
    began = time.perf_counter()
    while not is_done():
        assert time.perf_counter() - began < 300, "it has not caught up"
        time.sleep(every)
    return time.perf_counter() - began


def follower_down(db: Database, _: int) -> None:
    """A copy, a Redis stream and a webhook that is down for a million changes, while runners are killed."""
    with second_server(db) as far, receiver("redis") as redis, webhook() as url:
        triggers = {
            "log": LOG | {"keep": "1h"},
            "copy": {"from": "log", "copy.connection": "far"},
            "stream": {"from": "log", "broker.url": redis, "broker.topic": "t", "format": "json"},
            "hook": {"from": "log", "http.url": url, "format": "json", "retry-max-delay": "10"},
        }
        install(db, triggers, f"connection.far.url = {far.url}\nledger.lease-seconds = 3\n")

        def is_current() -> bool:
            status = subprocess.run(db.rowcall("status", "--json", "copy", "stream"), capture_output=True, check=False)
            is_passed = all(report["waiting"] == 0 for report in json.loads(status.stdout))
            return is_passed and far.count("true") == db.count("true")

        peaks, delays, retained = [], [], []
        share = CHANGES // (KILLS)
        for first in range(1, CHANGES, share):
            with running(db.rowcall("run"), db.work) as runner:
                db.sql("".join(db.insertion(1000, start) for start in range(first, first + share, 1000)))
                if first // share % 2:
                    delays.append(wait_until(is_current))
                    retained.append(int(db.sql(UNCONFIRMED)))
                peaks.append(peak_of(runner.pid))
                runner.kill()
        assert db.sql(CHECKSUM) == far.sql(CHECKSUM)
        Webhook.is_down = False
        with running(db.rowcall("run"), db.work) as runner:
            subprocess.run(db.rowcall("fire", "hook"), check=True, capture_output=True)
            catching_up = wait_until(lambda: Webhook.ids[-1:] == [CHANGES])
            peaks.append(peak_of(runner.pid))
        assert list(dict.fromkeys(Webhook.ids)) == list(range(1, CHANGES + 1)), "the webhook lacks changes, or order"
        journal = sum(file.stat().st_size for file in db.work.glob("rowcall-ledger.db*")) / 2**20
        print(
            f"the others were current within {max(delays):.1f} s, with {max(retained) / 2**20:.1f} MiB of the log"
            f" unconfirmed; {max(peaks):.0f} MiB of memory, a ledger of {journal:.0f} MiB; the webhook caught up"
            f" in {catching_up:.1f} s"
        )
