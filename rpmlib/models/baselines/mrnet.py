"""MRNet (Benny, Pekar and Wolf, CVPR 2021): compare rows, and columns, at three scales.

HCV-ARR is built on it, so they share the line encoder and the readout.
"""

from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from einops import rearrange
from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED
from rpmlib.models.baselines.parts import dense_layers
from rpmlib.models.batch_norm import BatchNorm2d
from rpmlib.models.blocks import Conv, Outputs, Solver, as_ink, conv_bn
from rpmlib.models.hcv_arr import Dist3, LineEncoder, Readout


@dataclass(frozen=True, config=CHECKED)
class MrnetConfig:
    image_size: PositiveInt = 80
    width: Annotated[int, Field(ge=2)] = 64  # of the finest scale; each further one has twice that
    features: PositiveInt = 128  # of each scale
    columns: bool = True
    lines: Literal["residual", "pointwise"] = "residual"  # pointwise: two 1x1 convolutions
    contrast: bool = False  # subtract the candidates' mean in the readout


class Scale(nn.Module):
    def __init__(self, config: MrnetConfig, width: int, deep: bool) -> None:
        super().__init__()
        self.lines = LineEncoder(width, 1 if deep else 3, config.lines, config.columns)
        self.dist3 = Dist3((1, 1, width))
        self.readout = Readout.residual(width, config.features, deep, config.contrast)
        self.head = nn.Sequential(
            dense_layers(config.features, 2 * config.features, config.features),
            nn.Linear(config.features, 1),
        )

    def forward(self, maps_NCHW: Tensor) -> Tensor:
        lines = self.lines(rearrange(maps_NCHW, "(b p) c h w -> b p h w c", p=16))
        rows, *columns = (1 - self.dist3(own) for own in lines)
        return self.readout(sum(columns, rows))


class Mrnet(Solver):
    Config = MrnetConfig
    title = "MRNet"

    def __init__(self, config: MrnetConfig) -> None:
        super().__init__()
        c, d = config.width, config.features
        self.image_size, self.feature_size, self.panel_feature_size = config.image_size, d, 4 * c
        self.compares_candidates = config.contrast
        last = Conv(2 * c, 4 * c, (config.image_size + 31) // 32, padded=False)  # to one cell
        self.encoders = nn.ModuleList(
            [
                nn.Sequential(conv_bn(1, c // 2, 7, 2), conv_bn(c // 2, c, stride=2)),
                nn.Sequential(conv_bn(c, c, stride=2), conv_bn(c, 2 * c, stride=2)),
                nn.Sequential(conv_bn(2 * c, 2 * c, stride=2), last, BatchNorm2d(4 * c), nn.ReLU()),
            ]
        )
        self.scales = nn.ModuleList(Scale(config, c * 2**i, deep=i == 2) for i in range(3))
        self.hidden = dense_layers(3 * d, 2 * d, d)
        self.score = nn.Linear(d, 1)
        self.head_scores: Tensor | None = None  # from a training pass, until `loss` takes them

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        maps, found = as_ink(panels_BPSS), []
        for encoder, scale in zip(self.encoders, self.scales, strict=True):
            found.append(scale(maps := encoder(maps)))
        if self.training:
            heads = [scale.get_submodule("head") for scale in self.scales]
            self.head_scores = torch.cat([h(x) for h, x in zip(heads, found, strict=True)], dim=-1)
        features_BKD = self.hidden(torch.cat(found, dim=-1))
        return (
            self.score(features_BKD).squeeze(-1),
            features_BKD,
            maps.reshape(-1, 16, maps.shape[1]),
        )

    def loss(self, scores_BK: Tensor, targets_B: Tensor) -> Tensor:
        """BCE and, in training, that of each scale's own head, with most weight on the best."""
        truth_BK = torch.eye(8, dtype=scores_BK.dtype, device=scores_BK.device)[targets_B]
        loss = F.binary_cross_entropy_with_logits(scores_BK, truth_BK)
        heads, self.head_scores = self.head_scores, None
        if heads is None or not self.training:
            return loss
        each = F.binary_cross_entropy_with_logits(
            heads.to(truth_BK.dtype), truth_BK.unsqueeze(-1).expand_as(heads), reduction="none"
        )
        weights = (-each.detach()).exp().softmax(-1)  # of the probability given to the truth
        return loss + (weights * each).sum(-1).mean()
