"""A DataHub target: the ten settings that DataHub itself has only once per server."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from gateway.config.sections.base import Misplaced, Section
from gateway.config.sections.rewrite import Rewrite
from gateway.config.sections.shaping import compile_regex
from gateway.events.jobs import describes_a_whole_stream
from gateway.events.model import Event
from gateway.targets.base import KeepsOriginalNames
from gateway.targets.http.adapter import HttpTarget

_Env = Literal[
    "PROD", "DEV", "TEST", "QA", "UAT", "EI", "PRE", "STG", "NON_PROD",
    "CORP", "RVW", "PRD", "TST", "SIT", "SBX", "SANDBOX", "CERT",
]  # fmt: skip
_DEFAULT_ENV: _Env = "PROD"


def _upper_case(env: Any) -> Any:
    if isinstance(env, str) and env.upper() in get_args(_Env):
        return env.upper()
    raise ValueError(f"must be one of {', '.join(get_args(_Env))}, in any letter case")


def _check_word(word: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,49}", word):
        raise ValueError(
            "must be at most 50 letters, digits, dots, dashes and underscores, "
            "and start with a letter or digit"
        )
    return word


def _check_part(part: str) -> str:
    if not re.fullmatch(r"[^,()\u241f\x00-\x1f\x7f]{1,100}", part) or part != part.strip():
        raise ValueError(
            "becomes part of a URN, so it must be 1 to 100 characters "
            "without commas, parentheses, or spaces at the ends"
        )
    return part


Env = Annotated[_Env, BeforeValidator(_upper_case)]
Word = Annotated[str, AfterValidator(_check_word)]
UrnPart = Annotated[str, AfterValidator(_check_part)]


class Platform(Section):
    """How DataHub's own connector names the objects of one Gravitino catalog."""

    platform: Word
    """DataHub's name for the platform, such as hive, iceberg or postgres."""
    database: UrnPart | None = None
    """Goes before schema.table, for platforms whose names have three parts."""
    platform_instance: UrnPart | None = None
    """The connector's platform_instance, in place of common_dataset_platform_instance."""
    case: Literal["keep", "lower", "upper"] | None = None
    """The letter case of names. Unset: kept, or the connector's with `dataset_urns: connectors`."""


class DataHubTarget(KeepsOriginalNames, HttpTarget):
    can_be_read = True

    type: Literal["datahub"]
    """DataHub's metadata service (GMS)."""
    api: Literal["openlineage", "ingest"] = "openlineage"
    """`openlineage` edits events for DataHub's OpenLineage endpoint. `ingest` writes aspects."""
    server_env: Env | None = None
    """The server's own DATAHUB_OPENLINEAGE_ENV, if it has one, even if that is PROD."""
    env: Env | None = None
    """The datasets' environment, or else PROD. In lower case it is the flow's cluster."""
    orchestrator: Word | None = None
    """The flow's orchestrator. Unset, it comes from the processing engine or the producer."""
    platform_instance: UrnPart | None = None
    """The flow's cluster, in place of `env` or the job's namespace."""
    common_dataset_env: Env | None = None
    """The datasets' environment, in place of env."""
    common_dataset_platform_instance: UrnPart | None = None
    """Goes before every dataset's name, with a dot."""
    materialize_dataset: bool = True
    """Whether datasets are created, or only referred to. `false` needs `api: ingest`."""
    include_schema_metadata: bool = True
    """Whether schemas are written. An output's replaces the one that DataHub's connector wrote."""
    capture_column_level_lineage: bool = True
    """Whether column lineage is written."""
    use_patch: bool = False
    """Whether a run adds to its job's lineage, or replaces it. `true` needs `api: ingest`."""
    file_partition_regexp_pattern: str | None = Field(default=None, min_length=1)
    """A regular expression (RE2) whose match is removed from the end of an object store's path."""
    dataset_urns: Literal["endpoint", "connectors"] = "connectors"
    """Whether datasets are named as by DataHub's connectors, or by its OpenLineage endpoint."""
    identifiers: Literal["gravitino", "original"] | None = None
    """Which dataset names URNs are made from. Unset: original, unless it has `platforms` or its
    own rewrite."""
    platforms: dict[str, Word | Platform] = Field(default_factory=dict)
    """The DataHub platform of each Gravitino catalog, or of each URI scheme such as s3."""
    carry_datasets: bool = True
    """Gives an event the lineage that it does not know yet, from its run and its job."""

    @property
    def dataset_env(self) -> str:
        return self.common_dataset_env or self.env or self.server_env or _DEFAULT_ENV

    @property
    def cluster(self) -> str | None:
        """The flow's cluster, unless it is left to the server's env or the job's namespace."""
        return self.platform_instance or (self.env.lower() if self.env else None)

    @property
    def server_cluster(self) -> str | None:
        """The cluster in which the server's endpoint puts every flow, whatever it is sent."""
        return self.server_env.lower() if self.server_env else None

    def key_needing_rewrite(self) -> str | None:
        return "platforms" if self.platforms else None

    @classmethod
    def asks_for_rewrite(cls, given: dict[str, Any]) -> bool:
        return bool(given.get("platforms")) or super().asks_for_rewrite(given)

    def replaces_job_lineage(self, event: Event) -> bool:
        """`api: ingest` patches until a run completes, which a stream's may never do."""
        if not self.carry_datasets or self.use_patch:
            return False
        return self.api == "openlineage" or describes_a_whole_stream(event)

    def redraws_job(self, event: Event) -> bool:
        return self.carry_datasets and not self.use_patch and event.get("eventType") == "COMPLETE"

    def names_in_words(self, rewrite: Rewrite | None) -> str:
        maker = "connectors make" if self.dataset_urns == "connectors" else "endpoint makes"
        if rewrite is None:
            return f"the URNs that DataHub's {maker} of the producers' own"
        mapped = f", except for {', '.join(self.platforms)} (platforms)" if self.platforms else ""
        return f"Gravitino's, on the platform {rewrite.metalake}{mapped}"

    @field_validator("file_partition_regexp_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        if pattern is not None:
            compile_regex(pattern)
        return pattern

    @model_validator(mode="after")
    def _endpoint_can_do_it(self) -> Self:
        if self.api == "ingest":
            return self
        if self.dataset_env != (endpoints_env := self.server_env or _DEFAULT_ENV):
            raise Misplaced(
                ("common_dataset_env" if self.common_dataset_env else "env",),
                f"DataHub's OpenLineage endpoint gives every dataset the server's env, "
                f"{endpoints_env}, not {self.dataset_env}. Use `api: ingest`, or set "
                f"`server_env: {self.dataset_env}` if the server runs with "
                f"DATAHUB_OPENLINEAGE_ENV={self.dataset_env}",
            )
        if not self.materialize_dataset:
            raise Misplaced(
                ("materialize_dataset",),
                "no event can keep DataHub's OpenLineage endpoint from creating its datasets; "
                "use `api: ingest`",
            )
        if self.use_patch:
            raise Misplaced(
                ("use_patch",),
                "no event can make DataHub's OpenLineage endpoint patch; use `api: ingest`",
            )
        return self

    def warnings(self) -> list[str]:
        warnings = super().warnings()
        server_cluster = self.server_cluster if self.api == "openlineage" else None
        if server_cluster and self.cluster not in (None, server_cluster):
            warnings.append(
                f"a server with DATAHUB_OPENLINEAGE_ENV={self.server_env} puts every flow in the "
                f"cluster {server_cluster}, not {self.cluster}; use `api: ingest`"
            )
        asks_for_schemas = "include_schema_metadata" in self.model_fields_set
        if asks_for_schemas and self.include_schema_metadata and not self.materialize_dataset:
            warnings.append(
                "include_schema_metadata has no effect with `materialize_dataset: false`, "
                "since writing a schema would create the dataset"
            )
        return warnings
