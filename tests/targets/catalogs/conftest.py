import json

import pytest

from gateway.targets.registry import make_adapter, open_sender, probe
from tests.standins.datazone import KEY_ID, SECRET, DataZone
from tests.standins.google import Google
from tests.support.events import run_event
from tests.targets.adapting import target_of


@pytest.fixture
def aws_keys(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)


@pytest.fixture(params=[DataZone, Google])
async def cloud(request, backend, aws_keys):
    return await backend(request.param)


@pytest.fixture
async def sending():
    """`sending(server, **settings)` is a function that makes one attempt at a job's event."""
    senders = []

    def open_one(server, **settings):
        target = target_of(**server.target(**settings))
        senders.append(sender := open_sender(target, make_adapter(target, None)))
        return lambda job="press": sender.send(json.dumps(run_event(job)).encode(), job, None)

    yield open_one
    for each in senders:
        await each.close()


@pytest.fixture
def probing():
    def probe_one(server, **settings):
        target = target_of(**server.target(**settings))
        return probe(target, make_adapter(target, None))

    return probe_one
