"""List the runs in a folder."""

from os import PathLike
from typing import Any

import pandas as pd

from rpmlib import workspace
from rpmlib.experiments.titles import Facts, facts_of, spelled_out, varying
from rpmlib.training.runs import METRICS, SETTINGS, Run

_COLUMNS = ["run", "state", "steps", "accuracy", "model", "dataset", "differs in"]


def list_runs(folder: str | PathLike[str] | None = None) -> pd.DataFrame:
    """Return a row a run, oldest first: its folder, its state, its test accuracy, and the settings
    in which it differs from other runs of its model. By default the folder is outputs/runs."""
    place = workspace.runs_folder() if folder is None else workspace.locate(folder)
    if folder is not None and not place.is_dir():
        raise NotADirectoryError(f"there is no folder {place}")
    rows: list[dict[str, Any]] = []
    facts: dict[str, dict[int, Facts]] = {}  # by model, and then by row
    for file in sorted(place.glob(f"*/{SETTINGS}"), key=lambda path: path.stat().st_mtime_ns):
        row = {"run": workspace.shown(file.parent)}
        try:
            run = Run(file.parent)
            row |= _summary(run)
            facts.setdefault(run.model_title, {})[len(rows)] = facts_of(run)
        except (ValueError, KeyError):
            row["state"] = "damaged"
        rows.append(row)
    for of_model in facts.values():
        names = varying(list(of_model.values())) - {"model", "dataset"}
        for i, own in of_model.items():
            rows[i]["differs in"] = ", ".join(spelled_out(own, names))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _summary(run: Run) -> dict[str, Any]:
    row: dict[str, Any] = {
        "state": run.state,
        "model": run.model_title,
        "dataset": run.dataset_title,
    }
    if (run.folder / METRICS).exists():
        metrics = run.metrics
        row["steps"] = f"{metrics['steps']:,} of {metrics['planned_steps']:,}"
        row["accuracy"] = metrics.get("test", {}).get("average")
    return row
