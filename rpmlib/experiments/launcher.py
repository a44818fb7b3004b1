"""Train a sweep's jobs, here or on a cluster, within one time limit, and note how they end."""

import time
import traceback
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from rpmlib import workspace
from rpmlib.config import convert
from rpmlib.experiments import saved
from rpmlib.experiments.cluster import asks_for_gpus, cluster_options, run_on_cluster
from rpmlib.experiments.search import best_rate
from rpmlib.experiments.task import Task
from rpmlib.experiments.workers import has_diverged, report, run_here
from rpmlib.training.job import Job
from rpmlib.training.runs import Run, has_finished
from rpmlib.training.writer import check_folder, folder_name

HOW_TO_RUN = {
    "workers": "How many runs to train at a time. By default, one for each core or GPU.",
    "minutes": "Pause after this long. The same command continues.",
    "slurm": "Submit the runs to a cluster, with submitit's parameters: '{gpus_per_node: 1}'.",
    "save": "A folder that keeps the results, without weights.",
}


class Launcher:
    def __init__(self, workers: Any, minutes: Any, slurm: Any, save: Any) -> None:
        self.workers = convert(workers, PositiveInt | None, "parameter workers")
        self.minutes = convert(minutes, PositiveFloat | None, "parameter minutes")
        self.cluster, self.device = cluster_options(slurm), None
        if self.cluster:
            self.device = "cuda" if asks_for_gpus(self.cluster) else "cpu"
        self.save = None if save is None else workspace.locate(save)
        kept = saved.runs_in(self.save) if self.save else []
        self._kept = {folder_name(run.record): run for run in kept}
        self._tasks: dict[Path, Task] = {}
        self.failures: dict[str, str] = {}

    def train(self, title: str, jobs: Mapping[str, list[Job]], by: str) -> dict[str, list[Run]]:
        """Return each row's finished runs. `by` is the setting in which a row's jobs differ."""
        waiting: dict[Path, tuple[Task, Job]] = {}
        for i in range(max(map(len, jobs.values()))):  # a sweep cut short still has every row
            for label, own in jobs.items():
                if i < len(own) and not self._finished(job := own[i]):
                    name = f"{label}, {by} {getattr(job.settings, by)}"
                    task = Task.of(job, name, by == "lr", in_process=not self.cluster)
                    waiting.setdefault(job.folder, (task, job))
        self._tasks |= {folder: task for folder, (task, _) in waiting.items()}
        if total := len({job.folder for own in jobs.values() for job in own}):
            print(f"{title}: {total - len(waiting)} of {total} runs have finished.", flush=True)

        for folder, (task, _) in list(waiting.items()):
            if task.is_trial and has_diverged(folder):  # its rate has lost
                self.failures |= report(task, None)
                del waiting[folder]
        self._start([task for task, _ in waiting.values() if task.arguments])
        for task, job in waiting.values():
            if not task.arguments:
                self._train_in_this_process(task, job)
        return {label: list(filter(None, map(self._finished, own))) for label, own in jobs.items()}

    def chosen_rate(self, trials: list[Job]) -> float | None:
        """Return None while a trial might still win. One that diverged has lost, not failed."""
        done = list(filter(None, map(self._finished, trials)))
        left = [job.folder for job in trials if not self._finished(job)]
        if not done or not all(map(has_diverged, left)):
            return None
        for folder in left:
            self.failures.pop(self._tasks[folder].name, None)
        return best_rate(done)

    def unfinished(self) -> list[str]:
        return [
            task.name
            for folder, task in self._tasks.items()
            if not (has_finished(folder) or has_diverged(folder) or task.name in self.failures)
        ]

    def _finished(self, job: Job) -> Run | None:
        if kept := self._kept.get(folder_name(job.record)):
            return kept
        # This refuses the run of a model that was edited meanwhile.
        return Run(job.folder) if check_folder(job.folder, job.record) else None

    def _start(self, tasks: list[Task]) -> None:
        if self.cluster:
            self.failures |= run_on_cluster(tasks, self.cluster, self.workers, self.minutes)
        elif tasks and self._has_time():
            started = time.monotonic()
            self.failures |= run_here(tasks, self.workers, self.minutes)
            self._spend(started)

    def _train_in_this_process(self, task: Task, job: Job) -> None:
        if not self._has_time():
            return
        started, trouble = time.monotonic(), None
        job.controls = replace(job.controls, minutes=self.minutes)
        job.note_code()  # only the sweep's other runs have run since the job was made
        task.log.parent.mkdir(parents=True, exist_ok=True)
        with task.log.open("a") as log, redirect_stdout(log):
            try:
                job.run()
            except Exception as error:  # as in a process of its own, it stops no other run
                traceback.print_exc(file=log)
                trouble = type(error).__name__
        self.failures |= report(task, trouble)
        self._spend(started)

    def _has_time(self) -> bool:
        return self.minutes is None or self.minutes > 0

    def _spend(self, since: float) -> None:
        if self.minutes is not None:
            self.minutes -= (time.monotonic() - since) / 60
