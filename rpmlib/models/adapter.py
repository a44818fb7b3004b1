"""Fit someone else's model to what rpmlib expects, without editing it."""

from typing import Any

from torch import Tensor, nn

ADVICE = """Wrap it, and give the wrapper as the model:

class Wrapped(rpmlib.Adapter):
    def __init__(self):
        # The panels' side, the values of black and white, and which output holds the scores.
        super().__init__({name}(), image_size=80, pixels=(0, 1), output={output})"""


class Adapter(nn.Module):
    """Give `model` panels of `image_size`, with black and white at the two values of `pixels`.

    If it returns several things, `output` is the index or key of its (B, 8) scores.
    """

    def __init__(
        self,
        model: nn.Module,
        image_size: int,
        pixels: tuple[float, float] = (0, 1),
        output: Any = None,
    ) -> None:
        super().__init__()
        self.model, self.image_size, self.pixels, self.output = model, image_size, pixels, output

    def forward(self, panels_BPSS: Tensor) -> Tensor:
        black, white = self.pixels
        result = self.model(black + (white - black) * panels_BPSS)
        return result if self.output is None else result[self.output]
