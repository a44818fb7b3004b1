"""WReN (Barrett, Hill, Santoro, Morcos and Lillicrap, ICML 2018): sum over all pairs of panels."""

from itertools import product

import torch
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED, Rate
from rpmlib.models.baselines.parts import Side, TupleSum, per_panel, small_cnn
from rpmlib.models.blocks import Outputs, Solver, mlp


@dataclass(frozen=True, config=CHECKED)
class WrenConfig:
    image_size: Side = 80
    width: PositiveInt = 32
    hidden: PositiveInt = 256  # of a panel and of the head; a pair has twice as many
    tags: bool = True  # tell each panel its place
    dropout: Rate = 0.5


class Wren(Solver):
    Config = WrenConfig
    title = "WReN"
    tags: Tensor

    def __init__(self, config: WrenConfig) -> None:
        super().__init__()
        self.image_size = config.image_size
        self.feature_size = self.panel_feature_size = d = config.hidden
        self.encoder, features = small_cnn(1, config.width, config.image_size)
        tags = torch.eye(9)[[*range(8), *[8] * 8], : 9 * config.tags]
        self.register_buffer("tags", tags, persistent=False)
        self.embed = nn.Linear(features + tags.shape[1], d)
        pairs = [pair for pair in product(range(9), repeat=2) if pair != (8, 8)]
        self.pairs = TupleSum(pairs, mlp(2 * d, 2 * d, 2 * d, 2 * d, d).append(nn.ReLU()))
        self.hidden = mlp(d, d, d).append(nn.ReLU())
        self.score = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(d, 1))

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        x_BPD = per_panel(self.encoder, panels_BPSS)
        tags_BPD = self.tags.to(x_BPD.dtype).expand(len(x_BPD), -1, -1)
        panels_BPD = self.embed(torch.cat([x_BPD, tags_BPD], dim=-1))
        features_BKD = self.hidden(self.pairs(panels_BPD))
        return self.score(features_BKD).squeeze(-1), features_BKD, panels_BPD
