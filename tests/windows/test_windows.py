"""Drives rowcall.exe, on Windows or under Wine. `scripts/test --windows` sets up the latter.

ROWCALL_EXE and ROWCALL_TEST_PEER name the programs, and ROWCALL_TEST_POSTGRES and ROWCALL_TEST_MYSQL the servers.
"""

import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import time
import unittest
import urllib.request
import uuid
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

WINE = [] if os.name == "nt" else ["wine"]
ORDERS = "CREATE TABLE orders (id INTEGER PRIMARY KEY, item VARCHAR(50), status INTEGER)"
THREE_ROWS = "INSERT INTO orders VALUES (1, 'tea', 1), (2, '緑茶 & <scone>', 1), (3, 'jam', 0)"
BOTH = [["1", "tea", "1"], ["2", "緑茶 & <scone>", "1"]]


def until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        if time.monotonic() > deadline:
            raise AssertionError(f"it never came true that {what}")
        time.sleep(0.1)


class Case(unittest.TestCase):
    """Each works in a folder whose name has Japanese characters, a space and an ampersand."""

    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="受注 & "))
        self.addCleanup(shutil.rmtree, self.folder, ignore_errors=True)
        shutil.copy(os.environ["ROWCALL_TEST_PEER"], self.folder / "peer.exe")
        self.url = "sqlite:店.db"

    def sql(self, statement: str) -> list[list[str]]:
        with closing(sqlite3.connect(self.folder / "店.db")) as database, database:
            return [[str(value) for value in row] for row in database.execute(statement)]

    def orders(self) -> None:
        self.sql(ORDERS)
        self.sql(THREE_ROWS)

    def statuses(self) -> list[int]:
        return [int(row[0]) for row in self.sql("SELECT status FROM orders ORDER BY id")]

    def save(self, name: str, text: str, encoding: str = "utf-8") -> None:
        (self.folder / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))

    def read(self, name: str) -> str:
        file = self.folder / name
        return file.read_text(encoding="utf-8") if file.exists() else ""

    def configure(self, *settings: str, encoding: str = "utf-8-sig") -> None:
        """As Notepad saves it. A key is under `trigger.t.` unless it starts with `/`."""
        usual = [f"/connection.db.url = {self.url}", "/ledger.lease-seconds = 2", "connection = db", "table = orders"]
        usual += ["interval = 0.2"] + ([] if "source" in "".join(settings) else ["status-column = status"])
        lines = [line[1:] if line.startswith("/") else f"trigger.t.{line}" for line in [*usual, *settings]]
        self.save("t.properties", "\n".join(lines) + "\n", encoding)

    def command(self, *arguments: str) -> list[str]:
        return [*WINE, os.environ["ROWCALL_EXE"], "--config", ".", *arguments]

    def call(self, command: list[str], exits: int = 0) -> str:
        with tempfile.TemporaryFile() as output:
            ended = subprocess.run(command, cwd=self.folder, stdout=output, stderr=output, timeout=120, check=False)
            output.seek(0)
            said = output.read().decode(errors="replace")
        self.assertEqual(ended.returncode, exits, said)
        return said

    def rowcall(self, *arguments: str, exits: int = 0) -> str:
        return self.call(self.command(*arguments), exits)

    def start(self) -> subprocess.Popen[bytes]:
        with open(self.folder / "runner.log", "ab") as log:
            runner = subprocess.Popen(self.command("run"), cwd=self.folder, stdout=log, stderr=log)
        self.addCleanup(runner.wait)
        self.addCleanup(runner.kill)
        until("it runs", lambda: "running" in self.read("runner.log"))
        return runner

    def got(self) -> list[list[str]]:
        tables = re.findall(r"<table.*?</table>", self.read("got"), re.DOTALL)
        return [[cell.text or "" for cell in row] for table in tables for row in ElementTree.fromstring(table)]

    def assert_no_beats(self) -> None:
        time.sleep(1)
        beats = self.read("beats")
        time.sleep(1)
        self.assertTrue(beats and beats == self.read("beats"))

    def status_trigger_with_a_batch_file(self) -> None:
        self.orders()
        self.save(
            "on orders.cmd", "@echo off\npeer.exe record\nif exist fail exit /b 75\necho got %ROWCALL_ROW_COUNT%\n"
        )
        self.configure("script = on orders.cmd")
        self.rowcall("check")
        self.save("fail", "")
        self.assertIn("exit 75", self.rowcall("run", "--once", exits=1))
        self.assertEqual(self.statuses(), [1, 1, 0])
        (self.folder / "fail").unlink()
        self.assertIn("got 2", self.rowcall("run", "--once"))
        self.assertEqual((self.got(), self.statuses()), (BOTH * 2, [0, 0, 0]))

    def changes_reach_a_copy(self, source: str) -> None:
        self.orders()
        self.configure(f"source = {source}", "/connection.far.url = sqlite:写し.db", "copy.connection = far")
        self.rowcall("install", "t")
        self.rowcall("backfill", "t")
        self.sql("UPDATE orders SET item = '紅茶' WHERE id = 1")
        self.sql("DELETE FROM orders WHERE id = 3")
        self.rowcall("run", "--once")
        with closing(sqlite3.connect(self.folder / "写し.db")) as copy:
            rows = copy.execute("SELECT id, item FROM orders ORDER BY id").fetchall()
        self.assertEqual(rows, [(1, "紅茶"), (2, "緑茶 & <scone>")])
        self.rowcall("uninstall", "t")


class AnyServer(Case):
    def test_the_demo_needs_no_shell_and_no_python(self) -> None:
        for _ in range(2):
            self.assertIn("got 3 rows of orders", self.rowcall("demo", "見本"))

    def test_init_writes_a_script_for_powershell(self) -> None:
        self.orders()
        self.rowcall("init", "--url", self.url, "--table", "orders", "--status-column", "status")
        self.assertIn("script = orders.ps1", self.read("orders.properties"))
        self.assertIn("ConvertFrom-Json '[\"id\"]'", self.read("orders.ps1"))
        self.assertIn("orders", self.rowcall("list-triggers"))

    def test_a_status_trigger_runs_a_batch_file(self) -> None:
        self.status_trigger_with_a_batch_file()

    def test_a_shadow_feeds_a_copy(self) -> None:
        self.changes_reach_a_copy("shadow")

    def test_a_comparison_feeds_a_copy(self) -> None:
        self.changes_reach_a_copy("compare")

    def test_changes_land_as_files(self) -> None:
        self.orders()
        self.configure("files.url = 湖", "files.format = jsonl")
        self.rowcall("run", "--once")
        [file] = self.folder.glob("湖/main.orders/*/*.jsonl")
        items = [json.loads(line)["item"] for line in file.read_text(encoding="utf-8").splitlines()]
        self.assertEqual(items, ["tea", "緑茶 & <scone>"])

    def test_one_worker_takes_every_firing(self) -> None:
        self.orders()
        self.configure("script = peer.exe", "args = worker", "worker = true", "max-rows = 1", "timeout = 20")
        self.rowcall("run", "--once")
        self.assertEqual((self.got(), self.statuses(), len(self.read("workers").split())), (BOTH, [0, 0, 0], 1))

    def test_a_timeout_ends_a_grandchild(self) -> None:
        self.orders()
        self.save("slow.cmd", "@peer.exe beat\n")
        self.configure("script = slow.cmd", "timeout = 5")
        self.start()
        until("the script runs", lambda: self.read("beats"))
        self.rowcall("pause", "t")
        until("it has timed out", lambda: "timed out" in self.read("runner.log"))
        self.assert_no_beats()
        self.assertEqual(self.statuses(), [1, 1, 0])

    def test_a_killed_runner_takes_its_script_along_and_the_next_recovers(self) -> None:
        self.orders()
        self.save("job.cmd", "@peer.exe beat\n")
        self.configure("script = job.cmd")
        runner = self.start()
        until("the script runs", lambda: self.read("beats"))
        runner.kill()
        self.assert_no_beats()
        self.assertEqual([status >= 1000 for status in self.statuses()], [True, True, False])
        self.save("job.cmd", "@peer.exe record\n")
        self.rowcall("run", "--once")
        self.assertEqual((self.got(), self.statuses()), (BOTH, [0, 0, 0]))

    def test_an_argument_stays_one_argument(self) -> None:
        self.orders()
        self.configure(
            "script = peer.exe", r"""args = record 'a b' 'say "hi"' 'x & echo y' %PATH% 100% C:\\jobs\\ 受注 ''"""
        )
        self.rowcall("run", "--once")
        wanted = ["a b", 'say "hi"', "x & echo y", "%PATH%", "100%", "C:\\jobs\\", "受注", ""]
        self.assertEqual(self.read("arguments").splitlines(), wanted)

    def test_no_argument_of_a_batch_file_is_run(self) -> None:
        self.orders()
        self.save("job.cmd", "@peer.exe record %1 %2 %3\n")
        self.configure("script = job.cmd", """args = 'a b' 'x & echo y >ran' '" & echo y >ran & "'""")
        self.rowcall("run", "--once")
        self.assertEqual(self.read("arguments").splitlines(), ["a b", "x & echo y >ran", '" & echo y >ran & "'])
        self.assertFalse((self.folder / "ran").exists())

    def test_what_cannot_work_here_is_named(self) -> None:
        self.orders()
        self.save("job.sh", "#!/bin/sh\n")
        for settings, exits, words in [
            ([r"script = C:\jobs\new.cmd"], 2, "backslash"),
            ([r"script = jobs\new.cmd"], 2, "backslash"),
            (["script = peer.exe", r"args = out\new.xml"], 2, "backslash"),
            (["script = peer.exe", "run-as = other"], 1, "let the service log on as that user"),
            (["script = job.sh"], 1, "is no .exe"),
        ]:
            self.configure(*settings)
            self.assertIn(words, self.rowcall("check", exits=exits))

    def test_the_dashboard_answers_and_the_runner_reloads(self) -> None:
        self.orders()
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        settings = [f"/web.listen = {address}", "script = peer.exe", "args = record"]
        self.configure(*settings, "enabled = false", encoding="utf-16")
        self.start()
        self.configure(*settings)
        self.rowcall(
            "-D",
            "trigger.t.interval=",
            "-D",
            "trigger.t.schedule=0 9 * * *",
            "-D",
            "trigger.t.time-zone=Asia/Tokyo",
            "check",
        )
        self.assertIn("has reloaded", self.rowcall("reload"))
        until("the rows arrive", lambda: self.statuses() == [0, 0, 0])
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/") as page:
            self.assertIn("orders", page.read().decode())

    def test_the_service_starts_and_lets_a_script_finish_when_it_stops(self) -> None:
        self.orders()
        name = f"rowcall-{uuid.uuid4().hex}"
        self.save("job.cmd", "@echo off\npeer.exe record\n:wait\nif not exist go goto wait\n")
        self.configure("script = job.cmd")
        self.rowcall("service", "install", "--name", name)
        self.call([*WINE, "sc.exe", "start", name])
        until("the script runs", self.got)
        self.call([*WINE, "sc.exe", "stop", name])
        until("it is stopping", lambda: "stopping" in self.read(f"logs/{name}.log"))
        self.save("go", "")
        self.rowcall("service", "uninstall", "--name", name)
        self.assertIn("stopped", self.read(f"logs/{name}.log"))
        self.assertEqual((self.got(), self.statuses()), (BOTH, [0, 0, 0]))
        self.rowcall("service", "uninstall", "--name", name, exits=1)


class WithPostgres(Case):
    def setUp(self) -> None:
        super().setUp()
        server, name = os.environ["ROWCALL_TEST_POSTGRES"], f"t{uuid.uuid4().hex}"
        self.url = f"{server}/postgres"
        self.sql(f"CREATE DATABASE {name} ENCODING 'UTF8' TEMPLATE template0")
        self.url = f"{server}/{name}"

    def sql(self, statement: str) -> list[list[str]]:
        command = ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-d", f"{self.url}?client_encoding=UTF8"]
        rows = subprocess.run(command, input=statement, capture_output=True, encoding="utf-8", check=True).stdout
        return [row.split("|") for row in rows.splitlines()]

    def test_a_status_trigger_runs_a_batch_file(self) -> None:
        self.status_trigger_with_a_batch_file()


class WithPostgresLog(WithPostgres):
    test_a_status_trigger_runs_a_batch_file = None

    def test_the_log_feeds_a_copy(self) -> None:
        self.changes_reach_a_copy("log")


class WithMysql(Case):
    def setUp(self) -> None:
        super().setUp()
        self.server, self.name = os.environ["ROWCALL_TEST_MYSQL"], "mysql"
        name = f"t{uuid.uuid4().hex}"
        self.sql(f"CREATE DATABASE {name}")
        self.name, self.url = name, f"{self.server}/{name}?ssl-mode=required"

    def sql(self, statement: str) -> list[list[str]]:
        server = urlsplit(self.server)
        command = ["mariadb", "--no-defaults", "-BN", "--default-character-set=utf8mb4", "-h", str(server.hostname)]
        command += [
            "-P",
            str(server.port),
            "-u",
            str(server.username),
            f"--password={server.password or ''}",
            self.name,
        ]
        rows = subprocess.run(command, input=statement, capture_output=True, encoding="utf-8", check=True).stdout
        return [row.split("\t") for row in rows.splitlines()]

    def test_a_status_trigger_runs_a_batch_file_over_tls(self) -> None:
        self.status_trigger_with_a_batch_file()

    def test_the_log_feeds_a_copy(self) -> None:
        self.changes_reach_a_copy("log")


if __name__ == "__main__":
    unittest.main()
