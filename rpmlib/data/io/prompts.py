"""Write puzzles as prompts for a language model or a person. docs/prompts.md has the format.

Nothing that is written depends on the answer. A prompt's name, its place in the index and the
order of its candidates all come from a hash of its sixteen pictures.
"""

import errno
import json
from os import PathLike

import cv2
import numpy as np

from rpmlib import workspace
from rpmlib.data.collection import Puzzles, as_puzzles
from rpmlib.data.puzzle import Puzzle
from rpmlib.data.records import short_hash
from rpmlib.progress import progress_bar
from rpmlib.puzzles.drawing import SIDE, Pixels
from rpmlib.puzzles.words import NOTATION, panel_in_words

INDEX = "index.jsonl"
_TASK = (
    "This is a 3 by 3 matrix of panels whose last panel is missing. The same rules hold in each "
    "row. Which of the eight numbered candidates completes the matrix? "
    'End your reply with a line of the form "Answer: N", where N is from 1 to 8.'
)
_GAP, _LABEL = 16, 40
_PITCH = SIDE + _GAP


def prompt_ids(puzzles: Puzzles) -> list[str]:
    pairs = zip(puzzles.column("ordered_hash"), puzzles.column("turn"), strict=True)
    return [f"p{short_hash(f'{pictures} {turn}'.encode()):016x}" for pictures, turn in pairs]


def shown_order(prompt_id: str) -> list[int]:
    """Return the puzzle's own index of the candidates that are numbered 1 to 8."""
    return sorted(range(8), key=lambda i: short_hash(f"{prompt_id} {i}".encode()))


def export_prompts(puzzles: Puzzles | Puzzle, folder: str | PathLike[str]) -> None:
    """Write a picture of each puzzle, and an index with their prompts. Nothing is overwritten."""
    puzzles, root = as_puzzles(puzzles), workspace.locate(folder)
    if not puzzles:
        raise ValueError(f"there are no puzzles to export in this selection of {puzzles.name}")
    if (root / INDEX).exists():
        raise FileExistsError(errno.EEXIST, "export does not overwrite files", str(root / INDEX))
    (root / "pictures").mkdir(parents=True, exist_ok=True)
    lines = []
    by_id = dict(zip(prompt_ids(puzzles), range(len(puzzles)), strict=True))
    with progress_bar("exporting", len(by_id), "puzzles") as bar:
        for name, row in sorted(by_id.items()):
            puzzle, order = puzzles[row], [*range(8), *(8 + i for i in shown_order(name))]
            picture = f"pictures/{name}.png"
            cv2.imencode(".png", _sheet(puzzle.images[order]))[1].tofile(root / picture)
            entry = {"id": name, "picture": picture, "prompt": _TASK, "text": _text(puzzle, order)}
            lines.append(json.dumps(entry) + "\n")
            bar.update()
    (root / INDEX).write_text("".join(lines), encoding="utf-8")


def _text(puzzle: Puzzle, order: list[int]) -> str | None:
    if (symbols := puzzle.symbols) is None:
        return None
    names = [f"Row {i // 3 + 1}, column {i % 3 + 1}" for i in range(8)]
    names += [f"Candidate {i + 1}" for i in range(8)]
    panels = [panel_in_words(symbols.layout, symbols.panels[i]) for i in order]
    lines = [f"{name}: {panel}" for name, panel in zip(names, panels, strict=True)]
    return "\n".join([_TASK, "", NOTATION, "", *lines[:8], "", *lines[8:]])


def _sheet(panels: Pixels) -> Pixels:
    """Put the matrix above two rows of numbered candidates."""
    below = 3 * _PITCH + 3 * _GAP
    sheet = np.full((below + 2 * (_PITCH + _LABEL), 4 * _PITCH + _GAP), 255, np.uint8)

    def write(text: str, x: int, y: int, scale: float) -> None:
        (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 2)
        corner = x - width // 2, y + height // 2
        cv2.putText(sheet, text, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, (0,), 2, cv2.LINE_AA)

    cells = [(_GAP + _PITCH // 2 + i % 3 * _PITCH, _GAP + i // 3 * _PITCH) for i in range(9)]
    places = [(_GAP + i % 4 * _PITCH, below + i // 4 * (_PITCH + _LABEL)) for i in range(8)]
    for (x, y), panel in zip(cells[:8] + places, panels, strict=True):
        sheet[y : y + SIDE, x : x + SIDE] = panel
    for x, y in cells + places:
        cv2.rectangle(sheet, (x - 1, y - 1), (x + SIDE, y + SIDE), (128,))
    write("?", cells[8][0] + SIDE // 2, cells[8][1] + SIDE // 2, 2.5)
    for i, (x, y) in enumerate(places):
        write(str(i + 1), x + SIDE // 2, y + SIDE + _LABEL // 2, 1)
    return sheet
