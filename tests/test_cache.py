import errno
import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import assert_same_puzzles, python, rewrite

import rpmlib
from rpmlib.data.io import cache


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("RPMLIB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}


def test_files_are_converted_once_and_left_alone(folder, small, home, monkeypatch):
    before = listing(folder)
    rpmlib.load(folder)
    assert listing(folder) == before
    (folder / ".DS_Store").write_text("browsed")
    monkeypatch.setattr(cache, "read_item", None)
    assert_same_puzzles(rpmlib.load(folder), small)


def test_a_change_is_noticed_even_with_the_same_size_and_date(folder, home):
    file = folder / "center_single" / "RAVEN_0_train.npz"
    rewrite(file, target=0)
    old, stat = rpmlib.load(folder), file.stat()
    rewrite(file, target=1)
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert file.stat().st_size == stat.st_size
    new = rpmlib.load(folder)
    assert (old[0].target, new[0].target) == (0, 1)
    assert np.array_equal(old[0].images, new[0].images)  # what was open stays readable
    file.unlink()
    assert len(rpmlib.load(folder)) == len(new) - 1
    assert len(list(home.glob("*/*/records.bin"))) == 1


def test_a_killed_build_is_started_again(folder, small, home):
    script = (
        "import os, sys, rpmlib.data.io.cache as cache\n"
        "cache._joined = lambda *_: os.kill(os.getpid(), 9)\n"
        "cache.load(sys.argv[1])"
    )
    assert python("-c", script, folder, check=False).returncode == -9
    assert list(home.glob("*/draft/blob.bin"))
    assert_same_puzzles(rpmlib.load(folder), small)
    assert not list(home.glob("*/draft"))


def test_a_cache_that_lost_files_is_built_again(folder, small, home):
    rpmlib.load(folder)
    next(home.glob("*/*/blob.bin")).unlink()
    assert_same_puzzles(rpmlib.load(folder), small)


@pytest.mark.parametrize("name", ["records.bin", "blob.bin", "skipped.json", "seal"])
@pytest.mark.slow
def test_a_damaged_cache_is_built_again(folder, small, home, name):
    random, report = np.random.default_rng(0), rpmlib.load(folder).report()
    file = next(home.glob(f"*/*/{name}"))
    whole = file.read_bytes()
    flipped = bytearray(whole)
    flipped[random.integers(len(whole))] ^= 1
    for damaged in (b"", whole[: len(whole) // 2], flipped):
        file.write_bytes(damaged)
        os.utime(file, (0, 0))  # the clock may not have ticked since the build
        loaded = rpmlib.load(folder)
        assert file.read_bytes() != damaged
        assert loaded.report() == report
    assert_same_puzzles(loaded, small)


def test_pixels_that_decay_unnoticed_are_not_used(folder, home):
    rpmlib.load(folder)
    file = next(home.glob("*/*/blob.bin"))
    stat = file.stat()
    file.write_bytes(file.read_bytes()[:-100] + bytes(100))
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    with pytest.raises(ValueError, match=f"cache {file.parent} is damaged; delete"):
        rpmlib.load(folder).pixels(8)


def test_a_read_only_cache_serves_what_it_has(folder, exported, small, home, monkeypatch):
    def refuse(*_, **__):  # permissions would not bind the root user
        raise PermissionError(errno.EROFS, "Read-only file system")

    rpmlib.load(folder)
    monkeypatch.setattr(os, "mkdir", refuse)
    monkeypatch.setattr(cache, "FileLock", refuse)
    assert_same_puzzles(rpmlib.load(folder), small)
    with pytest.raises(OSError, match=f"cache folder {home} .*Read-only.*RPMLIB_CACHE"):
        rpmlib.load(exported)


@pytest.mark.slow
def test_two_builders_at_once_each_with_workers(folder, exported, home):
    script = (
        "import sys, rpmlib.data.io.cache as cache\n"
        "cache._WORTH_PROCESSES = 0\n"
        "print(cache.load(sys.argv[1], quiet=True).fingerprint())"
    )
    builders = [
        subprocess.Popen([sys.executable, "-c", script, folder], stdout=subprocess.PIPE, text=True)
        for _ in range(2)
    ]
    printed = [builder.communicate(timeout=120)[0].split()[-1] for builder in builders]
    assert printed == [rpmlib.load(exported).fingerprint()] * 2
