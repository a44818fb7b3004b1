"""A picture of GroupedNet."""

from matplotlib.figure import Figure
from matplotlib.patches import Circle

from rpmlib.data.collection import Puzzles
from rpmlib.models.grouped_net import GroupedNet
from rpmlib.puzzles.drawing import SIDE
from rpmlib.views.anatomy import Box, diagram
from rpmlib.views.style import BLUE, GREEN, GREY, ORANGE, new_figure, picture


def plot_structure(model: GroupedNet) -> Figure:
    c = model.config
    looks = c.objects * c.object_groups
    windows = (
        "found windows\nand learned filters" if c.encoder == "crops" else "ring filters, fixed"
    )
    boxes = {
        "rings": Box(0.85, 1.2, "aligner, then\n" * bool(c.aligner) + windows, GREY),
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
    """Draw each puzzle's first panel under the model's windows."""
    figure, axes = new_figure(1.5 * len(puzzles), 1.6, 1, len(puzzles), squeeze=False)
    for one, puzzle in zip(axes[0], puzzles, strict=True):
        picture(one, puzzle.images[0])
        for row, column, radius in (SIDE * model.encoder.circles).tolist():
            one.add_patch(Circle((column, row), radius, fill=False, color=ORANGE, alpha=0.6))
    return figure
