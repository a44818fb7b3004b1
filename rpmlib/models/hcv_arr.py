"""HCV-ARR: He, Zhang, Ren, Bai and Jiang, "Hierarchical ConViT with Attention-Based Relational
Reasoner for Visual Analogical Reasoning", AAAI 2023.

An encoder with a convolutional and a transformer branch sees each panel at three scales. At each
scale, a reasoner mixes every pair of rows (and of columns) element by element, with weights that
come from a learned kernel q. An MLP scores each candidate from all scales.

The sizes are those of the authors' release. Where it departs from the paper, we follow the paper:
q is learned, tokens return to their places on the map, and each stage adds its own transformer's
output. Windows are 5 wide, not 7, and so tile every map without padding.

The paper does not give the layers before and after ARR. `Reasoner` has the release's.
`GroupedReasoner` has ours, which are small and tied, and so learn from far fewer puzzles.

Axes: B puzzles, P 16 panels, L 10 lines (rows or columns), K 8 candidates, N = B * P,
C channels, H and W map sides, T = H * W cells, G groups, S panel side, D features.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from einops import rearrange
from einops.layers.torch import Rearrange, Reduce
from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED, Rate
from rpmlib.models.batch_norm import FeatureNorm
from rpmlib.models.blocks import (
    Conv,
    Outputs,
    ResidualBlock,
    Solver,
    TransformerBlock,
    as_ink,
    conv_bn,
    dense,
    mlp,
    ten_lines,
)
from rpmlib.models.windows import WindowBlock, attention_received

Widths = Annotated[tuple[Annotated[int, Field(ge=2)], ...], Field(min_length=1)]
Counts = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
ACTIVATIONS: dict[str, Any] = {"relu": partial(nn.ReLU, inplace=True), "hardswish": nn.Hardswish}
Q_START = 8.0  # a mix then starts near the larger of its two values, and with -8 near the smaller
COLUMNS_START = 0.1  # the first size of the columns' codes, beside that of the rows'
_ONLY_GROUPED = ("groups", "group_size", "code")


@dataclass(frozen=True, config=CHECKED)
class HcvArrConfig:
    """The defaults are the sizes of the authors' release."""

    image_size: PositiveInt = 80
    patch: Annotated[int, Field(ge=2, multiple_of=2)] = 4  # pixels to a cell of the first map
    widths: Widths = (64, 128, 256)  # channels of each stage; each halves the map
    inner_widths: Widths | None = None  # between a stage's two convolutions; by default half
    activation: Literal["relu", "hardswish"] = "relu"  # after the convolutions and dense merging
    blocks: PositiveInt = 2  # transformer blocks a stage
    head_width: PositiveInt = 16
    window: Annotated[int, Field(ge=2)] = 5
    mlp_ratio: PositiveInt = 4
    merging: Literal["linear", "dense"] = "linear"  # dense has batch norm and the activation
    columns: bool = True  # reason along columns as well as rows
    lines: Literal["residual", "pointwise", "grouped"] = "residual"  # how three maps become one
    groups: Counts = (1, 3, 10)  # in a cell of each stage, where the lines are grouped
    group_size: PositiveInt = 3  # channels of a group
    code: Annotated[int, Field(ge=2, multiple_of=2)] = 16  # channels of a group in a line's map
    readout: Literal["residual", "flat"] = "residual"  # flat: one linear layer over the map
    stage_features: PositiveInt = 128
    hidden: Widths = (256, 128)  # of the MLP that scores
    contrast: bool = False  # subtract the candidates' mean in the readout (Table 5b)
    dropout: Rate = 0.5
    channel_dropout: Rate = 0.1
    drop_path: Rate = 0.5

    # The ablations: Table 1, then Table 2.
    encoder: Literal["both", "conv", "vit"] = "both"
    reasoner: Literal["arr", "scalar", "dist3", "redrawn", "mean"] = "arr"
    stages: PositiveInt | None = None  # keep only the first so many

    def __post_init__(self) -> None:
        if self.stages and self.stages > len(self.widths):
            raise ValueError(f"stages {self.stages} is more than there are widths, {self.widths}")
        if self.inner_widths and len(self.inner_widths) < len(self.widths):
            raise ValueError(
                f"inner_widths {self.inner_widths} are fewer than widths {self.widths}"
            )
        cell = self.patch * 2 ** (len(self.widths) - 1)
        if self.image_size % cell:
            raise ValueError(
                f"image_size {self.image_size} is no multiple of {cell}, the last stage's cell"
            )
        if self.sides[0] < 2:
            raise ValueError(
                f"patch {self.patch} leaves only one patch in {self.image_size} pixels"
            )
        if any(width % self.head_width for width in self.widths):
            raise ValueError(f"head_width {self.head_width} does not divide widths {self.widths}")
        self._check_groups()
        if any(side > self.window and side % self.window for side in self.sides):
            raise ValueError(f"window {self.window} does not tile maps of sides {self.sides}")

    def _check_groups(self) -> None:
        for name in self.unused_options({"lines": self.lines}):
            if getattr(self, name) != getattr(type(self), name):
                raise ValueError(f"{name} has no effect where lines is {self.lines!r}")

    @staticmethod
    def unused_options(given: dict[str, Any]) -> tuple[str, ...]:
        """Name the options of the reasoner that these do not choose. A preset's are dropped."""
        if "lines" not in given:
            return ()
        return ("readout",) if given["lines"] == "grouped" else _ONLY_GROUPED

    @property
    def sides(self) -> list[int]:
        stages = range(self.stages or len(self.widths))
        return [self.image_size // self.patch // 2**i for i in stages]

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """The side and the channels of each stage's map."""
        return list(zip(self.sides, self.widths, strict=False))

    @property
    def branches(self) -> tuple[str, ...]:
        return ("conv", "vit") if self.encoder == "both" else (self.encoder,)


def convolutions(config: HcvArrConfig, stage: int) -> nn.Module:
    """Equation 3: two convolutions, which together reduce the map to this stage's size."""
    before, width = (1, *config.widths)[stage : stage + 2]
    if config.sides[stage] == 1:  # wider kernels would see only padding
        kernels, strides = (2, 1), (2, 1)
    elif stage == 0:
        kernels, strides = (max(7, config.patch - 1), 3), (config.patch // 2, 2)
    else:
        kernels, strides = (3, 3), (2, 1)
    inner = config.inner_widths[stage] if config.inner_widths else width // 2
    activation = ACTIVATIONS[config.activation]
    return nn.Sequential(
        conv_bn(before, inner, kernels[0], strides[0], relu=False).append(activation()),
        nn.Dropout2d(config.channel_dropout),
        conv_bn(inner, width, kernels[1], strides[1], relu=False).append(activation()),
    )


def transformer(config: HcvArrConfig, stage: int) -> nn.Module:
    """Equation 4: split the panel into patches, or merge 2 by 2 tokens, and then Swin's blocks."""
    before, width = (1, *config.widths)[stage : stage + 2]
    side, p = config.sides[stage], config.patch if stage == 0 else 2
    drop_rates = torch.linspace(0, config.drop_path, config.blocks * len(config.widths))
    blocks: list[nn.Module] = []
    for i, rate in enumerate(drop_rates.view(-1, config.blocks)[stage].tolist()):
        heads = width // config.head_width if side > 1 else None
        block = TransformerBlock(width, heads, config.mlp_ratio, rate)
        blocks.append(WindowBlock(block, side, config.window, i % 2 == 1) if heads else block)
    unfold = Rearrange("n (h i) (w j) c -> n h w (i j c)", i=p, j=p)
    if config.merging == "dense":  # layer norm would hide how dark a patch is
        merge = dense(p * p * before, width, ACTIVATIONS[config.activation])
    else:
        merge = nn.Sequential(nn.Linear(p * p * before, width), nn.LayerNorm(width))
    return nn.Sequential(unfold, *merge, *blocks)


class ConViTStage(nn.Module):
    """One stage of both branches. Each runs on from its own output at the stage before."""

    def __init__(self, conv: nn.Module, vit: nn.Module, branches: Sequence[str]) -> None:
        super().__init__()
        self.convolutions = conv if "conv" in branches else nn.Identity()
        self.transformer = vit if "vit" in branches else nn.Identity()

    def forward(self, conv_NCHW: Tensor, tokens_NCHW: Tensor) -> tuple[Tensor, Tensor]:
        tokens_NHWC = self.transformer(tokens_NCHW.permute(0, 2, 3, 1))
        return self.convolutions(conv_NCHW), tokens_NHWC.permute(0, 3, 1, 2)


class ConViT(nn.ModuleList):
    """The encoder: a list of stages."""

    def __init__(self, config: HcvArrConfig) -> None:
        super().__init__(
            ConViTStage(convolutions(config, i), transformer(config, i), config.branches)
            for i in range(len(config.sides))
        )
        self.config, self.shapes = config, config.shapes

    def branches(self, panels_BPSS: Tensor) -> list[dict[str, Tensor]]:
        """Return each stage's (N, C, H, W) maps, by branch."""
        conv = tokens = as_ink(panels_BPSS)
        stages = []
        for stage in self:
            conv, tokens = stage(conv, tokens)
            maps = {"conv": conv, "vit": tokens}
            stages.append({name: maps[name] for name in self.config.branches})
        return stages

    def forward(self, panels_BPSS: Tensor) -> list[Tensor]:
        """Equation 5: each stage's map is the sum of its branches."""
        return [add_branches(stage) for stage in self.branches(panels_BPSS)]


def add_branches(stage: dict[str, Tensor]) -> Tensor:
    """An ablation has only one branch."""
    first, *others = stage.values()
    return first + others[0].to(first.dtype) if others else first


class Relation(nn.Module):
    """Mix the three pairs of lines, and set the mixes side by side: equation 8.

    A relation of your own needs only a `mix`. `shape` is that of one line: (H, W, C).
    """

    maps = 3

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__()

    def mix(self, a: Tensor, b: Tensor) -> Tensor:
        """A plain mean, which is what ARR comes to at q = 0."""
        return (a + b) / 2

    def forward(self, lines_BLHWC: Tensor) -> Tensor:
        """Return (B, K, H, W, 3C): the mixes of lines 1 and 2, 1 and 3, and 2 and 3."""
        first, second, thirds = lines_BLHWC.split([1, 1, 8], dim=1)
        given = self.mix(first, second).expand_as(thirds)  # once for all candidates
        return torch.cat([given, self.mix(first, thirds), self.mix(second, thirds)], dim=-1)


class ARR(Relation):
    """The attention-based relational reasoner: equations 7 and 8."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__(shape)
        self.q: Tensor = nn.Parameter(torch.randn(shape))

    def mix(self, a: Tensor, b: Tensor) -> Tensor:
        # Equation 7 is a softmax of two, which is a sigmoid of their difference: no overflow.
        return b + torch.sigmoid(self.q.to(a.dtype) * (a - b)) * (a - b)


# The next three stand in for ARR in the ablations.


class RedrawnARR(ARR):
    """ARR as the authors' release runs it: q is small noise, new at every pass, tests included."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__(shape)
        del self.q

    def forward(self, lines_BLHWC: Tensor) -> Tensor:
        self.draw(lines_BLHWC)
        return super().forward(lines_BLHWC)

    def draw(self, lines_BLHWC: Tensor) -> None:
        shape = lines_BLHWC.shape[2:]
        self.q = torch.randn(shape, device=lines_BLHWC.device) * (2 / shape.numel()) ** 0.5


class ScalarAttention(Relation):
    """TSCNN's attention: one weight for a whole line, from its dot product with q."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__(shape)
        # At ARR's scale, a dot product this long would saturate the softmax from the start.
        self.q = nn.Parameter(torch.randn(shape) / math.prod(shape) ** 0.5)

    def mix(self, a: Tensor, b: Tensor) -> Tensor:
        logit = (self.q.to(a.dtype) * (a - b)).sum((-3, -2, -1), keepdim=True)
        return b + torch.sigmoid(logit) * (a - b)


class Dist3(Relation):
    """MRNet's reasoner, equation 6: the sum of the three squared differences."""

    maps = 1

    def forward(self, lines_BLHWC: Tensor) -> Tensor:
        a, b, c = lines_BLHWC.split([1, 1, 8], dim=1)
        return (a - b).square() + (b - c).square() + (c - a).square()


MakeRelation = Callable[[tuple[int, int, int]], Relation]
RELATIONS: dict[str, MakeRelation] = {
    "arr": ARR,
    "scalar": ScalarAttention,
    "dist3": Dist3,
    "redrawn": RedrawnARR,
    "mean": Relation,
}


class LineEncoder(nn.Module):
    """Turn the three maps of each row, and of each column, into one."""

    def __init__(self, width: int, kernel: int, kind: str, columns: bool) -> None:
        super().__init__()
        if kind == "pointwise":
            kernel = 1
            self.shared = conv_bn(3 * width, width, kernel)
        else:
            self.shared = nn.Sequential(
                Conv(3 * width, width, kernel),
                *[ResidualBlock(width, width, kernel=kernel) for _ in range(2)],
            )
        self.directions = nn.ModuleList(
            conv_bn(width, width, kernel, relu=False) for _ in range(1 + columns)
        )
        for direction in self.directions:
            direction.get_submodule("1").register_parameter("bias", None)  # BN without shift

    def forward(self, maps_BPHWC: Tensor) -> list[Tensor]:
        """Return (B, L, H, W, C) for the rows and, if asked for, for the columns."""
        found = []
        for i, direction in enumerate(self.directions):
            stacked = ten_lines(maps_BPHWC, partial(torch.cat, dim=-1), columns=i == 1)
            lines = direction(self.shared(rearrange(stacked, "b l h w c -> (b l) c h w")))
            found.append(rearrange(lines, "(b l) c h w -> b l h w c", l=10))
        return found


class Readout(nn.ModuleList):
    """Turn each candidate's map into a vector. With `contrast`, the candidates' mean is taken
    away before each block."""

    def __init__(self, blocks: list[nn.Module], contrast: bool) -> None:
        super().__init__(blocks)
        self.contrast = contrast

    @classmethod
    def residual(cls, width: int, out: int, deep: bool, contrast: bool) -> "Readout":
        first: nn.Module
        if deep:
            first, last = conv_bn(width, out, 1), ResidualBlock(out, out, kernel=1)
        else:
            first = ResidualBlock(width, 2 * width, stride=2)
            last = ResidualBlock(2 * width, out, stride=2)
        return cls([first, nn.Sequential(last, Reduce("n c h w -> n c", "mean"))], contrast)

    def forward(self, x_BKHWC: Tensor) -> Tensor:
        x = rearrange(x_BKHWC, "b k h w c -> (b k) c h w")
        for block in self:
            if self.contrast:
                x_BK = x.unflatten(0, (-1, 8))
                x = (x_BK - x_BK.mean(1, keepdim=True)).flatten(0, 1)
            x = block(x)
        return x.unflatten(0, (-1, 8))


class Reasoner(nn.Module):
    """From one stage's lines to features of the 8 completed matrices."""

    def __init__(
        self, config: HcvArrConfig, shape: tuple[int, int], deep: bool, make_relation: MakeRelation
    ) -> None:
        """At a `deep` stage the map is small, so the kernels are 1x1 and there are no strides."""
        super().__init__()
        (side, width), out = shape, config.stage_features
        self.lines = LineEncoder(width, 1 if deep else 3, config.lines, config.columns)
        self.arr = make_relation((side, side, width))
        self.fuse = nn.Linear(self.arr.maps * width, width)  # a 1x1 convolution
        if config.readout == "flat":
            flatten = Rearrange("n c h w -> n (h w c)")
            flat = nn.Sequential(flatten, nn.Linear(side * side * width, out), nn.ReLU())
            self.readout = Readout([flat], config.contrast)
        else:
            self.readout = Readout.residual(width, out, deep, config.contrast)

    def forward(self, all_lines: list[Tensor]) -> Tensor:
        rows, *columns = (F.relu(self.fuse(self.arr(lines))) for lines in all_lines)
        return self.readout(sum(columns, rows))  # the sum in equation 9


class GroupLines(nn.Module):
    """Cut each cell into groups of channels. Turn a group's values along a line into a code."""

    def __init__(self, config: HcvArrConfig, width: int, groups: int, code: nn.Module) -> None:
        super().__init__()
        self.groups, self.code = groups, code
        channels = groups * config.group_size
        self.cut = nn.Sequential(nn.Linear(width, channels, bias=False), FeatureNorm(channels))
        start = torch.full((config.code,), COLUMNS_START)
        self.column_scale = nn.Parameter(start) if config.columns else None

    def forward(self, maps_BPHWC: Tensor) -> list[Tensor]:
        """Return (B, L, T, G, C) for the rows and, if asked for, for the columns."""
        groups = rearrange(self.cut(maps_BPHWC), "b p h w (g d) -> b p (h w) g d", g=self.groups)
        join = partial(torch.cat, dim=-1)
        rows = self.code(ten_lines(groups, join))
        if self.column_scale is None:
            return [rows]
        columns = self.code(ten_lines(groups, join, columns=True))
        return [rows, self.column_scale.to(columns.dtype) * columns]


class GroupedReasoner(nn.Module):
    """Like `Reasoner`, but its layers are 1x1 convolutions that all groups and stages share."""

    def __init__(self, lines: GroupLines, arr: Relation, judge: nn.Module, contrast: bool) -> None:
        super().__init__()
        self.lines, self.arr, self.judge, self.contrast = lines, arr, judge, contrast

    def forward(self, all_lines: list[Tensor]) -> Tensor:
        rows, *columns = (self.arr(lines) for lines in all_lines)
        mixes_BKTGC = sum(columns, rows)  # the sum in equation 9
        if self.contrast:
            mixes_BKTGC = mixes_BKTGC - mixes_BKTGC.mean(1, keepdim=True)
        return F.hardswish(self.judge(mixes_BKTGC)).mean((2, 3))


def grouped_reasoners(
    config: HcvArrConfig, shapes: Sequence[tuple[int, int]], make_relation: MakeRelation
) -> list[GroupedReasoner]:
    """The last of `groups` also holds for any further stages."""
    counts = [config.groups[min(i, len(config.groups) - 1)] for i in range(len(shapes))]
    sizes = list(zip(shapes, counts, strict=True))
    relations = [make_relation((side * side, groups, config.code)) for (side, _), groups in sizes]
    code = mlp(3 * config.group_size, config.stage_features, config.code, activation=nn.Hardswish)
    judge = nn.Linear(relations[0].maps * config.code, config.stage_features)
    start_on_differences(relations, code[-1], judge)
    return [
        GroupedReasoner(GroupLines(config, width, groups, code), relation, judge, config.contrast)
        for ((_, width), groups), relation in zip(sizes, relations, strict=True)
    ]


@torch.no_grad()
def start_on_differences(relations: Sequence[Relation], code: Any, judge: nn.Linear) -> None:
    """Choose first values under which the judge sees only how lines differ, whatever relates them.

    For ARR, each channel of the code starts as one of a pair, with q near +8 and -8. The pair's
    mixes are a maximum and a minimum, and the judge reads the one less the other. For any other
    three mixes, it reads each less their mean. DIST3 gives differences as it is.
    """
    if all(type(relation) is ARR for relation in relations):
        half = code.out_features // 2
        code.weight[half:], code.bias[half:] = code.weight[:half], code.bias[:half]
        for relation in relations:
            relation.get_parameter("q").add_(torch.tensor([Q_START] * half + [-Q_START] * half))
        gaps = torch.empty(judge.out_features, half).uniform_(-1, 1) / code.out_features**0.5
        judge.weight.copy_(torch.cat([gaps, -gaps] * 3, dim=1))
    elif relations[0].maps == 3:
        by_mix = judge.weight.unflatten(1, (3, -1))
        by_mix -= by_mix.mean(1, keepdim=True)


def head(widths: Sequence[int], dropout: float) -> nn.Sequential:
    """The MLP of equation 9, without its last layer."""
    layers = nn.Sequential()
    for a, b in pairwise(widths):
        if len(layers):
            layers.append(nn.Dropout(dropout))
        layers.extend([nn.Linear(a, b, bias=False), nn.BatchNorm1d(b), nn.ReLU()])
    return layers


def unit_rows(rows_BLHWC: Tensor) -> Tensor:
    """Return (B, L, D) vectors of length 1 for the row loss, in which all cells weigh the same."""
    cells = rows_BLHWC.shape[2:4].numel()
    squares = (rows_BLHWC * rows_BLHWC).sum(-1, keepdim=True)
    return (rows_BLHWC * (cells * squares + 1e-8).rsqrt()).flatten(2)


class StagedSolver(Solver):
    """An encoder of several stages, and all that a solver offers once it can `reason` on them."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        self.image_size, self.compares_candidates = config.image_size, config.contrast
        encoder: Any = self.make_encoder()
        self.stages, self.shapes = encoder, encoder.shapes
        side, width = self.shapes[-1]
        self.panel_feature_size = side * side * width
        if not any(isinstance(module, WindowBlock) for module in self.stages.modules()):
            self.attention_map = None  # type: ignore[assignment]

    def make_encoder(self) -> nn.Module:
        """Return a module from the panels to a list of (N, C, H, W) maps, one for each stage.

        Its `shapes` lists their sides and channels.
        """
        raise NotImplementedError

    def make_relation(self, shape: tuple[int, int, int]) -> Relation:
        """Return what relates one stage's lines, each of which is a map of this shape."""
        return RELATIONS[self.config.reasoner](shape)

    def encode(self, panels_BPSS: Tensor) -> list[Tensor]:
        """Return each stage's (B, P, H, W, C) maps."""
        return [rearrange(x, "(b p) c h w -> b p h w c", p=16) for x in self.stages(panels_BPSS)]

    def reason(self, maps: list[Tensor]) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Return (B, K) scores, the (B, K, D) last hidden layer, and each stage's rows."""
        raise NotImplementedError

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        maps = self.encode(panels_BPSS)
        scores_BK, features_BKD, _ = self.reason(maps)
        return scores_BK, features_BKD, maps[-1].flatten(2)

    def scores_and_rows(self, panels_BPSS: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the scores, and each stage's (B, L, D) rows of length 1.

        Each stage has a row loss of its own. Under a joint one, the last stage learns the large
        shapes, and the first, which must read the small ones, loses its easiest examples.
        """
        scores_BK, _, rows = self.reason(self.encode(panels_BPSS))
        return scores_BK, [unit_rows(x) for x in rows]

    def attention_map(self, panels_BPSS: Tensor) -> Tensor:
        """Return (B, P, H, W): the attention each place receives, averaged over all blocks."""
        return attention_received(self.stages, panels_BPSS)


class HcvArr(StagedSolver):
    """To try a part of your own, override `make_encoder` or `make_relation`."""

    Config = HcvArrConfig
    title = "HCV-ARR"

    def __init__(self, config: HcvArrConfig) -> None:
        super().__init__(config)
        self.reasoners: Any = nn.ModuleList()
        if config.lines == "grouped":
            self.reasoners.extend(grouped_reasoners(config, self.shapes, self.make_relation))
        else:
            for stage, shape in enumerate(self.shapes):
                self.reasoners.append(Reasoner(config, shape, stage >= 2, self.make_relation))
        self.mlp = head([config.stage_features * len(self.shapes), *config.hidden], config.dropout)
        self.feature_size = config.hidden[-1]
        self.score = nn.Linear(self.feature_size, 1)

    def make_encoder(self) -> nn.Module:
        return ConViT(self.config)

    def reason(self, maps: list[Tensor]) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Equation 9: one MLP over all stages."""
        lines = [reasoner.lines(x) for reasoner, x in zip(self.reasoners, maps, strict=True)]
        joined_BKD = torch.cat([r(x) for r, x in zip(self.reasoners, lines, strict=True)], dim=-1)
        features_BKD = self.mlp(joined_BKD.flatten(0, 1)).unflatten(0, (-1, 8))
        return self.score(features_BKD).squeeze(-1), features_BKD, [own[0] for own in lines]
