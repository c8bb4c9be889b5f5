"""The part of a partition that is meant for a target."""

from gateway.buffer.kafka.records import Registration

NO_END = 2**62


class OffsetRanges:
    def __init__(self, gaps: list[tuple[int, int]]) -> None:
        self.gaps = gaps
        """Ranges of offsets that are not the target's; they do not overlap."""

    @classmethod
    def while_configured(cls, registration: Registration, partition: int) -> "OffsetRanges":
        """For the replica that delivers, whose checkpoint already says where to begin."""
        return cls([(left[partition], back[partition]) for left, back in registration.absences])

    @classmethod
    def whole(cls, registration: Registration, partition: int, configured: bool) -> "OffsetRanges":
        offsets = cls.while_configured(registration, partition)
        offsets.gaps.append((0, registration.starts[partition]))
        if registration.removed_at and not configured:
            offsets.gaps.append((registration.removed_at[partition], NO_END))
        return offsets

    def __contains__(self, offset: int) -> bool:
        return not self.gaps or not any(first <= offset < stop for first, stop in self.gaps)

    def count(self, start: int, stop: int) -> int:
        """How many of the offsets from `start` to before `stop` are the target's."""
        left_out = sum(max(0, min(stop, back) - max(start, left)) for left, back in self.gaps)
        return max(0, stop - start - left_out)

    def first(self, start: int) -> int:
        """The target's first offset from `start` on."""
        for left, back in sorted(self.gaps):
            if left <= start < back:
                start = back
        return start
