"""Refuse data that would spoil a result: missing splits, and puzzles that two splits share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rpmlib.data.collection import Puzzles
from rpmlib.data.records import SPLITS, pixel_hashes, symbol_hashes

_WHERE_SPLITS_ARE = "A puzzle's split is in its file's name, as in RAVEN_17_val.npz"
SAME_QUESTION = "the same context and right answer"


def check_trainable(puzzles: Puzzles) -> None:
    if unsplit := puzzles.select(split="none"):
        raise ValueError(
            f"{puzzles.name} has no splits for {len(unsplit):,} of its {len(puzzles):,} puzzles, "
            f"such as {unsplit[0].name}. {_WHERE_SPLITS_ARE}"
        )
    if not puzzles.is_joined:
        _check_single_dataset(puzzles)
    splits = {split: puzzles.select(split=split) for split in SPLITS}
    if empty := [split for split, found in splits.items() if not found]:
        counts = ", ".join(f"{len(found):,} {split}" for split, found in splits.items())
        raise ValueError(
            f"{puzzles.name} has an empty {' and '.join(empty)} split ({counts}). "
            f"{_WHERE_SPLITS_ARE}"
        )
    # Generated puzzles are independent draws. A very large set asks a few questions twice by
    # chance, which is no leak, and which its user could not mend.
    keys = {"the same 16 pictures": puzzles.column("unordered_hash")[:, None]}
    if not puzzles.is_generated:
        mixed = not puzzles.column("side").all()
        keys[SAME_QUESTION] = question_keys(
            puzzles, mixed, mixed and not puzzles.has_entities.all()
        )
    # Validation picks the weights, so it must not hold test puzzles either.
    for pair in (("train", "test"), ("train", "val"), ("val", "test")):
        a, b = (puzzles.column("split") == SPLITS.index(split) for split in pair)
        for meaning, own in keys.items():
            _check_apart(puzzles[a], own[a], puzzles[b], own[b], meaning)


def _check_single_dataset(puzzles: Puzzles) -> None:
    pair = puzzles.repeated_names()
    if not pair and 0 < len(pgm := puzzles.select(layout="pgm")) < len(puzzles):
        pair = [puzzles[0].name, pgm[0].name]
    if pair:
        raise ValueError(
            f"{puzzles.name} holds two datasets, or two copies of one: {' and '.join(pair)}. "
            "Give the folder of just one"
        )


def question_keys(puzzles: Puzzles, symbols: bool = True, draw: bool = False) -> NDArray[np.uint64]:
    """Return (N, 2) hashes of each puzzle's context and answer. Equal questions share one.

    A generated puzzle is known by its symbols, and a loaded one by its pixels. To compare the two
    kinds, `symbols` also hashes the loaded puzzles' XML, and `draw` the generated ones' pixels.
    """
    keys = np.repeat(puzzles.column("question_hash")[:, None], 2, axis=1)
    loaded = puzzles.column("side") > 0
    layouts, entities, targets, mesh = map(puzzles.column, ("layout", "entities", "target", "mesh"))
    for i in np.flatnonzero(loaded & puzzles.has_entities & symbols):
        keys[i, 1] = symbol_hashes(layouts[i], entities[i], targets[i], mesh[i])["question_hash"]
    for i in np.flatnonzero(~loaded & draw):
        keys[i, 1] = pixel_hashes(puzzles[int(i)].images, targets[i])["question_hash"]
    return keys


def _check_apart(
    a: Puzzles, keys_a: NDArray[Any], b: Puzzles, keys_b: NDArray[Any], meaning: str
) -> None:
    _, in_a, in_b = np.intersect1d(keys_a, keys_b, return_indices=True)
    rows = zip(in_a // keys_a.shape[1], in_b // keys_b.shape[1], strict=True)
    if pairs := list(dict.fromkeys((int(i), int(j)) for i, j in rows)):
        examples = "; ".join(f"{a[i].name} = {b[j].name}" for i, j in pairs[:3])
        raise ValueError(
            f"{a.name}: {a[0].split} and {b[0].split} share {len(pairs):,} puzzles "
            f"({meaning}): {examples}"
        )
