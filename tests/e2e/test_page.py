"""The status page, in a real browser."""

import json
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from harness import wire
from harness.system import wait_until


@pytest.fixture
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "disable-gpu", "disable-quic", "disable-dev-shm-usage", "no-first-run",
                 "disable-background-networking", "disable-component-update", "disable-sync",
                 "no-proxy-server", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                 "window-size=1200,900", *(["no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(f"--{flag}")
    options.ignore_local_proxy_environment_variables()
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as chrome:
        yield chrome


def status(proxy):
    return json.loads(proxy.get("/batches.json")[1])


def test_the_page_draws_a_wave_and_keeps_text_as_text(db, start_pgfan, gate, browser):
    markup = "<img src=x onerror=alert(1)>"
    db.setup("create table t (note text)")
    proxy = start_pgfan()
    browser.get(f"http://127.0.0.1:{proxy.metrics_port}/")

    def texts(selector):
        return browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    wait_until(lambda: "None yet" in texts("#batches")[0])
    client = proxy.connect()
    readies = client.start("many_syncs", [
        "insert into t values ('private')",
        f'select 1 as "{markup}" where gate(0) and pg_sleep(0.1) is not null',
        "select 2 where gate(1) and pg_sleep(0.05) is not null"])
    gate.await_keys(0, 1)
    gate.open()
    client.until_ready(readies)

    shapes = wait_until(lambda: texts(".statement code"), "the page to refresh")
    assert len(shapes) == 2 and markup in shapes[0] and not texts("img")
    assert texts(".statement .faint") == ["home", "helper 1"]
    head, helper = browser.execute_script(
        "return [...document.querySelectorAll('.running')].map(e => e.getBoundingClientRect())")
    assert head["left"] <= helper["left"] < head["right"]
    assert texts(".batch .saved")
    assert "write" in texts("#stayed-home td")
    assert texts("#pools td")[:3] == [db.name, "app", "1"]
    assert "private" not in browser.page_source
    assert browser.get_log("browser") == []

    proxy.stop()
    wait_until(lambda: texts("#state") == ["pgfan is not answering"])


def test_a_bar_is_as_long_as_its_statement_ran(start_pgfan):
    proxy = start_pgfan()
    proxy.connect().batch("one_sync", ["select pg_sleep(0.3)", "select pg_sleep(0.2)"])
    [batch] = wait_until(lambda: status(proxy)["batches"])
    for bar, least in zip(batch["statements"], [300, 200], strict=True):
        assert bar["arrived_ms"] <= bar["started_ms"]
        assert bar["started_ms"] + least <= bar["finished_ms"] <= bar["delivered_ms"]


def test_no_value_reaches_the_page(db, start_pgfan):
    db.setup("create table t (note text)")
    proxy = start_pgfan()
    statements = [
        "select pg_sleep(0.03), 'private', E'priv\\'private', $x$private$x$, U&'private', 987654",
        "select 1 /* private */ -- private",
        "insert into t values ('private')",
        "do $$ begin perform 'private'; end $$",
        "comment on table t is 'private'",
        "set app.token = 'private'",
        "set app.token = private",
        b"select 1 as \"\xff\", 'private",
    ]
    client = proxy.connect()
    client.exchange(wire.statement("select $1::text", ["private"]),
                    *map(wire.statement, statements), wire.SYNC)
    found = wait_until(lambda: status(proxy)["batches"] and status(proxy))
    shown = [row.get("explanation", "") + row["shape"]
             for row in found["batches"][0]["statements"] + found["stayed_home"]]
    assert any("insert into t" in text for text in shown)
    assert not [text for text in shown if "private" in text or "987654" in text]


def test_the_history_is_bounded_and_skips_quick_batches(start_pgfan):
    proxy = start_pgfan()
    client = proxy.connect()
    for number in range(55):
        client.batch("one_sync", [f"select pg_sleep(0.025) as n{number}", "select 1"])
    client.batch("one_sync", ["select pg_sleep(0.025) as wide"] + ["select 1"] * 200)
    wait_until(lambda: "wide" in status(proxy)["batches"][0]["statements"][0]["shape"])
    newest, *older = status(proxy)["batches"]
    assert len(newest["statements"]) == 64
    assert [batch["statements"][0]["shape"].split()[-1] for batch in older] == [
        f"n{number}" for number in range(54, 5, -1)]

    for _ in range(5):
        client.batch("one_sync", ["select 1", "select 2"])
    found = status(proxy)
    assert all(batch["took_ms"] >= found["slow_ms"] for batch in found["batches"])
