"""Unchanged ActiveRecord and Django programs come to be served from guesses."""

import pytest

from harness.system import wait_until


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

    # On a busy machine the first read can also end before a helper is ready for a guess.
    def is_served_from_guesses():
        before = proxy.metric("pgfan_guesses_served_total")
        twins.compare(action)
        return proxy.metric("pgfan_guesses_served_total") - before >= 2

    for _ in range(3):
        wait_until(is_served_from_guesses, "a page of guesses")
    assert twins.compare("after_write").count("changed") == 9
