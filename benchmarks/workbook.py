"""What a user waits for in the notebooks."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import rpmlib
from benchmarks.timing import seconds
from rpmlib import workspace


def start() -> Iterator[str]:
    """Time the main job, from the papermill command to the progress bar of its first step."""
    for state in ("first", "second"):
        with tempfile.TemporaryDirectory() as scratch:
            command = [
                sys.executable,
                "-m",
                "papermill",
                workspace.BUNDLED / "notebooks/03_train.ipynb",
                f"{scratch}/out.ipynb",
                "--log-output",
                "-p",
                "minutes",
                "1e-9",
            ]
            started, waited = time.perf_counter(), []
            with subprocess.Popen(
                command,
                stderr=subprocess.PIPE,
                text=True,
                env=os.environ | {"RPMLIB_RUNS": scratch},
            ) as job:
                waited = [
                    time.perf_counter() - started
                    for line in job.stderr or ()
                    if line.startswith("training:")
                ]
            if job.returncode:
                raise RuntimeError("the training notebook failed")
        yield f"main job to its first step, {state} start: {waited[0]:.1f} s"


def inspector() -> Iterator[str]:
    from rpmlib import views

    runs = [rpmlib.reference_run(name) for name in ("hcv_arr", "vitcn")]
    alone, full = views.Inspector(), views.Inspector(runs=runs)
    full.attention_of.value = runs[0].title
    for label, widget in (("a puzzle alone", alone), ("with two runs and attention", full)):
        yield f"a step, {label}: {1e3 * seconds(widget.next.click, 30, 2):.0f} ms"
