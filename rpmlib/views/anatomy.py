"""Pictures that any model's notebook can use: a block diagram, and what each part costs."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from einops import rearrange
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from rpmlib.training.evaluation import evaluating
from rpmlib.views.style import BLUE, DARK, ORANGE, new_figure


class Box(NamedTuple):
    x: float  # in inches
    y: float
    text: str
    color: str


def diagram(
    boxes: Mapping[str, Box], arrows: Iterable[tuple[str, str]], width: float, height: float
) -> Figure:
    figure, axes = new_figure(width, height, layout="none")
    axes.set(position=(0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    frames = {}
    for name, box in boxes.items():
        look = {
            "boxstyle": "round,pad=0.45",
            "facecolor": to_rgba(box.color, 0.18),
            "edgecolor": box.color,
        }
        text = axes.text(
            box.x, box.y, box.text, ha="center", va="center", fontsize=9, color=DARK, bbox=look
        )
        frames[name] = text.get_bbox_patch()
    for a, b in arrows:
        arrow = {
            "arrowstyle": "-|>",
            "color": DARK,
            "linewidth": 0.9,
            "patchA": frames[a],
            "patchB": frames[b],
        }
        axes.annotate("", boxes[b][:2], boxes[a][:2], arrowprops=arrow)
    return figure


def mosaic(maps_CHW: Tensor) -> NDArray[np.float32]:
    """Lay maps out in a square, with NaN (which is not drawn) between them."""
    columns = math.ceil(len(maps_CHW) ** 0.5)
    gap = int(maps_CHW.shape[-1] > 1)
    padded = F.pad(maps_CHW, (0, gap, 0, gap, 0, -len(maps_CHW) % columns), value=math.nan)
    tiles = rearrange(padded, "(i j) h w -> (i h) (j w)", j=columns)
    return tiles[: len(tiles) - gap, : tiles.shape[1] - gap].numpy()


def cost_by_part(model: nn.Module, parts: Mapping[str, Iterable[str]]) -> pd.DataFrame:
    """Count the parameters, and the FLOPs of one puzzle's forward pass, of named submodules."""
    size: Any = model.image_size
    with evaluating(model), FlopCounterMode(display=False) as counter:
        model(torch.ones(1, 16, size, size))
    flops = {name: sum(counts.values()) for name, counts in counter.get_flop_counts().items()}
    rows = {
        title: {
            "parameters": sum(
                p.numel() for name in names for p in model.get_submodule(name).parameters()
            ),
            "FLOPs": sum(flops.get(f"{type(model).__name__}.{name}", 0) for name in names),
        }
        for title, names in parts.items()
    }
    rows["whole model"] = {
        "parameters": sum(p.numel() for p in model.parameters()),
        "FLOPs": counter.get_total_flops(),
    }
    return pd.DataFrame(rows).T


def plot_cost(cost: pd.DataFrame) -> Figure:
    parts, whole = cost.iloc[:-1], cost.iloc[-1]
    figure, row = new_figure(10, 0.9 + 0.27 * len(parts), 1, 2, sharey=True)
    sides = (
        ("parameters", 1e6, "million parameters", BLUE),
        ("FLOPs", 1e9, "GFLOP a puzzle, forward", ORANGE),
    )
    for axes, (column, unit, label, color) in zip(row, sides, strict=True):
        axes.bar_label(
            axes.barh(parts.index, parts[column] / unit, color=color),
            fmt="%.2f",
            padding=3,
            fontsize=9,
        )
        axes.set_xlabel(f"{label} ({whole[column] / unit:.2f} in all)")
        axes.margins(x=0.12)
        axes.grid(axis="y", visible=False)
    row[0].invert_yaxis()
    return figure
