"""Draw a puzzle: the matrix, the numbered candidates, and what solvers make of them."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from os import PathLike
from typing import IO, Any

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray
from scipy.special import softmax

from rpmlib.data.collection import Puzzles
from rpmlib.data.puzzle import Puzzle
from rpmlib.data.records import NO_TARGET
from rpmlib.puzzles.drawing import SIDE
from rpmlib.puzzles.layouts import SHORT_NAMES
from rpmlib.views.style import BLUE, DARK, GREY, NO_MATCH, ORANGE, PALETTE, RED, new_figure, notice

Scores = Mapping[str, NDArray[Any]]  # by solver: its eight scores

# Lengths are in the panels' own pixels.
_GAP, _TOP, _LABEL, _BAR = 10, 44, 34, 24
_PITCH = SIDE + _GAP
_CANDIDATES_LEFT = 3 * _PITCH + 50
_WIDTH = _CANDIDATES_LEFT + 4 * _PITCH
_SOLVER_COLORS = [color for color in PALETTE if color not in (BLUE, RED, ORANGE)]


def show_puzzle(
    puzzle: Puzzle | Puzzles,
    reveal: bool = False,
    scores: Scores | None = None,
    attention: NDArray[Any] | None = None,
    guess: int | None = None,
    title: str | None = None,
    path: str | PathLike[str] | IO[bytes] | None = None,
) -> Figure:
    """Return a figure of a puzzle, or of a selection's first, and save it if given a path.

    `scores` are shown as softmax probabilities, and `attention`, (16, h, w), as an orange tint.
    """
    if isinstance(puzzle, Puzzles):
        if not puzzle:
            return notice(NO_MATCH)
        puzzle = puzzle[0]
    figure, axes = puzzle_grid(1, 1, 9.6, len(scores or ()))
    draw_puzzle(axes[0], puzzle, reveal, scores, attention, guess, title)
    if path is not None:
        figure.savefig(path, dpi=_WIDTH / 9.6)  # a pixel of the file is a pixel of the panel
    return figure


def show_puzzles(
    puzzles: Sequence[Puzzle] | Any,
    titles: Sequence[str] | None = None,
    scores: Sequence[Scores] | None = None,
    reveal: bool = True,
    columns: int = 2,
) -> Figure:
    """Return a figure of several puzzles."""
    if not len(puzzles):
        return notice(NO_MATCH)
    columns = min(columns, len(puzzles))
    figure, axes = puzzle_grid(
        -(-len(puzzles) // columns),
        columns,
        5.6 if columns > 1 else 8,
        len(scores[0]) if scores else 0,
    )
    for i, puzzle in enumerate(puzzles):
        draw_puzzle(
            axes[i],
            puzzle,
            reveal,
            scores[i] if scores else None,
            title=titles[i] if titles else None,
        )
    return figure


def puzzle_grid(
    rows: int, columns: int, inches_each: float, solvers: int
) -> tuple[Figure, list[Axes]]:
    gaps = {"wspace": 0.07, "hspace": 0.06, "left": 0, "right": 1, "bottom": 0, "top": 1}
    width = inches_each * (columns + gaps["wspace"] * (columns - 1))
    height = inches_each * _height(solvers) / _WIDTH * (rows + gaps["hspace"] * (rows - 1))
    figure, axes = new_figure(
        width, height, rows, columns, squeeze=False, layout="none", gridspec_kw=gaps
    )
    for one in axes.flat:
        one.set_axis_off()
    return figure, list(axes.flat)


def _candidate_pitch(solvers: int) -> int:
    return SIDE + _LABEL + _BAR * solvers + _GAP


def _height(solvers: int) -> int:
    return _TOP + max(3 * _PITCH, 2 * _candidate_pitch(solvers) + _LABEL * solvers)


def draw_puzzle(
    axes: Axes,
    puzzle: Puzzle,
    reveal: bool = False,
    scores: Scores | None = None,
    attention: NDArray[Any] | None = None,
    guess: int | None = None,
    title: str | None = None,
) -> None:
    scores, reveal = scores or {}, reveal and puzzle.target != NO_TARGET
    inches = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    font_size = max(7.5, 1.1 * inches)

    def write(x: float, y: float, text: str, **more: Any) -> None:
        defaults: dict[str, Any] = {
            "color": DARK,
            "fontsize": font_size,
            "va": "center",
            "parse_math": False,
        }
        axes.text(x, y, text, **defaults | more)

    def frame(x: int, y: int, color: str = GREY, width: float = 0.8) -> None:
        axes.add_artist(Rectangle((x, y), SIDE, SIDE, fill=False, edgecolor=color, linewidth=width))

    pitch = _candidate_pitch(len(scores))
    cells = [(_GAP + i % 3 * _PITCH, _TOP + i // 3 * _PITCH) for i in range(9)]
    places = [(_CANDIDATES_LEFT + i % 4 * _PITCH, _TOP + i // 4 * pitch) for i in range(8)]
    canvas = np.full((_height(len(scores)), _WIDTH, 3), 255, np.uint8)
    panels = _tinted(puzzle, attention)
    for (x, y), panel in zip(cells[:8] + places, panels, strict=True):
        canvas[y : y + SIDE, x : x + SIDE] = panel
        frame(x, y)

    x, y = cells[8]
    frame(x, y, *((BLUE, 2.5) if reveal else ()))
    if reveal:
        canvas[y : y + SIDE, x : x + SIDE] = panels[8 + puzzle.target]
    else:
        write(x + SIDE / 2, y + SIDE / 2, "?", ha="center", fontsize=3.5 * font_size, color=GREY)
    for i, (x, y) in enumerate(places):
        label, color = str(i), DARK
        if reveal and i == puzzle.target:
            label, color = f"{i} ✓ answer", BLUE
        elif i == guess:
            label, color = (f"{i} ✗ yours", RED) if reveal else (f"{i} yours", DARK)
        if label != str(i):
            frame(x, y, color, 2.5)
        write(x + SIDE / 2, y + SIDE + _LABEL / 2 + 2, label, ha="center", color=color)

    for n, ((name, own), color) in enumerate(zip(scores.items(), cycle(_SOLVER_COLORS))):
        shares = softmax(np.ravel(own))
        for (x, y), share in zip(places, shares, strict=True):
            top, long = y + SIDE + _LABEL + n * _BAR, round(share * (SIDE - 60))
            canvas[top + 3 : top + _BAR - 3, x : x + SIDE - 60] = 238
            canvas[top + 3 : top + _BAR - 3, x : x + long] = 255 * np.array(to_rgb(color))
            write(
                x + SIDE, top + _BAR / 2 + 1, f"{share:.0%}", ha="right", fontsize=0.85 * font_size
            )
        y = _TOP + 2 * pitch + n * _LABEL + _LABEL // 2
        canvas[y - 9 : y + 9, _CANDIDATES_LEFT : _CANDIDATES_LEFT + 18] = 255 * np.array(
            to_rgb(color)
        )
        write(_CANDIDATES_LEFT + 28, y + 1, choice_in_words(name, own))

    if title is None and puzzle.layout == "unknown":
        title = puzzle.name
    elif title is None:
        title = f"{SHORT_NAMES[puzzle.layout]}, {puzzle.split} puzzle {puzzle.number}"
    write(_GAP, _TOP / 2, title, weight="bold")
    axes.imshow(canvas, extent=(0, _WIDTH, len(canvas), 0), aspect="auto")


def choice_in_words(name: str, scores: NDArray[Any]) -> str:
    return f"{name} picks {np.argmax(scores)}, with probability {softmax(scores).max():.0%}"


def _tinted(puzzle: Puzzle, attention: NDArray[Any] | None) -> NDArray[np.uint8]:
    """Return (16, 160, 160, 3) panels. The tint runs from the least attention to the most."""
    panels = np.repeat(puzzle.images[..., None], 3, axis=-1)
    if attention is None:
        return panels
    heat = 0.7 * (attention - attention.min()) / (np.ptp(attention) or 1)
    tint = np.full((SIDE, SIDE, 3), 255 * np.array(to_rgb(ORANGE)), np.uint8)
    weights = [cv2.resize(one.astype(np.float32), (SIDE, SIDE)) for one in heat]
    return np.array(
        [cv2.blendLinear(p, tint, 1 - w, w) for p, w in zip(panels, weights, strict=True)]
    )
