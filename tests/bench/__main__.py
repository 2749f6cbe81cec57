"""The command line of tests/bench/run."""

import argparse
import os
import re
import resource
import signal
import sys
import time
from pathlib import Path

from drivers.launch import compiled, output_of
from harness.pgfan import PGFAN_BIN, ROOT
from harness.postgres import PG_BIN

from . import report
from .cases import CASES
from .compare import Bench
from .results import PGFAN, TARGETS, Results
from .rig import HAPROXY_BIN, HERE, PGBOUNCER_BIN, Rig, start_postgres

_FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tests/bench/run", formatter_class=argparse.RawDescriptionHelpFormatter,
        usage="%(prog)s [CASE...] [OPTION...]\n       %(prog)s render JSON...",
        description="Compares a direct connection, HAProxy, PgBouncer and pgfan.\n"
                    "PGFAN_BIN names a pgfan to use instead of building one.\n"
                    "`render` writes saved results into docs/performance.md and its chart.",
        epilog="cases:\n" + "\n".join(f"  {name:15}{case.__doc__}" for name, case in CASES.items()))
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    parser.add_argument("--quick", action="store_true", help="one round, on less data")
    parser.add_argument("--rounds", type=int, metavar="N", help="runs of each target")
    parser.add_argument("--match", default="", metavar="TEXT",
                        help="only the work whose title contains this")
    parser.add_argument("--only", type=lambda text: text.split(","), default=TARGETS,
                        metavar="TARGETS", help=f"some of {','.join(TARGETS)}")
    parser.add_argument("--json", type=Path, metavar="FILE",
                        default=ROOT / "build-bench" / time.strftime("%Y%m%d-%H%M%S.json"),
                        help="where to save the results (default: a new file in build-bench/)")
    arguments = parser.parse_intermixed_args()
    for kind, given, known in (("case", arguments.cases, CASES),
                               ("target", arguments.only, TARGETS)):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"there is no {kind} {unknown[0]}; choose from {', '.join(known)}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if PGFAN in arguments.only and not PGFAN_BIN.is_file():
        parser.error(f"there is no pgfan at {PGFAN_BIN}")
    return arguments


def conditions(arguments: argparse.Namespace) -> dict[str, str]:
    programs = {"PostgreSQL": (PG_BIN / "postgres", "-V"), "HAProxy": (HAPROXY_BIN, "-v"),
                "PgBouncer": (PGBOUNCER_BIN, "-V")}
    versions = [name + " " + re.findall(r"\d+\.[\d.]+", output_of(*command))[0]
                for name, command in programs.items()]
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return {
        "Machine": f"{len(os.sched_getaffinity(0))} cores ({[*models, os.uname().machine][0]}), "
                   f"{memory:.0f} GiB, load average {os.getloadavg()[0]:.1f} at the start",
        "Software": ", ".join(versions),
        "Run": time.strftime("%Y-%m-%d") + (", quick" if arguments.quick else ""),
    }


def run(arguments: argparse.Namespace) -> int:
    started = time.monotonic()
    results = Results(conditions(arguments), [])
    # Each proxy needs a descriptor for each of 5,000 clients.
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    for name in [name for name in os.environ if name.startswith("PG")]:
        del os.environ[name]
    os.environ.update(PGSSLMODE="disable", PGGSSENCMODE="disable")
    for tool in (HERE / "tools").glob("*.cpp"):
        compiled(tool)
    with start_postgres() as server:
        bench = Bench(Rig(server), arguments.quick, arguments.rounds, arguments.only)
        bench.rig.need(HERE / "sql/schema.sql")
        for name in arguments.cases or CASES:
            for comparison in CASES[name](bench):
                if arguments.match in comparison.title:
                    results.rows.append(bench.compare(name, comparison))
                    print(report.progress(results.rows[-1]), flush=True)
                    results.save(arguments.json)
    if not results.rows:
        sys.exit(f"tests/bench/run: no title contains {arguments.match!r}")
    print(f"\n{report.summary(results.rows)}\n"
          f"Took {time.monotonic() - started:.0f} s. Saved in {arguments.json}")
    return int(any(row.errors for row in results.rows))


def render(files: list[str]) -> int:
    """Work that is in several files takes its figures from the last."""
    # Importing matplotlib takes a second, which a run need not pay.
    from . import chart

    if not files:
        sys.exit("usage: tests/bench/run render JSON...")
    try:
        runs = [Results.load(Path(file)) for file in files]
        rows = list({(row.case, row.title): row for each in runs for row in each.rows}.values())
        chart.draw(rows, ROOT / "docs/performance.svg")
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"tests/bench/run: cannot render {' '.join(files)}: {error}")
    page = ROOT / "docs/performance.md"
    tables = report.markdown(Results(runs[0].conditions, rows))
    text, found = _FIGURES.subn(lambda _: f"\n{tables}\n", page.read_text("utf-8"))
    if not found:
        sys.exit(f"tests/bench/run: {page} lacks the comments that mark the figures")
    page.write_text(text, "utf-8")
    return 0


if __name__ == "__main__":
    # Leaving through an exception stops the servers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    sys.exit(render(sys.argv[2:]) if sys.argv[1:2] == ["render"] else run(parse_arguments()))
