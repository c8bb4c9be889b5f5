"""Which names of properties, parameters and variables stand for a secret."""

import re
from collections.abc import Sequence
from functools import lru_cache

from gateway.events.names import glob_matcher

_KINDS_OF_KEY = (
    "api|access|secret|private|account|encryption|signing|license|shared|auth|fernet|hmac|jwt|ssh"
    "|pvt|priv|master|symmetric|decryption|sas|x_?functions|apim_?subscription"
)
# Secret wherever they stand in a name: DB_PASSWORD_PROD, fs.azure.account.key.HOST.
_STRONG = (
    f"password|passwd|passphrase|pwd|secret|azure_?sas|auth_?user_?info|(?:{_KINDS_OF_KEY})_?key"
)
# Secret only at the end, since token_symbol and credential_store are ordinary names.
_WEAK = (
    "token|credentials?|authorization|cookie|_pass|amz_?signature|goog_?signature|sshpass"
    "|rediscli_?auth|url_?params?_?_?(?:code|key|sig)"
)
# What may follow those all the same, telling which one of several is meant: DB_PASS_PROD.
_WHICH = (
    r"v?\d+|value|json|b(?:ase)?64|prod(?:uction)?|prd|dev(?:elopment)?|stag(?:e|ing)|stg|test|qa"
    "|uat|sandbox|live|ci|eu|us|old|new|primary|secondary|backup|admin|ro|rw|read(?:only)?|write"
)
# These are credentials whatever follows: SLACK_TOKEN_ALERTS.
_KINDS_OF_TOKEN = (
    "access|api|auth|bearer|bot|refresh|sas|security|session"
    "|databricks|datahub|github|gitlab|slack|vault"
)
# What follows a secret word in the name of something about the secret: password_file.
_ABOUT = (
    "file|path|dir|url|uri|endpoint|provider|class|type|name|id|arn|ref|scope|backend|manager"
    "|enabled|required|policy|length|count|version|column|field|format|at|date|time|ttl|expiry"
    "|expires|expiration|lifetime|validity|timeout"
)

_SECRET = re.compile(
    rf"(?:{_STRONG}|(?:{_KINDS_OF_TOKEN})_?token)\d*(?:$|_(?!(?:{_ABOUT})s?(?:_|$)))"
    rf"|(?:{_WEAK})\d*(?:_(?:{_WHICH}))*$|access_?key_?id$"
)
_ABOUT_A_SECRET = re.compile(rf"_(?:{_ABOUT})s?$(?<!key_id)|secret_key_ref")
_WORD_BREAK = re.compile(r"[._ -]|(?<=[a-z0-9])(?=[A-Z][a-z]|[A-Z]{2})")
_LONGEST_NAME = 256


class SecretNames:
    def __init__(self, globs: Sequence[str]) -> None:
        self._configured = glob_matcher(glob.lower() for glob in globs)
        self._judge = lru_cache(maxsize=4096)(self._judge_afresh)
        self.hint = "(?:" + "|".join([_built_in_hint(), *map(_glob_hint, globs)]) + ")"
        """An RE2 pattern that, ignoring case, is found in every secret name."""

    def is_secret(self, name: str) -> bool:
        return len(name) <= _LONGEST_NAME and self._judge(name)

    def is_configured(self, name: str) -> bool:
        lower = name.lower()
        return self._configured(lower) or self._configured(lower.rpartition(".")[2])

    def _judge_afresh(self, name: str) -> bool:
        words = _WORD_BREAK.sub("_", name).lower()
        built_in = _SECRET.search(words) and not _ABOUT_A_SECRET.search(words)
        return bool(built_in) or self.is_configured(name)


def _built_in_hint() -> str:
    return f"{_STRONG}|{_WEAK}".replace("_pass", "pass").replace("_?", "[._ -]?")


def _glob_hint(glob: str) -> str:
    """The glob's longest run of characters that JSON and patterns both leave as they are."""
    runs: list[str] = re.findall(r"\w+", glob)
    return max(runs, key=len, default="")
