"""Open a dataset by what a user calls it: a generated one's name, a path, or several with +."""

import operator
from functools import reduce
from pathlib import Path

from rpmlib import workspace
from rpmlib.config import IN_MEMORY, check_names
from rpmlib.data.collection import Puzzles
from rpmlib.data.generate import STANDARD_PER_LAYOUT, generate
from rpmlib.data.io.cache import load
from rpmlib.data.io.sources import dataset_path
from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.puzzles.layouts import layout_names


def dataset_name(dataset: object) -> str:
    """Return the name that a run records: a generated dataset's, or an absolute path."""
    if isinstance(dataset, Puzzles):
        return f"{IN_MEMORY}{dataset.name}"
    if not isinstance(dataset, str | Path):
        raise ValueError(
            f"dataset is a {type(dataset).__name__}; expected a name, a path or rpmlib.Puzzles"
        )
    if str(dataset).startswith(IN_MEMORY):
        raise ValueError(f"the dataset {dataset_title(str(dataset))} was an object; give it again")
    return " + ".join(_checked_name(part) for part in _parts(str(dataset)))


def _parts(text: str) -> list[str]:
    if "+" not in text or workspace.locate(text).exists():
        return [text]
    return [part.strip() for part in text.split(" + " if " + " in text else "+")]


def _checked_name(text: str) -> str:
    if text in DATASET_TITLES:
        return text
    if Path(text).name == text and not workspace.locate(text).exists():  # a bare word
        check_names([text], [*DATASET_TITLES, "or give the path of your files"], "dataset")
    return str(dataset_path(text))


def has_generated_part(name: str) -> bool:
    return not name.startswith(IN_MEMORY) and any(part in DATASET_TITLES for part in _parts(name))


def dataset_title(name: str) -> str:
    parts = name.removeprefix(IN_MEMORY).split(" + ")
    return " + ".join(DATASET_TITLES.get(part) or Path(part).name for part in parts)


def open_dataset(
    dataset: object,
    per_layout: int | None = None,
    seed: int = 0,
    layouts: str = "all",
    quiet: bool = False,
) -> Puzzles:
    """Generate the dataset of that name, or load the files at that path."""
    count = STANDARD_PER_LAYOUT if per_layout is None else per_layout
    if isinstance(dataset, Puzzles):
        puzzles = dataset
    else:
        parts = [
            generate(name, count, seed, layouts) if name in DATASET_TITLES else load(name, quiet)
            for name in _parts(dataset_name(dataset))
        ]
        puzzles = reduce(operator.add, parts)
    for layout in () if layouts == "all" else layout_names(layouts):
        if not puzzles.select(layout=layout):
            present = ", ".join(puzzles.counts().index)
            raise ValueError(f"{dataset} has no {layout} puzzles; it has {present}")
    return puzzles.select(layout=layouts)
