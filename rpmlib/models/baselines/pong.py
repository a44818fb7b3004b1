"""PoNG, Pathways of Normalized Group Convolution (Malkinski and Mandziuk, 2025).

A matrix's nine panels are the channels of one sequence. Beside plain 1-D convolutions, one kernel
serves every group of channels, and one every pair of groups. At first the groups are the rows.

Further axes: L the sequence, G groups or pairs of groups.
"""

from itertools import combinations
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED
from rpmlib.models.baselines.parts import completed_matrices, per_panel, pool
from rpmlib.models.batch_norm import BatchNorm2d
from rpmlib.models.blocks import Conv, Outputs, Solver, mlp


@dataclass(frozen=True, config=CHECKED)
class PongConfig:
    image_size: Annotated[int, Field(ge=32, multiple_of=16)] = 80
    width: Annotated[int, Field(gt=0, multiple_of=8)] = 32
    kernel: PositiveInt = 7
    hidden: PositiveInt = 128

    def __post_init__(self) -> None:
        if self.kernel % 2 == 0:
            raise ValueError(f"kernel {self.kernel} is not odd")


class EncoderBlock(nn.Module):
    def __init__(self, a: int, b: int, kernel: int) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for before in (a, b):
            self.body.extend([Conv(before, b, kernel, 2, bias=True), nn.ReLU(), BatchNorm2d(b)])
        self.shortcut = nn.Sequential(pool(), pool(), Conv(a, b, 1, bias=True))

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.shortcut(x)


class GroupConv(nn.Module):
    """One kernel for every group, or for every pair of groups. The results are standardised over
    their channels, and summed. torch's own `groups` would not share the weights."""

    members: Tensor

    def __init__(self, a: int, b: int, kernel: int, groups: int, together: int) -> None:
        super().__init__()
        channels = torch.arange(a).view(groups, -1)
        members = channels[torch.tensor(list(combinations(range(groups), together)))].flatten(1)
        self.register_buffer("members", members, persistent=False)
        self.conv = nn.Conv1d(members.shape[1], b, kernel, padding=kernel // 2)

    def forward(self, x_NCL: Tensor) -> Tensor:
        chosen = x_NCL.index_select(1, self.members.flatten())
        y = self.conv(chosen.reshape(-1, self.conv.in_channels, x_NCL.shape[-1]))
        count = self.conv.out_channels
        # The release divides by the deviation of a sample, and has no epsilon.
        y_NGLC = F.layer_norm(y.mT, [count]).unflatten(0, (len(x_NCL), -1))
        return y_NGLC.sum(1).mT * ((count - 1) / count) ** 0.5


class Pathways(nn.Module):
    """The sum of a pointwise, a plain, a group and a pair pathway."""

    def __init__(self, config: PongConfig, first: bool) -> None:
        super().__init__()
        c, k = config.width, config.kernel
        a, units, groups, paired = (9, 1, 3, 3) if first else (c, 2, 8, 4)
        self.paths = nn.ModuleList([nn.Conv1d(a, c, 1)])
        for make in (
            lambda: nn.Conv1d(a, c, k, padding=k // 2),
            lambda: GroupConv(a, c, k, groups, together=1),
            lambda: GroupConv(a, c, k, paired, together=2),
        ):
            layers = [x for _ in range(units) for x in (make(), nn.ReLU(), nn.BatchNorm1d(c))]
            self.paths.append(nn.Sequential(*layers))

    def forward(self, x_NCL: Tensor) -> Tensor:
        first, *others = (path(x_NCL) for path in self.paths)
        return sum(others, first)


class Pong(Solver):
    Config = PongConfig
    title = "PoNG"
    cells: Tensor

    def __init__(self, config: PongConfig) -> None:
        super().__init__()
        c, positions = config.width, (config.image_size // 16) ** 2
        self.image_size, self.feature_size = config.image_size, config.hidden
        self.panel_feature_size = d = c * positions
        self.encoder = nn.Sequential(
            EncoderBlock(1, c, config.kernel),
            EncoderBlock(c, c, config.kernel),
            nn.Flatten(2),
            nn.Linear(positions, positions),
            nn.ReLU(),
            nn.Flatten(),
        )
        self.branch = nn.Sequential(
            nn.Linear(d, 2 * d), nn.ReLU(), nn.LayerNorm(2 * d), nn.Linear(2 * d, d)
        )
        rows, columns = torch.eye(3).repeat_interleave(3, dim=0), torch.eye(3).repeat(3, 1)
        self.register_buffer("cells", torch.cat([rows, columns], dim=1), persistent=False)
        self.place = nn.Linear(6, positions)
        self.hidden = nn.Sequential(
            Pathways(config, first=True),
            nn.AvgPool1d(10, 8, 1),
            Pathways(config, first=False),
            nn.AvgPool1d(6, 4, 1),
            Pathways(config, first=False),
            nn.AdaptiveAvgPool1d(16),
            nn.Flatten(),
            nn.Linear(16 * c, 16 * c),
            nn.ReLU(),
            nn.BatchNorm1d(16 * c),
            nn.Linear(16 * c, config.hidden),
        )
        self.score = mlp(config.hidden, config.hidden, 1)

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        panels_BPD = per_panel(self.encoder, panels_BPSS)
        panels_BPD = panels_BPD + self.branch(panels_BPD)
        nines = completed_matrices(panels_BPD).flatten(0, 1)
        places = self.place(self.cells).expand(len(nines), -1, -1)
        features_BKD = self.hidden(torch.cat([nines, places], dim=-1)).unflatten(0, (-1, 8))
        return self.score(features_BKD).squeeze(-1), features_BKD, panels_BPD
