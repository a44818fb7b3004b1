"""Fixed filters that describe what lies in a round window, however it is turned.

A window is cut into rings. Around each ring, the ink has a mean, and a strength at each angular
frequency. The means give a shape's size and grey. Frequencies 3 to 6 count its corners, and 1 and
2 show that it is off centre. Turning the shape changes only the phases, which are dropped.

Axes: N panels, W windows, S panel side, F features.
"""

from functools import cache
from itertools import product

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

SIDE = 160  # of the puzzles as they are drawn
# Row, column and diameter, in fractions of the panel: every place where RAVEN puts a shape.
WINDOWS = (
    (0.5, 0.5, 1.0),
    *product((0.25, 0.75), (0.25, 0.75), [0.5]),
    *product([0.5], (0.25, 0.75), [0.5]),
    *product((0.25, 0.75), [0.5], [0.5]),
    *product((0.16, 0.5, 0.83), (0.16, 0.5, 0.83), [0.33]),
    *product((0.42, 0.58), (0.42, 0.58), [0.15]),
)
INNERMOST, OUTERMOST = 0.1, 0.92  # radii of the rings, in fractions of the window's


def polar(window: tuple[float, ...]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each pixel's angle, and its distance from the centre in window radii."""
    row, column, diameter = window
    y, x = np.ogrid[:SIDE, :SIDE]
    y, x = y - int(SIDE * row), x - int(SIDE * column)
    return np.arctan2(y, x), np.hypot(y, x) / (SIDE * diameter / 2)


@cache
def filters(
    window: tuple[float, ...], size: int, rings: int, harmonics: int
) -> tuple[tuple[slice, slice], NDArray[np.float32]]:
    """Return the box that a window covers in a panel of this size, and its (pixels, filters):
    the rings' means, then their cosines, then their sines."""
    angle, distance = polar(window)
    radii, step = np.linspace(INNERMOST, OUTERMOST, rings, retstep=True)
    k = SIDE // size
    ys, xs = np.nonzero(distance < OUTERMOST + step)
    box = slice(ys.min() // k, ys.max() // k + 1), slice(xs.min() // k, xs.max() // k + 1)
    fine = tuple(slice(k * side.start, k * side.stop) for side in box)
    bands = (1 - np.abs(distance[fine][..., None] - radii) / step).clip(0)
    turns = angle[fine][..., None] * np.arange(1, harmonics + 1)
    waves = np.concatenate([np.ones_like(turns[..., :1]), np.cos(turns), np.sin(turns)], axis=-1)
    both = waves[..., None] * (bands / bands.sum((0, 1)).clip(1e-9))[:, :, None]
    pooled = both.reshape(len(both) // k, k, both.shape[1] // k, k, -1).sum((1, 3))
    return box, pooled.reshape(-1, pooled.shape[-1]).astype(np.float32)


class Window(nn.Module):
    filters: Tensor

    def __init__(self, window: tuple[float, ...], size: int, rings: int, harmonics: int) -> None:
        super().__init__()
        self.large = window[2] >= 0.5  # half the resolution is enough, and takes a quarter as long
        box, weights = filters(window, size // 2 if self.large else size, rings, harmonics)
        self.box = (slice(None), *(slice(int(side.start), int(side.stop)) for side in box))
        self.register_buffer("filters", torch.tensor(weights), persistent=False)

    def forward(self, ink_NSS: Tensor, halved_NSS: Tensor) -> Tensor:
        return (halved_NSS if self.large else ink_NSS)[self.box].flatten(1) @ self.filters


class Rings(nn.Module):
    """Describe every window of every panel. It is not told the layout, and learns nothing."""

    halving: Tensor

    def __init__(self, size: int, rings: int, harmonics: int) -> None:
        super().__init__()
        self.parts = [rings, rings * harmonics, rings * harmonics]
        self.feature_size = rings * (1 + harmonics)
        self.windows = nn.ModuleList(Window(w, size, rings, harmonics) for w in WINDOWS)
        halving = torch.eye(size // 2).repeat_interleave(2, dim=0) / 4
        self.register_buffer("halving", halving, persistent=False)

    def forward(self, ink_NSS: Tensor) -> Tensor:
        """Return (N, W, F)."""
        # On a CPU, this product is seven times as fast as avg_pool2d.
        halved_NSS = (ink_NSS[:, ::2] + ink_NSS[:, 1::2]) @ self.halving
        responses = torch.stack([window(ink_NSS, halved_NSS) for window in self.windows], dim=1)
        means, cosines, sines = responses.split(self.parts, dim=-1)
        power = torch.addcmul(cosines * cosines, sines, sines)
        # A blank window would otherwise have no finite gradient.
        return torch.cat([means, (power + 1e-12).sqrt()], dim=-1)
