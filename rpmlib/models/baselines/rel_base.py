"""Rel-Base (Spratley, Ehinger and Miller, ECCV 2020): a matrix's panels are nine channels, and
1-D convolutions relate them."""

from typing import Annotated

from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED, Rate
from rpmlib.models.baselines.parts import completed_matrices, per_panel, pool
from rpmlib.models.batch_norm import BatchNorm2d
from rpmlib.models.blocks import Conv, Outputs, Solver


@dataclass(frozen=True, config=CHECKED)
class RelBaseConfig:
    image_size: Annotated[int, Field(ge=32, multiple_of=16)] = 80
    width: Annotated[int, Field(ge=4)] = 64
    channels: PositiveInt | None = None  # of the encoder's last map: a quarter of the width
    kernel: PositiveInt = 7
    hidden: PositiveInt = 512
    dropout: Rate = 0.5
    unit_dropout: Rate = 0.1

    def __post_init__(self) -> None:
        if self.kernel % 2 == 0:
            raise ValueError(f"kernel {self.kernel} is not odd")


class Block(nn.Module):
    """Two units and a shortcut: on maps, which it quarters in side, or on sequences."""

    def __init__(self, config: RelBaseConfig, a: int, h: int, b: int, maps: bool) -> None:
        super().__init__()
        k, rate = config.kernel, config.unit_dropout

        def unit(a: int, b: int) -> list[nn.Module]:
            if maps:
                conv = Conv(a, b, k, 2, bias=True)
                return [conv, nn.ELU(), BatchNorm2d(b), nn.Dropout2d(rate)]
            return [nn.Conv1d(a, b, k, 1, k // 2), nn.ELU(), nn.BatchNorm1d(b), nn.Dropout(rate)]

        self.body = nn.Sequential(*unit(a, h), *unit(h, b))
        self.shortcut = (
            nn.Sequential(pool(), pool(), Conv(a, b, 1)) if maps else nn.Conv1d(a, b, 1, bias=False)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.shortcut(x)


class RelBase(Solver):
    Config = RelBaseConfig
    title = "Rel-Base"

    def __init__(self, config: RelBaseConfig, side: int | None = None) -> None:
        """`side` is that of what the encoder sees, if not whole panels."""
        super().__init__()
        c, last = config.width, config.channels or config.width // 4
        self.image_size, self.feature_size = config.image_size, config.hidden
        self.panel_feature_size = last * ((side or config.image_size) // 16) ** 2
        if self.panel_feature_size < 4:
            raise ValueError("the encoder leaves fewer than 4 features; raise channels")
        self.encoder = nn.Sequential(
            Block(config, 1, c, c, maps=True), Block(config, c, c, last, maps=True), nn.Flatten()
        )
        self.hidden = nn.Sequential(
            Block(config, 9, c, 2 * c, maps=False),
            nn.MaxPool1d(6, 4, 1),
            Block(config, 2 * c, 2 * c, c, maps=False),
            nn.AdaptiveAvgPool1d(16),
            nn.Flatten(),
            nn.Linear(16 * c, config.hidden),
            nn.ELU(),
            nn.BatchNorm1d(config.hidden),
        )
        self.score = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(config.hidden, 1))

    def encode(self, panels_BPSS: Tensor) -> Tensor:
        return per_panel(self.encoder, panels_BPSS)

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        panels_BPD = self.encode(panels_BPSS)
        nines = completed_matrices(panels_BPD).flatten(0, 1)
        features_BKD = self.hidden(nines).unflatten(0, (-1, 8))
        return self.score(features_BKD).squeeze(-1), features_BKD, panels_BPD
