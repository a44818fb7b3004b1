"""Ways to relate three lines (rows or columns): HCV-ARR's own, and those it is compared with.

Each takes the (B, L, H, W, C) maps of the ten lines, and returns (B, K, H, W, maps * C): one
result for the two given lines with each of the K = 8 candidates' lines.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn


class Relation(nn.Module):
    """Mix the three pairs of lines, and set the mixes side by side: equation 8.

    A relation of your own needs only a `mix`. `shape` is that of one line: (H, W, C).
    """

    maps = 3

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__()

    def mix(self, a: Tensor, b: Tensor) -> Tensor:
        """A plain mean, which is what ARR comes to at q = 0."""
        return (a + b) / 2

    def forward(self, lines_BLHWC: Tensor) -> Tensor:
        """Return (B, K, H, W, 3C): the mixes of lines 1 and 2, 1 and 3, and 2 and 3."""
        first, second, thirds = lines_BLHWC.split([1, 1, 8], dim=1)
        given = self.mix(first, second).expand_as(thirds)  # once for all candidates
        return torch.cat([given, self.mix(first, thirds), self.mix(second, thirds)], dim=-1)

    def disagreement(self, lines_BLHWC: Tensor) -> Tensor:
        """Return (B, K, H, W, C): how far the mixes lie from plain means. Equal lines give 0.

        The compact form reads this, in place of the mixes themselves.
        """
        first, second, thirds = lines_BLHWC.split([1, 1, 8], dim=1)
        return self.lean(first, second) + self.lean(first, thirds) + self.lean(second, thirds)

    def lean(self, a: Tensor, b: Tensor) -> Tensor:
        return 2 * self.mix(a, b) - (a + b)


class ARR(Relation):
    """The attention-based relational reasoner: equations 7 and 8."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__(shape)
        self.q: Tensor = nn.Parameter(torch.randn(shape))

    def mix(self, a: Tensor, b: Tensor) -> Tensor:
        # Equation 7 is a softmax of two, which is a sigmoid of their difference: no overflow.
        return b + torch.sigmoid(self.q.to(a.dtype) * (a - b)) * (a - b)

    def lean(self, a: Tensor, b: Tensor) -> Tensor:
        difference = a - b  # the same in fewer steps, since 2 sigmoid(x) - 1 = tanh(x / 2)
        return difference * torch.tanh(self.q.to(a.dtype) / 2 * difference)


class RedrawnARR(ARR):
    """ARR as the authors' release runs it: q is small noise, new at every pass, tests included."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__(shape)
        del self.q

    def forward(self, lines_BLHWC: Tensor) -> Tensor:
        self._draw(lines_BLHWC)
        return super().forward(lines_BLHWC)

    def disagreement(self, lines_BLHWC: Tensor) -> Tensor:
        self._draw(lines_BLHWC)
        return super().disagreement(lines_BLHWC)

    def _draw(self, lines_BLHWC: Tensor) -> None:
        shape = lines_BLHWC.shape[2:]
        self.q = torch.randn(shape, device=lines_BLHWC.device) * (2 / shape.numel()) ** 0.5


class ScalarAttention(Relation):
    """TSCNN's attention: one weight for a whole line, from its dot product with q."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__(shape)
        # At ARR's scale, a dot product this long would saturate the softmax from the start.
        self.q = nn.Parameter(torch.randn(shape) / math.prod(shape) ** 0.5)

    def mix(self, a: Tensor, b: Tensor) -> Tensor:
        logit = (self.q.to(a.dtype) * (a - b)).sum((-3, -2, -1), keepdim=True)
        return b + torch.sigmoid(logit) * (a - b)


class Dist3(Relation):
    """MRNet's reasoner, equation 6: the sum of the three squared differences."""

    maps = 1

    def forward(self, lines_BLHWC: Tensor) -> Tensor:
        a, b, c = lines_BLHWC.split([1, 1, 8], dim=1)
        return (a - b).square() + (b - c).square() + (c - a).square()

    disagreement = forward


MakeRelation = Callable[[tuple[int, int, int]], Relation]
RELATIONS: dict[str, MakeRelation] = {
    "arr": ARR,
    "scalar": ScalarAttention,
    "dist3": Dist3,
    "redrawn": RedrawnARR,
    "mean": Relation,
}
