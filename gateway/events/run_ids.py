"""The UUID that stands for a run id that is none."""

import uuid

from gateway.events.codec import encode

# Backends know runs by the ids derived from this, so it must never change.
_RUN_IDS = uuid.UUID("6f1c0b0e-52d5-4f0b-9a57-3c8e1d7b4a92")


def derived_run_id(job_namespace: object, job_name: object, run_id: str) -> str:
    """Schedulers give one id to the runs of several jobs, so the job is part of it."""
    return str(uuid.uuid5(_RUN_IDS, encode([job_namespace, job_name, run_id]).decode()))
