"""Passwords on command lines, where only the program tells what an option such as -p means.

A command is read once, word by word, whether it stands in a text or comes as a list.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gateway.config.sections.ingest import compile_re2
from gateway.ingest.redact.lookalikes import Span
from gateway.ingest.redact.rules import SPACE


class _Option(NamedTuple):
    programs: str
    """Their names, with spaces between them. In `docker+login`, the second word is a subcommand."""
    flag: str
    """A pattern for the start of a word. The value is the rest of that word, or else the next."""
    value: str = "(.+)"
    """A pattern for the start of the value, whose last group to match is the secret."""
    may_stand_apart: bool = True


_ORACLE_TOOLS = "sqlplus sqlldr expdp impdp rman dgmgrl sqlcl"
_ORACLE_NAMES = _ORACLE_TOOLS.replace(" ", "|")
_OPTIONS = (
    # After a bare -p these ask for the password, and the next word is a database or a file.
    _Option(
        "mysql mysqldump mysqladmin mysqlimport mysqlcheck mysqlshow mysqlpump mysqlslap mysqlsh "
        "mysqlbinlog mysql_upgrade mariadb mariadb-dump mariadb-admin mariadb-import mariadb-check "
        "mariadb-backup mariabackup xtrabackup singlestore 7z 7za rar unrar",
        "-[BNfsv]*p",
        may_stand_apart=False,
    ),
    _Option(
        "beeline kyuubi-beeline sqlline sshpass mongo mongosh mongodump mongorestore mongoexport "
        "mongoimport mongostat mongofiles mydumper myloader cqlsh dsbulk cypher-shell hdbsql "
        "tdload couchbase-cli rabbitmqadmin docker+login podman+login registry+login az+login "
        "oc+login cf+login users+create",
        "-p",
        r"(?!\d+:\d+(?:/tcp)?\Z)(.+)",  # a container named mongo has ports
    ),
    _Option(
        "sqlcmd bcp osql isql tsql freebcp sqsh mssql-cli mosquitto_pub mosquitto_sub zip unzip",
        "-P",
    ),
    _Option("redis-cli valkey-cli redis-benchmark", "-a|--pass"),
    _Option("vsql ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami", "-w"),
    _Option("nzsql nzload nodetool plink pscp psftp", r"-pw\b"),
    _Option("keytool jarsigner", r"-(?:src|dest)?(?:store|key)pass\b|-new\b", "(?!:)(.+)"),
    _Option("openssl", r"-pass(?:in|out)?\b", "pass:(.+)"),
    _Option("openssl", r"-[kK]\b"),
    _Option("credential+create", r"-value\b"),
    _Option("configure+set", r"[\w.]*aws_(?:secret_access_key|session_token)"),
    _Option("curl", "-[a-zA-Z]{0,6}?[uU]|--(?:proxy-)?user", "[^:]*:(.+)"),
    _Option("curl", "--pass|--oauth2-bearer"),
    _Option("smbclient rpcclient", "-U|--user", "[^%]*%(.+)"),
    _Option("lftp", "-u", "[^,]*,(.+)"),
    _Option(
        _ORACLE_TOOLS,
        rf"(?i:userid=|(?:{_ORACLE_NAMES}|-\w+|target|catalog|auxiliary)$)",
        r"""[\w$#{}\[\]]+/(?:(.+)@|(?!.*\.(?:sql|ctl|par)\Z)(\S+))""",
    ),
)


class _CompiledOption(NamedTuple):
    programs: set[bytes]
    flag: re.Pattern[bytes]
    value: re.Pattern[bytes]
    may_stand_apart: bool


_COMPILED = [
    _CompiledOption(
        set(programs.encode().split()),
        re.compile(flag.encode()),
        re.compile(value.encode(), re.DOTALL),
        may_stand_apart,
    )
    for programs, flag, value, may_stand_apart in _OPTIONS
]
_PROGRAMS = {program for option in _COMPILED for program in option.programs}
_SUBCOMMANDS = {program.partition(b"+")[2] for program in _PROGRAMS if b"+" in program}
_NAMES = "|".join(sorted({program.decode().partition("+")[0] for program in _PROGRAMS}))
_SUFFIX = r"(?:\.(?:exe|sh|cmd|bat))?"
_PROGRAM_WORD = re.compile(rf"""(?is)(?:.*[/\\"'`;|&(])?([\w-]++){_SUFFIX}""".encode())
# Folders have these names too, so /var/lib/mysql is no program while /usr/bin/mysql is one.
_FOLDER = re.compile(rb"(?<!bin)(?<!\.)/(?:mysql|mariadb|mongo|singlestore|zip|rar)\Z")
# After these, a program's name is that of a host, a container or a file.
_BEFORE_OTHER_NAME = frozenset(b"-h --host --name -name -iname ssh find mkdir".split())
_SSHPASS_FLAGS_WITH_VALUE = frozenset(b"-p -P -f -d".split())
_NEXT_FLAG = re.compile(rb"--[a-z]|-[a-zA-Z]\Z")
_IN_QUOTES = re.compile(rb"""(?s)(\\?["'])(.*)\1""")

_QUOTED = r"""'[^']*+'|"(?:[^"\\]|\\.)*+"|\\"(?:[^"\\]|\\[^"])*+\\\""""
# A command may itself stand in a script's quotes, so only in these places does a quote open.
_MAY_OPEN = r"""(?:(?<![^\s,=:/'"])|(?<=-[a-zA-Z])|(?<=-[a-zA-Z]p)|(?<=-[a-zA-Z]{2}p))"""
# A log joins the words without quoting them, so punctuation inside a word may be a password's.
_UNQUOTED = (
    r"""\{\{[^{}\n]*+\}\}|\([^()\n]*+\)|\[[^\[\]\n]*+\]"""
    r"""|\\[^\r\n"]|[^\s;|&'"`\\),\]]|['"`](?=\w)"""
    r"""|(?<!['"])(?:\]|,(?!\s|['"]-)|(?!&&|\|\|)[;|&)](?=[^\s;)'"]))"""
)
# Words are also parted as in a script's list, a YAML list, and a string that goes on a line below.
_GAP = (
    r"""(?:,\s*+(?:[fr](?=['"]))?|\r?\n[ ]*+-[ ]|[ \t]|\\\r?\n"""
    r"""|['"][ +\\]*+\r?\n[\s+]*+f?['"])++"""
)
_NEXT_WORD = re.compile(f"(?s){_GAP}((?:{_MAY_OPEN}(?:{_QUOTED})|{_UNQUOTED})++)".encode())
_DEEPEST_QUOTING = 3
_MOST_WORDS = 10_000

_LIST_COMMA = r'",[-\d,]*"'
_WORD_START = r"(?:\b|\\[nrtf])"
_WORD_BREAK = rf"""{SPACE}|[',]|\\["\\]|{_LIST_COMMA}"""
_FLAGS = "|".join(option.flag for option in _OPTIONS if option.programs != _ORACLE_TOOLS)
PROGRAM_KEYS = ("command", "cmds", "entrypoint")
"""A container names its program under one of these keys, apart from the arguments."""
GATE = rf"""(?:{_NAMES}){_SUFFIX}[\s,\\"']"""
"""An RE2 pattern that, ignoring case, is found in every text that has such a password."""
HINT = (
    rf"""{_WORD_START}(?:{_NAMES}){_SUFFIX}(?:(?:{_WORD_BREAK})(?:[^"]|\\"|{_LIST_COMMA})*)?"""
    rf"(?:{_WORD_BREAK})(?-i:{_FLAGS})|{_WORD_START}(?:{_ORACLE_NAMES})\b"
    rf"""|"(?:{"|".join(PROGRAM_KEYS)})":\[?"(?:[^"]*[/\\])?(?:{_NAMES}){_SUFFIX}\""""
)
"""The same for the JSON of every such text or list."""


class Commands:
    def __init__(self) -> None:
        self._program = compile_re2(
            rf"""(?i)(?:^|[\s"'`;|&(=,]|\\n?)((?:[^\s"'`;|&(=,\\]*/)?(?:{_NAMES})){_SUFFIX}"""
            r"""(?:\\?["'])?[\s,\\]"""
        )

    def passwords(self, data: bytes, depth: int = _DEEPEST_QUOTING) -> Iterator[Span]:
        position = 0
        while found := self._program.search(data, position):
            start, name_end = found.span(1)
            before = data[max(start - 16, 0) : start].rpartition(b"\n")[2].split()[-1:]
            spans = [(start, name_end)]
            position = found.end() - 1
            while len(spans) < _MOST_WORDS and (word := _NEXT_WORD.match(data, position)):
                spans.append(_unquoted(data, *word.span(1)))
                position = word.end()
            words = [data[start:end] for start, end in spans]
            secrets = passwords_among(words, previous=b"".join(before))
            for index, (offset, _) in enumerate(spans):
                if index in secrets:
                    yield offset + secrets[index][0], offset + secrets[index][1]
                elif depth and b" " in words[index]:  # as in: docker exec mysql sh -c '...'
                    for start, end in self.passwords(words[index], depth - 1):
                        yield offset + start, offset + end


def passwords_among(words: Sequence[bytes], previous: bytes = b"") -> dict[int, Span]:
    """The place of each password in one command, by the index of its word."""
    secrets = {}
    # One command may run another, and a word that only looks like a program must hide nothing.
    running: set[bytes] = set()
    options: list[_CompiledOption] = []
    awaited: list[_CompiledOption] = []
    for index, word in enumerate(words):
        is_flag = word.startswith(b"-")
        program = b"" if is_flag or previous in _BEFORE_OTHER_NAME else _program(previous, word)
        # The rest of an sshpass command is the one that it runs, such as ssh -p 22.
        ended = set() if is_flag or previous in _SSHPASS_FLAGS_WITH_VALUE else {b"sshpass"}
        if program or running & ended:
            running = (running - ended) | ({program} if program else set())
            options = [option for option in _COMPILED if option.programs & running]
        previous = word
        if not options:
            continue
        values = [] if _NEXT_FLAG.match(word) else [(option, 0) for option in awaited]
        awaited = []
        for option in options:
            if not (flag := option.flag.match(program or word)):
                continue
            if flag.end() == len(flag.string):
                awaited += [option] if option.may_stand_apart else []
            elif not word.startswith(b"--"):
                values.append((option, flag.end()))
            elif word.startswith(b"=", flag.end()):
                values.append((option, flag.end() + 1))
        for option, start in values:
            if value := option.value.match(word, *_unquoted(word, start, len(word))):
                secrets[index] = _unquoted(word, *value.span(value.lastindex or 0))
                awaited = []
                break
    return secrets


def _program(previous: bytes, word: bytes) -> bytes:
    """The known program that this word names, if any."""
    if word in _SUBCOMMANDS:
        name = b"%s+%s" % (previous.rpartition(b"/")[2], word)
    else:
        found = _PROGRAM_WORD.fullmatch(word[-256:])
        name = found[1].lower() if found else b""
    return name if name in _PROGRAMS and not _FOLDER.search(word) else b""


def _unquoted(data: bytes, start: int, end: int) -> Span:
    quoted = _IN_QUOTES.fullmatch(data, start, end)
    return quoted.span(2) if quoted else (start, end)
