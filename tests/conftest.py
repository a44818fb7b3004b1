import os
import runpy
import shutil
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace

import pytest

import rpmlib

ROOT = Path(__file__).resolve().parents[1]
ORIGINALS = Path(os.environ.get("RPMLIB_ORIGINALS", ROOT.parent / "shared"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Loading the originals, or generating thousands of puzzles, makes any test slow."""
    for item in items:
        if {"originals", "datasets"} & set(getattr(item, "fixturenames", ())):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def originals():
    """Samples and statistics from the original generators, which are not ours to distribute."""
    if not (ORIGINALS / "data" / "samples").is_dir():
        pytest.skip(
            "the original generators' samples are absent; RPMLIB_ORIGINALS names their folder"
        )
    return ORIGINALS


@pytest.fixture(scope="session")
def statistics_tool(originals):
    return SimpleNamespace(**runpy.run_path(str(originals / "tools" / "puzzle_stats.py")))


@pytest.fixture(scope="session", params=["RAVEN", "I-RAVEN", "RAVEN-F"])
def samples(request, originals):
    return rpmlib.load(originals / "data" / "samples" / f"{request.param}.tar.xz")


@pytest.fixture(scope="session")
def small():
    return rpmlib.generate("iraven", per_layout=10, layouts="C,3x3,O-IG")


@pytest.fixture(scope="session")
def exported(small, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "I-RAVEN"
    small.export(path)
    return path


@pytest.fixture
def folder(exported, tmp_path):
    """A copy of the exported puzzles that a test may change."""
    return Path(shutil.copytree(exported, tmp_path / "I-RAVEN"))


@pytest.fixture(scope="session", autouse=True)
def runs_share_their_generated_puzzles():
    """Hundreds of runs train on the same few. `rpmlib.generate` itself still makes them anew."""
    with pytest.MonkeyPatch.context() as patch:
        for module in ("rpmlib.data.datasets", "rpmlib.experiments.timing"):
            patch.setattr(f"{module}.generate", lru_cache(16)(rpmlib.generate))
        yield


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(autouse=True)
def own_runs_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RPMLIB_RUNS", str(tmp_path / "runs"))
