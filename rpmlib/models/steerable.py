"""Convolution filters that are learned once, for every angle and every scale.

A panel is cut into grids of square windows of several sizes, and every window is resampled to the
same few pixels. So a filter that has learned a large pentagon knows a small one too.

Each filter is then tried at 16 angles. Turning the shape only moves those 16 responses round a
circle, which leaves the magnitudes of their Fourier transform as they were. Those are the features
(Freeman and Adelson, 1991; Worrall et al., 2017). The filters start at random.

Axes: N panels, S panel side, T windows, X a window's pixels, F filters, M frequencies, C channels.
"""

import math

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from rpmlib.models.batch_norm import FeatureNorm
from rpmlib.models.blocks import dense

KERNEL = 12  # a window's side, in pixels after resampling
ANGLES, FREQUENCIES = 16, 6


class Crops(nn.Module):
    """Cut a panel into `count` by `count` windows, from edge to edge, and resample them by area.

    `share` is a window's side, as a share of the panel's.
    """

    areas: Tensor

    def __init__(self, size: int, count: int, share: float, kernel: int = KERNEL) -> None:
        super().__init__()
        self.count, self.kernel = count, kernel
        starts = torch.linspace(0, 1 - share, count)
        edges = size * (starts[:, None] + torch.linspace(0, share, kernel + 1))
        pixels = torch.arange(size).view(-1, 1, 1)
        overlaps = edges[:, 1:].minimum(pixels + 1) - edges[:, :-1].maximum(pixels)
        areas = overlaps.clamp(min=0).flatten(1) * kernel / (share * size)
        self.register_buffer("areas", areas, persistent=False)

    def forward(self, ink_NSS: Tensor) -> Tensor:
        """Return (N, T, X)."""
        tiles = self.areas.T @ (ink_NSS @ self.areas)
        return rearrange(tiles, "n (h i) (w j) -> n (h w) (i j)", i=self.kernel, j=self.kernel)


def harmonics() -> Tensor:
    """Return (1 + 2M, X, X): the maps from a filter to the Fourier parts of its turned copies."""
    angles = torch.arange(ANGLES) * 2 * math.pi / ANGLES
    cos, sin, zero = angles.cos(), angles.sin(), torch.zeros(ANGLES)
    rotations = torch.stack([cos, -sin, zero, sin, cos, zero], dim=1).view(-1, 2, 3)
    grids = F.affine_grid(rotations, [ANGLES, 1, KERNEL, KERNEL], align_corners=False)
    single_pixels = torch.eye(KERNEL**2).view(1, -1, KERNEL, KERNEL).expand(ANGLES, -1, -1, -1)
    turned = F.grid_sample(single_pixels, grids, align_corners=False).flatten(2)
    phases = torch.arange(1, FREQUENCIES + 1)[:, None] * angles
    fourier = torch.cat([torch.ones(1, ANGLES), phases.cos(), phases.sin()]) / ANGLES**0.5
    return torch.tensordot(fourier, turned, 1)


class SteerableFilters(nn.Module):
    """The filters, and two 1x1 convolutions that read them. All windows share both."""

    harmonics: Tensor

    def __init__(self, filters: int, width: int) -> None:
        super().__init__()
        self.filters = nn.Linear(KERNEL**2, filters, bias=False)
        self.register_buffer("harmonics", harmonics(), persistent=False)
        features = (1 + FREQUENCIES) * filters
        self.read = nn.Sequential(
            FeatureNorm(features),
            dense(features, 2 * width, nn.Hardswish),
            dense(2 * width, width, nn.Hardswish),
        )

    def magnitudes(self, windows_NTX: Tensor) -> Tensor:
        count = self.filters.out_features
        responses = F.linear(windows_NTX, (self.filters.weight @ self.harmonics).flatten(0, 1))
        mean, real, imaginary = responses.split([count, *[FREQUENCIES * count] * 2], dim=-1)
        return torch.cat([mean, (real * real + imaginary * imaginary + 1e-5).sqrt()], dim=-1)

    def forward(self, windows_NTX: Tensor) -> Tensor:
        return self.read(self.magnitudes(windows_NTX))
