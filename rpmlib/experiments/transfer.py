"""Test a run on other datasets."""

from os import PathLike
from typing import Annotated, Any

import pandas as pd
from pydantic import Field

from rpmlib.config import as_list, convert
from rpmlib.data.collection import Puzzles
from rpmlib.data.datasets import open_dataset
from rpmlib.data.generate import generate_test
from rpmlib.models.registry import Model
from rpmlib.puzzles.candidates import VARIANT_TITLES
from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.puzzles.layouts import SHORT_NAMES
from rpmlib.training.evaluation import accuracy_table, evaluate
from rpmlib.training.runs import Run, as_run
from rpmlib.training.transfer import check_unseen

PARAMETERS = {
    "dataset": "Names or paths, with commas between. By default, the three standard datasets.",
    "per_layout": "The most test puzzles to take of each layout. It is 200 by default.",
    "model": "For a run of your own class, its my_file.py:MyClass again.",
    "device": "auto (the default), cpu, cuda or cuda:N.",
}


def transfer_table(
    run: Run | str | PathLike[str],
    dataset: Any = tuple(VARIANT_TITLES),
    per_layout: int = 200,
    model: Model | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """Return a row a dataset: the accuracy by layout, and on all with its 95% interval.

    Nothing is written. Test puzzles that the run was trained or validated on are refused.
    """
    run = as_run(run)
    count = convert(per_layout, Annotated[int, Field(ge=1, le=200_000)], "parameter per_layout")
    datasets = [dataset] if isinstance(dataset, Puzzles | PathLike) else as_list(dataset)
    tests = [_test_puzzles(one, count, run.settings["data_seed"]) for one in datasets]
    solver, rows = run.load_model(model, device), []
    for test in tests:
        check_unseen(run, test[:0], test)
    for test in tests:
        table = accuracy_table(evaluate(solver, test))
        interval = table.loc["all", ["low", "high"]].to_dict()
        rows.append(table["accuracy"].to_dict() | interval | {"count": len(test)})
    table = pd.DataFrame(rows, index=pd.Index([test.name for test in tests], name="dataset"))
    return table.filter([*SHORT_NAMES.values(), "all", "low", "high", "count"])


def _test_puzzles(dataset: Any, count: int, seed: int) -> Puzzles:
    """Files without any split count as test puzzles."""
    if isinstance(dataset, str) and dataset in DATASET_TITLES:
        return generate_test(dataset, count, seed)
    puzzles = open_dataset(dataset, 5 * count, seed, quiet=True)
    if not (test := puzzles.select(split="test") or puzzles.select(split="none")):
        raise ValueError(f"{puzzles.name} has no test puzzles")
    place_in_layout = test.table().groupby("layout").cumcount()
    return test[(place_in_layout < count).to_numpy()]
