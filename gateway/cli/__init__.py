"""The command line, which starts at `main`. A command's module is imported when it is wanted."""

import atexit
import gc
import io
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from gateway.cli.root import commands

# A progress bar hides it.
_SHOW_CURSOR = b"\x1b[?25h"


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names come in any script, whatever the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGINT, _interrupt)
    # Most of a command's time goes to imports, whose objects all stay: collecting finds nothing,
    # neither meanwhile nor at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    commands(prog_name="lineage-gateway")


def _interrupt(*_: object) -> NoReturn:
    """Leave at once: no command holds anything unsaved, and `serve` sets its own handler.

    asyncio's handler would not end a read from stdin, and a KeyboardInterrupt that lands in a
    library's task or finalizer is printed with a traceback.
    """
    with suppress(OSError):
        os.write(2, (_SHOW_CURSOR if os.isatty(2) else b"") + b"\nAborted!\n")
    os._exit(1)
