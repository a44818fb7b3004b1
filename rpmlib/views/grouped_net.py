"""A picture of GroupedNet."""

import torch
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from rpmlib.data.collection import Puzzles
from rpmlib.models.blocks import as_ink
from rpmlib.models.grouped_net import GroupedNet, RingEncoder
from rpmlib.models.rings import SIDE, WINDOWS
from rpmlib.training.evaluation import evaluating, model_input
from rpmlib.views.anatomy import Box, diagram
from rpmlib.views.style import BLUE, GREEN, GREY, MAGNITUDE, ORANGE, new_figure, picture


def plot_structure(model: GroupedNet) -> Figure:
    c = model.config
    looks = c.objects * c.object_groups
    boxes = {
        "rings": Box(0.85, 1.2, f"ring filters, fixed\n{len(WINDOWS)} windows a panel", GREY),
        "read": Box(2.6, 1.2, "one MLP\nfor all windows", BLUE),
        "looks": Box(4.4, 0.55, f"attention pools\n{c.objects} objects:\n{looks} groups", BLUE),
        "places": Box(4.4, 1.85, f"what is filled:\n{c.place_groups} groups", BLUE),
        "row": Box(6.2, 1.2, "one MLP codes\neach group's row", ORANGE),
        "compare": Box(8.05, 1.2, "one MLP reads the\nthree codes' sum\nand gaps", ORANGE),
        "score": Box(9.75, 1.2, f"all {c.groups} groups:\none score", GREEN),
    }
    arrows = [("rings", "read"), ("read", "looks"), ("read", "places"), ("looks", "row")]
    arrows += [("places", "row"), ("row", "compare"), ("compare", "score")]
    return diagram(boxes, arrows, 10.5, 2.4)


def plot_windows(model: GroupedNet, puzzles: Puzzles) -> Figure:
    """For each puzzle's first panel: its most attended window, and what the rings find there."""
    assert isinstance(model.encoder, RingEncoder)
    with evaluating(model):
        ink_NSS = as_ink(model_input(model, puzzles)[:, :1])[:, 0]
        found_NWF = model.encoder.read.get_submodule("0")(ink_NSS)
        weights_NW = model.encoder.attention(model.encoder.read(ink_NSS)).mean(1)
    figure, axes = new_figure(1.5 * len(puzzles), 3.3, 2, len(puzzles), squeeze=False)
    for (above, below), puzzle, found, weights in zip(
        axes.T, puzzles, found_NWF, weights_NW, strict=True
    ):
        picture(above, puzzle.images[0])
        best = int(torch.argmax(weights))
        for i, (row, column, diameter) in enumerate(WINDOWS):
            look = {"color": ORANGE, "lw": 2} if i == best else {"color": BLUE, "alpha": 0.25}
            above.add_patch(
                Circle((SIDE * column, SIDE * row), SIDE * diameter / 2, fill=False, **look)
            )
        picture(below, found[best].view(-1, model.config.rings).sqrt(), cmap=MAGNITUDE)
        below.set_xlabel("ring, outwards", fontsize=8)
    axes[1, 0].set_yticks(range(model.config.harmonics + 1))
    axes[1, 0].set_ylabel("frequency")
    axes[1, 0].grid(False)
    return figure
