"""RE2 patterns for secrets that show by their place or their shape, without a secret name.

The part to replace is the group whose name starts with `secret`, or else the match. Each pattern
has a hint, which is found, ignoring case, in the JSON of every string that the pattern matches.
"""

from collections.abc import Iterator
from typing import Any

from gateway.ingest.reasons import Redaction
from gateway.ingest.secret_sql import Span

# A password never holds ://, where a further URL starts that may have one of its own.
URL_PASSWORD = (
    r'://[^\s/:"\[]*:(?P<secret>(?://[^\s@":;,?&]*|/?(?:[^\s/@":]/*|:/?)*)'
    r"""(?:@(?:[^\s/@"'=]*|[^\s/@"'?;&,]*))*)@"""
)
# Airflow writes a connection that has no host as type://login:password, just like a host and port.
_CLOUD = r"(?:azure[\w-]*|aws)://"
_CONNECTION = r"(?:airflow_conn_|conn[_-]uri)"
_LOGIN = r"""[^\s/:"'@\[]*:"""
_NO_HOST = r"""(?P<secret>[^\s/?@"'\\]+)(?:[\s/?"'\\]|$)"""
PASSWORDS_WITHOUT_HOST = (
    rf"(?i)\b{_CLOUD}{_LOGIN}{_NO_HOST}",
    rf"""(?i){_CONNECTION}\w*[\s=:"'\\]+[\w+-]+://{_LOGIN}{_NO_HOST}""",
)
# With any other scheme it takes a query, and a value that does not read as a name.
MAYBE_PASSWORD_WITHOUT_HOST = rf"""://{_LOGIN}(?P<secret>[^\s/?@"'\\:,;=]{{8,}})/?\?\w+="""

# Only shapes with a vendor's prefix, which no table or path has by chance. The prefixes and
# lengths are those that gitleaks knows.
_TOKEN_SHAPES = "|".join(
    (
        r"AKIA[A-Z2-7]{16}",  # AWS
        r"dapi[0-9a-f]{32}(?:-\d)?",  # Databricks
        r"gh[opsur]_[[:alnum:]]{36,}|github_pat_\w{82}",
        r"glpat-[\w-]{20,}(?:\.\w\w\.\w+)?",  # GitLab
        r"AIza[\w-]{34}\w",  # Google
        r"hf_[[:alpha:]]{34}",  # Hugging Face
        r"hv[bs]\.[\w-]{90,}",  # Vault
        r"sk-(?:ant|proj|svcacct|admin)-[\w-]{90,}",  # Anthropic, OpenAI
        r"xox[bpe]-\d{10,}-[[:alnum:]-]{24,}",  # Slack
        r"[rs]k_(?:live|test)_[[:alnum:]]{24,}",  # Stripe
    )
)
_SLACK_HOOK = r"hooks\.slack\.com/services/"

RULES = (
    (
        Redaction.PRIVATE_KEY,
        r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----(?P<secret>.+?)(?:-----END|\z)",
    ),
    (
        Redaction.URL_PASSWORD,
        r"(?i)oracle:(?:thin|oci8?):[^\s/@:]+/"
        r'(?P<secret>"[^"]*"|[^\s@]*(?:@[^\s@/:;?]*)*)@',
    ),
    (
        Redaction.AUTHORIZATION,
        r"""(?i)authorization[\\"']*\s*[:=]\s*[\\"']*(?:bearer|basic|token)\s+"""
        r"(?P<secret>[\w.~+/=-]+)",
    ),
    (Redaction.URL_PASSWORD, r"https?://(?P<secret>[\w-]{20,})@"),
    (Redaction.AUTHORIZATION, r"eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+"),
    (Redaction.TOKEN, rf"\b(?:{_TOKEN_SHAPES})\b"),
    (Redaction.TOKEN, rf"{_SLACK_HOOK}T\w+/B\w+/(?P<secret>\w+)"),
    (Redaction.PARAMETER, r"(?i)[?&]sig=(?P<secret>[\w%+/=.~-]+)"),
    # The key of an Azure function. Elsewhere, `code` is an ordinary parameter.
    (
        Redaction.PARAMETER,
        r"(?i)\.azurewebsites\.net[\w:/.-]*\?(?:[\w.%=-]*&)*?code=(?P<secret>[\w%+/=-]{16,})",
    ),
    (Redaction.PARAMETER, r"(?i)[?&]code=(?P<secret>[\w%+/-]{54,}(?:==|%3D%3D))"),
    (
        Redaction.PARAMETER,
        r"""(?i)url_?params[\\"']*\s*[:=]\s*\{?[^{}]*?\bcode[\\"']*\s*[:=]\s*[\\"']*"""
        r"(?P<secret>[\w%+/=-]{16,})",
    ),
    # How the scripts of Oracle, Teradata and Db2 log in.
    (
        Redaction.COMMAND,
        r"""(?i)\b(?:conn|connect|exp|imp|sql) +(?:userid=)?\w+/(?P<secret>"[^"\s]*"|[^\s@/]+)@""",
    ),
    (Redaction.COMMAND, r"(?im)^ *conn(?:ect)? +\w+/(?P<secret>[^\s@/;]+)(?: +as +sys|;|\r?$)"),
    (Redaction.COMMAND, r"(?i)\.logon +[\w./:${}-]+ *, *(?P<secret>[^\s;,]+)"),
    (
        Redaction.COMMAND,
        r"(?i)\bconnect +to +\w+ +user +\w+ +using +"
        r"""(?:'(?P<secret>[^']*)|(?P<secret2>[^\s;"]+))""",
    ),
    (
        Redaction.LITERAL,
        r"(?i)(?:\bidentified\s+(?:with\s+\S+\s+)?by\s+(?:(?:password|values)\s+)?"
        r"|\bset\s+password\s+for\s+\S+\s*=\s*)"
        r"""(?:'(?P<secret>(?:[^'\\]|\\.|'')*)|"(?P<secret2>[^"]*))""",
    ),
    (
        Redaction.LITERAL,
        r"(?i)\b(?:user|role|link|to)\s+(?:if\s+not\s+exists\s+)?\S+\s+identified\s+by\s+"
        r"""(?:(?:password|values)\s+['"]|(?P<secret>[^\s;'"]+))""",
    ),
)

SPACE = r"(?:\s|\\[nrtf])"
"""White space, in a string or in its JSON."""
HINTS = "|".join(
    (
        r'://[^ /:"]*:[^ "]*@',
        rf'{_CLOUD}[^ /:"]*:|{_CONNECTION}|://[^ /:"]*:[^ /?@":,;=]{{8,}}/?\?',
        r"private key-----|oracle:(?:thin|oci8?):[^@]|https?://[\w-]{20,}@|\.eyJ|[?&]sig=",
        rf"identified{SPACE}|password{SPACE}+for|[?&]code=[\w%+/=-]{{16}}|url_?params",
        r"(?:conn|connect|exp|imp|sql) +(?:userid=)?\w+/|\.logon |connect +to +\w+ +user ",
        rf"(?-i:{_TOKEN_SHAPES})|{_SLACK_HOOK}",
    )
)


def secret_spans(pattern: Any, data: bytes) -> Iterator[Span]:
    groups = [index for name, index in pattern.groupindex.items() if name.startswith(b"secret")]
    for found in pattern.finditer(data):
        yield max(found.span(group) for group in groups or [0])
