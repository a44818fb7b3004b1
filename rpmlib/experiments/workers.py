"""Do a sweep's unfinished runs on this machine, each in a process, and say how a run ended."""

import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import joblib
import torch

from rpmlib.experiments.search import best_validation
from rpmlib.experiments.task import STOPPED, Task, deadline_after
from rpmlib.training.runs import METRICS, Run, has_finished
from rpmlib.training.signals import deferred_stop

MOST_CPU_WORKERS = 8  # by default: each takes a gigabyte or more
MOST_WORKERS_A_CORE = 4


def has_diverged(folder: Path) -> bool:
    return (folder / METRICS).exists() and Run(folder).state == "diverged"


def trouble_in(status: int) -> str | None:
    return None if status in (0, *STOPPED) else f"exit status {status}"


def report(task: Task, trouble: str | None) -> dict[str, str]:
    """Say how the run ended. If it failed, return its name with the cause."""
    cause = None
    if has_finished(task.folder) and task.is_trial:
        outcome = f"validation loss {best_validation(Run(task.folder))['val_loss']:.4f}"
    elif has_finished(task.folder):
        outcome = f"{Run(task.folder).metrics['test']['average']:.1f}%"
    elif has_diverged(task.folder):
        outcome = cause = f"It diverged: {Run(task.folder).metrics['diverged']}"
    elif trouble:
        said = task.log.read_text(errors="replace").strip() if task.log.exists() else ""
        cause = " ".join([*said.splitlines()[-1:], f"({trouble}; log: {task.log})"])
        outcome = f"FAILED. {cause}"
    else:
        outcome = "paused"
    print(f"{task.name}: {outcome}", flush=True)
    return {task.name: cause} if cause else {}


def run_here(tasks: Sequence[Task], workers: int | None, minutes: float | None) -> dict[str, str]:
    """Share out the cores or GPUs. Return the cause of each failure.

    SIGTERM is passed on to the workers, and ends the program once they have saved.
    """
    deadline, free, waiting = deadline_after(minutes), _places(tasks, workers), list(tasks)
    running: dict[subprocess.Popen[bytes], tuple[Task, dict[str, str]]] = {}
    failures: dict[str, str] = {}
    with deferred_stop() as stop:
        try:
            while (waiting or running) and not stop.is_set():
                while waiting and free:
                    task, place = waiting.pop(0), free.pop(0)
                    running[task.start(deadline, **place)] = task, place
                time.sleep(0.1)
                for process in [process for process in running if process.poll() is not None]:
                    task, place = running.pop(process)
                    free.append(place)
                    failures |= report(task, trouble_in(process.returncode))
                if deadline is not None and time.monotonic() > deadline:
                    waiting.clear()
        finally:
            for process in running:  # all at once: a scheduler allows only seconds
                process.terminate()
            for process in running:
                process.wait()
    return failures


def _places(tasks: Sequence[Task], workers: int | None) -> list[dict[str, str]]:
    """Return each worker's environment: its threads and, if any run wants them, its GPUs.

    Small models scale poorly over threads, so cores do more as separate runs.
    """
    cores, each = joblib.cpu_count(), max((task.gpus for task in tasks), default=0)
    shares: list[dict[str, str]] = [{}]
    if each:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",") if visible else list(map(str, range(torch.cuda.device_count())))
        starts = range(0, len(gpus) - each + 1, each)
        shares = [{"CUDA_VISIBLE_DEVICES": ",".join(gpus[i : i + each])} for i in starts]
    count = min(len(tasks), workers or (len(shares) if each else min(cores, MOST_CPU_WORKERS)))
    if workers and count > (most := max(MOST_CPU_WORKERS, MOST_WORKERS_A_CORE * cores)):
        raise ValueError(f"workers is {workers:,}, but {cores} cores can serve at most {most}")
    threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, cores // max(1, count)))
    return [shares[i % len(shares)] | {"OMP_NUM_THREADS": threads} for i in range(count)]
