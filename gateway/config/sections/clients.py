"""How the gateway reaches an HTTP server.

No message here repeats a value, since any of them may hold a secret.
"""

import re
from base64 import b64encode
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    Field,
    PlainSerializer,
    PositiveFloat,
    SecretStr,
    field_validator,
    model_validator,
)
from yarl import URL

from gateway.config.sections.base import Section, Tls

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_SECRET_PARAMETER = re.compile(r"(?i)(token|api[-_]?key|password|secret)$")
_FRAMING_HEADERS = frozenset(
    {"accept-encoding", "connection", "content-encoding", "content-length", "transfer-encoding"}
)


def _check_url(text: str) -> str:
    if _CONTROL.search(text) or " " in text:
        raise ValueError("holds a space or a control character; remove it, or write a space as %20")
    try:
        url = URL(text)
        usable = url.scheme in ("http", "https") and url.host and url.port
    except ValueError:
        usable = False
    # A password with a slash in it does not parse as one, so the @ is looked for in the text.
    if "@" in (url.raw_authority if usable else text):
        raise ValueError(
            "must not hold credentials, since URLs are logged; "
            "use auth: {type: basic, username: ..., password: ...}"
        )
    if not usable:
        raise ValueError("must be an http:// or https:// URL, such as http://catalog.example:8080")
    if any(_SECRET_PARAMETER.search(name) for name in url.query):
        raise ValueError(
            "must not hold credentials in its query, since URLs are logged; use auth or headers"
        )
    if url.fragment:
        raise ValueError("must not have a #fragment, which is never sent; remove it")
    return text


HttpUrl = Annotated[str, AfterValidator(_check_url)]


def _refuse_unsendable(text: str, what: str) -> None:
    if _SURROGATE.search(text):
        raise ValueError(f"{what} is not valid UTF-8")
    if _CONTROL.search(text):
        raise ValueError(
            f"{what} holds a line break or another control character; remove it "
            "(a secret made with `echo` rather than `echo -n` ends in one)"
        )


def basic_credentials(username: str, password: str) -> str:
    return b64encode(f"{username}:{password}".encode()).decode()


class Proxy(NamedTuple):
    """A `proxy` setting, with the address apart from the credentials."""

    url: URL
    headers: dict[str, str]
    secrets: tuple[str, ...]


def read_proxy(setting: SecretStr | None) -> Proxy | None:
    if setting is None or (text := setting.get_secret_value().strip()) == "direct":
        return None
    _refuse_unsendable(text, "the URL")
    try:
        url = URL(text)
        usable = url.scheme in ("http", "https") and url.host and url.port and " " not in url.host
    except ValueError:
        usable = False
    # With a bare / ? or # in a password, a part of it would be taken for the address, and logged.
    if not usable or url.raw_path_qs != "/" or "#" in text:
        raise ValueError(
            "must be `direct`, or an http:// or https:// URL without a path, such as "
            "http://user:password@proxy.example:3128; in a password, write / ? # as %2F %3F %23"
        )
    if not (url.user or url.password):
        return Proxy(url.origin(), {}, ())
    basic = basic_credentials(url.user or "", url.password or "")
    headers = {"Proxy-Authorization": f"Basic {basic}"}
    return Proxy(url.origin(), headers, (basic, url.password or url.user or ""))


def _check_proxy(setting: SecretStr) -> SecretStr:
    read_proxy(setting)
    return setting


def _show_proxy(setting: SecretStr) -> str:
    return str(proxy.url) if (proxy := read_proxy(setting)) else "direct"


ProxyUrl = Annotated[
    SecretStr, AfterValidator(_check_proxy), PlainSerializer(_show_proxy, when_used="json")
]


def uses_tls(url: str, proxy: SecretStr | None) -> bool:
    through = read_proxy(proxy)
    return "https" in (URL(url).scheme, through and through.url.scheme)


class BearerAuth(Section):
    type: Literal["bearer"]
    """Sends a fixed token as `Authorization: Bearer`."""
    token: SecretStr
    """The token alone, without the word Bearer."""

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr) -> SecretStr:
        text = token.get_secret_value()
        _refuse_unsendable(text, "the token")
        if not text.strip():
            raise ValueError("the token is empty; remove auth to send none")
        if text.lower().startswith("bearer "):
            raise ValueError("give the token alone; the gateway adds the word Bearer")
        return token


class BasicAuth(Section):
    type: Literal["basic"]
    """Sends a name and password as `Authorization: Basic`."""
    username: str = Field(min_length=1)
    """The user's name."""
    password: SecretStr = SecretStr("")
    """The user's password. Gravitino's simple authenticator needs none."""

    @model_validator(mode="after")
    def _can_be_encoded(self) -> Self:
        if ":" in self.username:
            raise ValueError("username must not hold a colon; give what follows it as password")
        _refuse_unsendable(self.username, "username")
        _refuse_unsendable(self.password.get_secret_value(), "password")
        return self


class OAuth2Auth(Section):
    type: Literal["oauth2"]
    """Gets Bearer tokens with the client credentials grant, and renews them before they expire."""
    token_url: HttpUrl
    """The authorization server's token endpoint."""
    client_id: str = Field(min_length=1)
    """The gateway's name at the authorization server."""
    client_secret: SecretStr = Field(min_length=1)
    """The secret that belongs to client_id."""
    scope: str | None = None
    """The scopes to ask for, separated by spaces."""
    audience: str | None = None
    """The API that the token is for, where the authorization server asks for one."""
    tls: Tls | None = None
    """TLS for token_url. Unset, the `tls` beside `auth` applies; `{}` means the system's CAs."""
    proxy: ProxyUrl | None = None
    """The proxy for token_url. Unset, the `proxy` beside `auth` applies; `direct` means none."""

    @model_validator(mode="after")
    def _can_take_effect(self) -> Self:
        _refuse_unsendable(self.client_secret.get_secret_value(), "client_secret")
        if self.tls and not uses_tls(self.token_url, self.proxy):
            raise ValueError(
                "tls has no effect on an http:// token_url; use https://, or remove it"
            )
        return self


class Remote(Section):
    url: HttpUrl
    """The server's base URL, which may have a path prefix."""
    auth: Annotated[BearerAuth | BasicAuth | OAuth2Auth, Field(discriminator="type")] | None = None
    """The credentials to send: bearer, basic or oauth2."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    """More headers for every request. Their values are treated as secrets."""
    tls: Tls | None = None
    """ca_file replaces the system's CAs; cert_file and key_file are a client certificate."""
    proxy: ProxyUrl | None = None
    """The HTTP proxy to go through, as http://host:port or http://user:password@host:port."""
    timeout_seconds: PositiveFloat = 30
    """The longest wait for a connection, and the time after which an answer is overdue."""

    @field_validator("headers")
    @classmethod
    def _headers_can_be_sent(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        seen: set[str] = set()
        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise ValueError(
                    "a header's name holds a space, a colon or another character that HTTP "
                    "forbids there; write each header as `Name: value`"
                )
            if name.lower() in _FRAMING_HEADERS:
                raise ValueError(f"{name} is the gateway's to set; remove it")
            if name.lower() in seen:
                raise ValueError(f"{name} is given twice, in different letter case; keep one")
            seen.add(name.lower())
            _refuse_unsendable(value.get_secret_value(), f"the value of {name}")
        return headers

    @model_validator(mode="after")
    def _remote_settings_take_effect(self) -> Self:
        if self.auth and any(name.lower() == "authorization" for name in self.headers):
            raise ValueError("auth and headers both set Authorization; keep one")
        if self.tls and not (uses_tls(self.url, self.proxy) or self._tls_serves_tokens()):
            raise ValueError("tls has no effect on an http:// url; use https://, or remove it")
        return self

    def _tls_serves_tokens(self) -> bool:
        auth = self.auth
        if not isinstance(auth, OAuth2Auth) or auth.tls:
            return False
        return uses_tls(auth.token_url, auth.proxy or self.proxy)
