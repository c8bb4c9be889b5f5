"""Which answers a command asks again after, and for how long."""

MAY_PASS = frozenset({408, 429, 500, 502, 503, 504})


def patience_seconds(was_reached: bool) -> float:
    """A URL that has never answered is more likely wrong than briefly down."""
    return 60 if was_reached else 3
