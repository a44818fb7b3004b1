"""SteerableARR: a solver of ours, which began as a small HCV-ARR and is not that model.

It keeps two branches, summed at three scales. But its filters are steerable and read the panel
itself, on grids that hold RAVEN's 22 slots. Attention pools each map into a few objects, whose
features are cut into small groups. Its judge reads how far ARR's mixes lie from plain means, which
at its large q is an absolute difference. docs/steerable-arr.md says what each part is worth.

Axes: B puzzles, P 16 panels, L 10 lines, K 8 candidates, N = B * P, C channels, H and W map
sides, T = H * W cells, O objects, G groups, S panel side, D features.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from einops import rearrange
from einops.layers.torch import Rearrange
from pydantic import Field, NonNegativeInt, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED
from rpmlib.models.batch_norm import BatchNorm2d, FeatureNorm
from rpmlib.models.blocks import (
    Conv,
    TransformerBlock,
    Vote,
    as_ink,
    dense,
    mlp,
    ten_lines,
)
from rpmlib.models.hcv_arr import (
    ARR,
    ConViTStage,
    Counts,
    Dist3,
    MakeRelation,
    RedrawnARR,
    Relation,
    StagedSolver,
    Widths,
    add_branches,
)
from rpmlib.models.steerable import Crops, SteerableFilters
from rpmlib.models.windows import WindowBlock

GROUPS_AN_OBJECT = 6
CODE, HIDDEN, VERDICT = 24, 48, 8  # features of a row's code, the shared MLPs, a group's verdict
Q_START = 8.0  # so that a mix starts near the larger of its two values
PLACE_GAIN = 5.0  # lets a pool's liking for places change as fast as its liking for features


@dataclass(frozen=True, config=CHECKED)
class SteerableArrConfig:
    image_size: PositiveInt = 80
    cells: Annotated[int, Field(ge=2)] = 6  # across the first map; panels are resampled to fit
    patch: Annotated[int, Field(ge=2, multiple_of=2)] = 4  # pixels to a cell of the first map
    widths: Widths = (32, 32, 32)  # channels of each stage
    filters: NonNegativeInt = 0  # steerable ones; with 0, the convolutions are ordinary
    filtered_patches: bool = False  # the transformer too sees its patches through those filters
    blocks: PositiveInt = 1  # transformer blocks a stage
    head_width: PositiveInt = 16
    window: Annotated[int, Field(ge=2)] = 3
    mlp_ratio: PositiveInt = 1
    objects: Counts = (6, 2)  # attention pools, of the first stage and of those after it
    panel_groups: PositiveInt = 12  # groups that see the whole of the last map
    group_size: PositiveInt = 2
    columns: bool = False  # reason along columns as well as rows
    contrast: bool = False  # subtract the candidates' mean before the judge
    encoder: Literal["both", "conv", "vit"] = "both"
    reasoner: Literal["arr", "scalar", "dist3", "redrawn", "mean"] = "arr"
    stages: PositiveInt | None = None  # keep only the first so many

    def __post_init__(self) -> None:
        if self.stages and self.stages > len(self.widths):
            raise ValueError(f"stages {self.stages} is more than there are widths, {self.widths}")
        if 1 in self.sides[:-1]:
            raise ValueError(f"cells {self.cells} is too few for {len(self.sides)} stages")
        if self.filters and len(set(self.widths)) > 1:
            raise ValueError(f"widths {self.widths} must be equal, since all stages share filters")
        if self.filtered_patches and not self.filters:
            raise ValueError("filtered_patches has no effect unless there are filters")
        if any(side > self.window and side % self.window for side in self.sides):
            raise ValueError(f"window {self.window} does not tile maps of sides {self.sides}")

    @property
    def sides(self) -> list[int]:
        """Each stage halves the map. A side that cannot be halved is merged whole."""
        stages = range(self.stages or len(self.widths))
        return [1 if self.cells % 2**i else self.cells // 2**i for i in stages]

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return list(zip(self.sides, self.widths, strict=False))

    @property
    def branches(self) -> tuple[str, ...]:
        return ("conv", "vit") if self.encoder == "both" else (self.encoder,)


def merging(config: SteerableArrConfig, stage: int) -> list[nn.Module]:
    """Return the layers that turn pixels, or the tokens of the stage before, into tokens."""
    before, width = (1, *config.widths)[stage : stage + 2]
    p = config.sides[stage - 1] // config.sides[stage] if stage else config.patch
    split = Rearrange("n (h i) (w j) c -> n h w (i j c)", i=p, j=p)
    return [split, *dense(p * p * before, width, nn.Hardswish)]


def thin_blocks(config: SteerableArrConfig, stage: int) -> list[nn.Module]:
    side, width = config.shapes[stage]
    blocks: list[nn.Module] = []
    for i in range(config.blocks):
        block = TransformerBlock.thin(width, config.head_width, config.mlp_ratio, lone=side == 1)
        blocks.append(WindowBlock(block, side, config.window, i % 2 == 1) if side > 1 else block)
    return blocks


class SteerableConViT(nn.Module):
    """The encoder. Its convolutions look at the panel itself at every stage, through windows that
    overlap by half, and that are larger where the map is coarser."""

    def __init__(self, config: SteerableArrConfig) -> None:
        super().__init__()
        self.config, self.shapes = config, config.shapes
        size, cells = config.image_size, config.cells
        grids = []
        if "conv" in config.branches:
            counts = [side - 1 + side % 2 for side in config.sides]  # odd: one lies in the middle
            if counts[-1] > 1:  # the last stage sees the whole panel too
                counts.append(1)
            grids += [Crops(size, count, share=2 / (count + 1)) for count in counts]
        self.transformers = nn.ModuleList()
        if "vit" in config.branches:
            if config.filtered_patches:
                grids.append(Crops(size, cells, share=1 / cells))
            else:
                self.patches = Crops(size, cells, share=1 / cells, kernel=config.patch)
            for stage in range(len(self.shapes)):
                if stage:
                    first = merging(config, stage)
                else:
                    first = [] if config.filtered_patches else merging(config, stage)[1:]
                self.transformers.append(nn.Sequential(*first, *thin_blocks(config, stage)))
        self.grids = nn.ModuleList(grids)
        if grids:
            self.filters = SteerableFilters(config.filters, config.widths[0])

    def filtered(self, ink_NSS: Tensor) -> list[Tensor]:
        """Return an (N, H, W, C) map for each grid. They are read together, under one norm."""
        windows = [grid(ink_NSS) for grid in self.grids]
        parts = self.filters(torch.cat(windows, dim=1)).split([x.shape[1] for x in windows], dim=1)
        return [x.unflatten(1, (math.isqrt(x.shape[1]), -1)) for x in parts]

    def branches(self, panels_BPSS: Tensor) -> list[dict[str, Tensor]]:
        """Return each stage's (N, C, H, W) maps, by branch."""
        config, ink_NSS = self.config, as_ink(panels_BPSS)[:, 0]
        maps = self.filtered(ink_NSS) if self.grids else []
        stages: list[dict[str, Tensor]] = [{} for _ in self.shapes]
        if "vit" in config.branches:
            if config.filtered_patches:
                tokens = maps.pop()
            else:
                tokens = self.patches(ink_NSS).unflatten(1, (config.cells, -1))
            for stage, transformer in zip(stages, self.transformers, strict=True):
                stage["vit"] = tokens = transformer(tokens)  # equation 4
        if "conv" in config.branches:
            if len(maps) > len(stages):
                whole = maps.pop()
                maps[-1] = maps[-1] + whole
            for stage, side, conv in zip(stages, config.sides, maps, strict=True):
                margin = side - conv.shape[1]
                stage["conv"] = F.pad(conv, (0, 0, margin, 0, margin, 0))  # equation 3
        return [{k: stage[k].permute(0, 3, 1, 2) for k in config.branches} for stage in stages]

    def forward(self, panels_BPSS: Tensor) -> list[Tensor]:
        return [add_branches(stage) for stage in self.branches(panels_BPSS)]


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


def thin_branches(config: SteerableArrConfig, stage: int) -> tuple[nn.Module, nn.Module]:
    """Return a stage's two branches where `filters` is 0: ordinary convolutions, and Swin."""

    def normed(layer: nn.Conv2d) -> list[nn.Module]:
        return [layer, BatchNorm2d(layer.out_channels), nn.Hardswish()]

    before, width = (1, *config.widths)[stage : stage + 2]
    if stage == 0:
        narrow = 2 * width // 3
        layers = normed(FirstConvolution(config.patch, narrow)) + normed(Conv(narrow, width, 3, 2))
    elif config.sides[stage] > 1:
        layers = [nn.ZeroPad2d((0, 1, 0, 1)), *normed(Conv(before, width, 3, 2, padded=False))]
    else:
        layers = normed(Conv(before, width, config.sides[stage - 1], padded=False))
    transformer = merging(config, stage) + thin_blocks(config, stage)
    return nn.Sequential(*layers), nn.Sequential(*transformer)


class ThinConViT(nn.ModuleList):
    """The encoder where `filters` is 0. Each branch runs on from its own map."""

    def __init__(self, config: SteerableArrConfig) -> None:
        stages = range(len(config.sides))
        super().__init__(ConViTStage(*thin_branches(config, i), config.branches) for i in stages)
        self.config, self.shapes = config, config.shapes

    def forward(self, panels_BPSS: Tensor) -> list[Tensor]:
        size = self.config.cells * self.config.patch
        conv = tokens = as_ink(F.interpolate(panels_BPSS, size, mode="bilinear"))
        maps = []
        for stage in self:
            conv, tokens = stage(conv, tokens)
            both = {"conv": conv, "vit": tokens}
            maps.append(add_branches({name: both[name] for name in self.config.branches}))
        return maps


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

    def attention(self, x_NTC: Tensor) -> Tensor:
        """Return (N, O, T)."""
        return (self.keys(x_NTC) + PLACE_GAIN * self.places).mT.softmax(-1).to(x_NTC.dtype)

    def forward(self, x_NTC: Tensor) -> Tensor:
        return self.looks(self.attention(x_NTC) @ x_NTC).flatten(1)


class GroupLines(nn.Module):
    """Cut one stage's maps into groups, and turn a group's three values in a line into a code."""

    def __init__(
        self,
        config: SteerableArrConfig,
        shapes: Sequence[tuple[int, int]],
        stage: int,
        code: nn.Module,
    ) -> None:
        super().__init__()
        (side, width), size = shapes[stage], config.group_size
        self.code, self.columns = code, config.columns
        self.readers = nn.ModuleList()
        self.groups = 0
        if side > 1:  # what the shapes look like
            objects = config.objects[min(stage, len(config.objects) - 1)]
            self.readers.append(Objects(side, width, objects, GROUPS_AN_OBJECT * size))
            self.groups += objects * GROUPS_AN_OBJECT
        if stage == len(shapes) - 1:  # where they are, and how many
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


def disagreement(relation: Relation, lines_BLHWC: Tensor) -> Tensor:
    """Return (B, K, H, W, C): how far the mixes lie from plain means. Equal lines give 0."""
    if isinstance(relation, Dist3):
        return relation(lines_BLHWC)
    if isinstance(relation, RedrawnARR):
        relation.draw(lines_BLHWC)

    def excess(a: Tensor, b: Tensor) -> Tensor:
        if type(relation) is not ARR:
            return 2 * relation.mix(a, b) - (a + b)
        difference = a - b  # the same in fewer steps, since 2 sigmoid(x) - 1 = tanh(x / 2)
        return difference * torch.tanh(relation.q.to(a.dtype) / 2 * difference)

    first, second, thirds = lines_BLHWC.split([1, 1, 8], dim=1)
    return excess(first, second) + excess(first, thirds) + excess(second, thirds)


class GroupReasoner(nn.Module):
    """From one stage's lines to each group's verdict on the 8 completed matrices."""

    def __init__(
        self, lines: GroupLines, make_relation: MakeRelation, judge: nn.Module, contrast: bool
    ) -> None:
        super().__init__()
        self.lines = lines
        self.arr = make_relation((1, lines.groups, CODE))
        if type(self.arr) is ARR:
            self.arr.q.data += Q_START
        self.judge, self.contrast = judge, contrast

    def forward(self, all_lines: list[Tensor]) -> Tensor:
        """Return (B, K, G * D). The codes' sum says what the rule is, and ARR whether it holds."""
        verdicts = []
        for lines in all_lines:
            first, second, thirds = lines.split([1, 1, 8], dim=1)
            x = torch.cat([first + second + thirds, disagreement(self.arr, lines)], dim=-1)
            verdicts.append(self.judge(x - x.mean(1, keepdim=True) if self.contrast else x))
        return sum(verdicts[1:], verdicts[0]).flatten(2)


def group_reasoners(
    config: SteerableArrConfig, shapes: Sequence[tuple[int, int]], make_relation: MakeRelation
) -> list[GroupReasoner]:
    code = mlp(3 * config.group_size, HIDDEN, CODE, activation=nn.Hardswish)
    judge = mlp(2 * CODE, HIDDEN, VERDICT, activation=nn.Hardswish)
    reasoners = [
        GroupReasoner(GroupLines(config, shapes, i, code), make_relation, judge, config.contrast)
        for i in range(len(shapes))
    ]
    if config.filters:  # a channel then means the same at every stage, and one layer reads all
        looks: dict[int, nn.Linear] = {}
        for pool in (m for r in reasoners for m in r.modules() if isinstance(m, Objects)):
            pool.looks = looks.setdefault(pool.looks.in_features, pool.looks)
    return reasoners


class SteerableArr(StagedSolver):
    """To try a part of your own, override `make_encoder` or `make_relation`, as for HCV-ARR."""

    Config = SteerableArrConfig
    title = "SteerableARR"

    def __init__(self, config: SteerableArrConfig) -> None:
        super().__init__(config)
        reasoners = group_reasoners(config, self.shapes, self.make_relation)
        self.reasoners: Any = nn.ModuleList(reasoners)
        self.feature_size = VERDICT * sum(r.lines.groups for r in reasoners)
        self.score = Vote(VERDICT)

    def make_encoder(self) -> nn.Module:
        return SteerableConViT(self.config) if self.config.filters else ThinConViT(self.config)

    def reason(self, maps: list[Tensor]) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Return (B, K) scores, all groups' (B, K, D) verdicts, and each stage's rows."""
        lines = [reasoner.lines(x) for reasoner, x in zip(self.reasoners, maps, strict=True)]
        verdicts_BKD = torch.cat([r(x) for r, x in zip(self.reasoners, lines, strict=True)], dim=-1)
        return self.score(verdicts_BKD).squeeze(-1), verdicts_BKD, [own[0] for own in lines]
