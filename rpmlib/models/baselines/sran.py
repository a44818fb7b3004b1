"""SRAN (Hu, Ma, Liu, Wei and Bai, AAAI 2021): embed the rule that a pair of rows shares.

A candidate scores by how well its row's rule, with either given row, matches that of the two
given rows. Panels, rows and pairs of rows each have a ResNet.
"""

from functools import partial

import torch
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED, Rate
from rpmlib.models.baselines.parts import per_panel, resnet, stack_of_panels
from rpmlib.models.blocks import Outputs, Solver, mlp, ten_lines


@dataclass(frozen=True, config=CHECKED)
class SranConfig:
    image_size: PositiveInt = 224
    width: PositiveInt = 64
    blocks: PositiveInt = 2  # a stage
    dropout: Rate = 0.5


def row_pairs(rows_BL: Tensor, dim: int) -> Tensor:
    """Join the 17 pairs of rows, and then the same in the other order: (B, 34, ...)."""
    first, second, thirds = rows_BL.split([1, 1, 8], dim=1)
    a = torch.cat([first, first.expand_as(thirds), second.expand_as(thirds)], dim=1)
    b = torch.cat([second, thirds, thirds], dim=1)
    return torch.cat([torch.cat([a, b], dim), torch.cat([b, a], dim)], dim=1)


class Sran(Solver):
    Config = SranConfig
    title = "SRAN"

    def __init__(self, config: SranConfig) -> None:
        super().__init__()
        self.image_size = config.image_size
        self.feature_size = self.panel_feature_size = d = 8 * config.width
        self.resnets = nn.ModuleList(resnet(c, config.width, config.blocks) for c in (1, 3, 6))
        self.row = mlp(3 * d, 3 * d, d).append(nn.ReLU())
        self.pair = mlp(4 * d, 4 * d, d).append(nn.ReLU())
        self.rule = nn.Sequential(
            mlp(2 * d, 2 * d, d, d), nn.ReLU(), nn.Dropout(config.dropout), nn.Linear(d, d)
        )

    def look(self, level: int, pictures_BLSSC: Tensor) -> Tensor:
        seen = self.resnets[level](pictures_BLSSC.flatten(0, 1).permute(0, 3, 1, 2))
        return seen.unflatten(0, pictures_BLSSC.shape[:2])

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        panels_BPD = per_panel(self.resnets[0], panels_BPSS)
        pictures_BLSSC = ten_lines(stack_of_panels(panels_BPSS), partial(torch.stack, dim=-1))
        of_panels = self.row(ten_lines(panels_BPD, partial(torch.cat, dim=-1)))
        rows_BLD = torch.cat([of_panels, self.look(1, pictures_BLSSC)], dim=-1)
        pairs = self.pair(row_pairs(rows_BLD, -1)), self.look(2, row_pairs(pictures_BLSSC, -1))
        rules = self.rule(torch.cat(pairs, dim=-1).unflatten(1, (2, 17)).sum(1))
        given, with_first, with_second = rules.split([1, 8, 8], dim=1)
        features_BKD = with_first + with_second
        return (features_BKD * given).sum(-1), features_BKD, panels_BPD
