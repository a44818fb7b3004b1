"""The CNN and ResNet baselines of Zhang, Gao, Jia, Zhu and Zhu (CVPR 2019).

Both take the 16 panels as the channels of one picture, and know nothing of rows.
"""

from pydantic import PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED, Rate
from rpmlib.models.baselines.parts import (
    Side,
    for_all_candidates,
    resnet,
    small_cnn,
    stack_of_panels,
)
from rpmlib.models.blocks import Outputs, Solver


@dataclass(frozen=True, config=CHECKED)
class CnnConfig:
    image_size: Side = 80
    width: PositiveInt = 32
    hidden: PositiveInt = 512
    dropout: Rate = 0.5


@dataclass(frozen=True, config=CHECKED)
class ResnetConfig(CnnConfig):
    image_size: Side = 224
    width: PositiveInt = 64
    blocks: PositiveInt = 2  # a stage


class Stacked(Solver):
    compares_candidates = order_sensitive = True

    def __init__(self, config: CnnConfig, encoder: nn.Module, features: int) -> None:
        super().__init__()
        self.image_size, self.feature_size = config.image_size, config.hidden
        self.hidden = nn.Sequential(encoder, nn.Linear(features, config.hidden), nn.ReLU())
        self.score = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(config.hidden, 8))

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        features_BD = self.hidden(stack_of_panels(panels_BPSS))
        return self.score(features_BD), for_all_candidates(features_BD), None


class Cnn(Stacked):
    Config = CnnConfig
    title = "CNN"

    def __init__(self, config: CnnConfig) -> None:
        super().__init__(config, *small_cnn(16, config.width, config.image_size))


class Resnet(Stacked):
    Config = ResnetConfig
    title = "ResNet"

    def __init__(self, config: ResnetConfig) -> None:
        super().__init__(config, resnet(16, config.width, config.blocks), 8 * config.width)
