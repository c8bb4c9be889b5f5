"""How much of its disk a file target may take."""

import shutil
import sys
from pathlib import Path

NEARLY_FULL = "the disk is nearly full; move old files away, or set max_files"
_MOST_SPARED = 1024**3


def room_in(directory: Path) -> int:
    """Return the bytes that a target without `max_files` may still write there.

    Files that are never deleted fill any disk in the end, and the buffer is often on the same one.
    They stop short, so that the gateway still takes events and delivers to its other targets.
    """
    disk = shutil.disk_usage(directory)
    if not disk.total:  # a file system that reports no size, as mounted buckets do
        return sys.maxsize
    return max(0, disk.free - min(disk.total // 10, _MOST_SPARED))
