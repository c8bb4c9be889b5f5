"""Whole runs of made-up jobs, and short descriptions of what a target gets of them."""

import uuid

from tests.support.events import facet, run_event
from tests.transform.rewrite.support import dataset

PEARS, JUICE, CIDER = (dataset("orchard", name) for name in ("pears", "juice", "cider"))


class Run:
    def __init__(self, job="press", number=0, parent=None, root=None, job_type=None, **kind):
        """`number` tells a job's runs apart, and is the second at which this one begins.

        `kind` has the other keys of the job's `jobType` facet.
        """
        self.id = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{job} {number}"))
        self.job, self._second = {"namespace": "orchard", "name": job}, number
        self._parent = parent and facet(
            **parent.reference, **({"root": root.reference} if root else {})
        )
        self._job_facets = (
            {"facets": {"jobType": facet(jobType=job_type, **kind)}} if job_type else {}
        )

    @property
    def reference(self):
        return {"run": {"runId": self.id}, "job": self.job}

    def event(self, event_type, inputs=(), outputs=(), after=0):
        job = self.job | self._job_facets
        event = run_event(number=self._second + after, event_type=event_type, job="")
        event["run"]["runId"] = self.id
        if self._parent:
            event["run"]["facets"]["parent"] = self._parent
        return event | {"job": job, "inputs": list(inputs), "outputs": list(outputs)}

    def whole(self, inputs=(PEARS,), outputs=(JUICE,), end="COMPLETE"):
        """As from Spark, which names the outputs only at the end."""
        return [self.event("START", inputs), self.event(end, inputs, outputs, after=1)]


def outline(events):
    return [f"{each['eventType']} {each['job']['name']}" for each in events]
