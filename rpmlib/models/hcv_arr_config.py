"""The options of HCV-ARR. The defaults are the sizes of the authors' release."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt
from pydantic.dataclasses import dataclass

from rpmlib.config import CHECKED, Rate, as_it_reads

Widths = Annotated[tuple[Annotated[int, Field(ge=2)], ...], Field(min_length=1)]
Counts = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
_ONLY_COMPACT = ("cells", "objects", "panel_groups", "group_size", "filters", "filtered_patches")
_ONLY_PAPER = ("lines", "readout", "stage_features", "hidden")
_ONLY_PAPER_RATES = ("dropout", "channel_dropout", "drop_path")


@dataclass(frozen=True, config=CHECKED)
class HcvArrConfig:
    image_size: PositiveInt = 80
    patch: Annotated[int, Field(ge=2, multiple_of=2)] = 4  # pixels to a cell of the first map
    widths: Widths = (64, 128, 256)  # channels of each stage; each halves the map
    blocks: PositiveInt = 2  # transformer blocks a stage
    head_width: PositiveInt = 16
    window: Annotated[int, Field(ge=2)] = 5
    mlp_ratio: PositiveInt = 4
    columns: bool = True  # reason along columns as well as rows
    lines: Literal["residual", "pointwise"] = "residual"  # pointwise: two 1x1 convolutions
    readout: Literal["residual", "flat"] = "residual"  # flat: one linear layer over the map
    stage_features: PositiveInt = 128
    hidden: Widths = (256, 128)  # of the MLP that scores
    contrast: bool = False  # subtract the candidates' mean in the readout (Table 5b)
    dropout: Rate = 0.5
    channel_dropout: Rate = 0.1
    drop_path: Rate = 0.5

    # The ablations: Table 1, then Table 2.
    encoder: Literal["both", "conv", "vit"] = "both"
    reasoner: Literal["arr", "scalar", "dist3", "redrawn", "mean"] = "arr"
    stages: PositiveInt | None = None  # keep only the first so many

    # The compact form, and the options that only it has.
    compact: bool = False
    cells: Annotated[int, Field(ge=2)] = 6  # across the first map; panels are resampled to fit
    objects: Counts = (6, 2)  # attention pools, of the first stage and of those after it
    panel_groups: PositiveInt = 12  # groups that see the whole of the last map
    group_size: PositiveInt = 2
    filters: NonNegativeInt = 0  # steerable ones; with 0, the convolutions are ordinary
    filtered_patches: bool = False  # the transformer too sees its patches through those filters

    def __post_init__(self) -> None:
        for name in self.unused_options({"compact": self.compact}):
            if getattr(self, name) != getattr(type(self), name):
                raise ValueError(f"{name} has no effect unless compact is {not self.compact}")
        if self.stages and self.stages > len(self.widths):
            raise ValueError(f"stages {self.stages} is more than there are widths, {self.widths}")
        if self.compact:
            self._check_compact_sizes()
        else:
            self._check_paper_sizes()
        if any(side > self.window and side % self.window for side in self.sides):
            raise ValueError(f"window {self.window} does not tile maps of sides {self.sides}")

    @staticmethod
    def unused_options(given: dict[str, Any]) -> tuple[str, ...]:
        """Name the options of the form that these do not choose. A preset's are then dropped."""
        if (compact := as_it_reads(given.get("compact"))) is None:
            return ()
        return (*_ONLY_PAPER, *_ONLY_PAPER_RATES) if compact else _ONLY_COMPACT

    def _check_compact_sizes(self) -> None:
        if 1 in self.sides[:-1]:
            raise ValueError(f"cells {self.cells} is too few for {len(self.sides)} stages")
        if self.filters and len(set(self.widths)) > 1:
            raise ValueError(f"widths {self.widths} must be equal, since all stages share filters")
        if self.filtered_patches and not self.filters:
            raise ValueError("filtered_patches has no effect unless there are filters")

    def _check_paper_sizes(self) -> None:
        cell = self.patch * 2 ** (len(self.widths) - 1)
        if self.image_size % cell:
            raise ValueError(
                f"image_size {self.image_size} is no multiple of {cell}, the last stage's cell"
            )
        if self.sides[0] < 2:
            raise ValueError(
                f"patch {self.patch} leaves only one patch in {self.image_size} pixels"
            )
        if any(width % self.head_width for width in self.widths):
            raise ValueError(f"head_width {self.head_width} does not divide widths {self.widths}")

    @property
    def sides(self) -> list[int]:
        stages = range(self.stages or len(self.widths))
        if self.compact:  # a side that cannot be halved is merged whole
            return [1 if self.cells % 2**i else self.cells // 2**i for i in stages]
        return [self.image_size // self.patch // 2**i for i in stages]

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """The side and the channels of each stage's map."""
        return list(zip(self.sides, self.widths, strict=False))

    @property
    def branches(self) -> tuple[str, ...]:
        return ("conv", "vit") if self.encoder == "both" else (self.encoder,)
