"""DCNet (Zhuo and Kankanhalli, ICLR 2021): contrast rows with rows, and then the candidates."""

from functools import partial

import torch
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED, Rate
from rpmlib.models.baselines.parts import average, stack_of_panels, stem
from rpmlib.models.blocks import Outputs, ResidualBlock, Solver, conv_bn, ten_lines


@dataclass(frozen=True, config=CHECKED)
class DcnetConfig:
    image_size: PositiveInt = 96
    width: PositiveInt = 64
    dropout: Rate = 0.5


class ChoiceContrast(nn.Module):
    """Take what the candidates share from each of them, and go on to the next stage."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.common = conv_bn(width, width, relu=False)
        self.block = ResidualBlock(width, 2 * width, stride=2)

    def forward(self, x_BKCHW: Tensor) -> Tensor:
        own = x_BKCHW - self.common(x_BKCHW.mean(1)).unsqueeze(1)
        return self.block(own.flatten(0, 1)).unflatten(0, (-1, 8))


class Dcnet(Solver):
    Config = DcnetConfig
    title = "DCNet"
    compares_candidates = True

    def __init__(self, config: DcnetConfig) -> None:
        super().__init__()
        self.image_size, self.feature_size, c = config.image_size, 8 * config.width, config.width
        self.encoder = nn.Sequential(stem(3, c), ResidualBlock(c, 2 * c, stride=2))
        self.contrasts = nn.Sequential(ChoiceContrast(2 * c), ChoiceContrast(4 * c))
        self.hidden = nn.Sequential(average(), nn.Linear(8 * c, 8 * c), nn.ReLU())
        self.score = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(8 * c, 1))

    def along(self, ink_BPSS: Tensor, columns: bool) -> Tensor:
        """A line is one picture of three channels: no panel is encoded alone."""
        pictures_BLSSC = ten_lines(ink_BPSS, partial(torch.stack, dim=-1), columns)
        lines = self.encoder(pictures_BLSSC.flatten(0, 1).permute(0, 3, 1, 2))
        given, thirds = lines.unflatten(0, (-1, 10)).split([2, 8], dim=1)
        return self.contrasts(thirds - given.mean(1, keepdim=True))

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        ink_BPSS = stack_of_panels(panels_BPSS)
        x_BKCHW = self.along(ink_BPSS, columns=False) + self.along(ink_BPSS, columns=True)
        features_BKD = self.hidden(x_BKCHW.flatten(0, 1)).unflatten(0, (-1, 8))
        return self.score(features_BKD).squeeze(-1), features_BKD, None
