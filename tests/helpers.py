import io
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np

import rpmlib
from rpmlib.data.io.xml_format import format_xml

ROOT = Path(__file__).resolve().parents[1]


def train(**parameters):
    """Train the quickest model that has batch norm and dropout, where the model is no matter."""
    return rpmlib.train(**{"model": "cnn"} | parameters)


def rewrite(path, without=(), **arrays):
    """Change or remove keys of an npz file."""
    with np.load(path) as old:
        kept = {key: old[key] for key in old if key not in without}
    np.savez(path, **kept | arrays)


def write_for_statistics(path, symbols, target):
    """Write all that the originals' statistics read: the XML, and an npz without pixels."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_npz_of(target))
    path.with_suffix(".xml").write_bytes(format_xml(symbols))


@cache
def _npz_of(target):
    np.savez(content := io.BytesIO(), target=target)
    return content.getvalue()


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
