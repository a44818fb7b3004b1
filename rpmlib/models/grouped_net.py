"""GroupedNet: a small solver that shares its weights wherever the puzzles repeat themselves.

One network reads the shape in every window of a panel. Attention pools the windows into a few
objects, whose features are cut into groups; further groups say which windows are filled. One
reasoner, shared by all groups, turns a group's values along a row into a code, and compares the
three rows' codes. Sharing a reasoner among groups is SCL's idea (Wu, Dong, Grosse and Ba, 2020).

Axes: B puzzles, P 16 panels, N = B * P, K 8 candidates, L 10 rows, W windows, O objects,
G groups, S panel side, C channels, D features.
"""

from functools import partial
from typing import Annotated, Literal

import numpy as np
import torch
from einops import rearrange, reduce
from einops.layers.torch import Rearrange
from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED
from rpmlib.models.batch_norm import FeatureNorm
from rpmlib.models.blocks import Outputs, Solver, as_ink, dense, mlp, ten_lines
from rpmlib.models.rings import WINDOWS, Rings, polar


@dataclass(frozen=True, config=CHECKED)
class GroupedNetConfig:
    image_size: PositiveInt = 80
    encoder: Literal["rings", "patches"] = "rings"  # patches: all learned, and knows no places
    rings: Annotated[int, Field(ge=2)] = 10
    harmonics: PositiveInt = 6
    width: PositiveInt = 48  # features of a window, or of a patch
    objects: PositiveInt = 4
    object_groups: PositiveInt = 4  # groups an object
    place_features: PositiveInt = 8  # what each window tells the place groups
    place_groups: PositiveInt = 12
    group_size: PositiveInt = 6
    reasoner_width: PositiveInt = 64
    row_features: PositiveInt = 32
    verdict_features: PositiveInt = 8  # what each group tells the last layer
    hidden: PositiveInt = 256

    def __post_init__(self) -> None:
        if self.image_size not in (40, 80, 160):
            raise ValueError(f"image_size {self.image_size} is not 40, 80 or 160")

    @property
    def groups(self) -> int:
        return self.objects * self.object_groups + self.place_groups


class RingEncoder(nn.Module):
    def __init__(self, config: GroupedNetConfig) -> None:
        super().__init__()
        width, rings = config.width, Rings(config.image_size, config.rings, config.harmonics)
        self.feature_size = len(WINDOWS) * width
        self.read = nn.Sequential(
            rings,
            FeatureNorm(rings.feature_size, affine=False),
            nn.Linear(rings.feature_size, 2 * width),
            nn.ReLU(inplace=True),
            dense(2 * width, width),
        )
        self.keys = nn.Linear(width, config.objects, bias=False)
        self.where = nn.Parameter(torch.zeros(len(WINDOWS), config.objects))
        self.looks = nn.Linear(width, config.object_groups * config.group_size, bias=False)
        self.places = nn.Sequential(
            nn.Linear(width, config.place_features, bias=False),
            nn.Flatten(),
            nn.Linear(
                len(WINDOWS) * config.place_features,
                config.place_groups * config.group_size,
                bias=False,
            ),
        )

    def attention(self, x_NWC: Tensor) -> Tensor:
        """Return (N, O, W). An object is a mean over windows, so their number does not alter it."""
        return (self.keys(x_NWC) + self.where).mT.softmax(-1).to(x_NWC.dtype)

    def forward(self, x_NWC: Tensor) -> Tensor:
        objects_NOC = self.attention(x_NWC) @ x_NWC
        return torch.cat([self.looks(objects_NOC).flatten(1), self.places(x_NWC)], dim=1)


class PatchEncoder(nn.Module):
    """Two layers over an 8 by 8 grid of patches, and one over the whole panel."""

    def __init__(self, config: GroupedNetConfig) -> None:
        super().__init__()
        width = config.width
        self.feature_size = 16 * 3 * width
        self.read = nn.Sequential(
            Rearrange("n (h a i) (w b j) -> n (h w) (a b) (i j)", h=4, w=4, a=2, b=2),
            dense((config.image_size // 8) ** 2, width),
            nn.Flatten(2),
            dense(4 * width, 3 * width),
        )
        self.whole = dense(self.feature_size, config.hidden)
        self.out = nn.Linear(config.hidden, config.groups * config.group_size, bias=False)

    def forward(self, x_NWC: Tensor) -> Tensor:
        return self.out(self.whole(x_NWC.flatten(1)))


class GroupReasoner(nn.Module):
    """The same small network for every group."""

    def __init__(self, config: GroupedNetConfig) -> None:
        super().__init__()
        self.row = mlp(3 * config.group_size, config.reasoner_width, config.row_features)
        self.compare = mlp(2 * config.row_features, config.reasoner_width, config.verdict_features)

    def forward(self, groups_BPGD: Tensor) -> Tensor:
        """Return (B, K, G, D). The codes' sum says what the rule is; their gaps, if it holds."""
        codes_BLGD = self.row(ten_lines(groups_BPGD, partial(torch.cat, dim=-1)))
        a, b, c = codes_BLGD.split([1, 1, 8], dim=1)
        gaps = (a - b).abs() + (a - c).abs() + (b - c).abs()
        return self.compare(torch.cat([a + b + c, gaps], dim=-1))


class GroupedNet(Solver):
    Config = GroupedNetConfig
    title = "GroupedNet"

    def __init__(self, config: GroupedNetConfig) -> None:
        super().__init__()
        self.config = config
        self.image_size, self.feature_size = config.image_size, config.hidden
        self.encoder = RingEncoder(config) if config.encoder == "rings" else PatchEncoder(config)
        self.panel_feature_size = self.encoder.feature_size
        if config.encoder != "rings":
            self.attention_map = None  # type: ignore[assignment]
        self.norm = FeatureNorm(config.groups * config.group_size)
        self.reasoner = GroupReasoner(config)
        self.hidden = nn.Sequential(
            nn.Linear(config.groups * config.verdict_features, config.hidden, bias=False),
            nn.LayerNorm(config.hidden),
            nn.ReLU(),
        )
        self.score = nn.Linear(config.hidden, 1)

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        """Return (B, K) scores, the (B, K, D) last hidden layer, and (B, P, D) of each panel."""
        parts_NWC = self.encoder.read(as_ink(panels_BPSS)[:, 0])
        groups_BPGD = rearrange(
            self.norm(self.encoder(parts_NWC)), "(b p) (g d) -> b p g d", p=16, g=self.config.groups
        )
        features_BKD = self.hidden(self.reasoner(groups_BPGD).flatten(2))
        panels_BPD = rearrange(parts_NWC, "(b p) w c -> b p (w c)", p=16)
        return self.score(features_BKD).squeeze(-1), features_BKD, panels_BPD

    def attention_map(self, panels_BPSS: Tensor) -> Tensor:
        """Return (B, P, 40, 40): each window's share of the attention, spread over its disc."""
        assert isinstance(self.encoder, RingEncoder)
        weights_NOW = self.encoder.attention(self.encoder.read(as_ink(panels_BPSS)[:, 0]))
        discs = np.stack([polar(window)[1] < 1 for window in WINDOWS])
        discs_WHW = reduce(weights_NOW.new_tensor(discs), "n (h 4) (w 4) -> n h w", "mean")
        return torch.tensordot(weights_NOW.mean(1), discs_WHW, 1).unflatten(0, (-1, 16))
