"""Run a sweep's unfinished runs, each in a process of its own: here, or on a Slurm cluster."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import torch

from rpmlib import workspace
from rpmlib.training.job import Job
from rpmlib.training.runs import Run, has_finished
from rpmlib.training.sweeps.search import best_validation
from rpmlib.training.values import as_it_reads, as_mapping

MOST_CPU_WORKERS = 8  # by default: each takes a gigabyte or more
_CLUSTER_DEFAULTS = {"cluster": "slurm", "timeout_min": 240, "cpus_per_task": 4, "name": "rpmlib"}


@dataclass(frozen=True)
class Task:
    """One run, as a command."""

    name: str
    arguments: list[str]
    folder: Path
    gpus: int
    is_trial: bool = False

    @classmethod
    def of(cls, job: Job, name: str, is_trial: bool = False) -> "Task":
        gpus = job.settings.devices if job.settings.device == "cuda" else 0
        return cls(name, job.arguments(), job.folder, gpus, is_trial)

    @property
    def log(self) -> Path:
        return self.folder.parent / "logs" / f"{self.folder.name}.log"

    def start(self, minutes: float | None, **environment: str) -> "subprocess.Popen[bytes]":
        self.log.parent.mkdir(parents=True, exist_ok=True)
        limit = [] if minutes is None else [f"--minutes={minutes}"]
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "rpmlib", *self.arguments, *limit],
                stdout=log,
                stderr=log,
                env=os.environ | environment,
            )

    def __call__(self, minutes: float | None) -> None:
        """Do the run on a cluster's node."""
        if self.start(minutes).wait():
            raise ChildProcessError(f"the cause is in {self.log}")

    def checkpoint(self, minutes: float | None) -> Any:
        """submitit calls this when a job is preempted or times out, to queue it again."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, minutes)

    def report(self, trouble: str | None) -> dict[str, str]:
        """Say how the run ended. If it failed, return its name with the cause."""
        if has_finished(self.folder) and self.is_trial:
            loss = best_validation(Run(self.folder))["val_loss"]
            print(f"{self.name}: validation loss {loss:.4f}", flush=True)
        elif has_finished(self.folder):
            print(f"{self.name}: {Run(self.folder).metrics['test']['average']:.1f}%", flush=True)
        elif trouble:
            said = self.log.read_text(errors="replace").strip() if self.log.exists() else ""
            cause = " ".join([*said.splitlines()[-1:], f"({trouble}; log: {self.log})"])
            print(f"{self.name}: FAILED. {cause}", flush=True)
            return {self.name: cause}
        else:
            print(f"{self.name}: paused", flush=True)
        return {}


def run_here(tasks: Sequence[Task], workers: int | None, minutes: float | None) -> dict[str, str]:
    """Share out the cores or GPUs. Return the cause of each failure."""
    deadline = None if minutes is None else time.monotonic() + 60 * minutes
    free, waiting = _places(tasks, workers), list(tasks)
    running: dict[subprocess.Popen[bytes], tuple[Task, dict[str, str]]] = {}
    failures: dict[str, str] = {}
    try:
        while waiting or running:
            while waiting and free:
                left = None if deadline is None else max(deadline - time.monotonic(), 1e-9) / 60
                task, place = waiting.pop(0), free.pop(0)
                running[task.start(left, **place)] = task, place
            time.sleep(0.1)
            for process in [process for process in running if process.poll() is not None]:
                task, place = running.pop(process)
                free.append(place)
                status = process.returncode
                failures |= task.report(f"exit status {status}" if status else None)
            if deadline is not None and time.monotonic() > deadline:
                waiting.clear()
    finally:
        for process in running:
            process.terminate()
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
    threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, cores // max(1, count)))
    return [shares[i % len(shares)] | {"OMP_NUM_THREADS": threads} for i in range(count)]


def cluster_options(slurm: Any) -> dict[str, Any] | None:
    """Return submitit's parameters, or None for a sweep that stays on this machine."""
    if slurm is None:
        return None
    return _CLUSTER_DEFAULTS | {
        name: value if name.startswith("slurm_") else as_it_reads(value)
        for name, value in as_mapping(slurm, "slurm").items()
    }


def run_on_cluster(
    tasks: Sequence[Task], options: dict[str, Any], workers: int | None, minutes: float | None
) -> dict[str, str]:
    """Submit one job array, and wait for it. Return the cause of each failure."""
    try:
        import submitit
    except ImportError:
        raise ValueError("slurm needs submitit: pip install 'rpmlib[slurm]'") from None
    if not tasks:
        return {}
    options = dict(options)
    folder = workspace.runs_folder() / "logs" / "submitit"
    try:
        executor = submitit.AutoExecutor(folder, options.pop("cluster"))
        executor.update_parameters(**{"slurm_array_parallelism": workers} | options)
        with executor.batch():
            jobs = [executor.submit(task, minutes) for task in tasks]
    except (AssertionError, NameError, RuntimeError) as error:  # how submitit refuses
        raise ValueError(f"slurm: {error}") from None
    print(f"Submitted {len(jobs)} jobs, from {jobs[0].job_id}. They go on if this command stops.")
    failures: dict[str, str] = {}
    for job in submitit.helpers.as_completed(jobs, poll_frequency=1):
        task = tasks[jobs.index(job)]
        paused = minutes is not None and job.state in ("COMPLETED", "FINISHED")
        failures |= task.report(None if paused else f"job {job.job_id} {job.state}")
    return failures
