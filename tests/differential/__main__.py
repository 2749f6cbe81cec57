"""cd tests && PGFAN_BIN=../build/pgfan /usr/bin/python3 -m differential --batches 100000"""

import argparse
import sys

from harness.postgres import Postgres

from .generator import Profile
from .runner import SESSION_LENGTH, Runner


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m differential", description=(
        "Runs seeded sessions directly and through pgfan, and compares every message. "
        "PGFAN_BIN and PG_BIN name the programs."))
    parser.add_argument("--batches", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1,
                        help=f"of the first session; each has {SESSION_LENGTH} batches")
    parser.add_argument("--mode", choices=["session", "transaction"], default="session")
    parser.add_argument("--read-ahead", action="store_true")
    parser.add_argument("--group-commit", action="store_true")
    parser.add_argument("--without", default="", metavar="FAMILY,...",
                        help="families of statements or oddities to leave out")
    parser.add_argument("--differences", type=int, default=1, help="stop after this many")
    options = parser.parse_args()
    profile = Profile(options.mode, options.read_ahead, options.group_commit,
                      frozenset(options.without.split(",")) - {""})
    found = 0
    with Postgres() as server, Runner(server, profile) as runner:
        for seed, difference in runner.run(options.seed, options.batches):
            print(f"--seed {seed} differs:\n{runner.minimise(difference)}\n", flush=True)
            if (found := found + 1) == options.differences:
                break
        print("stayed home:", {series.split('"')[1]: int(count)
                               for series, count in runner.pgfan.metrics().items()
                               if series.startswith("pgfan_home_statements_total") and count})
        helped = runner.pgfan.helper_statements()
        print(f"{found} differences; {helped} of "
              f"{runner.pgfan.metric('pgfan_statements_total'):.0f} statements ran on helpers")
    return 1 if found or not helped else 0


sys.exit(main())
