"""Finished runs in labelled rows: what can be compared with what, and by how much."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock
from numpy.typing import NDArray

from rpmlib import workspace
from rpmlib.config import check_names
from rpmlib.experiments import saved
from rpmlib.experiments.published import published_by_name
from rpmlib.experiments.replies import Replies
from rpmlib.experiments.search import best_validation
from rpmlib.experiments.statistics import Estimate, estimate
from rpmlib.experiments.tables import Table, grouped_table
from rpmlib.experiments.titles import facts_of
from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.puzzles.layouts import SHORT_NAMES, layout_names
from rpmlib.training.identity import identity
from rpmlib.training.runs import Run, as_run

Rows = Mapping[str, Iterable[Run | str | PathLike[str]]]


class Results:
    """Each row is a label, and the runs (or run folders) that differ only in their seed.

    `published` maps labels to names of published rows, such as `HCV-ARR (2 stages)`. Rows with
    the same words in `budgets` are ranked together, whatever their lengths. `trials` holds the
    runs from which a row's learning rate was chosen.
    """

    def __init__(
        self,
        rows: Rows,
        title: str = "",
        published: Mapping[str, str] | None = None,
        budgets: Mapping[str, str] | None = None,
        trials: Rows | None = None,
    ) -> None:
        self.title, self.published = title, dict(published or {})
        check_names(self.published.values(), published_by_name().index.unique(), "published row")
        self.rows, self.trials = _opened(rows), _opened(trials or {})
        self.budgets = dict(budgets or {})
        self.failures: dict[str, str] = {}  # of the sweep that made these: a run's name, the cause
        self.unfinished: list[str] = []
        for label, runs in self.rows.items():
            _check_row(label, runs)

    @classmethod
    def open(cls, file: str | PathLike[str]) -> "Results":
        """Read what `save` wrote."""
        return cls(**saved.read(workspace.locate(file)))

    def save(self, file: str | PathLike[str]) -> None:
        """Write one JSON file, which holds the runs' settings, logs and predictions."""
        for run in (run for runs in self.rows.values() for run in runs):
            if isinstance(run, Replies):
                raise ValueError(f"replies are not saved with runs; keep {run.folder} itself")
        names = ("title", "rows", "published", "budgets", "trials")
        saved.write(workspace.locate(file), **{name: getattr(self, name) for name in names})

    def add_to(self, file: str | PathLike[str]) -> None:
        """Like `save`, but keep the file's other rows, and a row's other seeds."""
        path = workspace.locate(file)
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.parent / ".lock"):  # sweeps of different rows may end together
            if not path.exists():
                return self.save(path)
            old = Results.open(path)
            both = old | self._with_seeds_of(old)
            both.title = self.title
            order = self.rows if self.rows.keys() >= old.rows.keys() else old.rows | self.rows
            both.rows = {label: both.rows[label] for label in order}  # the first is the base
            both.save(path)

    def _with_seeds_of(self, old: "Results") -> "Results":
        """Return the rows that have runs or are new, each with the saved seeds of the same run."""
        rows = {}
        for label, runs in self.rows.items():
            if runs or not old.rows.get(label):
                same = [r for r in old.rows.get(label, []) if not settings_apart(r, runs[0])]
                rows[label] = list({r.settings["seed"]: r for r in same + runs}.values())

        def theirs(part: dict[str, Any]) -> dict[str, Any]:
            return {label: value for label, value in part.items() if label in rows}

        published, budgets = theirs(self.published), theirs(self.budgets)
        return Results(rows, self.title, published, budgets, theirs(self.trials))

    def __or__(self, other: "Results") -> "Results":
        """Join two sets of rows. Where both have a label, the second's row stands."""

        def joined(name: str) -> dict[str, Any]:
            kept = {k: v for k, v in getattr(self, name).items() if k not in other.rows}
            return kept | dict(getattr(other, name))

        parts = {name: joined(name) for name in ("rows", "published", "budgets", "trials")}
        both = Results(title=self.title, **parts)
        both.failures = self.failures | other.failures
        both.unfinished = self.unfinished + other.unfinished
        return both

    def difference(self, label: str, base: str, layouts: str = "all") -> Estimate:
        """Return how many points one row gains over another, paired on the test puzzles."""
        ours, theirs = self._correct(label, layouts), self._correct(base, layouts)
        a, b = self._conditions(label), self._conditions(base)
        if apart := [name for name in a if a[name] != b[name]]:
            raise ValueError(
                f"{label!r} and {base!r} differ in {' and '.join(apart)}, so they are not compared"
            )
        return estimate(ours, theirs)

    def groups(self) -> dict[str, list[str]]:
        """Gather the rows that have finished runs under their conditions, which are the keys.

        Under a declared budget they are a ranking, with the best first.
        """
        found: dict[tuple[Any, ...], list[str]] = {}
        for label, runs in self.rows.items():
            if runs:
                found.setdefault(tuple(self._conditions(label).values()), []).append(label)
        groups: dict[str, list[str]] = {}
        for labels in found.values():
            if budget := self.budgets.get(labels[0]):
                labels.sort(key=lambda label: -self._correct(label).mean())
            words = _in_words(self.rows[labels[0]][0], budget)
            groups[f"{words} (group {len(groups) + 1})" if words in groups else words] = labels
        return groups

    def table(self) -> pd.DataFrame:
        """Return each seed, their mean, and the difference from the group's first row."""
        lines = []
        for conditions, labels in self.groups().items():
            for label in labels:
                runs, own = self.rows[label], estimate(self._correct(label))
                line: dict[str, Any] = {"conditions": conditions, "row": label}
                line |= {f"seed {r.settings['seed']}": r.metrics["test"]["average"] for r in runs}
                line |= own._asdict() | {"against": labels[0], "verdict": "base"}
                if label != labels[0]:
                    gain = self.difference(label, labels[0])
                    line |= dict(zip(_DIFFERENCE, gain, strict=True)) | {"verdict": gain.verdict}
                line["parameters"] = runs[0].metrics["parameters"]
                if isinstance(runs[0], Replies):
                    line["unread"] = len(runs[0].unread)
                if label in self.trials:
                    line["lr"] = runs[0].settings["lr"]
                if label in self.budgets:
                    line["steps"] = round(np.mean([r.metrics["steps"] for r in runs]))
                    line["minutes"] = np.mean([r.metrics["train_seconds"] for r in runs]) / 60
                lines.append(line | self._published(label, {"all": "published"}))
        seeds = sorted({run.settings["seed"] for runs in self.rows.values() for run in runs})
        columns = ["conditions", "row", *(f"seed {seed}" for seed in seeds), *Estimate._fields]
        columns += ["against", *_DIFFERENCE, "verdict", "parameters"]
        columns += ["lr"] * bool(self.trials) + ["steps", "minutes"] * bool(self.budgets)
        columns += ["unread"] * any("unread" in line for line in lines)
        return pd.DataFrame(lines, columns=[*columns, "published", "published in"])

    def search(self) -> pd.DataFrame:
        """Return each trial's least validation loss, and its validation accuracy there."""
        lines = [
            (label, run.settings["lr"], *best_validation(run)[["val_loss", "val_accuracy"]])
            for label, runs in self.trials.items()
            for run in runs
        ]
        return pd.DataFrame(lines, columns=["row", "lr", "val_loss", "val_accuracy"])

    def layouts(self) -> pd.DataFrame:
        """Return the mean over the seeds for each layout, and then the published figures."""
        lines = []
        for conditions, labels in self.groups().items():
            for label in labels:
                means = pd.concat([r.accuracy["accuracy"] for r in self.rows[label]], axis=1)
                theirs = self._published(label, {name: f"published {name}" for name in means.index})
                lines.append(
                    {"conditions": conditions, "row": label, **means.mean(axis=1)} | theirs
                )
        table = pd.DataFrame(lines, columns=None if lines else ["conditions", "row"])
        return table[sorted(table.columns, key=lambda name: name.startswith("published"))]

    def export(self, file: str | PathLike[str], layouts: bool = False) -> None:
        """Write `table()`, or `layouts()`, as .csv, .md or .tex."""
        self.formatted(layouts).export(file)

    def formatted(self, layouts: bool = False) -> Table:
        if layouts:
            return grouped_table(self.layouts(), f"{self.title}, by layout".lstrip(", "))
        return grouped_table(self.table(), self.title)

    def __repr__(self) -> str:
        return repr(self.formatted())

    def _repr_html_(self) -> str:
        return self.formatted()._repr_html_()

    def _correct(self, label: str, layouts: str = "all") -> NDArray[np.bool_]:
        """Return (seeds, puzzles)."""
        check_names([label], self.rows, "row")
        if not (runs := self.rows[label]):
            raise ValueError(f"the row {label!r} has no finished run")
        correct = np.stack([run.predictions["correct"] for run in runs])
        if layouts == "all":
            return correct
        chosen = runs[0].predictions["layout"].isin(layout_names(layouts)).to_numpy()
        if not chosen.any():
            raise ValueError(f"the row {label!r} was tested on no {layouts} puzzles")
        return correct[:, chosen]

    def _conditions(self, label: str) -> dict[str, Any]:
        """Return what two rows must share to be ranked together."""
        run = self.rows[label][0]
        settings, data = run.settings, run.record["data"]["fingerprint"]
        facts = facts_of(run)
        length = self.budgets.get(label) or (_allowed(run), settings["patience"])
        return {
            "data": (data, run.metrics["test"]["count"], facts["fresh"], facts["train_puzzles"]),
            "init": bool(run.init),
            "supervision": settings["supervision"],
            "budget": (settings["preset"], length),
        }

    def _published(self, label: str, columns: dict[str, str]) -> dict[str, Any]:
        settings, table = self.rows[label][0].settings, published_by_name()
        same = table["dataset"] == DATASET_TITLES.get(settings["dataset"])
        rows = table[same & (table.index == self.published.get(label))]
        if settings["layouts"] != "all":  # theirs is over all seven
            columns = {name: column for name, column in columns.items() if name != "all"}
        if rows.empty or not columns:
            return {}
        return dict(rows.iloc[0][[*columns, "source"]].rename(columns | {"source": "published in"}))


_DIFFERENCE = ("difference", "difference low", "difference high")


def reference_results(sweep: str, preset: str = "cpu") -> Results:
    """Open the results of a sweep in params/sweeps, as they come with rpmlib."""
    folder = workspace.shipped("outputs/reference/sweeps")
    name = f"{sweep}-{preset}"
    check_names([name], sorted(path.stem for path in folder.glob("*.json")), "reference results")
    return Results.open(folder / f"{name}.json")


def _opened(rows: Rows) -> dict[str, list[Run]]:
    return {label: [as_run(run) for run in runs] for label, runs in rows.items()}


def _check_row(label: str, runs: list[Run]) -> None:
    seeds = [run.settings["seed"] for run in runs]
    if len(set(seeds)) < len(seeds):
        raise ValueError(f"the row {label!r} repeats a seed: {seeds}")
    for run in runs:
        if not run.finished:
            raise ValueError(f"{run.folder} has not finished, so it has not been tested")
        if apart := settings_apart(run, runs[0]):
            raise ValueError(f"the runs of the row {label!r} differ in {' and '.join(apart)}")


def settings_apart(first: Run, second: Run) -> list[str]:
    """Return what two runs differ in, besides their seeds."""
    a, b = (run.record | {"settings": run.settings | {"seed": 0}} for run in (first, second))
    if a == b:  # so a saved row opens even if today's model has other options
        return []
    a, b = identity(a), identity(b)
    return [name for name in a if a[name] != b[name]]


def _allowed(run: Run, digits: int = 2) -> int:
    """Return the budget in puzzles, rounded: whole batches overshoot an epoch a little."""
    return int(float(f"{run.metrics['planned_steps'] * run.settings['batch_size']:.{digits}g}"))


def _in_words(run: Run, budget: str | None) -> str:
    s = run.settings
    data = run.dataset_title + f" seed {s['data_seed']}" * bool(s["data_seed"])
    data += ", a fresh stream" * s.get("fresh", False)
    if s.get("train_puzzles"):
        data += f", {s['train_puzzles']:,} to train on"
    if run.init:
        data += ", from earlier weights"
    if s["layouts"] != "all":
        data += f" ({', '.join(SHORT_NAMES[name] for name in s['layouts'].split(','))})"
    if isinstance(run, Replies):
        return f"{data}; replies to {len(run.puzzles):,} prompts, where unread ones count as wrong"
    length = budget or f"{'up to ' * bool(s['patience'])}{_allowed(run, 3):,} puzzles seen"
    return (
        f"{data}; supervision: {s['supervision']}; {s['preset']} preset, {length}; "
        f"{run.metrics['test']['count']:,} tested"
    )
