"""One puzzle, and the store that holds its record and its pixels."""

import mmap
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rpmlib.data.records import SPLIT_NAMES
from rpmlib.puzzles.drawing import SIDE, Pixels, draw, resize
from rpmlib.puzzles.layouts import LAYOUT_NAMES, LAYOUTS
from rpmlib.puzzles.symbols import Rule, Symbols, unpack_mesh, unpack_panel, unpack_rules


class Blob:
    """The file names and compressed pixels of loaded puzzles: a file of the cache, or bytes."""

    def __init__(self, source: Path | bytes) -> None:
        self.source = source
        self._content: mmap.mmap | bytes
        if isinstance(source, Path):
            with source.open("rb") as stream:
                self._content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        else:
            self._content = source

    def __reduce__(self) -> tuple[Any, ...]:
        return Blob, (self.source,)  # a DataLoader's worker maps the file anew

    def read(self, start: int, length: int) -> bytes:
        content = self._content[start : start + length]
        if isinstance(self._content, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            self._content.madvise(mmap.MADV_DONTNEED)  # or the process seems to grow to its size
        return content


@dataclass(frozen=True, eq=False)
class Store:
    """What a collection and all its selections share. A generated puzzle has no blob."""

    name: str
    records: NDArray[np.void]
    blobs: Blob | NDArray[np.object_] | None = None  # one for all records, or one for each
    skipped: Mapping[str, int] = field(default_factory=dict)
    is_joined: bool = False

    def blob_of_each(self) -> NDArray[np.object_]:
        return np.broadcast_to(np.asarray(self.blobs, object), len(self.records))

    def subset(self, rows: NDArray[np.intp]) -> "Store":
        """Return a store with a copy of these records."""
        return replace(self, records=self.records[rows], blobs=self.blob_of_each()[rows])


class Puzzle:
    """One puzzle. `target` is 0 to 7, and the answer is `images[8 + target]`."""

    def __init__(self, store: Store, row: int) -> None:
        self.store, self.row, self._record = store, row, store.records[row]
        self._blob: Any = store.blobs[row] if isinstance(store.blobs, np.ndarray) else store.blobs
        self.layout: str = LAYOUT_NAMES[self._record["layout"]]
        self.split: str = SPLIT_NAMES[self._record["split"]]
        self.number = int(self._record["number"])
        self.target = int(self._record["target"])

    @property
    def name(self) -> str:
        """The file that it came from or, if generated, that `export` would write."""
        if self._blob is None:
            return f"{self.layout}/RAVEN_{self.number}_{self.split}.npz"
        name = self._blob.read(self._record["start"], self._record["name_length"])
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
        if self._blob is None:
            return draw(LAYOUTS[self.layout], record["entities"].tolist(), record["mesh"].tolist())
        side = int(record["side"])
        packed = self._blob.read(record["start"] + record["name_length"], record["pixels_length"])
        try:
            pixels = zlib.decompress(packed, bufsize=16 * side * side)
        except zlib.error as error:
            raise ValueError(
                f"the cache {self._blob.source.parent} is damaged; "
                "delete that folder and load again"
            ) from error
        stored = np.frombuffer(pixels, np.uint8).reshape(16, side, side)
        return stored[rolled_candidates(record["turn"])]

    @property
    def rules(self) -> tuple[tuple[Rule, ...], ...]:
        """Four rules a component, or none where the files do not give them. A mesh's come last."""
        of_mesh = [int(self._record["mesh_rule"]) - 1, 0, 0, 0]
        return unpack_rules(self._record["rules"].tolist() + of_mesh)

    @property
    def has_mesh(self) -> bool:
        return bool(self._record["mesh_rule"])

    @cached_property
    def symbols(self) -> Symbols | None:
        """Every entity's attributes, or None where the files have no XML."""
        if not self._record["entities"].any():
            return None
        layout = LAYOUTS[self.layout]
        panels = tuple(unpack_panel(layout, codes) for codes in self._record["entities"].tolist())
        uniform = tuple(self._record["uniform"].tolist()[: len(layout.components)])
        if self.has_mesh:
            meshes = map(unpack_mesh, self._record["mesh"].tolist())
            panels = tuple((*panel, mesh) for panel, mesh in zip(panels, meshes, strict=True))
            layout, uniform = layout.with_mesh, (*uniform, True)
        return Symbols(layout, self.rules, uniform, panels)

    def __repr__(self) -> str:
        return f"<Puzzle {self.name}>"


def rolled_candidates(turn: int) -> list[int]:
    """Return the order of the 16 panels once the candidates have moved on by `turn` places."""
    return [*range(8), *(8 + (place - int(turn)) % 8 for place in range(8))]
