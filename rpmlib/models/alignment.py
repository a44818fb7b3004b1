"""Put shifted and scaled panels back into the frame of the training puzzles.

This is a spatial transformer (Jaderberg et al., 2015) that needs no label. In training, it spoils
some puzzles as a screenshot would, and learns to tell how it moved them. What reads the panels
after it is trained on its repairs, and so learns to bear what cannot be undone.

A frame is (zoom, offset), each with a value for the rows and one for the columns. Resampling by
it reads the old panel at `zoom * place + offset`, where places run from -1 to 1.

Axes: B puzzles, P 16 panels, S panel side, D features.
"""

from typing import Any

import torch
import torch.nn.functional as F
from einops.layers.torch import Rearrange
from torch import Tensor, nn

from rpmlib.models.blocks import dense, mlp

SPOILED = 0.25  # the share of a training batch
ROUNDS = 3  # of estimating and resampling, outside training
# The most that training does. Shifts are in half sides: 0.1 is 8 pixels of 160.
ZOOM, STRETCH, SHIFT, PANEL_SHIFT = 0.17, 0.04, 0.1, 0.05
CONTRAST, HAZE, NOISE, BLUR = 0.3, 0.06, 0.03, 0.6
UNIT = 0.05  # of the network's outputs


def cubic_weights(size: int, zoom: Tensor, offset: Tensor) -> Tensor:
    """Return (..., S, S) matrices that interpolate along one axis, by Catmull and Rom's spline."""
    places = (2 * torch.arange(size, device=zoom.device) + 1) / size - 1
    sources = ((zoom[..., None] * places + offset[..., None] + 1) * size - 1)[..., None] / 2
    taps = sources.floor() + torch.arange(-1, 3, device=zoom.device)
    d = (taps - sources).abs()
    weights = torch.where(d < 1, (1.5 * d - 2.5) * d * d + 1, ((2.5 - d / 2) * d - 4) * d + 2)
    weights = weights * ((taps >= 0) & (taps < size))
    matrices = weights.new_zeros(*taps.shape[:-1], size)
    return matrices.scatter_add_(-1, taps.long().clamp(0, size - 1), weights)


def resample(ink_BPSS: Tensor, zoom_BP2: Tensor, offset_BP2: Tensor) -> Tensor:
    down, across = cubic_weights(
        ink_BPSS.shape[-1], zoom_BP2.movedim(-1, 0), offset_BP2.movedim(-1, 0)
    ).to(ink_BPSS.dtype)
    return down @ ink_BPSS @ across.mT


def spoil(ink_BPSS: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return panels as a screenshot might have them, and the frames that would move them back."""
    count, size, device = len(ink_BPSS), ink_BPSS.shape[-1], ink_BPSS.device

    def uniform(*shape: int) -> Tensor:
        return torch.rand(*shape, device=device)

    def often(*shape: int) -> Tensor:
        """From -1 to 1, and nothing for half the puzzles."""
        return (2 * uniform(count, *shape) - 1) * (uniform(count, *[1] * len(shape)) < 0.5)

    strength = (1.5 * uniform(count, 1, 1)).clamp(max=1)  # slight moves teach the last round
    zoom = (strength * (ZOOM * often(1, 1) + STRETCH * often(1, 2))).exp().expand(-1, 16, -1)
    offset = strength * (SHIFT * often(1, 2) + PANEL_SHIFT * often(16, 2))
    ink = resample(ink_BPSS, 1 / zoom, -offset / zoom)

    indices = torch.arange(size, device=device)
    spread = BLUR * often(1, 1, 1).abs() + 0.01
    blur = (-(((indices[:, None] - indices) / spread) ** 2) / 2).softmax(-1).to(ink.dtype)
    # What is left of a panel's border: a line near each edge.
    lines = (size * 0.04 * uniform(count, 16, 2, 2, 1)).floor()
    drawn = (indices == lines[..., 0, :]) | (indices == size - 1 - lines[..., 1, :])
    down, across = (drawn * 1.5 * often(1, 1, 1).clamp(0, 0.66)).to(ink.dtype).unbind(2)
    ink = blur @ ink.maximum(down[..., None]).maximum(across[..., None, :]) @ blur.mT

    grain = NOISE * often(1, 1, 1) * torch.randn(16, size, size, device=device)
    gain = 1 - CONTRAST * often(1, 1, 1).clamp(min=-0.3)
    ink = gain.to(ink.dtype) * ink + (grain + HAZE * often(1, 1, 1)).to(ink.dtype)
    return ink.clamp(0, 1), zoom, offset


def on_white(ink_BPSS: Tensor) -> Tensor:
    """Take each panel's lightest grey for its paper."""
    paper = ink_BPSS.amin((2, 3), keepdim=True).clamp(max=0.5)
    return (ink_BPSS - paper) / (1 - paper)


class WithLoss(torch.autograd.Function):
    """Pass scores on, and have any backward pass through them minimise a further loss too.

    So the aligner learns in every training loop, and not just in one that knows of it.
    """

    @staticmethod
    def forward(ctx: Any, scores: Tensor, loss: Tensor) -> Tensor:
        return scores.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return gradient, gradient.new_ones(())


class Aligner(nn.Module):
    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            Rearrange("b p (h a i) (w c j) -> b p (h w) (a c) (i j)", h=5, w=5, a=2, c=2),
            dense((size // 10) ** 2, width // 2),
            nn.Flatten(3),
            dense(4 * (width // 2), width),
            nn.Flatten(2),
            dense(25 * width, 4 * width),
            dense(4 * width, 4 * width),
        )
        self.zoom = mlp(4 * width, 4 * width, 2)
        self.offset = mlp(8 * width, 4 * width, 2)

    def estimate(self, ink_BPSS: Tensor) -> tuple[Tensor, Tensor]:
        """Return (B, P, 2) frames. The context alone sets the zoom, which all panels share."""
        own_BPD = self.features(ink_BPSS)
        context_BPD = own_BPD[:, :8].mean(1, keepdim=True).expand_as(own_BPD)
        offset = self.offset(torch.cat([own_BPD, context_BPD], dim=-1))
        exact = torch.promote_types(offset.dtype, torch.float32)
        return (UNIT * self.zoom(context_BPD).to(exact)).exp(), UNIT * offset.to(exact)

    def forward(self, ink_BPSS: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the aligned panels and, in training, the aligner's own loss."""
        if self.training:
            return self._practise(ink_BPSS)
        ink = on_white(ink_BPSS)
        zoom, offset = self.estimate(ink)
        for _ in range(ROUNDS - 1):
            more_zoom, more_offset = self.estimate(resample(ink, zoom, offset))
            zoom, offset = zoom * more_zoom, offset + zoom * more_offset
        return resample(ink, zoom, offset), None

    def _practise(self, ink_BPSS: Tensor) -> tuple[Tensor, Tensor]:
        count = max(1, int(SPOILED * len(ink_BPSS)))
        spoiled, true_zoom, true_offset = spoil(ink_BPSS[-count:])
        spoiled = on_white(spoiled)
        zoom, offset = self.estimate(spoiled)
        loss = (F.l1_loss(zoom, true_zoom) + F.l1_loss(offset, true_offset)) / UNIT
        repaired = resample(spoiled, zoom.detach(), offset.detach())
        return torch.cat([ink_BPSS[:-count], repaired]), loss
