"""HCV-ARR: He, Zhang, Ren, Bai and Jiang, "Hierarchical ConViT with Attention-Based Relational
Reasoner for Visual Analogical Reasoning", AAAI 2023.

An encoder with a convolutional and a transformer branch sees each panel at three scales. At each
scale, a reasoner mixes every pair of rows (and of columns) element by element, with weights that
come from a learned kernel q. An MLP scores each candidate from all scales.

The sizes are those of the authors' release. Where it departs from the paper, we follow the paper:
q is learned, tokens return to their places on the map, and each stage adds its own transformer's
output. Windows are 5 wide, not 7, and so tile every map without padding.

ARR itself is in relations.py, beside the reasoners that it is compared with. The option `compact`
swaps the other parts for those of hcv_arr_compact.py.

Axes: B puzzles, P 16 panels, L 10 lines (rows or columns), K 8 candidates, N = B * P,
C channels, H and W map sides, S panel side, D features.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from einops import rearrange, reduce
from einops.layers.torch import Rearrange, Reduce
from torch import Tensor, nn

from rpmlib.models import hcv_arr_compact as compact
from rpmlib.models.blocks import (
    Conv,
    Outputs,
    ResidualBlock,
    Solver,
    TransformerBlock,
    Vote,
    as_ink,
    conv_bn,
    recorded_attention,
    ten_lines,
)
from rpmlib.models.hcv_arr_config import HcvArrConfig
from rpmlib.models.relations import RELATIONS, MakeRelation, Relation
from rpmlib.models.windows import WindowBlock


def convolutions(config: HcvArrConfig, stage: int) -> nn.Module:
    """Equation 3: two convolutions, which together reduce the map to this stage's size."""
    before, width = (1, *config.widths)[stage : stage + 2]
    if config.sides[stage] == 1:  # wider kernels would see only padding
        kernels, strides = (2, 1), (2, 1)
    elif stage == 0:
        kernels, strides = (max(7, config.patch - 1), 3), (config.patch // 2, 2)
    else:
        kernels, strides = (3, 3), (2, 1)
    return nn.Sequential(
        conv_bn(before, width // 2, kernels[0], strides[0]),
        nn.Dropout2d(config.channel_dropout),
        conv_bn(width // 2, width, kernels[1], strides[1]),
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
    return nn.Sequential(
        Rearrange("n (h i) (w j) c -> n h w (i j c)", i=p, j=p),
        nn.Linear(p * p * before, width),
        nn.LayerNorm(width),
        *blocks,
    )


class ConViTStage(nn.Module):
    """One stage of both branches. Each runs on from its own output at the stage before."""

    def __init__(self, config: HcvArrConfig, stage: int) -> None:
        super().__init__()
        if config.compact:
            conv, vit = compact.thin_branches(config, stage)
        else:
            conv, vit = convolutions(config, stage), transformer(config, stage)
        self.convolutions = conv if "conv" in config.branches else nn.Identity()
        self.transformer = vit if "vit" in config.branches else nn.Identity()

    def forward(self, conv_NCHW: Tensor, tokens_NCHW: Tensor) -> tuple[Tensor, Tensor]:
        tokens_NHWC = self.transformer(tokens_NCHW.permute(0, 2, 3, 1))
        return self.convolutions(conv_NCHW), tokens_NHWC.permute(0, 3, 1, 2)


class ConViT(nn.ModuleList):
    """The encoder: a list of stages."""

    def __init__(self, config: HcvArrConfig) -> None:
        super().__init__(ConViTStage(config, stage) for stage in range(len(config.sides)))
        self.config, self.shapes = config, config.shapes

    def branches(self, panels_BPSS: Tensor) -> list[dict[str, Tensor]]:
        """Return each stage's (N, C, H, W) maps, by branch."""
        if self.config.compact:
            size = self.config.cells * self.config.patch
            panels_BPSS = F.interpolate(panels_BPSS, size, mode="bilinear")
        conv = tokens = as_ink(panels_BPSS)
        stages = []
        for stage in self:
            conv, tokens = stage(conv, tokens)
            maps = {"conv": conv, "vit": tokens}
            stages.append({name: maps[name] for name in self.config.branches})
        return stages

    def forward(self, panels_BPSS: Tensor) -> list[Tensor]:
        """Equation 5: each stage's map is the sum of its branches."""
        return [compact.add_branches(stage) for stage in self.branches(panels_BPSS)]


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


def head(widths: Sequence[int], dropout: float) -> nn.Sequential:
    """The MLP of equation 9, without its last layer."""
    layers = nn.Sequential()
    for a, b in pairwise(widths):
        if len(layers):
            layers.append(nn.Dropout(dropout))
        layers.extend([nn.Linear(a, b, bias=False), nn.BatchNorm1d(b), nn.ReLU()])
    return layers


class HcvArr(Solver):
    """To try a part of your own, override `make_encoder` or `make_relation`."""

    Config = HcvArrConfig
    title = "HCV-ARR"

    def __init__(self, config: HcvArrConfig) -> None:
        super().__init__()
        self.config = config
        self.image_size, self.compares_candidates = config.image_size, config.contrast
        encoder: Any = self.make_encoder()
        self.stages, shapes = encoder, encoder.shapes
        self.panel_feature_size = shapes[-1][0] ** 2 * shapes[-1][1]
        self.reasoners: Any
        if config.compact:
            reasoners = compact.compact_reasoners(config, shapes, self.make_relation)
            self.reasoners, self.mlp = nn.ModuleList(reasoners), nn.Sequential()
            self.feature_size = compact.VERDICT * sum(r.lines.groups for r in reasoners)
        else:
            self.reasoners = nn.ModuleList(
                Reasoner(config, shape, stage >= 2, self.make_relation)
                for stage, shape in enumerate(shapes)
            )
            self.mlp = head([config.stage_features * len(shapes), *config.hidden], config.dropout)
            self.feature_size = config.hidden[-1]
        self.score = Vote(compact.VERDICT) if config.compact else nn.Linear(self.feature_size, 1)
        if not any(isinstance(module, WindowBlock) for module in self.stages.modules()):
            self.attention_map = None  # type: ignore[assignment]

    def make_encoder(self) -> nn.Module:
        """Return a module from the panels to a list of (N, C, H, W) maps, one for each stage.

        Its `shapes` lists their sides and channels.
        """
        return compact.SteerableConViT(self.config) if self.config.filters else ConViT(self.config)

    def make_relation(self, shape: tuple[int, int, int]) -> Relation:
        """Return what relates one stage's lines, each of which is a map of this shape."""
        return RELATIONS[self.config.reasoner](shape)

    def encode(self, panels_BPSS: Tensor) -> list[Tensor]:
        """Return each stage's (B, P, H, W, C) maps."""
        return [rearrange(x, "(b p) c h w -> b p h w c", p=16) for x in self.stages(panels_BPSS)]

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
            self.stages(panels_BPSS)
        blocks = [module for module in self.modules() if isinstance(module, WindowBlock)]
        received = [
            block.to_map(reduce(w, "n g a query key -> n g key 1", "mean") * w.shape[-1])
            for block, w in zip(blocks, weights, strict=True)
        ]
        maps = [F.interpolate(x.permute(0, 3, 1, 2), blocks[0].side) for x in received]
        return torch.cat(maps, dim=1).mean(1).unflatten(0, (-1, 16))
