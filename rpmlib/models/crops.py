"""Windows that are placed by the training pictures, much as a detector's anchors are.

Every closed outline in some training panels gives a circle. The first window goes where it holds
the most circles, the second where it holds the most of the rest, and so on. No label is used, and
nothing is assumed about where things stand or how large they are.

Axes: N panels, S panel side, W windows, X a window's pixels.
"""

from typing import Any

import cv2
import numpy as np
import torch
from einops import rearrange
from numpy.typing import NDArray
from torch import Tensor, nn

from rpmlib.models.steerable import KERNEL, area_weights

OFF_CENTRE, SMALLEST = 0.15, 0.4  # what a window holds, in shares of its radius
MARGIN = 1.1
TRIED = 1000  # circles that are tried as windows
IN_CACHE = 64  # panels: cut so many at a time, a CPU is nearly three times as fast


def outlines(ink_NSS: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the row, column and radius of the circle round each outline, in panel sides."""
    found = [
        cv2.minEnclosingCircle(outline)
        for inked in (ink_NSS > 0.3).astype(np.uint8)
        for outline in cv2.findContours(inked, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    ]
    circles = np.array([(y, x, radius) for (x, y), radius in found], np.float32).reshape(-1, 3)
    return (circles + 0.5) / ink_NSS.shape[-1]  # from a pixel's index to its centre, or its edge


def cover(circles: NDArray[np.float32], count: int) -> list[list[float]]:
    """Return at most so many windows, chosen greedily: their row, column and radius."""
    tried = circles[:: 1 + len(circles) // TRIED, None]
    apart = np.hypot(tried[..., 0] - circles[:, 0], tried[..., 1] - circles[:, 1])
    shares = circles[:, 2] / tried[..., 2]
    holds = (apart <= OFF_CENTRE * tried[..., 2]) & (shares >= SMALLEST) & (shares <= MARGIN)
    windows: list[list[float]] = []
    while len(windows) < count and holds.any():
        held = holds[holds.sum(1).argmax()].copy()
        windows.append([*np.median(circles[held, :2], axis=0), MARGIN * circles[held, 2].max()])
        holds &= ~held
    return windows


def as_discs(weights_NW: Tensor, circles: Tensor) -> Tensor:
    """Return (puzzles, 16, 40, 40) maps, in which each window's weight is spread over its disc."""
    rows, columns, radii = circles.T[..., None, None]
    places = (torch.arange(40, device=radii.device) + 0.5) / 40
    discs = torch.hypot(places[:, None] - rows, places - columns) < radii
    return torch.tensordot(weights_NW, discs.to(weights_NW.dtype), 1).unflatten(0, (-1, 16))


def _note_placed(windows: "FoundWindows", keys: Any) -> None:
    windows.placed |= not any(key.endswith("circles") for key in keys.missing_keys)


class FoundWindows(nn.Module):
    """Cut the same windows from every panel, and resample each by area to the filters' size."""

    circles: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        at_random = torch.rand(count, 3) * torch.tensor([1, 1, 0.4]) + torch.tensor([0, 0, 0.1])
        self.register_buffer("circles", at_random)
        self.placed = False
        self.register_load_state_dict_post_hook(_note_placed)

    def place(self, ink_NSS: Tensor) -> None:
        """Windows that no outline calls for stay where they are."""
        windows = cover(outlines(ink_NSS.detach().float().cpu().numpy()), len(self.circles))
        self.circles[: len(windows)] = self.circles.new_tensor(windows).view(-1, 3)
        self.placed = True

    def forward(self, ink_NSS: Tensor) -> Tensor:
        """Return (N, W, X)."""
        size, (centres, radii) = ink_NSS.shape[-1], self.circles.T[..., None].split([2, 1])
        steps = torch.linspace(-1, 1, KERNEL + 1, device=radii.device)
        down, across = area_weights(size * (centres + radii * steps), size)  # each (W, KERNEL, S)
        windows = []
        for part in ink_NSS.split(IN_CACHE if ink_NSS.is_cpu else len(ink_NSS)):
            strips = across.flatten(0, 1) @ part.flatten(0, 1).T
            tiles = strips.view(len(down), -1, size) @ down.mT
            windows.append(rearrange(tiles, "w (j n) i -> n w (i j)", j=KERNEL))
        return torch.cat(windows)
