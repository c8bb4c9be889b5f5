"""Holds every step of a pipeline to the rule that makes sharing safe."""

from collections import Counter
from unittest.mock import patch

from gateway.events.codec import decode
from gateway.events.sharing import Source, Sources


def prepare_shared(pipeline, body, *arguments):
    """Prepare as the first of several targets, which must leave the others' event untouched."""
    source = Source(body)
    source.is_shared = True
    with patch.object(Sources, "of", side_effect=[source, Source(body)]):
        shared, alone = (pipeline.prepare(body, *arguments) for _ in range(2))
    assert shared == alone
    assert source.open() == decode(body)
    for rewriter, (rewritten, _) in source.versions.items():
        rewriter.rewrite(expected := decode(body), Counter())
        assert rewritten == expected
    return shared
