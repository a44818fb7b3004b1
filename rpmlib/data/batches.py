"""Batches of tensors, drawn on demand or kept on the device."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rpmlib.data.collection import Puzzles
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


class Batch(NamedTuple):
    panels: Tensor  # (B, 16, S, S)
    targets: Tensor  # (B,)
    rules: Tensor  # (B, 8) classes, or NO_RULE


class TrainingBatches:
    """One shuffled epoch after another, cut into full batches.

    Batch i depends only on the seed and i, which is what lets a run continue exactly.
    """

    def __init__(self, panels: Panels, batch_size: int, seed: int, swap_rows: bool) -> None:
        self.panels, self.batch_size, self.seed = panels, batch_size, seed
        puzzles, device = panels.puzzles, panels.device
        self.targets = torch.from_numpy(puzzles.column("target")).to(device, torch.long)
        self.rules = torch.from_numpy(puzzles.column("rules")).to(device, torch.long)
        # RAVEN's rules hold for rows in any order. PGM's may run down the columns.
        self.swappable = (puzzles.column("layout") < len(LAYOUTS)) & swap_rows
        self.orders = torch.tensor([range(16), _ROWS_SWAPPED], device=device)
        self._epoch, self._plan = -1, torch.empty(0)

    def get(self, step: int, rank: int = 0, ranks: int = 1) -> Batch:
        """Return a step's batch or, with several processes, one's share of it."""
        count = len(self.targets)
        start, end = step * self.batch_size, (step + 1) * self.batch_size
        parts = [
            self._plan_of(epoch)[:, max(start - epoch * count, 0) : end - epoch * count]
            for epoch in range(start // count, (end - 1) // count + 1)
        ]
        rows, swapped = torch.cat(parts, dim=1)[:, rank::ranks]
        pixels = self.panels[rows]
        if self.swappable.any():
            order = self.orders[swapped] + 16 * torch.arange(len(rows), device=rows.device)[:, None]
            pixels = pixels.flatten(0, 1).index_select(0, order.flatten()).view_as(pixels)
        return Batch(as_input(pixels), self.targets[rows], self.rules[rows])

    def _plan_of(self, epoch: int) -> Tensor:
        """Return (2, N): an epoch's order, and whether each puzzle has its first rows swapped."""
        if epoch != self._epoch:
            random = np.random.default_rng([self.seed, epoch])
            rows = random.permutation(len(self.swappable))
            swapped = (random.random(len(rows)) < 0.5) & self.swappable[rows]
            self._epoch, self._plan = (
                epoch,
                torch.from_numpy(np.stack([rows, swapped])).to(self.panels.device),
            )
        return self._plan
