"""Statements that several cases use."""

MODES = ("session", "transaction")

POINT_READ = "select balance from balances where id = $1"


def sleeping_reads(*milliseconds: float) -> list[str]:
    """A different statement for each duration."""
    # pg_sleep rounds up to whole milliseconds, and would often make an exact 1 into 2.
    return [f"select balance as read_{n} from balances "
            f"where id = {n} and (select true from pg_sleep({(duration - 0.1) / 1000:.4f}))"
            for n, duration in enumerate(milliseconds, 1)]
