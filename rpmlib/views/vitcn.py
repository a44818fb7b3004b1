"""ViTCN's plan, and the cost of its parts."""

from itertools import pairwise
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from rpmlib.models.vitcn import VitcnConfig
from rpmlib.views.anatomy import Box, cost_by_part, diagram
from rpmlib.views.style import BLUE, GREEN, GREY, ORANGE, PURPLE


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
