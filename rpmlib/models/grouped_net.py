"""GroupedNet: a small solver that shares its weights wherever the puzzles repeat themselves.

An aligner undoes shifts and scalings. One network then reads the shape in every window of a panel.
Attention pools the windows into a few objects, whose features are cut into groups; further groups
say which windows are filled. One reasoner, shared by all groups, turns a group's values along a
row into a code, and compares the three rows' codes. Sharing a reasoner among groups is SCL's idea
(Wu, Dong, Grosse and Ba, 2020).

Axes: B puzzles, P 16 panels, N = B * P, K 8 candidates, L 10 rows, W windows, O objects,
G groups, S panel side, C channels, D features.
"""

from functools import partial
from typing import Annotated, Any, Literal

import torch
from einops import rearrange
from einops.layers.torch import Rearrange
from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED
from rpmlib.models.alignment import Aligner, WithLoss
from rpmlib.models.batch_norm import FeatureNorm
from rpmlib.models.blocks import Outputs, Solver, Vote, as_ink, dense, mlp, ten_lines
from rpmlib.models.crops import FoundWindows, as_discs
from rpmlib.models.rings import WINDOWS, Rings
from rpmlib.models.steerable import SteerableFilters

_OF_CROPS = (
    "encoder",
    "aligner",
    "object_groups",
    "place_features",
    "place_groups",
    "group_size",
    "reasoner_width",
    "verdict_features",
)


@dataclass(frozen=True, config=CHECKED)
class GroupedNetConfig:
    image_size: PositiveInt = 80
    encoder: Literal["rings", "patches", "crops"] = "rings"  # only rings is told RAVEN's slots
    windows: PositiveInt = 24  # of crops, as is the next
    filters: PositiveInt = 12
    aligner: Annotated[int, Field(ge=0, multiple_of=2)] = 0  # its width; 0 leaves it out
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
    vote: bool = False  # add up the groups' verdicts, in place of the hidden layer
    hidden: PositiveInt = 256

    def __post_init__(self) -> None:
        if self.image_size not in (40, 80, 160):
            raise ValueError(f"image_size {self.image_size} is not 40, 80 or 160")

    @staticmethod
    def unused_options(given: dict[str, Any]) -> tuple[str, ...]:
        """The presets' sizes are those of crops. Options that choose another encoder drop them."""
        implied = "rings" if given.keys() & {"rings", "harmonics"} else "crops"
        return () if given.get("encoder", implied) == "crops" else _OF_CROPS

    @property
    def groups(self) -> int:
        return self.objects * self.object_groups + self.place_groups


class WindowEncoder(nn.Module):
    """`read` describes each window of a panel. This turns the descriptions into groups."""

    def __init__(self, config: GroupedNetConfig, read: nn.Module, windows: int) -> None:
        super().__init__()
        width = config.width
        self.read, self.feature_size = read, windows * width
        self.keys = nn.Linear(width, config.objects, bias=False)
        self.where = nn.Parameter(torch.zeros(windows, config.objects))
        self.looks = nn.Linear(width, config.object_groups * config.group_size, bias=False)
        self.places = nn.Sequential(
            nn.Linear(width, config.place_features, bias=False),
            nn.Flatten(),
            nn.Linear(
                windows * config.place_features,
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


class RingEncoder(WindowEncoder):
    def __init__(self, config: GroupedNetConfig) -> None:
        width, rings = config.width, Rings(config.image_size, config.rings, config.harmonics)
        read = nn.Sequential(
            rings,
            FeatureNorm(rings.feature_size, affine=False),
            nn.Linear(rings.feature_size, 2 * width),
            nn.ReLU(inplace=True),
            dense(2 * width, width),
        )
        super().__init__(config, read, len(WINDOWS))

    @property
    def circles(self) -> Tensor:
        return self.where.new_tensor(WINDOWS) * self.where.new_tensor([1, 1, 0.5])


class CropEncoder(WindowEncoder):
    def __init__(self, config: GroupedNetConfig) -> None:
        windows = FoundWindows(config.windows)
        read = nn.Sequential(windows, SteerableFilters(config.filters, config.width))
        super().__init__(config, read, config.windows)

    @property
    def circles(self) -> Tensor:
        return self.read.get_buffer("0.circles")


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


ENCODERS = {"crops": CropEncoder, "rings": RingEncoder, "patches": PatchEncoder}


class GroupedNet(Solver):
    Config = GroupedNetConfig
    title = "GroupedNet"

    def __init__(self, config: GroupedNetConfig) -> None:
        super().__init__()
        self.config = config
        self.image_size = config.image_size
        self.encoder: Any = ENCODERS[config.encoder](config)
        self.panel_feature_size = self.encoder.feature_size
        if config.encoder == "patches":
            self.attention_map = None  # type: ignore[assignment]
        self.norm = FeatureNorm(config.groups * config.group_size)
        self.reasoner = GroupReasoner(config)
        verdicts = config.groups * config.verdict_features
        self.feature_size = verdicts if config.vote else config.hidden
        self.hidden = nn.Sequential()
        if not config.vote:
            linear = nn.Linear(verdicts, config.hidden, bias=False)
            self.hidden.extend([linear, nn.LayerNorm(config.hidden), nn.ReLU()])
        self.score = Vote(config.verdict_features) if config.vote else nn.Linear(config.hidden, 1)
        self.aligner = Aligner(config.image_size, config.aligner) if config.aligner else None

    def before_training(self, panels_BPSS: Tensor) -> None:
        """Training calls this once, with some training puzzles, before its first step."""
        if self.config.encoder == "crops":
            self.encoder.read[0].place(as_ink(panels_BPSS)[:, 0])

    def read(self, panels_BPSS: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return (N, W, C), what lies in each window of each panel, and any aligner's loss."""
        if self.training and self.config.encoder == "crops" and not self.encoder.read[0].placed:
            self.before_training(panels_BPSS)  # in a loop of one's own
        ink_BPSS, loss = as_ink(panels_BPSS).view_as(panels_BPSS), None
        if self.aligner:
            ink_BPSS, loss = self.aligner(ink_BPSS)
        return self.encoder.read(ink_BPSS.flatten(0, 1)), loss

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        """Return (B, K) scores, the (B, K, D) last hidden layer, and (B, P, D) of each panel."""
        parts_NWC, loss = self.read(panels_BPSS)
        groups_BPGD = rearrange(
            self.norm(self.encoder(parts_NWC)), "(b p) (g d) -> b p g d", p=16, g=self.config.groups
        )
        features_BKD = self.hidden(self.reasoner(groups_BPGD).flatten(2))
        panels_BPD = rearrange(parts_NWC, "(b p) w c -> b p (w c)", p=16)
        scores_BK = self.score(features_BKD).squeeze(-1)
        if loss is not None:
            scores_BK = WithLoss.apply(scores_BK, loss)
        return scores_BK, features_BKD, panels_BPD

    def attention_map(self, panels_BPSS: Tensor) -> Tensor:
        """Return (B, P, 40, 40): each window's share of the attention, spread over its disc."""
        weights_NOW = self.encoder.attention(self.read(panels_BPSS)[0])
        return as_discs(weights_NOW.mean(1), self.encoder.circles)
