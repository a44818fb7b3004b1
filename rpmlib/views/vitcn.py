"""Pictures of ViTCN's parts."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import Tensor

from rpmlib.data.collection import Puzzles
from rpmlib.models.blocks import recorded_attention
from rpmlib.models.vitcn import VitcnConfig
from rpmlib.puzzles.layouts import SHORT_NAMES
from rpmlib.training.evaluation import evaluating, model_input
from rpmlib.views.anatomy import Box, cost_by_part, diagram, mosaic
from rpmlib.views.style import (
    BLUE,
    GREEN,
    GREY,
    MAGNITUDE,
    ORANGE,
    PURPLE,
    RED,
    new_figure,
    picture,
)


def show_diagram(config: VitcnConfig) -> Figure:
    size, side = config.image_size, config.image_size // config.patch
    boxes = {
        "in": Box(0.55, 1.15, f"16 panels\n{size}×{size}", GREY),
        "vit": Box(1.85, 1.15, f"ViT, eq. 1–3\n{config.width}×{side}×{side}", ORANGE),
        "inference": Box(3.5, 0.45, "inference branch\n(context alone)", GREEN),
        "rules": Box(
            6.05, 0.45, f"{config.attributes} latent attributes,\n{config.rules} rules each", GREEN
        ),
        "perception": Box(3.5, 1.85, "perception branch\n(a map a candidate)", BLUE),
        "contrast1": Box(5.3, 1.85, "contrast, eq. 4\nthen a block", PURPLE),
        "contrast2": Box(6.85, 1.85, "contrast, eq. 4\nthen a block", PURPLE),
        "mlp": Box(8.2, 1.85, "pool,\nMLP", BLUE),
        "out": Box(9.3, 1.85, "8 scores", GREY),
    }
    main = ["in", "vit", "perception", "contrast1", "contrast2", "mlp", "out"]
    side_arrows = [
        ("vit", "inference"),
        ("inference", "rules"),
        ("rules", "contrast1"),
        ("rules", "contrast2"),
    ]
    return diagram(boxes, [*pairwise(main), *side_arrows], 9.9, 2.3)


def show_patches(models: dict[str, Any], puzzles: Puzzles, panel: int = 0) -> Figure:
    """Draw one panel of the first puzzle, as each of the models cuts it up."""
    figure, axes = new_figure(3.2 * (1 + len(models)), 3.4, 1, 1 + len(models))
    picture(axes[0], puzzles[0].images[panel], "the panel")
    for one, (name, model) in zip(axes[1:], models.items(), strict=True):
        p = model.config.patch
        patches = model.encoder.patches(model_input(model, puzzles[:1])[:, panel, None])[0]
        tiles = np.nan_to_num(mosaic(255 * patches.view(-1, p, p)), nan=170)
        picture(one, tiles, f"{name}: {len(patches)} patches of {p}×{p}")
    return figure


def show_attention(model: Any, puzzles: Puzzles, panel: int = 0) -> Figure:
    """Draw how much attention each patch receives from each head, a row a puzzle."""
    with evaluating(model), recorded_attention(model) as blocks:
        model.encoder(model_input(model, puzzles))
    side = model.encoder.side
    heads = {
        f"block {b + 1}, head {h + 1}": weights[panel::16, 0, h].mean(1)[:, 1:].view(-1, side, side)
        for b, weights in enumerate(blocks)
        for h in range(weights.shape[2])
    }
    figure, axes = new_figure(
        1.75 * (len(heads) + 1.6), 1.75 * len(puzzles), len(puzzles), 1 + len(heads), squeeze=False
    )
    top = max(float(maps.max()) for maps in heads.values())
    for i, (row, puzzle) in enumerate(zip(axes, puzzles, strict=True)):
        picture(row[0], puzzle.images[panel], "" if i else "the panel")
        for one, (name, maps) in zip(row[1:], heads.items(), strict=True):
            shown = picture(one, maps[i], "" if i else name, cmap=MAGNITUDE, vmin=0, vmax=top)
    figure.colorbar(shown, ax=axes, shrink=0.7, label="share of the attention")
    return figure


def inferred_rules(model: Any, puzzles: Puzzles) -> Tensor:
    """Return (N, attributes, rules) probabilities."""
    with evaluating(model):
        return model.inference(model.encoder(model_input(model, puzzles)))


def show_rules(model: Any, puzzles: Puzzles) -> Figure:
    figure, axes = new_figure(10.5, 4.2, 2, len(puzzles), height_ratios=(1, 1.8))
    for (above, below), puzzle, rules in zip(
        axes.T, puzzles, inferred_rules(model, puzzles), strict=True
    ):
        picture(above, puzzle.images[0], SHORT_NAMES[puzzle.layout])
        shown = picture(below, rules, cmap=MAGNITUDE, vmin=0, vmax=1)
        below.set_xlabel("latent rule")
    axes[1, 0].set_ylabel("latent attribute")
    figure.colorbar(shown, ax=axes[1], label="probability")
    return figure


def around_contrast(model: Any, puzzles: Puzzles) -> dict[str, Tensor]:
    """Return the candidates' (N, 8, H, W, C) maps on either side of the first contrast."""
    with evaluating(model):
        maps = model.encoder(model_input(model, puzzles))
        before = model.perception(maps)
        rule = model.embed_rule(model.inference(maps)).sum(1)
        return {"before": before, "after": model.contrasts[0](before, rule)}


def likeness(maps: Tensor) -> Tensor:
    """Return (N, 8, 8): the cosine similarity of each two candidates' maps."""
    unit = F.normalize(maps.flatten(2), dim=-1)
    return unit @ unit.mT


def show_contrast(model: Any, puzzles: Puzzles) -> Figure:
    """Draw the first puzzle's candidates, and the length of their features at each place."""
    puzzle, sides = puzzles[0], around_contrast(model, puzzles[:1])
    figure, axes = new_figure(10.5, 4, 3, 8)
    for k in range(8):
        picture(axes[0, k], puzzle.images[8 + k], f"{k} ✓ answer" if k == puzzle.target else str(k))
    for row, (name, maps) in zip(axes[1:], sides.items(), strict=True):
        lengths = maps[0].norm(dim=-1)
        low, high = map(float, lengths.aminmax())
        for one, length in zip(row, lengths, strict=True):
            shown = picture(one, length, cmap=MAGNITUDE, vmin=low, vmax=high)
        row[0].set_ylabel(name)
        figure.colorbar(shown, ax=row, shrink=0.9, aspect=8, pad=0.01)
    return figure


def plot_losses(losses: pd.DataFrame) -> Figure:
    """Draw a table of losses (columns) against what was added to the scores (index)."""
    figure, axes = new_figure(6.5, 3)
    for (name, values), color, style in zip(losses.items(), (BLUE, RED), ("-", "--"), strict=True):
        axes.plot(losses.index, values, style, color=color, label=name)
    axes.set(xlabel=losses.index.name, ylabel="loss")
    axes.legend()
    return figure


def cost(model: Any) -> pd.DataFrame:
    parts = {
        "ViT": ["encoder"],
        "inference branch": ["inference", "embed_rule"],
        "perception branch": ["perception"],
        "contrast": ["contrasts.0", "contrasts.1"],
        "blocks after contrast": ["blocks.0", "blocks.1"],
        "MLP": ["hidden", "score"],
    }
    return cost_by_part(model, parts)
