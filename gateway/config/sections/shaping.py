"""Which events a target gets, and which parts of them. Every type of target has these keys."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from gateway.config.sections.base import Section
from gateway.events.model import Event
from gateway.events.names import glob_matcher

EVENT_TYPES = ("START", "RUNNING", "COMPLETE", "ABORT", "FAIL", "OTHER", "JOB", "DATASET")
"""A RunEvent's types, then the words that stand for a JobEvent and a DatasetEvent."""
GROUP_REFERENCE = re.compile(r"\\(\d)|\\g<(\w+)>")

Globs = tuple[Annotated[str, Field(min_length=1)], ...]


def compile_regex(pattern: str | bytes) -> Any:
    """Compile an operator's pattern with RE2, whose matching time is linear in the text."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        # The rest of RE2's message quotes the pattern, which may spell out a secret.
        cause = error.args[0].decode(errors="replace").partition(":")[0]
        raise ValueError(
            f"is not an RE2 pattern ({cause}); RE2 has no look-around and no back-references"
        ) from None


class Match(Section):
    """Lists of globs, in which `*` is any text and `?` is one character."""

    job_namespaces: Globs = ()
    """Globs on the job's namespace as received."""
    job_names: Globs = ()
    """Globs on the job's name as received."""
    event_types: Globs = ()
    """START, RUNNING, COMPLETE, ABORT, FAIL, OTHER; JOB and DATASET for events without a run."""
    producers: Globs = ()
    """Globs on the event's producer URI."""
    key_names: Globs = ()
    """Globs on the name of the key that the event was sent with."""

    @field_validator("event_types")
    @classmethod
    def _are_event_types(cls, globs: Globs) -> Globs:
        for glob in globs:
            if not any(map(glob_matcher([glob.upper()]), EVENT_TYPES)):
                raise ValueError(f"{glob!r} is not an event type; use {', '.join(EVENT_TYPES)}")
        return tuple(glob.upper() for glob in globs)


class Filter(Section):
    """Which events the target gets."""

    include: Match = Match()
    """An event must match every list given here."""
    exclude: Match = Match()
    """An event must match none of the lists given here."""

    def lets_through(self, event_type: str) -> bool:
        included = glob_matcher(self.include.event_types or ["*"])
        return included(event_type) and not glob_matcher(self.exclude.event_types)(event_type)

    def warnings(self) -> list[str]:
        found = [
            f"include.{key} is empty, so it has no effect"
            for key in sorted(self.include.model_fields_set)
            if not getattr(self.include, key)
        ]
        excludes_all = any("*" in globs for _, globs in self.exclude)
        if excludes_all or not any(map(self.lets_through, EVENT_TYPES)):
            found.append("no event can pass this filter")
        return found


class Facets(Section):
    """Which facets of runs, jobs and datasets the target gets, by globs on their names."""

    drop: Globs = ()
    """Globs on the names of the facets to remove."""
    keep: Globs = ()
    """With `drop`, the exceptions to it. Alone, the only facets that are sent."""

    def warnings(self) -> list[str]:
        kept = glob_matcher(self.keep)
        return [f"drop {glob!r} has no effect: keep wins" for glob in self.drop if kept(glob)]


class Datasets(Section):
    """Which datasets the target gets."""

    exclude: Globs = ()
    """Globs of the datasets to remove, on their names as received or as rewritten."""
    bridge: Globs = ()
    """Globs like `exclude`: the dataset is left out, and what fed it feeds its readers."""

    def warnings(self) -> list[str]:
        excluded = glob_matcher(self.exclude)
        return [f"bridge {e!r} has no effect: exclude wins" for e in self.bridge if excluded(e)]


class RenameRule(Section):
    pattern: str
    """An RE2 pattern that must match the whole text."""
    replacement: str = Field(min_length=1)
    r"""The new text, in which \1 or \g<name> stands for a group of the pattern."""
    namespace: str = Field(default="*", min_length=1)
    """A glob: the rule is only for identifiers in such a namespace, before any rename."""

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        compile_regex(pattern)
        return pattern

    @model_validator(mode="after")
    def _groups_exist(self) -> Self:
        regex = compile_regex(self.pattern)
        groups = {*map(str, range(regex.groups + 1)), *regex.groupindex}
        for reference in GROUP_REFERENCE.finditer(self.replacement):
            if (reference[1] or reference[2]) not in groups:
                raise ValueError(f"the pattern has no group for the replacement's {reference[0]}")
        return self

    def warnings(self) -> list[str]:
        if re.search(r"\$\d", self.replacement):
            return [r"$1 in a replacement is plain text; write \1 for a group"]
        return []


class Rename(Section):
    """Rules for new names. In each list the first rule that matches wins."""

    dataset_namespaces: tuple[RenameRule, ...] = ()
    """Rules for datasets' namespaces, after the rewrite."""
    dataset_names: tuple[RenameRule, ...] = ()
    """Rules for datasets' names, after the rewrite and `trim_partitions`."""
    job_namespaces: tuple[RenameRule, ...] = ()
    """Rules for the namespaces of the job, its parents and the jobs it refers to."""
    job_names: tuple[RenameRule, ...] = ()
    """Rules for the names of the job, its parents and the jobs it refers to."""


class Throttle(Section):
    running_seconds: PositiveFloat | None = None
    """Send one RUNNING event per run in this much event time, unless its datasets change."""
    runs_seconds: PositiveFloat | None = None
    """Send one whole run per job in this much event time, and each that fails or differs."""


class Shaping(Section):
    draws_graph: ClassVar[bool] = False
    """Whether it is a catalog. Any other target passes events on, and needs them as they were."""
    needs_listed_columns: ClassVar[bool] = False
    """Whether it keeps a column's lineage only if `schema` facets list the columns."""

    filter: Filter = Filter()
    """Which events the target gets."""
    carry_datasets: bool = False
    """Fill an event's empty inputs or outputs from the same run's earlier events."""
    carry_parent: bool = False
    """Give a run's later events the parent that its START had."""
    facets: Facets = Facets()
    """Which facets the target gets."""
    datasets: Datasets = Datasets()
    """Which datasets the target gets."""
    trim_partitions: bool = False
    """Cut partition directories (day=2026-03-01, 2026/03/01) from the end of paths."""
    rename: Rename = Rename()
    """Rules that rename datasets and jobs."""

    @property
    def omits_unresolved(self) -> bool:
        """Whether datasets that the rewrite cannot resolve are left out."""
        return False

    throttle: Throttle = Throttle()
    """Limits on how often a run reports, and on how many runs a job has."""
    skip_runs: Literal["without_datasets", "without_outputs"] | None = None
    """Leave out runs that never name a dataset, or an output. Failed runs and parents stay."""
    job_names_from_output: Globs = ()
    """Globs on the job's namespace as received: such a job is named for what its run writes."""
    drop_after_terminal: bool = False
    """Keep a run that has ended as it ended, until a START with a later time retries it."""
    max_event_bytes: PositiveInt | None = None
    """Remove the largest facets that are no lineage, until a request fits in this size."""

    @property
    def holds_streaming_runs(self) -> bool:
        """Whether an event with an empty side would end a streaming job's edges for good."""
        return False

    @property
    def holds_events(self) -> bool:
        return bool(self.holding_settings()) or self.holds_streaming_runs

    def replaces_job_lineage(self, event: Event) -> bool:
        """Whether the target forgets what the event's job had, so that it must be sent again."""
        return False

    def redraws_job(self, event: Event) -> bool:
        """Whether the event can take edges from its job that other runs gave it."""
        return False

    @property
    def nests_jobs(self) -> bool:
        """Whether the target names a job for all its parents, and must be told them."""
        return False

    @property
    def bridges(self) -> bool:
        return self.draws_graph or bool(self.datasets.bridge)

    def holding_settings(self) -> list[str]:
        """Name the settings in use that hold an event back until more is known of its run."""
        settings = {
            "skip_runs": self.skip_runs,
            "job_names_from_output": self.job_names_from_output,
            "throttle.runs_seconds": self.throttle.runs_seconds,
        }
        return [name for name, value in settings.items() if value]

    def warnings(self) -> list[str]:
        found = []
        if self.throttle.running_seconds and not self.filter.lets_through("RUNNING"):
            found.append("throttle.running_seconds has no effect: the filter stops RUNNING events")
        if not any(map(self.filter.lets_through, set(EVENT_TYPES) - {"JOB", "DATASET"})):
            asks_for_parents = self.carry_parent and "carry_parent" in self.model_fields_set
            idle = self.holding_settings() + ["carry_parent"] * asks_for_parents
            found += [f"{name} has no effect: the filter stops all run events" for name in idle]
        return found
