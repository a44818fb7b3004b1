"""The accuracies that others have published."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from rpmlib.config import check_names
from rpmlib.models.registry import MODELS
from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.training.runs import Run

# The options that make another design of a model, and not just another size.
_PARTS = ("contrast", "inference", "encoder", "reasoner", "stages")
_VARIANTS = {
    "hcv_arr contrast=True": "HCV-ARR (contrast)",
    "hcv_arr encoder=conv": "Conv+ARR (ablation)",
    "hcv_arr encoder=vit": "ViT+ARR (ablation)",
    "hcv_arr reasoner=dist3": "HCV (ablation)",
    "hcv_arr reasoner=scalar": "TSCNN (ablation)",
    "hcv_arr stages=1": "HCV-ARR (1 stage)",
    "hcv_arr stages=2": "HCV-ARR (2 stages)",
    "copinet contrast=False": "CoPINet (no contrast)",
    "mrnet contrast=True": "MRNet (contrast)",
}


def published() -> pd.DataFrame:
    """Return the published accuracies, with the table that each comes from."""
    table = pd.read_csv(Path(__file__).with_suffix(".csv"))
    return table.fillna({"setting": ""}).rename(columns={"average": "all"})


@cache
def published_by_name() -> pd.DataFrame:
    """The same, under the names that a sweep's rows use: `MRNet`, `HCV-ARR (2 stages)`."""
    table = published()
    names = table["model"] + (" (" + table["setting"] + ")").where(table["setting"] != "", "")
    return table.set_index(names)


def published_for(run: Run) -> pd.DataFrame:
    """Return the published row for a run's design and dataset, if there is one.

    Files do not say which dataset they are, so they get a row for each.
    """
    s = run.settings
    rows = published_by_name().loc[names_for_design(design(s["model"], s["options"]))]
    rows = rows.drop_duplicates("dataset")
    return rows[rows["dataset"] == run.dataset_title] if s["dataset"] in DATASET_TITLES else rows


def name_for_dataset(names: list[str], dataset: str) -> str | None:
    """Return the first of these names that has a figure for the dataset."""
    table = published_by_name()
    check_names(names, table.index.unique(), "published row")
    measured = table.index[table["dataset"] == DATASET_TITLES.get(dataset)]
    return next((name for name in names if name in measured), None)


def design(model: str, options: Mapping[str, Any]) -> str:
    """Name a model, with the parts in which its typed options depart from the paper's."""
    if model not in MODELS:
        return model
    usual, parts = MODELS[model].Config(), dict(options)
    if model == "hcv_arr":
        stages = parts.get("stages") or len(parts.get("widths", usual.widths))
        parts["stages"] = None if stages == len(usual.widths) else stages
        if parts.get("reasoner") == "redrawn":  # the release's own way to draw q
            del parts["reasoner"]
    changed = [k for k in _PARTS if k in parts and parts[k] != getattr(usual, k, None)]
    return " ".join([model, *(f"{name}={parts[name]}" for name in changed)])


def names_for_design(name: str) -> list[str]:
    """Return the published rows that describe this `design`, the nearest first."""
    if name not in MODELS:
        return [_VARIANTS[name]] if name in _VARIANTS else []
    title, contrast = MODELS[name].title, getattr(MODELS[name].Config(), "contrast", None)
    # Without that option, a model has one design, whichever table it was listed in.
    settings = {True: ["contrast"], False: ["no contrast"], None: ["no contrast", "contrast"]}
    names = [title, *(f"{title} ({setting})" for setting in settings[contrast])]
    return [name for name in names if name in published_by_name().index]
