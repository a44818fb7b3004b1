"""HCV-ARR's parts in their compact form, which learns from answers alone in minutes.

The plan is the paper's: two branches, summed at three scales, and ARR over the rows. The stages
are thinner. The reasoner does not learn each rule anew for every place and channel: attention
pools a map into a few objects, their features are cut into small groups, and one pair of MLPs
serves all groups of all stages. docs/models.md gives the reason for each departure.

Axes: B puzzles, P 16 panels, L 10 lines, K 8 candidates, N = B * P, C channels, H and W map
sides, T = H * W cells, O objects, G groups, S panel side, D features.
"""

from functools import partial
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from einops import rearrange
from einops.layers.torch import Rearrange
from torch import Tensor, nn

from rpmlib.models.batch_norm import BatchNorm2d, FeatureNorm
from rpmlib.models.blocks import Conv, TransformerBlock, mlp, ten_lines
from rpmlib.models.relations import ARR, RELATIONS
from rpmlib.models.windows import WindowBlock

if TYPE_CHECKING:
    from rpmlib.models.hcv_arr import HcvArrConfig

GROUPS_AN_OBJECT = 6
CODE, HIDDEN, VERDICT = 24, 48, 8  # features of a row's code, the shared MLPs, a group's verdict
Q_START = 8.0  # so that a mix starts near the larger of its two values
PLACE_GAIN = 5.0  # lets a pool's liking for places change as fast as its liking for features


class FirstConvolution(nn.Conv2d):
    """A kernel of one patch, at a stride of half a patch.

    A CPU is slow on one input channel, so each run of pixels in a row is read as channels.
    """

    def __init__(self, patch: int, width: int) -> None:
        super().__init__(patch // 2, width, (patch, 2), (patch // 2, 1), bias=False)

    def forward(self, ink_NCSS: Tensor) -> Tensor:
        half = self.in_channels
        padded = F.pad(ink_NCSS, (half, 0, half, 0))
        return super().forward(rearrange(padded, "n 1 h (w c) -> n c h w", c=half))


def _convolution(layer: nn.Conv2d) -> list[nn.Module]:
    return [layer, BatchNorm2d(layer.out_channels), nn.Hardswish()]


class CompactStage(nn.Module):
    """One stage of both branches. Each runs on from its own output at the stage before."""

    def __init__(self, config: "HcvArrConfig", stage: int) -> None:
        super().__init__()
        before, width = (1, *config.widths)[stage : stage + 2]
        side = config.sides[stage]
        p = config.sides[stage - 1] // side if stage else config.patch
        if stage == 0:
            narrow = 2 * width // 3
            convolutions = _convolution(FirstConvolution(p, narrow))
            convolutions += _convolution(Conv(narrow, width, 3, 2))
        elif side > 1:
            halving = Conv(before, width, 3, 2, padded=False)
            convolutions = [nn.ZeroPad2d((0, 1, 0, 1)), *_convolution(halving)]
        else:
            convolutions = _convolution(Conv(before, width, p, padded=False))
        transformer = [
            Rearrange("n (h i) (w j) c -> n h w (i j c)", i=p, j=p),  # split or merge patches
            nn.Linear(p * p * before, width, bias=False),
            FeatureNorm(width),
            nn.Hardswish(),
        ]
        for i in range(config.blocks):
            block = TransformerBlock.thin(width, config.head_width, config.mlp_ratio, side == 1)
            transformer.append(
                WindowBlock(block, side, config.window, i % 2 == 1) if side > 1 else block
            )
        self.convolutions = nn.Sequential(*convolutions * (config.encoder != "vit"))
        self.transformer = nn.Sequential(*transformer * (config.encoder != "conv"))

    def forward(self, conv_NCHW: Tensor, tokens_NCHW: Tensor) -> tuple[Tensor, Tensor]:
        tokens_NHWC = self.transformer(tokens_NCHW.permute(0, 2, 3, 1))  # equation 4
        return self.convolutions(conv_NCHW), tokens_NHWC.permute(0, 3, 1, 2)  # equation 3


class Objects(nn.Module):
    """Pool a map by attention. A pool is a mean, so it is alike for one shape and for nine."""

    def __init__(self, side: int, width: int, objects: int, features: int) -> None:
        super().__init__()
        self.keys = nn.Linear(width, objects, bias=False)
        self.looks = nn.Linear(width, features, bias=False)
        # So that the pools differ, each starts with a leaning: to a side, the middle, or none.
        y, x = torch.cartesian_prod(*[torch.linspace(-1, 1, side)] * 2).T
        leanings = [x, -x, y, -y, -x * x - y * y, 0 * x]
        start = torch.stack([leanings[i % len(leanings)] for i in range(objects)], dim=1)
        self.places = nn.Parameter(3 * start / PLACE_GAIN)

    def forward(self, x_NTC: Tensor) -> Tensor:
        attention_NOT = (self.keys(x_NTC) + PLACE_GAIN * self.places).mT.softmax(-1)
        return self.looks(attention_NOT.to(x_NTC.dtype) @ x_NTC).flatten(1)


class GroupLines(nn.Module):
    """Cut one stage's maps into groups, and turn a group's three values in a line into a code."""

    def __init__(self, config: "HcvArrConfig", stage: int, code: nn.Module) -> None:
        super().__init__()
        side, width, size = config.sides[stage], config.widths[stage], config.group_size
        self.code, self.columns = code, config.columns
        self.readers = nn.ModuleList()
        self.groups = 0
        if side > 1:  # what the shapes look like
            objects = config.objects[min(stage, len(config.objects) - 1)]
            self.readers.append(Objects(side, width, objects, GROUPS_AN_OBJECT * size))
            self.groups += objects * GROUPS_AN_OBJECT
        if stage == len(config.sides) - 1:  # where they are, and how many
            whole = nn.Linear(side * side * width, config.panel_groups * size, bias=False)
            self.readers.append(nn.Sequential(nn.Flatten(), whole))
            self.groups += config.panel_groups
        self.norm = FeatureNorm(self.groups * size)

    def forward(self, maps_BPHWC: Tensor) -> list[Tensor]:
        """Return (B, L, 1, G, D), a map of one row, for the rows and, if asked for, the columns."""
        x_NTC = rearrange(maps_BPHWC, "b p h w c -> (b p) (h w) c")
        features = self.norm(torch.cat([read(x_NTC) for read in self.readers], dim=1))
        groups = rearrange(features, "(b p) (g d) -> b p 1 g d", p=16, g=self.groups)
        join = partial(torch.cat, dim=-1)
        return [self.code(ten_lines(groups, join, i == 1)) for i in range(1 + self.columns)]


class CompactReasoner(nn.Module):
    """From one stage's lines to each group's verdict on the 8 completed matrices."""

    def __init__(
        self, config: "HcvArrConfig", stage: int, code: nn.Module, judge: nn.Module
    ) -> None:
        super().__init__()
        self.lines = GroupLines(config, stage, code)
        self.arr = RELATIONS[config.reasoner]((1, self.lines.groups, CODE))
        if type(self.arr) is ARR:
            self.arr.q.data += Q_START
        self.judge, self.contrast = judge, config.contrast

    def forward(self, all_lines: list[Tensor]) -> Tensor:
        """Return (B, K, G * D). The codes' sum says what the rule is, and ARR whether it holds."""
        verdicts = []
        for lines in all_lines:
            first, second, thirds = lines.split([1, 1, 8], dim=1)
            x = torch.cat([first + second + thirds, self.arr.disagreement(lines)], dim=-1)
            verdicts.append(self.judge(x - x.mean(1, keepdim=True) if self.contrast else x))
        return sum(verdicts[1:], verdicts[0]).flatten(2)


def compact_reasoners(config: "HcvArrConfig") -> list[CompactReasoner]:
    code = mlp(3 * config.group_size, HIDDEN, CODE, activation=nn.Hardswish)
    judge = mlp(2 * CODE, HIDDEN, VERDICT, activation=nn.Hardswish)
    return [CompactReasoner(config, stage, code, judge) for stage in range(len(config.sides))]


class Vote(nn.Linear):
    """Add up the groups' verdicts: a candidate must satisfy every rule."""

    def __init__(self) -> None:
        super().__init__(VERDICT, 1)

    def forward(self, verdicts: Tensor) -> Tensor:
        votes = super().forward(verdicts.unflatten(-1, (-1, VERDICT))).to(self.weight.dtype)
        return votes.sum(-2) * votes.shape[-2] ** -0.5
