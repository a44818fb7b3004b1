"""The accuracies that others have published."""

from functools import cache
from pathlib import Path

import pandas as pd

from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.training.values import check_names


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


def name_for_dataset(names: list[str], dataset: str) -> str | None:
    """Return the first of these names that has a figure for the dataset."""
    table = published_by_name()
    check_names(names, table.index.unique(), "published row")
    measured = table.index[table["dataset"] == DATASET_TITLES.get(dataset)]
    return next((name for name in names if name in measured), None)
