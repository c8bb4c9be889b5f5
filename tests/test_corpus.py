import pytest

from tests.support import events


@pytest.mark.parametrize("read", [events.corpus, events.more_events])
@pytest.mark.parametrize(("named", "outcome"), [(True, pytest.fail), (False, pytest.skip)])
def test_missing_events_fail_only_where_they_are_expected(
    monkeypatch, tmp_path, read, named, outcome
):
    monkeypatch.setattr(events, "CORPUS", tmp_path / "corpus")
    monkeypatch.setenv("LINEAGE_CORPUS", str(events.CORPUS) if named else "")
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as raised:
        read()
    assert raised.type is outcome.Exception
