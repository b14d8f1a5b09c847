"""Runs the benchmark's cases. A CASE may name a database too, as in `drain:mysql`."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import compare
import copies
import destinations
import drains
import failing
import files
import followers
import keys
import log
import lookups
import pace
import sources
import verify
from rig import Database, database

ALL, POSTGRES = ("postgres", "mysql", "sqlite"), ("postgres",)
WITH_LOG = [module.__name__ for module in (log, copies, files, followers)]
CASES: dict[Callable[[Database, int], None], tuple[str, ...]] = {
    drains.drain: ALL,
    drains.scale: ALL,
    drains.wide: ALL,
    drains.drivers: POSTGRES,
    keys.keys: ALL,
    keys.partitions: POSTGRES,
    pace.wake: POSTGRES,
    pace.idle: POSTGRES,
    pace.poll: POSTGRES,
    pace.firings: POSTGRES,
    sources.sources: POSTGRES,
    sources.sources10: POSTGRES,
    sources.cursor: POSTGRES,
    sources.writes: POSTGRES,
    compare.compare: POSTGRES,
    log.log: ("postgres", "mysql"),
    log.log_rules: ("postgres", "mysql"),
    log.log_large: ("postgres", "mysql"),
    log.log_wake: POSTGRES,
    log.log_backfill: POSTGRES,
    files.log_files: POSTGRES,
    copies.log_copy: POSTGRES,
    copies.first_load: POSTGRES,
    followers.followers: POSTGRES,
    followers.follower_down: POSTGRES,
    destinations.brokers: POSTGRES,
    destinations.requests: POSTGRES,
    destinations.copy: POSTGRES,
    verify.verify: POSTGRES,
    failing.parked: POSTGRES,
    failing.requeue: POSTGRES,
    failing.behind: ("postgres", "mysql"),
    failing.late: POSTGRES,
    failing.bad: POSTGRES,
    failing.huge: ALL,
    lookups.history: ("sqlite",),
    lookups.dashboard: POSTGRES,
}


def main() -> None:
    listed = "\n".join(f"  {case.__name__:14}{case.__doc__}" for case in CASES)
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"cases:\n{listed}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=[case.__name__ for case in CASES])
    args = parser.parse_args()
    known = {case.__name__: case for case in CASES}
    for name, _, only in (wanted.partition(":") for wanted in args.cases):
        case = known.get(name) or parser.error(f"there is no case {name}")
        print(f"\n{name}: {case.__doc__}", flush=True)
        for kind in [only] if only else CASES[case]:
            with tempfile.TemporaryDirectory(prefix="rowcall-bench-") as work:
                Path(work).chmod(0o755)
                with database(kind, Path(work), has_log=case.__module__ in WITH_LOG) as db:
                    case(db, args.rounds)


if __name__ == "__main__":
    main()
