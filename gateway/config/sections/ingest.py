"""The ingest port: who may send, and what is done to an event before it is stored."""

import hashlib
import ipaddress
import re
from datetime import UTC, timedelta, timezone, tzinfo
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator
from yarl import URL

from gateway.config.sections.base import Misplaced, Section, Tls
from gateway.config.sections.clients import BearerAuth, HttpUrl, ProxyUrl, uses_tls
from gateway.config.sections.shaping import compile_regex
from gateway.events.names import glob_matcher

ANONYMOUS = "anonymous"
"""The key name of requests without credentials."""
JWT = "jwt"
"""The key name of all requests with a JWT."""

EVENT_FIELDS = frozenset(
    {"eventTime", "eventType", "producer", "schemaURL", "_producer", "_schemaURL"}
    | {"run", "runId", "job", "dataset", "inputs", "outputs", "namespace", "name"}
    | {"facets", "inputFacets", "outputFacets", "fields", "field", "inputFields"}
)
"""The keys that hold an event and its lineage together, which redaction must leave in place."""

MAX_EVENT_DATASETS = 50_000

_MIB = 1024 * 1024
_KEY_NAME = re.compile(r"\w[\w.@:/ -]{0,63}")
# sha256sum follows the digits with the name of its input, which is a dash for a pipe.
_SHA256SUM_LINE = re.compile(r"([0-9a-fA-F]{64})(?: +\*?-)?\s*")
_OFFSET = re.compile(r"([+-])(0\d|1[0-7]):([0-5]\d)")


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class Server(Section):
    """The port that producers send to."""

    host: str = Field(default="127.0.0.1", min_length=1)
    """The address to listen on; 0.0.0.0 is every IPv4 address."""
    port: int = Field(default=5080, ge=0, le=65535)
    """The port to listen on."""
    max_body_bytes: int = Field(default=32 * _MIB, gt=0)
    """The largest request body, both as sent and inflated."""
    max_in_flight_bytes: int | None = Field(default=None, gt=0)
    """The most bytes of unanswered requests; beyond it producers get 503. A quarter is kept for
    small bodies. Unset, it is 80 MiB or twice max_body_bytes, whichever is more."""
    max_batch_events: int = Field(default=1000, gt=0, le=10_000)
    """The most events in one request to the batch route."""
    max_event_datasets: int = Field(default=MAX_EVENT_DATASETS, gt=0)
    """The most inputs and outputs, together, of one event."""
    body_timeout_seconds: float = Field(default=30, gt=0)
    """The time a producer has to send a request's body."""
    shutdown_seconds: float = Field(default=25, ge=0)
    """How long to go on delivering after SIGTERM."""
    tls: Tls | None = None
    """Serves HTTPS. With ca_file, every client must show a certificate from those authorities."""

    @property
    def in_flight_limit(self) -> int:
        return self.max_in_flight_bytes or max(80 * _MIB, 2 * self.max_body_bytes)

    @model_validator(mode="after")
    def _can_serve(self) -> Self:
        if self.tls and not self.tls.cert_file:
            raise Misplaced(("tls",), "a listener needs cert_file and key_file to serve TLS")
        if self.in_flight_limit < 2 * self.max_body_bytes:
            raise Misplaced(
                ("max_in_flight_bytes",),
                f"must be at least twice max_body_bytes, so {2 * self.max_body_bytes} or more",
            )
        return self


class ApiKey(Section):
    """A key that producers send as `Authorization: Bearer KEY`."""

    name: str
    """The name by which metrics, logs and filters know the key."""
    key: SecretStr | None = None
    """The key itself. Give either this or key_sha256."""
    key_sha256: str | None = None
    """The key's SHA-256 hash in hex, as `printf %s KEY | sha256sum` prints it."""
    job_namespaces: tuple[str, ...] = ("*",)
    """Globs of the job namespaces that the key may report on. A DatasetEvent needs "*"."""
    max_events_per_second: float | None = Field(default=None, gt=0)
    """The most events that each replica takes from this key in a second; beyond it the key gets
    503. Unset, there is no limit."""

    @property
    def digest(self) -> bytes:
        if self.key is None:
            return bytes.fromhex(self.key_sha256 or "")
        return hashlib.sha256(self.key.get_secret_value().encode()).digest()

    @field_validator("name")
    @classmethod
    def _is_a_label(cls, name: str) -> str:
        if name in (ANONYMOUS, JWT):
            raise ValueError(f"{ANONYMOUS} and {JWT} are reserved; choose another name")
        if not _KEY_NAME.fullmatch(name):
            raise ValueError("must be 1 to 64 letters, digits, spaces or any of _.@:/-")
        return name

    @field_validator("key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        text = key.get_secret_value() if key is not None else "unset"
        if not text:
            raise ValueError("is empty")
        if text != text.strip() or not text.isprintable():
            raise ValueError(
                "holds a line break, a control character or a space at one end, "
                "so no client could send it"
            )
        if text.lower().startswith("bearer "):
            raise ValueError("give the key alone; clients add the word Bearer")
        return key

    @field_validator("key_sha256")
    @classmethod
    def _is_a_hash(cls, text: str | None) -> str | None:
        if text is None:
            return None
        if not (printed := _SHA256SUM_LINE.fullmatch(text)):
            raise ValueError("must be 64 hex digits, as `printf %s KEY | sha256sum` prints them")
        if printed[1].lower() in (hashlib.sha256(key).hexdigest() for key in (b"", b"\n")):
            raise ValueError("is the hash of an empty key")
        return printed[1]

    @field_validator("job_namespaces")
    @classmethod
    def _allows_something(cls, globs: tuple[str, ...]) -> tuple[str, ...]:
        if not globs:
            raise ValueError('is empty, so the key could send nothing; ["*"] allows everything')
        return globs

    @model_validator(mode="after")
    def _has_one_secret(self) -> Self:
        if (self.key is None) == (self.key_sha256 is None):
            raise ValueError("needs exactly one of key, key_file and key_sha256")
        return self


class Jwt(Section):
    """Bearer tokens signed by an identity provider."""

    jwks_url: HttpUrl
    """Where the provider publishes its public keys."""
    issuer: str = Field(min_length=1)
    """What a token's `iss` claim must be."""
    audience: str = Field(min_length=1)
    """What a token's `aud` claim must be or include."""
    job_namespaces_claim: str | None = Field(default=None, min_length=1)
    """The claim with globs of the job namespaces a token may report on; dots reach into nested
    claims, as in kubernetes.io.namespace. Unset, every valid token may report on everything."""
    refresh_seconds: float = Field(default=300, gt=0)
    """The age at which the keys are fetched again, so that a withdrawn key stops working."""
    auth: BearerAuth | None = None
    """A token for reading jwks_url, which the Kubernetes API server asks for."""
    tls: Tls | None = None
    """Certificates for reaching jwks_url."""
    proxy: ProxyUrl | None = None
    """The HTTP proxy for jwks_url, as http://host:port or http://user:password@host:port."""

    @model_validator(mode="after")
    def _tls_takes_effect(self) -> Self:
        if self.tls and not uses_tls(self.jwks_url, self.proxy):
            raise Misplaced(("tls",), "has no effect unless jwks_url starts with https://")
        return self

    def warnings(self) -> list[str]:
        url = URL(self.jwks_url)
        if url.scheme == "https" or is_loopback(url.host or ""):
            return []
        return ["jwks_url is not https, so whoever can alter its traffic can forge tokens"]


class Auth(Section):
    """Who may send events."""

    allow_anonymous: bool = False
    """Takes requests without an Authorization header, as the key "anonymous"."""
    api_keys: tuple[ApiKey, ...] = ()
    """The keys that producers may use."""
    jwt: Jwt | None = None
    """Takes JWTs as well."""

    @property
    def is_unset(self) -> bool:
        """Whether nothing says who may send, which only a loopback listener allows."""
        return not (self.api_keys or self.jwt or self.allow_anonymous)

    @model_validator(mode="after")
    def _keys_differ(self) -> Self:
        names: dict[bytes, str] = {}
        for index, key in enumerate(self.api_keys):
            if key.name in names.values():
                raise Misplaced(("api_keys", index, "name"), f"two keys are named {key.name}")
            if key.digest in names:
                raise Misplaced(
                    ("api_keys", index), f"{key.name} has the same key as {names[key.digest]}"
                )
            names[key.digest] = key.name
        return self

    def warnings(self) -> list[str]:
        limited = any("*" not in key.job_namespaces for key in self.api_keys)
        if self.allow_anonymous and (limited or (self.jwt and self.jwt.job_namespaces_claim)):
            return [
                "allow_anonymous lets a request without a key report on any job namespace, "
                "whatever the keys are limited to"
            ]
        return []


def require_auth_off_loopback(server: Server, auth: Auth) -> None:
    if auth.is_unset and not is_loopback(server.host):
        raise Misplaced(
            ("server", "host"),
            f"anyone who can reach {server.host} could send events; "
            "add auth.api_keys or auth.jwt, or set auth.allow_anonymous: true",
        )


def _zone(name: str) -> tzinfo:
    if name.upper() == "UTC":
        return UTC
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups()
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise ValueError(
            f"{name!r} is no time zone that this system knows; "
            "use UTC, a name such as Europe/Paris, or an offset such as +05:30"
        ) from None


class Ingest(Section):
    """What becomes of events that are not quite right."""

    validation: Literal["repair", "strict"] = "repair"
    """`repair` mends what has one possible meaning; `strict` refuses whatever does not match the
    OpenLineage JSON Schema."""
    assume_timezone: str = "UTC"
    """The zone of times that name none: UTC, a name such as Europe/Paris, or an offset."""
    deduplicate_seconds: float = Field(default=600, ge=0)
    """The same body from the same sender within this time is stored once; 0 stores every copy."""

    @property
    def zone(self) -> tzinfo:
        return _zone(self.assume_timezone)

    @field_validator("assume_timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        _zone(name)
        return name

    def warnings(self) -> list[str]:
        if self.validation == "strict" and self.zone is not UTC:
            return ["assume_timezone has no effect, since strict refuses times without a zone"]
        return []


def compile_re2(pattern: str) -> Any:
    """Compile a pattern that matches UTF-8 bytes. Raises ValueError."""
    return compile_regex(pattern.encode())


def _check_pattern(pattern: str) -> str:
    if compile_re2(pattern).search(b""):
        raise ValueError("matches empty text; write + rather than *")
    return pattern


def _check_key(glob: str) -> str:
    if not glob:
        raise ValueError("is empty")
    matches = glob_matcher([glob.lower()])
    if fields := sorted(field for field in EVENT_FIELDS if matches(field.lower())):
        raise ValueError(f"also matches {fields[0]}, which lineage needs; make it more specific")
    return glob


class Redact(Section):
    """Secrets are replaced before an event is stored."""

    enabled: bool = True
    """Whether to redact at all."""
    keys: tuple[Annotated[str, AfterValidator(_check_key)], ...] = ()
    """More names whose values are secret: globs, in any case, of the name or its part after the
    last dot."""
    patterns: tuple[Annotated[str, AfterValidator(_check_pattern)], ...] = ()
    """More secrets, as RE2 patterns. The match is replaced, or only its group named `secret`."""

    def warnings(self) -> list[str]:
        if not self.enabled and (self.keys or self.patterns):
            return ["keys and patterns have no effect while enabled is false"]
        return []
