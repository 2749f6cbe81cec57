"""Each driver gets what it gets directly, and helpers answer wherever it pipelines."""

import re

import pytest

from drivers.launch import PROGRAMS, output_of, psql
from harness.pgfan import ROOT
from harness.postgres import PG_BIN
from harness.system import wait_until

READS = [f"select id, name, amount from {table} where account_id = 7 order by id"
         for table in ("users", "apps", "invoices")]

PIPELINING_ACTIONS = {
    "libpq_client.cpp": ["pipeline", "named", "transaction"],
    "psycopg_client.py": ["pipeline", "fetch_inside", "transaction"],
    "JdbcClient.java": ["pipeline", "transaction"],
    "ruby_pg_client.rb": ["pipeline", "named", "transaction"],
    "node_pg_client.mjs": ["pipeline", "simple", "named", "transaction"],
    "postgres_js_client.mjs": ["pipeline", "transaction"],
}

WAITING_ACTIONS = {
    "asyncpg_client.py": ["sequential", "cursor", "after_write"],
    "active_record_page.rb": ["page", "page_with_lookup", "after_write"],
    "django_page.py": ["page", "page_with_lookup", "after_write"],
}

# psycopg and JDBC switch to prepared statements after five runs.
RUNS_BEFORE_PREPARING = 4
RUNS_WHILE_SWITCHING = 3


@pytest.fixture
def proxy(create_tables, pgfan):
    """A pgfan whose helpers are connected already, so that a slow login cannot keep reads home."""
    create_tables(0.01)
    with pgfan.address.connect() as client:
        wait_until(lambda: client.batch("one_sync", READS).checked() and pgfan.helper_statements())
    return pgfan


def helped(proxy, work, runs=1):
    before = proxy.helper_statements()
    for _ in range(runs):
        work()
    return proxy.helper_statements() - before


@pytest.mark.parametrize("file", PIPELINING_ACTIONS)
def test_a_pipelining_driver_fans_out(file, proxy, start_twins):
    twins = start_twins(file, proxy)
    for action in PIPELINING_ACTIONS[file]:
        def work():
            twins.compare(action)

        assert helped(proxy, work, RUNS_BEFORE_PREPARING) > 0, f"{action}, at first"
        helped(proxy, work, RUNS_WHILE_SWITCHING)
        assert helped(proxy, work, 3) > 0, f"{action}, once prepared"
    assert twins.direct.ask("prepared", 0) not in (0, "0", "")
    for action in ("sequential", "after_write"):
        assert helped(proxy, lambda: twins.compare(action), 2) == 0, action


@pytest.mark.parametrize("file", WAITING_ACTIONS)
def test_a_driver_that_waits_for_each_reply_stays_home(file, proxy, start_twins):
    twins = start_twins(file, proxy)
    for action in WAITING_ACTIONS[file]:
        assert helped(proxy, lambda: twins.compare(action), 2) == 0, action


@pytest.mark.parametrize("arguments, script, fans_out", [
    pytest.param(["-c", "; ".join(READS)], "", True, id="command"),
    pytest.param([], r" \; ".join(READS) + ";", True, id="joined"),
    pytest.param([], "begin;\n" + r" \; ".join(READS) + ";\ncommit;", True, id="transaction"),
    pytest.param([], ";\n".join(READS) + ";\n\\d items\n\\copy accounts to stdout", False,
                 id="script"),
])
def test_psql(arguments, script, fans_out, proxy, db):
    expected = psql(db.address, *arguments, input=script)
    assert "invoice 3 of 7," in expected

    def work():
        assert psql(proxy.address, *arguments, input=script) == expected

    assert (helped(proxy, work, 2) > 0) == fans_out


@pytest.mark.parametrize("protocol", ["simple", "extended", "prepared"])
def test_pgbench(protocol, proxy, tmp_path):
    # pgbench cannot keep a pipeline's results, so each read fails unless it finds the right sum.
    reads = [f"select 1 / (sum(amount) = 3.75 * :account + 6)::int from {table} "
             "where account_id = :account" for table in ("users", "apps", "invoices")]
    if protocol == "simple":
        batch = r" \; ".join(reads) + ";\n"
    else:
        batch = "\\startpipeline\n" + ";\n".join(reads) + ";\n\\endpipeline\n"
    script = tmp_path / "script.sql"

    for text in (batch, f"begin;\n{batch}commit;\n"):
        script.write_text("\\set account random(1, 1000)\n" + text)

        def work():
            report = output_of(PG_BIN / "pgbench", "-n", "-M", protocol, "-c", 2, "-t", 4,
                               "--random-seed", 1, "-f", script, proxy.address.dsn)
            assert "processed: 8/8" in report

        assert helped(proxy, work) > 0, text


def test_the_manual_shows_lines_that_are_tested():
    programs = [{line.strip() for line in file.read_text().splitlines()}
                for file in PROGRAMS.iterdir() if file.is_file()]
    examples = re.findall(r"```(?:c|python|java|ruby|js)\n(.*?)```",
                          (ROOT / "docs/drivers.md").read_text(), re.DOTALL)
    assert len(examples) >= len(PIPELINING_ACTIONS)
    for example in examples:
        lines = {line.strip() for line in example.splitlines()}
        assert any(lines <= program for program in programs), example
