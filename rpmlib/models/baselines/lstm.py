"""The LSTM baseline of Zhang, Gao, Jia, Zhu and Zhu (CVPR 2019): read the 16 panels in order."""

from pydantic import PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED
from rpmlib.models.baselines.parts import Side, for_all_candidates, per_panel, small_cnn
from rpmlib.models.blocks import Outputs, Solver


@dataclass(frozen=True, config=CHECKED)
class LstmConfig:
    image_size: Side = 80
    width: PositiveInt = 16
    hidden: PositiveInt = 96


class Lstm(Solver):
    Config = LstmConfig
    title = "LSTM"
    compares_candidates = order_sensitive = True

    def __init__(self, config: LstmConfig) -> None:
        super().__init__()
        self.image_size, self.feature_size = config.image_size, config.hidden
        self.encoder, self.panel_feature_size = small_cnn(1, config.width, config.image_size)
        self.cell = nn.LSTMCell(self.panel_feature_size, config.hidden)  # nn.LSTM does not compile
        self.score = nn.Linear(config.hidden, 8)

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        panels_BPD = per_panel(self.encoder, panels_BPSS)
        state = self.cell(panels_BPD[:, 0])
        for panel_BD in panels_BPD[:, 1:].unbind(1):
            state = self.cell(panel_BD, state)
        return self.score(state[0]), for_all_candidates(state[0]), panels_BPD
