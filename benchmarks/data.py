"""Generating, drawing and loading."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import cv2
from joblib import Parallel, delayed

import rpmlib
from benchmarks.timing import seconds
from rpmlib.puzzles.layouts import LAYOUTS

# Runs in a new process. Memory is the growth of its peak resident size, as Linux reports it.
_COLD = """
import json, re, sys, time
from rpmlib import generate, load
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1000
before, started = peak(), time.perf_counter()
puzzles = {call}
found = dict(seconds=time.perf_counter() - started, before=before, peak=peak())
for i in range(0, len(puzzles) if {read} else 0, 64):
    puzzles[i : i + 64].pixels(80)
print()
print(json.dumps(found | dict(after_reading=peak(), count=len(puzzles))))
"""


def _cold(call: str, read: bool = False) -> dict[str, float]:
    script = _COLD.format(call=call, read=read)
    done = subprocess.run(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def generating() -> Iterator[str]:
    for name, per_layout in (
        ("iraven", 10_000),
        ("raven", 10_000),
        ("raven_fair", 10_000),
        ("iraven", 100_000),
    ):
        found = _cold(f"generate({name!r}, {per_layout})")
        yield (
            f"{found['count']:,} of {name}: {found['count'] / found['seconds']:,.0f} a second, "
            f"{found['peak'] - found['before']:.0f} MB"
        )


def drawing() -> Iterator[str]:
    cv2.setNumThreads(1)
    puzzles = rpmlib.generate("iraven", 1000)

    def draw_all() -> None:
        for i in range(0, len(puzzles), 64):
            puzzles[i : i + 64].pixels(80)

    for state in ("first pass", "later passes"):
        rate = len(puzzles) / seconds(draw_all, 1, 0)
        yield f"80 px, one core, {state}: {rate:,.0f} puzzles a second"


def _export(layout: str, per_layout: int, folder: Path) -> None:
    with open(os.devnull, "w") as quiet, redirect_stdout(quiet):
        rpmlib.generate("iraven", per_layout, layouts=layout).export(folder)


def loading() -> Iterator[str]:
    for per_layout in (1000, 10_000):
        with tempfile.TemporaryDirectory() as scratch:
            folder, cache = Path(scratch, "I-RAVEN"), Path(scratch, "cache")
            os.environ["RPMLIB_CACHE"] = str(cache)
            Parallel(-1)(delayed(_export)(layout, per_layout, folder) for layout in LAYOUTS)
            call = f"load({str(folder)!r}, quiet=True)"
            first, again = _cold(call), _cold(call, read=True)
            size = sum(file.stat().st_size for file in cache.rglob("*.bin"))
            yield (
                f"{first['count']:,} files: converted in {first['seconds']:.0f} s "
                f"(peak {first['peak']:.0f} MB) "
                f"to {size / 1e6:.0f} MB; reopened in {again['seconds']:.1f} s "
                f"(peak {again['peak']:.0f} MB; "
                f"{again['after_reading']:.0f} MB once all were read)"
            )
