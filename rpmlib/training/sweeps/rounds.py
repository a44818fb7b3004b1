"""Do one round of a sweep's runs after another, within one time limit, and note how they end."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from rpmlib import workspace
from rpmlib.training.job import Job
from rpmlib.training.runs import Run, has_finished
from rpmlib.training.sweeps.cluster import asks_for_gpus, cluster_options, run_on_cluster
from rpmlib.training.sweeps.search import best_rate
from rpmlib.training.sweeps.task import Task
from rpmlib.training.sweeps.workers import has_diverged, report, run_here
from rpmlib.training.values import convert
from rpmlib.training.writer import check_folder, default_folder


class Rounds:
    def __init__(self, workers: Any, minutes: Any, slurm: Any, save: Any) -> None:
        self.workers = convert(workers, PositiveInt | None, "parameter workers")
        self.minutes = convert(minutes, PositiveFloat | None, "parameter minutes")
        self.cluster, self.device = cluster_options(slurm), None
        if self.cluster:
            self.device = "cuda" if asks_for_gpus(self.cluster) else "cpu"
        self.saved = None if save is None else workspace.locate(save)
        self.tasks: dict[Path, Task] = {}
        self.failures: dict[str, str] = {}

    def work(self, title: str, jobs: Mapping[str, list[Job]], by: str) -> dict[str, list[Path]]:
        """Return each row's folders. `by` is the setting in which a row's jobs differ."""
        folders = {label: [self._folder(job) for job in own] for label, own in jobs.items()}
        tasks: dict[Path, Task] = {}
        for i in range(max(map(len, jobs.values()))):  # a sweep cut short still has every row
            for label, own in jobs.items():
                if i < len(own) and not has_finished(folder := folders[label][i]):
                    name = f"{label}, {by} {getattr(own[i].settings, by)}"
                    tasks.setdefault(folder, Task.of(own[i], name, is_trial=by == "lr"))
        self.tasks |= tasks
        if total := len({folder for own in folders.values() for folder in own}):
            print(f"{title}: {total - len(tasks)} of {total} runs have finished.", flush=True)
        started, left = time.monotonic(), []
        for task in tasks.values():
            if task.is_trial and has_diverged(task.folder):  # its rate has lost
                self.failures |= report(task, None)
            else:
                left.append(task)
        if self.cluster:
            self.failures |= run_on_cluster(left, self.cluster, self.workers, self.minutes)
        elif self.minutes is None:
            self.failures |= run_here(left, self.workers, None)
        elif left and self.minutes > 0:
            self.failures |= run_here(left, self.workers, self.minutes)
            self.minutes -= (time.monotonic() - started) / 60
        for label, own in jobs.items():  # a model that was edited meanwhile made other runs
            for job, folder in zip(own, folders[label], strict=True):
                check_folder(folder, job.record)
        return folders

    def chosen_rate(self, trials: list[Path]) -> float | None:
        """Return None while a trial might still win. One that diverged has lost, not failed."""
        done = [Run(folder) for folder in trials if has_finished(folder)]
        left = [self.tasks[f] for f in trials if f in self.tasks and not has_finished(f)]
        if not done or not all(has_diverged(task.folder) for task in left):
            return None
        for task in left:
            self.failures.pop(task.name, None)
        return best_rate(done)

    def unfinished(self) -> list[str]:
        return [
            task.name
            for folder, task in self.tasks.items()
            if not (has_finished(folder) or has_diverged(folder) or task.name in self.failures)
        ]

    def _folder(self, job: Job) -> Path:
        kept = default_folder(job.record, self.saved) if self.saved else None
        return kept if kept and has_finished(kept) else job.folder
