"""SCL, the Scattering Compositional Learner (Wu, Dong, Grosse and Ba, 2020).

To scatter is to cut features into groups, and to pass every group through the same network. SCL
does it twice: to find a panel's attributes, and to find how each attribute runs through a matrix.
"""

from typing import Annotated

import torch
from einops.layers.torch import Rearrange
from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED
from rpmlib.models.baselines.parts import completed_matrices, per_panel
from rpmlib.models.blocks import Outputs, Solver, conv_bn, mlp

GROUP = 8  # positions in a group, and the attributes that it gives
EXPERTS = 5


@dataclass(frozen=True, config=CHECKED)
class SclConfig:
    image_size: Annotated[int, Field(gt=0, multiple_of=16)] = 160
    width: PositiveInt = 16  # of the first two convolutions; the other two have twice that
    groups: PositiveInt = 10
    expert_width: Annotated[int, Field(ge=2)] = 64
    hidden: PositiveInt = 128


class FeedForward(nn.Sequential):
    """A residual branch that starts near zero."""

    def __init__(self, width: int) -> None:
        super().__init__()
        for _ in range(2):
            linear = nn.Linear(width, width)
            nn.init.normal_(linear.weight, std=0.005)
            self.extend([nn.LayerNorm(width), nn.ReLU(), linear])

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Scl(Solver):
    Config = SclConfig
    title = "SCL"

    def __init__(self, config: SclConfig) -> None:
        super().__init__()
        c, attributes = config.width, config.groups * GROUP
        self.image_size, self.feature_size = config.image_size, config.hidden
        self.panel_feature_size = attributes
        self.encoder = nn.Sequential(
            *(conv_bn(a, b, 3, 2) for a, b in [(1, c), (c, c), (c, 2 * c), (2 * c, 2 * c)]),
            nn.Flatten(2),
            nn.Linear((config.image_size // 16) ** 2, attributes),
            Rearrange("n c (g d) -> n g (c d)", d=GROUP),
            mlp(2 * c * GROUP, config.hidden, GROUP),
            FeedForward(GROUP),
            nn.Flatten(),
            FeedForward(attributes),
        )
        wide = config.expert_width
        self.experts = nn.ModuleList(mlp(9, wide, wide // 2, 1) for _ in range(EXPERTS))
        self.hidden = nn.Sequential(nn.Linear(attributes * EXPERTS, config.hidden), nn.ReLU())
        self.score = nn.Linear(config.hidden, 1)

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        panels_BPD = per_panel(self.encoder, panels_BPSS)
        nines = completed_matrices(panels_BPD).mT.contiguous()  # each attribute's nine values
        relations = torch.cat([expert(nines) for expert in self.experts], dim=-1).softmax(-1)
        features_BKD = self.hidden(relations.flatten(2))
        return self.score(features_BKD).squeeze(-1), features_BKD, panels_BPD
