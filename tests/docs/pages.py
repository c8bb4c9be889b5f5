"""Reading the manual's pages, and following one as a reader would."""

import re
from dataclasses import dataclass

from tests.support.events import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
_BLOCK = re.compile(r"(?ms)^ *```(\w+)\n(.*?)^ *```")
_ORDER = re.compile(
    r"(?i)save this as `(?P<save>[^`]+)`|add this to the (?P<append>end)"
    r"|add these under `(?P<under>\w+)`|change `(?P<old>[^`]+)` to `(?P<new>[^`]+)`"
)


@dataclass
class Save:
    name: str
    text: str


@dataclass
class Run:
    script: str
    prints: str = ""

    def is_in(self, output):
        """Each line must be part of one that was printed. `...` stands for any text."""
        lines = (" ".join(each.split()) for each in self.prints.splitlines())
        patterns = (".*".join(re.escape(e.strip()) for e in line.split("...")) for line in lines)
        printed = [" ".join(each.split()) for each in output.splitlines()]
        return all(any(re.search(each, line) for line in printed) for each in patterns)


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def blocks(page, language):
    return [text for kind, text in _BLOCK.findall(page.read_text()) if kind == language]


def prose(page):
    return " ".join(_BLOCK.sub("", page.read_text()).split())


def steps(name):
    """Return what a page of the guide tells its reader to save and to run."""
    parts = _BLOCK.split((ROOT / "docs/guide" / name).read_text())
    found, file = [], None
    for before, kind, text in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
        orders = list(_ORDER.finditer(" ".join(before.split())))
        assert orders or kind != "yaml", f"{name} does not say where this goes: {text}"
        for order in orders:
            found.append(file := _edited(file, order, text))
        if kind == "sh":
            found.append(Run(text))
        elif kind == "text":
            found[-1].prints = text
    return found


def _edited(file, order, text):
    if order["save"]:
        return Save(order["save"], text)
    if order["append"]:
        return Save(file.name, file.text + text)
    key = f"{order['under']}:\n"
    old, new = (key, key + text) if order["under"] else order.group("old", "new")
    assert file.text.count(old) == 1, old
    return Save(file.name, file.text.replace(old, new))
