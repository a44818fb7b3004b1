import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import nullcontext
from pathlib import Path
from xml.etree.ElementTree import ElementTree

import numpy as np
import pytest

import rpmlib
from rpmlib.data.io.xml_format import xml_tree

ROOT = Path(__file__).resolve().parents[1]


def train(**parameters):
    """Train the quickest model that has batch norm and dropout, where the model is no matter."""
    return rpmlib.train(**{"model": "cnn"} | parameters)


def rewrite(path, without=(), **arrays):
    """Change or remove keys of an npz file."""
    with np.load(path) as old:
        kept = {key: old[key] for key in old if key not in without}
    np.savez(path, **kept | arrays)


def distributions(tool, puzzles):
    """Count with the originals' tool. Each puzzle is a layout's name, its symbols and its target.

    The tool gets each XML tree and target in memory, since files would take it twice as long.
    """
    counts = defaultdict(Counter)
    for layout, symbols, target in puzzles:
        tree, arrays = ElementTree(xml_tree(symbols)), nullcontext({"target": target})
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tool.ET, "parse", lambda _, tree=tree: tree)
            patch.setattr(tool.np, "load", lambda _, arrays=arrays: arrays)
            for name, value in tool.observations(ROOT):
                counts[f"{layout}: {name}"][str(value)] += 1
    return counts


def assert_same_puzzles(ours, theirs, symbols=True):
    assert ours.table().equals(theirs.table())
    assert np.array_equal(ours.pixels(160), theirs.pixels(160))
    if symbols:
        assert [p.symbols for p in ours] == [p.symbols for p in theirs]


def python(*arguments, executable=sys.executable, check=True, **more):
    done = subprocess.run(
        [executable, *map(str, arguments)], capture_output=True, text=True, timeout=280, **more
    )
    if check:
        assert done.returncode == 0, done.stdout + done.stderr
    return done


def wait_until(condition):
    """Wait for another process. The limit only keeps a broken test from hanging."""
    for _ in range(5600):
        if condition():
            return
        time.sleep(0.05)
    raise TimeoutError


def weights(run):
    return (run.folder / "weights.safetensors").read_bytes()
