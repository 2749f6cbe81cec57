"""Pages of ORMs that never have two statements in flight."""

import functools
import random
import time
from typing import Iterable

from drivers.launch import SCHEMA, Program

from .. import goals
from ..compare import Bench, Comparison, Order
from ..results import PGFAN, Sample
from ..rig import Endpoint, Setup
from .common import MODES

_UNTIMED_REQUESTS = 5
_TIMED_REQUESTS = 4


def _requests(file: str, action: str, endpoint: Endpoint) -> Iterable[Sample]:
    accounts = random.Random(1).sample(range(1, 1001), _UNTIMED_REQUESTS + _TIMED_REQUESTS)
    with Program(file, endpoint.address) as program:
        # The other targets learn nothing, so one request is warm-up enough.
        for account in accounts[:_UNTIMED_REQUESTS if endpoint.target == PGFAN else 1]:
            program.ask(action, account)
        for account in accounts[_UNTIMED_REQUESTS:]:
            start = time.perf_counter()
            page = program.ask(action, account)
            yield Sample((time.perf_counter() - start) * 1e3, digest=str(hash(str(page))))


def _pages(bench: Bench, name: str, file: str, prepares: bool) -> Iterable[Comparison]:
    bench.rig.need(SCHEMA, delay=0.1)
    for mode in MODES:
        for action, detail in (("page", ""), ("page_with_lookup", " and a quick one")):
            yield Comparison(f"{name}, 3 reads of 100 ms{detail}, {mode}",
                             functools.partial(_requests, file, action),
                             [goals.speed_every_time(2.5)],
                             Setup(mode, pgfan={"fanout": {"read_ahead": True}}), rounds=1,
                             order=Order.SLEEPING_FRESH, prepares=prepares,
                             charted=(mode, action) == ("session", "page"))


def active_record(bench: Bench) -> Iterable[Comparison]:
    """an ActiveRecord page with read-ahead: requests 6 to 9, each for another account"""
    return _pages(bench, "ActiveRecord", "active_record_page.rb", prepares=True)


def django(bench: Bench) -> Iterable[Comparison]:
    """the same page in Django, which connects anew for each request"""
    return _pages(bench, "Django", "django_page.py", prepares=False)
