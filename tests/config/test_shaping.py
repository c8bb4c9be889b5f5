import pytest
from pydantic import ValidationError

from gateway.config.sections.shaping import Facets, Filter, RenameRule, Shaping


def renaming(pattern, replacement):
    return {"rename": {"job_names": [{"pattern": pattern, "replacement": replacement}]}}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"filter": {"exclude": {"event_types": ["FAILED"]}}}, "'FAILED' .* use START, RUNNING"),
        ({"datasets": {"exclude": [""]}}, "at least 1 character"),
        ({"throttle": {"running_seconds": 0}}, "greater than 0"),
        ({"throttle": {"runs_seconds": 0}}, "greater than 0"),
        ({"skip_runs": "empty"}, "'without_datasets' or 'without_outputs'"),
        ({"max_event_bytes": 0}, "greater than 0"),
        (renaming("(a", "b"), "not an RE2 pattern.*missing \\)"),
        (renaming("(?=a)", "b"), "no look-around"),
        (renaming("(a)", r"\2"), r"no group for the replacement's \\2"),
        (renaming("(a)", r"\g<stem>"), "no group for the replacement"),
        (renaming("a", ""), "at least 1 character"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(settings, message, capfd):
    with pytest.raises(ValidationError, match=message):
        Shaping(**settings)
    assert capfd.readouterr().err == ""


NO_RUNNING = {"exclude": {"event_types": ["running"]}}


@pytest.mark.parametrize(
    ("section", "warning"),
    [
        (Filter(include={"job_names": []}), "include.job_names is empty"),
        (Filter(exclude={"job_names": ["*"]}), "no event can pass"),
        (Filter(include={"event_types": ["RUNNING"]}, **NO_RUNNING), "no event can pass"),
        (Facets(drop=["spark.logicalPlan"], keep=["spark*"]), "keep wins"),
        (RenameRule(pattern="(a)", replacement="$1"), r"write \1"),
        (Shaping(filter=NO_RUNNING, throttle={"running_seconds": 9}), "throttle.running_seconds"),
        (Shaping(filter={"include": {"event_types": ["JOB"]}}, carry_parent=True), "carry_parent"),
    ],
)
def test_a_setting_without_effect_is_warned_about(section, warning):
    (given,) = section.warnings()
    assert warning in given


def test_sound_settings_get_no_warning():
    sections = Filter(**NO_RUNNING), Facets(drop=["s*"], keep=["sql"]), Shaping(filter=NO_RUNNING)
    assert [each.warnings() for each in sections] == [[], [], []]
