"""Short runs of the differential tester."""

import pytest

from differential.generator import Profile
from differential.runner import Runner

BATCHES = 600


def run(postgres, profile, first_seed, batches=BATCHES):
    with Runner(postgres, profile) as runner:
        for seed, difference in runner.run(first_seed, batches):
            pytest.fail(f"seed {seed} differs:\n{runner.minimise(difference)}", pytrace=False)
        return runner.pgfan.metrics(), runner.moved_sessions


@pytest.mark.parametrize("first_seed", [pytest.param(1, marks=pytest.mark.threads), 101])
def test_every_message_equals_a_direct_connections(postgres, mode, first_seed):
    metrics, moved_sessions = run(postgres, Profile(mode), first_seed)
    assert metrics["pgfan_helper_statements_total"] > BATCHES / 10
    assert (moved_sessions > 0) == (mode == "transaction")


def test_read_ahead_changes_no_message(postgres, mode):
    metrics, _ = run(postgres, Profile(mode, read_ahead=True), 201, BATCHES // 2)
    assert metrics["pgfan_guesses_served_total"] > 0


def test_group_commit_changes_no_message(postgres, mode):
    metrics, _ = run(postgres, Profile(mode, group_commit=True), 301, BATCHES // 2)
    assert metrics["pgfan_grouped_writes_total"] > 0
