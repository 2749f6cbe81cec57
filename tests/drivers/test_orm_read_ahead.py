"""Unchanged ActiveRecord and Django programs are served from guesses after five requests."""

import pytest


@pytest.mark.parametrize("action", ["page", "page_with_lookup"])
@pytest.mark.parametrize("file", ["active_record_page.rb", "django_page.py"])
def test_the_later_reads_of_a_page_are_guessed(file, action, mode, create_tables, start_pgfan,
                                               start_twins):
    create_tables(0.03)
    # On a busy machine the program can pause for longer than the default gap.
    proxy = start_pgfan(fanout={"read_ahead": True, "read_ahead_gap": "2s", "min_gain": None})
    twins = start_twins(file, proxy)
    for _ in range(5):
        twins.compare(action)
    for request in range(6, 9):
        before = proxy.metric("pgfan_guesses_served_total")
        twins.compare(action)
        assert proxy.metric("pgfan_guesses_served_total") - before >= 2, f"request {request}"
    assert twins.compare("after_write").count("changed") == 9
