"""Pictures of HCV-ARR's parts."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from einops import rearrange
from matplotlib.figure import Figure
from torch import Tensor

from rpmlib.data.collection import Puzzle, Puzzles
from rpmlib.models.blocks import ten_lines
from rpmlib.models.hcv_arr import HcvArrConfig
from rpmlib.models.relations import ARR
from rpmlib.training.evaluation import evaluating, model_input
from rpmlib.views.anatomy import Box, cost_by_part, diagram, mosaic
from rpmlib.views.style import (
    BLUE,
    DARK,
    GREEN,
    GREY,
    MAGNITUDE,
    ORANGE,
    PALETTE,
    PURPLE,
    SIGNED,
    new_figure,
    picture,
)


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


def show_branches(model: Any, puzzles: Puzzles, panel: int = 0) -> Figure:
    """Draw every channel of both branches' maps, for one panel of the first puzzle."""
    with evaluating(model):
        stages = model.branches(model_input(model, puzzles[:1]))
    widths = [0.7] + [1] * len(stages)
    figure, axes = new_figure(10.5, 5.4, 2, len(widths), width_ratios=widths)
    for row, branch in enumerate(("convolutions", "transformer")):
        picture(axes[row, 0], puzzles[0].images[panel], "the panel")
        for i, stage in enumerate(stages):
            maps = stage[row][panel]
            top = float(maps.abs().quantile(0.99))
            colors = {"cmap": SIGNED, "vmin": -top} if row else {"cmap": MAGNITUDE, "vmin": 0}
            title = f"{branch}, stage {i + 1}: {len(maps)} maps of {maps.shape[1]}×{maps.shape[2]}"
            picture(
                axes[row, i + 1], mosaic(maps), title, vmax=top, interpolation="nearest", **colors
            )
    return figure


def show_lines(puzzle: Puzzle) -> Figure:
    """Draw the ten rows and ten columns that `ten_lines` forms, here from pixels."""
    figure, axes = new_figure(10.5, 4.4, 2, 10, height_ratios=(1, 1))
    panels = torch.from_numpy(puzzle.images).unsqueeze(0)
    framed = torch.nn.functional.pad(panels, (2, 2, 2, 2), value=150)
    for row, letter in enumerate("RC"):
        lines = ten_lines(framed, lambda abc: torch.cat(list(abc), dim=2), columns=row == 1)[0]
        for i, line in enumerate(lines):
            picture(axes[row, i], line, f"{letter}{i + 1}" if i < 2 else f"{letter}3 with {i - 2}")
    return figure


def worked_example(rows: dict[str, list[float]], q: list[float]) -> pd.DataFrame:
    """Put three rows' features, a column each, through the library's ARR and through DIST3."""
    r1, r2, r3 = torch.tensor(list(rows.values())).T
    arr = ARR((1, 1, len(q))).requires_grad_(False)
    arr.q.copy_(torch.tensor(q))
    lines = torch.stack([r1, r2, *[r3] * 8]).view(1, 10, 1, 1, -1)
    mixes = arr(lines)[0, 0].view(3, -1)
    table = {"R1": r1, "R2": r2, "R3": r3, "q": arr.q.flatten()}
    table["W1,2"] = torch.sigmoid(table["q"] * (r1 - r2))
    table |= dict(zip(("mix 1,2", "mix 1,3", "mix 2,3"), mixes, strict=True))
    table["DIST3"] = (r1 - r2) ** 2 + (r2 - r3) ** 2 + (r3 - r1) ** 2
    return pd.DataFrame(
        {name: values.double().numpy() for name, values in table.items()}, index=list(rows)
    ).round(2)


def plot_mixing(qs: tuple[float, ...] = (-3, 0, 1, 3)) -> Figure:
    """Draw ARR's weight and mix for one feature, beside DIST3's term, as Ri moves past Rj = 0."""
    figure, (weights, mixes, distance) = new_figure(10.5, 3, 1, 3, sharex=True)
    x = torch.linspace(-2, 2, 101)
    arr = ARR((1, 1, 1)).requires_grad_(False)
    for q, color in zip(qs, PALETTE, strict=False):
        arr.q.fill_(q)
        weights.plot(x, torch.sigmoid(q * x), color=color, label=f"q = {q:g}")
        mixes.plot(x, arr.mix(x, torch.zeros(())).flatten(), color=color)
    distance.plot(x, x**2, color=DARK)
    titles = ("ARR's weight on Ri (eq. 7)", "ARR's mix (eq. 8)", "DIST3's term (eq. 6)")
    for axes, title in zip((weights, mixes, distance), titles, strict=True):
        axes.set(title=title, xlabel="Ri, with Rj = 0")
    figure.legend(loc="outside lower center", ncols=len(qs))
    return figure


def arr_weights(model: Any, puzzles: Puzzles) -> list[Tensor]:
    """Return, for each stage, equation 7's weights on row 1 against row 2."""
    with evaluating(model):
        stages = zip(model.reasoners, model.encode(model_input(model, puzzles)), strict=True)
        rows = [(reasoner.arr.q, reasoner.lines(maps)[0]) for reasoner, maps in stages]
        return [torch.sigmoid(q * (lines[:, 0] - lines[:, 1])) for q, lines in rows]


def plot_q(trained: Any, start: Any, weights: list[Tensor]) -> Figure:
    """Draw each stage's q, how training moved it, and the weights that it gives."""
    figure, axes = new_figure(10.5, 8, 3, len(weights), squeeze=False, height_ratios=(1.2, 1, 0.8))
    top = max(float(reasoner.arr.q.detach().abs().max()) for reasoner in trained.reasoners)
    for i, (maps, moves, spread) in enumerate(axes.T):
        q, q0 = (model.reasoners[i].arr.q.detach() for model in (trained, start))
        shown = picture(
            maps,
            mosaic(rearrange(q, "h w c -> c h w")),
            f"q, stage {i + 1}: a tile a channel",
            cmap=SIGNED,
            vmin=-top,
            vmax=top,
            interpolation="nearest",
        )
        moves.axline((0, 0), slope=1, color=GREY, linewidth=1)
        moves.scatter(q0.flatten(), q.flatten(), s=5, color=BLUE, alpha=0.5, linewidths=0)
        moves.set(xlabel="q at the start", ylabel="" if i else "q after training")
        values = weights[i].flatten().numpy()
        spread.hist(
            values, 41, (0, 1), weights=np.full(len(values), 100 / len(values)), color=GREEN
        )
        spread.set(xlabel="weight on row 1 against row 2", ylabel="" if i else "share (%)")
    figure.colorbar(shown, ax=axes[0], shrink=0.8)
    return figure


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
