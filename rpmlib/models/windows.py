"""Attention within windows of a map, as in Swin (Liu et al., 2021).

Axes: N maps, H and W their sides, C channels, G windows, T tokens of a window, A heads.
"""

import torch
import torch.nn.functional as F
from einops import rearrange, reduce
from torch import Tensor, nn

from rpmlib.models.blocks import TransformerBlock, recorded_attention


class WindowBlock(nn.Module):
    """Swin's block: attention within windows, biased by the tokens' relative position."""

    offsets: Tensor
    mask: Tensor

    def __init__(self, block: TransformerBlock, side: int, window: int, shifted: bool) -> None:
        super().__init__()
        self.block, self.side = block, side
        self.window = m = min(window, side)
        self.shift = m // 2 if shifted and m < side else 0
        heads = block.heads
        self.position_bias = nn.Parameter(0.02 * torch.randn((2 * m - 1) ** 2, heads))
        place = (torch.arange(m)[:, None] * (2 * m - 1) + torch.arange(m)).flatten()
        self.register_buffer("offsets", place[:, None] - place + place[-1], persistent=False)
        # A shift wraps around the map: tokens from opposite edges must not see each other.
        wraps = torch.arange(self.side) < self.shift
        region = self.to_windows((2 * wraps[:, None] + wraps)[None, :, :, None])[0]
        mask = torch.where(region == region.mT, 0.0, -torch.inf)
        self.register_buffer("mask", mask.unsqueeze(1), persistent=False)

    def forward(self, x_NHWC: Tensor) -> Tensor:
        bias_ATT = F.embedding(self.offsets, self.position_bias).permute(2, 0, 1)
        return self.to_map(self.block(self.to_windows(x_NHWC), bias_ATT + self.mask))

    def to_windows(self, x_NHWC: Tensor) -> Tensor:
        if self.shift:
            x_NHWC = x_NHWC.roll((-self.shift, -self.shift), (1, 2))
        return rearrange(x_NHWC, "n (h i) (w j) c -> n (h w) (i j) c", i=self.window, j=self.window)

    def to_map(self, x_NGTC: Tensor) -> Tensor:
        across = self.side // self.window
        x = rearrange(x_NGTC, "n (h w) (i j) c -> n (h i) (w j) c", h=across, i=self.window)
        return x.roll((self.shift, self.shift), (1, 2)) if self.shift else x


def attention_received(encoder: nn.Module, panels_BPSS: Tensor) -> Tensor:
    """Return (B, P, H, W): the attention each place receives, averaged over all blocks."""
    with recorded_attention(encoder) as weights:
        encoder(panels_BPSS)
    blocks = [module for module in encoder.modules() if isinstance(module, WindowBlock)]
    received = [
        block.to_map(reduce(w, "n g a query key -> n g key 1", "mean") * w.shape[-1])
        for block, w in zip(blocks, weights, strict=True)
    ]
    maps = [F.interpolate(x.permute(0, 3, 1, 2), blocks[0].side) for x in received]
    return torch.cat(maps, dim=1).mean(1).unflatten(0, (-1, 16))
