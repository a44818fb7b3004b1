"""A sweep: check all its runs, train those that have not finished, and gather the results."""

from collections.abc import Callable, Mapping
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from rpmlib.data.collection import Puzzles
from rpmlib.training.dataset import open_dataset
from rpmlib.training.job import Job
from rpmlib.training.runs import has_finished
from rpmlib.training.settings import overlaid
from rpmlib.training.sweeps.plan import Row, read_plan, sweep_file
from rpmlib.training.sweeps.results import Results
from rpmlib.training.sweeps.rounds import Rounds
from rpmlib.training.sweeps.timing import matching_steps
from rpmlib.training.values import unset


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
        """Check every run, as it is before a search. `device` is that of another machine."""
        make = self._maker(device)
        return {r.label: [make(r, seed=seed) for seed in self.plan.seeds] for r in self.plan.rows}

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
        plan, rounds = self.plan, Rounds(workers, minutes, slurm, save)
        make = self._maker(rounds.device)
        jobs = {row.label: [make(row, seed=seed) for seed in plan.seeds] for row in plan.rows}

        trials = {
            row.label: [make(row, **trial) for trial in row.search.trials(jobs[row.label][0].steps)]
            for row in plan.rows
            if row.search
        }
        tried = rounds.work(f"{plan.title}, the search", trials, "lr") if trials else {}
        for row in plan.rows:
            if row.search:
                rate = rounds.chosen_rate(tried[row.label])
                jobs[row.label] = [make(row, seed=seed, lr=rate) for seed in plan.seeds if rate]
        folders = rounds.work(plan.title, jobs, "seed")

        results = Results(
            _finished(folders),
            title=plan.title,
            published={row.label: row.published for row in plan.rows if row.published},
            budgets={row.label: row.budget for row in plan.rows if row.budget},
            trials=_finished(tried),
        )
        results.failures, results.unfinished = rounds.failures, rounds.unfinished()
        if results.unfinished:
            print(f"{len(results.unfinished)} runs are left. The same command continues them.")
        if rounds.saved is not None:
            results.add_to(rounds.saved / f"{self.name}.json")
        return results

    def _maker(self, device: str | None) -> Callable[..., Job]:
        """Return a function from a row and changes to a job. Jobs on the same data share it."""
        opener: Callable[..., Puzzles] = cache(open_dataset)

        def make(row: Row, **changes: Any) -> Job:
            given = dict(row.parameters)
            if device and (unset(given.get("device")) or given["device"] == "auto"):
                given["device"] = device
            try:
                if row.yardstick:
                    given = overlaid(given, {"steps": matching_steps(given, row.yardstick)})
                return Job(opener, device is None, **overlaid(given, changes))
            except ValueError as error:
                raise ValueError(f"{self.file}, row {row.label!r}: {error}") from error

        return make


def _finished(folders: Mapping[str, list[Path]]) -> dict[str, list[Path]]:
    return {label: [f for f in own if has_finished(f)] for label, own in folders.items()}
