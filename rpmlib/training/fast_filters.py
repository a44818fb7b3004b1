"""The steerable filters as a CPU trains them: the plain gradients, but for rounding, in less time.

Over half of a batch's windows repeat another, since many are blank and a puzzle's candidates share
shapes. The filters and the layers after them treat each window alone, except in batch norm. So it
is enough to read the distinct windows, and to weigh each in the norm by how often it occurs. A GPU
keeps the plain way, since it would have to wait for the number of distinct windows.

Axes: N panels, S panel side, R all windows, U distinct windows, X a window's pixels, C channels.
"""

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rpmlib.models.batch_norm import FeatureNorm
from rpmlib.models.steerable import EPSILON, KERNEL, Crops, SteerableFilters

SIZES = 64  # that the list of distinct windows is padded to
ODD = 0x1E3779B97F4A7C15  # mixes two 64-bit numbers into one
_DIRECTIONS = torch.randn(8, KERNEL**2, generator=torch.Generator().manual_seed(0))


def use_fast_filters(model: Any) -> None:
    for module in model.modules():
        if type(module) is Crops:
            module.resample = partial(_resample_by_quarters, module)  # type: ignore[method-assign]
        elif type(module) is SteerableFilters and all(map(_is_known, module.read.modules())):
            module.forward = partial(_read_repeats_once, module)  # type: ignore[method-assign]


def _is_known(layer: nn.Module) -> bool:
    """A layer that a user has added, such as dropout, may not treat equal windows alike."""
    is_norm = type(layer) is FeatureNorm and layer.affine
    return is_norm or type(layer) in (nn.Sequential, nn.Linear, nn.Hardswish)


def _resample_by_quarters(crops: Crops, ink_NSS: Tensor) -> Tensor:
    """Each quarter of a row or column is resampled alike, and takes nothing from the others."""
    if not crops.training:
        return Crops.resample(crops, ink_NSS)
    side, size = crops.areas.shape
    parts = math.gcd(side, size, 4)
    areas = crops.areas[: side // parts, : size // parts].contiguous()
    lower = areas @ ink_NSS.reshape(-1, size // parts, size)
    return (lower.view(-1, size // parts) @ areas.T).view(-1, side, side)


def _read_repeats_once(filters: SteerableFilters, windows: Tensor) -> Tensor:
    if not filters.training or windows.requires_grad or torch.compiler.is_compiling():
        return SteerableFilters.forward(filters, windows)
    windows_RX = windows.flatten(0, -2)
    examples_U, kinds_R = distinct(windows_RX)
    # Pad to one of a few sizes, since oneDNN builds and keeps a kernel for each that it meets.
    examples_U = F.pad(examples_U, (0, -len(examples_U) % (1 + len(kinds_R) // SIZES)))
    shares_U = kinds_R.bincount(minlength=len(examples_U)).double() / len(kinds_R)
    responses = filters.responses(windows_RX.index_select(0, examples_U))
    x_UC = _Magnitudes.apply(responses, filters.filters.out_features)
    for layer in filters.read.modules():
        if isinstance(layer, FeatureNorm) and layer.training:
            x_UC = _WeightedNorm.apply(
                x_UC, layer.weight, layer.bias, layer, shares_U, len(kinds_R)
            )
        elif not isinstance(layer, nn.Sequential):
            x_UC = layer(x_UC)
    # In bf16, the gradients of thousands of blank windows would not add up.
    x_RC = x_UC.to(filters.harmonics.dtype).index_select(0, kinds_R)
    return x_RC.to(x_UC.dtype).unflatten(0, windows.shape[:-1])


def distinct(windows_RX: Tensor) -> tuple[Tensor, Tensor]:
    """Return the index of one window of each kind, and each window's kind.

    Windows are of one kind if 16 bytes of their random projections agree.
    """
    directions = _DIRECTIONS[: 16 // windows_RX.element_size()].to(windows_RX.dtype)
    with torch.autocast("cpu", enabled=False):
        high, low = F.linear(windows_RX, directions).view(torch.int64).T
    kinds_R, keys_U = pd.factorize((high * ODD + low).numpy())
    examples_U = np.empty_like(keys_U)
    examples_U[kinds_R] = np.arange(len(kinds_R))
    return torch.from_numpy(examples_U), torch.from_numpy(kinds_R)


class _Magnitudes(torch.autograd.Function):
    """`SteerableFilters.magnitudes` after the responses, in a third of the passes over memory."""

    @staticmethod
    def forward(ctx: Any, responses: Tensor, filters: int) -> Tensor:
        real, imaginary = responses[:, filters:].chunk(2, dim=1)
        lengths = (real * real).addcmul_(imaginary, imaginary).add_(EPSILON).sqrt_()
        ctx.save_for_backward(responses, lengths)
        return torch.cat([responses[:, :filters], lengths], dim=1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        responses, lengths = ctx.saved_tensors
        filters = gradient.shape[1] - lengths.shape[1]
        slopes = gradient[:, filters:] / lengths
        of_responses = torch.cat([gradient[:, :filters], slopes, slopes], dim=1)
        of_responses[:, filters:] *= responses[:, filters:]
        return of_responses, None


class _WeightedNorm(torch.autograd.Function):
    """Batch norm of `count` rows, given the distinct ones and the share that each stands for."""

    @staticmethod
    def forward(
        ctx: Any,
        x_UC: Tensor,
        weight: Tensor,
        bias: Tensor,
        norm: FeatureNorm,
        shares_U: Tensor,
        count: int,
    ) -> Tensor:
        shares_U = shares_U.to(weight.dtype)
        with torch.autocast("cpu", enabled=False):
            exact_UC = x_UC.to(weight.dtype)
            mean = shares_U @ exact_UC
            variance = shares_U @ (exact_UC - mean).square_()
        norm.track(mean, variance, count)
        ctx.save_for_backward(x_UC, weight, mean, variance, shares_U)
        ctx.eps = norm.eps
        return F.batch_norm(x_UC, mean, variance, weight, bias, eps=norm.eps)

    @staticmethod
    def backward(ctx: Any, gradient_UC: Tensor) -> Any:
        x_UC, weight, mean, variance, shares_U = ctx.saved_tensors
        of_x, of_weight, of_bias = torch.ops.aten.native_batch_norm_backward(
            gradient_UC, x_UC, weight, mean, variance, None, None, False, ctx.eps, [True] * 3
        )
        # That took the statistics as fixed. What reaches a row through them goes by its share.
        scale = weight * (variance + ctx.eps).rsqrt()
        rest = F.batch_norm(x_UC, mean, variance, scale * of_weight, scale * of_bias, eps=ctx.eps)
        of_x.addcmul_(rest, shares_U[:, None].to(rest.dtype), value=-1)
        return of_x, of_weight, of_bias, None, None, None
