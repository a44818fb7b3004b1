"""PredRNet (Yang and others, ICML 2023), at the settings of its 2025 journal version.

Each reasoning block predicts the ninth panel from the other eight, and passes on the error. Its
maps are a plane of 9 panels by T positions, and not a picture.
"""

from itertools import pairwise
from typing import Annotated

import torch
import torch.nn.functional as F
from einops import rearrange
from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED, Rate
from rpmlib.models.baselines.parts import completed_matrices, per_panel
from rpmlib.models.blocks import Outputs, Solver, conv_bn, dense


@dataclass(frozen=True, config=CHECKED)
class PredrnetConfig:
    image_size: Annotated[int, Field(gt=0, multiple_of=16)] = 80
    width: PositiveInt = 32
    depth: PositiveInt = 3  # convolutions in each block of the encoder
    blocks: PositiveInt = 3  # of the reasoner
    pooled: PositiveInt = 1024
    hidden: PositiveInt = 256
    dropout: Rate = 0.1


class EncoderBlock(nn.Module):
    def __init__(self, config: PredrnetConfig, a: int, b: int) -> None:
        super().__init__()
        later = [conv_bn(b, b) for _ in range(config.depth - 1)]
        self.body = nn.Sequential(conv_bn(a, b, 3, 2), *later, nn.Dropout(config.dropout))
        self.shortcut = nn.Sequential(nn.AvgPool2d(2), conv_bn(a, b, 1, relu=False))

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.shortcut(x)


class PredictiveBlock(nn.Module):
    def __init__(self, config: PredrnetConfig) -> None:
        super().__init__()
        c = config.width
        self.predict = dense(8 * c, c)  # the 8x1 convolution
        self.body = nn.Sequential(conv_bn(c, 4 * c), conv_bn(4 * c, c), nn.Dropout(config.dropout))
        self.shortcut = conv_bn(c, c, 1, relu=False)

    def forward(self, x_NCPT: Tensor) -> Tensor:
        context, ninth = x_NCPT.permute(0, 2, 3, 1).split([8, 1], dim=1)
        predicted = self.predict(rearrange(context, "n p t c -> n 1 t (p c)"))
        with_error = torch.cat([context, F.relu(ninth) - predicted], dim=1)
        return self.body(with_error.permute(0, 3, 1, 2)) + self.shortcut(x_NCPT)


class Predrnet(Solver):
    Config = PredrnetConfig
    title = "PredRNet"

    def __init__(self, config: PredrnetConfig) -> None:
        super().__init__()
        c = config.width
        self.image_size, self.feature_size = config.image_size, config.hidden
        self.panel_feature_size = c * (config.image_size // 16) ** 2
        self.encoder = nn.Sequential(
            *(EncoderBlock(config, a, b) for a, b in pairwise([1, c, 2 * c, 3 * c, 4 * c])),
            conv_bn(4 * c, c, 1, relu=False),
        )
        self.hidden = nn.Sequential(
            *(PredictiveBlock(config) for _ in range(config.blocks)),
            nn.Flatten(),
            nn.AdaptiveAvgPool1d(config.pooled),
            dense(config.pooled, config.hidden),
        )
        self.score = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(config.hidden, 1))

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        maps_BPTC = rearrange(per_panel(self.encoder, panels_BPSS), "b p c h w -> b p (h w) c")
        planes = rearrange(completed_matrices(maps_BPTC), "b k p t c -> (b k) c p t")
        features_BKD = self.hidden(planes).unflatten(0, (-1, 8))
        return self.score(features_BKD).squeeze(-1), features_BKD, maps_BPTC.flatten(2)
