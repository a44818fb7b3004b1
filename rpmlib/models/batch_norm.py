"""Batch norm that stays exact on a CPU's channels-last maps.

torch's kernel for them adds up a whole channel in one fp32 number. A panel is mostly constant
background, so the roundings all lean one way, and gradients come out wrong by up to a tenth.
Here the sums are taken in many short parts.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PARTS = 256


class _BatchNorm(nn.modules.batchnorm._BatchNorm):
    def forward(self, x: Tensor) -> Tensor:
        in_fp32_on_cpu = x.is_cpu and x.dtype == torch.float32
        if not (self.training and in_fp32_on_cpu) or torch.compiler.is_compiling():
            return super().forward(x)
        with torch.no_grad():
            mean, variance = _statistics(x)
            self.track(mean, variance, count=x.numel() // self.num_features)
        return _Normalise.apply(x, mean, variance, self.weight, self.bias, self.eps)

    def track(self, mean: Tensor, variance: Tensor, count: int) -> None:
        """Move the running statistics towards those of a batch with `count` values a channel."""
        assert self.running_mean is not None
        assert self.running_var is not None
        assert self.num_batches_tracked is not None
        assert self.momentum is not None
        self.running_mean.lerp_(mean, self.momentum)
        self.running_var.lerp_(variance * count / max(count - 1, 1), self.momentum)
        self.num_batches_tracked += 1


class BatchNorm2d(_BatchNorm, nn.BatchNorm2d):
    pass


class FeatureNorm(_BatchNorm, nn.BatchNorm1d):
    """Batch norm over the last axis."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, -2)).view_as(x)


def _statistics(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return each channel's mean and variance, from those of equal parts of it."""
    rows = x.movedim(1, -1).flatten(0, -2)
    parts = math.gcd(len(rows), PARTS)
    side_by_side = rows.reshape(len(rows) // parts, -1)
    means, variances = torch.batch_norm_update_stats(side_by_side, None, None, 0.0)
    between_parts, mean = torch.var_mean(means.view(parts, -1), dim=0, correction=0)
    return mean, variances.view(parts, -1).mean(0) + between_parts


class _Normalise(torch.autograd.Function):
    """torch's own two passes, given the batch's statistics."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, mean: Tensor, variance: Tensor, weight: Any, bias: Any, eps: float
    ) -> Tensor:
        ctx.save_for_backward(x, weight, mean, (variance + eps).rsqrt())
        return F.batch_norm(x, mean, variance, weight, bias, training=False, eps=eps)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        x, weight, mean, inverse_deviation = ctx.saved_tensors
        needed = [ctx.needs_input_grad[i] for i in (0, 3, 4)]
        of_x, of_weight, of_bias = torch.ops.aten.native_batch_norm_backward(
            gradient, x, weight, None, None, mean, inverse_deviation, True, 0.0, needed
        )
        return of_x, None, None, of_weight, of_bias, None
