"""The Makefile's set-up, with scripts in the place of Python."""

import shutil
import sys

import pytest
from helpers import ROOT, python

OLD = f"""exec "{sys.executable}" -c "import sys; sys.version_info = (3, 10); $2" "$3" """
NOTES_ITS_CALLS = """
[ "$1" = -c ] || echo "$@" >> calls
[ "$2" != venv ] || { mkdir -p .venv/bin; cp "$0" .venv/bin/python; }
"""


@pytest.fixture
def make(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)

    def make(script, *more):
        (tmp_path / "python").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "python").chmod(0o755)
        arguments = ("install", "PYTHON=./python", *more)
        return python(*arguments, executable="make", cwd=tmp_path, check=False)

    return make


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (OLD, "needs Python 3.11 or later"),
        ('[ "$1" = -c ] || { mkdir .venv; echo no ensurepip >&2; exit 1; }', "no ensurepip"),
    ],
    ids=["too old", "no venv module"],
)
def test_an_unfit_python_leaves_no_venv(make, tmp_path, script, message):
    done = make(script)
    assert (done.returncode, message in done.stderr) == (2, True)
    assert not (tmp_path / ".venv").exists()


def test_a_chosen_build_of_torch_comes_first_and_is_remembered(make, tmp_path, monkeypatch):
    monkeypatch.delenv("MAKEFLAGS", raising=False)  # which hands on `make test TORCH=...`
    make(NOTES_ITS_CALLS, "TORCH=cu126")
    make(NOTES_ITS_CALLS)
    make(NOTES_ITS_CALLS, "--assume-new=constraints.txt")
    calls = [line.split()[-1] for line in (tmp_path / "calls").read_text().splitlines()]
    assert calls == [
        ".venv",
        *["https://download.pytorch.org/whl/cu126", ".[parquet,slurm,dev]"] * 2,
    ]
