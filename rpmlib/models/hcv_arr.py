"""HCV-ARR: He, Zhang, Ren, Bai and Jiang, "Hierarchical ConViT with Attention-Based Relational
Reasoner for Visual Analogical Reasoning", AAAI 2023.

An encoder with a convolutional and a transformer branch sees each panel at three scales. At each
scale, a reasoner mixes every pair of rows (and of columns) element by element, with weights that
come from a learned kernel q. An MLP scores each candidate from all scales.

The defaults are the sizes of the authors' release. Where it departs from the paper, we follow the
paper: q is learned, tokens return to their places on the map, and each stage adds its own
transformer's output. Windows are 5 wide, not 7, and so tile every map without padding.

`compact` swaps the stages and the reasoner for the thinner ones of hcv_arr_compact.py.

Axes: B puzzles, P 16 panels, L 10 lines (rows or columns), K 8 candidates, N = B * P,
C channels, H and W map sides, S panel side, D features.
"""

from functools import partial
from itertools import pairwise
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from einops import rearrange, reduce
from einops.layers.torch import Rearrange, Reduce
from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.models.blocks import (
    CHECKED,
    Conv,
    Outputs,
    Rate,
    ResidualBlock,
    Solver,
    TransformerBlock,
    as_ink,
    conv_bn,
    recorded_attention,
    ten_lines,
)
from rpmlib.models.hcv_arr_compact import VERDICT, CompactStage, Vote, compact_reasoners
from rpmlib.models.relations import RELATIONS
from rpmlib.models.windows import WindowBlock

Widths = Annotated[tuple[Annotated[int, Field(ge=2)], ...], Field(min_length=1)]
Counts = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
_ONLY_COMPACT = ("cells", "objects", "panel_groups", "group_size")
_ONLY_PAPER = (
    "lines",
    "readout",
    "stage_features",
    "hidden",
    "dropout",
    "channel_dropout",
    "drop_path",
)


@dataclass(frozen=True, config=CHECKED)
class HcvArrConfig:
    image_size: PositiveInt = 80
    patch: Annotated[int, Field(ge=2, multiple_of=2)] = 4  # pixels to a cell of the first map
    widths: Widths = (64, 128, 256)  # channels of each stage; each halves the map
    blocks: PositiveInt = 2  # transformer blocks a stage
    head_width: PositiveInt = 16
    window: Annotated[int, Field(ge=2)] = 5
    mlp_ratio: PositiveInt = 4
    columns: bool = True  # reason along columns as well as rows
    lines: Literal["residual", "pointwise"] = "residual"  # pointwise: two 1x1 convolutions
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
    # The compact form, and the options that only it has.
    compact: bool = False
    cells: Annotated[int, Field(ge=2)] = 6  # across the first map; panels are resampled to fit
    objects: Counts = (6, 2)  # attention pools, of the first stage and of those after it
    panel_groups: PositiveInt = 12  # groups that see the whole of the last map
    group_size: PositiveInt = 2

    def __post_init__(self) -> None:
        for name in _ONLY_PAPER if self.compact else _ONLY_COMPACT:
            if getattr(self, name) != getattr(type(self), name):
                raise ValueError(f"{name} has no effect unless compact is {not self.compact}")
        if self.compact and 1 in self.sides[:-1]:
            raise ValueError(f"cells {self.cells} is too few for {len(self.sides)} stages")
        if self.stages and self.stages > len(self.widths):
            raise ValueError(f"stages {self.stages} is more than there are widths, {self.widths}")
        cell = self.patch * 2 ** (len(self.widths) - 1)
        if not self.compact and self.image_size % cell:
            raise ValueError(
                f"image_size {self.image_size} is no multiple of {cell}, the last stage's cell"
            )
        if self.sides[0] < 2:
            raise ValueError(
                f"patch {self.patch} leaves only one patch in {self.image_size} pixels"
            )
        if any(side > self.window and side % self.window for side in self.sides):
            raise ValueError(f"window {self.window} does not tile maps of sides {self.sides}")
        if not self.compact and any(width % self.head_width for width in self.widths):
            raise ValueError(f"head_width {self.head_width} does not divide widths {self.widths}")

    @property
    def sides(self) -> list[int]:
        stages = range(self.stages or len(self.widths))
        if self.compact:  # a side that cannot be halved is merged whole
            return [1 if self.cells % 2**i else self.cells // 2**i for i in stages]
        return [self.image_size // self.patch // 2**i for i in stages]


class ConViTStage(nn.Module):
    """One stage of both branches. Each runs on from its own output at the stage before."""

    def __init__(self, config: HcvArrConfig, stage: int) -> None:
        super().__init__()
        before, width = (1, *config.widths)[stage : stage + 2]
        p = config.patch if stage == 0 else 2
        kernel, strides = (max(7, p - 1), (p // 2, 2)) if stage == 0 else (3, (2, 1))
        second_kernel = 3
        if config.sides[stage] == 1:  # wider kernels would see only padding
            kernel, second_kernel = 2, 1
        convolutions = nn.Sequential(
            conv_bn(before, width // 2, kernel, strides[0]),
            nn.Dropout2d(config.channel_dropout),
            conv_bn(width // 2, width, second_kernel, strides[1]),
        )
        rates = torch.linspace(
            0, config.drop_path, config.blocks * len(config.widths), device="cpu"
        )
        own_rates = rates.view(-1, config.blocks)[stage].tolist()
        side, blocks = config.sides[stage], list[nn.Module]()
        for i, rate in enumerate(own_rates):
            heads = width // config.head_width if side > 1 else None
            block = TransformerBlock(width, heads, config.mlp_ratio, rate)
            blocks.append(WindowBlock(block, side, config.window, i % 2 == 1) if heads else block)
        transformer = nn.Sequential(
            Rearrange("n (h i) (w j) c -> n h w (i j c)", i=p, j=p),  # split or merge patches
            nn.Linear(p * p * before, width),
            nn.LayerNorm(width),
            *blocks,
        )
        self.convolutions = nn.Identity() if config.encoder == "vit" else convolutions
        self.transformer = nn.Identity() if config.encoder == "conv" else transformer

    def forward(self, conv_NCHW: Tensor, tokens_NCHW: Tensor) -> tuple[Tensor, Tensor]:
        tokens_NHWC = self.transformer(tokens_NCHW.permute(0, 2, 3, 1))  # equation 4
        return self.convolutions(conv_NCHW), tokens_NHWC.permute(0, 3, 1, 2)  # equation 3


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

    def __init__(self, config: HcvArrConfig, stage: int) -> None:
        super().__init__()
        width, side, out = config.widths[stage], config.sides[stage], config.stage_features
        deep = stage >= 2  # the map is small by now: 1x1 kernels and no strides
        self.lines = LineEncoder(width, 1 if deep else 3, config.lines, config.columns)
        self.arr = RELATIONS[config.reasoner]((side, side, width))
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


class HcvArr(Solver):
    Config = HcvArrConfig
    title = "HCV-ARR"

    def __init__(self, config: HcvArrConfig) -> None:
        super().__init__()
        self.config = config
        self.image_size = config.image_size
        self.panel_feature_size = config.sides[-1] ** 2 * config.widths[len(config.sides) - 1]
        self.compares_candidates = config.contrast
        if config.encoder == "conv":
            self.attention_map = None  # type: ignore[assignment]
        self.mlp = nn.Sequential()
        stages = range(len(config.sides))
        if config.compact:
            self.stages = nn.ModuleList(CompactStage(config, stage) for stage in stages)
            reasoners = compact_reasoners(config)
            self.reasoners: Any = nn.ModuleList(reasoners)
            self.feature_size = VERDICT * sum(r.lines.groups for r in reasoners)
            self.score: nn.Module = Vote()
            return
        self.stages = nn.ModuleList(ConViTStage(config, stage) for stage in stages)
        self.reasoners = nn.ModuleList(Reasoner(config, stage) for stage in stages)
        for a, b in pairwise((config.stage_features * len(stages), *config.hidden)):
            if len(self.mlp):
                self.mlp.append(nn.Dropout(config.dropout))
            self.mlp.extend([nn.Linear(a, b, bias=False), nn.BatchNorm1d(b), nn.ReLU()])
        self.feature_size = config.hidden[-1]
        self.score = nn.Linear(self.feature_size, 1)

    def branches(self, panels_BPSS: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return each stage's convolution and transformer maps, both (N, C, H, W)."""
        if self.config.compact:
            size = self.config.cells * self.config.patch
            panels_BPSS = F.interpolate(panels_BPSS, size, mode="bilinear")
        conv = tokens = as_ink(panels_BPSS)
        found = []
        for stage in self.stages:
            conv, tokens = stage(conv, tokens)
            found.append((conv, tokens))
        return found

    def encode(self, panels_BPSS: Tensor) -> list[Tensor]:
        """Equation 5: return each stage's (B, P, H, W, C) maps, the sum of its branches."""
        found = []
        for conv, tokens in self.branches(panels_BPSS):
            if self.config.encoder == "both":
                maps = conv + tokens.to(conv.dtype)
            else:
                maps = conv if self.config.encoder == "conv" else tokens
            found.append(rearrange(maps, "(b p) c h w -> b p h w c", p=16))
        return found

    def reason(self, maps: list[Tensor]) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Equation 9: return (B, K) scores, the (B, K, D) last hidden layer, each stage's rows."""
        lines = [reasoner.lines(x) for reasoner, x in zip(self.reasoners, maps, strict=True)]
        joined_BKD = torch.cat([r(x) for r, x in zip(self.reasoners, lines, strict=True)], dim=-1)
        features_BKD = self.mlp(joined_BKD.flatten(0, 1)).unflatten(0, (-1, 8))
        return self.score(features_BKD).squeeze(-1), features_BKD, [own[0] for own in lines]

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
        lengths = [x.shape[2:4].numel() * (x * x).sum(-1, keepdim=True) + 1e-8 for x in rows]
        return scores_BK, [(x * n.rsqrt()).flatten(2) for x, n in zip(rows, lengths, strict=True)]

    def attention_map(self, panels_BPSS: Tensor) -> Tensor:
        """Return (B, P, H, W): the attention each place receives, averaged over all blocks."""
        with recorded_attention(self) as weights:
            self.branches(panels_BPSS)
        blocks = [module for module in self.modules() if isinstance(module, WindowBlock)]
        received = [
            block.to_map(reduce(w, "n g a query key -> n g key 1", "mean") * w.shape[-1])
            for block, w in zip(blocks, weights, strict=True)
        ]
        maps = [F.interpolate(x.permute(0, 3, 1, 2), self.config.sides[0]) for x in received]
        return torch.cat(maps, dim=1).mean(1).unflatten(0, (-1, 16))
