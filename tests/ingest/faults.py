"""Makes the gateway fail on chosen events, since no real event is known to do that."""

import os
import signal

from gateway.ingest.records import EventCleaner
from tests.support.events import ROOT

BREAKS, KILLS = "breaks_the_code", "kills_the_process"
"""The names of the jobs whose events do so."""

_real_clean = EventCleaner.clean


def faulty_clean(cleaner, body):
    if KILLS.encode() in body:
        os.kill(os.getpid(), signal.SIGKILL)
    if BREAKS.encode() in body:
        raise KeyError(body)
    return _real_clean(cleaner, body)


def faulty_environment(directory):
    """Variables under which each new Python process has these faults."""
    (directory / "sitecustomize.py").write_text(
        "from tests.ingest import faults\nfaults.EventCleaner.clean = faults.faulty_clean\n"
    )
    return {"PYTHONPATH": os.pathsep.join([str(directory), str(ROOT)])}
