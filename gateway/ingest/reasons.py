"""The labels under which changes to an event are counted."""

from enum import StrEnum


class Repair(StrEnum):
    CONTENT_TYPE = "content_type"
    ENCODING = "encoding"
    NON_FINITE_NUMBER = "non_finite_number"
    NUL = "nul"
    LONE_SURROGATE = "lone_surrogate"
    DUPLICATE_KEY = "duplicate_key"
    TIME_ZONE = "time_zone"
    TIME_FORMAT = "time_format"
    RUN_ID = "run_id"
    EVENT_TYPE = "event_type"
    PRODUCER = "producer"
    SCHEMA_URL = "schema_url"
    FACET_FIELDS = "facet_fields"
    FACET_NOT_OBJECT = "facet_not_object"
    NULL = "null"
