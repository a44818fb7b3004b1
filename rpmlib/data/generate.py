"""Generate a dataset."""

from collections.abc import Iterable, Sequence

import numpy as np

from rpmlib.config import check_whole
from rpmlib.data.collection import Puzzles
from rpmlib.data.parallel import mapped
from rpmlib.data.puzzle import Store
from rpmlib.data.records import RECORD, SPLITS, as_record, symbol_fields, symbol_hashes
from rpmlib.progress import progress_bar
from rpmlib.puzzles.generator import DATASET_TITLES, make_puzzle
from rpmlib.puzzles.layouts import LAYOUTS, layout_names

STANDARD_PER_LAYOUT, MAX_PER_LAYOUT = 10_000, 1_000_000
_SPLIT_BY_LAST_DIGIT = (0, 0, 0, 0, 0, 0, 1, 1, 2, 2)
_MAX_SEED = 2**128  # as large as those of numpy's SeedSequence
_CHUNK = 500
_WORTH_PROCESSES = 8_000  # fewer puzzles are done before workers would have started


def generate(
    dataset: str = "iraven",
    per_layout: int = STANDARD_PER_LAYOUT,
    seed: int = 0,
    layouts: str | Iterable[str] = "all",
) -> Puzzles:
    """Make `raven`, `iraven`, `raven_fair`, `iraven_mesh` or a regime, split 6:2:2 by last digit.

    Puzzle i depends only on the seed, its layout and i, so a smaller set is a prefix of a larger
    one. The three datasets share their contexts and answers.
    """
    _check(dataset)
    check_whole("per_layout", per_layout, 1, MAX_PER_LAYOUT)
    check_whole("seed", seed, -_MAX_SEED, _MAX_SEED)
    names = tuple(LAYOUTS) if layouts == "all" else layout_names(layouts)
    if strangers := [name for name in names if name not in LAYOUTS]:
        raise ValueError(
            f"layout {strangers[0]!r} cannot be generated; choose from {', '.join(LAYOUTS)}"
        )

    records = np.empty(len(names) * per_layout, RECORD)
    jobs = (
        (dataset, name, range(per_layout)[i : i + _CHUNK], int(seed))
        for name in names
        for i in range(0, per_layout, _CHUNK)
    )
    done = 0
    with progress_bar("generating", len(records), "puzzles") as bar:
        for chunk in mapped(_records, jobs, len(records) >= _WORTH_PROCESSES):
            count = len(chunk) // RECORD.itemsize
            records[done : done + count] = np.frombuffer(chunk, RECORD)
            done += count
            bar.update(count)
    return Puzzles(Store(DATASET_TITLES[dataset], records))


def generate_test(dataset: str, count: int, seed: int) -> Puzzles:
    """Make only the first `count` test puzzles of each layout."""
    _check(dataset)
    numbers = [n for n in range(5 * count + 10) if SPLITS[_SPLIT_BY_LAST_DIGIT[n % 10]] == "test"]
    records = b"".join(_records(dataset, name, numbers[:count], seed) for name in LAYOUTS)
    return Puzzles(Store(DATASET_TITLES[dataset], np.frombuffer(records, RECORD)))


def fresh_puzzles(
    dataset: str, layouts: Sequence[str], numbers: Iterable[int], key: str
) -> Puzzles:
    """Make these training puzzles of the endless stream that `key` names. The layouts take turns.

    A dataset's seed is a number, and the stream's is not, so no dataset shares a puzzle with it.
    """
    records = b"".join(
        _record(dataset, layouts[number % len(layouts)], number, f"fresh {key}", split=0)
        for number in numbers
    )
    return Puzzles(Store("a fresh stream", np.frombuffer(records, RECORD)))


def _check(dataset: str) -> None:
    if dataset not in DATASET_TITLES:
        raise ValueError(f"unknown dataset {dataset!r}; choose from {', '.join(DATASET_TITLES)}")


def _records(dataset: str, layout: str, numbers: Iterable[int], seed: int) -> bytes:
    return b"".join(
        _record(dataset, layout, number, seed, _SPLIT_BY_LAST_DIGIT[number % 10])
        for number in numbers
    )


def _record(dataset: str, layout: str, number: int, seed: int | str, split: int) -> bytes:
    symbols, target = make_puzzle(dataset, LAYOUTS[layout], number, seed, SPLITS[split] == "test")
    fields = symbol_fields(symbols)
    fields |= symbol_hashes(fields["layout"], fields["entities"], target, fields.get("mesh"))
    return as_record(fields | {"split": split, "number": number, "target": target})
