"""pgfan explain tells what would fan out and why the rest would not, and runs nothing."""

import subprocess

import pytest

from harness.pgfan import PGFAN_BIN
from harness.system import PATIENCE

SCHEMA = """
create table users as select 1 as id;
create sequence calls;
create function unlabelled() returns bigint language sql as $$ select nextval('calls') $$;
create view report as select unlabelled();
create view recent as select now();
"""


@pytest.fixture
def explain(db):
    db.setup(SCHEMA)

    def run(sql, *arguments, upstream=db.address):
        return subprocess.run([PGFAN_BIN, "explain", "--upstream", upstream.dsn, *arguments],
                              input=sql, capture_output=True, text=True, timeout=PATIENCE)
    return run


def test_it_prints_waves_and_cures_and_runs_nothing(explain, direct):
    done = explain("select * from users where id = 1;\n-- a comment\nselect count(*)\nfrom users;\n"
                   "table report;\ndelete from users;\nselect 'secret';")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        "wave 1: 2 reads, 2 at a time",
        "  line 1: select * from users where id = ?",
        "  line 3: select count(*) from users",
        "barrier: view report calls unlabelled(), which is VOLATILE; declare it STABLE if it only"
        " reads",
        "  line 5: table report",
        "barrier: the statement changes rows",
        "  line 6: delete from users",
        "on home: a read with no other beside it",
        "  line 7: select ?",
        "",
        "2 of 5 statements can run side by side.",
    ]
    assert direct.rows("select is_called, id from calls, users") == [("f", "1")]


@pytest.mark.parametrize("sql, said", [
    ("begin; set app.a = 1; table users; table users; commit", "2 of 5"),
    ("begin; delete from users; table users; table users; commit", "0 of 5"),
    ("begin; delete from users; commit; table users; table users", "2 of 5"),
    ("begin; savepoint s; delete from users; rollback to s; table users; table users", "0 of 6"),
    ("begin isolation level serializable; table users; table users", "SERIALIZABLE"),
    ("begin; table users; table recent", "call now() in the statement itself"),
    ("table nothing; selec 1", "uses nothing, which is temporary or does not exist"),
])
def test_where_a_statement_stands_counts_too(explain, sql, said):
    assert said in explain(sql).stdout


def test_it_follows_the_config_and_reads_a_file(explain, tmp_path):
    config, script = tmp_path / "pgfan.toml", tmp_path / "page.sql"
    config.write_text('[fanout]\nmax_per_client = 2\nsafe_functions = ["unlabelled"]\n')
    script.write_bytes("\ufeff".encode() + b"table report;\r\n" * 3)
    assert "wave 1: 3 reads, 2 at a time" in explain("", "--config", config, script).stdout


@pytest.mark.parametrize("sql, cause", [("select 'open", "open quote"), ("-- a", "no SQL")])
def test_bad_input_is_named(explain, sql, cause):
    done = explain(sql)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


def test_a_refused_login_does_not_show_the_password(explain, db):
    done = explain("select 1", upstream=db.address.but(password="not-this-one"))
    assert done.returncode == 1
    assert "password authentication failed" in done.stderr
    assert "not-this-one" not in done.stderr
