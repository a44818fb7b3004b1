"""A sweep: check all its runs, train those that have not finished, and gather the results."""

from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from rpmlib import workspace
from rpmlib.training.dataset import open_dataset
from rpmlib.training.job import Job
from rpmlib.training.runs import has_finished
from rpmlib.training.sweeps.plan import read_plan, sweep_file
from rpmlib.training.sweeps.results import Results
from rpmlib.training.sweeps.workers import Task, cluster_options, run_here, run_on_cluster
from rpmlib.training.values import convert
from rpmlib.training.writer import default_folder


class Sweep:
    """The runs of a YAML file, or of a name in params/sweeps.

    `changes` are keys of the file, such as `preset` or `seeds`. `rows` adds to the file's.
    """

    def __init__(self, sweep: str | PathLike[str], /, **changes: Any) -> None:
        self.file = sweep_file(sweep)
        self.plan = read_plan(self.file, changes)
        self.name = f"{self.file.stem}-{self.plan.preset}"

    def __repr__(self) -> str:
        return f"<Sweep {self.name}: {len(self.plan.rows)} rows, seeds {self.plan.seeds}>"

    def jobs(self, device: str | None = None) -> dict[str, list[Job]]:
        """Check every run. `device` is that of another machine, where they are to run."""
        # Runs on the same data share it.
        opener = cache(open_dataset)
        found = {}
        for row in self.plan.rows:
            given = ({"device": device} if device else {}) | row.parameters
            try:
                found[row.label] = [
                    Job(opener, device is None, **given, seed=seed) for seed in self.plan.seeds
                ]
            except ValueError as error:
                raise ValueError(f"{self.file}, row {row.label!r}: {error}") from error
        return found

    def run(
        self,
        workers: int | None = None,
        minutes: float | None = None,
        slurm: Any = None,
        save: str | PathLike[str] | None = None,
    ) -> Results:
        """Train what is left, and return the results so far. A failed run stops no other.

        `slurm` holds submitit's parameters. `save` is a folder that keeps the results without
        weights; a run that it holds already is not trained again.
        """
        workers = convert(workers, PositiveInt | None, "parameter workers")
        minutes = convert(minutes, PositiveFloat | None, "parameter minutes")
        cluster = cluster_options(slurm)
        if cluster and not self.plan.preset_is_named:
            raise ValueError("name a preset: this machine cannot tell what auto means on a node")
        jobs = self.jobs(("cuda" if cluster.get("gpus_per_node") else "cpu") if cluster else None)

        saved = None if save is None else workspace.locate(save)
        tasks: dict[Path, Task] = {}
        folders = {label: [_folder(job, saved) for job in own] for label, own in jobs.items()}
        for i, seed in enumerate(self.plan.seeds):  # a sweep cut short still has every row
            for label, own in jobs.items():
                if not has_finished(folder := folders[label][i]):
                    tasks.setdefault(folder, Task.of(own[i], f"{label}, seed {seed}"))
        total = len({folder for own in folders.values() for folder in own})
        print(f"{self.plan.title}: {total - len(tasks)} of {total} runs have finished.", flush=True)
        if cluster:
            failures = run_on_cluster(list(tasks.values()), cluster, workers, minutes)
        else:
            failures = run_here(list(tasks.values()), workers, minutes)

        results = Results(
            {label: [f for f in own if has_finished(f)] for label, own in folders.items()},
            title=self.plan.title,
            published={row.label: row.published for row in self.plan.rows if row.published},
        )
        results.failures = failures
        results.unfinished = [
            task.name
            for folder, task in tasks.items()
            if not has_finished(folder) and task.name not in failures
        ]
        if results.unfinished:
            print(f"{len(results.unfinished)} runs are left. The same command continues them.")
        if saved is not None:
            results.save(saved / f"{self.name}.json")
        return results


def _folder(job: Job, saved: Path | None) -> Path:
    kept = default_folder(job.record, saved) if saved else None
    return kept if kept and has_finished(kept) else job.folder
