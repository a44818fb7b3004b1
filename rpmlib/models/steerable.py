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
EPSILON = 1e-5  # under the root, whose slope is infinite at a blank window


class Crops(nn.Module):
    """Cut a panel into `count` by `count` windows, from edge to edge, each `kernel` pixels wide.

    `share` is a window's side, as a share of the panel's. The panel is resampled by area, so that
    such a window has `kernel` pixels, and then cut.
    """

    areas: Tensor

    def __init__(self, size: int, count: int, share: float, kernel: int = KERNEL) -> None:
        super().__init__()
        self.kernel, self.side = kernel, round(kernel / share)
        self.stride, rest = divmod(self.side - kernel, count - 1) if count > 1 else (self.side, 0)
        if rest:
            raise ValueError(f"{count} windows of share {share} do not start at whole pixels")
        edges = torch.linspace(0, size, self.side + 1, dtype=torch.float64)
        self.register_buffer("areas", area_weights(edges, size).float(), persistent=False)

    def resample(self, ink_NSS: Tensor) -> Tensor:
        return self.areas @ ink_NSS @ self.areas.T

    def forward(self, ink_NSS: Tensor) -> Tensor:
        """Return (N, T, X)."""
        rows = self.resample(ink_NSS).unfold(1, self.kernel, self.stride)
        windows = rows.unfold(2, self.kernel, self.stride)
        return rearrange(windows, "n h w i j -> n (h w) (i j)")


def area_weights(edges: Tensor, size: int) -> Tensor:
    """Return the share that each of `size` pixels has in each span between neighbouring edges."""
    starts, ends = edges[..., :-1, None], edges[..., 1:, None]
    pixels = torch.arange(size, device=edges.device)
    return (ends.minimum(pixels + 1) - starts.maximum(pixels)).clamp(min=0) / (ends - starts)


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

    def responses(self, windows_NTX: Tensor) -> Tensor:
        """Return each filter's mean response, then the real parts, then the imaginary ones."""
        return F.linear(windows_NTX, (self.filters.weight @ self.harmonics).flatten(0, 1))

    def magnitudes(self, windows_NTX: Tensor) -> Tensor:
        count = self.filters.out_features
        parts = [count, FREQUENCIES * count, FREQUENCIES * count]
        mean, real, imaginary = self.responses(windows_NTX).split(parts, dim=-1)
        return torch.cat([mean, (real * real + imaginary * imaginary + EPSILON).sqrt()], dim=-1)

    def forward(self, windows_NTX: Tensor) -> Tensor:
        return self.read(self.magnitudes(windows_NTX))
