"""The puzzles that a run's settings name, checked for anything that would spoil its result."""

from functools import partial
from pathlib import Path

import numpy as np
import torch

from rpmlib import workspace
from rpmlib.data.batches import FreshBatches, Panels, TrainingBatches
from rpmlib.data.cache import load
from rpmlib.data.collection import Puzzles
from rpmlib.data.fresh import fresh_puzzles
from rpmlib.data.generate import STANDARD_PER_LAYOUT, generate
from rpmlib.data.records import SPLITS
from rpmlib.data.sources import dataset_path
from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.puzzles.layouts import LAYOUTS, layout_names
from rpmlib.training.settings import Settings
from rpmlib.training.values import check_names

_WHERE_SPLITS_ARE = "A puzzle's split is in its file's name, as in RAVEN_17_val.npz"


def dataset_name(dataset: object) -> str:
    """Return a generated dataset's name, or the absolute path of the user's files."""
    if isinstance(dataset, str) and dataset in DATASET_TITLES:
        return dataset
    text = str(dataset)
    if Path(text).name == text and not workspace.locate(text).exists():  # a bare word
        check_names([text], [*DATASET_TITLES, "or give the path of your files"], "dataset")
    return str(dataset_path(text))


def open_dataset(
    dataset: object,
    per_layout: int | None = None,
    seed: int = 0,
    layouts: str = "all",
    quiet: bool = False,
) -> Puzzles:
    """Generate the dataset of that name, or load the files at that path."""
    if (name := dataset_name(dataset)) in DATASET_TITLES:
        return generate(
            name, STANDARD_PER_LAYOUT if per_layout is None else per_layout, seed, layouts
        )
    puzzles = load(name, quiet)
    for layout in () if layouts == "all" else layout_names(layouts):
        if not puzzles.select(layout=layout):
            raise ValueError(
                f"{dataset} has no {layout} puzzles; it has {', '.join(puzzles.counts().index)}"
            )
    return puzzles.select(layout=layouts)


def training_batches(
    settings: Settings, train: Puzzles, size: int, device: torch.device
) -> TrainingBatches | FreshBatches:
    s, attributes = settings, settings.supervision == "attributes"
    if not s.fresh:
        panels = Panels(train, size, device)
        return TrainingBatches(
            panels, s.batch_size, s.seed, s.swap_rows, attributes, s.shuffle_candidates
        )
    layouts = tuple(LAYOUTS) if s.layouts == "all" else layout_names(s.layouts)
    make = partial(fresh_puzzles, s.dataset, layouts, key=f"{s.data_seed} {s.seed}")
    return FreshBatches(make, size, device, s.batch_size, attributes)


def check_trainable(puzzles: Puzzles) -> None:
    if unsplit := puzzles.select(split="none"):
        raise ValueError(
            f"{puzzles.name} has no splits for {len(unsplit):,} of its {len(puzzles):,} puzzles, "
            f"such as {unsplit[0].name}. {_WHERE_SPLITS_ARE}"
        )
    pair = puzzles.repeated_names()
    if not pair and 0 < len(pgm := puzzles.select(layout="pgm")) < len(puzzles):
        pair = [puzzles[0].name, pgm[0].name]
    if pair:
        raise ValueError(
            f"{puzzles.name} holds two datasets, or two copies of one: {' and '.join(pair)}. "
            "Give the folder of just one"
        )
    splits = {split: puzzles.select(split=split) for split in SPLITS}
    if empty := [split for split, found in splits.items() if not found]:
        counts = ", ".join(f"{len(found):,} {split}" for split, found in splits.items())
        raise ValueError(
            f"{puzzles.name} has an empty {' and '.join(empty)} split ({counts}). "
            f"{_WHERE_SPLITS_ARE}"
        )
    # Validation picks the weights, so it must not hold test puzzles either.
    for first, second in (("train", "test"), ("train", "val"), ("val", "test")):
        a, b = splits[first], splits[second]
        _check_apart(a, b, "unordered_hash", "the same 16 pictures")
        # Generated puzzles are independent draws. A very large set asks a few questions twice by
        # chance, which is no leak, and which its user could not mend.
        if not puzzles.is_generated:
            _check_apart(a, b, "question_hash", "the same context and right answer")


def _check_apart(a: Puzzles, b: Puzzles, column: str, meaning: str) -> None:
    _, in_a, in_b = np.intersect1d(a.column(column), b.column(column), return_indices=True)
    if len(in_a):
        examples = "; ".join(
            f"{a[i].name} = {b[j].name}"
            for i, j in zip(in_a[:3].tolist(), in_b[:3].tolist(), strict=True)
        )
        raise ValueError(
            f"{a.name}: {a[0].split} and {b[0].split} share {len(in_a):,} puzzles "
            f"({meaning}): {examples}"
        )
