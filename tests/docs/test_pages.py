"""What the pages name must exist: other pages, settings, commands and their options."""

import re

import pytest
import yaml

from gateway.config.loading import load
from gateway.config.root import Config
from tests.docs.pages import PAGES, anchor_of, blocks, prose
from tests.docs.tables import leaf_commands
from tests.support.events import ROOT

WITH_CHANGELOG = [*PAGES, ROOT / "CHANGELOG.md"]


def short(page):
    return str(page.relative_to(ROOT))


def anchors(page):
    text = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.*)", text)
    return {anchor_of(each) for each in headings}


@pytest.mark.parametrize("page", WITH_CHANGELOG, ids=short)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        file = page.parent / path if path else page
        if not file.exists() or (anchor and anchor not in anchors(file)):
            broken.append(f"{path}#{anchor}")
    assert not broken


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    assert not [page for page in others if f"]({short(page)})" not in readme.read_text()]


def test_the_pages_that_messages_and_comments_name_exist():
    files = [
        *ROOT.glob("gateway/**/*.py"),
        *ROOT.glob("config/**/*.yaml"),
        *ROOT.glob("helm/**/*.*"),
    ]
    texts = (each.read_text() for each in files if each.is_file())
    named = {page for text in texts for page in re.findall(r"docs/[\w/-]+\.md", text)}
    assert named
    assert not [each for each in named if not (ROOT / each).exists()]


CONFIGS = [
    pytest.param(text, id=short(page))
    for page in PAGES
    for text in blocks(page, "yaml")
    if not text.startswith(" ") and yaml.safe_load(text).keys() <= Config.model_fields.keys()
]


@pytest.mark.parametrize("text", CONFIGS)
def test_each_config_loads(text, tmp_path, monkeypatch):
    for number, name in enumerate(re.findall(r"\$\{(\w+)\}", text)):
        monkeypatch.setenv(name, f"{number:064}")
    (secret := tmp_path / "secret").write_text("pear-and-quince")
    text = re.sub(r"_file: /[\w/.-]+", f"_file: {secret}", text)
    (file := tmp_path / "gateway.yaml").write_text(text)
    assert not [each for each in load(file).warnings if "no targets" not in each]


@pytest.mark.parametrize("page", PAGES, ids=short)
def test_commands_are_shown_with_options_that_they_have(page):
    commands = dict(leaf_commands())
    lines = [*re.findall(r"`([^`]+)`", prose(page)), *"".join(blocks(page, "sh")).splitlines()]
    unknown = []
    for line in (re.split(" [|#>] ", each.strip())[0] for each in lines):
        for name, command in commands.items():
            if line.removeprefix("lineage-gateway ").startswith(f"{name} "):
                known = {"--help", *(flag for each in command.params for flag in each.opts)}
                unknown += [(name, e) for e in re.findall(r" (--[\w-]+)", line) if e not in known]
    assert not unknown
