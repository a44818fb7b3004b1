"""`Puzzles`, the collection that generating and loading both return."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from os import PathLike
from typing import Any, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rpmlib.config import check_whole
from rpmlib.data.io.export import export_puzzles
from rpmlib.data.labels import RULE_FILTERS, attribute_arrays, have_rule
from rpmlib.data.puzzle import Puzzle, Store, rolled_candidates
from rpmlib.data.records import NO_SPLIT, PANEL_FIELDS, SPLIT_NAMES, SPLITS
from rpmlib.puzzles.drawing import SIDE, Pixels, resize
from rpmlib.puzzles.layouts import LAYOUT_NAMES, LINES, SHORT_NAMES, layout_names
from rpmlib.puzzles.symbols import NO_RULE

MAX_SIZE = 2048  # of a panel that `pixels` gives: one puzzle then takes 64 MiB


class Puzzles:
    """A sequence of puzzles, ordered by layout and number. Selecting from it copies no data."""

    def __init__(self, store: Store, rows: NDArray[np.intp] | None = None) -> None:
        self._store = store
        self._rows = np.arange(len(store.records)) if rows is None else rows
        self.name = store.name

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Puzzle: ...
    @overload
    def __getitem__(self, index: slice | list[int] | NDArray[Any]) -> "Puzzles": ...
    def __getitem__(self, index: Any) -> "Puzzle | Puzzles":
        if not len(self) and isinstance(index, int):
            raise IndexError(f"no puzzle of {self.name} matches this selection")
        rows = self._rows[index]
        return Puzzles(self._store, rows) if np.ndim(rows) else Puzzle(self._store, rows)

    def __iter__(self) -> Iterator[Puzzle]:
        return (Puzzle(self._store, row) for row in self._rows)

    def __repr__(self) -> str:
        return f"<Puzzles: {len(self):,} of {self.name}>"

    def __add__(self, other: "Puzzles") -> "Puzzles":
        """Join two collections. Each puzzle keeps its split."""
        if not isinstance(other, Puzzles):
            return NotImplemented
        name = self.name if self._store is other._store else f"{self.name} + {other.name}"
        a, b = self._store.subset(self._rows), other._store.subset(other._rows)
        records = np.concatenate([a.records, b.records])
        blobs = np.concatenate([a.blob_of_each(), b.blob_of_each()])
        joined = Store(name, records, blobs, is_joined=True)
        return Puzzles(joined, np.argsort(records["layout"], kind="stable"))

    def column(self, name: str) -> NDArray[Any]:
        """Return one field of `records.RECORD` for every puzzle."""
        return np.asarray(self._store.records[name][self._rows])

    def records(self) -> NDArray[np.void]:
        """Return a copy of every puzzle's `records.RECORD`."""
        return np.asarray(self._store.records[self._rows])

    @property
    def is_generated(self) -> bool:
        return not self.column("side").any()

    @property
    def is_joined(self) -> bool:
        return self._store.is_joined

    @property
    def has_rules(self) -> NDArray[np.bool_]:
        return np.asarray(self.column("rules")[:, 0] != NO_RULE)

    @property
    def has_entities(self) -> NDArray[np.bool_]:
        return np.asarray(self.column("entities").any(axis=(1, 2)))

    @property
    def has_mesh(self) -> NDArray[np.bool_]:
        return np.asarray(self.column("mesh_rule") > 0)

    def select(
        self,
        split: str | None = None,
        layout: str | Iterable[str] | None = None,
        rule: str | None = None,
    ) -> "Puzzles":
        """Keep one split, some layouts, or the puzzles with a rule such as "Arithmetic" or
        "Arithmetic on Size". Layouts go by folder name or short name."""
        keep = np.ones(len(self), bool)
        if split is not None:
            if split not in SPLIT_NAMES:
                raise ValueError(f"unknown split {split!r}; choose from {', '.join(SPLIT_NAMES)}")
            keep &= self.column("split") == SPLIT_NAMES.index(split)
        if layout is not None and layout != "all":
            codes = [LAYOUT_NAMES.index(name) for name in layout_names(layout)]
            keep &= np.isin(self.column("layout"), codes)
        if rule is not None:
            keep &= self.have_rule(rule)
        return self[keep]

    def have_rule(self, rule: str) -> NDArray[np.bool_]:
        if rule not in RULE_FILTERS:
            raise ValueError(f"unknown rule {rule!r}; choose from {', '.join(RULE_FILTERS)}")
        return have_rule(self.records(), rule)

    def attributes(self) -> dict[str, NDArray[Any]]:
        """Return each panel's Number, Type, Size, Color and Position: see `attribute_arrays`."""
        if not self.has_entities.all():
            raise ValueError(f"{self.name} lacks XML files, so its attributes are unknown")
        arrays = attribute_arrays(self.column("layout"), self.column("entities"))
        if self.has_mesh.any():
            arrays["Mesh"] = self.column("mesh")[..., None] >> np.arange(len(LINES)) & 1 > 0
        return arrays

    def spread(self, count: int | None) -> "Puzzles":
        """Keep at most `count` puzzles, evenly spaced, and so from every layout."""
        if count is None or count >= len(self):
            return self
        check_whole("count", count, 0, len(self))
        return self[np.arange(count) * len(self) // count]

    def with_even_targets(self) -> "Puzzles":
        """Move each puzzle's candidates round, so that every place holds as many answers."""
        store = self._store.subset(self._rows)
        records = store.records
        targets = np.random.default_rng(0).permutation(len(self)) % 8
        turns = (targets - records["target"]) % 8
        for turn, name in product(range(8), PANEL_FIELDS):
            own = turns == turn
            records[name][own] = records[name][own][:, rolled_candidates(turn)]
        records["target"], records["turn"] = targets, (records["turn"] + turns) % 8
        return Puzzles(replace(store, name=f"{self.name} (answers spread)"))

    def pixels(self, size: int) -> Pixels:
        """Return uint8 (N, 16, size, size): all that a model ever sees, once divided by 255."""
        check_whole("size", size, 1, MAX_SIZE)
        try:
            out = np.empty((len(self), 16, size, size), np.uint8)
        except MemoryError:
            raise ValueError(
                f"{len(self):,} puzzles at size {size} do not fit in memory; take fewer at a time"
            ) from None
        for puzzle, panels in zip(self, out, strict=True):
            resize(puzzle.original_images, panels)
        return out

    def torch(self, size: int) -> Any:
        """Return a Dataset of (panels, target, layout, rules), for an ordinary DataLoader."""
        from rpmlib.data.batches import PuzzleDataset  # so that other uses never import torch

        return PuzzleDataset(self, size)

    def table(self) -> pd.DataFrame:
        """Return a row a puzzle: layout, split, number, target."""
        return pd.DataFrame(
            {
                "layout": np.array(LAYOUT_NAMES, object)[self.column("layout")],
                "split": np.array(SPLIT_NAMES, object)[self.column("split")],
                "number": self.column("number"),
                "target": self.column("target").astype(int),
            }
        )

    def counts(self) -> pd.DataFrame:
        """Count the puzzles by layout and split."""
        counts = np.zeros((len(LAYOUT_NAMES), len(SPLIT_NAMES)), int)
        np.add.at(counts, (self.column("layout"), self.column("split")), 1)
        table = pd.DataFrame(counts, index=list(SHORT_NAMES.values()), columns=list(SPLIT_NAMES))
        shown = SPLIT_NAMES if counts[:, NO_SPLIT].any() else SPLITS
        return table.loc[counts.any(axis=1), list(shown)]

    def repeated_names(self) -> list[str]:
        """Name two files that claim to be the same puzzle, as those of two datasets do."""
        keys = np.stack([self.column(name) for name in ("layout", "number", "split")], axis=1)
        order = np.lexsort(keys.T)
        (repeats,) = np.nonzero((keys[order[1:]] == keys[order[:-1]]).all(axis=1))
        return [self[i].name for first in repeats[:1] for i in order[first : first + 2].tolist()]

    def report(self) -> str:
        """Say what is here, and which files were passed over."""
        counts = self.counts()
        lines = [f"{self.name}: {len(self):,} puzzles", counts.to_string()]
        if "none" in counts:
            lines.append("Puzzles whose file names give no split can be scored, not trained on.")
        else:
            lines += [f"The {name} split is empty." for name in SPLITS if not counts[name].sum()]
        lines += [f"The panels have {side} px." for side in set(self.column("side")) - {0, SIDE}]
        lines += [f"Skipped {count:,}: {why}" for why, count in self._store.skipped.items()]
        if pair := self.repeated_names():
            lines.append(f"Names repeat, as if this were two datasets: {' and '.join(pair)}")
        return "\n".join(lines)

    def fingerprint(self, entities: bool = False) -> str:
        """Hash all that training can see: it changes with the content, not with its location."""
        digest = hashlib.sha256()
        names = ["layout", "split", "target", "rules", "ordered_hash", *["entities"] * entities]
        for name in names:
            digest.update(self.column(name).tobytes())
        return digest.hexdigest()[:16]

    def export(self, folder: str | PathLike[str]) -> None:
        """Write the original format, an npz and an XML file a puzzle. Nothing is overwritten."""
        if pair := self.repeated_names():
            raise ValueError(f"{' and '.join(pair)} would be exported under one name")
        export_puzzles(self, len(self), folder)


def as_puzzles(puzzles: Puzzle | Puzzles) -> Puzzles:
    """Accept one puzzle where a collection is needed."""
    if isinstance(puzzles, Puzzle):
        return Puzzles(puzzles.store, np.array([puzzles.row]))
    if not isinstance(puzzles, Puzzles):
        raise ValueError(f"puzzles is a {type(puzzles).__name__}; expected rpmlib.Puzzles")
    return puzzles
