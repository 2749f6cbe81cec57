"""Guesses at the reads that follow a slow one, for clients that never pipeline."""

import itertools
import random
import time

import pytest

from harness import wire
from harness.system import stays, wait_until

TABLES = ("users", "apps", "invoices")
SCHEMA = "".join(
    f"create table {table} as select g as account, '{table} ' || g as name "
    "from generate_series(100, 199) g;" for table in TABLES) + """
create view all_apps as table apps;
create function rename_apps() returns void language sql as $$ update apps set name = 'new' $$;
create function rename_somehow() returns void language plpgsql
  as $$ begin execute 'update ap' || 'ps set name = ''new'''; end $$;
create table requests (n int);
create function on_request() returns trigger language plpgsql
  as $$ begin perform rename_apps(); return new; end $$;
create trigger t before insert on requests for each row execute function on_request();
"""


class Site:
    """Serves a page of three slow reads, which wait at keys 0, 1 and 2 of the gate."""

    def __init__(self, pgfan, gate, inline=False, column="name"):
        self.pgfan, self.gate, self.inline, self.column = pgfan, gate, inline, column
        self.accounts = itertools.count(100)

    def sql(self, step):
        return (f"select {self.column} from {TABLES[step]} where account = $1 "
                f"and (select gate({step}) from pg_sleep(0.03))")

    def request(self, step, account):
        sql = self.sql(step)
        if self.inline:
            return wire.query(sql.replace("$1", str(account)))
        return wire.statement(sql, [account]) + wire.SYNC

    def ask(self, client, step, account):
        return client.exchange(self.request(step, account))

    def learn(self, **startup):
        """Each request comes on a new connection, as Django's do."""
        self.gate.open()
        for account in itertools.islice(self.accounts, 5):
            with self.pgfan.connect(**startup) as client:
                for step in range(3):
                    self.ask(client, step, account).checked()
        self.pgfan.await_metric("pgfan_backends", 0, state="helper")
        self.gate.close()

    def begin_page(self, client):
        """Asks for the first read, and returns the account once both guesses have finished."""
        account = next(self.accounts)
        self.gate.close()
        client.send(self.request(0, account))
        self.gate.await_keys(0, 1, 2)
        self.gate.open(1, 2)
        self.gate.await_keys(0)
        self.gate.open()
        client.until_ready().checked()
        return account

    def served(self):
        return self.pgfan.metric("pgfan_guesses_served_total")


@pytest.fixture
def start_site(start_pgfan, mode, db, gate):
    db.setup(SCHEMA)

    def start(inline=False, column="name", **fanout):
        # A gap that a loaded test machine cannot miss.
        pgfan = start_pgfan(fanout={"read_ahead": True, "read_ahead_gap": "5s", **fanout})
        return Site(pgfan, gate, inline, column)

    return start


@pytest.fixture
def site(start_site):
    learnt = start_site()
    learnt.learn()
    return learnt


@pytest.mark.threads
@pytest.mark.parametrize("inline", [False, True], ids=["parameters", "inline"])
def test_a_learnt_page_runs_as_a_wave(start_site, direct, inline):
    site = start_site(inline)
    site.learn()
    before = site.served()
    client = site.pgfan.connect()
    account = site.begin_page(client)
    expected = [site.ask(direct, step, account) for step in (1, 2)]
    site.gate.close()
    assert [site.ask(client, step, account) for step in (1, 2)] == expected
    site.pgfan.await_metric("pgfan_guesses_served_total", before + 2)


def assert_no_guess(site, client):
    client.send(site.request(0, 150))
    site.gate.await_keys(0)
    stays(lambda: site.gate.keys() == [0], "no guess starts")
    site.gate.open()
    client.until_ready().checked()


def test_it_is_off_by_default_and_can_be_set_by_rule(start_site):
    site = start_site(read_ahead=None, rules=[{"application_name": "web", "read_ahead": True}])
    site.learn(application_name="web")
    assert_no_guess(site, site.pgfan.connect())
    site.begin_page(site.pgfan.connect(application_name="web"))


def test_guesses_count_against_the_clients_cap(site):
    client = site.pgfan.connect()
    client.run("set pgfan.max_fanout = 2")
    client.send(site.request(0, 150))
    site.gate.await_keys(0, 1)
    stays(lambda: site.gate.keys() == [0, 1], "one guess runs")
    site.gate.open()
    assert client.until_ready().column == ["users 150"]


def test_guesses_use_only_spare_helpers(site):
    site.pgfan.reload({"pool": {"max_helpers": 0}})
    assert_no_guess(site, site.pgfan.connect())


@pytest.mark.parametrize("change", ["value", "format", "type", "text"])
def test_a_different_question_gets_its_own_answer(site, direct, change):
    client = site.pgfan.connect()
    account = site.begin_page(client)
    guessed, sql = site.request(1, account), site.sql(1)
    old, new = {
        "value": (wire.bind([account]), wire.bind([account + 1])),
        "format": (wire.bind([account]), wire.bind([account], result_formats=[1])),
        "type": (wire.parse(sql), wire.parse(sql, types=[25])),
        "text": (b"select name", b"select 1234"),
    }[change]
    request = guessed.replace(old, new)
    assert client.exchange(request) == direct.exchange(request) != direct.exchange(guessed)


def test_a_guess_is_served_once(site, db):
    client = site.pgfan.connect()
    account = site.begin_page(client)
    assert site.ask(client, 1, account).column == [f"apps {account}"]
    db.setup("update apps set name = 'new'")
    assert site.ask(client, 1, account).column == ["new"]


def test_a_guess_is_for_one_client_only(site, db):
    account = site.begin_page(site.pgfan.connect())
    db.setup("update apps set name = 'new'")
    assert site.ask(site.pgfan.connect(), 1, account).column == ["new"]


@pytest.mark.parametrize("before", ["an unforeseen read", "a read out of turn"])
def test_no_answer_is_older_than_the_one_before_it(site, db, before):
    client = site.pgfan.connect()
    account = site.begin_page(client)
    db.setup("".join(f"update {table} set name = 'new';" for table in TABLES))
    if before == "an unforeseen read":
        client.run("select name from users")
    else:
        site.ask(client, 2, account)
    assert site.ask(client, 1, account).column == ["new"]


def test_guesses_run_in_the_clients_settings(start_site):
    site = start_site(column="current_setting('app.tenant')")
    site.learn(options="-c app.tenant=teacher")
    client = site.pgfan.connect(options="-c app.tenant=pupil")
    account = site.begin_page(client)
    assert site.ask(client, 1, account).column == ["pupil"]
    client.run("set app.tenant = changed")
    assert site.ask(client, 2, account).column == ["changed"]


def test_the_clients_own_write_is_seen(site):
    client = site.pgfan.connect()
    account = site.begin_page(client)
    client.run("begin; update apps set name = 'new'")
    assert site.ask(client, 1, account).column == ["new"]


@pytest.mark.threads
@pytest.mark.parametrize("write", [
    "update apps set name = 'new'", "update all_apps set name = 'new'", "select rename_apps()",
    "select rename_somehow()", "insert into requests values (1)",
    "drop view all_apps; alter table apps alter name type text using 'new'"])
def test_a_write_acknowledged_to_another_client_is_seen(site, write):
    client, writer = site.pgfan.connect(), site.pgfan.connect()
    account = site.begin_page(client)
    writer.run(write)
    assert site.ask(client, 1, account).column == ["new"]
    assert site.pgfan.metric("pgfan_guesses_dropped_total") > 0


def test_a_write_that_began_before_the_guess_and_commits_after_it_is_seen(site):
    client, writer = site.pgfan.connect(), site.pgfan.connect()
    writer.run("begin; update apps set name = 'new'")
    account = site.begin_page(client)
    writer.run("commit")
    assert site.ask(client, 1, account).column == ["new"]


def test_a_write_to_another_table_drops_nothing(site):
    client, writer = site.pgfan.connect(), site.pgfan.connect()
    write = "update users set name = name"
    writer.run(write)
    account = site.begin_page(client)
    writer.run(write)
    site.gate.close()
    assert site.ask(client, 1, account).column == [f"apps {account}"]


@pytest.mark.parametrize("limit, reason", [("read_ahead_gap", "gap"),
                                           ("read_ahead_max_age", "age")])
def test_an_unclaimed_guess_expires(start_site, db, limit, reason):
    site = start_site(**{limit: "600ms"})
    site.learn()
    client = site.pgfan.connect()
    account = site.begin_page(client)
    db.setup("update apps set name = 'new'")
    time.sleep(0.7)
    assert site.ask(client, 1, account).column == ["new"]
    assert site.pgfan.metric("pgfan_guesses_dropped_total", reason=reason) > 0


def test_a_wrong_guess_is_cancelled_at_once(site):
    client = site.pgfan.connect()
    client.send(site.request(0, 150))
    site.gate.await_keys(0, 1, 2)
    site.gate.open(0)
    client.until_ready()
    client.run("select 'something else'")
    site.gate.await_keys()


def test_no_error_is_served_from_a_guess(start_site, db):
    site = start_site(column="1 / length(name)")
    site.learn()
    db.setup("update apps set name = ''")
    client = site.pgfan.connect()
    client.send(site.request(0, 150))
    site.gate.pid(1)
    site.gate.open(1, 2)
    wait_until(lambda: site.gate.keys() == [0])
    site.gate.open()
    client.until_ready()
    db.setup("update apps set name = 'x'")
    assert site.ask(client, 1, 150).column == ["1"]


def test_a_bare_sleep_starts_no_guess(start_site):
    site = start_site()
    site.gate.open()
    client = site.pgfan.connect()
    for _ in range(7):
        client.run("select pg_sleep(0.05)")
        client.run("select count(*) from apps, pg_sleep(0.03)")
        client.run("set work_mem = '5MB'")
    assert site.pgfan.metric("pgfan_guesses_started_total") == 0


def test_random_queries_cause_little_extra_work(start_site):
    pgfan = start_site().pgfan
    client, rng, count = pgfan.connect(), random.Random(1), 300
    for _ in range(count):
        table, account = rng.choice(TABLES), rng.randrange(100, 200)
        assert client.value(f"select name from {table}, pg_sleep(0.012) "
                            f"where account = {account}") == f"{table} {account}"
    assert pgfan.metric("pgfan_guesses_started_total") < count * 0.05


def test_a_guess_sees_a_write_that_began_before_read_ahead_was_turned_on(start_pgfan, db, gate):
    db.setup(SCHEMA)
    pgfan = start_pgfan()
    writer = pgfan.connect()
    writer.run("begin; update apps set name = 'new'")
    pgfan.reload({"fanout": {"read_ahead": True, "read_ahead_gap": "5s"}})
    site = Site(pgfan, gate)
    site.learn()
    reader = pgfan.connect()
    account = site.begin_page(reader)
    writer.run("commit")
    assert site.ask(reader, 1, account).column == ["new"]


def test_a_trigger_that_the_server_skips_starts_no_guess(site):
    client = site.pgfan.connect()
    client.send(wire.statement("select 1 / 0"), wire.FLUSH)
    client.until("E")
    assert site.ask(client, 0, 150).kinds == "Z"


@pytest.mark.parametrize("column", ["count_requests()", "pg_relation_size('requests')"])
def test_a_read_whose_tables_are_not_all_known_is_not_guessed(start_site, db, column):
    db.setup("create function count_requests() returns int stable language plpgsql as $$ declare "
             "n int; begin execute 'select count(*) from requests' into n; return n; end $$")
    site = start_site(column=column, safe_functions=["gate", "count_requests"])
    site.learn()
    assert_no_guess(site, site.pgfan.connect())
