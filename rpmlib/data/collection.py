"""`Puzzles`, the collection that generating and loading both return."""

import hashlib
import mmap
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rpmlib.data.bounds import check_whole
from rpmlib.data.export import export_puzzles
from rpmlib.data.records import NO_SPLIT, SPLIT_NAMES, SPLITS
from rpmlib.puzzles.drawing import SIDE, Pixels, draw, resize
from rpmlib.puzzles.layouts import LAYOUT_NAMES, LAYOUTS, SHORT_NAMES, layout_names
from rpmlib.puzzles.symbols import NO_RULE, RULE_NAMES, Rule, Symbols, unpack_panel, unpack_rules

MAX_SIZE = 2048  # of a panel that `pixels` gives: one puzzle then takes 64 MiB


@dataclass(frozen=True, eq=False)
class Store:
    """What a collection and all its selections share."""

    name: str
    records: NDArray[np.void]
    blob: mmap.mmap | None = None  # of loaded puzzles: each one's file name, then its pixels
    skipped: Mapping[str, int] = field(default_factory=dict)
    cache: Path | None = None  # the folder that holds the blob

    def read(self, start: int, length: int) -> bytes:
        assert self.blob is not None
        content = self.blob[start : start + length]
        if hasattr(mmap, "MADV_DONTNEED"):  # or the process would seem to grow to the file's size
            self.blob.madvise(mmap.MADV_DONTNEED)
        return content


class Puzzle:
    """One puzzle. `target` is 0 to 7, and the answer is `images[8 + target]`."""

    def __init__(self, store: Store, row: int) -> None:
        self._store, self._record = store, store.records[row]
        self.layout: str = LAYOUT_NAMES[self._record["layout"]]
        self.split: str = SPLIT_NAMES[self._record["split"]]
        self.number = int(self._record["number"])
        self.target = int(self._record["target"])

    @property
    def name(self) -> str:
        """The file that it came from or, if generated, that `export` would write."""
        if self._store.blob is None:
            return f"{self.layout}/RAVEN_{self.number}_{self.split}.npz"
        name = self._store.read(self._record["start"], self._record["name_length"])
        return name.decode(errors="replace")

    @cached_property
    def images(self) -> Pixels:
        """uint8 (16, 160, 160): the context row by row, then the candidates."""
        if self.original_images.shape[-1] == SIDE:
            return self.original_images
        images = np.empty((16, SIDE, SIDE), np.uint8)
        resize(self.original_images, images)
        return images

    @cached_property
    def original_images(self) -> Pixels:
        """The same, at the size that they have in the puzzle's file."""
        record = self._record
        if self._store.blob is None:
            return draw(LAYOUTS[self.layout], record["entities"].tolist())
        side = int(record["side"])
        packed = self._store.read(record["start"] + record["name_length"], record["pixels_length"])
        try:
            pixels = zlib.decompress(packed, bufsize=16 * side * side)
        except zlib.error as error:
            raise ValueError(
                f"the cache {self._store.cache} is damaged; delete that folder and load again"
            ) from error
        stored = np.frombuffer(pixels, np.uint8).reshape(16, side, side)
        return stored[_turned(record["turn"])]

    @property
    def rules(self) -> tuple[tuple[Rule, ...], ...]:
        """Four rules a component, or none where the files do not give them."""
        return unpack_rules(self._record["rules"].tolist())

    @cached_property
    def symbols(self) -> Symbols | None:
        """Every entity's attributes, or None where the files have no XML."""
        if not self._record["entities"].any():
            return None
        layout = LAYOUTS[self.layout]
        panels = tuple(unpack_panel(layout, codes) for codes in self._record["entities"].tolist())
        uniform = tuple(self._record["uniform"].tolist()[: len(layout.components)])
        return Symbols(layout, self.rules, uniform, panels)

    def __repr__(self) -> str:
        return f"<Puzzle {self.name}>"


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
        rows = self._rows[index]
        return Puzzles(self._store, rows) if np.ndim(rows) else Puzzle(self._store, rows)

    def __iter__(self) -> Iterator[Puzzle]:
        return (Puzzle(self._store, row) for row in self._rows)

    def __repr__(self) -> str:
        return f"<Puzzles: {len(self):,} of {self.name}>"

    def column(self, name: str) -> NDArray[Any]:
        """Return one field of `records.RECORD` for every puzzle."""
        return np.asarray(self._store.records[name][self._rows])

    @property
    def is_generated(self) -> bool:
        return self._store.blob is None

    @property
    def has_rules(self) -> NDArray[np.bool_]:
        return np.asarray(self.column("rules")[:, 0] != NO_RULE)

    @property
    def has_entities(self) -> NDArray[np.bool_]:
        return np.asarray(self.column("entities").any(axis=(1, 2)))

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
        classes = self.column("rules").reshape(-1, 2, 4)
        return np.any([classes[:, :, i] == c for i, c in RULE_FILTERS[rule]], axis=(0, 2))

    def spread(self, count: int | None) -> "Puzzles":
        """Keep at most `count` puzzles, evenly spaced, and so from every layout."""
        if count is None or count >= len(self):
            return self
        check_whole("count", count, 0, len(self))
        return self[np.arange(count) * len(self) // count]

    def with_even_targets(self) -> "Puzzles":
        """Move each puzzle's candidates round, so that every place holds as many answers."""
        records = self._store.records[self._rows]
        targets = np.random.default_rng(0).permutation(len(self)) % 8
        turns = (targets - records["target"]) % 8
        for turn in range(8):
            own = turns == turn
            records["entities"][own] = records["entities"][own][:, _turned(turn)]
        records["target"], records["turn"] = targets, (records["turn"] + turns) % 8
        return Puzzles(replace(self._store, name=f"{self.name} (answers spread)", records=records))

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
        for name in (
            "layout",
            "split",
            "target",
            "rules",
            "ordered_hash",
            *["entities"] * entities,
        ):
            digest.update(self.column(name).tobytes())
        return digest.hexdigest()[:16]

    def export(self, folder: str | PathLike[str]) -> None:
        """Write the original format, an npz and an XML file a puzzle. Nothing is overwritten."""
        if pair := self.repeated_names():
            raise ValueError(f"{' and '.join(pair)} would be exported under one name")
        export_puzzles(self, folder)


def _turned(turn: int) -> list[int]:
    """Return the order of the 16 panels once the candidates have moved on by `turn` places."""
    return [*range(8), *(8 + (place - int(turn)) % 8 for place in range(8))]


def _rule_filters() -> dict[str, list[tuple[int, int]]]:
    """Map each phrase that `select` takes to its (place among the four rules, class) pairs."""
    filters: dict[str, list[tuple[int, int]]] = {name: [] for name in RULE_NAMES}
    for place, classes in enumerate((range(7), (0, 1, 3), range(4), range(4))):
        for c in classes:
            rule = unpack_rules([c * (i == place) for i in range(4)] + [NO_RULE] * 4)[0][place]
            filters[rule.name].append((place, c))
            filters[f"{rule.name} on {rule.attribute}"] = [(place, c)]
    return filters


RULE_FILTERS = _rule_filters()
