import gzip
import io
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.cli.documents import InputEvent, Unreadable, split

EVENTS = [{"job": {"name": name}, "inputs": [{"name": "a"}, {}]} for name in ("梨 }{", 'b"]', "c")]
LINES = [json.dumps(event, ensure_ascii=False) for event in EVENTS]
A, B, C = LINES


def read(content):
    raw = content if isinstance(content, bytes) else content.encode()
    found = list(split(io.BufferedReader(io.BytesIO(raw)), "f"))
    problems = [f"{each.place}: {each.problem}" for each in found if isinstance(each, Unreadable)]
    return [each.body for each in found if isinstance(each, InputEvent)], problems


LAYOUTS = {
    "lines": "\n".join(LINES) + "\n",
    "no last newline": "\n".join(LINES),
    "blank lines": "\n\n" + "\n \t\n".join(LINES) + "\n\n",
    "run together": "".join(LINES),
    "array": json.dumps(EVENTS),
    "pretty array": json.dumps(EVENTS, indent="\t"),
    "unindented array": json.dumps(EVENTS, indent=0),
    "arrays one after another": f"[{A}]\n[]\n[{B},{C},]",
    "pretty documents": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    "joined files with marks": "\n\ufeff".join(LINES) + "\x1a",
    "json-seq": "".join(f"\x1e{line}\n" for line in LINES),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_events_however_it_was_saved(layout):
    for newline in ("\n", "\r\n", "\r"):
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"):
            raw = LAYOUTS[layout].replace("\n", newline).encode(encoding)
            for content in (raw, gzip.compress(raw)):
                bodies, problems = read(content)
                assert (list(map(json.loads, bodies)), problems) == (EVENTS, [])


def test_an_events_text_is_not_touched():
    text = b'{"a": NaN, "a": -Infinity,  "n": %s, "f": 1.10e999, "s": "\\ud800\x00\t\xff"}' % (
        b"9" * 5000
    )
    assert read(b"[" + text + b"]") == ([text], [])


def test_a_lone_surrogate_in_utf16_becomes_its_escape():
    assert read('{"s":"\ud800"}'.encode("utf-16", "surrogatepass")) == ([b'{"s":"\\ud800"}'], [])


def test_a_line_that_is_cut_off_anywhere_costs_only_that_line():
    for length in range(1, len(B)):
        bodies, [problem] = read(f"{A}\n{B[:length]}\n{C}\n{A}\n")
        assert bodies == [A.encode(), C.encode(), A.encode()]
        assert problem.startswith("f line 2: not JSON")


@pytest.mark.parametrize(
    ("content", "good", "problem"),
    [
        (f'{A}\n\n{{"a": 1,, }}\n{C}', 2, "f line 3: not JSON: expecting property name"),
        (f'{A}\n{{"a": [\n{C}\n', 2, "f line 2: not JSON: the event is cut off"),
        (f"Events of May\n\n{A}", 1, "f line 1: not JSON: an event starts with {"),
        (f"[INFO] started\n{A}", 1, "f line 1, item 1: not JSON"),
        (f"[{A}, 7, {C}]", 2, "f line 1, item 2: not an event"),
        (f"[{A},\n{B}", 2, "f: the array has no closing ]"),
        (f"[{A}, {{oops}}, {C}]", 1, "skipped from there to the end of line 1"),
        (f'{{\n  "a": {{\n    oops\n  }}\n}}\n{C}', 1, "line 3, column 5; skipped from there to"),
        (f'[\n  {{\n    "a": ?,\n    "b": [\n      {{}}]\n  }},\n  {C}\n]', 1, "end of line 6"),
        ('{"a":' + "[" * 100_000 + f"\n{C}", 1, "nested too deeply"),
        (f"{A}\n{B}".encode("utf-16")[:-1], 1, "not valid UTF-16"),
        (gzip.compress(f"{A}\n".encode())[:-4], 1, "not valid gzip"),
    ],
    ids=range(12),
)
def test_a_fault_is_named_once_and_the_events_around_it_are_kept(content, good, problem):
    bodies, [reported] = read(content)
    assert len(bodies) == good
    assert problem in reported


def test_an_event_is_yielded_before_the_next_line_is_written():
    reader, writer = os.pipe()
    with open(reader, "rb") as stream, open(writer, "wb", buffering=0) as pipe:  # noqa: PTH123
        documents = split(stream, "f")
        for number, line in enumerate(LINES, 1):
            pipe.write(f"{line}\n".encode())
            assert next(documents) == InputEvent(f"f line {number}", line.encode())


@given(st.binary() | st.text('{}[]",:\\ \n\r1a').map(str.encode))
def test_any_bytes_end_in_objects_or_problems(content):
    bodies, _ = read(content)
    for body in bodies:
        assert isinstance(json.loads(body.decode(errors="replace"), strict=False), dict)
