"""Batches of tensors, drawn on demand or kept on the device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rpmlib.data.collection import Puzzles
from rpmlib.data.labels import slot_labels
from rpmlib.progress import progress_bar
from rpmlib.puzzles.layouts import LAYOUTS

_ROWS_SWAPPED = (3, 4, 5, 0, 1, 2, *range(6, 16))
_CHUNK = 512


def as_input(pixels: Tensor) -> Tensor:
    """Turn uint8 panels into what a model takes: floats from 0 (black) to 1 (background)."""
    return pixels.float().div_(255)


class Panels:
    """The pixels of some puzzles at a model's size.

    `resident` keeps them all on the device, so that a batch needs nothing from the host. By
    default that is done on a GPU where they fit in half of its free memory.
    """

    def __init__(
        self, puzzles: Puzzles, size: int, device: torch.device, resident: bool | None = None
    ) -> None:
        self.puzzles, self.size, self.device = puzzles, size, device
        self.stored: Tensor | None = None
        if resident is None:
            needed = len(puzzles) * 16 * size * size
            resident = device.type == "cuda" and 2 * needed < torch.cuda.mem_get_info(device)[0]
        if resident:
            self.stored = torch.empty(
                len(puzzles), 16, size, size, dtype=torch.uint8, device=device
            )
            with progress_bar("drawing", len(puzzles), "puzzles") as bar:
                for i in range(0, len(puzzles), _CHUNK):
                    chunk = puzzles[i : i + _CHUNK]
                    self.stored[i : i + _CHUNK] = torch.from_numpy(chunk.pixels(size))
                    bar.update(len(chunk))

    def __getitem__(self, rows: Tensor) -> Tensor:
        if self.stored is not None:
            return self.stored[rows]
        return torch.from_numpy(self.puzzles[rows.cpu().numpy()].pixels(self.size)).to(self.device)


class PuzzleDataset(torch.utils.data.Dataset[tuple[Tensor, int, int, Tensor]]):
    """Each item is a puzzle's (16, S, S) panels, target, layout's index, and eight rule classes."""

    def __init__(self, puzzles: Puzzles, size: int) -> None:
        puzzles[:0].pixels(size)  # refuses a bad size here, and not in a worker
        self.puzzles, self.size = puzzles, size

    def __len__(self) -> int:
        return len(self.puzzles)

    def __getitem__(self, index: int) -> tuple[Tensor, int, int, Tensor]:
        one = self.puzzles[[index]]
        target, layout, rules = (one.column(name)[0] for name in ("target", "layout", "rules"))
        panels = as_input(torch.from_numpy(one.pixels(self.size)[0]))
        return panels, int(target), int(layout), torch.from_numpy(rules).long()


class Batch(NamedTuple):
    panels: Tensor  # (B, 16, S, S)
    targets: Tensor  # (B,)
    rules: Tensor  # (B, 8) classes, or NO_RULE
    attributes: Tensor | None = None  # (B, 16, 3, slots), where asked for: see slot_labels


class TrainingBatches:
    """One shuffled epoch after another, cut into full batches.

    Batch i depends only on the seed and i, which is what lets a run continue exactly.
    """

    def __init__(
        self,
        panels: Panels,
        batch_size: int,
        seed: int,
        swap_rows: bool,
        attributes: bool = False,
        shuffle_candidates: bool = False,
    ) -> None:
        self.panels, self.batch_size, self.seed = panels, batch_size, seed
        puzzles, device = panels.puzzles, panels.device
        self.targets, self.rules, self.attributes = _labels(puzzles, device, attributes)
        # RAVEN's rules hold for rows in any order. PGM's may run down the columns.
        self.swappable = (puzzles.column("layout") < len(LAYOUTS)) & swap_rows
        self.shuffle_candidates = shuffle_candidates
        self._epoch, self._plan = -1, torch.empty(0)

    def get(self, step: int, rank: int = 0, ranks: int = 1) -> Batch:
        """Return a step's batch or, with several processes, one's share of it."""
        count = len(self.targets)
        start, end = step * self.batch_size, (step + 1) * self.batch_size
        parts = [
            self._plan_of(epoch)[max(start - epoch * count, 0) : end - epoch * count]
            for epoch in range(start // count, (end - 1) // count + 1)
        ]
        plan = torch.cat(parts)[rank::ranks]
        rows, order = plan[:, 0], plan[:, 1:]
        targets = (order[:, 8:] == 8 + self.targets[rows, None]).long().argmax(1)
        flat = (order + 16 * torch.arange(len(rows), device=rows.device)[:, None]).flatten()

        def in_order(x_BP: Tensor) -> Tensor:
            return x_BP.flatten(0, 1).index_select(0, flat).view_as(x_BP)

        attributes = None if self.attributes is None else in_order(self.attributes[rows])
        return Batch(as_input(in_order(self.panels[rows])), targets, self.rules[rows], attributes)

    def _plan_of(self, epoch: int) -> Tensor:
        """Return (N, 17): an epoch's puzzles in order, each with the order of its panels."""
        if epoch != self._epoch:
            random = np.random.default_rng([self.seed, epoch])
            rows = random.permutation(len(self.swappable))
            swapped = (random.random(len(rows)) < 0.5) & self.swappable[rows]
            orders = np.where(swapped[:, None], _ROWS_SWAPPED, range(16))
            if self.shuffle_candidates:
                orders[:, 8:] = random.permuted(orders[:, 8:], axis=1)
            plan = torch.from_numpy(np.column_stack([rows, orders]))
            self._epoch, self._plan = epoch, plan.to(self.panels.device)
        return self._plan


@dataclass(frozen=True)
class FreshBatches:
    """Batches that `make` generates from their puzzles' numbers, so that none is seen twice."""

    make: Callable[[range], Puzzles]
    size: int
    device: torch.device
    batch_size: int
    attributes: bool

    def get(self, step: int, rank: int = 0, ranks: int = 1) -> Batch:
        puzzles = self.make(
            range(step * self.batch_size + rank, (step + 1) * self.batch_size, ranks)
        )
        pixels = torch.from_numpy(puzzles.pixels(self.size)).to(self.device)
        return Batch(as_input(pixels), *_labels(puzzles, self.device, self.attributes))


def _labels(
    puzzles: Puzzles, device: torch.device, attributes: bool
) -> tuple[Tensor, Tensor, Tensor | None]:
    slots = (
        slot_labels(puzzles.column("layout"), puzzles.column("entities")) if attributes else None
    )
    return (
        torch.from_numpy(puzzles.column("target")).to(device, torch.long),
        torch.from_numpy(puzzles.column("rules")).to(device, torch.long),
        None if slots is None else torch.from_numpy(slots).to(device),
    )
