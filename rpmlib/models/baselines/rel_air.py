"""Rel-AIR (Spratley, Ehinger and Miller, ECCV 2020): Rel-Base on a panel's objects.

The paper finds objects with Attend-Infer-Repeat, trained apart to redraw each layout's panels.
That model is unpublished. Our finder is a small convolutional network, which learns from the
solver's own loss. It proposes one crop for each cell of a 3 by 3 grid, at once and not in turn,
so the slots have a fixed order and are not shuffled.

Further axes: O 9 object slots.
"""

from typing import Annotated

import torch
import torch.nn.functional as F
from einops import rearrange
from pydantic import Field
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED
from rpmlib.models.baselines.rel_base import Block, RelBase, RelBaseConfig
from rpmlib.models.batch_norm import FeatureNorm
from rpmlib.models.blocks import as_ink, conv_bn


@dataclass(frozen=True, config=CHECKED)
class RelAirConfig(RelBaseConfig):
    crop: Annotated[int, Field(ge=16, multiple_of=16)] = 80  # side of an object's picture


class Finder(nn.Module):
    centres: Tensor

    def __init__(self, width: int, crop: int) -> None:
        super().__init__()
        self.crop = crop
        self.look = nn.Sequential(
            conv_bn(1, width, 7, 4), conv_bn(width, width, stride=2), nn.AdaptiveAvgPool2d(3)
        )
        self.propose = nn.Linear(9 * width, 9 * 4)
        with torch.no_grad():  # start near the grid's cells
            self.propose.weight.mul_(0.1)
            self.propose.bias.zero_()
        thirds = torch.tensor([-2 / 3, 0, 2 / 3])
        self.register_buffer("centres", torch.cartesian_prod(thirds, thirds).flip(1), False)

    def forward(self, ink_N1SS: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return (N * O, 1, S, S) crops, (N, O, 3) scale and place, and (N, O, 1) presence."""
        said = self.propose(self.look(ink_N1SS).flatten(1)).unflatten(1, (9, 4))
        present, scale, shift = said.to(self.centres.dtype).split([1, 1, 2], dim=-1)
        scale, centre = (scale - 0.5).sigmoid(), self.centres + shift.tanh() / 3
        line = torch.linspace(-1, 1, self.crop, dtype=scale.dtype, device=scale.device)
        square = torch.cartesian_prod(line, line).flip(1)
        places = centre[:, :, None] + scale[:, :, None] * square
        crops = F.grid_sample(ink_N1SS.to(places.dtype), places, align_corners=False)
        geometry = torch.cat([scale, (centre + 1) / 2], dim=-1)
        return crops.view(-1, 1, self.crop, self.crop), geometry, present.sigmoid()


class RelAir(RelBase):
    Config = RelAirConfig
    title = "Rel-AIR"

    def __init__(self, config: RelAirConfig) -> None:
        super().__init__(config, config.crop)
        c, d = config.width, self.panel_feature_size
        self.finder = Finder(c // 4, config.crop)
        self.bilinear = nn.Sequential(nn.Linear(3 * d, d), nn.ELU(), FeatureNorm(d))
        self.objects = nn.Sequential(
            Block(config, 9, 2 * c, 2 * c, maps=False), Block(config, 2 * c, 2 * c, 1, maps=False)
        )

    def encode(self, panels_BPSS: Tensor) -> Tensor:
        crops, geometry_NO3, present_NO1 = self.finder(as_ink(panels_BPSS))
        looks_NOD = self.encoder(crops).unflatten(0, (-1, 9))
        both = looks_NOD.unsqueeze(-1) * geometry_NO3.unsqueeze(-2)
        objects_NOD = present_NO1 * self.bilinear(both.flatten(2))
        return rearrange(self.objects(objects_NOD), "(b p) 1 d -> b p d", p=16)
