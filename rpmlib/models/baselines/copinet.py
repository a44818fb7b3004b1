"""CoPINet (Zhang, Jia, Gao, Zhu, Lu and Zhu, NeurIPS 2019): contrast the candidates.

ViTCN is built on it, so they share all but the encoders. Each branch has its own here.
"""

import torch
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor

from rpmlib.config import CHECKED
from rpmlib.models.baselines.parts import per_panel, stem
from rpmlib.models.blocks import Outputs
from rpmlib.models.vitcn import Contrastive, ContrastiveConfig


@dataclass(frozen=True, config=CHECKED)
class CopinetConfig(ContrastiveConfig):
    image_size: PositiveInt = 80


class Copinet(Contrastive):
    Config = CopinetConfig
    title = "CoPINet"

    def __init__(self, config: CopinetConfig) -> None:
        super().__init__(config, stem(1, config.width), side=(config.image_size + 3) // 4)
        if config.inference:
            self.context_encoder = stem(1, config.width)

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        maps_BPHWC = per_panel(self.encoder, panels_BPSS).permute(0, 1, 3, 4, 2)
        if not self.config.inference:
            return self.judge(maps_BPHWC, maps_BPHWC)
        context = per_panel(self.context_encoder, panels_BPSS[:, :8]).permute(0, 1, 3, 4, 2)
        return self.judge(maps_BPHWC, torch.cat([context, torch.zeros_like(context)], dim=1))
