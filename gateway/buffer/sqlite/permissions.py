"""Keeps other users out of the buffer: events hold SQL, and whatever redaction missed."""

import stat
from contextlib import suppress
from pathlib import Path

import structlog

log = structlog.get_logger()

# The directory may hold other files too, such as a file target's.
_OUR_FILES = ("buffer.db*", "buffer.lock", "learned.db*", "filesets-*")


def make_private(directory: Path) -> None:
    """Mend what an earlier release, a restore or a volume's mount has left open."""
    # The group keeps the directory, for a volume's fsGroup and for a file target's readers.
    # One that is shared like /tmp, or is another user's, stays as it is: the files need no help.
    mode = stat.S_IMODE(directory.stat().st_mode)
    if not mode & stat.S_ISVTX:
        with suppress(OSError):
            directory.chmod(mode & ~stat.S_IRWXO)
    for file in (file for pattern in _OUR_FILES for file in directory.glob(pattern)):
        try:
            file.chmod(0o600)
        except OSError as error:
            if file.stat().st_mode & stat.S_IROTH:
                log.warning("other users can read this file", file=str(file), problem=str(error))
