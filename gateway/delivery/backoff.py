"""How long to wait after failures."""

import random

from gateway.config.sections.delivery import Retry

_HURRIED_SECONDS = 0.25


class Backoff:
    """Half of each wait is certain and half is jitter, so that replicas do not retry in step."""

    def __init__(self, retry: Retry, *, hurried: bool = False) -> None:
        self.hurried = hurried
        self.longest = min(retry.max_seconds, _HURRIED_SECONDS) if hurried else retry.max_seconds
        self.shortest = min(retry.initial_seconds, self.longest)

    def after(self, failures: int) -> float:
        doublings = min(max(0, failures - 1), 64)
        return min(self.shortest * 2.0**doublings, self.longest) * random.uniform(0.5, 1)
