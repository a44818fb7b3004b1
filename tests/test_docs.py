"""The manual and the command line's help say what the code does."""

import re

import pytest
from helpers import ROOT

import rpmlib
from rpmlib import views
from rpmlib.__main__ import main
from rpmlib.training.settings import PARAMETERS

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
ROOMS = ["views", "experiments", "training", "data", "models", "puzzles"]


def test_the_table_of_parameters_is_current():
    """If not, run `python docs/parameters.py`."""
    rows = "".join(f"| `{name}` | {meaning} |\n" for name, meaning in PARAMETERS.items())
    assert f"|---|---|\n{rows}\n" in (ROOT / "docs" / "training.md").read_text()


@pytest.mark.parametrize("command", ["train", "sweep", "evaluate", "runs", "table", "init"])
def test_help_explains_every_flag(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    with pytest.raises(SystemExit):
        main([command, "--help"])
    entries = re.split(r"\n  (?=-)", capsys.readouterr().out.partition("\noptions:")[2])[1:]
    assert len(entries) > len(PARAMETERS) * (command == "train")
    assert [entry for entry in entries if not re.search(r"\s\s\S+ \S+ \S+", entry)] == []


def test_the_api_page_has_every_public_name_and_no_other():
    page = (ROOT / "docs" / "api.md").read_text()
    assert set(re.findall(r"`rpmlib\.(\w+)[(`]", page)) == set(rpmlib.__all__)
    assert set(re.findall(r"`views\.(\w+)", page)) == set(views.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]


@pytest.mark.parametrize("room", ROOMS)
def test_imports_point_down(room):
    text = "".join(path.read_text() for path in (ROOT / "rpmlib" / room).rglob("*.py"))
    used = set(re.findall(r"^ *(?:from|import) rpmlib\.(\w+)", text, re.M))
    assert room in used
    assert not used & set(ROOMS[: ROOMS.index(room)])
    assert room != "views" or not re.search(r"\b(Job|Sweep)\b|\.train\(", text)
