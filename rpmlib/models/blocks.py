"""Parts that more than one solver uses.

Axes: B puzzles, N panels or maps, C channels, H and W map sides, T tokens, G separate groups of
tokens (windows), A attention heads.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from rpmlib.models.batch_norm import BatchNorm2d, FeatureNorm

# (B, 8) scores, (B, 8, D) features of the candidates and, if there are any, (B, 16, D) of panels.
Outputs = tuple[Tensor, Tensor, Tensor | None]

FUSED_ATTENTION_BATCH = 65_535  # CUDA's fused kernels launch no larger grid


class Solver(nn.Module):
    """What a registered model offers (docs/own-model.md), all from one method."""

    compares_candidates = False
    order_sensitive = False

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        raise NotImplementedError

    def scores_and_features(self, panels_BPSS: Tensor) -> tuple[Tensor, Tensor]:
        return self.scores_and_all_features(panels_BPSS)[:2]

    def forward(self, panels_BPSS: Tensor) -> Tensor:
        return self.scores_and_all_features(panels_BPSS)[0]


def as_ink(panels_BPSS: Tensor) -> Tensor:
    """Return (B * P, 1, S, S) pictures with background 0, so that zero padding is background."""
    device = panels_BPSS.device.type
    if torch.is_autocast_enabled(device):  # the largest tensor of a small model: shrink it first
        panels_BPSS = panels_BPSS.to(torch.get_autocast_dtype(device))
    return (1 - panels_BPSS).flatten(0, 1).unsqueeze(1)


class Conv(nn.Conv2d):
    """A convolution, padded so that an odd kernel keeps the map's size."""

    def __init__(
        self,
        a: int,
        b: int,
        kernel: int = 3,
        stride: int = 1,
        padded: bool = True,
        bias: bool = False,
    ) -> None:
        super().__init__(a, b, kernel, stride, (kernel - 1) // 2 * padded, bias=bias)

    def forward(self, x_NCHW: Tensor) -> Tensor:
        # Two cases are plain matrix products, whose backward pass is the faster one.
        x_NHWC, weight = x_NCHW.permute(0, 2, 3, 1), self.weight.permute(0, 2, 3, 1).flatten(1)
        if self.kernel_size == (1, 1):
            # With a stride, this also avoids an AVX2 kernel that writes past its buffer.
            kept_NHWC = x_NHWC[:, :: self.stride[0], :: self.stride[1]]
            return F.linear(kept_NHWC, weight, self.bias).permute(0, 3, 1, 2)
        if (self.kernel_size, self.padding) == (x_NCHW.shape[2:], (0, 0)):
            return F.linear(x_NHWC.flatten(1), weight, self.bias)[:, :, None, None]
        # On a map of one cell only the centre tap counts, and there the CPU's bf16 kernel
        # leaves the other taps' gradients uninitialised.
        mid = self.kernel_size[0] // 2
        if (x_NCHW.shape[2:], self.padding) == ((1, 1), (mid, mid)):
            return F.linear(x_NHWC, self.weight[:, :, mid, mid], self.bias).permute(0, 3, 1, 2)
        if self.in_channels == 1 and self.stride[0] >= 4 and x_NCHW.is_cpu:
            return self._on_blocks(x_NCHW)
        return super().forward(x_NCHW)

    def _on_blocks(self, x_N1HW: Tensor) -> Tensor:
        """A CPU is slow on one channel, so read each stride's square of pixels as channels."""
        kernel, stride, before = self.kernel_size[0], self.stride[0], int(self.padding[0])
        blocks = math.ceil(kernel / stride)
        height, width = (
            ((side + 2 * before - kernel) // stride + blocks) * stride - side - before
            for side in x_N1HW.shape[2:]
        )
        padded = F.pad(x_N1HW, (before, width, before, height))
        weight = F.pad(self.weight, (0, blocks * stride - kernel) * 2)
        x, weight = (
            rearrange(y, "n 1 (h i) (w j) -> n h w (i j)", i=stride, j=stride).permute(0, 3, 1, 2)
            for y in (padded, weight)
        )
        return F.conv2d(x, weight, self.bias)


def conv_bn(a: int, b: int, kernel: int = 3, stride: int = 1, relu: bool = True) -> nn.Sequential:
    layers = [Conv(a, b, kernel, stride), BatchNorm2d(b)]
    return nn.Sequential(*layers, *[nn.ReLU(inplace=True)] * relu)


def mlp(*widths: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), activation())]
    return nn.Sequential(*layers[:-1])


def dense(a: int, b: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    return nn.Sequential(nn.Linear(a, b, bias=False), FeatureNorm(b), activation())


class Vote(nn.Linear):
    """Add up the groups' verdicts: a candidate must satisfy every rule."""

    def __init__(self, verdict: int) -> None:
        super().__init__(verdict, 1)

    def forward(self, verdicts: Tensor) -> Tensor:
        votes = (
            super().forward(verdicts.unflatten(-1, (-1, self.in_features))).to(self.weight.dtype)
        )
        return votes.sum(-2) * votes.shape[-2] ** -0.5


class ResidualBlock(nn.Module):
    """ResNet's basic block."""

    def __init__(self, a: int, b: int, stride: int = 1, kernel: int = 3) -> None:
        super().__init__()
        self.body = nn.Sequential(conv_bn(a, b, kernel, stride), conv_bn(b, b, kernel, relu=False))
        same_shape = a == b and stride == 1
        self.shortcut = nn.Identity() if same_shape else conv_bn(a, b, 1, stride, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.body(x) + self.shortcut(x))


def ten_lines(
    panels_BP: Tensor, join: Callable[[Sequence[Tensor]], Tensor], columns: bool = False
) -> Tensor:
    """Join the three panels of each distinct row: rows 1 and 2, then row 3 with each candidate.

    (B, 16, ...) becomes (B, 10, ...). With `columns`, the same for columns.
    """
    *context, candidates = panels_BP.split([1] * 8 + [8], dim=1)
    order = (0, 3, 6, 1, 4, 7, 2, 5) if columns else range(8)
    a, b, c, d, e, f, g, h = (context[i] for i in order)
    third = (g.expand_as(candidates), h.expand_as(candidates), candidates)
    return torch.cat([join((a, b, c)), join((d, e, f)), join(third)], dim=1)


class Attention(nn.Module):
    """Multi-head self-attention within each group of tokens."""

    def __init__(self, width: int, heads: int, inner: int | None = None) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * (inner or width))
        self.out = nn.Linear(inner or width, width)

    def forward(self, x_NGTC: Tensor, bias_GATT: Tensor | None = None) -> Tensor:
        # On short sequences, the CPU's fused kernel is several times slower than the plain steps.
        attend = plain_attention if x_NGTC.is_cpu else fused_attention
        mixed_NGATD = attend(*self._project(x_NGTC), bias_GATT)
        return self.out(rearrange(mixed_NGATD, "n g a t d -> n g t (a d)"))

    def weights(self, x_NGTC: Tensor, bias_GATT: Tensor | None = None) -> Tensor:
        """Return (N, G, A, T, T): how much each token (row) attends to each other (column)."""
        q, k, _ = self._project(x_NGTC)
        return attention_weights(q, k, bias_GATT)

    def _project(self, x_NGTC: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        qkv = rearrange(self.qkv(x_NGTC), "n g t (p a d) -> p n g a t d", p=3, a=self.heads)
        q, k, v = qkv.contiguous()
        return q, k, v


def attention_weights(q: Tensor, k: Tensor, bias_GATT: Tensor | None) -> Tensor:
    logits = (q * q.shape[-1] ** -0.5) @ k.mT
    return (logits if bias_GATT is None else logits + bias_GATT.to(logits.dtype)).softmax(-1)


def plain_attention(q: Tensor, k: Tensor, v: Tensor, bias_GATT: Tensor | None) -> Tensor:
    return attention_weights(q, k, bias_GATT) @ v


def fused_attention(q: Tensor, k: Tensor, v: Tensor, bias_GATT: Tensor | None) -> Tensor:
    # Groups join the heads' axis, so that one bias serves the whole batch without a copy.
    bias = None
    if bias_GATT is not None:  # the fused kernels take only a contiguous one
        bias = bias_GATT.flatten(0, 1).unsqueeze(0).to(q.dtype).contiguous()
    pieces = zip(*(x.flatten(1, 2).split(FUSED_ATTENTION_BATCH) for x in (q, k, v)), strict=True)
    mixed = [F.scaled_dot_product_attention(q, k, v, bias) for q, k, v in pieces]
    return (mixed[0] if len(mixed) == 1 else torch.cat(mixed)).unflatten(1, q.shape[1:3])


class LoneAttention(nn.Linear):
    """A lone token can attend only to itself, so its attention is a linear map."""

    def forward(self, x_NGTC: Tensor, bias_GATT: Tensor | None = None) -> Tensor:
        return super().forward(x_NGTC)


class TransformerBlock(nn.Module):
    """Pre-norm attention, then a pre-norm MLP, each added to its input.

    `heads` is None for a single token, whose queries and keys would never get a gradient.
    """

    def __init__(self, width: int, heads: int | None, mlp_ratio: int, drop_path: float = 0) -> None:
        super().__init__()
        self.heads = heads or 1
        self.norm1: nn.Module = nn.LayerNorm(width)
        self.attention = Attention(width, heads) if heads else LoneAttention(width, width)
        self.norm2: nn.Module = nn.LayerNorm(width)
        self.mlp = mlp(width, mlp_ratio * width, width, activation=nn.GELU)
        self.drop_path = drop_path

    @classmethod
    def thin(cls, width: int, head_width: int, mlp_ratio: int, lone: bool) -> "TransformerBlock":
        """Return a block with one narrow head and no norms, which cost a CPU the most."""
        block = cls(width, None, mlp_ratio)
        block.norm1, block.norm2, block.mlp[1] = nn.Identity(), nn.Identity(), nn.Hardswish()
        if not lone:
            block.attention = Attention(width, 1, head_width)
        return block

    def forward(self, x_NGTC: Tensor, bias_GATT: Tensor | None = None) -> Tensor:
        x_NGTC = x_NGTC + self._sometimes(self.attention(self.norm1(x_NGTC), bias_GATT))
        return x_NGTC + self._sometimes(self.mlp(self.norm2(x_NGTC)))

    def _sometimes(self, branch: Tensor) -> Tensor:
        """Stochastic depth: in training, skip the branch for some panels."""
        if not (self.training and self.drop_path):
            return branch
        return branch * F.dropout(branch.new_ones(len(branch), 1, 1, 1), self.drop_path)


@contextmanager
def recorded_attention(model: nn.Module) -> Iterator[list[Tensor]]:
    """Collect the weights of each `Attention` that runs inside the `with` block, in order."""
    found: list[Tensor] = []

    def record(module: Attention, inputs: tuple[Any, ...]) -> None:
        found.append(module.weights(*inputs))

    hooks = [
        m.register_forward_pre_hook(record) for m in model.modules() if isinstance(m, Attention)
    ]
    try:
        yield found
    finally:
        for hook in hooks:
            hook.remove()
