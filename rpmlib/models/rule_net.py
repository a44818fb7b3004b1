"""RuleNet: a solver that learns a rule once, and applies it to any attribute.

A panel becomes a few numbers: what each of two objects looks like, how many shapes there are, and
where. One small network judges all of them, and sees only how a number's sums and differences
along a row change from row to row. So it cannot tell a colour from a size, and what it learns
on one holds for the other. The numbers come to mean one attribute each, since a mixture of two
attributes follows no rule.

Axes: B puzzles, P 16 panels, N = B * P, K 8 candidates, L 10 rows, W windows, O 2 objects,
G numbers, R sums, S panel side, C channels, D features.
"""

from functools import partial
from itertools import product

import torch
from einops import rearrange
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from rpmlib.config import CHECKED
from rpmlib.models.batch_norm import FeatureNorm
from rpmlib.models.blocks import Outputs, Solver, Vote, as_ink, mlp, ten_lines
from rpmlib.models.crops import FoundWindows, as_discs
from rpmlib.models.steerable import SteerableFilters

# Every way to add or subtract two or three of a row's values, but for the sign of the whole.
SIGNS = [s for s in product((1, 0, -1), repeat=3) if s > (0, 0, 0) and s.count(0) < 2]
GAIN = 3.0  # of the parameters that must move faster than a layer's weights

# Noise on a window's presence, and a cost for it, leave only 0 and 1 worth having. Anything
# between would carry the shape's looks. At full strength from the start, they stop all learning.
NOISE, COST, RAMP_PUZZLES = 2.0, 0.03, 128_000


@dataclass(frozen=True, config=CHECKED)
class RuleNetConfig:
    image_size: PositiveInt = 80
    windows: PositiveInt = 24
    filters: PositiveInt = 8
    width: PositiveInt = 32  # features of a window, and of a verdict
    looks: PositiveInt = 5  # numbers that describe an object
    places: PositiveInt = 12  # numbers that say which windows are filled


class Describer(nn.Module):
    """From the windows of a panel, and whether each holds a shape, to the panel's numbers."""

    def __init__(self, config: RuleNetConfig) -> None:
        super().__init__()
        self.count = 2 * config.looks + 1 + config.places
        self.belongs = nn.Parameter(torch.zeros(2, config.windows))
        self.looks = nn.Linear(config.width, config.looks, bias=False)
        self.places = nn.Linear(config.windows, config.places, bias=False)
        self.norm = FeatureNorm(self.count, affine=False)

    def forward(self, x_NWC: Tensor, presence_NW: Tensor, circles: Tensor) -> Tensor:
        """Return (N, G). One object starts with the larger, lower and right-hand windows."""
        rows, columns, radii = circles.T
        leaning = 4 * (rows + columns - 1) + 1.25 * (radii.log() - radii.log().mean())
        leanings_OW = torch.stack([leaning, -leaning]).clamp(-1.5, 1.5)
        shares_NOW = presence_NW[:, None] * (GAIN * (leanings_OW + 2 * self.belongs)).sigmoid()
        shares_NOW = shares_NOW / (shares_NOW.sum(-1, keepdim=True) + 3e-3)
        looks = self.looks(shares_NOW.to(x_NWC.dtype) @ x_NWC).flatten(1)
        number = presence_NW.sum(1, keepdim=True)
        places = self.places(presence_NW.detach())  # so many would outvote the rest, and blur it
        return self.norm(torch.cat([looks, number, places], dim=1))


class RuleReasoner(nn.Module):
    """The same small network for every number."""

    signs: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("signs", 2.0 * torch.tensor(SIGNS), persistent=False)
        self.judge = mlp(2 * len(SIGNS), 48, width, activation=nn.Hardswish).append(nn.Hardswish())

    def forward(self, numbers_BPG: Tensor) -> Tensor:
        """Return (B, K, G, D): from how far rows 1 and 2 agree in each sum, and row 3 with them.

        It is shown the gaps alone. Given the sums too, it learns rules that a mixture passes.
        """
        rows = ten_lines(numbers_BPG[..., None, None], partial(torch.cat, dim=-1))
        sums_BLGR = (rows * self.signs).sum(-1)  # not a matrix product, which bf16 would round
        first, second, thirds = sums_BLGR.split([1, 1, 8], dim=1)
        gaps = torch.broadcast_tensors(first - second, thirds - (first + second) / 2)
        return self.judge(torch.cat(gaps, dim=-1).square().log1p())


class RuleNet(Solver):
    Config = RuleNetConfig
    title = "RuleNet"
    seen: Tensor

    def __init__(self, config: RuleNetConfig) -> None:
        super().__init__()
        self.config, self.image_size = config, config.image_size
        self.windows = FoundWindows(config.windows)
        self.filters = SteerableFilters(config.filters, config.width)
        self.presence = nn.Linear(config.width, 1)
        for start in self.presence.parameters():  # a random one may settle on the empty windows
            nn.init.zeros_(start)
        self.describer = Describer(config)
        self.reasoner = RuleReasoner(config.width)
        self.vote, self.sharpness = Vote(config.width), nn.Parameter(torch.zeros(()))
        self.feature_size = self.describer.count * config.width
        self.panel_feature_size = config.windows * config.width
        self.register_buffer("seen", torch.tensor(0))  # training puzzles
        self._costs: dict[str, Tensor] = {}

    def before_training(self, panels_BPSS: Tensor) -> None:
        self.windows.place(as_ink(panels_BPSS)[:, 0])

    def read(self, panels_BPSS: Tensor) -> tuple[Tensor, Tensor]:
        """Return (N, W, C), what lies in each window, and (N, W), whether that is a shape."""
        if self.training and not self.windows.placed:
            self.before_training(panels_BPSS)  # in a loop of one's own
        x_NWC = self.filters(self.windows(as_ink(panels_BPSS)[:, 0]))
        logits_NW = GAIN * self.presence(x_NWC)[..., 0].to(self.sharpness.dtype) - 2
        if not self.training:
            return x_NWC, logits_NW.sigmoid()
        self.seen += len(panels_BPSS)
        ramp = (self.seen / RAMP_PUZZLES).clamp(max=1)
        noise_NW = torch.randn_like(logits_NW, dtype=torch.float32)
        presence_NW = (logits_NW + NOISE * ramp.sqrt() * noise_NW).sigmoid()
        crowding = (logits_NW.mean() + 1).relu()  # the cost has no slope once all windows are at 1
        self._costs = {"presence": COST * ramp * presence_NW.sum(1).mean() + crowding}
        return x_NWC, presence_NW

    def scores_and_all_features(self, panels_BPSS: Tensor) -> Outputs:
        x_NWC, presence_NW = self.read(panels_BPSS)
        numbers_NG = self.describer(x_NWC, presence_NW, self.windows.circles)
        verdicts_BKD = self.reasoner(numbers_NG.unflatten(0, (-1, 16))).flatten(2)
        scores_BK = self.vote(verdicts_BKD).squeeze(-1) * (GAIN * self.sharpness).exp()
        return scores_BK, verdicts_BKD, rearrange(x_NWC, "(b p) w c -> b p (w c)", p=16)

    def extra_losses(self, scores_BK: Tensor, targets_B: Tensor) -> dict[str, Tensor]:
        """Hand over the cost of the latest training pass."""
        costs, self._costs = self._costs, {}
        return costs

    def attention_map(self, panels_BPSS: Tensor) -> Tensor:
        """Return (B, P, 40, 40): the windows that hold a shape."""
        return as_discs(self.read(panels_BPSS)[1], self.windows.circles)
