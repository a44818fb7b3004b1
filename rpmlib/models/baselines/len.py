"""LEN (Zheng, Zha and Wei, NeurIPS 2019): sum over all triples, with rows and columns apart."""

from itertools import combinations

from pydantic import PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED, Rate
from rpmlib.models.baselines.parts import (
    Side,
    TupleSum,
    dense_layers,
    per_panel,
    small_cnn,
    stack_of_panels,
)
from rpmlib.models.blocks import Outputs, Solver, dense

LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8))


@dataclass(frozen=True, config=CHECKED)
class LenConfig:
    image_size: Side = 160
    width: PositiveInt = 32
    hidden: PositiveInt = 256  # of a panel and of the head; a triple has four times as many
    dropout: Rate = 0.5


class Len(Solver):
    Config = LenConfig
    title = "LEN"
    compares_candidates = order_sensitive = True  # its view of the whole includes the candidates

    def __init__(self, config: LenConfig) -> None:
        super().__init__()
        self.image_size = config.image_size
        self.feature_size = self.panel_feature_size = d = config.hidden

        def encoder(channels: int) -> nn.Module:
            network, features = small_cnn(channels, config.width, config.image_size)
            return network.append(dense(features, d))

        def relation() -> nn.Module:
            return dense_layers(4 * d, 4 * d, 3 * d, 2 * d, 2 * d).append(
                nn.Dropout(config.dropout)
            )

        self.panel, self.whole = encoder(1), encoder(16)
        self.lines = TupleSum(LINES, relation())
        self.others = TupleSum((t for t in combinations(range(9), 3) if t not in LINES), relation())
        self.hidden = dense_layers(2 * d, d, d)
        self.score = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(d, 1))

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        panels_BPD = per_panel(self.panel, panels_BPSS)
        both = panels_BPD, self.whole(stack_of_panels(panels_BPSS))
        features_BKD = self.hidden(self.lines(*both) + self.others(*both))
        return self.score(features_BKD).squeeze(-1), features_BKD, panels_BPD
