"""HCV-ARR's plan, and the cost of its parts."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from rpmlib.models.hcv_arr import HcvArrConfig
from rpmlib.views.anatomy import Box, cost_by_part, diagram
from rpmlib.views.style import BLUE, GREEN, GREY, ORANGE, PURPLE


def show_diagram(config: HcvArrConfig) -> Figure:
    size = config.image_size
    boxes = {"conv-1": Box(0.65, 1.05, f"16 panels\n{size}×{size}", GREY)}
    arrows = [("conv-1", "swin0")]
    for i, (width, side) in enumerate(zip(config.widths, config.sides, strict=True)):
        x = 2.5 + 2.2 * i
        lines = "rows, columns" if config.columns else "rows"
        boxes |= {
            f"conv{i}": Box(x, 0.45, f"convolutions {i + 1}\neq. 3", BLUE),
            f"swin{i}": Box(x - 0.25, 1.45, f"transformer {i + 1}\neq. 4", ORANGE),
            f"sum{i}": Box(x + 0.65, 2.4, f"sum, eq. 5\n{width}×{side}×{side}", GREY),
            f"arr{i}": Box(x + 0.65, 3.35, f"{lines}\nARR, eq. 7–8", GREEN),
        }
        arrows += [(f"conv{i - 1}", f"conv{i}"), (f"conv{i}", f"sum{i}"), (f"swin{i}", f"sum{i}")]
        arrows += [(f"sum{i}", f"arr{i}"), (f"arr{i}", "mlp")] + [(f"swin{i - 1}", f"swin{i}")] * (
            i > 0
        )
    boxes |= {
        "mlp": Box(5.35, 4.35, "concatenate, MLP\neq. 9", PURPLE),
        "out": Box(7.55, 4.35, "8 scores", GREY),
    }
    return diagram(boxes, [*arrows, ("mlp", "out")], 8.6, 4.8)


def cost(model: Any) -> pd.DataFrame:
    parts: dict[str, list[str]] = {}
    for i, reasoner in enumerate(model.reasoners):
        own = f"reasoners.{i}"
        directions = [f"{own}.lines.directions.{d}" for d in range(len(reasoner.lines.directions))]
        parts |= {
            f"stage {i + 1}: convolutions": [f"stages.{i}.convolutions"],
            f"stage {i + 1}: transformer": [f"stages.{i}.transformer"],
            f"stage {i + 1}: rows and columns": [f"{own}.lines.shared", *directions],
            f"stage {i + 1}: ARR": [f"{own}.arr", f"{own}.fuse"],
            f"stage {i + 1}: readout": [f"{own}.readout.{b}" for b in range(len(reasoner.readout))],
        }
    return cost_by_part(model, parts | {"MLP": ["mlp", "score"]})
