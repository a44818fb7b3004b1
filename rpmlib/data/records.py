"""The fixed-size record that stands for a puzzle, in memory and in the cache."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rpmlib.puzzles.layouts import LAYOUT_NAMES, LAYOUTS
from rpmlib.puzzles.symbols import (
    MAX_ENTITIES,
    MAX_RULES,
    Rule,
    Symbols,
    pack_mesh,
    pack_panel,
    pack_rules,
)

SPLITS = ("train", "val", "test")
SPLIT_NAMES = (*SPLITS, "none")  # the last is for files whose names give no split
NO_SPLIT, NO_TARGET, UNKNOWN_LAYOUT = len(SPLITS), 255, LAYOUT_NAMES.index("unknown")

RECORD = np.dtype(
    [
        ("layout", "u1"),  # index into LAYOUT_NAMES
        ("split", "u1"),  # index into SPLIT_NAMES
        ("number", "<i8"),
        ("target", "u1"),
        ("rules", "i1", (MAX_RULES,)),  # see pack_rules
        ("uniform", "?", (2,)),
        ("entities", "<u2", (16, MAX_ENTITIES)),  # see pack_panel; all zero without XML
        ("mesh_rule", "u1"),  # 0 without a mesh, or else 1 + the class of its first rule
        ("mesh", "<u2", (16,)),  # see pack_mesh
        ("ordered_hash", "<u8"),  # of the 16 pictures
        ("unordered_hash", "<u8"),  # the same, in whatever order they stand
        ("question_hash", "<u8"),  # of the context and the answer, whichever of rows 1 and 2 leads
        ("side", "<u2"),  # of a loaded puzzle's panels, in pixels
        ("turn", "u1"),  # by how many places a loaded puzzle's candidates are moved on
        ("start", "<i8"),  # this and the lengths place a loaded puzzle in the cache's blob
        ("name_length", "<i8"),
        ("pixels_length", "<i8"),
    ]
)


SYMBOL_FIELDS = ("layout", "rules", "uniform", "entities", "mesh_rule", "mesh")
PANEL_FIELDS = ("entities", "mesh")  # those with a value for each of the 16 panels


def symbol_fields(puzzle: Symbols) -> dict[str, Any]:
    layout = LAYOUTS[puzzle.layout.name]  # without the mesh
    count = len(layout.components)
    fields = {
        "layout": LAYOUT_NAMES.index(layout.name),
        "uniform": (*puzzle.uniform[:count], False)[:2],
        "entities": np.array([pack_panel(layout, panel[:count]) for panel in puzzle.panels], "<u2"),
    }
    if puzzle.layout.has_mesh:
        fields["mesh"] = np.array([pack_mesh(panel[-1]) for panel in puzzle.panels], "<u2")
    return fields | rule_fields(puzzle.rules[:count], *puzzle.rules[count:])


def rule_fields(
    of_shapes: Sequence[Sequence[Rule]], of_mesh: Sequence[Rule] = ()
) -> dict[str, Any]:
    return {"rules": pack_rules(of_shapes), "mesh_rule": 1 + pack_rules([of_mesh])[0]}


def symbol_hashes(
    layout: int, entities: NDArray[Any], target: int, mesh: NDArray[Any] | None = None
) -> dict[str, int]:
    if mesh is not None and mesh.any():
        entities = np.column_stack([entities, mesh])
    return _hashes([bytes([layout]) + panel.tobytes() for panel in entities], target)


def pixel_hashes(images: NDArray[np.uint8], target: int) -> dict[str, int]:
    return _hashes([hashlib.sha256(panel).digest() for panel in images], target)


def _hashes(pictures: Sequence[bytes], target: int) -> dict[str, int]:
    rows = sorted([b"".join(pictures[:3]), b"".join(pictures[3:6])])
    return {
        "ordered_hash": short_hash(b"".join(pictures)),
        "unordered_hash": short_hash(b"".join(sorted(pictures))),
        "question_hash": short_hash(b"".join([*rows, *pictures[6:8], pictures[8 + target]])),
    }


def short_hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def as_record(fields: dict[str, Any]) -> bytes:
    return np.array(tuple([fields.get(name, 0) for name in RECORD.names or ()]), RECORD).tobytes()
