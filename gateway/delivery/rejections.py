"""Many refusals in a row, which a misconfigured proxy gives as readily as a catalog does."""

import time

MANY = 20


class RejectionStreak:
    """Counts since the target last showed that it takes events."""

    def __init__(self) -> None:
        self.began_at = 0.0
        """On the wall clock, as dead letters' times are."""
        self._first_job = ""
        self.end()

    @property
    def are_many(self) -> bool:
        return self._count >= MANY

    @property
    def seconds(self) -> float:
        return time.time() - self.began_at

    def add(self, job: str) -> None:
        if not self._count:
            self.began_at, self._first_job = time.time(), job
        self._count += 1
        self.spans_jobs |= job != self._first_job

    def end(self) -> None:
        self._count = 0
        self.spans_jobs: bool = False
        self.blames_target = False
        """Set once the streak's dead letters are queued again."""
