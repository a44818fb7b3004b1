"""A sweep: check all its runs, train those that have not finished, and gather the results."""

from collections.abc import Callable
from functools import cache
from os import PathLike
from typing import Any

from rpmlib.config import unset
from rpmlib.data.collection import Puzzles
from rpmlib.data.datasets import open_dataset
from rpmlib.experiments.launcher import Launcher
from rpmlib.experiments.plan import Row, read_plan, sweep_file
from rpmlib.experiments.results import Results, Rows
from rpmlib.experiments.timing import matching_steps
from rpmlib.models.registry import model_code
from rpmlib.training.job import Job
from rpmlib.training.presets import overlaid


class Sweep:
    """The runs of a YAML file, of a name in params/sweeps, or of `changes` alone.

    `changes` are keys of the file, such as `preset` or `seeds`. `rows` adds to the file's.
    """

    def __init__(self, sweep: str | PathLike[str] | None = None, /, **changes: Any) -> None:
        self.file = None if sweep is None else sweep_file(sweep)
        self.plan = read_plan(self.file, changes)
        self.name = f"{self.file.stem if self.file else 'sweep'}-{self.plan.preset}"

    def __repr__(self) -> str:
        return f"<Sweep {self.name}: {len(self.plan.rows)} rows, seeds {self.plan.seeds}>"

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
        plan, launcher = self.plan, Launcher(workers, minutes, slurm, save)
        make = self._job_maker(launcher.device)
        jobs = self._jobs(make)

        trials = {
            row.label: [make(row, **trial) for trial in row.search.trials(jobs[row.label][0].steps)]
            for row in plan.rows
            if row.search
        }
        tried = launcher.train(f"{plan.title}, the search", trials, "lr") if trials else {}
        for row in plan.rows:
            if row.search:
                rate = launcher.chosen_rate(trials[row.label])
                jobs[row.label] = [make(row, seed=seed, lr=rate) for seed in plan.seeds if rate]

        runs = launcher.train(plan.title, jobs, "seed")
        results = self._results({row.label: row for row in plan.rows}, runs, tried)
        results.failures, results.unfinished = launcher.failures, launcher.unfinished()
        if results.unfinished:
            print(f"{len(results.unfinished)} runs are left. The same command continues them.")
        if launcher.save is not None:
            kept = self._results({row.saved_label: row for row in plan.rows}, runs, tried)
            kept.add_to(launcher.save / f"{self.name}.json")
        return results

    def _results(self, rows: dict[str, Row], runs: Rows, trials: Rows) -> Results:
        return Results(
            {label: runs[row.label] for label, row in rows.items()},
            title=self.plan.title,
            published={label: row.published for label, row in rows.items() if row.published},
            budgets={label: row.budget for label, row in rows.items() if row.budget},
            trials={label: trials[row.label] for label, row in rows.items() if row.search},
        )

    def jobs(self, device: str | None = None) -> dict[str, list[Job]]:
        """Check every run, as it is before a search. `device` is that of another machine."""
        return self._jobs(self._job_maker(device))

    def _jobs(self, make: Callable[..., Job]) -> dict[str, list[Job]]:
        return {r.label: [make(r, seed=seed) for seed in self.plan.seeds] for r in self.plan.rows}

    def _job_maker(self, device: str | None) -> Callable[..., Job]:
        """Return a function from a row and changes to a job. Jobs on the same data share it."""
        opener: Callable[..., Puzzles] = cache(open_dataset)
        code_of = cache(model_code)  # so that all of a class's runs record the same code

        def make(row: Row, **changes: Any) -> Job:
            given = dict(row.parameters)
            if device and (unset(given.get("device")) or given["device"] == "auto"):
                given["device"] = device
            try:
                if isinstance(given.get("model"), type):
                    given["model"] = code_of(given["model"])
                if row.timed_against:
                    given = overlaid(given, {"steps": matching_steps(given, row.timed_against)})
                return Job(opener, device is None, **overlaid(given, changes))
            except ValueError as error:
                raise ValueError(f"{self.file or 'sweep'}, row {row.label!r}: {error}") from error

        return make
