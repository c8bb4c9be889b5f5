import json
from functools import cache

import pytest
from hypothesis import strategies as st

from gateway.config.sections.ingest import Ingest, Redact
from gateway.ingest.records import EventCleaner
from gateway.ingest.refusal import Refusal
from tests.support.events import facet, run_event

SECRET = "FAKE-not-a-secret"


@cache
def cleaner(*, keys=(), patterns=(), enabled=True, **ingest):
    return EventCleaner(Ingest(**ingest), Redact(enabled=enabled, keys=keys, patterns=patterns))


def as_bytes(event):
    return event if isinstance(event, bytes) else json.dumps(event).encode()


def admit(event, **settings):
    return cleaner(**settings).clean(as_bytes(event))


def stored(event, **settings):
    return json.loads(admit(event, **settings).body)


def refusal(event, **settings):
    with pytest.raises(Refusal) as raised:
        admit(event, **settings)
    return raised.value


def holding(content, **event):
    """A well-formed event with the content inside a facet."""
    made = run_event(**event)
    made["run"]["facets"]["custom"] = facet(content=content)
    return made


def holding_raw(content):
    """The same, for bytes that `json.dumps` would not write."""
    return as_bytes(holding("PLACE")).replace(b'"PLACE"', content)


def content_of(event):
    return event["run"]["facets"]["custom"]["content"]


def without(event, key):
    return {name: value for name, value in event.items() if name != key}


def wide_event(job, size):
    """An event of about that many bytes, made large the way real ones are: by its columns."""
    column = b'{"name": "column_%07d", "type": "string"}'
    columns = b", ".join(column % number for number in range(size // (len(column % 0) + 2)))
    dataset = {"namespace": "s3://orchard", "name": "wide", "facets": {"schema": facet(fields=0)}}
    body = as_bytes(run_event(job, outputs=[dataset]))
    return body.replace(b'"fields": 0', b'"fields": [' + columns + b"]")


async def status_of(reader):
    """Read the head of the next response on a raw connection."""
    return int((await reader.readuntil(b"\r\n\r\n")).split()[1])


_BODY = as_bytes(run_event())
_SPLINTERS = st.binary(max_size=3) | st.sampled_from(
    [b"NaN", b"\\ud800", b"\\u0000", b"null", b"1e999", b'"', b"\\", b"[", b"}", b"\xed\xa0\x80"]
)
damaged_bodies = st.binary(max_size=40) | st.builds(
    lambda at, cut, splinter: _BODY[:at] + splinter + _BODY[at + cut :],
    st.integers(0, len(_BODY)),
    st.integers(0, 3),
    _SPLINTERS,
)
