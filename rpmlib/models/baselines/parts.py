"""Parts that several baselines share."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Annotated

import torch
from einops.layers.torch import Reduce
from pydantic import Field
from torch import Tensor, nn

from rpmlib.models.batch_norm import BatchNorm2d
from rpmlib.models.blocks import Conv, ResidualBlock, as_ink, conv_bn, dense

Side = Annotated[int, Field(ge=31)]  # of a panel: `small_cnn` needs this much


def stack_of_panels(panels_BPSS: Tensor) -> Tensor:
    """Return the ink as (B, 16, S, S), for a network that takes the panels as channels."""
    return as_ink(panels_BPSS).view_as(panels_BPSS)


def per_panel(network: nn.Module, panels_BPSS: Tensor) -> Tensor:
    return network(as_ink(panels_BPSS)).unflatten(0, panels_BPSS.shape[:2])


def for_all_candidates(features_BD: Tensor) -> Tensor:
    """Give a model that has one hidden vector for the whole puzzle the (B, K, D) of the others."""
    return features_BD.unsqueeze(1).expand(-1, 8, -1)


def completed_matrices(panels_BP: Tensor) -> Tensor:
    """(B, 16, ...) becomes (B, K, 9, ...): the context, and then each candidate."""
    context, candidates = panels_BP.split(8, dim=1)
    contexts = context.unsqueeze(1).expand(-1, 8, *context.shape[1:])
    return torch.cat([contexts, candidates.unsqueeze(2)], dim=2)


def small_cnn(channels: int, width: int, side: int) -> tuple[nn.Sequential, int]:
    """Return four unpadded convolutions of stride 2, and the length of their flat output."""
    layers: list[nn.Module] = []
    for before in (channels, width, width, width):
        layers += [Conv(before, width, 3, 2, padded=False), BatchNorm2d(width), nn.ReLU(True)]
        side = (side - 1) // 2
    return nn.Sequential(*layers, nn.Flatten()), width * side * side


def pool() -> nn.Module:
    return nn.MaxPool2d(3, 2, 1)


def average() -> nn.Module:
    return Reduce("n c h w -> n c", "mean")


def stem(channels: int, width: int) -> nn.Sequential:
    """ResNet's first layers, which leave a quarter of the side."""
    return nn.Sequential(conv_bn(channels, width, 7, 2), pool())


def resnet(channels: int, width: int, blocks: int) -> nn.Sequential:
    """ResNet-18 at width 64 and two blocks a stage. It returns 8 * width features."""
    widths = [width, *(width * 2**stage for stage in range(4) for _ in range(blocks))]
    body = [ResidualBlock(a, b, stride=b // a) for a, b in pairwise(widths)]
    return nn.Sequential(stem(channels, width), *body, average())


def dense_layers(*widths: int) -> nn.Sequential:
    return nn.Sequential(*(dense(a, b) for a, b in pairwise(widths)))


class TupleSum(nn.Module):
    """For each candidate, sum a network's outputs over some tuples of the nine panels.

    Place 8 is the candidate's. A tuple without it is computed once for all candidates.
    """

    members: Tensor
    counts_for: Tensor

    def __init__(self, tuples: Iterable[Sequence[int]], network: nn.Module) -> None:
        super().__init__()
        filled = [
            (k, tuple(8 + k if place == 8 else place for place in places))
            for places in tuples
            for k in range(8)
        ]
        distinct = list(dict.fromkeys(members for _, members in filled))
        counts_for = torch.zeros(8, len(distinct))
        counts_for[[k for k, _ in filled], [distinct.index(members) for _, members in filled]] = 1
        self.register_buffer("members", torch.tensor(distinct), persistent=False)
        self.register_buffer("counts_for", counts_for, persistent=False)
        self.network = network

    def forward(self, x_BPD: Tensor, *shared_BD: Tensor) -> Tensor:
        """Return (B, K, D). Any further vectors are appended to every tuple."""
        count = len(self.members)
        tuples_BTD = x_BPD.index_select(1, self.members.flatten()).view(len(x_BPD), count, -1)
        if shared_BD:
            shared = [x.unsqueeze(1).expand(-1, count, -1) for x in shared_BD]
            tuples_BTD = torch.cat([tuples_BTD, *shared], dim=-1)
        return self.counts_for @ self.network(tuples_BTD)
