"""Splits a batch into its events without judging any, so that a bad one fails alone."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec

from gateway.ingest import parsing
from gateway.ingest.reasons import Repair
from gateway.ingest.refusal import Reason, Refusal

# Each skips whole strings, and ends on the next mark that matters in or between elements.
_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"[^"]*+")*+[\[\]{}]')
_TO_BRACKET_OR_COMMA = re.compile(rb'(?:[^"\[\]{},]++|"[^"]*+")*+[\[\]{},]')


def split_batch(body: bytes, limit: int, repairs: Counter[str], *, strict: bool) -> list[bytes]:
    """Return each element's own bytes. Only a fault of the array itself raises `Refusal`."""
    encoding = json.detect_encoding(body)
    if encoding != "utf-8":
        repairs[Repair.ENCODING] += 1
        # What is not valid text stays as it is, to count against its own event.
        errors = "surrogateescape" if encoding == "utf-8-sig" else "surrogatepass"
        body = parsing.as_text(body, encoding, errors).encode("utf-8", errors)
    if strict:
        parsing.refuse_repairs(repairs)
    items = _elements(body, limit + 1)
    if len(items) > limit:
        raise Refusal(
            Reason.TOO_LARGE, f"the batch has more than server.max_batch_events ({limit}) events"
        )
    return items


def _elements(body: bytes, most: int) -> list[bytes]:
    try:
        slots = _slots_decoder(most).decode(body)
    except msgspec.ValidationError:
        raise Refusal(
            Reason.INVALID_EVENT, "a batch must be a JSON array; send one event to /api/v1/lineage"
        ) from None
    except (ValueError, RecursionError) as error:
        if not body.lstrip().startswith(b"["):
            raise parsing.malformed(body, str(error)) from None
        return list(islice(_split_by_brackets(body.strip()), most))
    return [bytes(item) for item in msgspec.structs.astuple(slots) if item is not None]


@lru_cache(maxsize=2)
def _slots_decoder(count: int) -> msgspec.json.Decoder[Any]:
    # Unlike a list, a struct skips surplus elements, so millions of them cost no memory.
    fields = [(f"slot{index}", msgspec.Raw, None) for index in range(count)]
    return msgspec.json.Decoder(msgspec.defstruct("Slots", fields, array_like=True))


def _split_by_brackets(array: bytes) -> Iterator[bytes]:
    """For an array with an element that msgspec refuses: it is the slower way."""
    masked, most = parsing.mask_escapes(array), parsing.most_containers(array)
    start = at = depth = 1
    containers = 0
    while found := (_TO_BRACKET if depth > 1 else _TO_BRACKET_OR_COMMA).match(masked, at):
        at = found.end()
        mark = masked[at - 1 : at]
        if mark in b"[{":
            if depth == 1 and array[start : at - 1].strip():
                raise parsing.malformed(array, "a comma is missing between two events")
            depth, containers = depth + 1, containers + 1
            if containers > most:
                raise Refusal(Reason.TOO_LARGE, f"the batch has over {most} objects and arrays")
        elif depth > 1:
            depth -= 1
        else:
            element, start = array[start : at - 1].strip(), at
            if not element or mark == b"}":
                raise parsing.malformed(array, f"a stray comma or brace near byte {at}")
            yield element
            if mark == b"]":
                if at < len(array):
                    raise parsing.malformed(array, "trailing characters follow the array")
                return
    if depth > parsing.MAX_DEPTH:
        raise parsing.too_deep()
    raise parsing.malformed(array, "it is truncated, or a quote or bracket is not closed")
