"""An upgrade of aiokafka has one module to check for what the library does not document."""

import ast

from tests.support.events import ROOT

DOCUMENTED_MODULES = {"aiokafka", "aiokafka.errors"}


def undocumented(file):
    """Yield aiokafka's inner modules, and the inner parts of any object but `self`."""
    for node in ast.walk(ast.parse(file.read_text())):
        match node:
            case ast.Import(names):
                yield from _inner(alias.name for alias in names)
            case ast.ImportFrom("aiokafka", names):
                yield from _inner(f"aiokafka.{a.name}" for a in names if a.name.islower())
            case ast.ImportFrom(module):
                yield from _inner([module])
            case ast.Attribute(owner, name) if file.parent.name == "kafka":
                is_inner = name == "client" or (name.startswith("_") and not name.endswith("__"))
                if is_inner and ast.unparse(owner) not in ("self", "super()"):
                    yield name


def _inner(modules):
    return {name for name in modules if name.startswith("aiokafka")} - DOCUMENTED_MODULES


def test_one_module_uses_what_aiokafka_does_not_document():
    users = [file.name for file in (ROOT / "gateway").rglob("*.py") if any(undocumented(file))]
    assert users == ["internals.py"]
